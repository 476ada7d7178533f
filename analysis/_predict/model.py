"""A model of one series' time whose terms mean something, and how far it can be trusted."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from analysis._points.point import Point
from analysis.records.statistics import t_quantile
from analysis.records.text import counted

TERMS = ("overhead", "work", "traffic", "latency")
_FEWEST_COUNTS, _FEWEST_POINTS = 3, 4
# No network is so regular that a doubling can be foretold better than this, however well the past
# ones were.
LEAST_ERROR = 0.05
# The powers of the volume that work may grow by: from a surface's to a dense factorisation's.
EXPONENTS = np.arange(48, 217) / 72


@dataclass(frozen=True)
class Law:
    """The best fit of the TERMS to some points, for one power of the volume in the work."""

    exponent: float
    # Each point's terms over its time, so that small grids count as much as large ones.
    relative_terms: np.ndarray
    weights: np.ndarray
    # The sum of the squared relative errors.
    squared_misfit: float

    @property
    def spare_points(self) -> int:
        """The number of points beyond those that the weights use up."""
        return len(self.relative_terms) - int(np.count_nonzero(self.weights))

    @property
    def scatter(self) -> float:
        """The typical relative error of one point."""
        return math.sqrt(self.squared_misfit / max(1, self.spare_points))

    def is_clearly_better_than(self, other: "Law") -> bool:
        """Say whether choosing the exponent gains more than it would 1 time in 100 by chance."""
        freedom = self.spare_points - 1
        if freedom < 1:
            return False
        gain = other.squared_misfit - self.squared_misfit
        return bool(gain > t_quantile(0.995, freedom) ** 2 * self.squared_misfit / freedom)


def fit_laws(points: Sequence[Point], exponents: Iterable[float]) -> Iterator[Law]:
    """Fit weights that are not negative, under each of the powers."""
    # It is imported only here, since that takes longer than most tables do.
    from scipy.optimize import nnls

    measured = [(each.volume, each.devices, each.nodes, each.value.value) for each in points]
    volume, devices, nodes, time = np.array(measured, float).T
    for exponent in exponents:
        terms = _terms(volume, devices, nodes, exponent) / time[:, None]
        scale = np.maximum(terms.max(axis=0), 1e-300)
        weights, misfit = nnls(terms / scale, np.ones(len(points)))
        yield Law(exponent, terms, weights / scale, misfit**2)


@dataclass(frozen=True)
class Model:
    """The time of V grid points on p devices.

    time = overhead + work V^exponent / p + traffic (V / p)(1 - 1 / nodes) + latency log2 p
    """

    points: Sequence[Point]
    per_node: int
    law: Law
    # Whether the kernel's own counts of flops give the exponent, and the times agree with them.
    knows_its_exponent: bool = False

    @classmethod
    def fit(cls, points: Sequence[Point]) -> "Model":
        """Fit a series. Work grows as its flops do, or as the volume, unless the times say not."""
        points = _with_nodes(points)
        per_node = math.ceil(max(point.devices / point.nodes for point in points))
        by_flops = _exponent_of_flops(points)
        [expected] = fit_laws(points, [1.0 if by_flops is None else by_flops])
        if len({point.volume for point in points}) > 1 and expected.scatter > LEAST_ERROR:
            best = min(fit_laws(points, EXPONENTS), key=lambda law: law.squared_misfit)
            if best.is_clearly_better_than(expected):
                return cls(points, per_node, best)
        return cls(points, per_node, expected, knows_its_exponent=by_flops is not None)

    @property
    def volumes(self) -> list[float]:
        """The measured volumes, in order."""
        return sorted({point.volume for point in self.points})

    @property
    def counts(self) -> list[int]:
        """The measured device counts, in order."""
        return sorted({point.devices for point in self.points})

    def refit(self, points: Sequence[Point]) -> "Model":
        """Fit other points with the same exponent."""
        [law] = fit_laws(points, [self.law.exponent])
        return replace(self, points=points, law=law)

    def nodes(self, devices: int) -> int:
        """Return how many nodes these devices take."""
        return math.ceil(devices / self.per_node)

    def terms(self, volume: float, devices: int, exponent: float) -> np.ndarray:
        """Return the TERMS of one run under this power, before they are weighted."""
        nodes = np.array([self.nodes(devices)])
        return _terms(np.array([volume], float), np.array([devices]), nodes, exponent)[0]

    def parts(self, volume: float, devices: int) -> np.ndarray:
        """Return the milliseconds of each of the TERMS."""
        return self.terms(volume, devices, self.law.exponent) * self.law.weights

    def time(self, volume: float, devices: int) -> float:
        """Predict a time, which is never better than ideal scaling from the largest count."""
        fitted, most = float(self.parts(volume, devices).sum()), self.counts[-1]
        if devices <= most:
            return fitted
        last = [point for point in self.points if point.devices == most]
        nearest = min(last, key=lambda point: abs(math.log(point.volume / volume)))
        correction = nearest.value.value / self.parts(nearest.volume, most).sum()
        return max(fitted, float(self.parts(volume, most).sum() * correction * most / devices))

    def errors(self, points: Iterable[Point]) -> np.ndarray:
        """Return the logarithms of the predicted times over the measured ones."""
        return np.log([self.time(each.volume, each.devices) / each.value.value for each in points])

    def distance(self, volume: float, devices: int) -> float:
        """Count the doublings beyond what was measured, of the devices or of one's share."""
        shares = [point.volume / point.devices for point in self.points]
        return max(
            doublings_beyond(self.counts, devices), doublings_beyond(shares, volume / devices)
        )


