"""Pickles a notebook's function by value, with the jitted functions that it uses."""

import io
import os
from typing import Any

import cloudpickle


def pickle_function(function: object) -> bytes:
    """Return what `pickle.loads` makes the same function from, in another process."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(function)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A job has an environment of its own, and this one's secrets must not be stored.
        if value is os.environ or value is os.environb:
            return getattr, (os, "environ" if value is os.environ else "environb")
        # Its class cannot be made without the function, as pickle would.
        if type(value).__name__ == "custom_vjp":
            return object.__new__, (type(value),), vars(value)
        if type(value).__name__ != "PjitFunction":
            return super().reducer_override(value)
        # JAX's own pickle of a jitted function can be called, but has lost what `lower` needs.
        make, arguments, state, *_ = value.__reduce_ex__(4)
        return make, arguments, (state, vars(value)), None, None, _restore_jitted


def _restore_jitted(function: Any, saved: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = saved
    function.__setstate__(state)
    vars(function).update(attributes)
