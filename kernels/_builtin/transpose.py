"""A global transpose: the data movement of a 3-D FFT without its arithmetic."""

import math

import jax

from kernels._builtin.declared import declared
from kernels._fields import noise
from kernels._problem import Problem
from kernels._workload import Workload


def exchange(block: jax.Array, mesh_axis: str, split: int, gather: int) -> jax.Array:
    """Split one axis of a block over `mesh_axis`, and make another whole.

    Transpose before this, not after: XLA fuses a later transpose with the joining of the pieces,
    into a slow loop.
    """
    if jax.lax.axis_size(mesh_axis) == 1:
        return block
    return jax.lax.all_to_all(block, mesh_axis, split, gather, tiled=True)


_AXES = (1, 2, 0)


@declared
def transpose(problem: Problem) -> Workload:
    """Compute out[y, z, x] = u[x, y, z], both split over their first two axes."""
    shape, dtype, sharding = problem.shape, problem.dtype, problem.sharding

    def local(block: jax.Array) -> jax.Array:
        # In two steps, each of which keeps to the cache: whole rows before the exchange, and planes
        # after it.
        yxz = exchange(block.transpose(1, 0, 2), "y", split=2, gather=0)
        return exchange(yxz, "x", split=0, gather=1).transpose(0, 2, 1)

    expected = noise(0, tuple(shape[axis] for axis in _AXES), dtype, sharding, _AXES)
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=sharding.spec, out_specs=sharding.spec),
        args=(noise(0, shape, dtype, sharding).array(dtype),),
        flops=0,
        bytes=2 * math.prod(shape) * dtype.itemsize,
        check=lambda output: expected.matches(output, 0),
    )
