"""`python -m analysis`."""

import gc
import sys


def run_command(program: str) -> int:
    """Run the command line, under the name that the user has called it by."""
    # Imports make many objects and little garbage, so collecting would slow them, and the exit.
    gc.set_threshold(200_000)
    from analysis._commands.cli import main

    status = main(program=program)
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run_command("python -m analysis"))
