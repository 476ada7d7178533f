"""A guess at every setting's cost from the few that were run: a Gaussian process.

A cost is a logarithm, so keys that multiply the time add up. It is taken for the sum of a part for
each key, a part for the keys together, the setting's own part, its round's drift, and noise.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner._plan.search_spaces import Setting

# The variances that are tried, against that of the keys' own parts.
_TOGETHER, _OWN, _NOISE = (0.1, 1.0), (0.005, 0.1, 2.0), (0.003, 0.02, 0.1, 0.5)
# The drift's variance against the noise's, and that of the costs' unknown level.
_DRIFT, _LEVEL = 0.5, 10.0
# Two values of a numeric key are alike while they are within about this share of its values.
_REACH = 0.45
# A fit takes the cube of this in time. Beyond it, the slowest observations are left out.
_MOST_OBSERVATIONS = 600


@dataclass(frozen=True)
class Observation:
    """One job's cost."""

    setting: Setting
    round: int
    cost: float


class Model:
    """It is fitted as it is made."""

    def __init__(
        self, observations: Sequence[Observation], places: Sequence[Sequence[float] | None]
    ) -> None:
        observations = sorted(observations, key=lambda each: each.cost)[:_MOST_OBSERVATIONS]
        self._places = [None if each is None else np.array(each) for each in places]
        self._seen = np.array([each.setting for each in observations])
        costs = np.array([each.cost for each in observations])
        self._level = costs.mean()
        costs -= self._level
        rounds = np.array([each.round for each in observations])
        scatter = np.eye(len(costs)) + _DRIFT * np.equal.outer(rounds, rounds)
        parts = self._likeness(self._seen, self._seen)

        def covariance(together: float, own: float, noise: float) -> np.ndarray:
            return np.tensordot([1, together, own], parts, 1) + _LEVEL + noise * scatter

        together, own, self._noise = min(
            itertools.product(_TOGETHER, _OWN, _NOISE),
            key=lambda variances: _misfit(covariance(*variances), costs),
        )
        self._variances = [1, together, own]
        fitted = covariance(together, own, self._noise)
        self._inverse = np.linalg.inv(fitted + np.diag(_doubt_of_slow_jobs(fitted, costs)))
        self._weights = self._inverse @ costs
        self._scale = costs @ self._weights / len(costs)

    def _likeness(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return how alike each pair is: key by key, in all keys together, and as a whole."""
        apart = np.zeros((len(some), len(others)))
        together, is_same = apart + 1, apart + 1
        for key, places in enumerate(self._places):
            alike = equal = np.equal.outer(some[:, key], others[:, key]).astype(float)
            if places is not None:
                distance = np.subtract.outer(places[some[:, key]], places[others[:, key]])
                alike = 0.2 * equal + 0.8 * np.exp(-((distance / _REACH) ** 2))
            apart += alike / len(self._places)
            together *= 0.5 + 0.5 * alike
            is_same *= equal
        return np.array([apart, together, is_same])

    def _covariance(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.tensordot(self._variances, self._likeness(some, others), 1) + _LEVEL

    def costs(self, settings: Sequence[Setting]) -> np.ndarray:
        """Return the likeliest cost of each."""
        return self._level + self._covariance(np.array(settings), self._seen) @ self._weights

    def most_promising(self, settings: Sequence[Setting]) -> list[Setting]:
        """Order them by how low they may turn out, given that those before will be run."""
        points = np.array(settings)
        shared = self._covariance(points, self._seen)
        doubt = self._covariance(points, points) - shared @ self._inverse @ shared.T
        costs, order = self.costs(settings), []
        for _ in settings:
            choice = int(np.argmin(costs - np.sqrt(self._scale * doubt.diagonal().clip(0))))
            order.append(settings[choice])
            costs[choice] = np.inf
            doubt -= np.outer(doubt[choice], doubt[choice]) / (doubt[choice, choice] + self._noise)
        return order


def _misfit(covariance: np.ndarray, costs: np.ndarray) -> float:
    """Return twice the negative log-likelihood at the best overall scale, less a constant."""
    squares = costs @ np.linalg.solve(covariance, costs)
    return len(costs) * np.log(squares + 1e-12) + np.linalg.slogdet(covariance)[1]


def _doubt_of_slow_jobs(covariance: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return more variance for jobs far above what the others predict. None is fast by mishap."""
    inverse = np.linalg.inv(covariance)
    surprise = inverse @ costs / np.sqrt(inverse.diagonal())
    usual = 1.48 * np.median(np.abs(surprise)) + 1e-9
    return np.clip((surprise.clip(0) / (2 * usual)) ** 2 - 1, 0, 100) / inverse.diagonal()
