"""The memory that a call really takes, on the fullest device."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import psutil

from analysis.records.schema import Row
from runner._inspect.buffers import constant_bytes
from runner._measure import timing
from runner._measure.calls import Calls
from runner._measure.held_arrays import arrays_in
from runner._process import heap
from runner._process.ranks import Ranks

_SETTLING_SECONDS = 0.005


def allocators_peak(calls: Calls) -> int | None:
    """Return the most that a GPU has held so far. A CPU's allocator does not say."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    peaks = [each["peak_bytes_in_use"] for each in stats if "peak_bytes_in_use" in each]
    if not peaks:
        return None
    # What is written into a program is loaded with its code, outside the allocator.
    return max(peaks) + (constant_bytes(calls.program.text) if calls.program else 0)


def bytes_on_a_device(arrays: Iterable[Any]) -> int:
    """Return what the fullest device holds of these. CPU devices share the NumPy arrays."""
    held: Counter[object] = Counter()
    shared = 0
    for array in {id(each): each for each in arrays}.values():
        if isinstance(array, jax.Array):
            for shard in array.addressable_shards:
                held[shard.device] += shard.data.nbytes
        elif isinstance(array, np.ndarray) and jax.default_backend() == "cpu":
            shared += array.nbytes
    return max(held.values(), default=0) + shared // jax.local_device_count()


def peak_on_cpu(calls: Calls, ranks: Ranks) -> int | None:
    """Make one more call, and add the pages that it touches to its arguments.

    The heap gives no page back by itself, so what it has grown by afterwards is the call's peak.
    """
    args = calls.inputs.fresh()
    held = bytes_on_a_device(array for _, array in arrays_in(args, ""))
    before = _resident_bytes_at_rest()
    ranks.barrier()
    _, output = timing.time_call(calls.call, args, calls.wait)
    after = _own_resident_bytes()
    calls.inputs.take(output)
    if before is None:
        return None
    return held + max(0, after - before) // jax.local_device_count()


def _resident_bytes_at_rest() -> int | None:
    """Release free pages until no more come: XLA frees buffers after the output is ready."""
    previous = math.inf
    while True:
        time.sleep(_SETTLING_SECONDS)
        if not heap.release_free_pages():
            return None
        resident = _own_resident_bytes()
        if resident >= previous:
            return resident
        previous = resident


def _own_resident_bytes() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def fullest(peak: int | None, ranks: Ranks) -> Row:
    """Return the greatest of the ranks' peaks, if each of them knows its own."""
    peaks = ranks.gather(peak)
    return Row(peak_memory=max(peaks) if all(peaks) else None)
