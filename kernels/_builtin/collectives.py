"""One collective over all devices.

The grid's product is the message's elements, as nccl-tests counts them.
"""

import math
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from kernels._builtin.declared import declared
from kernels._fields import bound, epsilon, separable
from kernels._problem import Problem
from kernels._workload import Workload

_ALL = ("x", "y")
# A longer message is laid out in rows, so that no host has to hold a number for each element.
_LONGEST_VECTOR, _ROW = 2**20, 2**14


@declared
def all_reduce(problem: Problem) -> Workload:
    """The message is each device's buffer."""
    senders, _, *values = _factors(problem, pieces=False)
    sums = np.full_like(senders, senders.sum())
    return _workload(
        problem, lambda u: jax.lax.psum(u, _ALL), [senders, *values], [sums, *values], sums=True
    )


@declared
def all_gather(problem: Problem) -> Workload:
    """The message is the gathered array."""
    senders, _, *values = _factors(problem, pieces=True)
    gathered = [np.ones_like(senders), senders, *values]
    return _workload(
        problem,
        lambda u: jax.lax.all_gather(u, _ALL, tiled=True)[None],
        [senders, *values],
        gathered,
    )


@declared
def reduce_scatter(problem: Problem) -> Workload:
    """The message is the array before it is scattered."""
    senders, receivers, *values = given = _factors(problem, pieces=True)
    scattered = [senders.sum() * receivers, *values]
    return _workload(
        problem, lambda u: jax.lax.psum_scatter(u[0], _ALL, tiled=True), given, scattered, sums=True
    )


@declared
def all_to_all(problem: Problem) -> Workload:
    """The message is all that one device sends."""
    senders, receivers, *values = given = _factors(problem, pieces=True)
    exchanged = [receivers, senders, *values]
    return _workload(
        problem, lambda u: jax.lax.all_to_all(u[0], _ALL, 0, 0, tiled=True)[None], given, exchanged
    )


@declared
def ppermute(problem: Problem) -> Workload:
    """Each device sends the message to the next in a ring."""
    senders, _, *values = _factors(problem, pieces=False)
    ring = [(device, (device + 1) % len(senders)) for device in range(len(senders))]
    return _workload(
        problem,
        lambda u: jax.lax.ppermute(u, _ALL, ring),
        [senders, *values],
        [np.roll(senders, 1), *values],
    )


def _factors(problem: Problem, pieces: bool) -> list[np.ndarray]:
    """Return numbers for the senders, the receivers and the places. An element is their product."""
    devices = problem.mesh.size
    length = math.prod(problem.shape) // (devices if pieces else 1)
    marks = np.linspace(0.5, 1, devices)
    row = math.gcd(length, _ROW)
    lengths = [length // row, row] if length > _LONGEST_VECTOR else [length]
    random = np.random.default_rng(0)
    return [marks, marks[::-1] ** 2, *(random.random(n, np.float32) / 2 + 0.5 for n in lengths)]


def _workload(
    problem: Problem,
    local: Callable[[jax.Array], jax.Array],
    given: Sequence[np.ndarray],
    result: Sequence[np.ndarray],
    sums: bool = False,
) -> Workload:
    spec = PartitionSpec(_ALL)
    sharding = NamedSharding(problem.mesh, spec)
    given, result = ([factor[None] for factor in factors] for factors in (given, result))
    expected = separable(result, problem.dtype, sharding)
    roundings = 4 + math.sqrt(problem.mesh.size) if sums else 4
    tolerance = epsilon(problem.dtype) * bound(result) * roundings
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=spec, out_specs=spec),
        args=(separable(given, problem.dtype, sharding).array(problem.dtype),),
        check=lambda output: expected.matches(output, tolerance),
    )
