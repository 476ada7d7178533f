"""Submits a plan as job arrays, and takes over what was submitted before."""

import abc
import math
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from analysis.records.directory import gather, job_folder, read_rows
from analysis.records.schema import Row, Status
from analysis.records.text import counted, number
from runner._job import Backend, Job
from runner._launch import directory
from runner._launch.launcher import Launcher, point_to_allocation
from runner._launch.progress import Progress
from runner._launch.queue.arrays import CPUS_FOR_A_GPU, Array, arrange
from runner._launch.queue.config import QueueConfig
from runner._launch.queue.ledger import Ledger, Orders, Ticket, write_orders, write_receipt
from runner._launch.queue.scheduler import Scheduler, SchedulerError
from runner._launch.queue.watch import Watch
from runner._messages import Refused, say
from runner._plan.config import Command
from runner._process import job_files
from runner._process.spawned import Step, require_mpi_wrapper


class Queue(Launcher):
    """A scheduler fills in the abstract methods. `Launcher` and `Site` describe the others."""

    scheduler: ClassVar[Scheduler]
    ends_with_command = False
    hours_unit = "node-hours"

    def __init__(self, settings: QueueConfig, command: Command) -> None:
        super().__init__(settings, command)
        settings.check()
        if command.starts_jobs:
            point_to_allocation("these jobs will queue outside it")
        self.waits = settings.wait
        self._config, self._starts_jobs = settings, command.starts_jobs
        self._ledger = Ledger(self._out, self.scheduler)
        self._queued_before: dict[str, Ticket] = {}
        self._watch: Watch | None = None

    @abc.abstractmethod
    def _arrange(self, jobs: list[Job]) -> list[Array]:
        """Call `arrange` with the site's own limits."""

    @abc.abstractmethod
    def _step(self) -> Step:
        """Return how the tasks are to start their ranks."""

    @abc.abstractmethod
    def _node_hours(self, array: Array) -> float:
        """Return the most that the array can use, which is infinite without a time limit."""

    @abc.abstractmethod
    def _script(self, array: Array, folder: Path) -> str:
        """Return the text that would be submitted."""

    @abc.abstractmethod
    def _submit(self, array: Array, folder: Path) -> str:
        """Submit it from the folder's SCRIPT. Return its id, which is empty until confirmed."""

    def choose_backend(self, asked: Backend | None) -> Backend:
        if asked is None:
            raise Refused(
                "backend=auto would look at this machine, not at the nodes: "
                "give nccl, gloo, mpi or cpu."
            )
        # The wrapper may come from a module that the script loads.
        if asked.uses_mpi and not self.setup and self._starts_jobs:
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

    def attach(self, out: Path) -> Collection[str]:
        self._out, self._ledger = out, Ledger(out, self.scheduler)
        self._queued_before = self._ledger.queued_jobs()
        return set(self._queued_before)

    def preview(self, jobs: list[Job]) -> str:
        fresh = [job for job in jobs if job.name not in self._queued_before]
        arrays = self._arrange(fresh) if fresh else []
        blocks = []
        if queued := len(jobs) - len(fresh):
            blocks.append(f"{counted(queued, 'job')} would be waited for.")
        for ahead, array in enumerate(arrays):
            folder = self._ledger.next_array_folder(ahead)
            blocks.append(f"Array {folder.name}: {self._describe_with_cost(array)}\n")
            blocks.append(self._script(array, folder))
        total = sum(map(self._node_hours, arrays))
        return "\n".join(["", *blocks, f"{counted(len(arrays), 'array')}, {_at_most(total)}."])

    def most_hours(self, job: Job) -> float:
        [alone] = arrange([job], self._config, 1, CPUS_FOR_A_GPU)
        return self._node_hours(alone)

    def submit(self, jobs: list[Job]) -> int:
        names = {job.name for job in jobs}
        tickets = {name: self._queued_before.pop(name) for name in names & {*self._queued_before}}
        fresh = [job for job in jobs if job.name not in tickets]
        running = [job for job in fresh if not job.skip]
        arrays = self._arrange(running) if running else []
        is_first_round = self._watch is None
        if is_first_round:
            kept = (row for name, row in read_rows(self._out).items() if name not in names)
            _name_hardware([row for row in kept if row.status == Status.OK])
        if tickets:
            say(f"{counted(len(tickets), 'job')} submitted before, and not again.")
        if fresh:
            self._ledger.cancel_stranded()
        directory.reset_jobs(self._out, fresh)
        refusals = []
        for array in arrays:
            try:
                tickets |= self._submit_array(array)
            except SchedulerError as error:
                refusals.append(f"{self.title} refused {_describe(array)}: {error}")
                for job in array.jobs:
                    outcome = Row(status=Status.ERROR, reason=refusals[-1])
                    job_files.give_up(job_folder(self._out, job.name), outcome)
        if refusals and not tickets:
            gather(self._out)
            raise Refused(refusals[0])
        for refusal in refusals:
            say(f"error: {refusal}")
        self._watch = Watch(self._ledger, tickets, self._config.patience)
        return len(tickets)

    def poll(self, progress: Progress) -> bool:
        return self._watch is not None and self._watch.poll(progress)

    def _describe_with_cost(self, array: Array) -> str:
        cost = _at_most(self._node_hours(array))
        return f"{_describe(array)}, in {counted(len(array.tasks), 'task')}, {cost}"

    def _submit_array(self, array: Array) -> dict[str, Ticket]:
        folder = self._ledger.next_array_folder()
        tickets: dict[str, Ticket] = {}
        with directory.writing(self._out):
            folder.mkdir(parents=True)
            for index, jobs in enumerate(array.tasks):
                write_orders(folder, index, Orders(list(jobs), self._step()))
                tickets |= {job.name: Ticket(folder.name, index) for job in jobs}
            array_id = self._submit(array, folder)
        write_receipt(folder, array_id)
        unconfirmed = f"a job that {self.scheduler.lister} has yet to confirm"
        job = f"{self.title} job {array_id}" if array_id else unconfirmed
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
