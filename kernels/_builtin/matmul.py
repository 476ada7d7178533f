"""A matrix product on a 2-D process grid."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from kernels._builtin.declared import declared
from kernels._fields import epsilon, separable
from kernels._problem import Problem
from kernels._workload import Workload

_RANK = 4


@declared
def matmul(problem: Problem, tf32: bool = False) -> Workload:
    """Compute C[M, N] = A[M, K] B[K, N], with all three in blocks.

    Each device gathers a row of A's blocks and a column of B's.
    """
    m, n, k = problem.shape
    px, py = problem.pdims
    dtype, sharding = problem.dtype, problem.sharding

    def local(a: jax.Array, b: jax.Array) -> jax.Array:
        rows = jax.lax.all_gather(a, "y", axis=1, tiled=True) if py > 1 else a
        columns = jax.lax.all_gather(b, "x", axis=0, tiled=True) if px > 1 else b
        # Left to itself, JAX multiplies float32 in TF32 on recent GPUs.
        return jnp.matmul(rows, columns, precision="default" if tf32 else "highest")

    # Dense matrices of low rank, whose product follows from that of their factors.
    random = np.random.default_rng(0)
    a_rows, a_inner, b_inner, b_columns = (
        random.uniform(-1, 1, (_RANK, size)) for size in (m, k, k, n)
    )
    # einsum, because BLAS would leave threads spinning while the kernel is timed.
    result = [np.einsum("rm,rs->sm", a_rows, np.einsum("rk,sk->rs", a_inner, b_inner)), b_columns]
    expected = separable(result, dtype, sharding)
    # Inputs are rounded once. Sums of K terms, in at least single precision, err like a random
    # walk.
    rounding = 2**-10 if tf32 else epsilon(dtype)
    summing = min(epsilon(dtype), 2**-23) * math.sqrt(k)
    tolerance = (8 * rounding + 4 * summing) * math.sqrt(k)
    spec = sharding.spec
    return Workload(
        jax.shard_map(local, mesh=problem.mesh, in_specs=(spec, spec), out_specs=spec),
        args=tuple(
            separable(pair, dtype, sharding).array(dtype)
            for pair in ([a_rows, a_inner], [b_inner, b_columns])
        ),
        flops=2 * m * n * k,
        bytes=(m * k + k * n + m * n) * dtype.itemsize,
        check=lambda output: expected.matches(output, tolerance),
    )
