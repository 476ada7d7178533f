"""What was submitted, as files, so that any later command can take over from the one that submitted it.

slurm/<NNN>/ holds an array's script, frozen jobs, Slurm id and logs. A ticket in a job's folder names the one
task that may run it. Resetting a job removes its ticket, so no job can be run by two tasks.
"""

import json
import shutil
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from analysis._directory import JOBS, DamagedRow, job_folders, read_row, write_row
from analysis._rows import Row, write_atomically
from runner._job import Job
from runner._launch.slurm import commands
from runner._launch.slurm.commands import SlurmError, Task

SLURM = "slurm"
SCRIPT = "submit.sh"
_RECEIPT = "submitted.json"
_TICKET = "ticket"


@dataclass(frozen=True)
class Ticket:
    array: str
    index: int

    def log(self) -> Path:
        """Within the sweep directory."""
        return task_log(Path(SLURM, self.array), self.index)


@dataclass(frozen=True)
class Orders:
    """All that a task is told."""

    jobs: list[Job]
    srun_args: list[str]
    coordinator_host: str | None


def task_log(folder: Path, index: int | str) -> Path:
    return folder / f"task-{index}.log"


def array_folder(out: Path, ahead: int = 0) -> Path:
    """The next unused one."""
    numbers = [int(path.name) for path in (out / SLURM).glob("*") if path.name.isdecimal()]
    return out.resolve() / SLURM / f"{max(numbers, default=0) + 1 + ahead:03}"


def write_orders(folder: Path, index: int, orders: Orders) -> None:
    (folder / f"task-{index}.json").write_text(json.dumps(asdict(orders)))
    for job in orders.jobs:
        write_atomically(folder.parent.parent / JOBS / job.name / _TICKET, f"{folder.name} {index}\n")


def read_orders(folder: Path, index: int) -> Orders:
    fields = json.loads((folder / f"task-{index}.json").read_text())
    return Orders(**fields | {"jobs": [Job.from_dict(job) for job in fields["jobs"]]})


def ticket_of(job_folder: Path) -> Ticket | None:
    try:
        array, index = (job_folder / _TICKET).read_text().split()
        return Ticket(array, int(index))
    except (OSError, ValueError):
        return None


def write_receipt(folder: Path, slurm_id: str) -> None:
    write_atomically(folder / _RECEIPT, json.dumps({"id": slurm_id, "folder": str(folder)}))


def our_tasks(out: Path, tasks: Iterable[Task]) -> dict[Ticket, Task]:
    """Those that were submitted from this very directory, and not from one that it is a copy of."""
    by_id, by_script = {}, {}
    for folder in (out.resolve() / SLURM).glob("*"):
        try:
            receipt = json.loads((folder / _RECEIPT).read_text())
            if receipt["folder"] == str(folder):
                by_id[receipt["id"]] = folder.name
        except (OSError, ValueError):
            # The submitter may have been killed between sbatch and the receipt.
            by_script[str(folder / SCRIPT)] = folder.name
    named = ((by_id.get(task.array) or by_script.get(task.script), task) for task in tasks)
    # A task that has ended long ago may have had a script of the same path. The living come last, and win.
    ordered = sorted(((name, task) for name, task in named if name), key=lambda pair: not pair[1].ended)
    return {Ticket(name, task.index): task for name, task in ordered}


def living_tasks(out: Path) -> dict[Ticket, Task]:
    """The directory's queued and running tasks. Where there is no Slurm, there are none."""
    if not (out / SLURM).is_dir() or not shutil.which("squeue"):
        return {}
    return {ticket: task for ticket, task in our_tasks(out, commands.tasks()).items() if not task.ended}


def held_jobs(out: Path) -> dict[str, Ticket]:
    """The unfinished jobs that a task will still run. While squeue does not answer, all that were handed to one."""
    try:
        living: Container[Ticket] | None = living_tasks(out)
    except SlurmError:
        living = None
    if living == {}:
        return {}
    tickets = ((folder, ticket_of(folder)) for folder in job_folders(out))
    return {
        folder.name: ticket
        for folder, ticket in tickets
        if ticket and (living is None or ticket in living) and pending_row(folder)
    }


def pending_row(job_folder: Path) -> Row | None:
    try:
        row = read_row(job_folder)
    except DamagedRow:
        return None
    return row if row["status"] == "pending" else None


def give_up(job_folder: Path, status: str, reason: str) -> None:
    """For a job that will never write its own row. One that has done so keeps it."""
    if row := pending_row(job_folder):
        write_row(job_folder, row | {"status": status, "reason": reason})


def ending(out: Path, ticket: Ticket, task: Task | None) -> tuple[str, str]:
    """The status and reason of the jobs that a task left unfinished."""
    try:
        with (out / ticket.log()).open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - 4096))
            log = file.read().decode(errors="replace")
    except OSError:
        log = None
    # A task that is being ended shows as COMPLETING, and only its reason or its log tells why.
    said = f"{task.state} {task.reason} {log}" if task else str(log)
    see = "" if log is None else f"; see {ticket.log()}"
    if any(word in said for word in ("TIMEOUT", "TimeLimit", "DUE TO TIME LIMIT", "DEADLINE")):
        return "timeout", f"Slurm's time limit ended the allocation: raise hydra.launcher.timeout_min{see}"
    if "OUT_OF_MEMORY" in said or "OutOfMemory" in said:
        return "oom", f"the allocation ran out of memory: raise hydra.launcher.mem_gb{see}"
    if "NODE_FAIL" in said or "NODE FAILURE" in said:
        return "crashed", f"a node of the allocation failed{see}"
    if "PREEMPT" in said:
        return "cancelled", f"Slurm preempted the allocation{see}"
    if "CANCELLED" in said or (task is None and log is None):
        return "cancelled", f"the Slurm job was cancelled{see or ' before it started'}"
    last = " ".join((log or "").strip().splitlines()[-1:])[:300]
    state = f" as {task.state}" if task else ""
    return "crashed", f"the allocation ended{state} before this job had a result{see}. {last}".strip()
