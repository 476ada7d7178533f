"""Repeats a short collective or probe inside one program, so that its time is not JAX's dispatch.

Calls in flight do not remove that floor. Only the loop is timed and traced: the row's sizes, counts
and compile times stay those of the single program, so that they are alike along a curve.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from analysis.records.identity import Timing
from kernels import Workload
from runner._inspect import hlo
from runner._inspect.work import keeps_every_iteration
from runner._measure import timing
from runner._measure.calls import Calls
from runner._measure.program import Program
from runner._process.ranks import Ranks

# A call should last this many dispatches, which are then 2% of its time.
_DISPATCHES = 50
_MOST_LOOPS = 1024
_TRIAL = Timing(samples=3, warmup=1)


def loops_wanted(call_time: float, dispatch_time: float, loops: int = 1) -> int:
    """Return the iterations that make a call long enough, given the time of one with so many.

    They are a power of two, so that the repeats of a point mostly agree on them.
    """
    enough = _DISPATCHES * dispatch_time
    iteration = max((call_time - dispatch_time) / loops, enough / _MOST_LOOPS)
    needed = (enough - dispatch_time) / iteration
    return max(loops, min(_MOST_LOOPS, 2 ** max(0, math.ceil(math.log2(needed)))))


def loop_if_short(workload: Workload, single: Calls, dispatch_time: float, ranks: Ranks) -> Calls:
    """Return the calls to time: the given ones, or those of a loop that is shown to be sound."""

    def wanted_after(calls: Calls) -> int:
        inputs, wait = calls.inputs, jax.block_until_ready
        trial = timing.sample(calls.call, inputs.fresh, wait, ranks, _TRIAL, inputs.take)
        return loops_wanted(float(trial.max(axis=0).min()), dispatch_time, calls.inner_loops)

    loops = wanted_after(single)
    if loops == 1:
        return single
    looped = _checked_loop(workload, single, loops, ranks)
    # A call that is nearly all dispatch says little of its work, so the first guess may be short.
    if looped and (more := wanted_after(looped)) > 2 * loops:
        del looped
        looped = _checked_loop(workload, single, more, ranks)
    return looped or single


def _checked_loop(workload: Workload, single: Calls, loops: int, ranks: Ranks) -> Calls | None:
    assert single.program is not None
    donated = donated_argument(single.program)
    expected = _one_by_one(single, donated, loops)
    state = [leaf.copy() for leaf in single.inputs.leaves]
    if donated is None:
        state.append(jnp.zeros_like(expected))
    run = loop_of(workload.run, donated, loops)
    looped = Calls.prepare(
        Workload(run, args=(tuple(state),), next_args=lambda _, state: (state,), inner_loops=loops)
    )
    output = looped.call(*looped.inputs.fresh())
    is_right = _agree(output[-1 if donated is None else donated], expected)
    looped.inputs.take(output)
    if all(ranks.gather(is_right and _is_whole(single, looped))):
        return looped
    print("The compiler did not keep the loop as it was written, so single calls are timed.")
    return None


def donated_argument(program: Program) -> int | None:
    """Return the position of the argument whose place the result takes, if there is one."""
    described = jax.tree.leaves(program.compiled.args_info)
    return next((position for position, each in enumerate(described) if each.donated), None)


def loop_of(run: Callable[..., Any], donated: int | None, loops: int) -> Any:
    """Return a function from a state to the next, which copies and allocates nothing.

    The state is the arguments, and after them a place for the result unless it takes one's place.
    """

    def iterate(_: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
        # Otherwise the compiler sees that the arguments never change, and works on them only once.
        state = jax.lax.optimization_barrier(state)
        if donated is None:
            return (*state[:-1], run(*state[:-1]))
        return (*state[:donated], run(*state), *state[donated + 1 :])

    def loop(state: tuple[Any, ...]) -> tuple[Any, ...]:
        return jax.lax.fori_loop(0, loops, iterate, state)

    return jax.jit(loop, donate_argnums=0)


def _one_by_one(calls: Calls, donated: int | None, loops: int) -> jax.Array:
    """Return what the loop must give, from calls of the program whose result was checked."""
    args = list(calls.inputs.fresh())
    if donated is None:
        return calls.call(*args)
    for _ in range(loops):
        args[donated] = jax.block_until_ready(calls.call(*args))
    return args[donated]


def _agree(found: jax.Array, expected: jax.Array) -> bool:
    """Compare loosely, since a compiler may round in other places in a loop."""
    tolerance = math.sqrt(jnp.finfo(expected.dtype).eps)

    def is_close(got: Any, wanted: Any) -> Any:
        return abs(got - wanted).max() <= tolerance * abs(wanted).max()

    if jax.default_backend() != "cpu":
        return bool(jax.jit(is_close)(found, expected))
    # On CPU the arrays are small, and NumPy is done before XLA would have compiled.
    pairs = zip(found.addressable_shards, expected.addressable_shards, strict=True)
    return all(is_close(np.asarray(got.data), np.asarray(wanted.data)) for got, wanted in pairs)


def _is_whole(single: Calls, looped: Calls) -> bool:
    try:
        once, loop = (hlo.parse(each.compiled_texts()[""]) for each in (single, looped))
        return keeps_every_iteration(once, loop, looped.inner_loops)
    except hlo.Unreadable:
        return False
