"""What a queue needs to know of a scheduler.

Another scheduler is a folder like `slurm`. It has a class with these members, a subclass of
`config.QueueConfig` with its keys, a subclass of `launcher.Queue` that writes and submits an
array's script, and a module for that script to run. That module gives `task.TaskRunner` a function
that starts one job's ranks.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from analysis.records.schema import Row


class SchedulerError(Exception):
    """A command failed. The message is its own."""


class State(Enum):
    """How far a task has come."""

    QUEUED = auto()
    RUNNING = auto()
    # The scheduler is ending its processes.
    ENDING = auto()
    # It has ended by itself, and without an error.
    COMPLETED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Task:
    """One element of an array, as the scheduler lists it."""

    array: str
    index: int
    state: State
    # The scheduler's own words for its state, and for why it is in that.
    status: str
    reason: str
    script: str
    partitions: str
    nodes: int
    # It is empty for the cluster that this machine belongs to.
    cluster: str

    @property
    def has_ended(self) -> bool:
        """Whether it will run nothing more."""
        return self.state in (State.COMPLETED, State.FAILED)


class Scheduler(Protocol):
    """The questions that need no settings, since any later command may have to ask them."""

    # What messages call it. In lower case, that is its folder in a sweep directory.
    title: str
    # The program that lists tasks.
    lister: str

    def cluster_of(self, script: Path) -> str:
        """Return the cluster that a script goes to, which is empty for this one."""

    def tasks(self, cluster: str) -> list[Task]:
        """List this user's tasks, those that have just ended included, or raise."""

    def cancel(self, arrays: Collection[str], tasks: Collection[Task], cluster: str) -> None:
        """Cancel whole arrays and single tasks, or raise."""

    def can_never_start(self, task: Task) -> bool:
        """Say whether a queued task asks for what it will never get."""

    def stated_ending(self, task: Task | None, log: str) -> Row | None:
        """Return the status and the reason that a task's state or the end of its log gives."""
