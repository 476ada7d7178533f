"""Kernels that the benchmarks hold ours against."""

import time

import jax
import jax.numpy as jnp

from kernels import Workload


def fftn(problem):
    return Workload(jnp.fft.fftn, args=(problem.random(dtype=complex),))


def known_duration(problem):
    """Spins for 100 ms, which is steadier than sleeping."""

    def spin(u):
        end = time.perf_counter() + 0.1
        while time.perf_counter() < end:
            pass
        return u

    return Workload(lambda u: jax.pure_callback(spin, u, u), args=(problem.random(),))


def planted(problem, rounds=4):
    """The same work for each round, so 6 rounds take 50% longer than 4."""

    def run(u):
        return jax.lax.fori_loop(0, rounds, lambda _, u: jnp.sin(u), u)

    return Workload(run, args=(problem.random(),))
