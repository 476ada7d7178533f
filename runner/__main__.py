"""`python -m runner`."""

import sys

if __name__ == "__main__":
    from runner._command.main import run_sweep

    sys.exit(run_sweep())
