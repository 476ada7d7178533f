"""What a strategy is: it names the next jobs, given only what the sweep directory holds."""

import abc
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from analysis.records.schema import Row, Status
from runner._job import Job
from runner._plan.jobs import PlannedPoint


@dataclass(frozen=True)
class SoFar:
    """What has been run. All three are by the jobs' names."""

    rows: Mapping[str, Row]
    # How often this command has started each job.
    tried: Counter[str] = field(default_factory=Counter)
    # The jobs that were disturbed, and have been measured again.
    measured_twice: Set[str] = frozenset()


@dataclass(frozen=True)
class Allowance:
    """So many jobs may still run, each as costly as the costliest of the examples at most."""

    count: int
    examples: Sequence[Job]


class Strategy(abc.ABC):
    """It remembers nothing of its rounds, so a study resumes wherever it was interrupted."""

    # Jobs that show which kernels, backends and device counts the study has.
    examples: list[Job]
    # The most jobs that it may bring the sweep to. None stands for a plan of one round.
    max_jobs: int | None = None
    # Whether its jobs can be measured again with `rerun`.
    takes_rerun = True

    @abc.abstractmethod
    def jobs(self, so_far: SoFar) -> list[Job]:
        """Return the study's jobs as far as they are known: those that were run, or are due."""

    @abc.abstractmethod
    def next_jobs(self, so_far: SoFar) -> list[Job]:
        """Return the jobs of the next round in running order, or none to end the study."""

    def begin(self, out: Path) -> None:
        """Store what a later command needs to go on, besides the rows."""
        return

    def allowances(self, so_far: SoFar) -> list[Allowance]:
        """Return the most that may be run after the next round."""
        return []

    def conclusion(self, so_far: SoFar) -> str:
        """Return what the study has found, beyond what its tables show."""
        return ""


def repeat_of(job: Job, repeat: int, is_added: bool = False) -> Job:
    """Return another job of the same point."""
    return replace(job, repeat=repeat, is_added=is_added)


def rivals_key(job: Job) -> tuple:
    """Return what the jobs that may be compared have in common."""
    return job.point.shape, job.devices


def in_running_order(jobs: Sequence[Job]) -> list[Job]:
    """Order the jobs repeat by repeat, so that drift reaches all points.

    Settings that may be compared run back to back and take turns to be first, so that drift cancels
    in their ratio.
    """
    places: dict[tuple, int] = {}
    groups = [places.setdefault(rivals_key(job), len(places)) for job in jobs]

    def turn(index: int) -> tuple[int, int, int]:
        repeat = jobs[index].repeat
        return repeat, groups[index], -index if repeat % 2 else index

    return [jobs[index] for index in sorted(range(len(jobs)), key=turn)]


class FixedRepeats(Strategy):
    """One round, of the jobs that have no result to keep."""

    def __init__(self, points: Sequence[PlannedPoint]) -> None:
        self.examples = [point.job for point in points]
        self._jobs = in_running_order(
            [repeat_of(point.job, repeat) for point in points for repeat in range(point.repeats)]
        )

    def jobs(self, so_far: SoFar) -> list[Job]:
        return self._jobs

    def next_jobs(self, so_far: SoFar) -> list[Job]:
        return unfinished(self._jobs, so_far)


def unfinished(jobs: Iterable[Job], so_far: SoFar) -> list[Job]:
    """Return the jobs that have no result, and that this command has not tried."""
    # A skip is not final either: what the kernel lacked may have been installed since.
    nothing = Row()
    return [
        job
        for job in jobs
        if so_far.rows.get(job.name, nothing).status != Status.OK and not so_far.tried[job.name]
    ]
