"""The launcher `allocation`, which runs jobs at once on nodes that the user already holds."""

import contextlib
import math
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from analysis.records.schema import FAILURES, Row, Status
from analysis.records.text import counted
from runner._job import CPU, GLOO, NCCL, Backend, Job
from runner._launch.launcher import InTurn
from runner._launch.queue.scheduler import SchedulerError
from runner._launch.slurm import commands
from runner._launch.slurm.config import AllocationConfig, gpus_in
from runner._launch.slurm.steps import Steps, srun_command
from runner._messages import Refused
from runner._plan.config import Command
from runner._process.spawned import Step, require_mpi_wrapper

# These describe the whole allocation, or the step of the user's shell. srun would take them for
# requests of its own.
_NOT_FOR_A_STEP = re.compile(
    r"(SLURM|SRUN)_(NTASKS|NPROCS|NNODES|TASKS_PER_NODE|CPUS_PER_(TASK|GPU)|TRES_PER_TASK|GPUS"
    r"|GRES$|(CPU|MEM)_BIND|DISTRIBUTION|STEP)"
)


@dataclass(frozen=True)
class Resources:
    """What the allocation has. The counts of CPUs and GPUs are those of its smallest node."""

    nodes: int
    cpus: int
    gpus: int

    @classmethod
    def find(cls) -> "Resources":
        """Ask Slurm about the allocation that this process is in, or refuse."""
        if not {"SLURM_JOB_ID", "SLURM_JOB_NODELIST"} <= os.environ.keys():
            raise Refused(
                "hydra/launcher=allocation runs inside salloc or an sbatch script, and this is "
                "neither: start one, or queue the jobs with hydra/launcher=slurm."
            )
        job = os.environ["SLURM_JOB_ID"]
        try:
            details = commands.job_details(job)
        except SchedulerError as error:
            raise Refused(
                f"Slurm does not know allocation {job} ({error}): start another."
            ) from None
        shares = re.findall(r"\bNodes=\S+ CPU_IDs=(\S+).*?GRES=(\S*)", details)
        nodes = re.search(r"NumNodes=(\d+)", details)
        if "JobState=RUNNING" not in details or not shares or not nodes:
            raise Refused(f"allocation {job} is not running: start another.")
        cpus = min(_count_ids(ids) for ids, _ in shares)
        return cls(int(nodes[1]), cpus, min(gpus_in(gres) for _, gres in shares))


def _count_ids(text: str) -> int:
    """Count the numbers in a list such as `0-3,8`."""
    spans = ([int(end) for end in span.split("-")] for span in text.split(","))
    return sum(span[-1] - span[0] + 1 for span in spans)


class Allocation(InTurn):
    """`Launcher` and `Site` say what each member is for."""

    schemas: ClassVar[dict[str, type]] = {"allocation": AllocationConfig}
    title = "this allocation"
    devices_per_node: int

    def __init__(self, settings: AllocationConfig, command: Command) -> None:
        super().__init__(settings, command)
        settings.check()
        self._settings, self._has = settings, Resources.find()
        tasks = int(os.environ.get("SLURM_NTASKS_PER_NODE", 0))
        self.devices_per_node = (
            settings.devices_per_node or self._has.gpus or tasks or self._has.cpus
        )
        self._steps: Steps | None = None

    def choose_backend(self, asked: Backend | None) -> Backend:
        if asked is None:
            return NCCL if self._has.gpus else GLOO if self._has.nodes > 1 else CPU
        if asked.on_gpus and not self._has.gpus:
            raise Refused(
                f"backend={asked.name} needs GPUs on each node of this allocation: "
                "ask salloc for them, as in --gpus-per-node=4."
            )
        if asked.uses_mpi and not self._settings.setup:
            require_mpi_wrapper()
        return asked

    def full_nodes(self, backend: Backend) -> tuple[int, int]:
        per_node = min(self.devices_per_node, self._has.gpus if backend.on_gpus else self._has.cpus)
        return per_node, self._has.nodes if backend.collectives else 1

    def obstacle(self, job: Job) -> str | None:
        per_node, nodes = self.full_nodes(job.backend)
        if not job.backend.collectives:
            per_node = self._has.cpus
        if job.devices > per_node * nodes:
            return (
                f"{job.devices} devices were asked for, and this allocation has {per_node * nodes} "
                f"for backend={job.backend.name}, on {counted(nodes, 'node')}."
            )
        return None

    def preview(self, jobs: list[Job]) -> str:
        lines = (
            shlex.join(srun_command(job, self._step(job), _srun_environment())) for job in jobs
        )
        return "\n".join(["", "The steps would start with:", *dict.fromkeys(lines), ""])

    def _nodes(self, job: Job) -> int:
        return math.ceil(job.processes / self.full_nodes(job.backend)[0])

    def _step(self, job: Job) -> Step:
        settings, per_node = self._settings, self.full_nodes(job.backend)[0]
        nodes = self._nodes(job)
        # A rank has as many CPUs on a node that is half empty, or the curve would mix two effects.
        cpus = min(settings.cpus_per_task or math.inf, max(1, self._has.cpus // per_node))
        arguments = [
            # The user's own shell may be a step that holds all of the allocation.
            "--overlap",
            f"--nodes={nodes}",
            f"--ntasks-per-node={math.ceil(job.processes / nodes)}",
            f"--cpus-per-task={cpus if job.backend.collectives else self._has.cpus}",
        ]
        if per_node > self._has.cpus:
            # GPUs were asked for without CPUs. The rows will be flagged.
            arguments.append("--overcommit")
        if self._has.gpus:
            arguments.append(f"--gpus-per-node={self._has.gpus}")
        return Step(
            [*arguments, *settings.srun_args], settings.coordinator_host, self.python, self.setup
        )

    def _run(self, job: Job, folder: Path) -> Row:
        steps = self._steps = self._steps or Steps(_srun_environment())
        ended = f"allocation {steps.id} has ended"

        def explain(row: Row) -> Row:
            is_cut_short = row.status in FAILURES and _has_ended(steps.id)
            return Row(status=Status.CANCELLED, reason=ended) if is_cut_short else Row()

        row = steps.run(job, folder, self._step(job), self._nodes(job), explain)
        if row.status == Status.CANCELLED:
            raise Refused(
                f"{ended}: finished jobs are kept, and with out={shlex.quote(str(self._out))} "
                "the same command goes on in another."
            )
        return row


def _srun_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _NOT_FOR_A_STEP.match(name)}


def _has_ended(job: str) -> bool:
    with contextlib.suppress(SchedulerError):
        return "JobState=RUNNING" not in commands.job_details(job)
    return False
