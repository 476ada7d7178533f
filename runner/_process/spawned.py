"""Starts a job's ranks through a command such as mpiexec."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner import _stored
from runner._messages import Refused
from runner._process import guard
from runner._process.attempt import LAUNCH_LOG, Attempt
from runner._process.fork_server import HASH_SEED
from runner._python_path import module_arguments

_SECONDS_TO_END = 5
# This command may itself be a rank of some MPI. Each of ours would take itself for that rank.
_OF_AN_OUTER_RANK = re.compile(
    r"PMI_(RANK|SIZE|FD|PORT|ID|JOBID)$|PMIX_(RANK|NAMESPACE|SERVER)|OMPI_COMM_WORLD_"
)


@dataclass(frozen=True)
class Step:
    """How the user wants a job's ranks to be started in an allocation."""

    # Further arguments of the program that starts them.
    arguments: Sequence[str]
    coordinator_host: str | None
    # A shell command, in place of this Python.
    python: str | None
    # Shell lines to run first.
    setup: Sequence[str] = ()

    def command(self, starter: Sequence[str]) -> list[str]:
        """Return the command that starts a Python for each rank."""
        python = _in_a_shell(f'exec {self.python} "$@"') if self.python else [sys.executable]
        before = _in_a_shell(*self.setup, 'exec "$@"') if self.setup else []
        return [*before, *starter, *self.arguments, *python]


def _in_a_shell(*lines: str) -> list[str]:
    return ["bash", "-c", "\n".join(lines), "bash"]


class Spawned:
    """The ranks of one attempt."""

    def __init__(
        self,
        starter: list[str],
        rank_variables: Sequence[str],
        attempt: Attempt,
        environment: Mapping[str, str],
    ) -> None:
        """`starter` runs Python once for each rank, and ends them all when one fails.

        `rank_variables` are the two by which it tells a rank its index, in all and on its node.
        Either may be several, with commas between them.
        """
        variables = {
            name: value for name, value in environment.items() if not _OF_AN_OUTER_RANK.match(name)
        }
        command = [
            *starter,
            *module_arguments(guard.__name__),
            _stored.dumps(attempt),
            *rank_variables,
        ]
        parent = os.getpid()
        with (attempt.folder / LAUNCH_LOG).open("a") as log:
            self._process = subprocess.Popen(
                command,
                env=variables | HASH_SEED,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=lambda: guard.end_with(parent, signal.SIGTERM),
            )

    def wait(self, seconds: float) -> None:
        """Return when the starter has ended, or after this long."""
        # With a timeout, Popen.wait would poll, and wake a measured core twenty times a second.
        previous = signal.signal(signal.SIGALRM, _raise_timeout)
        try:
            with contextlib.suppress(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, seconds)
                self._process.wait()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    def stop(self) -> None:
        """End the starter, and with it the ranks."""
        self._process.terminate()
        try:
            self._process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _raise_timeout(*frame: object) -> None:
    raise TimeoutError


def require_mpi_wrapper() -> None:
    """Refuse unless JAX can reach the machine's MPI."""
    library = os.environ.get("MPITRAMPOLINE_LIB")
    if not library or not Path(library).is_file():
        found = f"{library} does not exist" if library else "it is not set"
        raise Refused(
            f"backend=mpi needs MPITRAMPOLINE_LIB to name a libmpiwrapper.so, and {found}: "
            "build eschnett/MPIwrapper against your MPI, or use backend=gloo."
        )
