"""The arrays that a host function can reach, which no compiler has listed."""

import dataclasses
import functools
import types
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

# A closure may lead on to a whole library.
_DEEPEST, _MOST_VISITED = 8, 100_000

Array = jax.Array | np.ndarray


def arrays_in(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Yield the arrays and the floats of a pytree or a plain record, each with its place."""
    for path, leaf in jax.tree.flatten_with_path(value)[0]:
        inner = place + jax.tree_util.keystr(path)
        if isinstance(leaf, Array | np.inexact | float):
            yield inner, leaf
        elif _is_a_record(leaf):
            for name, field in vars(leaf).items():
                if not _is_a_record(field) or inner.count(".") < _DEEPEST:
                    yield from arrays_in(field, f"{inner}.{name}")


def _is_a_record(value: Any) -> bool:
    is_plain = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
    return is_plain and not isinstance(value, type) and hasattr(value, "__dict__")


def closed_over(function: Any) -> dict[str, Array]:
    """Return the arrays in a function's closure and globals, and in the objects there, by place."""
    found: dict[str, Array] = {}
    seen: dict[int, Any] = {}
    level = [("", function)]
    for _ in range(_DEEPEST):
        following: list[tuple[str, Any]] = []
        for place, value in level:
            if id(value) not in seen and len(seen) < _MOST_VISITED:
                seen[id(value)] = value
                if isinstance(value, Array):
                    found[place.removeprefix(".")] = value
                else:
                    following += [(place + name, member) for name, member in _members(value)]
        level = following
    # A file that is mapped takes no memory of its own, and a donated array none any more.
    return {
        place: array
        for place, array in found.items()
        if not (
            isinstance(array, np.memmap) or (isinstance(array, jax.Array) and array.is_deleted())
        )
    }


def _members(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, types.ModuleType | type | jax.core.Tracer):
        return []
    if isinstance(value, types.FunctionType):
        return [(f".{name}", member) for name, member in _variables_of(value).items()]
    if isinstance(value, types.MethodType):
        return [("", value.__func__), (".self", value.__self__)]
    if isinstance(value, functools.partial):
        return [("", value.func), (".args", value.args), ("", value.keywords)]
    if isinstance(value, dict):
        return [(f"[{key!r}]", member) for key, member in list(value.items())[:_MOST_VISITED]]
    if isinstance(value, list | tuple):
        return [(f"[{index}]", member) for index, member in enumerate(value[:_MOST_VISITED])]
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    return [(f".{name}", member) for name, member in attributes.items()]


def _variables_of(function: types.FunctionType) -> dict[str, Any]:
    code, scope = function.__code__, function.__globals__
    variables = {name: scope[name] for name in code.co_names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:
            continue
    return variables
