"""Which jobs go into which array, and what each array asks for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from runner._job import Job
from runner._launch.queue.config import QueueConfig

# A task would get one CPU, for Python, XLA and NCCL's polling thread.
CPUS_FOR_A_GPU = 4
# Beside its timeout, a job needs time for its ranks to be started and ended.
_JOB_OVERHEAD_SECONDS = 20
_SETUP_MINUTES = 2

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Shape:
    """The resources of one allocation."""

    nodes: int
    ranks: int
    # The CPUs of each rank.
    cpus: int
    on_gpus: bool

    @property
    def ranks_per_node(self) -> int:
        """The ranks on the fullest node."""
        return math.ceil(self.ranks / self.nodes)


@dataclass(frozen=True)
class Array:
    """One submission."""

    shape: Shape
    # Each task is one allocation, which runs its jobs one after the other.
    tasks: Sequence[Sequence[Job]]
    minutes: int

    @property
    def jobs(self) -> list[Job]:
        """The jobs of all its tasks."""
        return [job for task in self.tasks for job in task]


def shape_of(job: Job, settings: QueueConfig, cpus_for_a_gpu: int) -> Shape:
    """Return the resources that a job needs."""
    on_gpus = job.backend.on_gpus
    nodes = math.ceil(job.processes / (settings.devices_per_node or 1))
    cpus = settings.cpus_per_task or (cpus_for_a_gpu if on_gpus else job.devices // job.processes)
    return Shape(nodes, job.processes, cpus, on_gpus)


def arrange(
    jobs: list[Job], settings: QueueConfig, most_tasks: int, cpus_for_a_gpu: int
) -> list[Array]:
    """Make an array for each shape.

    The repeats of a point never share an allocation, whose nodes would bias them all.
    """
    groups: dict[Shape, dict[int, list[Job]]] = {}
    for job in jobs:
        shape = shape_of(job, settings, cpus_for_a_gpu)
        groups.setdefault(shape, {}).setdefault(job.repeat, []).append(job)
    arrays = []
    for shape in sorted(groups, key=lambda shape: (shape.ranks, shape.cpus)):
        tasks = [
            task
            for repeat in groups[shape].values()
            for task in _pieces(repeat, settings.jobs_per_task)
        ]
        arrays += [
            Array(shape, part, settings.timeout_min or _minutes(part))
            for part in _pieces(tasks, most_tasks)
        ]
    return arrays


def _minutes(tasks: Sequence[Sequence[Job]]) -> int:
    longest = max(sum(job.timeout + _JOB_OVERHEAD_SECONDS for job in task) for task in tasks)
    return math.ceil(longest / 60) + _SETUP_MINUTES


def _pieces(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
