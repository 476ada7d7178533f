"""The process from which local jobs are forked. It imports JAX once, and starts no backend.

This module imports little, so that the server can start before the command has loaded Hydra.
"""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

CONTEXT = multiprocessing.get_context("forkserver")
# Python orders a set of strings by this seed. With seeds of their own, ranks could order their
# collectives differently, and repeats would be different programs.
HASH_SEED = {"PYTHONHASHSEED": "0"}

# A command with one of these most likely runs no job on this machine.
_NOT_HERE = (
    "dry_run=",
    "cancel=",
    "cluster=",
    "hydra/launcher=",
    "-h",
    "--help",
    "--cfg",
    "--info",
)


def start_fork_server() -> None:
    """Start the server, unless it is running."""
    CONTEXT.set_forkserver_preload(["runner._launch.local.preload"])
    # The server inherits this, so that Ctrl-C during its imports prints no traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(HASH_SEED)
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)


def wait_for_fork_server() -> None:
    """Return once the server can fork, so that its imports count against no job's timeout."""
    start_fork_server()
    # One that has died is started again for the job.
    with contextlib.suppress(EOFError, OSError):
        trial = CONTEXT.Process(target=int)
        trial.start()
        trial.join()


def stop_fork_server() -> None:
    """End the server. Left alone, it would finish its imports, and hold our output open."""
    # multiprocessing has no public way to do this.
    server: Any = multiprocessing.forkserver._forkserver
    if server._forkserver_pid:
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()


@contextlib.contextmanager
def head_start(arguments: Sequence[str]) -> Iterator[None]:
    """Let the server import JAX while the command plans. A wrong guess costs only time."""
    resumes = any(each.startswith("out=") and Path(each[4:], "jobs").is_dir() for each in arguments)
    if not resumes and not any(each.lstrip("+").startswith(_NOT_HERE) for each in arguments):
        start_fork_server()
    try:
        yield
    finally:
        stop_fork_server()
