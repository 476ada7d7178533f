"""JAX's functions that go around its operations, or that treat a tracer unlike a real array."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax._src.lax.lax
from jax.extend import core
from jax.sharding import AbstractMesh

from runner._unstable.placeholders import Placeholder, Rehearsal


def redirect_constructors(rehearsal: Rehearsal) -> None:
    """Have them do for placeholders what they do for arrays. This lasts as long as the process."""
    real_full, real_full_like = jax.lax.full, jax.lax.full_like

    def is_rehearsing() -> bool:
        return core.find_top_trace(()) is rehearsal

    def from_callback(
        shape: Sequence[int], sharding: Any, data_callback: Callable[..., Any], dtype: Any = None
    ) -> Placeholder:
        sharding = getattr(sharding, "sharding", sharding)
        first_shard = tuple(slice(0, size) for size in sharding.shard_shape(tuple(shape)))
        dtype = dtype or jax.typeof(data_callback(first_shard)).dtype
        return rehearsal.placeholder(jax.ShapeDtypeStruct(shape, dtype), sharding)

    def from_shards(shape: Sequence[int], sharding: Any, arrays: Any, dtype: Any = None) -> Any:
        return from_callback(shape, sharding, lambda index: arrays[0], dtype)

    def from_local_data(sharding: Any, local_data: Any, global_shape: Any = None) -> Any:
        return jax.device_put(local_data, sharding)

    def full(shape: Any, fill_value: Any, dtype: Any = None, *, sharding: Any = None) -> Any:
        has_devices = sharding and not isinstance(getattr(sharding, "mesh", None), AbstractMesh)
        if not has_devices or not is_rehearsing():
            return real_full(shape, fill_value, dtype, sharding=sharding)
        like = jax.eval_shape(lambda value: real_full(shape, value, dtype), fill_value)
        return rehearsal.placeholder(like, sharding)

    def full_like(
        x: Any, fill_value: Any, dtype: Any = None, shape: Any = None, **more: Any
    ) -> Any:
        is_alike = isinstance(x, Placeholder) and not x.weak_type and shape in (None, x.shape)
        if is_alike and is_rehearsing() and not more.get("sharding"):
            more["sharding"] = x.placed
        return real_full_like(x, fill_value, dtype, shape, **more)

    def as_if_untraced(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def untraced(*args: Any) -> Any:
            if not is_rehearsing():
                return function(*args)
            with jax.core.eval_context():
                return function(*args)

        return untraced

    set_mesh, get_mesh = as_if_untraced(jax.set_mesh), as_if_untraced(jax.sharding.get_mesh)
    vars(jax.sharding).update(set_mesh=set_mesh, get_mesh=get_mesh)
    vars(jax).update(
        set_mesh=set_mesh,
        make_array_from_callback=from_callback,
        make_array_from_single_device_arrays=from_shards,
        make_array_from_process_local_data=from_local_data,
    )
    # `jnp.zeros` and `jnp.zeros_like` use the private module.
    for module in (jax.lax, jax._src.lax.lax):
        vars(module).update(full=full, full_like=full_like)
