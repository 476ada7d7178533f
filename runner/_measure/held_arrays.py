"""The arrays that a function can reach, and the copies that put them back after a call."""

import contextlib
import dataclasses
import functools
import operator
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import psutil

# A closure may lead on to a whole library.
_DEEPEST, _MOST_VISITED = 12, 100_000

Array = jax.Array | np.ndarray
# The steps from a value to one of its arrays, each as Python spells it.
Place = tuple[str, ...]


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
    """Return the arrays in a function's closure and globals, and in the objects there, by name."""
    return {"".join(place).removeprefix("."): array for place, array in reachable(function).items()}


def reachable(root: Any) -> dict[Place, Array]:
    """Return the arrays that a value leads to, through containers, attributes and closures."""
    found: dict[Place, Array] = {}
    seen: dict[int, Any] = {}
    level: list[tuple[Place, Any]] = [((), root)]
    for _ in range(_DEEPEST):
        following: list[tuple[Place, Any]] = []
        for place, value in level:
            if isinstance(value, Array):
                found[place] = value
            elif id(value) not in seen and len(seen) < _MOST_VISITED:
                seen[id(value)] = value
                following += [
                    ((*place, name), each.value) for name, each in _members(value).items()
                ]
        level = following
    # A file that is mapped takes no memory of its own, and a donated array none any more.
    return {
        place: array
        for place, array in found.items()
        if not (
            isinstance(array, np.memmap) or (isinstance(array, jax.Array) and array.is_deleted())
        )
    }


def with_array(value: Any, place: Place, array: Array) -> Any:
    """Put an array at a place that `reachable` has named. Only a tuple is made anew for that."""
    if not place:
        return array
    members = _members(value)
    # The calls may have changed the shape of their containers.
    if (member := members.get(place[0])) is None:
        return value
    inner = with_array(member.value, place[1:], array)
    if inner is not member.value and isinstance(value, tuple):
        items = [inner if each is member else each.value for each in members.values()]
        return getattr(value, "_make", tuple)(items)
    if inner is not member.value and member.assign:
        member.assign(inner)
    return value


class _Member(NamedTuple):
    value: Any
    assign: Callable[[Any], None] | None = None


def _members(value: Any) -> dict[str, _Member]:
    if isinstance(value, types.ModuleType | type | jax.core.Tracer):
        return {}
    if isinstance(value, types.FunctionType):
        return _variables_of(value)
    if isinstance(value, types.MethodType):
        return {"": _Member(value.__func__), ".self": _Member(value.__self__)}
    if isinstance(value, functools.partial):
        return {f".{name}": _Member(getattr(value, name)) for name in ("func", "args", "keywords")}
    if isinstance(value, dict):
        return {f"[{key!r}]": _item(value, key) for key in list(value)[:_MOST_VISITED]}
    if isinstance(value, list | tuple):
        return {f"[{n}]": _item(value, n) for n in range(min(len(value), _MOST_VISITED))}
    return _attributes_of(value)


def _item(container: Any, key: Any) -> _Member:
    return _Member(container[key], functools.partial(operator.setitem, container, key))


def _attributes_of(value: Any) -> dict[str, _Member]:
    """Go round the class's own methods, which may be lazy or frozen."""
    found = {}
    with contextlib.suppress(AttributeError):
        own = object.__getattribute__(value, "__dict__")
        found = {f".{name}": _item(own, name) for name in list(own)}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    assign = functools.partial(slot.__set__, value)
                    found[f".{name}"] = _Member(slot.__get__(value), assign)
    return found


def _variables_of(function: types.FunctionType) -> dict[str, _Member]:
    code, scope = function.__code__, function.__globals__
    variables = {f".{name}": _item(scope, name) for name in code.co_names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            assign = functools.partial(setattr, cell, "cell_contents")
            variables[f".{name}"] = _Member(cell.cell_contents, assign)
    return variables


# Several ranks share a node's memory, and each takes at most this part of what is free.
_SHARE_OF_FREE_MEMORY = 1 / 16


def has_room_for(arrays: Sequence[jax.Array]) -> bool:
    """Say whether the host can hold this process's part of the arrays."""
    size = sum(shard.data.nbytes for array in arrays for shard in array.addressable_shards)
    return size <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available


def backup_of(array: jax.Array) -> Callable[[], jax.Array]:
    """Return a function that makes the array anew, after a call has consumed it."""
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        data, kind = backup_of(jax.random.key_data(array)), jax.random.key_impl(array)
        return lambda: jax.random.wrap_key_data(data(), impl=kind)
    shape, sharding = array.shape, array.sharding
    parts = [(np.array(shard.data), shard.data.sharding) for shard in array.addressable_shards]
    is_a_python_number = array.weak_type and not array.ndim
    is_committed = array.committed

    def restore() -> jax.Array:
        if is_a_python_number:
            return jax.device_put(parts[0][0].item(), sharding if is_committed else None)
        if not is_committed:
            return jax.device_put(parts[0][0].copy())
        # On CPU a device would share the memory of the copy, which the next call consumes.
        shards: list[Any] = [jax.device_put(part.copy(), place) for part, place in parts]
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    return restore


class InitialState:
    """The arrays that a host function starts from, in its arguments and in its closure."""

    @classmethod
    def keep(cls, args: tuple[Any, ...], function: Any) -> Self | None:
        """Copy all that the function can reach, or else its arguments, as far as there is room."""
        leaves = {id(each) for each in jax.tree.leaves(args) if isinstance(each, jax.Array)}
        for root in ([args, function], [args]):
            arrays = reachable(root)
            on_devices = {id(each): each for each in arrays.values() if isinstance(each, jax.Array)}
            # An argument that was not found could be consumed, and not be put back.
            if leaves <= on_devices.keys() and has_room_for(list(on_devices.values())):
                return cls(root, arrays)
        return None

    def __init__(self, root: list[Any], arrays: dict[Place, Array]) -> None:
        self._root = root
        # A strong reference would keep the first state on the devices beside the later ones.
        self._arrays = {place: weakref.ref(array) for place, array in arrays.items()}
        self._shapes = {place: array.shape for place, array in arrays.items()}
        self._backups: dict[Place, Callable[[], Array]] = {
            place: backup_of(array) if isinstance(array, jax.Array) else array.view
            for place, array in arrays.items()
        }

    @functools.cached_property
    def replaced(self) -> list[Place]:
        """The places whose array the first call has consumed, or replaced with one like it."""
        now = reachable(self._root)
        return [
            place
            for place, array in self._arrays.items()
            if place not in now
            or (now[place] is not array() and now[place].shape == self._shapes[place])
        ]

    def put_back(self) -> tuple[Any, ...]:
        """Undo what the calls have replaced, and return the arguments."""
        for place in self.replaced:
            with_array(self._root, place, jax.block_until_ready(self._backups[place]()))
        return self._root[0]
