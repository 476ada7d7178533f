"""Prepares a fresh process for measuring, and starts JAX in it."""

import functools
import itertools
import json
import os
from dataclasses import dataclass

import jax
import numpy as np
import threadpoolctl
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from analysis.records.variables import XLA_FLAGS
from runner import _machine
from runner._backend import Backend
from runner._job import Job
from runner._measure import binding, heap, joining
from runner._measure.attempt import Attempt, Rank
from runner._variables import xla_flags_for

_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Devices:
    """What a rank has taken: a core for each of its CPU devices, or one GPU that it sees."""

    cores: list[str]
    gpu: str | None
    visible_gpus: list[str]


def start(attempt: Attempt, rank: Rank) -> Devices:
    """Set JAX up for the job."""
    job = attempt.job
    configure(job, job.backend)
    cores = []
    if not job.backend.on_gpus:
        local_devices = job.devices // job.processes
        cores = _pin(rank.index * local_devices, local_devices)
        _one_thread_for_each_device(job)
        heap.keep_freed_memory()
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", local_devices)
    if job.processes > 1:
        joining.join_other_ranks(attempt, rank)
    return _take_gpu(attempt, rank) if job.backend.on_gpus else Devices(cores, None, [])


def configure(job: Job, backend: Backend) -> None:
    """Set all that decides how the job is compiled for a backend."""
    os.environ[XLA_FLAGS] = xla_flags_for(backend, json.loads(job.point.xla))
    # A fork has JAX imported already, so JAX_* variables would come too late.
    if job.point.precision == "float64" or "JAX_ENABLE_X64" not in job.env:
        jax.config.update("jax_enable_x64", job.point.precision == "float64")
    jax.config.update("jax_enable_compilation_cache", False)
    # With the default of 10 frames, a library's own would hide the user's line.
    jax.config.update("jax_traceback_in_locations_limit", -1)


def open_mpi_groups(mesh: Mesh) -> None:
    """Use each group of the mesh once.

    XLA makes an MPI communicator on first use, and only on the main thread, which a large program
    leaves.
    """
    spec = PartitionSpec(*mesh.axis_names)
    sharding = NamedSharding(mesh, spec)
    token = jax.make_array_from_callback(
        mesh.devices.shape, sharding, lambda _: np.ones([1] * len(mesh.axis_names), "f4")
    )
    names = mesh.axis_names[::-1]
    groups = (itertools.combinations(names, count) for count in range(1, len(names) + 1))
    for axes in itertools.chain(*groups):
        total = functools.partial(jax.lax.psum, axis_name=axes)
        program = jax.jit(jax.shard_map(total, mesh=mesh, in_specs=spec, out_specs=spec))
        program(token).block_until_ready()


def _pin(first: int, count: int) -> list[str]:
    """Take a core for each device. One device would use them all, and flatten a scaling curve.

    `first` counts over all ranks. The ranks of a host are consecutive, so they get different cores.
    """
    cores = _machine.cores()
    chosen = [cores[(first + device) % len(cores)] for device in range(count)]
    _machine.pin_to(chosen)
    return [_machine.core_of(cpu) for cpu in chosen]


def _one_thread_for_each_device(job: Job) -> None:
    """Each device calls BLAS from its own thread. BLAS would start more, on the others' cores."""
    if job.env.keys().isdisjoint(_THREAD_COUNTS):
        # The variables are for the libraries that have yet to be loaded.
        os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
        threadpoolctl.threadpool_limits(1)


def _take_gpu(attempt: Attempt, rank: Rank) -> Devices:
    visible = binding.visible_gpus()
    index = binding.choose_gpu(joining.gather_on_node(visible, attempt, rank))
    jax.config.update("jax_cuda_visible_devices", str(index))
    jax.config.update("jax_rocm_visible_devices", str(index))
    gpu = visible[index] if visible else str(index)
    print(f"This rank takes GPU {gpu}, number {index} of those that it sees.")
    return Devices([], gpu, visible)
