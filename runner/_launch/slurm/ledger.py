"""What was submitted, as files, so that any later command can take over.

slurm/<NNN>/ holds an array's script, frozen jobs, Slurm id and logs. A ticket in a job's folder
names the one task that may run it. Resetting a job removes its ticket, so no job can be run by two
tasks.
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from analysis.records.directory import job_folder, job_folders
from analysis.records.writing import write_atomically
from runner._job import Job
from runner._launch import store
from runner._launch.slurm import commands
from runner._launch.slurm.commands import SlurmError, Task

SLURM = "slurm"
SCRIPT = "submit.sh"
_RECEIPT = "submitted.json"
_TICKET = "ticket"


@dataclass(frozen=True)
class Ticket:
    """One task, by the name of its array's folder and its index."""

    array: str
    index: int

    @property
    def log(self) -> Path:
        """The task's log, from the sweep directory."""
        return task_log(Path(SLURM, self.array), self.index)


@dataclass(frozen=True)
class Orders:
    """All that a task is told."""

    jobs: list[Job]
    srun_args: list[str]
    coordinator_host: str | None
    python: str | None = None


def task_log(folder: Path, index: int | str) -> Path:
    """Return the log of a task in an array's folder."""
    return folder / f"task-{index}.log"


def task_call(folder: Path, index: int) -> Path:
    """Return the file in which submitit stores what a task calls."""
    return folder / f"task-{index}.pkl"


def next_array_folder(out: Path, ahead: int = 0) -> Path:
    """Return the first unused folder for an array, or one so many after it."""
    numbers = [int(path.name) for path in (out / SLURM).glob("*") if path.name.isdecimal()]
    return out.resolve() / SLURM / f"{max(numbers, default=0) + 1 + ahead:03}"


def write_orders(folder: Path, index: int, orders: Orders) -> None:
    """Store a task's orders, and give each of its jobs a ticket."""
    stored = vars(orders) | {"jobs": [job.to_dict() for job in orders.jobs]}
    path = folder / f"task-{index}.json"
    # A container's command may hold a token, as a script's setup may.
    path.touch(0o600)
    path.write_text(json.dumps(stored))
    for job in orders.jobs:
        attempt = store.attempt_folder(job_folder(folder.parent.parent, job.name))
        write_atomically(attempt / _TICKET, f"{folder.name} {index}\n")


def read_orders(folder: Path, index: int) -> Orders:
    """Undo `write_orders`, of this release or an earlier one."""
    stored = json.loads((folder / f"task-{index}.json").read_text())
    return Orders(**stored | {"jobs": [Job.from_dict(job) for job in stored["jobs"]]})


def ticket_of(folder: Path) -> Ticket | None:
    """Return the ticket of a job's latest attempt, if it has one."""
    try:
        array, index = (store.attempt_folder(folder) / _TICKET).read_text().split()
        return Ticket(array, int(index))
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class Receipt:
    """The id of an array, and the folder that its tasks look for their orders in."""

    id: str
    folder: str
    # The first release took the id from sbatch's words, so it may be some other number.
    is_confirmed: bool = False


def write_receipt(folder: Path, slurm_id: str | None) -> None:
    """Store the id that squeue has confirmed. Without one, the array is known by its script."""
    receipt = Receipt(slurm_id or "", str(folder), slurm_id is not None)
    write_atomically(folder / _RECEIPT, json.dumps(asdict(receipt)))


def read_receipt(folder: Path) -> Receipt:
    """Read an array's receipt. Its submitter may have been killed before it wrote one."""
    try:
        return Receipt(**json.loads((folder / _RECEIPT).read_text()))
    except (OSError, ValueError, TypeError):
        return Receipt("", str(folder))


def list_tasks(out: Path) -> list[Task]:
    """Ask for this user's tasks, on each cluster that the directory has submitted to."""
    clusters = {commands.cluster_of(folder / SCRIPT) for folder in _array_folders(out)}
    return [task for cluster in clusters for task in commands.tasks(cluster=cluster)]


def our_tasks(out: Path, tasks: Iterable[Task]) -> dict[Ticket, Task]:
    """Pick the tasks that will run the jobs of this very directory."""
    return _tasks_of([each for each in _array_folders(out) if _is_in_place(each)], tasks)


def stranded_tasks(out: Path, tasks: Iterable[Task]) -> dict[Ticket, Task]:
    """Pick the tasks that were submitted before the directory was moved, and cannot find it."""
    return _tasks_of([each for each in _array_folders(out) if _was_moved(each)], tasks)


def original_of(out: Path) -> Path | None:
    """Return the directory that this one is a copy of, and that its tasks belong to."""
    for folder in _array_folders(out):
        if not _is_in_place(folder) and not _was_moved(folder):
            return Path(read_receipt(folder).folder).parent.parent
    return None


def _array_folders(out: Path) -> list[Path]:
    return [path for path in (out.resolve() / SLURM).glob("*") if (path / SCRIPT).exists()]


def _is_in_place(folder: Path) -> bool:
    submitted_from = Path(read_receipt(folder).folder)
    return submitted_from.exists() and submitted_from.samefile(folder)


def _was_moved(folder: Path) -> bool:
    receipt = read_receipt(folder)
    original = Path(receipt.folder)
    is_a_copy = original.exists() and read_receipt(original) == receipt
    return not _is_in_place(folder) and not is_a_copy


def _tasks_of(folders: Iterable[Path], tasks: Iterable[Task]) -> dict[Ticket, Task]:
    by_id, by_script = {}, {}
    for folder in folders:
        receipt = read_receipt(folder)
        by_id[commands.cluster_of(folder / SCRIPT), receipt.id] = folder.name
        is_another_sweeps = not _is_in_place(folder) and Path(receipt.folder).exists()
        if not receipt.is_confirmed and not is_another_sweeps:
            by_script[str(Path(receipt.folder, SCRIPT))] = folder.name
    found = {}
    # A task that ended long ago may have had a script of the same path, so the living come last.
    for task in sorted(tasks, key=lambda task: not task.has_ended):
        if array := by_id.get((task.cluster, task.array)) or by_script.get(task.script):
            found[Ticket(array, task.index)] = task
    return found


def living(tasks: Mapping[Ticket, Task]) -> dict[Ticket, Task]:
    """Keep the queued and the running tasks."""
    return {ticket: task for ticket, task in tasks.items() if not task.has_ended}


def queued_jobs(out: Path) -> dict[str, Ticket]:
    """Return the unfinished jobs that a task will still run.

    While squeue does not answer, those are all that were handed to a task.
    """
    pending = pending_tickets(out)
    if not pending or not shutil.which("squeue"):
        return {}
    try:
        tasks = our_tasks(out, list_tasks(out))
    except SlurmError:
        return pending
    # A task completes only once it has written its rows, which this node may not see yet.
    awaited = {ticket for ticket, task in tasks.items() if task.has_completed or not task.has_ended}
    return {name: ticket for name, ticket in pending.items() if ticket in awaited}


def pending_tickets(out: Path) -> dict[str, Ticket]:
    """Return the unfinished jobs that were handed to a task."""
    folders = job_folders(out) if (out / SLURM).is_dir() else []
    tickets = {folder: ticket_of(folder) for folder in folders}
    return {
        folder.name: ticket
        for folder, ticket in tickets.items()
        if ticket and store.pending_row(folder)
    }
