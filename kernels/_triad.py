"""STREAM's triad: memory bandwidth, with no communication."""

import math
from typing import Any

import jax

from kernels._fields import Field, epsilon, widened
from kernels._problem import Problem, Workload
from kernels._rules import requires, splits_evenly


@requires(splits_evenly)
def triad(problem: Problem) -> Workload:
    """a = b + 3 c."""
    b, c = problem.random(), problem.random()
    spec = problem.sharding.spec

    def local(b: Any, c: Any) -> Any:
        return b + 3 * c

    expected = Field(lambda b, c: widened(b) + 3 * widened(c), (b, c), problem.shape, problem.sharding)
    size = math.prod(problem.shape)
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=(spec, spec), out_specs=spec),
        args=(b, c),
        flops=2 * size,
        bytes=3 * size * problem.dtype.itemsize,
        check=lambda a: expected.matches(a, 4 * epsilon(problem.dtype)),
    )
