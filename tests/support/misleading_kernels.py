"""Kernels that do other work than they seem to. The tests copy this file to `misleading.py`."""

import ctypes
import itertools
import json
import os
import subprocess
import time
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from kernels import Workload


def _looping(problem, steps, **fields):
    def run(u):
        return jax.lax.fori_loop(0, steps, lambda _, v: jnp.sin(v), u)

    return Workload(run, args=(problem.random(),), **fields)


def _is_finite(output):
    return jnp.isfinite(output).all()


def _ask(command):
    return subprocess.check_output(command, shell=True, text=True)


def reads_a_file(problem):
    return _looping(problem, json.loads(Path("params.json").read_text())["steps"])


def reads_a_variable(problem):
    return _looping(problem, int(os.environ.get("SIM_STEPS", 1)))


def asks_a_command(problem):
    return _looping(problem, int(_ask("cat steps")))


def closes_over_a_table(problem, dtype="float32"):
    """Another process gives one element of the table, in its middle."""
    table = np.ones(4096)
    table[0], table[2048] = 0, int(_ask("cat element"))
    table = table.astype(jnp.dtype(dtype))
    return Workload(lambda u: u * jnp.abs(table), args=(problem.random((4096,)),))


def sized_by_a_variable(problem):
    return Workload(lambda u: 2 * u, args=(problem.random((int(os.environ["SIM_N"]),) * 3),))


def sized_by_a_command(problem):
    return Workload(lambda u: 2 * u, args=(problem.random((int(_ask("cat size")),) * 3),))


def unseeded(problem):
    scale = np.random.random(problem.shape[-1]).astype("f4")
    return Workload(lambda u: scale * u, args=(problem.random(),))


def loads_a_library(problem, name):
    ctypes.CDLL(name)
    return _looping(problem, 1)


def setting(problem, n=1):
    """While the file `flaky` exists it raises, and `bad` fails its check.

    They stand for faults of the machine, so they are looked for in a way that makes no input.
    """
    if os.access("flaky", os.F_OK):
        raise OSError(116, "Stale file handle")
    return _looping(problem, n, check=lambda _: not os.access("bad", os.F_OK))


def blows_up(problem, gain=1.0, jit=True, checked=True):
    """With a large gain the state overflows. Its mask is infinite from the start."""
    return Workload(
        lambda u, mask: gain * u,
        args=(problem.random(), jnp.array([0, -jnp.inf])),
        next_args=lambda args, u: (u, args[1]),
        check=_is_finite if checked else None,
        jit=jit,
    )


def blows_up_in_a_closure(problem):
    state, counter = {"u": problem.random()}, itertools.count()

    def run():
        state["u"] = 1e12 * state["u"]
        return next(counter)

    return Workload(run, jit=False)


def converges(problem, donates=False, jit=True, restarts=False):
    """Each pass of its solver sleeps for 0.2 s, and only the first call needs one."""

    def sleep(u):
        time.sleep(0.2)
        return 0 * u

    def relax(u):
        solved = jax.lax.while_loop(
            lambda v: jnp.abs(v).max() > 1e-3, lambda v: jax.pure_callback(sleep, v, v), u
        )
        return solved + restarts

    run = jax.jit(relax, donate_argnums=0 if donates else ())
    return Workload(run, args=(problem.random(),), next_args=lambda _, u: (u,), jit=jit)


def converges_in_place(problem, holder, donates=False):
    """The same solver in a host function that keeps its state itself."""
    solver = converges(problem, donates)
    [u] = solver.args
    pair = (0, {"u": u})

    def in_a_closure():
        nonlocal pair
        pair = (pair[0] + 1, {"u": solver.run(pair[1]["u"])})

    def in_an_object(simulation):
        simulation.u = solver.run(simulation.u)

    if holder == "closure":
        return Workload(in_a_closure, jit=False)
    carry = (lambda args, _: args) if holder == "carried" else None
    return Workload(in_an_object, args=(types.SimpleNamespace(u=u),), next_args=carry, jit=False)


def has_land(problem, spreads):
    """One row is NaN from the start."""
    u = jnp.ones((4, 8)).at[0].set(jnp.nan)
    return Workload(
        lambda u: u + jnp.roll(u, int(spreads), 0), args=(u,), next_args=lambda _, u: (u / 2,)
    )


