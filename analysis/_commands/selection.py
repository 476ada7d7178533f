"""jax-hpc-profiler's filters and pdims strategies, applied to our rows."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis._dims import dims_text, parse_dims, parse_grid
from analysis._rows import InputError
from analysis._tables.names import distinct_shapes, shape_names
from analysis._tables.points import pdims_names, volumes
from analysis._warn import some, warn

DECOMPOSITIONS = ("slab_yz", "slab_xy", "pencils")
STRATEGIES = ("plot_fastest", "plot_all", *DECOMPOSITIONS)


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def is_local(query: object) -> bool:
    return str(query).lower().startswith("local_")


def size_mask(runs: pd.DataFrame, query: object, by_x: bool = False) -> pd.Series:
    """The rows of a size: N (a cube, or with `by_x` the x axis), global_V, global_AxBxC, local_V or local_AxBxC."""
    match = re.fullmatch(r"(global_|local_)?(.*)", str(query).strip().lower(), re.DOTALL)
    assert match is not None
    scope, text = match.groups()
    shape = parse_grid(text)
    if shape is None:
        raise InputError(f"cannot read the size '{query}': write 256, global_16777216, global_256x256x128 or local_…")
    if by_x and not scope and text.isdecimal():
        return runs["x"] == shape[0]
    volume = shape[0] if scope and text.isdecimal() else math.prod(shape)
    return volumes(runs) == float(volume) * (runs["px"] * runs["py"] if scope == "local_" else 1)


def select(
    runs: pd.DataFrame,
    *,
    gpus: Any = None,
    sizes: Any = None,
    by_x: bool = False,
    functions: Any = None,
    precisions: Any = None,
    pdims: Any = None,
    backends: Any = None,
) -> pd.DataFrame:
    """The rows that pass every filter. If none does, the error says what there is."""
    runs = _filtered(runs, "function", listed(functions), runs["function"])
    runs = _filtered(runs, "precision", [str(name).lower() for name in listed(precisions)], runs["precision"])
    runs = _filtered(runs, "backend", [str(name).lower() for name in listed(backends)], runs["backend"])
    runs = _filtered(runs, "device count", [str(count) for count in listed(gpus)], runs["devices"].astype(str))
    runs = _filtered(runs, "pdims", [_pdims_text(each) for each in listed(pdims)], pdims_names(runs))
    if queries := listed(sizes):
        masks = {query: size_mask(runs, query, by_x) for query in queries}
        runs = _matching(runs, "size", masks, list(shape_names(distinct_shapes(runs))))
    return runs


def _pdims_text(value: object) -> str:
    pdims = parse_dims(value, 2)
    if pdims is None:
        raise InputError(f"pdims {value!r} is malformed: write it as in 2x4.")
    return dims_text(pdims)


def _filtered(runs: pd.DataFrame, kind: str, wanted: list[str], column: pd.Series) -> pd.DataFrame:
    if not wanted:
        return runs
    known = sorted(column.unique(), key=lambda text: (len(text), text))
    return _matching(runs, kind, {value: column == value for value in wanted}, known)


def _matching(runs: pd.DataFrame, kind: str, masks: dict[Any, pd.Series], known: Sequence[str]) -> pd.DataFrame:
    absent = [value for value, mask in masks.items() if not mask.any()]
    message = f"no selected row has the {kind} {some(absent)}: there are {some(known, 30)}."
    if len(absent) == len(masks):
        raise InputError(message)
    if absent:
        warn(message)
    return runs[np.logical_or.reduce(list(masks.values()))]


def with_strategy(runs: pd.DataFrame, strategy: Any) -> pd.DataFrame:
    """The rows that the strategies ask for, with the `decomposition` of each. It is empty for the fastest alone."""
    chosen = listed(strategy) or ["plot_fastest"]
    for name in set(chosen) - set(STRATEGIES):
        raise InputError(f"unknown pdims strategy '{name}': choose from {', '.join(STRATEGIES)}.")
    if "plot_fastest" in chosen and "plot_all" not in chosen:
        return runs.assign(decomposition="")
    px, py = runs["px"], runs["py"]
    kinds = pd.Series(
        np.select([(px > 1) & (py == 1), (px == 1) & (py > 1)], DECOMPOSITIONS[:2], "pencils"), runs.index
    )
    runs = runs.assign(decomposition=kinds)
    if "plot_all" not in chosen:
        runs = _filtered(runs, "decomposition", chosen, kinds)
    # A curve has one point for each device count, so several pencils of a count need a curve each.
    pencils = runs["decomposition"] == "pencils"
    if (runs[pencils].groupby("devices")["py"].nunique() > 1).any():
        runs = runs.assign(decomposition=runs["decomposition"].mask(pencils, "pencils Nx" + runs["py"].astype(str)))
    return runs
