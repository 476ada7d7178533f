"""Waits for submitted jobs. Their rows are the truth, and squeue tells which of them will never come."""

import contextlib
import re
import time
from collections import Counter
from pathlib import Path

from analysis._directory import JOBS, DamagedRow, read_row
from runner._launch.progress import Progress
from runner._launch.slurm import commands, ledger
from runner._launch.slurm.commands import SlurmError, Task
from runner._launch.slurm.ledger import Ticket

# The pause between polls is a tenth of the time waited so far, within these bounds.
_PAUSE_SECONDS = (2.0, 30.0)
# A row may take a moment to show on this node, and a pending job's reason may be a passing one.
_SETTLE_SECONDS = 5
_HOPELESS = re.compile(
    r"Partition(NodeLimit|TimeLimit|Config)|BadConstraints|DependencyNeverSatisfied|(Account|QOS)NotAllowed"
    r"|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+"
)


class Watch:
    def __init__(self, out: Path, tickets: dict[str, Ticket], progress: Progress) -> None:
        self._out = out
        self._waiting = dict(tickets)
        self._progress = progress
        self._doomed_since: dict[Ticket, float] = {}

    def wait(self, patience: float) -> bool:
        """False if squeue has failed for `patience` seconds on end."""
        started = answered = time.monotonic()
        failing = False
        while True:
            try:
                tasks = ledger.our_tasks(self._out, commands.tasks())
            except SlurmError as error:
                if not failing:
                    self._progress.say(f"squeue failed, and will be tried for {patience:g} s: {error}", "yellow")
                failing = True
                self._collect({})
                if self._waiting and time.monotonic() - answered > patience:
                    return False
            else:
                answered, failing = time.monotonic(), False
                self._settle(tasks)
                self._collect(tasks)
                self._progress.show(self._activity(tasks))
            if not self._waiting:
                return True
            time.sleep(min(max(_PAUSE_SECONDS[0], (time.monotonic() - started) / 10), _PAUSE_SECONDS[1]))

    def _collect(self, tasks: dict[Ticket, Task]) -> None:
        for name, ticket in list(self._waiting.items()):
            # A queued job's row cannot have changed, and a shared file system is slow.
            if ticket in tasks and tasks[ticket].state == "PENDING" and ticket not in self._doomed_since:
                continue
            folder = self._out / JOBS / name
            try:
                row = read_row(folder)
            except DamagedRow as error:
                if not self._is_due(ticket):
                    continue
                row = {"status": "error", "reason": str(error)}
            if row["status"] != "pending":
                self._progress.ended(row, folder)
                del self._waiting[name]

    def _settle(self, tasks: dict[Ticket, Task]) -> None:
        """Write the rows of the jobs whose task has ended without them, or can never start."""
        doomed = {ticket for ticket in self._waiting.values() if _is_doomed(tasks.get(ticket))}
        self._doomed_since = {ticket: self._doomed_since.get(ticket, time.monotonic()) for ticket in doomed}
        due = {name: ticket for name, ticket in self._waiting.items() if self._is_due(ticket)}
        hopeless = {ticket: tasks[ticket] for ticket in due.values() if ticket in tasks and not tasks[ticket].ended}
        for name, ticket in due.items():
            if ticket in hopeless:
                script = Path(ledger.SLURM, ticket.array, ledger.SCRIPT)
                outcome = "error", f"Slurm can never start this job ({hopeless[ticket].reason}); see {script}"
            else:
                outcome = ledger.ending(self._out, ticket, tasks.get(ticket))
            ledger.give_up(self._out / JOBS / name, *outcome)
        # Should this fail, they stay in the queue, and would find nothing left to run.
        with contextlib.suppress(SlurmError):
            commands.cancel(_ids(hopeless, tasks))

    def _is_due(self, ticket: Ticket) -> bool:
        now = time.monotonic()
        return now - self._doomed_since.get(ticket, now) >= _SETTLE_SECONDS

    def _activity(self, tasks: dict[Ticket, Task]) -> str:
        mine = [(ticket, tasks[ticket]) for ticket in self._waiting.values() if ticket in tasks]
        running = len({ticket for ticket, task in mine if task.state != "PENDING"})
        reasons = Counter(task.reason for _, task in mine if task.state == "PENDING" and task.reason != "None")
        why = f" ({reasons.most_common(1)[0][0]})" if reasons else ""
        return f"{running} running, {len(mine) - running} queued{why}"


def _is_doomed(task: Task | None) -> bool:
    return task is None or task.ended or (task.state == "PENDING" and bool(_HOPELESS.fullmatch(task.reason)))


def _ids(chosen: dict[Ticket, Task], tasks: dict[Ticket, Task]) -> set[str]:
    """A whole array's id, unless another of its tasks is still alive."""
    mixed = {task.array for ticket, task in tasks.items() if not task.ended and ticket not in chosen}
    return {f"{task.array}_{task.index}" if task.array in mixed else task.array for task in chosen.values()}
