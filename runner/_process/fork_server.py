"""The process from which local jobs are forked. It imports JAX once, and starts no backend.

This module imports little, so that the server can start before the command has loaded Hydra.
"""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys

from runner._python_path import hides_ours, without_working_directory

CONTEXT = multiprocessing.get_context("forkserver")
# Python orders a set of strings by this seed. With seeds of their own, ranks could order their
# collectives differently, and repeats would be different programs.
HASH_SEED = {"PYTHONHASHSEED": "0"}
# With this the server ignores the working directory. It removes the variable for its jobs.
SAFE_PATH = "PYTHONSAFEPATH"


def start_fork_server() -> None:
    """Start the server, unless it is running."""
    CONTEXT.set_forkserver_preload(["runner._command.preload"])
    # The server inherits this, so that Ctrl-C during its imports prints no traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(HASH_SEED)
    path, sys.path = sys.path, without_working_directory()
    if hides_ours():
        os.environ[SAFE_PATH] = "1"
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        os.environ.pop(SAFE_PATH, None)
        sys.path = path
        signal.signal(signal.SIGINT, handler)


def wait_for_fork_server() -> None:
    """Return once the server can fork, so that its imports count against no job's timeout."""
    start_fork_server()
    # One that has died is started again for the job.
    with contextlib.suppress(EOFError, OSError):
        trial = CONTEXT.Process(target=int)
        trial.start()
        trial.join()
