"""How it is measured. `python -m runner` runs sweeps, and these names serve a user's own script."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner._inspect.memory import live_arrays, memory_stats
    from runner._inspect.panels import sharding_info, sharding_vis
    from runner._inspect.sharding import sharding_facts
    from runner._timer.timers import AbstractTimer, JaxTimer, NoTimer, NumpyTimer, Timer

__all__ = [
    "AbstractTimer",
    "JaxTimer",
    "NoTimer",
    "NumpyTimer",
    "Timer",
    "live_arrays",
    "memory_stats",
    "sharding_facts",
    "sharding_info",
    "sharding_vis",
]

_HOMES = {
    **dict.fromkeys(["AbstractTimer", "JaxTimer", "NoTimer", "NumpyTimer", "Timer"], "_timer.timers"),
    **dict.fromkeys(["live_arrays", "memory_stats"], "_inspect.memory"),
    **dict.fromkeys(["sharding_info", "sharding_vis"], "_inspect.panels"),
    "sharding_facts": "_inspect.sharding",
}


def __getattr__(name: str) -> Any:
    # On first use, because a launcher imports this package, and must not wait for JAX.
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"runner.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