def doublings_beyond(measured: Sequence[float], value: float) -> float:
    """Count the doublings of a value from the nearest end of the measured ones."""
    return max(0, math.log2(value / max(measured)), math.log2(min(measured) / value))


def knows_its_nodes(points: Iterable[Point]) -> bool:
    """Say whether every point has its count of nodes."""
    return all(point.nodes > 0 for point in points)


def _with_nodes(points: Sequence[Point]) -> Sequence[Point]:
    """Where the nodes are unknown, all that a device sends is taken to cross the network."""
    if knows_its_nodes(points):
        return points
    return [replace(point, cells={**point.cells, "nodes": point.devices}) for point in points]


def _terms(
    volume: np.ndarray, devices: np.ndarray, nodes: np.ndarray, exponent: float
) -> np.ndarray:
    return np.column_stack(
        [
            np.ones(len(volume)),
            volume**exponent / devices,
            volume / devices * (1 - 1 / nodes),
            np.log2(devices),
        ]
    )


def missing_measurements(points: Sequence[Point]) -> str | None:
    """Say what would have to be measured before the model can be fitted, if anything."""
    counts, noun = {point.devices for point in points}, points[0].noun
    most, spread = (
        max(counts),
        len({each.devices for each in _with_nodes(points) if each.nodes > 1}),
    )
    if spread == 0:
        return (
            "it ran on one node only, which says nothing of the network, "
            "so measure it on 2 and 4 nodes"
        )
    if spread == 1:
        return (
            "one device count beyond a node cannot test the model, "
            f"so measure {2 * most} {noun} too"
        )
    if len(counts) < _FEWEST_COUNTS or len(points) < _FEWEST_POINTS:
        return (
            f"{counted(len(points), 'point')} are too few, "
            f"so measure {2 * most} {noun} too, or another grid"
        )
    return None


@dataclass(frozen=True)
class BackTest:
    """How well a model foretold the measured counts from the smaller ones."""

    # The logarithmic errors on the largest count, when it is left out.
    errors_on_largest: np.ndarray
    error_of_a_doubling: float
    # It turns that error into a 90% interval.
    multiplier: float

    def margin(self, doublings: float) -> float:
        """Return the logarithm of the factor from a prediction to each end of its interval."""
        return self.multiplier * self.error_of_a_doubling * math.sqrt(1 + doublings)


def back_test(model: Model) -> BackTest:
    """Predict each count beyond one node from the smaller ones.

    The grids of one count all miss together, so each count that is predicted from the smaller
    ones is one trial. Its worst grid stands for it, since the interval must hold for the grid that
    the user asks about.
    """
    points = model.points
    first_beyond = min(point.devices for point in points if point.nodes > 1)
    squares = []
    for below, count in itertools.pairwise(model.counts):
        if below >= first_beyond:
            trial = model.refit([point for point in points if point.devices < count])
            missed = trial.errors(point for point in points if point.devices == count)
            squares.append(np.max(missed**2) / max(1, math.log2(count / below)))
    misfit = np.sum(model.errors(points) ** 2) / max(1, model.law.spare_points)
    error = max(LEAST_ERROR, math.sqrt(max(misfit, np.mean(squares))))
    return BackTest(missed, error, t_quantile(0.95, max(2, len(squares))))


def _exponent_of_flops(points: Sequence[Point]) -> float | None:
    """Return the power of the volume that the kernel's own flops grow by, if it counts them."""
    known = [(each.volume, each.number("model_flops")) for each in points if each.row.model_flops]
    if len({volume for volume, _ in known}) < 2:
        return None
    volumes, flops = np.log(known).T
    return float(np.polyfit(volumes, flops, 1)[0])
