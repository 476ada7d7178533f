"""A function compiled ahead of time, so that the analysed executable is the timed one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from analysis.records.schema import Row
from runner._inspect.buffers import constant_bytes
from runner._inspect.lowered import hoisted_bytes, lowered_text
from runner._unstable import library_jit

# The titles of a program's listings.
JAXPR, LOWERED, COMPILED = "Jaxpr", "Lowered code", "Compiled code"


@dataclass(frozen=True)
class Program:
    """Each step from a function to its executable, and the milliseconds that the step took."""

    # Where a library traces and lowers in one step, this and its time are None.
    traced: Any
    lowered: jax.stages.Lowered
    compiled: jax.stages.Compiled
    trace_time: float | None
    lower_time: float
    compile_time: float
    # What a library that has jitted the function makes of the executable.
    wrapper: Any = None

    @cached_property
    def text(self) -> str:
        """The compiled code."""
        return self.compiled.as_text() or ""

    def executables_args(self, args: Sequence[Any]) -> Sequence[Any]:
        """Return the executable's arguments for those of the function."""
        return library_jit.executables_args(self.wrapper, args) if self.wrapper else args

    def functions_output(self, args: Sequence[Any], output: Any) -> Any:
        """Return the function's output for that of the executable."""
        return library_jit.functions_output(self.wrapper, args, output) if self.wrapper else output

    def figures(self, inner_loops: int = 1) -> Row:
        """Return the compiler's own figures, for one device."""
        # The compiler counts a loop's body once, unless it has unrolled it.
        costs = {} if inner_loops > 1 else self.compiled.cost_analysis() or {}
        # A custom call counts as -1.
        known = {name: cost for name, cost in costs.items() if cost >= 0}
        row = Row(flops=known.get("flops"), bytes_accessed=known.get("bytes accessed"))
        memory = self.compiled.memory_analysis()
        if memory is None:
            return row
        # A newer JAX passes constants as hidden arguments, where an older one writes them in.
        hoisted = min(hoisted_bytes(self.lowered), memory.argument_size_in_bytes)
        return row | Row(
            argument_size=memory.argument_size_in_bytes - hoisted,
            constant_size=hoisted + constant_bytes(self.text),
            output_size=memory.output_size_in_bytes,
            temp_size=memory.temp_size_in_bytes,
            alias_size=memory.alias_size_in_bytes,
            # The CPU compiler gives 0, since it does not know.
            generated_code=memory.generated_code_size_in_bytes or None,
        )

    def listings(self) -> dict[str, str]:
        """Return the text of each step, by its title."""
        jaxpr = {JAXPR: str(self.traced.jaxpr)} if self.traced else {}
        return jaxpr | {LOWERED: lowered_text(self.lowered), COMPILED: self.text}


def jitted(run: Callable[..., Any], static_argnums: int | Sequence[int] = ()) -> Any:
    """Jit a function, unless it is jitted. Wrapping it again would drop its donations."""
    if hasattr(run, "lower"):
        return run
    return jax.jit(run, static_argnums=static_argnums)


def compile_program(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
) -> Program:
    """Trace, lower and compile a jitted function, and time each of the three."""
    marks = [time.perf_counter_ns()]
    traced = function.trace(*args, **kwargs or {}) if hasattr(function, "trace") else None
    marks.append(time.perf_counter_ns())
    lowered = traced.lower() if traced else function.lower(*args, **kwargs or {})
    marks.append(time.perf_counter_ns())
    compiled = lowered.compile(options)
    marks.append(time.perf_counter_ns())
    trace_time, lower_time, compile_time = (np.diff(marks) / 1e6).tolist()
    executable = library_jit.unwrap(compiled, "compiled")
    return Program(
        traced=traced and library_jit.unwrap(traced, "traced"),
        lowered=library_jit.unwrap(lowered, "lowered"),
        compiled=executable,
        trace_time=trace_time if traced else None,
        lower_time=lower_time,
        compile_time=compile_time,
        wrapper=None if executable is compiled else compiled,
    )
