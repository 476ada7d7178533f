"""Complex 3-D FFTs on slabs and pencils.

The spectrum stays transposed, as in heFFTe and cuDecomp.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from kernels._builtin.declared import declared
from kernels._builtin.transpose import exchange
from kernels._fields import bound, epsilon, separable
from kernels._problem import Problem, complex_dtype
from kernels._rules import Shape
from kernels._workload import Workload


def spectrum_layout(pdims: Shape) -> tuple[Shape, P]:
    """Return the order of the spectrum's axes, and how they are split."""
    px, py = pdims
    if px == py == 1:
        return (0, 1, 2), P("x", "y")
    order = (2, 0, 1) if 1 in pdims else (2, 1, 0)
    spec = P("x", "y") if py == 1 else P("y", "x")
    return order, spec


@declared
def fft3d(problem: Problem) -> Workload:
    """Transform the grid, with one all-to-all on slabs and two on pencils."""
    px, py = problem.pdims

    # XLA transforms trailing axes only, so each exchange leaves the axes that are still to do at
    # the end.
    def local(u: jax.Array) -> jax.Array:
        if px == py == 1:
            return jnp.fft.fftn(u)
        zxy = jnp.fft.fft(u).transpose(2, 0, 1)
        if py == 1:
            return jnp.fft.fft2(exchange(zxy, "x", split=0, gather=1))
        zxy = exchange(zxy, "y", split=0, gather=2)
        if px == 1:
            return jnp.fft.fft2(zxy)
        return jnp.fft.fft(exchange(jnp.fft.fft(zxy).transpose(0, 2, 1), "x", split=1, gather=2))

    return _transform(problem, local, inverse=False)


@declared
def ifft3d(problem: Problem) -> Workload:
    """Transform the transposed spectrum of `fft3d` back to the grid."""
    px, py = problem.pdims

    def local(u: jax.Array) -> jax.Array:
        if px == py == 1:
            return jnp.fft.ifftn(u)
        if py == 1:
            return jnp.fft.ifft(
                exchange(jnp.fft.ifft2(u).transpose(1, 2, 0), "x", split=0, gather=2)
            )
        if px == 1:
            zxy = jnp.fft.ifft2(u)
        else:
            zxy = jnp.fft.ifft(exchange(jnp.fft.ifft(u).transpose(0, 2, 1), "x", split=1, gather=2))
        return jnp.fft.ifft(exchange(zxy.transpose(1, 2, 0), "y", split=1, gather=2))

    return _transform(problem, local, inverse=True)


@declared
def fftn_auto(problem: Problem) -> Workload:
    """Leave `jnp.fft.fftn` to the partitioner, which gathers the whole grid on every device."""
    run = jax.jit(jnp.fft.fftn, out_shardings=problem.sharding)
    return _checked_transform(problem, run, (0, 1, 2), problem.sharding.spec, inverse=False)


def _transform(
    problem: Problem, local: Callable[[jax.Array], jax.Array], inverse: bool
) -> Workload:
    order, spec = spectrum_layout(problem.pdims)
    given, result = (spec, problem.sharding.spec) if inverse else (problem.sharding.spec, spec)
    return _checked_transform(
        problem,
        jax.shard_map(local, mesh=problem.mesh, in_specs=given, out_specs=result),
        order,
        spec,
        inverse,
    )


def _checked_transform(
    problem: Problem, run: Callable[..., jax.Array], order: Shape, spec: P, inverse: bool
) -> Workload:
    """Build the workload of a transform whose spectrum has its axes in `order`, split by `spec`."""
    # The transform of an outer product is the outer product of 1-D transforms, so every element of
    # a dense result is known without a reference FFT of the whole grid.
    dtype = complex_dtype(problem.dtype.name)
    random = np.random.default_rng(0)
    grid = [np.exp(2j * np.pi * random.random((2, size))) for size in problem.shape]
    given, given_sharding = grid, problem.sharding
    result = [np.fft.fft(grid[axis]) for axis in order]
    result_sharding = NamedSharding(problem.mesh, spec)
    if inverse:
        given, result = result, given
        given_sharding, result_sharding = result_sharding, given_sharding

    size = math.prod(problem.shape)
    expected = separable(result, dtype, result_sharding)
    tolerance = 4 * epsilon(dtype) * math.log2(2 * size) * bound(result)
    return Workload(
        run,
        args=(separable(given, dtype, given_sharding).array(dtype),),
        flops=5 * size * math.log2(size),
        bytes=2 * size * dtype.itemsize,
        check=lambda output: expected.matches(output, tolerance),
    )


@declared
def jaxdecomp(problem: Problem) -> Workload:
    """The jaxDecomp library's FFT, to stand beside ours. It needs the `jaxdecomp` extra."""
    from jaxdecomp import pfft3d

    # The library leaves the spectrum as (y, z, x). The check moves it to this sharding, whichever
    # it has.
    return _checked_transform(problem, pfft3d, (1, 2, 0), P("x", "y"), inverse=False)
