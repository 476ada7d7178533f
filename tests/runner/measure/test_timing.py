"""The timing core's decisions, on a fake clock."""

import itertools

import numpy as np
import pytest

from analysis.records.identity import Timing
from runner._measure import timing
from runner._process.ranks import Ranks


@pytest.fixture
def sampled(monkeypatch):
    """Samples a call whose durations, in ms, are given. Making its inputs takes a fake hour."""

    def sample(durations, **counts):
        now = [0]

        def advance(ms):
            now[0] += round(ms * 1e6)
            return ()

        monkeypatch.setattr(timing, "perf_counter_ns", lambda: now[0])
        # The work is only done once it is waited for, as with JAX's asynchronous dispatch.
        return timing.sample(
            lambda: next(durations), lambda: advance(3.6e6), advance, Ranks(), Timing(**counts)
        )[0]

    return sample


def test_fixed_counts_are_exact_and_warm_up_is_no_sample(sampled):
    assert list(sampled(itertools.count(1), samples=4, warmup=2)) == [3, 4, 5, 6]
    assert list(sampled(itertools.count(1), samples=1, warmup=0)) == [1]


def test_steady_call_stops_at_ten_samples(sampled):
    assert list(sampled(itertools.chain([500, 90], itertools.repeat(20)))) == [20] * 10


def test_unsteady_call_is_sampled_until_the_budget_is_spent(sampled):
    assert 1000 <= sampled(itertools.cycle([5, 15])).sum() < 1030


def test_sample_count_is_bounded_at_both_ends(sampled):
    assert len(sampled(itertools.cycle([0.01, 0.03]))) == 300
    assert len(sampled(itertools.repeat(60_000))) == 3


def test_a_sample_is_the_slowest_ranks_time():
    found = timing.statistics(np.array([[1.0, 8.0, 3.0], [2.0, 5.0, 2.0]]))
    assert found.known_cells() == {
        "min_time": 2,
        "max_time": 8,
        "mean_time": 4.333333,
        "std_time": 2.624669,
        "last_time": 3,
        "median_time": 3,
        "rank_spread": 1,
        "samples": 3,
        "warnings": "noisy",
    }


def test_one_slow_sample_is_not_noise_but_a_wide_spread_is():
    assert timing.statistics(np.array([[10.0] * 9 + [100.0]])).warnings == ""
    assert timing.statistics(np.array([[8.0, 12.0] * 5])).warnings == "noisy"
