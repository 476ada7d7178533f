"""A function compiled ahead of time, so that the executable that is analysed is the one that is timed."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from analysis._rows import Row
from runner._measure import heap


@dataclass(frozen=True)
class Program:
    traced: Any
    lowered: jax.stages.Lowered
    compiled: jax.stages.Compiled
    # Milliseconds, by the row's column names.
    stage_times: dict[str, float]

    def figures(self) -> Row:
        """The compiler's own figures, for one device."""
        memory = self.compiled.memory_analysis()
        cost = self.compiled.cost_analysis() or {}
        sizes = ("argument_size", "output_size", "temp_size", "alias_size")
        row = {name: getattr(memory, f"{name}_in_bytes", None) for name in sizes}
        # The CPU compiler does not report its code's size, and a custom call counts as -1.
        row["generated_code"] = getattr(memory, "generated_code_size_in_bytes", None) or None
        for column, key in (("flops", "flops"), ("bytes_accessed", "bytes accessed")):
            row[column] = cost[key] if cost.get(key, -1) >= 0 else None
        return row

    def listings(self) -> dict[str, str]:
        return {
            "Jaxpr": str(self.traced.jaxpr),
            "Lowered code": self.lowered.as_text(),
            "Compiled code": self.compiled.as_text() or "",
        }


def jitted(run: Callable[..., Any], static_argnums: int | Sequence[int] = ()) -> Any:
    """Wrapping a jitted function again would drop its donations."""
    return run if hasattr(run, "trace") and hasattr(run, "lower") else jax.jit(run, static_argnums=static_argnums)


def compile_program(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None, options: dict[str, Any] | None = None
) -> Program:
    marks = [time.perf_counter_ns()]
    traced = function.trace(*args, **kwargs or {})
    marks.append(time.perf_counter_ns())
    lowered = traced.lower()
    marks.append(time.perf_counter_ns())
    compiled = lowered.compile(options)
    marks.append(time.perf_counter_ns())
    times = (np.diff(marks) / 1e6).tolist()
    return Program(
        traced, lowered, compiled, dict(zip(("trace_time", "lower_time", "compile_time"), times, strict=True))
    )


class Inputs:
    """A program's arguments, on their devices, and the same for every call."""

    def __init__(self, function: Any, program: Program, args: Sequence[Any]) -> None:
        described = program.compiled.args_info[0]
        self._tree: Any
        leaves, self._tree = jax.tree.flatten(tuple(_without_static(function, args, len(described))))
        shardings = self._tree.flatten_up_to(tuple(program.compiled.input_shardings[0]))
        # The executable would accept a NumPy array, and copy it inside the clock on every call.
        self.leaves = jax.block_until_ready([_placed(*pair) for pair in zip(leaves, shardings, strict=True)])
        self._donated = [info.donated for info in jax.tree.leaves(described)]
        self._args = jax.tree.unflatten(self._tree, self.leaves)
        self._buffers = _host_buffers(program)

    def fresh(self) -> tuple[Any, ...]:
        """A call deletes what is donated to it, so it gets copies of those."""
        args = self._args
        if any(self._donated):
            leaves = [leaf.copy() if given else leaf for leaf, given in zip(self.leaves, self._donated, strict=True)]
            args = jax.tree.unflatten(self._tree, jax.block_until_ready(leaves))
        if self._buffers:
            heap.make_room(self._buffers)
        return args


def _host_buffers(program: Program) -> list[int]:
    """The sizes that a call on CPU devices allocates, if they are large."""
    figures = program.figures()
    if jax.default_backend() != "cpu" or figures["temp_size"] is None:
        return []
    outputs = jax.tree.leaves(program.compiled.out_info)
    sizes = [math.prod(out.sharding.shard_shape(out.shape)) * out.dtype.itemsize for out in outputs if out.sharding]
    # An output that takes over a donated buffer allocates nothing.
    fresh = [figures["output_size"] - figures["alias_size"]] if figures["alias_size"] else sizes
    return [size for size in (*fresh, figures["temp_size"]) if size >= 2**16] * jax.local_device_count()


def _placed(leaf: Any, sharding: Any) -> jax.Array:
    """An argument that the program does not use has no sharding."""
    if isinstance(leaf, jax.Array) and (sharding is None or leaf.sharding.is_equivalent_to(sharding, leaf.ndim)):
        return leaf
    return jax.device_put(leaf, sharding)


def _without_static(function: Any, args: Sequence[Any], dynamic: int) -> list[Any]:
    """An executable takes no static arguments, and JAX does not say which those were."""
    if len(args) == dynamic:
        return list(args)

    def is_static(position: int) -> bool:
        # A static argument must be hashable, and an array is not.
        try:
            function.trace(*args[:position], np.zeros(()), *args[position + 1 :])
        except Exception as error:
            return "hashable" in str(error) and "static" in str(error)
        return False

    arrays = [any(isinstance(leaf, jax.Array | np.ndarray) for leaf in jax.tree.leaves(arg)) for arg in args]
    if sum(arrays) == dynamic:
        return [arg for arg, array in zip(args, arrays, strict=True) if array]
    return [arg for position, arg in enumerate(args) if arrays[position] or not is_static(position)]
