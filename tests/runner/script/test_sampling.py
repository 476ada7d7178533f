"""What the sampler reads from a simulated script, whose true times are known."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

from analysis.records.identity import Timing
from runner._measure.timing import statistics_of_steps
from runner._process.ranks import Ranks
from runner._script.sampling import Sampler

# What it has cost a real script on one core, in ms.
COST_OF_A_WAIT = 0.7


class SimulatedClock:
    """A reading delays the script if it finds the devices busy."""

    def __init__(self, are_busy):
        self.now, self.waits, self._are_busy = 0.0, 0, are_busy

    def note_end(self, moments):
        if self._are_busy():
            self.waits += 1
            self.now += COST_OF_A_WAIT
        moments.append(self.now)

    def wait(self):
        pass


def sampled(step_time, are_busy):
    clock = SimulatedClock(are_busy)
    watcher = SimpleNamespace(calling_through=lambda _: contextlib.nullcontext())
    job = Sampler(watcher, clock, Ranks(devices=[])).sample(Timing())
    try:
        while True:
            steps = next(job)
            clock.now += steps * step_time
    except StopIteration as end:
        batch = end.value
    return statistics_of_steps(batch.times, batch.stride, batch.resolution)


@pytest.mark.parametrize("step_time", [0.2, 2, 8, 20, 80])
@pytest.mark.parametrize("busy_share", [0.3, 1])
def test_reading_the_clock_beside_busy_cpu_devices_adds_under_two_percent(step_time, busy_share):
    for rng in map(np.random.default_rng, range(20)):
        row = sampled(step_time, lambda rng=rng: rng.random() < busy_share)
        assert row.median_time == pytest.approx(step_time, rel=0.02)


def test_steps_that_the_script_waits_for_are_timed_one_by_one():
    assert sampled(8, lambda: False).p99_time == 8


def test_median_of_steps_pays_for_a_loader_that_stalls_in_bursts():
    row = statistics_of_steps(np.tile([20.0, 20, 20, 140], 30), 1, 1)
    assert (row.median_time, row.min_time, row.p99_time, row.warnings) == (50, 20, 140, "")


def test_median_of_steps_leaves_out_one_long_pause_and_the_mean_does_not():
    row = statistics_of_steps(np.array([20.0] * 59 + [1220]), 1, 1)
    assert (row.median_time, row.mean_time, row.p99_time) == (20, 40, None)


def test_samples_that_hold_several_steps_have_no_percentile_of_single_steps():
    times = np.tile([0.5, 1.5], 200)
    assert statistics_of_steps(times, 4, 1).p99_time is None
    blurred = statistics_of_steps(times, 1, 2)
    assert (blurred.p99_time, blurred.min_time, blurred.samples) == (None, 1, 400)
