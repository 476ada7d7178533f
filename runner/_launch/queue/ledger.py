"""What was submitted, as files, so that any later command can take over or cancel.

A folder such as slurm/001 holds an array's script, frozen jobs, id and logs. A ticket in a job's
folder names the one task that may run it. Resetting a job removes its ticket, so no job can be run
by two tasks.
"""

import contextlib
import shutil
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from analysis.records.directory import job_folder, job_folders
from analysis.records.schema import Row, Status
from analysis.records.text import abbreviated_list, counted
from analysis.records.writing import write_atomically
from runner import _stored
from runner._job import Job
from runner._launch.queue.scheduler import Scheduler, SchedulerError, State, Task
from runner._messages import Refused, say
from runner._process import job_files
from runner._process.attempt import read_tail
from runner._process.spawned import Step

SCRIPT = "submit.sh"
# A requeued task prints this, since what stands above it is about its earlier start.
RESTARTED = "The scheduler has started this task again."

_RECEIPT, _TICKET = "submitted.json", "ticket"
_TAIL_BYTES = 4096
_SECONDS_TO_CANCEL = 10


@dataclass(frozen=True)
class Ticket:
    """One task, by the name of its array's folder and its index."""

    array: str
    index: int


Tasks = dict[Ticket, Task]


@dataclass(frozen=True)
class Orders:
    """All that a task is told."""

    jobs: list[Job]
    step: Step


def task_file(folder: Path, index: int | str, suffix: str) -> Path:
    """Return a task's orders (`json`) or its log (`log`), in an array's folder."""
    return folder / f"task-{index}.{suffix}"


def write_orders(folder: Path, index: int, orders: Orders) -> None:
    """Store a task's orders, and give each of its jobs a ticket."""
    path = task_file(folder, index, "json")
    # A container's command may hold a token, as a script's setup may.
    path.touch(0o600)
    path.write_text(_stored.dumps(orders))
    for job in orders.jobs:
        attempt = job_files.attempt_folder(job_folder(folder.parent.parent, job.name))
        write_atomically(attempt / _TICKET, f"{folder.name} {index}\n")


def ticket_of(folder: Path) -> Ticket | None:
    """Return the ticket of a job's latest attempt, if it has one."""
    try:
        array, index = (job_files.attempt_folder(folder) / _TICKET).read_text().split()
        return Ticket(array, int(index))
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class Receipt:
    """An array's id, and the folder that its tasks look for their orders in.

    Until the scheduler has confirmed an id, the array is known by its script.
    """

    id: str
    folder: str


def write_receipt(folder: Path, array_id: str) -> None:
    """Store it in the array's folder."""
    _stored.write(folder / _RECEIPT, Receipt(array_id, str(folder)))


def read_receipt(folder: Path) -> Receipt:
    """Read an array's receipt. Its submitter may have been killed before it wrote one."""
    return _stored.read(folder / _RECEIPT, Receipt) or Receipt("", str(folder))


def _is_in_place(folder: Path) -> bool:
    submitted_from = Path(read_receipt(folder).folder)
    return submitted_from.exists() and submitted_from.samefile(folder)


def _was_moved(folder: Path) -> bool:
    receipt = read_receipt(folder)
    original = Path(receipt.folder)
    is_a_copy = original.exists() and read_receipt(original) == receipt
    return not _is_in_place(folder) and not is_a_copy


