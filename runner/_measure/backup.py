"""Copies of a call's arrays on the host, from which they are put back after the call."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
import psutil

from runner._measure.held_arrays import Array, Place, reachable, with_array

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
