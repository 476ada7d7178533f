"""The two ways to start a job's ranks: from a fork server, or through mpiexec or srun."""

import contextlib
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from runner._errors import Refused
from runner._measure import guard
from runner._measure.attempt import LAUNCH_LOG, Attempt

_CONTEXT = multiprocessing.get_context("forkserver")


class Forked:
    """Each rank is a fork of a process that has imported JAX and started no backend."""

    @staticmethod
    def prepare() -> None:
        _CONTEXT.set_forkserver_preload(["runner._launch.preload"])
        # The server inherits this, so that Ctrl-C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        multiprocessing.forkserver.ensure_running()
        signal.signal(signal.SIGINT, handler)

    def __init__(self, attempt: Attempt) -> None:
        ranks = range(attempt.job.processes)
        self._ranks = [_CONTEXT.Process(target=guard.forked, args=(attempt, rank), daemon=True) for rank in ranks]
        for process in self._ranks:
            process.start()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            codes = {process.sentinel: process.exitcode for process in self._ranks}
            running = [sentinel for sentinel, code in codes.items() if code is None]
            if not running or any(codes.values()):
                return
            multiprocessing.connection.wait(running, deadline - time.monotonic())

    def stop(self) -> None:
        for process in self._ranks:
            if process.is_alive():
                process.terminate()
        for process in self._ranks:
            process.join(5)
            if process.is_alive():
                process.kill()
                process.join()
            process.close()


class Spawned:
    """`prefix` is a command that starts one Python for each rank, and ends them all when one fails."""

    def __init__(self, prefix: list[str], attempt: Attempt) -> None:
        command = [*prefix, sys.executable, "-m", "runner._measure.guard", attempt.to_json()]
        parent = os.getpid()
        with (attempt.folder / LAUNCH_LOG).open("a") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=lambda: guard.end_with(parent, signal.SIGTERM),
            )

    def wait(self, seconds: float) -> None:
        # With a timeout, Popen.wait would poll, and wake a core that is being measured twenty times a second.
        previous = signal.signal(signal.SIGALRM, _time_is_up)
        try:
            with contextlib.suppress(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, seconds)
                self._process.wait()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _time_is_up(*frame: object) -> None:
    raise TimeoutError


def require_mpi_wrapper() -> None:
    library = os.environ.get("MPITRAMPOLINE_LIB")
    if not library or not Path(library).is_file():
        found = f"{library} does not exist" if library else "it is not set"
        raise Refused(
            f"backend=mpi needs MPITRAMPOLINE_LIB to name a libmpiwrapper.so, and {found}: "
            "build eschnett/MPIwrapper against your MPI, or use backend=gloo."
        )
