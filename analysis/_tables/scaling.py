"""Curves: points in order, each with its speedup and efficiency against a named baseline."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Literal

import numpy as np
import pandas as pd

from analysis._tables.breakdown import FACTORS, add_factors, add_shares
from analysis._tables.labels import count_text, series_labels
from analysis._tables.phases import add_phase_shares
from analysis._tables.points import (
    combine_repeats,
    keep_fastest_pdims,
    rank_pdims,
    select_results,
    value_name,
    with_values_named,
)
from analysis._tables.problems import (
    grid_of_one_device,
    has_own_shape,
    own_axes,
    problem_name,
    shape_names,
    volume_name,
)
from analysis._tables.roofs import Cells
from analysis._tables.runs import SHAPE, as_runs, choose_metric, is_plain, volumes
from analysis._tables.series import group_ids, series_keys, spread_columns
from analysis._tables.speedups import add_speedups
from analysis._tables.splitting import warn_of_splitting_options
from analysis._tables.table import Table
from analysis._tables.usage import add_usage
from analysis._tables.work import device_hours, run_length
from analysis.records.dims import NO_GRID
from analysis.records.errors import InputError
from analysis.records.metrics import CALL_TIMES, is_size, is_time
from analysis.records.schema import Status

# What a curve holds fixed: the whole grid, one device's share of it, or the number of devices.
View = Literal["strong", "weak", "size"]
Curve = Sequence[Cells]

_PUBLIC_COLUMNS = (
    *("x", "y", "z", "devices", "nodes", "px", "py", "pdims", "time", "time_low", "time_high"),
    *("speedup", "efficiency", "baseline_devices", "repeats", "device_hours", "ties", "warnings"),
    *("metric", "device_kind"),
)
_OF_SPEED = ("speedup", "efficiency", "baseline_devices", "device_hours")
_WHERE_KNOWN = ("rate", "unit", "mfu", "peak_memory", "compiler_memory", "first_call_time")
_OF_SPEED_WHERE_KNOWN = (
    *("efficiency_low", "efficiency_high", "internode_efficiency", "internode_baseline"),
    *FACTORS,
)


@dataclass(frozen=True)
class Curves(Table):
    """The points of one view, in drawing order.

    Each has its `value`, the number of its `curve`, the `label` of its series, and the `panel`:
    the size or device count that its curve holds fixed.
    """

    view: View

    @property
    def has_lines(self) -> bool:
        """Whether any curve has more than one point."""
        return not self.frame["curve"].is_unique

    def by_curve(self) -> list[Curve]:
        """Return each curve's points as plain values, which are quick to read one at a time."""
        names = list(self.frame)
        rows = zip(*(self.frame[name].tolist() for name in names), strict=True)
        points = (dict(zip(names, row, strict=True)) for row in rows)
        return [list(curve) for _, curve in itertools.groupby(points, itemgetter("curve"))]

    def without_lone_points(self) -> "Curves":
        """Drop the curves that have a single point."""
        return self.with_frame(self.frame[self.frame["curve"].duplicated(keep=False)])

    def with_cost(self, calls: float | None = None, iterations: float | None = None) -> "Curves":
        """Add the `device_hours` of so many calls or iterations, unless the values are no times."""
        length = run_length(self.frame, calls, iterations)
        hours = device_hours(self.frame, "value", self.metric, length)
        return self.with_frame(
            self.frame.assign(device_hours=hours if is_time(self.metric) else np.nan)
        )

    def as_rates(self) -> "Curves":
        """Return the points that have a rate, with that as their value."""
        points = self.frame[self.frame["rate"] > 0]
        work = points["rate"] * points["value"]
        rates = points.assign(
            value=points["rate"],
            value_low=work / points["value_high"],
            value_high=work / points["value_low"],
            ideal=work / points["ideal"],
        )
        return replace(self, frame=rates, metric="rate")

    def to_public(self) -> pd.DataFrame:
        """Return the table that a user gets. It needs `with_cost` first."""
        name = value_name(self.metric)
        points = with_values_named(self.frame, name).assign(problem=self.frame["shape"])
        columns = [re.sub("^time", name, column) for column in _PUBLIC_COLUMNS]
        if is_size(self.metric):
            columns = [column for column in columns if column not in _OF_SPEED]
        own = {"problem": has_own_shape(points), "mesh": own_axes(points)}
        known = [*_WHERE_KNOWN, *spread_columns(points, "phases")]
        known += [] if is_size(self.metric) else _OF_SPEED_WHERE_KNOWN
        columns += [column for column, is_needed in own.items() if is_needed]
        columns += [column for column in known if points[column].replace("", np.nan).notna().any()]
        return self.with_frame(points).with_public_columns(columns)


