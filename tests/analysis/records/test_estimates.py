"""Seeded simulations of the intervals, where the truth is known."""

import itertools
import math

import numpy as np
import pytest
from landscapes import NOISES

from analysis.records.statistics import log_ratio, mean_of, t_quantile
from runner._study.stopping import relative_width, repeats_to_add

TRIALS = 3000


def holds_zero(estimate):
    return abs(estimate.centre) <= t_quantile(0.975, estimate.freedom) * estimate.error


def settled_rivals(noise, scatter, rng):
    """The repeats of two points whose true logarithm is 0, from three on as `settle` adds them."""
    rivals = [list(scatter * NOISES[noise](rng, 3)) for _ in range(2)]
    while any(counts := [repeats_to_add(values, 0.05) for values in rivals]):
        for values in itertools.compress(rivals, counts):
            values += list(scatter * NOISES[noise](rng, max(counts)))
    return rivals


@pytest.mark.parametrize("scatter", [0.02, 0.04, 0.07])
@pytest.mark.parametrize("noise", NOISES)
def test_stopping_early_keeps_the_coverage(noise, scatter):
    rng = np.random.default_rng(0)
    pairs = [settled_rivals(noise, scatter, rng) for _ in range(2 * TRIALS)]
    points = list(itertools.chain(*pairs))
    assert max(map(relative_width, points)) <= 0.05
    ratios = (log_ratio(*(dict(enumerate(side)) for side in pair)) for pair in pairs)
    assert np.mean(list(map(holds_zero, ratios))) >= 0.93
    # Rare slow processes move a point's own mean, and no interval knows of one before it comes.
    if noise != "slow processes":
        assert np.mean([holds_zero(mean_of(values)) for values in points]) >= 0.93


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize("repeats", [3, 5, 8, 15, 40])
@pytest.mark.parametrize("noise", NOISES)
def test_choosing_the_robust_estimate_keeps_the_coverage(noise, repeats, is_paired):
    rng = np.random.default_rng(2)
    starts = 0, 0 if is_paired else repeats
    pairs = (
        [dict(enumerate(NOISES[noise](rng, repeats), start)) for start in starts]
        for _ in range(TRIALS)
    )
    assert np.mean([holds_zero(log_ratio(*pair)) for pair in pairs]) >= 0.93


def test_slow_processes_cost_the_plain_mean_far_more_power():
    rng = np.random.default_rng(3)
    ours, plain = [], []
    for _ in range(500):
        before, after = (shift + 0.05 * NOISES["slow processes"](rng, 30) for shift in (0, 0.08))
        ours.append(not holds_zero(log_ratio(dict(enumerate(before)), dict(enumerate(after)))))
        plain.append(not holds_zero(mean_of(list(after - before))))
    assert np.mean(ours) > np.mean(plain) + 0.1


def test_drift_between_rounds_cancels_in_a_ratio():
    drift = np.random.default_rng(4).normal(0, 0.5, 8)
    change = log_ratio(dict(enumerate(drift)), dict(enumerate(drift + math.log(1.1))))
    assert (math.exp(change.centre), change.error) == pytest.approx((1.1, 0))
