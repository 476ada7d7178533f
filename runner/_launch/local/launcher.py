"""Runs one job at a time on this machine."""

import os
import shutil
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from analysis.records.schema import Row
from analysis.records.variables import speed_variables
from runner import _machine
from runner._backend import CPU, NCCL, Backend
from runner._errors import Refused
from runner._fork_server import wait_for_fork_server
from runner._gpus import gpus
from runner._job import Job, Submitter
from runner._launch.host import point_to_allocation
from runner._launch.in_turn import InTurn
from runner._launch.local import rank
from runner._launch.local.forked import Forked
from runner._launch.spawned import Spawned, require_mpi_wrapper
from runner._launch.stock import StockKeys, say_ignored
from runner._launch.supervisor import Processes, run_job
from runner._measure.attempt import Attempt
from runner._plan.config import Command
from runner._plan.site import powers_of_two, too_many_for_a_process
from runner._printing import say
from runner._source.inputs import hash_environment

# Each holds a JAX of its own. A machine with more CPUs may have one for each.
_MOST_PROCESSES = 64


@dataclass
class LocalConfig:
    """The local launcher has no keys."""


@dataclass
class SubmititLocalConfig(StockKeys):
    """None of these has a meaning on this machine."""

    timeout_min: Any = None
    cpus_per_task: Any = None
    gpus_per_node: Any = None
    mem_gb: Any = None
    name: Any = None


class Local(InTurn):
    """`Launcher` says what each member is for."""

    name: ClassVar[str] = "local"
    title: ClassVar[str] = "this machine"
    config: ClassVar[type] = LocalConfig
    schemas: ClassVar[dict[str, type]] = {name: config, "submitit_local": SubmititLocalConfig}
    missing_keys: ClassVar[dict[str, str]] = {}
    runs_here = True
    has_this_python = True
    devices_per_node = None

    def __init__(self, settings: LocalConfig | SubmititLocalConfig, command: Command) -> None:
        super().__init__()
        self._has_explained_auto = self._has_run = False
        say_ignored(settings, [each.name for each in fields(settings)])
        if command.starts_jobs:
            point_to_allocation()

    def choose_backend(self, asked: Backend | None) -> Backend:
        if asked is None:
            if gpus().trouble and not self._has_explained_auto:
                self._has_explained_auto = True
                say(f"warning: backend=auto runs on the CPU. Note that {gpus().trouble}.")
            return NCCL if gpus().kinds else CPU
        if asked.on_gpus and not gpus().kinds:
            remedy = gpus().trouble or "install jax[cuda], or use backend=cpu"
            raise Refused(f"backend={asked.name} needs a GPU, and JAX finds none here: {remedy}.")
        if asked.uses_mpi:
            require_mpi_wrapper()
            if not shutil.which("mpiexec"):
                raise Refused(
                    "backend=mpi needs mpiexec, which is not on PATH: "
                    "load your MPI, or use backend=gloo."
                )
        return asked

    def auto_device_counts(self, backend: Backend) -> list[int]:
        return powers_of_two(self.full_nodes(backend)[0])

    def full_nodes(self, backend: Backend) -> tuple[int, int]:
        if backend.on_gpus:
            return len(gpus().kinds), 1
        return int(min(len(_machine.cores()), _machine.cpu_quota())), 1

    def obstacle(self, job: Job) -> str | None:
        if job.backend.on_gpus and job.devices > len(gpus().kinds):
            return f"{job.devices} GPUs were asked for, and this machine has {len(gpus().kinds)}."
        if job.processes > (most := max(_MOST_PROCESSES, os.cpu_count() or 1)):
            return (
                f"{job.processes:,} processes were asked for, and this machine may run {most}: "
                "use a cluster, or preflight=only."
            )
        return too_many_for_a_process(job.devices // job.processes)

    def submitter(self) -> Submitter:
        return Submitter(
            speed_variables(os.environ), [], list(sys.path), hash_environment(os.environ)
        )

    def exports(self) -> dict[str, str]:
        return {}

    def preview(self, jobs: list[Job]) -> str:
        return ""

    def _run(self, job: Job, folder: Path) -> Row:
        if not self._has_run:
            wait_for_fork_server()
            self._has_run = True
        return run_job(job, folder, _start_ranks)


def _start_ranks(attempt: Attempt) -> Processes:
    if attempt.job.backend.uses_mpi:
        starter = ["mpiexec", "-n", str(attempt.job.processes), sys.executable]
        return Spawned(starter, rank.__name__, attempt, os.environ)
    return Forked(attempt)
