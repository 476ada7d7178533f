"""How it is measured. `python -m runner` runs sweeps, and these names serve a user's own script."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner._timer import AbstractTimer, JaxTimer, NoTimer, NumpyTimer, Timer

__all__ = ["AbstractTimer", "JaxTimer", "NoTimer", "NumpyTimer", "Timer"]


def __getattr__(name: str) -> Any:
    # On first use, because a launcher imports this package, and must not wait for JAX.
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module("runner._timer"), name)


def __dir__() -> list[str]:
    return __all__
