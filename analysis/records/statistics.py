"""Intervals, ratios and verdicts, from repeats. Every table, `settle` and `tune` take them here.

Repeats are given as logarithms, so a mean is a geometric one and a difference is a ratio.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

# Each repeat's logarithm, by the round that it ran in.
Rounds = Mapping[Any, float]

# The smallest change that matters, unless the user names another.
THRESHOLD = 0.05

# Pairing halves the degrees of freedom, which with fewer repeats costs more than drift does.
_FEWEST_PAIRS = 5
# Pairing leaves out the rounds that one side lacks, so it needs this share of each side's.
_LEAST_PAIRED = 2 / 3
# A trimmed mean leaves out one value in so many, at each end.
_TRIM_ONE_IN = 5
_MOST_REPEATS = 1000


class Interval(NamedTuple):
    """A value with the ends of its confidence interval. What is unknown is NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def has_ends(self) -> bool:
        """Whether the interval is known, and not only the value."""
        return not math.isnan(self.low)

    def times(self, factor: float) -> "Interval":
        """Multiply the value and both ends."""
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def inverse(self) -> "Interval":
        """Return one over the value."""
        return Interval(1 / self.value, 1 / self.high, 1 / self.low)


@functools.lru_cache(4096)
def t_quantile(probability: float, freedom: float) -> float:
    """Return the quantile of Student's t. With no degree of freedom, it is NaN."""
    if not freedom > 0:
        return math.nan
    # It is imported only here, since that takes longer than a table of single runs does.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def _tail(family: int) -> float:
    """By Bonferroni's rule: among many identical points, one would otherwise differ by chance."""
    return 1 - 0.025 / max(1, family)


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error and its degrees of freedom. One repeat has NaN for an error."""

    centre: float
    error: float
    freedom: float
    is_paired: bool = False

    def margin(self, family: int = 1) -> float:
        """Return half the width of the 95% interval, if a `family` of so many hold together."""
        return t_quantile(_tail(family), self.freedom) * self.error

    def around(self, value: float, family: int = 1) -> Interval:
        """Return a value whose logarithm is as uncertain as this."""
        # Two repeats far apart can give a factor that no float holds.
        factor = math.exp(min(self.margin(family), 300))
        return Interval(value, value / factor, value * factor)


def mean_of(values: Sequence[float], trimmed: bool = False) -> Estimate:
    """Return the mean, or that of the middle three fifths with Tukey and McLaughlin's error."""
    cut = len(values) // _TRIM_ONE_IN if trimmed else 0
    middle = sorted(values)[cut : len(values) - cut]
    count = len(middle)
    centre = math.fsum(middle) / count
    if count == 1:
        return Estimate(centre, math.nan, math.nan)
    clipped = [middle[0]] * cut + middle + [middle[-1]] * cut
    level = math.fsum(clipped) / len(clipped)
    squares = math.fsum((value - level) ** 2 for value in clipped)
    return Estimate(centre, math.sqrt(squares / count / (count - 1)), count - 1)


def log_ratio(before: Rounds, after: Rounds) -> Estimate:
    """Estimate after over before: within rounds if they share most, and otherwise by Welch."""
    shared = before.keys() & after.keys()
    if len(shared) >= max(_FEWEST_PAIRS, _LEAST_PAIRED * max(len(before), len(after))):
        changes = [after[key] - before[key] for key in shared]
        return replace(_robust_mean(changes), is_paired=True)
    old, new = (_robust_mean(list(side.values())) for side in (before, after))
    change = difference(old, new)
    if len(before) == len(after) or math.isnan(change.error):
        return change
    # A side that `settle` stopped sooner has a spread that is small by luck, and Welch trusts it.
    return replace(change, freedom=min(old.freedom, new.freedom))


def _robust_mean(values: Sequence[float]) -> Estimate:
    """Take the trimmed mean where slow processes have blown up the plain one's error.

    Choosing by the errors favours one that is small by luck, and the more so the fewer values there
    are. The two factors make up for that: the tests hold the coverage under several kinds of noise.
    """
    plain, trimmed, count = mean_of(values), mean_of(values, trimmed=True), len(values)
    if count >= _TRIM_ONE_IN and trimmed.error < plain.error * (1 - 4 / count):
        return replace(trimmed, error=trimmed.error * (1 + 2 / count))
    return plain


def difference(old: Estimate, new: Estimate) -> Estimate:
    """Subtract two independent estimates, with Welch's degrees of freedom."""
    variance = old.error**2 + new.error**2
    spread = old.error**4 / old.freedom + new.error**4 / new.freedom
    freedom = variance**2 / spread if spread else old.freedom + new.freedom
    return Estimate(new.centre - old.centre, math.sqrt(variance), freedom)


class Verdict(Enum):
    """How a cost compares with another."""

    # The whole interval of their ratio is within the threshold.
    TIES = auto()
    # The interval excludes 1, and the ratio is beyond the threshold.
    BETTER = auto()
    WORSE = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Judgement:
    """The ratio of two costs, and what it comes to."""

    ratio: Interval
    verdict: Verdict
    change: Estimate
    threshold: float
    family: int

    def more_repeats(self, have: int) -> float:
        """Count the further repeats that would give a verdict, or NaN if 1,000 would not."""
        if have < 2:
            # One repeat shows no spread. Three do.
            return 3 - have
        size, least = abs(self.change.centre), math.log1p(self.threshold)
        room = size if size > least else least - size
        spread, sides = self.change.error * math.sqrt(have), 1 if self.change.is_paired else 2
        for count in range(2, _MOST_REPEATS + 1):
            later = Estimate(0, spread / math.sqrt(count), sides * (count - 1))
            if later.margin(self.family) < room:
                return max(1, count - have)
        return math.nan


def judge(
    before: Rounds,
    after: Rounds,
    threshold: float = THRESHOLD,
    family: int = 1,
    is_exact: bool = False,
) -> Judgement:
    """Hold two costs against each other. One run is enough for a cost that `is_exact`."""
    change = log_ratio(before, after)
    if is_exact and math.isnan(change.error):
        change = replace(change, error=0, freedom=1)
    size, margin, least = abs(change.centre), change.margin(family), math.log1p(threshold)
    verdict = Verdict.UNCLEAR
    if size + margin <= least:
        verdict = Verdict.TIES
    elif size > margin and size > least:
        verdict = Verdict.WORSE if change.centre > 0 else Verdict.BETTER
    ratio = change.around(math.exp(change.centre), family)
    return Judgement(ratio, verdict, change, threshold, family)
