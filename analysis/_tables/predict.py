"""Times of runs not yet made, with their intervals, efficiency and cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis._dims import Dims, parse_grid, weak_shape
from analysis._rows import COLLECTIVES, InputError
from analysis._tables.doubts import flags_of
from analysis._tables.model import TERMS, Model, back_tested, lack, work_exponent
from analysis._tables.names import public, series_names, shape_name
from analysis._tables.points import (
    SHAPE,
    combine_repeats,
    fastest,
    group_ids,
    measured,
    rank_pdims,
    series_keys,
    time_metric,
    volumes,
)
from analysis._tables.scaling import with_cost
from analysis._text import counted
from analysis._warn import warn

# The search for the largest efficient count ends this many times beyond the measured ones.
_REACH = 16
_PUBLIC = (
    "x y z devices nodes time time_low time_high efficiency baseline_devices device_hours model_error "
    "efficient_devices main_term warnings metric"
)


def predict(
    runs: pd.DataFrame,
    devices: int | Sequence[int],
    *,
    grid: int | str | Sequence[int] | None = None,
    calls: float = 1,
    efficiency: float = 0.7,
    metric: str | None = None,
) -> pd.DataFrame:
    """One row for each series, grid and device count, with a 90% interval. Times are in milliseconds.

    The grids are the measured ones, grown with the devices where the sweep was weak, or else `grid`.
    `model_error` is the model's median error on the largest measured count when that is left out, and
    `efficient_devices` the largest count that keeps `efficiency`.
    """
    return public_predictions(predictions(runs, devices, grid, calls, efficiency, metric)[0])


def public_predictions(table: pd.DataFrame) -> pd.DataFrame:
    return public(table, _PUBLIC)


def predictions(
    runs: pd.DataFrame, devices: int | Sequence[int], grid: object, calls: float, efficiency: float, metric: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predicted points and the measured ones, each with its `label` and `panel`."""
    counts = np.ravel(devices)
    if not len(counts) or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise InputError(f"devices must be whole numbers of 1 or more, not {devices}.")
    shape = None if grid is None else parse_grid(grid)
    if grid is not None and shape is None:
        raise InputError(f"grid {grid!r} is malformed: write 4096 or 4096x4096x2048.")
    if not 0 < efficiency <= 1:
        raise InputError(f"efficiency is a fraction above 0 and up to 1, as in 0.7, not {efficiency:g}.")
    metric, keys = time_metric(runs, metric), series_keys(runs)
    points = _points(runs, keys, metric)
    rows: list[dict] = []
    refusals = []
    where = ", with a core for each device" if runs["warnings"].str.contains("oversubscribed").any() else ""
    for _, series in points.groupby(group_ids(points, keys)):
        name = series["label"].iloc[0] or series["function"].iloc[0]
        if missing := lack(series):
            refusals.append(f"cannot predict {name}: {missing}{where}.")
        else:
            rows += _predicted(series, sorted(set(counts.tolist())), shape, efficiency)
    if not rows:
        raise InputError(refusals[0] + (" No other series has enough either." if refusals[1:] else ""))
    for refusal in refusals:
        warn(refusal)
    table = with_cost(pd.DataFrame(rows).assign(metric=metric), calls)
    table.attrs = {"keys": keys}
    return table, points


def _points(runs: pd.DataFrame, keys: list[str], metric: str) -> pd.DataFrame:
    if runs["function"].isin(COLLECTIVES).all():
        raise InputError("a collective's message is not divided among devices, so this model does not fit it.")
    runs = measured(runs[~runs["function"].isin(COLLECTIVES)], metric)
    crowded = runs["warnings"].str.contains("oversubscribed")
    if crowded.all():
        raise InputError(
            "every job had more devices than cores, so the times say nothing about scaling: measure on more cores."
        )
    if crowded.any():
        warn(f"{counted(int(crowded.sum()), 'oversubscribed job')} left out of the fit.")
    points = fastest(rank_pdims(combine_repeats(runs[~crowded], keys, metric), keys)).sort_values(
        ["function", "devices"], ignore_index=True
    )
    weak = (points["scaling"] == "weak") & points["grid"].map(parse_grid).notna()
    bases = [
        parse_grid(row["grid"]) if grows else tuple(row[axis] for axis in SHAPE)
        for row, grows in zip(points.to_dict("records"), weak, strict=True)
    ]
    panels = [shape_name(base or ()) + " per device" * grows for base, grows in zip(bases, weak, strict=True)]
    volume = volumes(points)
    return points.assign(volume=volume, weak=weak, base=bases, panel=panels, label=series_names(points, keys))


def _predicted(points: pd.DataFrame, counts: list[int], grid: Dims | None, efficiency: float) -> Iterator[dict]:
    per_node = math.ceil((points["devices"] / points["nodes"]).max())
    model = Model.fit(points, per_node, work_exponent(points))
    missed, spread, quantile = back_tested(model)
    flags = " ".join(flags_of(points["warnings"]))
    shared = points.iloc[0].to_dict() | {"model_error": float(np.median(np.abs(np.expm1(missed)))), "warnings": flags}

    targets = (
        [(shape_name(grid), grid, False)]
        if grid
        else list(dict.fromkeys(zip(points["panel"], points["base"], points["weak"], strict=True)))
    )
    for panel, base, weak in targets:
        curve = _Curve(model, points[points["panel"] == panel], base, weak)
        common = shared | {
            "panel": panel,
            "baseline_devices": curve.baseline,
            "efficient_devices": curve.largest_with(efficiency, counts),
            "baseline_measured": len(curve.points) > 0,
            "search_end": curve.searched[-1],
        }
        for count in counts:
            shape = curve.shape(count)
            parts = model.parts(math.prod(shape), count)
            time = model.time(math.prod(shape), count)
            margin = math.exp(quantile * spread * math.sqrt(1 + model.distance(math.prod(shape), count)))
            yield (
                common
                | dict(zip(SHAPE, shape, strict=True))
                | {
                    "devices": count,
                    "nodes": model.nodes(count),
                    "time": time,
                    "time_low": time / margin,
                    "time_high": time * margin,
                    "efficiency": curve.efficiency(count, time),
                    "main_term": TERMS[int(parts.argmax())],
                }
            )


@dataclass(frozen=True)
class _Curve:
    """One grid's times: measured where they were, and the model's elsewhere."""

    model: Model
    points: pd.DataFrame
    base: Dims
    weak: bool

    @property
    def baseline(self) -> int:
        return int((self.points if len(self.points) else self.model.points)["devices"].min())

    def shape(self, devices: int) -> Dims:
        return weak_shape(self.base, devices) if self.weak else self.base

    def time(self, devices: int) -> float:
        known = self.points["time"][self.points["devices"] == devices]
        return float(known.min()) if len(known) else self.model.time(math.prod(self.shape(devices)), devices)

    def efficiency(self, devices: int, time: float) -> float:
        return self.time(self.baseline) / time * (1 if self.weak else self.baseline / devices)

    @property
    def searched(self) -> list[int]:
        known = sorted(set(self.points["devices"])) or [self.baseline]
        most = _REACH * self.model.points["devices"].max()
        return [*known, *(known[-1] * 2**n for n in range(1, 30) if known[-1] * 2**n <= most)]

    def largest_with(self, efficiency: float, asked: list[int]) -> int:
        """The counts that were asked for are judged by their predictions, as the table shows them."""
        times = {count: self.time(count) for count in self.searched}
        times |= {count: self.model.time(math.prod(self.shape(count)), count) for count in asked}
        return max([self.baseline, *(n for n, time in times.items() if self.efficiency(n, time) >= efficiency - 1e-9)])
