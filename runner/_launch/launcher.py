"""What all launchers have in common, and the queue of those that run their jobs themselves.

A launcher answers the plan's questions as a `Site`, and can then submit and poll. To add one, list
its class in `registry`, and add its file to conf/hydra/launcher. A scheduler with a queue needs
only what `queue.scheduler` lists.
"""

import abc
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from analysis.records.directory import job_folder
from analysis.records.schema import Row
from runner import _machine
from runner._job import Backend, Job, Submitter
from runner._launch import directory
from runner._launch.progress import Progress
from runner._launch.shell_setup import describe_submitter
from runner._messages import say
from runner._plan.config import Command
from runner._plan.site import Site, powers_of_two
from runner._process import job_files


class LostContact(Exception):
    """The scheduler has stopped answering, and the jobs go on. The message is one sentence."""


class Launcher(Site, abc.ABC):
    """Its `settings` are an instance of one of its `schemas`, which it checks or refuses."""

    # The dataclass of its keys, by each value of `hydra/launcher` that selects it.
    schemas: ClassVar[dict[str, type]]
    # What messages call the place where its jobs run.
    title: ClassVar[str]
    # Whether its jobs are this command's own child processes.
    ends_with_command = True
    # What `most_hours` counts.
    hours_unit = "hours"
    # Whether the command stays until the jobs have ended.
    waits = True
    runs_here = False

    def __init__(self, settings: Any, command: Command) -> None:
        self._out = command.out or Path()
        # How many of a job's devices share a node, unless all do.
        self.devices_per_node: int | None = getattr(settings, "devices_per_node", None)
        # The shell lines that run before its jobs, and the command that starts another Python.
        self.setup: Sequence[str] = getattr(settings, "setup", None) or ()
        self.python: str | None = getattr(settings, "python", None)

    @cached_property
    def submitter(self) -> Submitter:
        return describe_submitter(self.setup)

    def auto_device_counts(self, backend: Backend) -> list[int]:
        per_node, nodes = self.full_nodes(backend)
        return powers_of_two(per_node * nodes)

    def attach(self, out: Path) -> Collection[str]:
        """Start to work on a sweep directory, and name the jobs that are still queued there."""
        self._out = out
        return ()

    def preview(self, jobs: list[Job]) -> str:
        """Return what a dry run shows of how these jobs would be placed."""
        return ""

    def most_hours(self, job: Job) -> float:
        """Return the most that one job can cost."""
        return job.timeout / 3600

    @abc.abstractmethod
    def submit(self, jobs: list[Job]) -> int:
        """Reset and queue the jobs that are not queued yet. Return how many there are to await."""

    @abc.abstractmethod
    def poll(self, progress: Progress) -> bool:
        """Wait a while, report the jobs that have ended, and say whether any are left."""


class InTurn(Launcher):
    """Runs one job at a time, since jobs side by side would disturb each other."""

    @abc.abstractmethod
    def _run(self, job: Job, folder: Path) -> Row:
        """Run the job, and write its row."""

    def submit(self, jobs: list[Job]) -> int:
        directory.reset_jobs(self._out, jobs)
        self._queue = deque(job for job in jobs if not job.skip)
        return len(self._queue)

    def poll(self, progress: Progress) -> bool:
        job = self._queue.popleft()
        folder = job_folder(self._out, job.name)
        progress.show(f"running {job.name}")
        progress.ended(self._run(job, folder), job_files.attempt_folder(folder))
        return bool(self._queue)


def point_to_allocation(what_happens: str) -> None:
    """Tell a user who is inside an allocation how to use it."""
    if allocation := _machine.this_host().allocation:
        say(
            f"warning: you are in allocation {allocation}, and {what_happens}: "
            "hydra/launcher=allocation runs them at once on its nodes."
        )


@dataclass
class StockKeys:
    """Keys of Hydra's own submitit launchers, so that a site's file for one carries over."""

    _target_: Any = None
    submitit_folder: Any = None
    stderr_to_stdout: Any = None
    nodes: Any = None
    tasks_per_node: Any = None


def say_ignored(settings: Any, names: list[str]) -> None:
    """Name those of the keys that were given a value, since they do nothing here."""
    known = {each.name for each in fields(settings)}
    if given := [name for name in names if name in known and getattr(settings, name)]:
        say(
            f"warning: hydra.launcher.{', '.join(given)}: no effect here, where a job's resources "
            "follow from its devices, its limit is its timeout, and its files are in out."
        )
