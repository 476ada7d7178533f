"""The keys under `hydra.launcher` that any scheduler has. A null leaves the choice to the site."""

import re
from dataclasses import dataclass

from runner._messages import Refused, whole_number
from runner._plan.keys import key, keys_of


@dataclass
class QueueConfig:
    """Each field is a key. Every whole number among them is a count of 1 or more."""

    devices_per_node: int | None = key(None, "A job's nodes and ranks follow from this")
    jobs_per_task: int = key(1, "The jobs that run one after the other in one allocation")
    wait: bool = key(True, "`false` submits and returns, and the same command reattaches")
    cpus_per_task: int | None = key(
        None, "By default one for each CPU device, and for a GPU 4, or as many as a node has for it"
    )
    timeout_min: int | None = key(
        None, "An allocation's time limit. By default each of its jobs can reach its `timeout`"
    )
    setup: list[str] | None = key([], "Shell lines that run before the jobs")
    python: str | None = key(
        None, "The shell command that starts Python on the nodes, a container's for instance"
    )
    array_parallelism: int = key(256, "The tasks of one array that may run at once")
    coordinator_host: str | None = key(
        None,
        "The name by which the ranks reach rank 0, in which `{host}` is its short host name and "
        "`{node}` the scheduler's name for it. By default they try all its addresses",
    )
    patience: int = key(
        600, "The seconds for which the scheduler may not answer before the launcher gives up"
    )

    def check(self) -> None:
        """Refuse values that make no sense."""
        if re.search("[{}]", re.sub(r"\{(host|node)\}", "", self.coordinator_host or "")):
            raise Refused(
                "hydra.launcher.coordinator_host may hold {host} or {node}, as in {host}-ib, "
                f"and cannot be {self.coordinator_host}."
            )
        for each in keys_of(type(self)):
            value = getattr(self, each.name)
            # No GPUs is a request that sites accept.
            if type(value) is int and each.name != "gpus_per_node":
                whole_number(f"hydra.launcher.{each.name}", value)
