"""Kernels that the benchmarks hold ours against."""

import time

import jax
import jax.numpy as jnp
from landscapes import SETTINGS, planted_costs

from kernels import Workload
from kernels._builtin.fft import fft3d, ifft3d


def fftn(problem):
    return Workload(jnp.fft.fftn, args=(problem.random(dtype=complex),))


def _pair(problem, forward, inverse):
    """Either library's spectrum has a layout of its own, and both pairs end on the grid's."""
    u = problem.random(dtype=complex)
    run = jax.jit(lambda u: inverse(forward(u)), out_shardings=problem.sharding)
    return Workload(run, args=(u,), check=lambda output: jnp.abs(output - u).max() < 1e-4)


def our_pair(problem):
    return _pair(problem, fft3d(problem).run, ifft3d(problem).run)


def jaxdecomp_pair(problem):
    import jaxdecomp

    return _pair(problem, jaxdecomp.pfft3d, jaxdecomp.pifft3d)


def known_duration(problem):
    """Spins for 100 ms, which is steadier than sleeping."""

    def spin(u):
        end = time.perf_counter() + 0.1
        while time.perf_counter() < end:
            pass
        return u

    return Workload(lambda u: jax.pure_callback(spin, u, u), args=(problem.random(),))


def planted(problem, rounds, label=0):
    """A round costs the same on any data, so the time goes with their count. A label is idle."""
    return Workload(
        lambda u: jax.lax.fori_loop(0, rounds, lambda _, u: jnp.exp(-u * u), u),
        args=(problem.random(),),
    )


def rounds_of(setting, seed):
    return round(100 * planted_costs(seed)[setting])


def landscape(problem, seed, block, layout, depth):
    return planted(problem, rounds_of((block, "abcde".index(layout), depth), seed))


def numbered_landscape(problem, seed, number):
    return planted(problem, rounds_of(SETTINGS[number], seed))
