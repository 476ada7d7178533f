"""The probes of the two roofs, with no communication: triad and saxpy, and fma.

A stream's result takes a donated input's place. A CPU would read a fresh output before writing it,
and a quarter of the traffic would be missing from the count.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from kernels._builtin.declared import declared
from kernels._fields import Field, epsilon, noise, widened
from kernels._problem import Problem
from kernels._workload import Workload


@declared
def triad(problem: Problem) -> Workload:
    """Compute STREAM's a = b + 3 c."""
    return _stream(problem, lambda b, c: b + 3 * c, donated=0)


@declared
def saxpy(problem: Problem) -> Workload:
    """Compute BLAS's y = 2 x + y."""
    return _stream(problem, lambda x, y: 2 * x + y, donated=1)


def _stream(problem: Problem, local: Callable[[Any, Any], Any], donated: int) -> Workload:
    shape, dtype, spec = problem.shape, problem.dtype, problem.sharding.spec
    first, second = (noise(seed, shape, dtype, problem.sharding) for seed in (0, 1))

    def formula(*lines: Any) -> Any:
        return local(first.formula(*lines[: len(shape)]), second.formula(*lines[len(shape) :]))

    expected = Field(formula, first.operands + second.operands, shape, problem.sharding)
    return Workload(
        jax.jit(
            jax.shard_map(local, mesh=problem.mesh, in_specs=(spec, spec), out_specs=spec),
            donate_argnums=donated,
        ),
        args=(first.array(dtype), second.array(dtype)),
        flops=2 * math.prod(shape),
        bytes=3 * math.prod(shape) * dtype.itemsize,
        check=lambda output: expected.matches(output, 4 * epsilon(dtype)),
    )


# A long chain waits for each result in turn. Short ones overlap, in whichever order the compiler
# puts them.
_CHAIN = 8
_TERM = 0.25


@declared
def fma(problem: Problem, flops_per_element: int = 64) -> Workload:
    """Evaluate a polynomial in Horner's form, of which the compiler can fold no step."""
    count = flops_per_element // 2
    chains = math.ceil(count / _CHAIN)
    # Joining the chains takes a multiply-add for each but the first.
    lengths = [len(part) for part in np.array_split(range(count - (chains - 1)), chains)]
    # Equal chains would be computed once. These starts differ even in bfloat16.
    starts = [(1 + chain) / 512 for chain in range(chains)]

    polynomials = [
        [start, *[_TERM] * length] for start, length in zip(starts, lengths, strict=True)
    ]

    def local(u: Any) -> Any:
        return _horner([_horner(terms, u) for terms in polynomials], u)

    coefficients = np.zeros(1)
    for polynomial in polynomials:
        coefficients = np.polyadd(np.append(coefficients, 0), polynomial)
    # With |u| of a half at most, the terms after these are below any precision.
    terms = coefficients[-60:].tolist()
    u = problem.random() / 2
    expected = Field(lambda u: _horner(terms, widened(u)), (u,), problem.shape, problem.sharding)
    size, spec = math.prod(problem.shape), problem.sharding.spec
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=spec, out_specs=spec),
        args=(u,),
        flops=flops_per_element * size,
        bytes=2 * size * problem.dtype.itemsize,
        check=lambda output: expected.matches(output, 6 * epsilon(problem.dtype)),
    )


def _horner(coefficients: list[Any], u: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * u + coefficient
    return total
