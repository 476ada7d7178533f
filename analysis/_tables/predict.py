"""Times of runs not yet made, with their intervals, efficiency and cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from analysis._tables.extrapolation import (
    back_test_in_size,
    doublings_beyond,
    is_latency_bound,
    size_margins,
)
from analysis._tables.flags import dispatch_of_an_iteration, has_flag
from analysis._tables.labels import own_name, series_labels
from analysis._tables.model import TERMS, Model, back_test, missing_measurements
from analysis._tables.points import (
    as_times,
    combine_repeats,
    keep_fastest_pdims,
    rank_pdims,
    select_results,
)
from analysis._tables.problems import (
    grid_of_one_device,
    grids,
    has_own_shape,
    problem_name,
    shape_name,
)
from analysis._tables.room import find_room, read_preflights
from analysis._tables.runs import (
    SHAPE,
    as_runs,
    choose_time,
    is_collective,
    shown_time_unit,
    volumes,
)
from analysis._tables.series import group_ids, series_keys
from analysis._tables.table import Table
from analysis._tables.work import WORK, device_hours, run_length
from analysis._warn import warn
from analysis.records.dims import Dims, grown_option, padded, parse_grid, weak_shape
from analysis.records.errors import InputError
from analysis.records.flags import Flag, flags_cell, flags_in, is_dispatch_bound, merge_flags
from analysis.records.text import TIME_UNITS, counted

# The search for the largest efficient count ends this many times beyond the measured ones.
_REACH = 16
# A model that misses a measured grid by this factor, or leaves another this uncertain through its
# size alone, has not been shown to hold.
_MISSES, _UNCERTAIN = 1.5, 2
_PUBLIC_COLUMNS = (
    *("x", "y", "z", "devices", "nodes", "time", "time_low", "time_high", "efficiency"),
    *("baseline_devices", "device_hours", "model_error", "efficient_devices", "main_term"),
    *("warnings", "metric", "size_error"),
)


@dataclass(frozen=True)
class Predictions(Table):
    """The predicted points, and the measured ones. Each has its `label` and `panel`."""

    measured: pd.DataFrame
    # The efficiency that `efficient_devices` keeps.
    efficiency: float
    # The calls, or the iterations, that `device_hours` is for.
    run_length: float

    def to_public(self) -> pd.DataFrame:
        """Return the table that a user gets."""
        own = ["problem"] if has_own_shape(self.measured) else []
        rates = ["rate", "unit"] if self.frame["rate"].notna().any() else []
        room = ["fits", "memory"] if (self.frame["fits"] != "").any() else []
        return self.with_public_columns([*_PUBLIC_COLUMNS, *own, *rates, *room])

    def in_shown_unit(self) -> tuple[Self, str]:
        """Return it with its times in the unit that a reader gets, and that unit."""
        unit, times = shown_time_unit(self.measured, "time"), ["time", "time_low", "time_high"]
        frame, measured = (
            points.assign(**points[times] / TIME_UNITS[unit])
            for points in (self.frame, self.measured)
        )
        return replace(self, frame=frame, measured=measured), unit


def predict(
    runs: pd.DataFrame,
    devices: int | Sequence[int],
    *,
    grid: int | str | Sequence[int] | None = None,
    calls: float | None = None,
    efficiency: float = 0.7,
    metric: str | None = None,
    iterations: float | None = None,
) -> pd.DataFrame:
    """Return a row for each series, grid and device count, with a 90% interval in milliseconds.

    The grids are the measured ones, grown with the devices where the sweep was weak, or else
    `grid`. `model_error` is the model's median error on the largest measured count when that is
    left out, and `size_error` that on the largest grid. `efficient_devices` is the largest count
    that keeps `efficiency`. A row that the measurements do not support is flagged `extrapolated`.
    `fits` and `memory` are there if the rows, or a preflight in their directory, tell either.
    `device_hours` is for `calls` calls, or for `iterations` of a kernel that has `inner_loops`.
    """
    length = run_length(as_runs(runs), calls, iterations)
    return predictions(runs, devices, grid, length, efficiency, metric).to_public()


def predictions(
    runs: pd.DataFrame,
    devices: int | Sequence[int],
    grid: object,
    length: float,
    efficiency: float,
    metric: str | None,
    preflight_sources: Sequence[Path] = (),
) -> Predictions:
    """Do the work of `predict`, and keep what its words and its figure need."""
    counts = np.ravel(devices)
    if not len(counts) or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise InputError(f"devices must be whole numbers of 1 or more, not {devices}.")
    if grid is not None and not parse_grid(grid):
        raise InputError(f"grid {grid!r} is malformed: write 4096 or 4096x4096x2048.")
    if not 0 < efficiency <= 1:
        raise InputError(
            f"efficiency is a fraction above 0 and up to 1, as in 0.7, not {efficiency:g}."
        )
    runs = as_runs(runs)
    metric, keys = choose_time(runs, metric), series_keys(runs)
    measured = measured_points(runs, keys, metric)
    where = ", with a core for each device" if has_flag(runs, Flag.OVERSUBSCRIBED).any() else ""
    rows: list[dict[str, Any]] = []
    refusals = []
    preflights = read_preflights([*runs["source"].unique(), *preflight_sources])
    for _, series in measured.groupby(group_ids(measured, keys)):
        name = own_name(series.iloc[0])
        if missing := missing_measurements(series):
            refusals.append(f"cannot predict {name}: {missing}{where}.")
            continue
        rank = len(grids(series)[0])
        shape = None if grid is None else _read_grid(grid, rank)
        if shape is not None and (len(shape) != rank or grown_option(series["grow"].iloc[0])):
            refusals.append(
                f"cannot predict {name} at another grid, since its problem is "
                f"{series['panel'].iloc[0] or 'set by its options'}: leave out the grid."
            )
            continue
        if series["nodes"].isna().any():
            warn(
                f"the rows of {name} do not say their nodes, so the prediction knows nothing of "
                "where the network begins: add a nodes column if you can."
            )
        model = Model.fit(series)
        if shape and math.prod(shape) > series["volume"].max() and is_latency_bound(model):
            refusals.append(
                f"cannot predict {name} at {shape_name(shape)}: its times are mostly overhead and "
                "latency, which do not show how they grow with the grid, so measure a larger one."
            )
        else:
            for point in _predict_series(model, sorted(set(counts.tolist())), shape, efficiency):
                if series["nodes"].isna().any():
                    point["nodes"] = math.nan
                room = find_room(point, series, runs, preflights)
                rows.append(
                    point | {"fits": str(room.fits), "memory": room.memory, "why": room.why}
                )
    if not rows:
        others = " No other series has enough either." if len(refusals) > 1 else ""
        raise InputError(refusals[0] + others)
    for refusal in refusals:
        warn(refusal)
    frame = pd.DataFrame(rows)
    frame["device_hours"] = device_hours(frame, "time", metric, length)
    return Predictions(frame, keys, metric, measured, efficiency, length)


def _read_grid(grid: object, rank: int) -> Dims | None:
    """Read the grid to predict. One size stands for each of those that the series has."""
    sizes = parse_grid(grid, rank=1)
    return sizes * max(1, rank) if sizes and len(sizes) == 1 else sizes


def measured_points(runs: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """Return the points to fit. `base` is a point's grid, or one device's if it is `weak`."""
    if is_collective(runs).all():
        raise InputError(
            "a collective's message is not divided among devices, so this model does not fit it."
        )
    runs = select_results(runs[~is_collective(runs)], metric, keys)
    is_crowded = has_flag(runs, Flag.OVERSUBSCRIBED)
    if is_crowded.all():
        raise InputError(
            "every job had more devices than cores, so the times say nothing about scaling: "
            "measure on more cores."
        )
    if is_crowded.any():
        warn(f"{counted(int(is_crowded.sum()), 'oversubscribed job')} left out.")
    points = keep_fastest_pdims(
        rank_pdims(combine_repeats(runs[~is_crowded], keys, metric), keys, metric)
    )
    points = as_times(points).sort_values(["function", "devices"], ignore_index=True)
    weak, bases, panels = [], [], []
    for cells, whole in zip(points.to_dict("records"), grids(points), strict=True):
        per_device = grid_of_one_device(cells)
        weak.append(per_device is not None)
        bases.append(whole if per_device is None else per_device)
        name = problem_name(bases[-1], cells, 1)
        panels.append(f"{name} per device" if name and weak[-1] else name)
    labels = series_labels(points, keys)
    return points.assign(volume=volumes, weak=weak, base=bases, panel=panels, label=labels)


def _main_term(model: Model, volume: float, devices: int) -> str:
    """Name the largest term. Near the floor of dispatch, a fit may give that to any of them."""
    floor = dispatch_of_an_iteration(model.points).max()
    if is_dispatch_bound(model.time(volume, devices), floor):
        return ""
    return TERMS[int(model.parts(volume, devices).argmax())]


def _predict_series(
    model: Model, counts: list[int], grid: Dims | None, efficiency: float
) -> Iterator[dict[str, Any]]:
    points, trial, size_trial = model.points, back_test(model), back_test_in_size(model)
    flags = " ".join(flags_in(points["warnings"]))
    errors = pd.Series(model.errors(points), points.index)
    worst_grid = errors.groupby(points["volume"]).median().abs().max()
    of_series = points.iloc[0].to_dict() | {
        # The largest runs say most of the stalls to come.
        "mean_over_median": points.nlargest(1, "devices")["mean_over_median"].iloc[0],
        "model_error": float(np.median(np.abs(np.expm1(trial.errors_on_largest)))),
        "size_error": abs(math.expm1(size_trial.error)) if size_trial else math.nan,
        "misfit": math.exp(worst_grid) if worst_grid > math.log(_MISSES) else math.nan,
    }
    targets = list(dict.fromkeys(zip(points["panel"], points["base"], points["weak"], strict=True)))
    for panel, base, weak in [(shape_name(grid), grid, False)] if grid else targets:
        curve = _Curve(model, points[points["panel"] == panel], base, weak)
        of_curve = of_series | {
            "panel": panel,
            "baseline_devices": curve.baseline,
            "efficient_devices": curve.largest_count_keeping(efficiency, counts),
            "baseline_measured": len(curve.points) > 0,
            "search_end": curve.searched_counts[-1],
        }
        for count in counts:
            shape, volume = curve.shape(count), curve.volume(count)
            time = model.time(volume, count)
            margin = trial.margin(model.distance(volume, count))
            # A weak curve's next points were tested along with its device counts.
            is_new_size = not weak and doublings_beyond(model, volume) > 0
            below, above = size_margins(model, size_trial, volume, count) if is_new_size else (0, 0)
            is_unsupported = worst_grid > math.log(_MISSES) or (
                is_new_size and (size_trial is None or max(below, above) > math.log(_UNCERTAIN))
            )
            yield {
                **of_curve,
                **dict(zip(SHAPE, padded(shape), strict=True)),
                "problem": problem_name(shape, of_series, count),
                "rate": curve.recorded("items", count) / time * 1e3,
                "devices": count,
                "volume": volume,
                "nodes": model.nodes(count),
                "time": time,
                "time_low": time / math.exp(max(margin, below)),
                "time_high": time * math.exp(max(margin, above)),
                "efficiency": curve.efficiency(count, time),
                "main_term": _main_term(model, volume, count),
                "warnings": merge_flags(flags, flags_cell({Flag.EXTRAPOLATED: is_unsupported})),
                "is_new_size": is_new_size,
            }


@dataclass(frozen=True)
class _Curve:
    """One grid's times, which are the measured ones where there are any, and else the model's."""

    model: Model
    points: pd.DataFrame
    base: Dims
    weak: bool

    @property
    def baseline(self) -> int:
        points = self.points if len(self.points) else self.model.points
        return int(points["devices"].min())

    @property
    def searched_counts(self) -> list[int]:
        counts = sorted(set(self.points["devices"])) or [self.baseline]
        while 2 * counts[-1] <= _REACH * self.model.points["devices"].max():
            counts.append(2 * counts[-1])
        return counts

    def shape(self, devices: int) -> Dims:
        return weak_shape(self.base, devices, self.grow) if self.weak else self.base

    @property
    def grow(self) -> str:
        return self.model.points["grow"].iloc[0]

    def volume(self, devices: int) -> int:
        return math.prod(self.base) * (devices if self.weak else 1)

    def recorded(self, name: str, devices: int) -> float:
        """Return a count of the kernel's work, continued by the power that it last grew by."""
        known = self.points.groupby("devices")[name].first()
        if known.empty or not (known > 0).all():
            return math.nan
        nearest = known.iloc[np.argsort(np.abs(np.log(known.index / devices)), kind="stable")[:2]]
        counts, work = np.log(nearest.index), np.log(nearest.to_numpy(float))
        power = np.diff(work)[0] / np.diff(counts)[0] if len(nearest) > 1 else self.weak
        return nearest.iloc[0] * (devices / nearest.index[0]) ** power

    def work(self, devices: int) -> float:
        """Return a number that grows as the work of a call does."""
        counts = (self.recorded(name, devices) for name in (WORK if self.weak else WORK[:1]))
        return next((count for count in counts if count > 0), devices if self.weak else 1)

    def modelled_time(self, devices: int) -> float:
        return self.model.time(self.volume(devices), devices)

    def time(self, devices: int) -> float:
        known = self.points["time"][self.points["devices"] == devices]
        return float(known.min()) if len(known) else self.modelled_time(devices)

    def efficiency(self, devices: int, time: float) -> float:
        base = self.baseline
        return self.time(base) / time * self.work(devices) / self.work(base) * base / devices

    def largest_count_keeping(self, efficiency: float, asked: list[int]) -> int:
        times = {count: self.time(count) for count in self.searched_counts}
        # The counts that were asked for are judged by their predictions, as the table shows them.
        times |= {count: self.modelled_time(count) for count in asked}
        keeping = [n for n, time in times.items() if self.efficiency(n, time) >= efficiency - 1e-9]
        return max([self.baseline, *keeping])
