"""Which GPU a rank takes, however the scheduler shows it the node's, and where each rank ran."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Each of these picks from what the one before has left. NVIDIA's runtime reads only the last.
_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_ORDINAL = "GPU_DEVICE_ORDINAL"
_DEVICES = Path("/dev")


class SharedGpu(Exception):
    """A node has more ranks than GPUs for them."""


def visible_gpus() -> list[str]:
    """Name the GPUs that JAX will see, in its order. Two ranks have one name for one GPU.

    The list is empty if nothing limits or shows them.
    """
    is_amd = not (_DEVICES / "nvidiactl").exists() and (
        (_DEVICES / "kfd").exists() or _CUDA not in os.environ
    )
    # A device cgroup hides the other GPUs and numbers the rest from 0, so the files tell which.
    files = _DEVICES.glob("dri/renderD*" if is_amd else "nvidia[0-9]*")
    allowed = sorted(file.name for file in files if os.access(file, os.R_OK | os.W_OK))
    names = _amds_names() if is_amd else _listed(_CUDA)
    if names is None:
        names = list(map(str, range(len(allowed))))
    return [f"{name} of {'+'.join(allowed)}" if allowed else name for name in names]


def _listed(variable: str) -> list[str] | None:
    text = os.environ.get(variable)
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _amds_names() -> list[str] | None:
    outer = _listed(_ROCR)
    # Slurm may set them all to the same numbers, and then a second choice of 2 and 3 finds nothing.
    for variable in (_HIP, _CUDA, _ORDINAL):
        if outer and _listed(variable) == outer:
            del os.environ[variable]
    inner = _listed(_HIP) or _listed(_CUDA)
    if outer and inner:
        return [outer[int(name)] for name in inner if name.isdecimal() and int(name) < len(outer)]
    return outer or inner


def choose_gpu(views: Sequence[Sequence[str]]) -> int:
    """Return the index of the last rank's GPU, given what it and the ranks before it on a node see.

    Each takes the first that is still free.
    """
    if not views[-1]:
        return len(views) - 1
    taken: set[str] = set()
    for view in views[:-1]:
        taken.update([name for name in view if name not in taken][:1])
    free = [index for index, name in enumerate(views[-1]) if name not in taken]
    if not free:
        raise SharedGpu(
            f"the {len(views[-1])} GPUs that it sees are all taken by other ranks of its node: "
            "ask for a GPU for each rank, or lower hydra.launcher.devices_per_node"
        )
    return free[0]


# A job's folder keeps them in this file, by rank, for the smoke test.
PLACEMENTS = "ranks.json"
# Python and XLA need a core beside the one on which NCCL polls.
CORES_FOR_A_GPU = 2


@dataclass(frozen=True)
class Placement:
    """One rank's."""

    node: str
    # Two of a scheduler's nodes may be one machine.
    machine: str
    # The physical cores that it may run on.
    cores: list[str]
    # How many cores' time its container may use, if that is limited.
    quota: float | None
    gpu: str | None
    visible_gpus: list[str]


def fewest_cores(placements: Sequence[Placement]) -> float:
    """Return the smallest share that a rank has. A core that several may use is split."""
    users = Counter((each.machine, core) for each in placements for core in each.cores)
    ranks = Counter(each.machine for each in placements)

    def share(rank: Placement) -> float:
        cores = round(sum(1 / users[rank.machine, core] for core in rank.cores), 6)
        return min(cores, rank.quota / ranks[rank.machine]) if rank.quota else cores

    return min(map(share, placements))
