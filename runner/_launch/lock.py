"""One command at a time in a sweep directory. The system releases the lock however it ends."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import portalocker

from runner import _stored
from runner._launch import directory
from runner._messages import Refused, say

_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class _Owner:
    pid: int
    host: str
    # Whether its jobs can be stopped only by stopping it.
    runs_the_jobs: bool


@contextlib.contextmanager
def locked(out: Path, runs_the_jobs: bool) -> Iterator[None]:
    """Make the directory if it is new, and hold it, or refuse."""
    directory.create(out)
    with directory.writing(out):
        file = (out / directory.LOCK).open("a+")
    with file:
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            owner = _find_owner(out)
            who = f" (process {owner.pid} on {owner.host})" if owner else ""
            raise Refused(
                f"another launcher is using {out}{who}: wait for it, or give another out."
            ) from None
        except portalocker.LockException:
            # Some parallel file systems are mounted without locks.
            say(f"warning: {out} cannot be locked, so take care to run one launcher on it.")
        with directory.writing(out):
            file.truncate(0)
            file.write(_stored.dumps(_Owner(os.getpid(), socket.gethostname(), runs_the_jobs)))
            file.flush()
        with directory.explaining_a_move(out):
            yield


def _find_owner(out: Path) -> _Owner | None:
    unreadable = (OSError, ValueError, portalocker.LockException)
    with contextlib.suppress(*unreadable), (out / directory.LOCK).open() as file:
        try:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            return _stored.loads(file.read(), _Owner)
    return None


def interrupt_owner(out: Path) -> bool:
    """Stop the command that is working on this directory, and say whether that ended its jobs."""
    owner = _find_owner(out)
    if owner is None:
        return False
    if owner.host != socket.gethostname():
        if owner.runs_the_jobs:
            raise Refused(
                f"{out} is being run by process {owner.pid} on {owner.host}: cancel it from there."
            )
        return False
    os.kill(owner.pid, signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _find_owner(out):
        if time.monotonic() > deadline:
            raise Refused(f"process {owner.pid} does not stop: kill it, and cancel again.")
        time.sleep(0.1)
    return owner.runs_the_jobs
