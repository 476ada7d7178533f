"""jax-hpc-profiler's filters and pdims strategies, applied to our rows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis._jhp.request import Request
from analysis._points.rows import pdims_names, volumes
from analysis._points.run import distinct_shapes
from analysis._warn import warn
from analysis.records.dims import dims_text, parse_dims, parse_grid
from analysis.records.errors import InputError
from analysis.records.text import abbreviated_list

STRATEGIES = ("plot_fastest", "plot_all", "slab_yz", "slab_xy", "pencils")


def listed(value: Any) -> list[Any]:
    """Accept one value, several, or None."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def is_local(query: object) -> bool:
    """Say whether a size is that of one device's share."""
    return str(query).strip().lower().startswith("local_")


def size_mask(runs: pd.DataFrame, query: object, by_x: bool = False) -> pd.Series:
    """Say which rows have a size: N, global_V, global_AxBxC, local_V or local_AxBxC.

    A bare N is a cube, or with `by_x` the length of the x axis.
    """
    whole = str(query).strip().lower()
    text = whole.removeprefix("local_" if is_local(query) else "global_")
    shape = parse_grid(text)
    if not shape:
        raise InputError(
            f"cannot read the size '{query}': "
            "write 256, global_16777216, global_256x256x128 or local_…"
        )
    has_scope = text != whole
    if by_x and not has_scope and text.isdecimal():
        return runs["x"] == shape[0]
    volume = float(shape[0] if has_scope and text.isdecimal() else math.prod(shape))
    return volumes(runs) == volume * (runs["px"] * runs["py"] if is_local(query) else 1)


def select(runs: pd.DataFrame, request: Request, by_x: bool) -> pd.DataFrame:
    """Keep the rows that pass every filter. If none does, the error says what there is."""
    precisions = [str(name).lower() for name in listed(request.precisions)]
    backends = [str(name).lower() for name in listed(request.backends)]
    counts = [str(count) for count in listed(request.gpus)]
    pdims = [_pdims_text(each) for each in listed(request.pdims)]
    runs = _keep_values(runs, "function", listed(request.functions), runs["function"])
    runs = _keep_values(runs, "precision", precisions, runs["precision"])
    runs = _keep_values(runs, "backend", backends, runs["backend"])
    runs = _keep_values(runs, "device count", counts, runs["devices"].astype(str))
    runs = _keep_values(runs, "pdims", pdims, pdims_names(runs))
    if queries := listed(request.data_size_queries):
        masks = {query: size_mask(runs, query, by_x) for query in queries}
        runs = _keep_matches(runs, "size", masks, [run.problem for run in distinct_shapes(runs)])
    return runs


def select_pairs(runs: pd.DataFrame, gpus: Sequence[Any], sizes: Sequence[Any]) -> pd.DataFrame:
    """Keep the rows of the first count at the first size, and so on for each pair."""
    pairs = {
        f"{count} devices at {size}": (runs["devices"] == int(count)) & size_mask(runs, size, True)
        for count, size in zip(gpus, sizes, strict=True)
    }
    absent = [name for name, rows in pairs.items() if not rows.any()]
    message = f"there is no row of {abbreviated_list(absent)}"
    if len(absent) == len(pairs):
        raise InputError(f"{message}; `python -m analysis probe` lists what there is.")
    if absent:
        warn(f"{message}.")
    return runs[np.logical_or.reduce(list(pairs.values()))]


def _pdims_text(value: object) -> str:
    pdims = parse_dims(value, 2)
    if pdims is None:
        raise InputError(f"pdims {value!r} is malformed: write it as in 2x4.")
    return dims_text(pdims)


def _keep_values(
    runs: pd.DataFrame, noun: str, wanted: list[str], column: pd.Series
) -> pd.DataFrame:
    if not wanted:
        return runs
    known = sorted(column.unique(), key=lambda text: (len(text), text))
    return _keep_matches(runs, noun, {value: column == value for value in wanted}, known)


def _keep_matches(
    runs: pd.DataFrame, noun: str, masks: dict[Any, pd.Series], known: Sequence[str]
) -> pd.DataFrame:
    absent = [value for value, mask in masks.items() if not mask.any()]
    message = (
        f"no selected row has the {noun} {abbreviated_list(absent)}: "
        f"there are {abbreviated_list(known, 30)}."
    )
    if len(absent) == len(masks):
        raise InputError(message)
    if absent:
        warn(message)
    return runs[np.logical_or.reduce(list(masks.values()))]


def apply_strategy(runs: pd.DataFrame, strategy: Any) -> pd.DataFrame:
    """Keep the rows that the strategies ask for, and add the `decomposition` of each.

    That is empty if only the fastest is asked for.
    """
    chosen = listed(strategy) or ["plot_fastest"]
    if unknown := [name for name in chosen if name not in STRATEGIES]:
        raise InputError(
            f"unknown pdims strategy '{unknown[0]}': choose from {', '.join(STRATEGIES)}."
        )
    if "plot_fastest" in chosen and "plot_all" not in chosen:
        return runs.assign(decomposition="")
    px, py = runs["px"], runs["py"]
    slabs = [(px > 1) & (py == 1), (px == 1) & (py > 1)]
    runs = runs.assign(decomposition=np.select(slabs, ["slab_yz", "slab_xy"], "pencils"))
    if "plot_all" not in chosen:
        runs = _keep_values(runs, "decomposition", chosen, runs["decomposition"])
    # A curve has one point for each device count, so several pencils of a count need a curve each.
    is_pencil = runs["decomposition"] == "pencils"
    if (runs[is_pencil].groupby("devices")["py"].nunique() > 1).any():
        names = "pencils Nx" + runs["py"].astype(str)
        runs = runs.assign(decomposition=runs["decomposition"].mask(is_pencil, names))
    return runs
