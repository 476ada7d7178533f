"""The types of the config. Its defaults are in conf/."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

# By path, because a user's own `conf` package would hide `pkg://conf`.
CONF = Path(__file__).resolve().parent.parent / "conf"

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


@dataclass
class LocalConfig:
    """The local launcher has no settings."""


def register() -> None:
    store = ConfigStore.instance()
    store.store(name="schema", node=Config)
    store.store(group="hydra/sweeper", name="plan", node=SweeperConfig)
    store.store(group="schemas", name="local", node=LocalConfig, package="hydra.launcher")
