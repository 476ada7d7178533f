"""Collectives' bandwidths by the formulas of nccl-tests, and the network that fits them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis._hardware.rates import item_size
from analysis._points.labels import series_labels
from analysis._points.point import Point, combine_repeats
from analysis._points.results import select_results
from analysis._points.rows import is_collective
from analysis._points.run import grouped
from analysis._points.series import series_keys
from analysis.records.flags import Flag
from analysis.records.metrics import Metric
from analysis.records.schema import Kind

_FEWEST_SIZES = 3


class Fit(NamedTuple):
    """time = latency + bus bytes / bandwidth. A term that the sizes do not measure is NaN."""

    latency_us: float = math.nan
    gbps: float = math.nan
    # The largest relative error.
    error: float = math.nan


@dataclass(frozen=True)
class Collective:
    """One collective on one count of devices, from its smallest message on."""

    label: str
    points: Sequence[Point]
    fit: Fit


@dataclass(frozen=True)
class Collectives:
    """All that some rows have."""

    curves: Sequence[Collective]
    keys: Sequence[str]
    metric: Metric
    notes: Sequence[str]

    @property
    def points(self) -> list[Point]:
        """The points of all curves."""
        return [point for curve in self.curves for point in curve.points]


def message_bytes(point: Point) -> float:
    """Return the size of a point's message."""
    return point.volume * item_size(point)


def bus_bytes(point: Point) -> float:
    """Return the bytes that cross one link."""
    return message_bytes(point) * Kind(point.row.kind).bus_factor(point.devices)


def bus_gbps(point: Point) -> float:
    """Return the bus bandwidth."""
    return bus_bytes(point) / point.value.value / 1e6


def collectives(runs: pd.DataFrame, metric: Metric) -> Collectives:
    """Fit the rows that time one collective."""
    notes: list[str] = []
    keys = (*series_keys(runs), "devices", "nodes")
    results = select_results(runs[is_collective(runs)], metric, keys, notes)
    points, order = (
        combine_repeats(results, keys, metric),
        ["backend", "precision", "devices", "function"],
    )
    points.sort(key=lambda point: (point.values_of(order), message_bytes(point)))
    labels = series_labels(points, keys)
    curves = [
        Collective(labels[alike[0]], alike, _fit(alike))
        for alike in grouped(points, lambda point: point.values_of(keys)).values()
    ]
    return Collectives(curves, keys, metric, notes)


def _fit(points: Sequence[Point]) -> Fit:
    """Fit on relative error, so that small messages count as much as large ones."""
    # Their times would give JAX's dispatch for the network's latency.
    points = [each for each in points if not each.has(Flag.DISPATCH_BOUND) and item_size(each) > 0]
    if len(set(map(message_bytes, points))) < _FEWEST_SIZES:
        return Fit()
    # It is imported only here, since that takes longer than most tables do.
    from scipy.optimize import nnls

    terms = np.array([[1 / point.value.value, bus_gbps(point)] for point in points])
    weights = nnls(terms, np.ones(len(points)))[0]
    latency, slope = weights
    # A term that is nowhere a good part of the time is not measured by these sizes.
    latency_shows, slope_shows = (terms * weights).max(axis=0) > 0.25
    error = float(np.abs(terms @ weights - 1).max())
    return Fit(
        latency * 1e3 if latency_shows else np.nan, 1 / slope if slope_shows else np.nan, error
    )
