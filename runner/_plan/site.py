"""The questions that a plan asks of a launcher."""

from typing import Protocol

from runner._backend import Backend
from runner._job import Job, Submitter

# XLA takes any further CPU device for one of another process.
_MOST_CPU_DEVICES, _MOST_ABSENT_GPUS = 2048, 2**17


class Site(Protocol):
    """What a plan needs to know of the place where its jobs will run."""

    @property
    def runs_here(self) -> bool:
        """Whether the jobs have this machine's hardware."""

    def choose_backend(self, asked: Backend | None) -> Backend:
        """Return the backend to use, or refuse. None stands for `backend=auto`."""

    def auto_device_counts(self, backend: Backend) -> list[int]:
        """Say what `devices=auto` means, or refuse."""

    def full_nodes(self, backend: Backend) -> tuple[int, int]:
        """Return the devices of one node, and the most nodes, which is 0 if any number will do."""

    def obstacle(self, job: Job) -> str | None:
        """Say why this job cannot run here, if it cannot."""

    def submitter(self) -> Submitter:
        """Describe this command, with the variables that it expects its jobs to inherit."""


def powers_of_two(most: int) -> list[int]:
    """Return the device counts that `auto` stands for, where there are so many devices."""
    return [2**power for power in range(most.bit_length())]


def too_many_for_a_process(devices: int, are_absent_gpus: bool = False) -> str | None:
    """Say why one process cannot hold so many devices, if it cannot."""
    most, kind = (
        (_MOST_ABSENT_GPUS, "GPUs") if are_absent_gpus else (_MOST_CPU_DEVICES, "CPU devices")
    )
    if devices > most:
        return f"{devices:,} {kind} were asked for, and one process may stand for {most:,}."
    return None
