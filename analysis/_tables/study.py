"""All the tables that a set of rows has the data for. The terminal, the figures and the page show the same ones."""

import contextlib
import warnings
from dataclasses import dataclass

import pandas as pd

from analysis._rows import COLLECTIVES, InputError
from analysis._tables.collectives import collectives
from analysis._tables.roofline import roofline
from analysis._tables.roofs import measures_roofs
from analysis._tables.scaling import curves, scalings_of, with_cost


@dataclass(frozen=True)
class Study:
    runs: pd.DataFrame
    metric: str
    # By `strong` and `weak`.
    scaling: dict[str, pd.DataFrame]
    sizes: pd.DataFrame | None = None
    every_pdims: pd.DataFrame | None = None
    memory: pd.DataFrame | None = None
    roofline: pd.DataFrame | None = None
    collectives: pd.DataFrame | None = None

    @property
    def is_about_roofs(self) -> bool:
        return self.roofline is not None and measures_roofs(self.roofline) and "saxpy" in set(self.runs["function"])


def study(runs: pd.DataFrame, metric: str) -> Study:
    finished = (runs["status"] == "ok") & (runs[metric] > 0)
    # A collective's message is not divided among devices, so it has no scaling curve.
    is_collective = runs["function"].isin(COLLECTIVES)
    exchanges = collectives(runs, metric) if (finished & is_collective).any() else None
    if not (finished & ~is_collective).any():
        return Study(runs, metric, {}, collectives=exchanges)
    kernels = runs[~is_collective]
    scaling = {view: with_cost(curves(kernels, view, metric), 1) for view in scalings_of(kernels)}
    first = next(iter(scaling))
    held = kernels["argument_size"] + kernels["output_size"] + kernels["temp_size"] - kernels["alias_size"].fillna(0)
    sized = kernels.assign(memory=held / 2**20, warnings="")[finished[~is_collective] & (held > 0)]
    memory = (
        curves(sized, first, "memory").drop(columns=["time_low", "time_high"]).assign(ties="") if len(sized) else None
    )
    sizes = curves(kernels, "size", metric) if first == "strong" else None
    return Study(
        runs,
        metric,
        scaling,
        sizes,
        curves(kernels, first, metric, every_pdims=True),
        memory,
        _under_roofs(kernels, metric),
        exchanges,
    )


def _under_roofs(runs: pd.DataFrame, metric: str) -> pd.DataFrame | None:
    """Nobody asked for a roofline here, so a missing roof is no cause for a warning."""
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        table = roofline(runs, metric=metric)
        if table["roof_fraction"].notna().any() or measures_roofs(table):
            return table
    return None
