"""Explicit diffusion on a periodic grid: a 7-point stencil with a halo exchange."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from kernels._fields import bound, epsilon, separable
from kernels._problem import Problem, Workload
from kernels._rules import Shape, require_count, require_split, requires

_RATE = 1 / 8


def _rule(shape: Shape, pdims: Shape, precision: str, steps: int = 1) -> None:
    require_count("steps", steps)
    require_split(shape, pdims, pdims)


@requires(_rule)
def stencil(problem: Problem, steps: int = 1) -> Workload:
    """u += (the sum of the six neighbours - 6 u) / 8, `steps` times."""
    dtype, sharding = problem.dtype, problem.sharding

    def local(u: jax.Array) -> jax.Array:
        return _step(u) if steps == 1 else jax.lax.fori_loop(0, steps, lambda _, u: _step(u), u)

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
    neighbours = _neighbours(u, 0, "x") + _neighbours(u, 1, "y") + _neighbours(u, 2, None)
    return (1 - 6 * _RATE) * u + _RATE * neighbours


def _neighbours(u: jax.Array, axis: int, mesh_axis: str | None) -> jax.Array:
    """The sum of each point's two neighbours along one axis."""

    def part(start: int | None, stop: int | None) -> jax.Array:
        return u[(slice(None),) * axis + (slice(start, stop),)]

    below, above = part(-1, None), part(None, 1)
    if mesh_axis and (count := jax.lax.axis_size(mesh_axis)) > 1:
        below = jax.lax.ppermute(below, mesh_axis, [(n, (n + 1) % count) for n in range(count)])
        above = jax.lax.ppermute(above, mesh_axis, [(n, (n - 1) % count) for n in range(count)])
    return jnp.concatenate([below, part(None, -1)], axis) + jnp.concatenate([part(1, None), above], axis)


def _waves(shape: Shape) -> tuple[list[np.ndarray], np.ndarray]:
    """Standing waves from constant to short, and the factor by which one step scales each."""
    random = np.random.default_rng(0)
    waves, gains = [], np.ones(4)
    for size in shape:
        # Odd wave numbers keep a wave from repeating on each of 2^n shards, where a wrong halo would not show.
        angles = 2 * np.pi / size * np.array([0, 1, size // 16 | 1, size // 4 | 1])
        waves.append(np.cos(np.outer(angles, np.arange(size)) + random.uniform(0.2, 0.7, (4, 1))))
        gains -= _RATE * (2 - 2 * np.cos(angles))
    return waves, gains
