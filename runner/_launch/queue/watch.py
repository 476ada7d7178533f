"""Waits for submitted jobs. Their rows are the truth, and the queue tells which will never come."""

import contextlib
import math
import time
from collections import Counter
from pathlib import Path

import psutil

from analysis.records.directory import ROW, job_folder, read_row
from analysis.records.errors import DamagedRow
from analysis.records.schema import Row, Status
from runner._launch.launcher import LostContact
from runner._launch.progress import Progress
from runner._launch.queue.ledger import Ledger, Tasks, Ticket
from runner._launch.queue.scheduler import SchedulerError, State, Task
from runner._process import job_files
from runner._process.attempt import is_there

# The pause between polls is a tenth of the time waited so far, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0
# A pending job's reason may be a passing one, and a row may take a moment to show on this node.
_SETTLE_SECONDS = 5
# NFS may show an old row for a minute. A row that was written for it would replace the real one.
_STALE_SECONDS = 75


class Watch:
    """The jobs that are being waited for, each with its ticket."""

    def __init__(self, ledger: Ledger, tickets: dict[str, Ticket], patience: float) -> None:
        self._ledger, self._out, self._scheduler = ledger, ledger.out, ledger.scheduler
        self._waiting = dict(tickets)
        self._patience = patience
        self._started = self._last_answer = time.monotonic()
        self._is_failing = False
        # When to give up on each task that will write no more rows.
        self._deadlines: dict[Ticket, float] = {}
        self._is_on_nfs = _is_on_nfs(ledger.out)
        # Whether an array can never start, by its id and the reason for which it waits.
        self._is_hopeless: dict[tuple[str, str], bool] = {}

    def poll(self, progress: Progress) -> bool:
        """Ask the queue once, and say whether any job is left. If one is, pause first."""
        try:
            tasks = self._ledger.our_tasks()
        except SchedulerError as error:
            self._go_on_unanswered(error, progress)
        else:
            self._last_answer, self._is_failing = time.monotonic(), False
            self._give_up_doomed(tasks)
            self._collect(tasks, progress)
            progress.show(self._describe_activity(tasks))
        if self._waiting:
            waited = time.monotonic() - self._started
            time.sleep(min(max(_SHORTEST_PAUSE, waited / 10), _LONGEST_PAUSE))
        return bool(self._waiting)

    def _go_on_unanswered(self, error: SchedulerError, progress: Progress) -> None:
        if not self._is_failing:
            text = f"failed, and will be tried for {self._patience:g} s: {error}"
            progress.say(f"{self._scheduler.lister} {text}", "yellow")
        self._is_failing = True
        self._collect({}, progress)
        if self._waiting and time.monotonic() - self._last_answer > self._patience:
            raise LostContact(f"{self._scheduler.lister} does not answer.")

    def _collect(self, tasks: Tasks, progress: Progress) -> None:
        """Stop waiting for the jobs whose rows say that they have ended."""
        for name, ticket in list(self._waiting.items()):
            # A queued job's row cannot have changed, and a shared file system is slow.
            is_queued = ticket in tasks and tasks[ticket].state is State.QUEUED
            if is_queued and ticket not in self._deadlines:
                continue
            folder = job_folder(self._out, name)
            if ticket in self._deadlines:
                # This has NFS ask its server.
                is_there(job_files.attempt_folder(folder) / ROW)
            try:
                row = read_row(job_files.attempt_folder(folder))
            except DamagedRow as error:
                if not self._is_due(ticket):
                    continue
                row = Row(status=Status.ERROR, reason=str(error))
            if row.status != Status.PENDING:
                job_files.adopt_new_result(folder)
                progress.ended(row, job_files.attempt_folder(folder))
                del self._waiting[name]

    def _give_up_doomed(self, tasks: Tasks) -> None:
        """Write the rows of the jobs whose task has ended without them, or can never start."""
        self._deadlines = {
            ticket: self._deadlines.get(ticket) or self._deadline(tasks.get(ticket))
            for ticket in self._waiting.values()
            if self._is_doomed(tasks.get(ticket))
        }
        hopeless = {}
        for name, ticket in self._waiting.items():
            if not self._is_due(ticket):
                continue
            task = tasks.get(ticket)
            if task and not task.has_ended:
                hopeless[ticket] = task
                reason = f"{self._scheduler.title} can never start this job ({task.reason})"
                reason += f"; see {self._ledger.script_of(ticket)}"
                outcome = Row(status=Status.ERROR, reason=reason)
            else:
                outcome = self._ledger.ending(ticket, task)
            job_files.give_up(job_folder(self._out, name), outcome)
        # Should this fail, they stay in the queue, and would find nothing left to run.
        with contextlib.suppress(SchedulerError):
            self._cancel(hopeless, tasks)

    def _cancel(self, chosen: Tasks, tasks: Tasks) -> None:
        """Name a whole array, unless another of its tasks is still alive."""
        others = (task for ticket, task in tasks.items() if ticket not in chosen)
        mixed = {task.array for task in others if not task.has_ended}
        for cluster in {task.cluster for task in chosen.values()}:
            there = [task for task in chosen.values() if task.cluster == cluster]
            single = [task for task in there if task.array in mixed]
            self._scheduler.cancel({task.array for task in there} - mixed, single, cluster)

    def _is_doomed(self, task: Task | None) -> bool:
        if task is None or task.state is not State.QUEUED:
            return task is None or task.has_ended
        if (case := (task.array, task.reason)) not in self._is_hopeless:
            self._is_hopeless[case] = self._scheduler.can_never_start(task)
        return self._is_hopeless[case]

    def _deadline(self, task: Task | None) -> float:
        may_have_run = task is None or task.has_ended
        may_be_stale = (may_have_run and self._is_on_nfs) or (
            task is not None and task.state is State.COMPLETED
        )
        return time.monotonic() + (_STALE_SECONDS if may_be_stale else _SETTLE_SECONDS)

    def _is_due(self, ticket: Ticket) -> bool:
        return time.monotonic() >= self._deadlines.get(ticket, math.inf)

    def _describe_activity(self, tasks: Tasks) -> str:
        tickets = [ticket for ticket in self._waiting.values() if ticket in tasks]
        queued = [tasks[ticket] for ticket in tickets if tasks[ticket].state is State.QUEUED]
        running = len({ticket for ticket in tickets if tasks[ticket].state is not State.QUEUED})
        reasons = Counter(task.reason for task in queued if task.reason)
        why = f" ({reasons.most_common(1)[0][0]})" if reasons else ""
        return f"{running} running, {len(tickets) - running} queued{why}"


def _is_on_nfs(folder: Path) -> bool:
    path = folder.resolve()
    mounts = [
        each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)
    ]
    innermost = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return innermost is not None and innermost.fstype.startswith("nfs")
