"""Submits a plan as job arrays, and takes over what was submitted before."""

import math
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from analysis.records.directory import gather, job_folder, read_rows
from analysis.records.schema import Row, Status
from analysis.records.text import counted, number
from runner._backend import Backend
from runner._errors import Refused
from runner._job import Job, Submitter
from runner._launch import directory, store
from runner._launch.progress import Progress
from runner._launch.slurm import cancelling, commands, environment, ledger
from runner._launch.slurm.arrays import Array, arrange
from runner._launch.slurm.commands import SlurmError
from runner._launch.slurm.config import SlurmConfig, SubmititSlurmConfig, check_settings
from runner._launch.slurm.ledger import Orders, Ticket
from runner._launch.slurm.script import directives, node_hours, user_directives
from runner._launch.slurm.watch import Watch
from runner._launch.spawned import require_mpi_wrapper
from runner._launch.stock import say_ignored
from runner._plan.config import Command
from runner._printing import say

if TYPE_CHECKING:
    from runner._launch.slurm.executor import ArrayExecutor

# A task would get one CPU, for Python, XLA and NCCL's polling thread.
_CPUS_FOR_A_GPU = 4
_STOCK_KEYS_WITHOUT_MEANING = ["nodes", "submitit_folder", "signal_delay_s", "max_num_timeout"]
_TOO_MANY_TASKS = re.compile("MaxSubmit|GrpSubmit|submit limit")
_FEWER_TASKS = (
    " (each task of an array counts as a job: raise hydra.launcher.jobs_per_task, "
    "and the same command submits what is left)"
)


