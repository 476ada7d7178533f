"""What a plan asks of a launcher, and the resolvers by which a sweep's file suits itself to it."""

import math
from typing import Any, Protocol

from omegaconf import DictConfig, OmegaConf

from analysis.records.cards import largest_cache
from runner import _machine
from runner._job import Backend, Job, Submitter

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

    @property
    def submitter(self) -> Submitter:
        """This command, with the variables that it expects its jobs to inherit."""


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


# The key under which the resolvers find these facts, while the settings are resolved.
_FACTS = "_site"
_LEAST_CPU_CACHE = 64 * 2**20
# A login node cannot see the queue's processors. Few have a larger cache than this.
_UNSEEN_CPU_CACHE = 128 * 2**20


def register_resolvers() -> None:
    """Give OmegaConf `${past_cache:ARRAYS}` and `${full_nodes:COUNT}`."""
    OmegaConf.register_new_resolver("past_cache", _grid_past_cache, replace=True)
    OmegaConf.register_new_resolver("full_nodes", _devices_of_full_nodes, replace=True)


def resolve(settings: dict[str, Any], backend: Backend, site: Site) -> dict[str, Any]:
    """Return the settings with their interpolations filled in."""
    if backend.on_gpus:
        cache = largest_cache()
    else:
        cache = _own_cache() if site.runs_here else _UNSEEN_CPU_CACHE
    facts = {"cache": cache}
    if "${full_nodes" in repr(settings):
        facts["per_node"], facts["nodes"] = site.full_nodes(backend)
    resolved: Any = OmegaConf.to_container(
        OmegaConf.create(settings | {_FACTS: facts}), resolve=True
    )
    del resolved[_FACTS]
    return resolved


def _own_cache() -> int:
    return max([_LEAST_CPU_CACHE, *_machine.last_caches(_machine.cores()).values()])


def _grid_past_cache(arrays: int, *, _root_: DictConfig) -> str:
    """Return a grid of which so many float32 arrays are well past a device's last cache."""
    cache = _root_[_FACTS].cache if _FACTS in _root_ else _own_cache()
    return f"{128 * math.ceil(3.2 * cache / (4 * arrays * 128 * 256 * 256))}x256x256"


def _devices_of_full_nodes(count: int, *, _root_: DictConfig) -> int:
    """Return the devices of so many nodes, or of as many as there are."""
    # Hydra resolves a sweep's file once before there is a launcher, and nothing uses that.
    if _FACTS not in _root_:
        return count
    facts = _root_[_FACTS]
    return facts.per_node * min(count, facts.nodes or count)
