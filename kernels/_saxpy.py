"""BLAS's axpy, in place: memory bandwidth without the read that a fresh output costs."""

import math
from typing import Any

import jax

from kernels._fields import Field, epsilon, widened
from kernels._problem import Problem, Workload
from kernels._rules import requires, splits_evenly


@requires(splits_evenly)
def saxpy(problem: Problem) -> Workload:
    """y = 3 x + y, with y donated."""
    x, y = problem.random(), problem.random()
    spec = problem.sharding.spec

    def local(x: Any, y: Any) -> Any:
        return 3 * x + y

    expected = Field(lambda x, y: 3 * widened(x) + widened(y), (x, y), problem.shape, problem.sharding)
    size = math.prod(problem.shape)
    return Workload(
        jax.jit(jax.shard_map(local, mesh=problem.mesh, in_specs=(spec, spec), out_specs=spec), donate_argnums=1),
        args=(x, y),
        flops=2 * size,
        bytes=3 * size * problem.dtype.itemsize,
        check=lambda output: expected.matches(output, 4 * epsilon(problem.dtype)),
    )
