"""The command `scalesweep`. It imports little, so that the fork server can start at once."""

import contextlib
import gc
import re
import sys
from pathlib import Path

from runner._process.fork_server import start_fork_server
from runner._python_path import put_working_directory_first

# A command with one of these most likely runs no job on this machine.
_NOT_HERE = re.compile(r"\+*(dry_run|cancel|cluster|hydra/launcher)=|-h|--(help|cfg|info)")


def main() -> int:
    """Run a command of `analysis` if the first argument is a bare word, and else a sweep."""
    if not re.fullmatch(r"\w+", "".join(sys.argv[1:2])):
        return run_sweep()
    from analysis.__main__ import run_command

    return run_command("scalesweep")


def run_sweep() -> int:
    """Let the fork server import JAX while the command plans. A wrong guess costs only time."""
    put_working_directory_first()
    # Imports make millions of objects and little garbage. Collecting would add a third to their
    # time, and half a second at exit.
    gc.set_threshold(200_000)
    arguments = sys.argv[1:]
    resumes = any(each.startswith("out=") and Path(each[4:], "jobs").is_dir() for each in arguments)
    if not resumes and not any(map(_NOT_HERE.match, arguments)):
        start_fork_server()
    from runner._command import cli
    from runner._unstable.missing import Unavailable
    from runner._unstable.python_hooks import stop_fork_server

    try:
        return cli.main()
    finally:
        with contextlib.suppress(Unavailable):
            stop_fork_server()
        gc.freeze()
