"""One rank: a guard that runs no kernel code, and the worker that it forks.

A worker can segfault, be killed, or hang inside C where no Python thread runs. The guard outlives all of
that, says what happened, and leaves no process behind.
"""

import contextlib
import ctypes
import faulthandler
import json
import mmap
import multiprocessing
import os
import re
import select
import signal
import struct
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

from analysis._text import one_line
from runner import _machine
from runner._measure.attempt import LAUNCH_LOG, Attempt, Fault, rank_log

_STOPPED_SECONDS = 5
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|out of memory|std::bad_alloc", re.IGNORECASE)
_LOST_PEER = re.compile(
    r"gloo.*(closed|reset|refused|broken|timed out)|coordination ?service|NCCL.*remote", re.I | re.S
)


class _Slate:
    """Memory that the worker writes and the guard reads: how far it came, and its last words."""

    _PROGRESS = struct.Struct("Q56p")

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 8192)
        self.advance("starting")

    @property
    def progress(self) -> tuple[int, str]:
        step, stage = self._PROGRESS.unpack_from(self._memory)
        return step, stage.decode()

    def advance(self, stage: str | None = None) -> None:
        step, current = self.progress
        self._PROGRESS.pack_into(self._memory, 0, step + 1, (stage or current).encode())

    def leave(self, status: str, reason: str) -> None:
        reason = one_line(reason)[:500]
        self._memory.seek(self._PROGRESS.size)
        self._memory.write(json.dumps([status, reason, time.time()]).encode())

    def last_words(self) -> list | None:
        text = self._memory[self._PROGRESS.size :].rstrip(b"\0")
        return json.loads(text) if text.endswith(b"]") else None


def forked(attempt: Attempt, rank: int) -> NoReturn:
    """A rank that the fork server started."""
    # Ctrl-C is for the launcher, which then ends the ranks in order.
    os.setsid()
    _redirect(attempt.folder / LAUNCH_LOG)
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    _guard(attempt, rank, rank, [launcher.sentinel])


def _spawned() -> NoReturn:
    """A rank that mpiexec or srun started. Inside an allocation, mpiexec's own variables come first."""

    def index(*names: str) -> int:
        return next(int(os.environ[name]) for name in names if name in os.environ)

    rank = index("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
    _guard(Attempt.from_json(sys.argv[1]), rank, int(os.environ.get("SLURM_LOCALID", rank)), [])


def end_with(parent: int, number: signal.Signals) -> None:
    """Have Linux send this signal when the parent dies."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, int(number))  # PR_SET_PDEATHSIG
    if os.getppid() != parent:
        os._exit(1)


def _redirect(log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def _guard(attempt: Attempt, rank: int, local_rank: int, lifelines: list[int]) -> NoReturn:
    slate = _Slate()
    guard = os.getpid()
    oom_kills = _machine.oom_kills()
    worker = os.fork()
    if worker == 0:
        end_with(guard, signal.SIGKILL)
        _work(attempt, rank, local_rank, slate)

    ending = _watch(worker, attempt.deadline, lifelines)
    step, stage = slate.progress
    words = slate.last_words()
    if words:
        status, reason, when = words
        Fault(rank, status, reason, step, when, bool(_LOST_PEER.search(reason))).announce()
    elif ending == "late":
        reason = f"was still {stage} after timeout={attempt.job.timeout:g} s"
        Fault(rank, "timeout", reason, step, time.time()).announce()
        # The other ranks need a moment to report, and then to write their stacks, before this one takes them down.
        pause = 0.2 if attempt.job.processes == 1 else 0.6
        time.sleep(pause)
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGUSR1)
        time.sleep(pause)
    elif ending == "stopped":
        Fault(rank, "timeout", f"was stopped by a signal while {stage}", step, time.time()).announce()
    elif isinstance(ending, int) and (ending or stage != "done"):
        _death(attempt, rank, ending, slate, _machine.oom_kills() > oom_kills).announce()
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
    if not isinstance(ending, int):
        os.kill(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
    os._exit(0 if ending == 0 and stage == "done" else 1)


def _watch(worker: int, deadline: float, lifelines: list[int]) -> int | str:
    """The worker's exit code, or why it has to be ended. Sleeps until then: the core belongs to the worker."""
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *frame: None)
    limit = deadline
    while True:
        changed, status = os.waitpid(worker, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed and os.WIFSTOPPED(status):
            limit = min(deadline, time.time() + _STOPPED_SECONDS)
        elif changed and os.WIFCONTINUED(status):
            limit = deadline
        elif changed:
            return os.waitstatus_to_exitcode(status)
        if time.time() >= limit:
            return "late" if limit == deadline else "stopped"
        ready, _, _ = select.select([wakeups, *lifelines], [], [], max(0, limit - time.time()))
        if ready and (ready != [wakeups] or set(os.read(wakeups, 64)) != {signal.SIGCHLD}):
            return "dismissed"


def _death(attempt: Attempt, rank: int, code: int, slate: _Slate, system_killed: bool) -> Fault:
    step, stage = slate.progress
    log = attempt.folder / rank_log(rank)
    tail = ""
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 16384))
        tail = file.read().decode(errors="replace")
    if (code == -signal.SIGKILL and system_killed) or (code == -signal.SIGABRT and _OUT_OF_MEMORY.search(tail)):
        return Fault(rank, "oom", f"was killed for lack of memory while {stage}", step, time.time())
    names = {-number: number.name for number in signal.Signals}
    how = f"was killed by {names.get(code, f'signal {-code}')}" if code < 0 else f"exited with status {code}"
    lost_peer = code in (-signal.SIGABRT, 1) and bool(_LOST_PEER.search(tail))
    if lost_peer:
        silent = re.search(r"unhealthy.*?task:(\d+)", tail, re.DOTALL)
        how = f"lost contact with {f'rank {silent[1]}' if silent else 'another rank'}"
    return Fault(rank, "crashed", f"{how} while {stage}", step, time.time(), lost_peer)


def _work(attempt: Attempt, rank: int, local_rank: int, slate: _Slate) -> NoReturn:
    code = 1
    try:
        # A group of its own, so that whatever the kernel starts is ended with it.
        os.setpgid(0, 0)
        _redirect(attempt.folder / rank_log(rank))
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        faulthandler.enable()
        # Writes the stack to the log, and then ends the process.
        faulthandler.register(signal.SIGUSR1, chain=True)
        # If memory runs out, the system should pick the worker, not the launcher or the user's editor.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        from runner._measure.worker import measure

        measure(attempt, rank, local_rank, slate.advance)
        slate.advance("done")
        code = 0
    except BaseException as error:
        slate.leave(*_describe(error, slate.progress[1], attempt.job.target))
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        # JAX's own shutdown waits minutes for ranks that have died, and fails after MPI is finalised.
        os._exit(code)


def _describe(error: BaseException, stage: str, target: str) -> tuple[str, str]:
    # By module, because the failure may be that JAX, and so `kernels`, cannot be imported.
    if isinstance(error, getattr(sys.modules.get("kernels"), "Unsupported", ())):
        return "skipped", str(error)
    out_of_memory = isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))
    # An error from a host callback holds a whole traceback, and its cause comes last.
    message = re.sub(r"Traceback \(most recent call last\):.*\n(?=.)", "", str(error).strip(), flags=re.DOTALL)
    places = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == target.rpartition(".")[0]
    ]
    what = type(error).__name__ + "".join(places[-1:])
    return "oom" if out_of_memory else "error", f"raised {what} while {stage}: {message}"


if __name__ == "__main__":
    _spawned()
