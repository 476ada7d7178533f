"""The state that one call hands to the next: it must stay finite, and may change the work."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from analysis.records.flags import Flag, flags_cell
from analysis.records.schema import Row
from kernels import Workload
from runner._inspect.work import work_follows_the_data
from runner._measure import timing
from runner._measure.calls import Calls
from runner._measure.held_arrays import arrays_in, closed_over
from runner._measure.ranks import Ranks

# What is not finite in each array of a state, by the array's place.
Flaws = Mapping[str, frozenset[str]]

# A NumPy array that a host function closes over and that is larger than this is a data set.
_LARGEST_STATE_ON_THE_HOST = 2**28
_MOST_REPLAYS, _REPLAY_MS = 5, 1000
# The first step must differ from the timed ones by this factor, and by so many dispatches.
_FACTOR, _DISPATCHES = 1.5, 10


def flaws_of_state(workload: Workload, calls: Calls, output: Any = None) -> Flaws:
    """Examine this rank's part of all that can change from call to call."""
    arrays = dict(arrays_in(calls.inputs.carried, "args")) if workload.next_args else {}
    if not workload.jit:
        for place, array in closed_over(workload.run).items():
            if isinstance(array, jax.Array) or array.nbytes <= _LARGEST_STATE_ON_THE_HOST:
                arrays[place] = array
        if not workload.next_args:
            arrays |= arrays_in(output, "output")
    # A device's own part cannot be worked on under a mesh.
    with jax.set_mesh(None):
        return {place: _flaws(array) for place, array in arrays.items()}


def _flaws(array: Any) -> frozenset[str]:
    if not jnp.issubdtype(getattr(array, "dtype", float), jnp.inexact):
        return frozenset()
    if not isinstance(array, jax.Array):
        parts, library = [array], np
    elif array.is_deleted():
        return frozenset()
    else:
        parts = [shard.data for shard in array.addressable_shards]
        # On CPU, NumPy sees the data without a copy, and compiles nothing.
        library = np if jax.default_backend() == "cpu" else jnp
    tests = {"NaN": library.isnan, "infinite": library.isinf}
    return frozenset(
        name for name, test in tests.items() if any(test(part).any() for part in parts)
    )


def new_flaw(before: Flaws, after: Flaws, ranks: Ranks) -> str | None:
    """Say what has stopped being finite on any rank. A mask may be infinite from the start."""
    found = (
        f"{place} became {min(flaws - before[place])}"
        for place, flaws in after.items()
        if place in before and flaws - before[place]
    )
    return next(filter(None, ranks.gather(next(found, None))), None)


def may_change_the_work(workload: Workload, calls: Calls) -> bool:
    """Say whether the carried state could decide how much a call does."""
    if not workload.next_args:
        return False
    return not calls.program or work_follows_the_data(calls.compiled_texts()[""])


def replay_first_step(calls: Calls, ranks: Ranks) -> tuple[float, Any]:
    """Return the least milliseconds that the first call takes when it is warm, and its output.

    The inputs must have been told to `remember` before that call, and not have taken its output.
    """
    times: list[float] = []
    output = None
    while len(times) < _MOST_REPLAYS and sum(times) < _REPLAY_MS:
        del output
        calls.inputs.rewind()
        args = calls.inputs.fresh()
        ranks.barrier()
        milliseconds, output = timing.time_call(calls.call, args, calls.wait)
        times.append(max(ranks.gather(milliseconds)))
    return min(times), output


def judge_work(first_step: float, samples: np.ndarray, dispatch_time: float) -> Row:
    """Flag a job whose timed calls did other work than its first. All are times of whole calls."""
    low, middle = np.percentile(samples, [10, 50])
    floor = _DISPATCHES * dispatch_time
    # The first step's time is a minimum, so only the fastest samples can show that the work grew.
    if first_step > _FACTOR * middle + floor or low > _FACTOR * first_step + floor:
        return Row(
            warnings=flags_cell({Flag.WORK_CHANGES: True}), first_call_time=round(first_step, 6)
        )
    return Row()
