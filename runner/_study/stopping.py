"""When a point has enough repeats. The values are the logarithms of its repeats' times."""

import math
from collections.abc import Sequence

from analysis.records.statistics import mean_of, t_quantile

# A spread from fewer repeats is too often small by luck.
_FEWEST_REPEATS = 6
_MOST_FORESEEN = 100_000


def relative_width(values: Sequence[float]) -> float:
    """Return how far the 95% interval reaches above the mean, as a fraction of it."""
    if len(values) < 2:
        return math.inf
    return math.expm1(mean_of(values).margin())


def repeats_needed(values: Sequence[float], target: float) -> int:
    """Return the count at which this spread would be settled, which may be the present one."""
    count = max(len(values), _FEWEST_REPEATS)
    spread = mean_of(values).error * math.sqrt(len(values)) if len(values) > 1 else 0
    while count < _MOST_FORESEEN and _cautious_width(spread, count) > math.log1p(target):
        count += 1 + count // 50
    return count


def _cautious_width(spread: float, count: int) -> float:
    """Stopping as soon as an interval is narrow picks those that are too narrow by luck.

    The last factor makes up for that. The tests hold the coverage that results.
    """
    return t_quantile(0.975, count - 1) * spread / math.sqrt(count) * (1 + 15 / count)


def repeats_to_add(values: Sequence[float], target: float) -> int:
    """Return the size of the next round, or 0 if the point has settled.

    A round adds a quarter at least, since each waits in the queue. It doubles the count at most,
    since the spread that it is planned by may be off.
    """
    count = len(values)
    if count < _FEWEST_REPEATS:
        return _FEWEST_REPEATS - count
    missing = repeats_needed(values, target) - count
    return missing and min(max(missing, math.ceil(count / 4)), count)
