"""The step that distributed FFTs and transposes are made of."""

import jax
import jax.numpy as jnp


def regroup(block: jax.Array, mesh_axis: str, split: int, gather: int, order: tuple[int, ...]) -> jax.Array:
    """Split one axis of a block over `mesh_axis`, make another whole, and put the axes in `order`."""
    if jax.lax.axis_size(mesh_axis) > 1:
        block = jax.lax.all_to_all(block, mesh_axis, split, gather, tiled=True)
    return jnp.transpose(block, order)
