"""The types of the config. Its defaults are in conf/."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from runner import _machine

# By path, because a user's own `conf` package would hide `pkg://conf`.
CONF = Path(__file__).resolve().parents[2] / "conf"

# These concern the whole command, so they cannot be swept.
COMMAND_KEYS = ("out", "dry_run", "rerun", "cancel", "sweep", "cluster")


@dataclass
class TimingConfig:
    samples: int | None = MISSING
    warmup: int | None = MISSING


@dataclass
class Config:
    kernel: Any = MISSING
    grid: Any = MISSING
    scaling: str = MISSING
    devices: Any = MISSING
    pdims: Any = MISSING
    precision: str = MISSING
    backend: str = MISSING
    repeats: int = MISSING
    timing: TimingConfig = field(default_factory=TimingConfig)
    timeout: float = MISSING
    profile: bool = MISSING
    pgle: bool = MISSING
    out: str | None = MISSING
    dry_run: bool = MISSING
    rerun: bool = MISSING
    cancel: bool = MISSING


@dataclass
class SweeperConfig:
    _target_: str = "hydra_plugins.scalesweep_sweeper.PlanSweeper"
    params: dict[str, Any] = field(default_factory=dict)
    blocks: list[Any] = field(default_factory=list)
    default_devices: Any = 1
    least_devices: int = 1


@dataclass
class LocalConfig:
    """The local launcher has no settings."""


@dataclass
class SlurmConfig:
    """conf/hydra/launcher/slurm.yaml says what each one means."""

    devices_per_node: int | None = MISSING
    jobs_per_task: int = MISSING
    wait: bool = MISSING
    partition: str | None = MISSING
    account: str | None = MISSING
    qos: str | None = MISSING
    constraint: str | None = MISSING
    gres: str | None = MISSING
    gpu_type: str | None = MISSING
    gpus_per_node: int | None = MISSING
    cpus_per_task: int | None = MISSING
    mem_gb: float | None = MISSING
    mem_per_cpu: str | None = MISSING
    mem_per_gpu: str | None = MISSING
    timeout_min: int | None = MISSING
    exclusive: bool = MISSING
    exclude: str | None = MISSING
    name: str | None = MISSING
    comment: str | None = MISSING
    setup: list[str] | None = MISSING
    srun_args: list[str] = MISSING
    additional_parameters: dict[str, Any] = field(default_factory=dict)
    array_parallelism: int = MISSING
    max_array_size: int | None = MISSING
    coordinator_host: str | None = MISSING
    patience: int = MISSING


def _past_cache(arrays: int) -> str:
    """A grid of which this many float32 arrays are well past this machine's last cache, and past a GPU's."""
    cache = max([64 * 2**20, *_machine.last_caches(_machine.cores()).values()])
    return f"{128 * math.ceil(3.2 * cache / (4 * arrays * 128 * 256 * 256))}x256x256"


def register() -> None:
    OmegaConf.register_new_resolver("past_cache", _past_cache, replace=True)
    store = ConfigStore.instance()
    store.store(name="schema", node=Config)
    store.store(group="hydra/sweeper", name="plan", node=SweeperConfig)
    store.store(group="schemas", name="local", node=LocalConfig, package="hydra.launcher")
    store.store(group="schemas", name="slurm", node=SlurmConfig, package="hydra.launcher")
