"""Times a script's steps without waiting for them, which would undo any overlap of host and device.

A step ends when the next one begins and the devices have done all that was started before.
"""

import contextlib
import math
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

import jax
import numpy as np

from analysis.records.identity import Timing
from runner import _machine
from runner._measure import observe, timing
from runner._process.ranks import Ranks
from runner._script.watching import ScriptEnded, Steps, Watcher

# Each batch of steps is longer than all before it, and the last one gives the samples. So a
# loader has time to use up what it fetched in advance.
_FIRST_BATCHES = (1, 3, 10)
# A batch is enough with so many steps and milliseconds. The last pair holds only if its mean is
# close to that of the batch before.
_SLOW, _LONG, _STEADY = (3, 10_000), (10, 3000), (40, 1000)
_CLOSE = 0.05
_FEWEST_STEPS = 10
# Reading the clock takes some 50 µs, so shorter steps are timed several at once.
_SHORTEST_SAMPLE_MS = 5
# Beside busy CPU devices it takes up to a millisecond from the script, with which they share cores.
_SHORTEST_BUSY_SAMPLE_MS = 100
# On CPU the clock's thread shares a core with the programs, and may wake some milliseconds late.
_BLURRED_MS = 15
_IDLE_MS, _IDLE_STEPS = 3000, (3, 100)
_QUICK_SWITCH_SECONDS = 1e-4


def _now() -> float:
    return perf_counter_ns() / 1e6


class Clock:
    """Notes when the devices end their work, from a thread of its own."""

    def __init__(self) -> None:
        self._fences = timing.fences()
        self._waiting: queue.Queue[tuple[list[Any], list[float]]] = queue.Queue()
        # How often its thread has had to wait for the devices.
        self.waits = 0
        threading.Thread(target=self._wait_in_turn, daemon=True).start()

    def note_end(self, moments: list[float]) -> None:
        """Have the millisecond appended at which the devices are done with what they have now."""
        ends = [fence() for fence in self._fences]
        if not self._waiting.unfinished_tasks and all(each.is_ready() for each in ends):
            moments.append(_now())
        else:
            self.waits += 1
            self._waiting.put((ends, moments))

    def note_end_soon(self, moments: list[float]) -> None:
        """Do the same with no delay for the caller. What it starts at once may be awaited too.

        Several busy CPU devices take milliseconds to accept a program, in which a loader would
        have run. So the thread starts their fence.
        """
        self._waiting.put(([self._fences[0]()], moments))

    def _wait_in_turn(self) -> None:
        _machine.unpin_thread()
        while True:
            ends, moments = self._waiting.get()
            # The script meets a program's error by itself.
            with contextlib.suppress(Exception):
                for each in (*ends, *(fence() for fence in self._fences[len(ends) :])):
                    each.block_until_ready()
            moments.append(_now())
            self._waiting.task_done()

    def wait(self) -> None:
        """Return when the devices are idle, and every moment has been noted."""
        jax.block_until_ready([fence() for fence in self._fences])
        self._waiting.join()


@dataclass(frozen=True)
class Batch:
    """Steps that followed each other undisturbed."""

    # The milliseconds of one step, in each run of `stride` steps.
    times: np.ndarray
    stride: int
    # So many of those runs are long enough for the clock's error not to show.
    resolution: int
    has_compiled: bool
    were_cores_busy: bool

    @property
    def steps(self) -> int:
        """The number of its steps."""
        return len(self.times) * self.stride

    def reaches(self, steps: int, milliseconds: float) -> bool:
        """Say whether it is at least so long."""
        return self.steps >= steps and self.times.sum() * self.stride >= milliseconds


