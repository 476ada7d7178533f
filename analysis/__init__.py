"""What it means: tables and figures from sweep directories and CSV files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analysis._figures.roofline import plot_roofline
    from analysis._figures.scaling import plot_size, plot_strong, plot_weak
    from analysis._read.load import load
    from analysis._tables.compare import compare
    from analysis._tables.predict import predict
    from analysis._tables.scaling import scaling_table

__all__ = ["compare", "load", "plot_roofline", "plot_size", "plot_strong", "plot_weak", "predict", "scaling_table"]

_HOMES = {
    "load": "_read.load",
    "scaling_table": "_tables.scaling",
    "compare": "_tables.compare",
    "predict": "_tables.predict",
    "plot_roofline": "_figures.roofline",
    **dict.fromkeys(["plot_size", "plot_strong", "plot_weak"], "_figures.scaling"),
}


def __getattr__(name: str) -> Any:
    # On first use, because every worker imports the row format, and must not wait for pandas and matplotlib.
    if name not in _HOMES:
        raise AttributeError(f"module 'analysis' has no attribute {name!r}")
    return getattr(importlib.import_module(f"analysis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
