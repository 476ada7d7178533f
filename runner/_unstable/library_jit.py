"""Functions that a library has jitted, as Equinox's `filter_jit` and Flax's `nnx.jit` do.

Such a function turns its models into arrays, calls an executable of JAX's, and turns the result
back. Its stages wrap JAX's own. That executable is what a job analyses and times: jitting the
function again would lose its donations, and drop as unused whatever it does to a model in place.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from runner._unstable.missing import needed_for


def unwrap(stage: Any, name: str) -> Any:
    """Return JAX's own `traced`, `lowered` or `compiled` stage, wrapped or not."""
    library = type(stage).__module__.partition(".")[0]
    with needed_for(f"a function that {library} has jitted", library):
        return stage if library == "jax" else getattr(stage, name)


class _Intercepted(Exception):
    """It carries the arguments of a call that is not to be made."""


def executables_args(wrapper: Any, args: Sequence[Any]) -> tuple[Any, ...]:
    """Return what a library's compiled function passes to its executable."""

    def intercept(*passed: Any) -> None:
        raise _Intercepted(*passed)

    try:
        _with_executable(wrapper, intercept)(*args)
    except _Intercepted as call:
        return call.args
    raise TypeError(f"{type(wrapper).__name__} does not call the executable that it compiled")


def functions_output(wrapper: Any, args: Sequence[Any], output: Any) -> Any:
    """Return what a library's compiled function makes of its executable's output."""
    return _with_executable(wrapper, lambda *passed: output)(*args)


def _with_executable(wrapper: Any, stand_in: Callable[..., Any]) -> Any:
    wrapper = copy.copy(wrapper)
    # Both libraries freeze their stages.
    object.__setattr__(wrapper, "compiled", stand_in)
    return wrapper