class Ledger:
    """All that one sweep directory has handed to one scheduler."""

    def __init__(self, out: Path, scheduler: Scheduler) -> None:
        self.out, self.scheduler = out, scheduler
        self._name = scheduler.title.lower()
        self._folder = out.resolve() / self._name

    def next_array_folder(self, ahead: int = 0) -> Path:
        """Return the first unused folder for an array, or one so many after it."""
        numbers = [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
        return self._folder / f"{max(numbers, default=0) + 1 + ahead:03}"

    def script_of(self, ticket: Ticket) -> Path:
        """Return a task's script, from the sweep directory."""
        return Path(self._name, ticket.array, SCRIPT)

    def log_of(self, ticket: Ticket) -> Path:
        """Return a task's log, from the sweep directory."""
        return task_file(Path(self._name, ticket.array), ticket.index, "log")

    def our_tasks(self) -> Tasks:
        """Ask for the tasks that will run the jobs of this very directory."""
        return self._tasks_of(filter(_is_in_place, self._array_folders()))

    def _array_folders(self) -> list[Path]:
        return [path for path in self._folder.glob("*") if (path / SCRIPT).exists()]

    def _tasks_of(self, folders: Iterable[Path]) -> Tasks:
        by_id, by_script = {}, {}
        for folder in folders:
            receipt = read_receipt(folder)
            by_id[self.scheduler.cluster_of(folder / SCRIPT), receipt.id] = folder.name
            is_another_sweeps = not _is_in_place(folder) and Path(receipt.folder).exists()
            if not receipt.id and not is_another_sweeps:
                by_script[str(Path(receipt.folder, SCRIPT))] = folder.name
        tasks = [task for cluster in dict(by_id.keys()) for task in self.scheduler.tasks(cluster)]
        found = {}
        # A task that ended long ago may have had a script of this path, so the living come last.
        for task in sorted(tasks, key=lambda task: not task.has_ended):
            if array := by_id.get((task.cluster, task.array)) or by_script.get(task.script):
                found[Ticket(array, task.index)] = task
        return found

    def _pending_tickets(self) -> dict[str, Ticket]:
        """Return the unfinished jobs that were handed to a task."""
        folders = job_folders(self.out) if self._folder.is_dir() else []
        tickets = {folder: ticket for folder in folders if (ticket := ticket_of(folder))}
        return {folder.name: tickets[folder] for folder in filter(job_files.pending_row, tickets)}

    def queued_jobs(self) -> dict[str, Ticket]:
        """Return the unfinished jobs that a task will still run.

        While the scheduler does not answer, those are all that were handed to a task.
        """
        pending = self._pending_tickets()
        if not pending or not shutil.which(self.scheduler.lister):
            return {}
        try:
            tasks = self.our_tasks()
        except SchedulerError:
            return pending
        # A task completes only once it has written its rows, which this node may not see yet.
        awaited = {ticket for ticket, task in tasks.items() if task.state is not State.FAILED}
        return {name: ticket for name, ticket in pending.items() if ticket in awaited}

    def stated_ending(self, ticket: Ticket, task: Task | None) -> Row | None:
        """Return the status and the reason of a task's unfinished jobs, if a cause is stated."""
        log = read_tail(self.out / self.log_of(ticket), _TAIL_BYTES)
        stated = self.scheduler.stated_ending(task, (log or "").rpartition(RESTARTED)[2])
        if log is None and (task is None or (stated and stated.status == Status.CANCELLED)):
            reason = f"the {self.scheduler.title} job was cancelled before it started"
            return Row(status=Status.CANCELLED, reason=reason)
        if stated and log is not None:
            return stated | Row(reason=f"{stated.reason}; see {self.log_of(ticket)}")
        return stated

    def ending(self, ticket: Ticket, task: Task | None) -> Row:
        """Return the same for a task that is gone. With no stated cause, it has crashed."""
        if stated := self.stated_ending(ticket, task):
            return stated
        state = f" as {task.status}" if task else ""
        reason = f"the allocation ended{state} before this job had a result"
        if (log := read_tail(self.out / self.log_of(ticket), _TAIL_BYTES)) is None:
            return Row(status=Status.CRASHED, reason=f"{reason}.")
        last_line = log.strip().rpartition("\n")[2][:300]
        reason = f"{reason}; see {self.log_of(ticket)}. {last_line}"
        return Row(status=Status.CRASHED, reason=reason.strip())

    def cancel(self) -> list[str]:
        """Cancel the directory's tasks, and return the jobs that they would have run."""
        tickets, folders = self._pending_tickets(), self._array_folders()
        if not tickets and not shutil.which(self.scheduler.lister):
            return []
        copies = [each for each in folders if not _is_in_place(each) and not _was_moved(each)]
        try:
            cancelled = self._cancel_arrays(each for each in folders if each not in copies)
        except SchedulerError as error:
            raise Refused(
                f"{self.scheduler.title} did not cancel the jobs of {self.out} ({error}): "
                "try again on a login node."
            ) from None
        if tickets and copies:
            original = Path(read_receipt(copies[0]).folder).parent.parent
            say(f"{self.out} is a copy, so what was submitted from {original} is left alone.")
        return [name for name, ticket in tickets.items() if ticket in cancelled]

    def cancel_stranded(self) -> None:
        """Cancel the tasks from before the directory was moved, which cannot find it."""
        # Should this fail, they fail too when they start.
        with contextlib.suppress(SchedulerError):
            if tasks := self._cancel_arrays(filter(_was_moved, self._array_folders())):
                say(f"Cancelled {counted(len(tasks), 'task')} from before {self.out} was moved.")

    def _cancel_arrays(self, folders: Iterable[Path]) -> Tasks:
        living = {
            each: task for each, task in self._tasks_of(folders).items() if not task.has_ended
        }
        for cluster in {task.cluster for task in living.values()}:
            self._cancel_on(
                cluster, {task.array for task in living.values() if task.cluster == cluster}
            )
        return living

    def _cancel_on(self, cluster: str, arrays: Collection[str]) -> None:
        """Take only the scheduler's list as proof that they have ended."""
        self.scheduler.cancel(arrays, (), cluster)
        deadline = time.monotonic() + _SECONDS_TO_CANCEL
        while arrays:
            alive = (
                each
                for each in self.scheduler.tasks(cluster)
                if each.state in (State.QUEUED, State.RUNNING)
            )
            arrays = sorted({task.array for task in alive if task.array in arrays})
            if arrays and time.monotonic() > deadline:
                raise SchedulerError(
                    f"{self.scheduler.lister} still lists {abbreviated_list(arrays)}"
                )
            time.sleep(1 if arrays else 0)
