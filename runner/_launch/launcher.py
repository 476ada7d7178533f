"""The shape of a launcher.

To add one:

- Write a folder like `local` or `slurm`, with its config's fields declared by `keys.key`.
- List its class in `registry`, add its file to conf/hydra/launcher, and give it a section in
  docs/reference.md. If its nodes have names and allocations of their own, tell `host`.
- In `submit`, prepare the jobs' folders with `store.reset`. A job travels as `Job.to_dict`.
- Wherever a job lands, run it with `supervisor.run_job` if it has a `store.pending_row`. Start its
  ranks with `Spawned`, from a module that tells `guard.run_rank` who each rank is.
- End a job that will never write its own row with `store.give_up`.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar, Protocol

from runner._job import Job
from runner._launch.progress import Progress
from runner._plan.config import Command
from runner._plan.site import Site


class LostContact(Exception):
    """The scheduler has stopped answering, and the jobs go on. The message is one sentence."""


class Launcher(Site, Protocol):
    """It answers the plan's questions as a `Site`, and can then submit, poll and cancel."""

    # The value of `hydra/launcher`.
    name: ClassVar[str]
    # What messages call the place where its jobs run.
    title: ClassVar[str]
    # The dataclass of its keys under `hydra.launcher`.
    config: ClassVar[type]
    # That and any others, by each value of `hydra/launcher` that selects it.
    schemas: ClassVar[dict[str, type]]
    # Keys that a user may expect it to have, each with what to do instead.
    missing_keys: ClassVar[dict[str, str]]
    # Whether its jobs are this command's own child processes.
    ends_with_command: ClassVar[bool]
    # What `most_hours` counts.
    hours_unit: ClassVar[str]

    def __init__(self, settings: Any, command: Command) -> None:
        """Check an instance of one of its `schemas`, or refuse it."""

    @property
    def waits(self) -> bool:
        """Whether the command stays until the jobs have ended."""

    @property
    def has_this_python(self) -> bool:
        """Whether its jobs have this command's Python, and so its versions of the libraries."""

    @property
    def devices_per_node(self) -> int | None:
        """How many of a job's devices share a node, unless all do."""

    def exports(self) -> dict[str, str]:
        """Return the variables that it is known to set for every job, other than secrets."""

    def attach(self, out: Path) -> Collection[str]:
        """Start to work on a sweep directory, and name the jobs that are still queued there."""

    def preview(self, jobs: list[Job]) -> str:
        """Return what a dry run shows of how these jobs would be placed."""

    def most_hours(self, job: Job) -> float:
        """Return the most that one job can cost."""

    def submit(self, jobs: list[Job]) -> int:
        """Reset and queue the jobs that are not queued yet. Return how many there are to await."""

    def poll(self, progress: Progress) -> bool:
        """Wait a while, report the jobs that have ended, and say whether any are left."""

    @staticmethod
    def queued_jobs(out: Path) -> Collection[str]:
        """Name a directory's jobs that its scheduler will still run, whoever submitted them."""

    @staticmethod
    def cancel(out: Path) -> Collection[str]:
        """Make its scheduler end those jobs. Name them once it confirms that, or refuse."""
