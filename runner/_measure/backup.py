"""Copies of a call's arrays on the host, from which they are put back after the call."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import psutil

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

    def restore() -> jax.Array:
        if is_a_python_number:
            return jax.device_put(parts[0][0].item(), sharding)
        # On CPU a device would share the memory of the copy, which the next call consumes.
        shards: list[Any] = [jax.device_put(part.copy(), place) for part, place in parts]
        return jax.make_array_from_single_device_arrays(shape, sharding, shards)

    return restore