class Slurm:
    """`Launcher` says what each member is for."""

    name: ClassVar[str] = "slurm"
    title: ClassVar[str] = "Slurm"
    config: ClassVar[type] = SlurmConfig
    schemas: ClassVar[dict[str, type]] = {name: config, "submitit_slurm": SubmititSlurmConfig}
    missing_keys: ClassVar[dict[str, str]] = dict.fromkeys(
        ("nodes", "tasks_per_node"),
        "follows from each job's devices: set hydra.launcher.devices_per_node instead",
    )
    ends_with_command: ClassVar[bool] = False
    hours_unit: ClassVar[str] = "node-hours"
    runs_here = False

    def __init__(self, settings: SlurmConfig, command: Command) -> None:
        check_settings(settings)
        out = command.out or Path()
        if re.search(r"[\\\n\r]", str(out.resolve())):
            raise Refused(
                f"Slurm cannot log to a path with a backslash or a line break, as in {out}: "
                "give another out."
            )
        if command.starts_jobs and not shutil.which("sbatch"):
            raise Refused(
                "sbatch is not on PATH: run this on a login node, "
                "or add dry_run=true to see the scripts."
            )
        say_ignored(settings, _STOCK_KEYS_WITHOUT_MEANING)
        if command.starts_jobs:
            environment.point_to_allocation("these jobs will queue outside it")
        self.waits = settings.wait
        self.has_this_python = not settings.python
        self.devices_per_node = settings.devices_per_node
        self._settings = settings
        self._starts_jobs = command.starts_jobs
        self._directives = user_directives(settings)
        self._out = out
        self._queued_before: dict[str, Ticket] = {}
        self._watch: Watch | None = None

    def choose_backend(self, asked: Backend | None) -> Backend:
        if asked is None:
            raise Refused(
                "backend=auto would look at this machine, not at the nodes: "
                "give nccl, gloo, mpi or cpu."
            )
        # The wrapper may come from a module that the script loads.
        if asked.uses_mpi and not self._settings.setup and self._starts_jobs:
            require_mpi_wrapper()
        return asked

    def auto_device_counts(self, backend: Backend) -> list[int]:
        raise Refused(
            "devices=auto would look at this machine, not at the nodes: "
            "give counts, as in devices=4,8,16."
        )

    def full_nodes(self, backend: Backend) -> tuple[int, int]:
        if self.devices_per_node is None:
            raise Refused(
                "the number of nodes follows from hydra.launcher.devices_per_node: "
                "set it, to 4 perhaps."
            )
        return self.devices_per_node, 0

    def obstacle(self, job: Job) -> str | None:
        per_node = self.full_nodes(job.backend)[0] if job.processes > 1 else self.devices_per_node
        if per_node and job.processes == 1 and job.devices > per_node:
            return (
                f"backend={job.backend.name} is one process, "
                f"and {job.devices} devices do not fit a node of {per_node}: use gloo."
            )
        return None

    def submitter(self) -> Submitter:
        return environment.submitter(self._settings.setup or [])

    def exports(self) -> dict[str, str]:
        return environment.plain_exports(self._settings.setup or [])

    def attach(self, out: Path) -> Collection[str]:
        self._out = out
        self._queued_before = ledger.queued_jobs(out)
        return set(self._queued_before)

    def preview(self, jobs: list[Job]) -> str:
        fresh = [job for job in jobs if job.name not in self._queued_before]
        arrays = self._arrange(fresh)
        blocks = []
        if queued := len(jobs) - len(fresh):
            blocks.append(f"{counted(queued, 'job')} would be waited for.")
        for ahead, array in enumerate(arrays):
            folder = ledger.next_array_folder(self._out, ahead)
            blocks.append(f"Array {folder.name}: {self._describe_with_cost(array)}\n")
            blocks.append(self._executor(array, folder).script())
        total = sum(node_hours(array, self._settings) for array in arrays)
        return "\n".join(["", *blocks, f"{counted(len(arrays), 'array')}, {_at_most(total)}."])

    def most_hours(self, job: Job) -> float:
        [alone] = arrange([job], self._settings, 1, _CPUS_FOR_A_GPU)
        return node_hours(alone, self._settings)

    def submit(self, jobs: list[Job]) -> int:
        names = {job.name for job in jobs}
        tickets = {name: self._queued_before.pop(name) for name in names & {*self._queued_before}}
        fresh = [job for job in jobs if job.name not in tickets]
        arrays = self._arrange([job for job in fresh if not job.skip])
        is_first_round = self._watch is None
        if is_first_round:
            kept = (row for name, row in read_rows(self._out).items() if name not in names)
            _name_hardware([row for row in kept if row.status == Status.OK])
        if tickets:
            say(f"{counted(len(tickets), 'job')} submitted before, and not again.")
        if fresh:
            cancelling.cancel_stranded(self._out)
        store.reset(self._out, fresh)
        refusals = []
        for array in arrays:
            try:
                tickets |= self._submit_array(array)
            except SlurmError as error:
                hint = _FEWER_TASKS if _TOO_MANY_TASKS.search(str(error)) else ""
                refusals.append(f"sbatch refused {_describe(array)}: {error}{hint}")
                for job in array.jobs:
                    outcome = Row(status=Status.ERROR, reason=refusals[-1])
                    store.give_up(job_folder(self._out, job.name), outcome)
        if refusals and not tickets:
            gather(self._out)
            raise Refused(refusals[0])
        for refusal in refusals:
            say(f"error: {refusal}")
        self._watch = Watch(self._out, tickets, self._settings.patience)
        return len(tickets)

    def poll(self, progress: Progress) -> bool:
        return self._watch is not None and self._watch.poll(progress)

    @staticmethod
    def queued_jobs(out: Path) -> Collection[str]:
        return ledger.queued_jobs(out)

    @staticmethod
    def cancel(out: Path) -> Collection[str]:
        return cancelling.cancel_all(out)

    def _arrange(self, jobs: list[Job]) -> list[Array]:
        if not jobs:
            return []
        settings, cluster = self._settings, self._directives.get("clusters") or ""
        most_tasks = 1
        if "array" not in self._directives:
            most_tasks = max(1, settings.max_array_size or commands.max_array_size(cluster))
        cpus = _CPUS_FOR_A_GPU
        if not settings.cpus_per_task and any(job.backend.on_gpus for job in jobs):
            of_node = commands.fewest_cpus_beside_gpus(self._directives.get("partition"), cluster)
            if of_node:
                cpus = min(cpus, max(1, of_node // (self.devices_per_node or 1)))
        return arrange(jobs, settings, most_tasks, cpus)

    def _executor(self, array: Array, folder: Path) -> "ArrayExecutor":
        from runner._launch.slurm.executor import ArrayExecutor

        return ArrayExecutor(folder, directives(array, self._settings, folder), self._settings)

    def _describe_with_cost(self, array: Array) -> str:
        cost = _at_most(node_hours(array, self._settings))
        return f"{_describe(array)}, in {counted(len(array.tasks), 'task')}, {cost}"

    def _submit_array(self, array: Array) -> dict[str, Ticket]:
        folder, settings = ledger.next_array_folder(self._out), self._settings
        tickets: dict[str, Ticket] = {}
        with directory.writing(self._out):
            folder.mkdir(parents=True)
            for index, jobs in enumerate(array.tasks):
                orders = Orders(
                    list(jobs), settings.srun_args, settings.coordinator_host, settings.python
                )
                ledger.write_orders(folder, index, orders)
                tickets |= {job.name: Ticket(folder.name, index) for job in jobs}
            slurm_id = self._executor(array, folder).submit_tasks(len(array.tasks))
        ledger.write_receipt(folder, slurm_id)
        job = f"Slurm job {slurm_id}" if slurm_id else "a job that squeue has yet to confirm"
        say(f"Submitted {job}: {self._describe_with_cost(array)}.")
        return tickets


def _describe(array: Array) -> str:
    shape = f"{counted(array.shape.ranks, 'rank')} on {counted(array.shape.nodes, 'node')}"
    return f"{counted(len(array.jobs), 'job')} of {shape}"


def _name_hardware(kept: list[Row]) -> None:
    """Say what the kept rows ran on, since a login node cannot tell what the queue will give."""
    if kinds := " and ".join(sorted({row.hardware for row in kept})):
        say(f"The finished jobs ran on {kinds}. For other hardware, give another out.")


def _at_most(hours: float) -> str:
    if not math.isfinite(hours):
        return "with no time limit of its own"
    return f"at most {number(hours, 3)} node-hours"