def scaling_table(
    runs: pd.DataFrame,
    scaling: str = "strong",
    *,
    metric: str | None = None,
    by: str | Sequence[str] | None = None,
    calls: float | None = None,
    baseline: int | None = None,
    iterations: float | None = None,
) -> pd.DataFrame:
    """Return one row per point, with its fastest pdims. Times are in milliseconds.

    `metric` is the measured column to use. A size or a rate stands under its own name.
    `by` names further columns that keep curves apart. `device_hours` is the cost of `calls` calls,
    or of so many `iterations` of a kernel that has `inner_loops`, at the mean of the samples.
    Speedup and efficiency are against `baseline` devices, or else each curve's fewest.
    """
    if scaling not in ("strong", "weak"):
        raise InputError(f"unknown scaling '{scaling}': choose strong or weak.")
    runs = as_runs(runs)
    view: View = "strong" if scaling == "strong" else "weak"
    curves = make_curves(runs, view, choose_metric(runs, metric), by, baseline=baseline)
    return curves.with_cost(calls, iterations).to_public()


def scalings_of(runs: pd.DataFrame) -> list[View]:
    """Return the kinds of scaling that the finished jobs were run for."""
    is_weak = runs["scaling"][runs["status"] == Status.OK] == "weak"
    if not is_weak.any():
        return ["strong"]
    return ["weak"] if is_weak.all() else ["strong", "weak"]


def make_curves(
    runs: pd.DataFrame,
    view: View,
    metric: str,
    by: str | Sequence[str] | None = None,
    every_pdims: bool = False,
    baseline: int | None = None,
    probes: pd.DataFrame | None = None,
) -> Curves:
    """Combine the rows into curves of any numeric column.

    The roof under an MFU is measured by the rows themselves, unless `probes` are given.
    """
    keys = series_keys(runs, by)
    results = select_results(_rows_of_view(runs, view), metric, keys)
    points = rank_pdims(combine_repeats(results, keys, metric), keys, metric)
    if not every_pdims:
        points = keep_fastest_pdims(points)
    points = _add_panels(points.assign(volume=volumes, shape=shape_names), view, keys)
    points = points.assign(label=series_labels(points, keys))
    order = ["function", "extent", "panel", "label", "devices", "volume", "px"]
    points = points.sort_values(order, key=_pad_numbers_in_labels)
    points = points.assign(curve=group_ids(points, [*keys, "panel"]))
    points = points.sort_values("curve", kind="stable", ignore_index=True)
    if view != "size" and not every_pdims:
        warn_of_splitting_options(points, keys)
        points = add_speedups(points, view == "strong", metric, baseline)
        points = add_usage(points, runs if probes is None else probes, metric)
        points = _add_traces(points, metric)
    return Curves(points, keys, metric, view)


def _pad_numbers_in_labels(column: pd.Series) -> pd.Series:
    """Make steps=2 sort before steps=10."""
    if column.name != "label":
        return column
    return column.str.replace(r"\d+", lambda digits: digits[0].zfill(12), regex=True)


def _rows_of_view(runs: pd.DataFrame, view: View) -> pd.DataFrame:
    """Leave out the rows that were run for the other kind of scaling, unless all were."""
    is_other = runs["scaling"] == ("strong" if view == "weak" else "weak")
    return runs if is_other.all() else runs[~is_other]


def _add_panels(points: pd.DataFrame, view: View, keys: Sequence[str]) -> pd.DataFrame:
    """Add what each point's curve holds fixed, as the name `panel` and the number `extent`."""
    if view == "strong":
        return points.assign(extent=points["volume"], panel=points["shape"])
    if view == "size":
        extent = points["devices"]
        panel = list(map(count_text, extent, points["counted"]))
    else:
        # Without a grid, only the user's word says that the work grew.
        has_no_size = (points["grid"] == NO_GRID) & is_plain(points)
        extent = (points["volume"] / points["devices"]).mask(has_no_size, 1)
        cells = points[["grid", "scaling", "grow", "counted", *spread_columns(points, "options")]]
        panel = list(map(_share_name, cells.to_dict("records"), extent))
    points = points.assign(extent=extent, panel=panel, longest=points[list(SHAPE)].max(axis=1))
    # Grids of one volume and different shapes are different problems. The most cubic stays on the
    # main curve.
    points = points.sort_values(["longest", "x", "y"], kind="stable")
    same_place = group_ids(points, [*keys, "panel", "devices", "volume"])
    is_main = group_ids(points, SHAPE).groupby(same_place).rank("dense") == 1
    other_panel = points["panel"] + ", as " + points["shape"]
    return points.assign(panel=points["panel"].where(is_main, other_panel))


def _share_name(cells: Cells, volume: float) -> str:
    """Name the problem of one device."""
    if cells["grid"] == NO_GRID and cells["counted"]:
        return ""
    grid = grid_of_one_device(cells)
    name = volume_name(volume) if grid is None else problem_name(grid, cells, 1)
    return f"{name} per {cells['counted'].removesuffix('s') or 'device'}"


def _add_traces(points: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Add what the traced calls show. They can explain only the time of a whole call."""
    points = add_shares(add_phase_shares(points))
    points = add_factors(points, points["devices"] == points["baseline_devices"])
    return points if metric in CALL_TIMES else points.assign(**dict.fromkeys(FACTORS, np.nan))


def baseline_of(curve: Curve) -> Cells | None:
    """Return the point that a curve's efficiency is against, if it has that point."""
    return next((point for point in curve if point["devices"] == point["baseline_devices"]), None)
