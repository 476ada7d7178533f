"""Explicit diffusion on a periodic grid: a 7-point stencil with a halo exchange."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from kernels._builtin.declared import declared
from kernels._fields import bound, epsilon, separable
from kernels._problem import Problem
from kernels._rules import Shape
from kernels._workload import Workload

_RATE = 1 / 8


@declared
def stencil(problem: Problem, steps: int = 1) -> Workload:
    """Apply u += (the sum of the six neighbours - 6 u) / 8, `steps` times."""
    dtype, sharding = problem.dtype, problem.sharding

    def local(u: jax.Array) -> jax.Array:
        # A loop's result must end up in its argument's buffer. Two steps go there and back, where
        # one would need a copy. The first are outside it, since the input is not ours to overwrite.
        u = _step(u) if steps % 2 else _step(_step(u))
        pairs = (steps - 1) // 2
        return jax.lax.fori_loop(0, pairs, lambda _, u: _step(_step(u)), u) if pairs else u

    waves, gains = _waves(problem.shape)
    result = [waves[0] * gains[:, None] ** steps, *waves[1:]]
    expected = separable(result, dtype, sharding)
    tolerance = epsilon(dtype) * (steps + 2) * bound(waves)
    # Over many steps, half precision's rounding could hide any mistake.
    decisive = tolerance < bound(result) / 4
    size = math.prod(problem.shape)
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=sharding.spec, out_specs=sharding.spec),
        args=(separable(waves, dtype, sharding).array(dtype),),
        flops=8 * size * steps,
        bytes=2 * size * dtype.itemsize * steps,
        check=(lambda output: expected.matches(output, tolerance)) if decisive else None,
    )


def _step(u: jax.Array) -> jax.Array:
    """Step the block alone, and then correct its faces.

    Joining the halos on first takes three times as long.
    """
    result = _alone(u)
    for axis, mesh_axis in enumerate(("x", "y")):
        last = u.shape[axis] - 1
        for source, target, by in ((last, 0, 1), (0, last, -1)):
            halo = jax.lax.slice_in_dim(u, source, source + 1, axis=axis)
            if (count := jax.lax.axis_size(mesh_axis)) > 1:
                halo = jax.lax.ppermute(
                    halo, mesh_axis, [(n, (n + by) % count) for n in range(count)]
                )
            face = jax.lax.slice_in_dim(result, target, target + 1, axis=axis) + _RATE * halo
            result = jax.lax.dynamic_update_slice_in_dim(result, face, target, axis)
    return result


def _alone(u: jax.Array) -> jax.Array:
    """Take a step with zeros beyond x and y, which waits for no neighbour."""

    def planes(middle: jax.Array, *beside: jax.Array) -> jax.Array:
        within = [_shifted(middle, 1, 1), _shifted(middle, 1, -1), *_rolled_along_z(middle)]
        return (1 - 6 * _RATE) * middle + _RATE * sum([*within, *beside])

    if len(u) == 1:
        return planes(u)
    # XLA's CPU loop takes nearly twice as long if it is padded along x too, so the two outer planes
    # go apart.
    return jnp.concatenate(
        [planes(u[:1], u[1:2]), planes(u[1:-1], u[:-2], u[2:]), planes(u[-1:], u[-2:-1])]
    )


def _rolled_along_z(u: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Roll the block both ways. `jnp.roll` would copy it, and a face of z is slow to correct."""
    z = jax.lax.broadcasted_iota(np.int32, u.shape, 2)
    return (
        jnp.where(z == 0, u[..., -1:], _shifted(u, 2, 1)),
        jnp.where(z == u.shape[2] - 1, u[..., :1], _shifted(u, 2, -1)),
    )


def _shifted(u: jax.Array, axis: int, by: int) -> jax.Array:
    """Shift the block along an axis, with zeros coming in."""
    return jax.lax.pad(
        u, jnp.zeros((), u.dtype), [(by, -by, 0) if at == axis else (0, 0, 0) for at in range(3)]
    )


def _waves(shape: Shape) -> tuple[list[np.ndarray], np.ndarray]:
    """Return standing waves from constant to short, and the factor by which a step scales each."""
    random = np.random.default_rng(0)
    waves, gains = [], np.ones(4)
    for size in shape:
        # Odd wave numbers keep a wave from repeating on each of 2^n shards, where a wrong halo
        # would not show.
        angles = 2 * np.pi / size * np.array([0, 1, size // 16 | 1, size // 4 | 1])
        waves.append(np.cos(np.outer(angles, np.arange(size)) + random.uniform(0.2, 0.7, (4, 1))))
        gains -= _RATE * (2 - 2 * np.cos(angles))
    return waves, gains