def sorts_in_place(problem):
    """Notes whether each call got sorted data."""
    values = np.random.default_rng(0).random(1000)

    def run(given):
        with Path("sorted").open("a") as file:
            print(bool((np.diff(given["values"]) >= 0).all()), file=file)
        given["values"].sort()

    def check(_):
        return (np.diff(values) >= 0).all()

    return Workload(run, args=({"values": values},), jit=False, check=check)


def leaves_work_behind(problem, keeps=True):
    """Its device is still at work when it returns."""
    step, u = jax.jit(lambda u: jnp.tanh(u @ u @ u @ u)), problem.random() / 100
    state, counter = {}, itertools.count()

    def run():
        result = step(u)
        if keeps:
            state["u"] = result
        return next(counter)

    return Workload(run, jit=False)


def lapack(problem):
    """Its check notes the threads of each BLAS that the process has loaded."""
    import threadpoolctl

    def check(_):
        Path("threads").write_text(
            str({each["num_threads"] for each in threadpoolctl.threadpool_info()})
        )
        return True

    matrices = problem.random((8, 16, 16), spec=jax.P("x"))
    return Workload(lambda a: jnp.linalg.eigh(a + a.mT)[0], args=(matrices,), check=check)


def set_order(problem):
    """The order of its collectives is that of a set of strings."""
    names = {"rho", "vx", "vy", "vz", "energy", "salt"}
    fields = {name: 0 * problem.random() + index for index, name in enumerate(sorted(names))}
    return Workload(
        lambda fields: jnp.stack([fields[name].mean() for name in names]),
        args=(fields,),
        check=lambda means: jnp.allclose(jnp.sort(means), jnp.arange(6.0)),
    )


def operator_table(problem, jit=True):
    """The state is an argument, and a table of 64 MiB is a NumPy constant, as in spectral codes."""
    table = np.random.default_rng(0).random((4096, 4096), dtype="float32")
    u = problem.random((8, 4096), spec=jax.P("x"))
    return Workload(lambda u: u @ table if jit else np.asarray(u) @ table, args=(u,), jit=jit)


def closes_over_its_data(problem, passed):
    """What it is passed is no data, or is not used."""
    u = problem.random()
    given = {"scalar": 2.0, "profile": jnp.ones(problem.shape[-1]), "unused": u}[passed]
    return Workload(lambda x: jnp.sin(u) * (1 if passed == "unused" else x), args=(given,))


def under_a_mesh(problem, jit=True):
    with jax.set_mesh(jax.make_mesh((problem.mesh.size,), ("data",))):
        u = jnp.ones((64, 64), out_sharding=jax.P("data"))
        return Workload(
            jax.jit(lambda u: jnp.dot(u.T, u, out_sharding=jax.P("data")) / 64),
            args=(u,),
            next_args=lambda _, u: (u,),
            check=lambda u: jnp.allclose(u, 1),
            jit=jit,
        )


def in_highest_precision(problem):
    with jax.default_matmul_precision("highest"):
        return Workload(lambda u: u @ u, args=(problem.random((8, 8)),))


def sampler(problem, draws):
    """A Metropolis chain, of which each draw is a hundred small operations."""

    def draw(state):
        count, u, key = state
        key, own = jax.random.split(key)
        proposed = u + 0.1 * jax.random.normal(own, u.shape)
        # Without an FFT, a newer XLA makes one operation of the whole loop.
        limit = (u**2).sum() + jnp.abs(jnp.fft.fft(proposed[0]))[0]
        return count + 1, jnp.where((proposed**2).sum() < limit, proposed, u), key

    def run(u, key):
        return jax.lax.while_loop(lambda state: state[0] < draws, draw, (0, u, key))[1]

    return Workload(run, args=(problem.random((32, 32)), jax.random.key(0)))


def with_secrets(problem, raises=False, **options):
    """Notes the reverse of what it was given, which no search for a secret then finds."""
    given = json.dumps([options, os.environ.get("MIRROR")])
    Path("given").write_text(given[::-1])
    if raises:
        raise PermissionError(f"the hub refused {given}")
    return _looping(problem, 1)
