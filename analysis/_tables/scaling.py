"""Curves: points in order, each with its speedup and efficiency against a named baseline."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis._dims import parse_grid
from analysis._rows import InputError
from analysis._tables.names import public, series_names, shape_name, shape_names, volume_name
from analysis._tables.points import (
    SHAPE,
    combine_repeats,
    fastest,
    group_ids,
    log_ratio_error,
    measured,
    rank_pdims,
    series_keys,
    t_quantile,
    time_metric,
    volumes,
)
from analysis._text import counted

_PUBLIC = (
    "x y z devices nodes px py pdims time time_low time_high speedup efficiency baseline_devices repeats device_hours "
    "ties warnings metric device_kind"
)


def scaling_table(
    runs: pd.DataFrame,
    scaling: str = "strong",
    *,
    metric: str | None = None,
    by: str | Sequence[str] | None = None,
    calls: float = 1,
) -> pd.DataFrame:
    """One row per point, with its fastest pdims. Times are in milliseconds.

    `metric` is the time column to use, `by` names further columns that keep curves apart, and
    `device_hours` is the cost of `calls` calls.
    """
    if scaling not in ("strong", "weak"):
        raise InputError(f"unknown scaling '{scaling}': choose strong or weak.")
    return public_scaling(with_cost(curves(runs, scaling, time_metric(runs, metric), by), calls))


def with_cost(table: pd.DataFrame, calls: float) -> pd.DataFrame:
    if not 0 < calls < np.inf:
        raise InputError(f"calls must be a positive number, not {calls}.")
    return table.assign(device_hours=table["time"] * table["devices"] * calls / 3.6e6)


def public_scaling(table: pd.DataFrame) -> pd.DataFrame:
    return public(table, _PUBLIC)


def curves(
    runs: pd.DataFrame, view: str, metric: str, by: str | Sequence[str] | None = None, every_pdims: bool = False
) -> pd.DataFrame:
    """The points of a view (`strong`, `weak` or `size`), in drawing order.

    Each has the number of its `curve`, the `label` of its series, and the `panel` (the size or device
    count) that the curve holds fixed. `attrs["keys"]` lists the columns that make a series.
    """
    keys = series_keys(runs, by)
    runs = measured(_rows_of(runs, view), metric)
    ranked = rank_pdims(combine_repeats(runs, keys, metric), keys)
    table = ranked if every_pdims else fastest(ranked)
    table = table.assign(volume=volumes(table), metric=metric)
    table = _with_panels(table, view, keys)
    table["label"] = series_names(table, keys)
    table = table.sort_values(["function", "extent", "panel", "label", "devices", "volume", "px"], key=_naturally)
    table = table.assign(curve=group_ids(table, [*keys, "panel"])).sort_values("curve", kind="stable")
    table = table.reset_index(drop=True)
    if view != "size" and not every_pdims:
        table = _with_speedups(table, view)
    table.attrs = {"keys": keys, "view": view}
    return table


def _naturally(column: pd.Series) -> pd.Series:
    """steps=2 comes before steps=10."""
    return column.str.replace(r"\d+", lambda n: n[0].zfill(12), regex=True) if column.name == "label" else column


def _rows_of(runs: pd.DataFrame, view: str) -> pd.DataFrame:
    """The rows that were run for this view, and those that do not say. With none of those, all rows."""
    other = runs["scaling"] == ("strong" if view == "weak" else "weak")
    return runs if other.all() else runs[~other]


def _with_panels(table: pd.DataFrame, view: str, keys: list[str]) -> pd.DataFrame:
    shapes = shape_names(table)
    table = table.assign(shape=shapes)
    if view == "strong":
        return table.assign(extent=table["volume"], panel=shapes)
    if view == "size":
        extent, panel = table["devices"], table["devices"].map(lambda count: counted(int(count), "device"))
    else:
        extent = table["volume"] / table["devices"]
        asked = table["grid"].where(table["scaling"] == "weak").map(parse_grid)
        names = [shape_name(grid) if grid else volume_name(each) for grid, each in zip(asked, extent, strict=True)]
        panel = pd.Series(names, table.index) + " per device"
    table = table.assign(extent=extent, panel=panel, side=table[list(SHAPE)].max(axis=1))
    # Grids of one volume and different shapes are different problems. The most cubic stays on the main curve.
    table = table.sort_values(["side", "x", "y"], kind="stable")
    order = group_ids(table, SHAPE).groupby(group_ids(table, [*keys, "panel", "devices", "volume"])).rank("dense")
    return table.assign(panel=table["panel"].where(order == 1, table["panel"] + ", as " + table["shape"]))


def _with_speedups(table: pd.DataFrame, view: str) -> pd.DataFrame:
    """Against the fewest devices of each curve. A weak speedup is scaled: the gain in work per second."""
    base = table.groupby("curve")[["time", "devices", "log_error", "repeats"]].transform("first", skipna=False)
    growth = table["devices"] / base["devices"]
    efficiency = base["time"] / table["time"] / (growth if view == "strong" else 1)
    error, freedom = log_ratio_error(table, base)
    margin = np.exp(t_quantile(0.975, freedom) * error).where(growth > 1)
    return table.assign(
        speedup=efficiency * growth,
        efficiency=efficiency,
        efficiency_low=efficiency / margin,
        efficiency_high=efficiency * margin,
        baseline_devices=base["devices"],
        ideal=table["time"] * efficiency,
    )


def scalings_of(runs: pd.DataFrame) -> list[str]:
    """The kinds of scaling that the finished jobs were run for."""
    weak = runs["scaling"][runs["status"] == "ok"] == "weak"
    return [name for name, rows in (("strong", ~weak), ("weak", weak)) if rows.any()] or ["strong"]
