"""Keeps a traced pass within bounds. A sampler may run millions of operations in one call.

The profiler has no limit of its own, and takes over six times a trace's memory to write it. So a
trace that has outgrown its bounds is never written: the process ends, with its timing saved.
"""

import os
import threading
import time
from types import TracebackType
from typing import NoReturn, Self

import psutil

from analysis.records.text import size
from runner._measure import heap

# This holds about 150,000 operations on CPU. A GPU's profiler also takes buffers in advance.
_BYTES_ON_CPU, _BYTES_ON_GPUS = 80 * 2**20, 512 * 2**20
# No further call is traced after this long.
_SECONDS_OF_CALLS = 10
# The profiler slows a call of many small operations tenfold.
_SLOWDOWN, _SPARE_SECONDS = 20, 30
_POLL_SECONDS, _SETTLING_SECONDS, _SETTLING_TRIES = 0.05, 0.01, 10


class TraceLimits:
    """Enter it once the profiler has started, and leave it before that stops."""

    def __init__(self, on_gpus: bool, call_seconds: float, call_bytes: float) -> None:
        """An untraced call takes so long, and so much of this process's memory."""
        self._most_bytes = _BYTES_ON_GPUS if on_gpus else _BYTES_ON_CPU
        self._call_bytes = call_bytes
        self._most_seconds = _SLOWDOWN * call_seconds + _SECONDS_OF_CALLS + _SPARE_SECONDS
        self._process = psutil.Process()
        self._has_ended = threading.Event()

    def __enter__(self) -> Self:
        self._start, self._allocated = time.monotonic(), heap.allocated_bytes()
        self.begin_call()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, kind: type | None, error: object, stack: TracebackType | None) -> None:
        self._has_ended.set()

    def begin_call(self) -> None:
        """Leave out what the heap has grown by between two calls."""
        self._resident = self._process.memory_info().rss

    def has_room_after(self, calls: int) -> bool:
        """Say whether one more call may be traced, once the last one's output has been dropped."""
        wanted = self._most_bytes / 2 * calls / (calls + 1)
        # XLA frees a call's buffers a moment after its output is ready.
        for _ in range(_SETTLING_TRIES):
            if (taken := heap.growth_since(self._allocated)) <= wanted:
                return time.monotonic() - self._start < _SECONDS_OF_CALLS
            time.sleep(_SETTLING_SECONDS)
        if taken > self._most_bytes:
            self._cut_short(size(self._most_bytes))
        return False

    def _watch(self) -> None:
        """Look on during a call, whose own buffers cannot be told from the trace."""
        while not self._has_ended.wait(_POLL_SECONDS):
            growth = self._process.memory_info().rss - self._resident
            if growth > self._most_bytes + 2 * self._call_bytes:
                self._cut_short(size(self._most_bytes))
            if time.monotonic() - self._start > self._most_seconds:
                self._cut_short(f"{self._most_seconds:.0f} s")

    def _cut_short(self, limit: str) -> NoReturn:
        print(
            f"The trace was given up after {limit}, since a call has too many operations. "
            "For a trace, make a call shorter.",
            flush=True,
        )
        os._exit(1)
