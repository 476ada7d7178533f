"""Starts a job's ranks through a command such as mpiexec."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from runner._errors import Refused
from runner._fork_server import HASH_SEED
from runner._measure import guard
from runner._measure.attempt import LAUNCH_LOG, Attempt

_SECONDS_TO_END = 5
# This command may itself be a rank of some MPI. Each of ours would take itself for that rank.
_OF_AN_OUTER_RANK = re.compile(
    r"PMI_(RANK|SIZE|FD|PORT|ID|JOBID)$|PMIX_(RANK|NAMESPACE|SERVER)|OMPI_COMM_WORLD_"
)


class Spawned:
    """The ranks of one attempt."""

    def __init__(
        self, starter: list[str], rank_module: str, attempt: Attempt, environment: Mapping[str, str]
    ) -> None:
        """`starter` runs Python once for each rank, and ends them all when one fails.

        Each runs `rank_module`, with the attempt's JSON as its one argument.
        """
        variables = {
            name: value for name, value in environment.items() if not _OF_AN_OUTER_RANK.match(name)
        }
        command = [*starter, "-m", rank_module, attempt.to_json()]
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
