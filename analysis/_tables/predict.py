"""Times of runs not yet made, from a small model whose terms mean something."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import stdtrit

from analysis._dims import Dims, parse_grid, weak_shape
from analysis._rows import COLLECTIVES, InputError
from analysis._tables.doubts import flags_of
from analysis._tables.names import series_names, shape_name, telling_keys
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

TERMS = ("overhead", "work", "traffic", "latency")
_FEWEST_COUNTS, _FEWEST_POINTS = 3, 4
# No network is so regular that a doubling can be foretold better than this, however well the past ones were.
_LEAST_ERROR = 0.05
# The search for the largest efficient count ends this many times beyond the measured ones.
_REACH = 16
_RESULTS = (
    "time time_low time_high efficiency baseline_devices device_hours model_error efficient_devices main_term "
    "warnings metric"
)


@dataclass(frozen=True)
class Model:
    """time = overhead + work / p + traffic (V / p)(1 - 1 / nodes) + latency log2 p, for V points on p devices."""

    points: pd.DataFrame
    weights: np.ndarray
    per_node: int
    # Work grows as the volume to this power.
    exponent: float

    @classmethod
    def fit(cls, points: pd.DataFrame, per_node: int, exponent: float) -> "Model":
        terms = _terms(points["volume"].to_numpy(), points["devices"].to_numpy(), points["nodes"].to_numpy(), exponent)
        # On relative error, so that small grids count as much as large ones.
        terms = terms / points[["time"]].to_numpy()
        scale = np.maximum(terms.max(axis=0), 1e-300)
        return cls(points, nnls(terms / scale, np.ones(len(points)))[0] / scale, per_node, exponent)

    def nodes(self, devices: int) -> int:
        return math.ceil(devices / self.per_node)

    def parts(self, volume: float, devices: int) -> np.ndarray:
        return (
            _terms(np.array([volume]), np.array([devices]), np.array([self.nodes(devices)]), self.exponent)[0]
            * self.weights
        )

    def time(self, volume: float, devices: int) -> float:
        """Never better than ideal scaling from the largest measured count, which the fit may have underrated."""
        fitted, most = float(self.parts(volume, devices).sum()), int(self.points["devices"].max())
        if devices <= most:
            return fitted
        last = self.points[self.points["devices"] == most]
        nearest = last.iloc[np.abs(np.log(last["volume"].to_numpy() / volume)).argmin()]
        at_most = self.parts(volume, most).sum() * nearest["time"] / self.parts(nearest["volume"], most).sum()
        return max(fitted, float(at_most * most / devices))

    def errors(self, points: pd.DataFrame) -> np.ndarray:
        """Logarithms of predicted over measured."""
        return np.log(
            [self.time(*each) for each in zip(points["volume"], points["devices"], strict=True)]
            / points["time"].to_numpy()
        )

    def distance(self, volume: float, devices: int) -> float:
        """In doublings beyond what was measured: of the devices, and of one device's share."""
        shares = np.log2(self.points["volume"] / self.points["devices"])
        counts = np.log2(self.points["devices"])
        share, count = math.log2(volume / devices), math.log2(devices)
        return max(0, count - counts.max(), counts.min() - count, share - shares.max(), shares.min() - share)


def _terms(volume: np.ndarray, devices: np.ndarray, nodes: np.ndarray, exponent: float) -> np.ndarray:
    return np.column_stack(
        [np.ones(len(volume)), volume**exponent / devices, volume / devices * (1 - 1 / nodes), np.log2(devices)]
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
    options = [name for name in table if name.startswith("kernel.")]
    columns = ["function", "precision", "backend", *SHAPE, "devices", "nodes", *_RESULTS.split(), *options]
    public = table[list(dict.fromkeys([*columns, *telling_keys(table, table.attrs["keys"])]))]
    public.attrs = {}
    return public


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
    for _, series in points.groupby(group_ids(points, keys)):
        name = series["label"].iloc[0] or series["function"].iloc[0]
        if lack := _lack(series):
            refusals.append(f"cannot predict {name}: {lack}.")
        else:
            rows += _predicted(series, sorted(set(counts.tolist())), shape, efficiency)
    if not rows:
        raise InputError(
            refusals[0] + (f" The other {len(refusals) - 1} series fall short too." if refusals[1:] else "")
        )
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


def _lack(points: pd.DataFrame) -> str | None:
    """What would have to be measured first."""
    if points["nodes"].isna().any():
        return "its rows do not say how many nodes they ran on, so add a nodes column"
    most = int(points["devices"].max())
    spread = points["devices"][points["nodes"] > 1].nunique()
    if spread == 0:
        return "it ran on one node only, which says nothing of the network, so measure it on 2 and 4 nodes"
    if spread == 1:
        return f"one device count beyond a node cannot test the model, so measure {2 * most} devices too"
    if points["devices"].nunique() < _FEWEST_COUNTS or len(points) < _FEWEST_POINTS:
        return f"{counted(len(points), 'point')} are too few, so measure {2 * most} devices too, or another grid"
    return None


def _predicted(points: pd.DataFrame, counts: list[int], grid: Dims | None, efficiency: float) -> Iterator[dict]:
    per_node = math.ceil((points["devices"] / points["nodes"]).max())
    model = Model.fit(points, per_node, _work_exponent(points))
    missed, spread, quantile = _back_tested(model)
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


def _back_tested(model: Model) -> tuple[np.ndarray, float, float]:
    """The errors on the largest count when it is left out, the error of one doubling, and its 90% multiplier.

    The grids of one count all miss together, so each count that is predicted from the smaller ones is one
    trial. Its worst grid stands for it, since the interval must hold for the grid that the user asks about.
    """
    points = model.points
    counts = sorted(set(points["devices"]))
    first_beyond = points["devices"][points["nodes"] > 1].min()
    squares = []
    for below, count in itertools.pairwise(counts):
        if below >= first_beyond:
            trial = Model.fit(points[points["devices"] < count], model.per_node, model.exponent)
            missed = trial.errors(points[points["devices"] == count])
            squares.append(np.max(missed**2) / max(1, math.log2(count / below)))
    misfit = np.sum(model.errors(points) ** 2) / max(1, len(points) - np.count_nonzero(model.weights))
    return missed, max(_LEAST_ERROR, math.sqrt(max(misfit, np.mean(squares)))), stdtrit(max(2, len(squares)), 0.95)


def _work_exponent(points: pd.DataFrame) -> float:
    """From the kernel's own flop counts, where it has them."""
    counted_points = points[points["model_flops"] > 0]
    if counted_points["volume"].nunique() < 2:
        return 1.0
    return float(np.polyfit(np.log(counted_points["volume"]), np.log(counted_points["model_flops"]), 1)[0])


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
