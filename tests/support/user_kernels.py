"""Kernels as users write them, mistakes included. The tests copy this file to `mine.py`."""

import ctypes
import json
import multiprocessing
import os
import signal
import subprocess
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from kernels import Unsupported, Workload


def _on_each_device(problem, action):
    """A workload that calls `action()` on the host in every call."""

    def host(block):
        action()
        return block

    def local(block):
        return jax.pure_callback(host, jax.ShapeDtypeStruct(block.shape, block.dtype), block)

    spec = problem.sharding.spec
    run = jax.shard_map(local, mesh=problem.mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return Workload(run, args=(problem.random(),), check=lambda output: True)


def sleepy(problem, seconds=0.02, rank=0, first=0.0):
    """One rank sleeps in every call, and for `first` seconds more in the first two."""
    calls = []

    def sleep():
        calls.append(None)
        time.sleep(seconds * (jax.process_index() == rank) + first * (len(calls) <= 2))

    return _on_each_device(problem, sleep)


def faulty(problem, fault="none", rank=0, note=""):
    """One rank goes wrong in the named way. `note` is written to a file, to show what arrived."""
    mine = jax.process_index() == rank
    if note:
        Path("note.txt").write_text(note, encoding="utf-8")
    u = problem.random()
    if fault == "unsupported":
        raise Unsupported("not on a Tuesday")
    if fault == "forgetful":
        return u
    if fault == "one_device":
        u = jnp.ones(problem.shape, problem.dtype)
    if fault == "half":
        u = problem.random(dtype=jnp.float16)
    if fault == "constant":
        return Workload(
            jax.jit(lambda scale: u * scale, out_shardings=problem.sharding), args=(2.0,)
        )
    if fault == "no_verdict":
        return Workload(jnp.negative, args=(u,), check=lambda output: None)
    if fault == "huge":
        return Workload(
            lambda u: jnp.sort(u.sum() * jnp.ones((2**20, 2**24)) + jnp.arange(2**24)), args=(u,)
        )
    if mine:
        _misbehave(fault)
    return Workload(jnp.negative, args=(u,), check=lambda output: not (mine and fault == "wrong"))


def _misbehave(fault):
    if fault == "raise":
        raise ValueError("=the planted\nmistake")
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "exit":
        os._exit(0)
    if fault == "memory":
        np.ones(2**45)
    if fault in ("SIGKILL", "SIGSTOP"):
        Path("fault-time").write_text(str(time.time()))
        os.kill(os.getpid(), getattr(signal, fault))
    if fault == "hang":
        # PyDLL keeps the interpreter's lock, so no Python thread or signal handler can step in.
        ctypes.PyDLL(None).sleep(1000)
    if fault == "gate" and not Path("open").exists():
        child = subprocess.Popen(["sleep", "1000"])
        Path(f"waiting-{os.getpid()}").touch()
        while not Path("open").exists():
            time.sleep(0.1)
        child.kill()


def donating(problem):
    """Fails unless every call gets the same input, although each call consumes it."""
    u = problem.random()
    total = float(u.sum())

    def same(seen):
        assert np.isclose(seen, total, atol=1e-3)

    def step(u, times, shift, weights):
        jax.debug.callback(same, u.sum())
        return u * times + shift + weights.sum()

    run = jax.jit(step, donate_argnums=0, static_argnums=1)
    return Workload(run, args=(u, 2, 1, np.ones(3, np.float32)))


def spy(problem):
    """Prints what the process looks like from inside."""
    print("pid", os.getpid(), "cores", len(os.sched_getaffinity(0)))
    return Workload(jnp.negative, args=(problem.random(),))


def listening(problem):
    """Prints the addresses that this rank listens on, once the collectives are connected."""
    import psutil

    u = problem.random()
    u.sum().block_until_ready()
    for connection in psutil.Process().net_connections():
        if connection.status == psutil.CONN_LISTEN:
            print("listening", connection.laddr.ip, connection.laddr.port)
    return Workload(jnp.negative, args=(u,))


def uneven(problem, late=0.0, products=0):
    """Before a sum, the second device is `late` seconds late, and all make `products` products."""

    def sleep(index):
        time.sleep(late * (int(index) == 1))
        return np.float32(0)

    def local(block):
        u = block[0] + jax.pure_callback(
            sleep, jax.ShapeDtypeStruct((), np.float32), jax.lax.axis_index("x")
        )
        for _ in range(products):
            u = jnp.tanh(u @ u)
        return jax.lax.psum(u.sum(), "x")

    run = jax.shard_map(
        local, mesh=problem.mesh, in_specs=jax.P("x"), out_specs=jax.P(), check_vma=False
    )
    return Workload(run, args=(problem.random(),), check=lambda output: True)


def untraceable(problem, how):
    """Breaks the traced pass or the audit, on the last rank."""
    from runner._inspect import hlo

    if jax.process_index() == jax.process_count() - 1:
        if how == "busy":
            jax.profiler.start_trace("elsewhere")
        if how == "crash":
            jax.profiler.stop_trace = os.abort
    if how == "unreadable":
        hlo._INSTRUCTION = hlo._COMPUTATION
    return Workload(jnp.negative, args=(problem.random(),))


def compiled_twice(problem):
    """Prints each compilation's profile, which is made up, since the CPU's own is empty."""
    from runner._measure import profiling

    profiling.get_profiled_instructions_proto = lambda folder: (
        bytes(range(256)) * 20 + b"%d" % jax.process_index()
    )
    compile_it = jax.stages.Lowered.compile

    def spy(lowered, options=None):
        if "fdo_profile" in (options or {}):
            print("profile", len(options["fdo_profile"]), options["fdo_profile"][-1:])
        return compile_it(lowered, options)

    jax.stages.Lowered.compile = spy
    return Workload(jnp.negative, args=(problem.random(),))


def variables(problem):
    """Prints the variables that reached the job, and one that JAX reads when it is imported."""
    inside = {name: value for name, value in os.environ.items() if name.startswith(("MY_", "XLA"))}
    print(json.dumps(inside | {"matmul_precision": jax.config.jax_default_matmul_precision}))
    return Workload(jnp.negative, args=(problem.random(),))


def _negate(problem):
    return Workload(jnp.negative, args=(problem.random(),))


def adjustable(problem, a=0, b=0, c=0):
    """Its options change nothing."""
    return _negate(problem)


def compiling(problem):
    """Notes each time that a program comes from a cache."""
    u = problem.random()

    def note(event, **details):
        if event.endswith("/cache_hits"):
            with Path("hits").open("a") as hits:
                hits.write(f"{jax.process_index()}\n")

    jax.monitoring.register_event_listener(note)
    return Workload(lambda u: u - u.mean(), args=(u,), check=lambda output: True)


def counted(problem, number=0):
    """Notes each time that it begins."""
    with Path("starts").open("a") as starts:
        starts.write(f"{number}\n")
    return _negate(problem)


def needy(problem):
    try:
        import extra  # noqa: F401
    except ImportError:
        raise Unsupported("install extra") from None
    return _negate(problem)


def chatty(problem):
    print("first words")
    for _ in range(20 * 1024):
        os.write(2, b"x" * 1023 + b"\n")
    print("last words")
    return _negate(problem)


def hoarding(problem, fills=False):
    """Fills the folder `disk`, once."""
    if fills and not Path("disk/hoard").exists():
        with Path("disk/hoard").open("wb", buffering=0) as hoard:
            while True:
                hoard.write(b"x" * 4096)
    return _negate(problem)


def parent(problem, method=None):
    """Uses a pool, and leaves a child and a daemon running."""
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    with Path("children").open("a") as children:
        print(subprocess.Popen(["sleep", "1000"]).pid, file=children, flush=True)
        subprocess.run(
            ["sh", "-c", "sleep 1000 & echo $!"], stdout=children, start_new_session=True
        )
    return _negate(problem)
