"""How far a model can be trusted on a grid of a size that was not measured."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from analysis._predict.model import EXPONENTS, LEAST_ERROR, TERMS, Model, doublings_beyond, fit_laws

# With less of the time than this in the terms that grow with the grid, growth is lost in the noise.
_LEAST_GROWING_SHARE = 0.5
# Unless the times show more, work is taken to grow no faster than that of all pairs.
_ALL_PAIRS = 2.0
# So many standard errors make a 90% interval, when the error itself rests on a few points.
_MULTIPLIER = 2.0


def is_latency_bound(model: Model) -> bool:
    """Say whether every measured time is mostly made of what does not grow with the grid."""
    growing = [TERMS.index("work"), TERMS.index("traffic")]
    parts = model.law.relative_terms * model.law.weights
    return bool(parts[:, growing].sum(axis=1).max() < _LEAST_GROWING_SHARE)


@dataclass(frozen=True)
class SizeTest:
    """How well a model foretold the largest grid from the smaller ones."""

    # The median of its logarithmic errors there.
    error: float
    doublings: float

    @property
    def error_of_a_doubling(self) -> float:
        """A wrong law misses by more with each doubling, and does not average out as luck does."""
        return abs(self.error) / max(1, self.doublings)


def back_test_in_size(model: Model) -> SizeTest | None:
    """Predict the largest grid from the others. With one grid there is no test."""
    volumes = model.volumes
    smaller = [point for point in model.points if point.volume < volumes[-1]]
    if len(smaller) < 2:
        return None
    errors = model.refit(smaller).errors(
        each for each in model.points if each.volume == volumes[-1]
    )
    return SizeTest(float(np.median(errors)), math.log2(volumes[-1] / volumes[-2]))


def size_margins(
    model: Model, test: SizeTest | None, volume: float, devices: int
) -> tuple[float, float]:
    """Return the logarithms of the factors by which the time may be lower and higher."""
    fitted = model.parts(volume, devices).sum()
    times = [fitted, *_plausible_times(model, volume, devices)]
    drift = (
        _MULTIPLIER * test.error_of_a_doubling * doublings_beyond(model.volumes, volume)
        if test
        else 0
    )
    # A fit may explain all by terms that vanish here, which no real call does.
    lowest = max(min(times), fitted / 1000)
    below, above = math.log(fitted / lowest), math.log(max(times) / fitted)
    return math.hypot(below, drift), math.hypot(above, drift)


def _plausible_times(model: Model, volume: float, devices: int) -> Iterator[float]:
    """Yield the extreme predictions of all models that fit the points about as well as the best.

    Small grids hardly show the term that rules large ones, so such models can disagree widely.
    """
    fitted = model.law
    allowed = fitted.squared_misfit + (_MULTIPLIER * max(LEAST_ERROR, fitted.scatter)) ** 2
    exponents = [fitted.exponent]
    if len(model.volumes) == 1:
        exponents.append(_ALL_PAIRS)
    elif not model.knows_its_exponent:
        exponents += [each for each in EXPONENTS if each <= max(_ALL_PAIRS, fitted.exponent + 0.5)]
    for law in fit_laws(model.points, exponents):
        if law.squared_misfit <= allowed:
            scale = np.maximum(law.relative_terms.max(axis=0), 1e-300)
            target = model.terms(volume, devices, law.exponent) / scale
            for weights in _extreme_weights(law.relative_terms / scale, target, allowed):
                yield float(target @ weights)


def _extreme_weights(terms: np.ndarray, target: np.ndarray, allowed: float) -> Iterator[np.ndarray]:
    """Yield weights among which are those of the lowest and the highest `target @ weights`.

    The weights whose squared misfit is allowed fill an ellipsoid, cut off where one is negative.
    So an extreme lies on the ellipsoid of some of the terms, with the others at 0.
    """
    for is_used in map(np.array, itertools.product([False, True], repeat=len(target))):
        used = terms[:, is_used]
        if not is_used.any() or np.linalg.matrix_rank(used, 1e-6) < is_used.sum():
            continue
        inverse = np.linalg.pinv(used)
        best = inverse.sum(axis=1)
        slack = allowed - np.sum((used @ best - 1) ** 2)
        direction = inverse @ inverse.T @ target[is_used]
        gain = target[is_used] @ direction
        for sign in (-1, 1) if slack >= 0 and gain > 0 else ():
            weights = np.zeros(len(target))
            weights[is_used] = best + sign * math.sqrt(slack / gain) * direction
            if weights.min() >= 0:
                yield weights