class Sampler:
    """All ranks decide from the same gathered times, so they let the same steps pass."""

    def __init__(self, watcher: Watcher, clock: Clock, ranks: Ranks) -> None:
        self._watcher, self._clock, self._ranks = watcher, clock, ranks
        self._shortest_sample_ms = _SHORTEST_SAMPLE_MS
        self.has_ended = False
        # The milliseconds of a step in which no jitted function was running.
        self.idle_time: float | None = None

    def sample(self, asked: Timing) -> Steps[Batch]:
        """Warm up, and return the samples. If the script ends, they are the best that there are."""
        if asked.warmup:
            yield asked.warmup
        if asked.samples and asked.warmup is not None:
            batch = yield from self._time(asked.samples, 1, least=asked.samples)
        else:
            batch = yield from self._until_steady(asked.samples)
        if not self.has_ended:
            yield from self._find_idle_time(batch)
        return batch

    def _until_steady(self, samples: int | None) -> Steps[Batch]:
        earlier = yield from self._time(_FIRST_BATCHES[0], 1, least=_FEWEST_STEPS)
        while True:
            count = next((n for n in _FIRST_BATCHES if n > earlier.steps), 2 * earlier.steps)
            if samples and earlier.steps > 1 and (count > samples or earlier.reaches(*_LONG)):
                return (yield from self._time(samples, 1, least=samples))
            wanted = math.ceil(self._shortest_sample_ms / earlier.times.mean())
            stride = max(1, min(wanted, count // _FEWEST_STEPS))
            is_usable = not samples and earlier.steps >= _FEWEST_STEPS
            # A script that ends early may never come to the idle time after its samples.
            if is_usable and self.idle_time is None:
                yield from self._find_idle_time(earlier)
            if self.has_ended:
                return earlier
            batch = yield from self._time(count, stride, least=0 if is_usable else math.inf)
            if self.has_ended:
                return max(earlier, batch, key=lambda each: each.steps)
            if not samples and _is_enough(batch, earlier):
                return batch
            earlier = batch

    def _time(self, steps: int, stride: int, least: float) -> Steps[Batch]:
        """Time so many steps. The script may end once there are `least` of them."""
        moments: list[float] = []
        self._meet()
        compiled, were_cores_busy = timing.compilations(), observe.watch_cores(self._ranks)
        self._clock.note_end(moments)
        waits = self._clock.waits
        for done in range(0, steps, stride):
            if not (yield from self._passes(stride, may_end=done >= least)):
                break
            self._clock.note_end(moments)
        self._clock.wait()
        since_the_start = (np.array(moments) - moments[0]).tolist()
        own = [since_the_start, timing.compilations() != compiled, self._clock.waits != waits]
        ends, has_compiled, has_waited = zip(*self._ranks.gather(own), strict=True)
        # The ranks do not meet between steps, so a step has ended when it has on the last of them.
        runs = np.diff(np.max(ends, axis=0))
        resolution = 1
        if len(runs) and any(has_waited) and jax.default_backend() == "cpu":
            resolution = math.ceil(_BLURRED_MS / runs.mean())
            self._shortest_sample_ms = _SHORTEST_BUSY_SAMPLE_MS
        return Batch(runs / stride, stride, resolution, any(has_compiled), were_cores_busy())

    def _passes(self, steps: int, may_end: bool = True) -> Steps[bool]:
        try:
            yield steps
        except ScriptEnded:
            if not may_end:
                raise
            self.has_ended = True
        return not self.has_ended

    def _meet(self) -> None:
        self._clock.wait()
        self._ranks.barrier()

    def _find_idle_time(self, timed: Batch) -> Steps[None]:
        """Note when each call begins and ends, in further steps, since that has a cost."""
        fewest, most = _IDLE_STEPS
        wanted = max(fewest, min(most, timed.steps, int(_IDLE_MS / timed.times.mean())))
        starts: list[float] = []
        ends: list[float] = []
        self._meet()
        self._clock.note_end(ends)
        steps, whole = 0, []
        with self._noting_calls(starts, ends):
            while steps < wanted and (yield from self._passes(1)):
                steps, whole = steps + 1, [*starts, _now()]
            self._clock.wait()
        if steps == wanted or (steps and self.idle_time is None):
            gaps = np.subtract(whole, ends[: len(whole)]).clip(min=0)
            # The rank that has waited longest for its input has made the others wait for it.
            self.idle_time = max(self._ranks.gather(float(gaps.sum() / steps)))

    @contextlib.contextmanager
    def _noting_calls(self, starts: list[float], ends: list[float]) -> Iterator[None]:
        interval = sys.getswitchinterval()

        def noting(function: Any, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
            starts.append(_now())
            try:
                return run(*args, **kwargs)
            finally:
                self._clock.note_end_soon(ends)

        # Beside a loader in Python, the clock's thread would wait 5 ms for its turn, both in Python
        # and in the system.
        sys.setswitchinterval(_QUICK_SWITCH_SECONDS)
        try:
            with self._watcher.calling_through(noting), _machine.letting_other_threads_finish():
                yield
        finally:
            sys.setswitchinterval(interval)


def _is_enough(batch: Batch, earlier: Batch) -> bool:
    # An evaluation may compile when its turn first comes.
    if batch.has_compiled and not earlier.has_compiled:
        return False
    is_steady = abs(batch.times.mean() / earlier.times.mean() - 1) <= _CLOSE
    return batch.reaches(*_SLOW) or batch.reaches(*_LONG) or (is_steady and batch.reaches(*_STEADY))
