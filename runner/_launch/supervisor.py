"""Runs one job under any launcher, and is the only writer of its result row."""

import json
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from analysis._directory import write_row
from analysis._rows import Row
from analysis._text import one_line
from runner._job import Job
from runner._measure.attempt import LAUNCH_LOG, LOOPBACK, RESULT, Attempt, Fault, rank_log, read_launch_log

# The ranks keep the deadline themselves. This is for when they cannot.
_GRACE_SECONDS = 8


class Processes(Protocol):
    def wait(self, seconds: float) -> None:
        """Return when all ranks have ended, when one has failed, or after this long."""

    def stop(self) -> None:
        """Leave none of them running."""


def run_job(
    job: Job,
    folder: Path,
    start: Callable[[Attempt], Processes],
    coordinator: str = LOOPBACK,
    one_host: bool = True,
    amend: Callable[[Row], Row] = dict,
) -> Row:
    """`amend` adds what only the launcher knows. An interrupted job gets its row before the interrupt goes on."""
    (folder / LAUNCH_LOG).write_text("")
    (folder / RESULT).unlink(missing_ok=True)
    port = _reserved_port()
    attempt = Attempt(job, folder.resolve(), time.time() + job.timeout, coordinator, port.getsockname()[1], one_host)
    outcome = {"status": "cancelled", "reason": "the launcher was interrupted"}
    try:
        processes = start(attempt)
        try:
            processes.wait(job.timeout + _GRACE_SECONDS)
        finally:
            processes.stop()
        outcome = _failure(attempt)
    except OSError as error:
        outcome = {"status": "error", "reason": f"the job's processes could not be started: {error}"}
    finally:
        port.close()
        # Once rank 0 has the result, it does not matter how the ranks leave.
        if (folder / RESULT).exists():
            outcome = json.loads((folder / RESULT).read_text())
        row = amend(job.row(date=datetime.now(UTC).isoformat(timespec="seconds"), **outcome))
        write_row(folder, row)
        (folder / RESULT).unlink(missing_ok=True)
    return row


def _reserved_port() -> socket.socket:
    """Two jobs on one port get no error: they connect to each other. While this is open, no other job gets it."""
    holder = socket.socket()
    holder.bind((LOOPBACK, 0))
    # Set only now, so that the system chose a port that nobody holds, and the coordinator can still bind it.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def _failure(attempt: Attempt) -> dict[str, str]:
    faults, messages = read_launch_log(attempt.folder)
    late = [fault for fault in faults if fault.status == "timeout"]
    if not faults:
        said = one_line(" ".join(messages[-3:]))[:400]
        if time.time() >= attempt.deadline:
            return {"status": "timeout", "reason": f"no rank answered within {attempt.job.timeout:g} s. {said}".strip()}
        return {
            "status": "crashed",
            "reason": f"the job's processes ended with no result; see {LAUNCH_LOG}. {said}".strip(),
        }
    cause = min(faults, key=lambda fault: (fault.consequence, fault.time))
    if cause.status == "skipped":
        return {"status": "skipped", "reason": cause.reason}
    if cause.status == "timeout":
        # The ranks that wait for a hung one have all come further than it has.
        step = min(fault.step for fault in late)
        return _blame(sorted((fault for fault in late if fault.step == step), key=lambda fault: fault.rank))
    outcome = _blame([cause])
    if cause.consequence and messages:
        outcome["reason"] += f" {one_line(' '.join(messages[:2]))[:300]}"
    return outcome


def _blame(faults: list[Fault]) -> dict[str, str]:
    first = faults[0]
    others = ", ".join(str(fault.rank) for fault in faults[1:9]) + (" and more" if faults[9:] else "")
    also = f" (as did rank{'s' if faults[2:] else ''} {others})" if others else ""
    return {"status": first.status, "reason": f"rank {first.rank} {first.reason}{also}; see {rank_log(first.rank)}"}
