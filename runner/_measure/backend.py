"""Prepares a fresh process for measuring, and starts JAX in it."""

import functools
import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from runner import _machine
from runner._measure import heap
from runner._measure.attempt import LOOPBACK, Attempt

_HEARTBEAT_SECONDS = 10


def start(attempt: Attempt, rank: int, local_rank: int) -> list[str]:
    """Returns the core of each of this process's CPU devices."""
    job = attempt.job
    on_cpu = job.backend != "nccl"
    local_devices = job.devices // job.processes
    # A fork has JAX imported already, so JAX_* variables would come too late.
    jax.config.update("jax_enable_x64", job.precision == "float64")
    jax.config.update("jax_enable_compilation_cache", False)
    cores = []
    if on_cpu:
        cores = _pin(rank * local_devices, local_devices)
        heap.keep_freed_memory()
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", local_devices)
        # XLA would spread one device's loops over the other devices' cores, where no trace sees them.
        _default_flag("xla_disable_hlo_passes", "cpu-parallel-task-assigner")
        # These two deadlock on FFTs beside collectives, unless an FFT stays on its device's thread.
        if jax.__version__ in ("0.11.1", "0.11.2"):
            _default_flag("xla_cpu_multi_thread_eigen", "false")
    else:
        # A profile turns this scheduler on. Without it here, pgle=false,true would compare two changes at once.
        _default_flag("xla_gpu_enable_latency_hiding_scheduler", "true")
    if job.processes > 1:
        _join(attempt, rank, local_rank)
    elif not on_cpu:
        jax.config.update("jax_cuda_visible_devices", "0")
        jax.config.update("jax_rocm_visible_devices", "0")
    return cores


def _default_flag(name: str, value: str) -> None:
    """The user's own XLA_FLAGS win. The row records them all."""
    flags = os.environ.get("XLA_FLAGS", "")
    if f"--{name}" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --{name}={value}".strip()


def open_mpi_groups(mesh: Mesh) -> None:
    """XLA makes an MPI communicator on first use, and only on the main thread, which a large program leaves."""
    spec = PartitionSpec("x", "y")
    token = jax.make_array_from_callback(mesh.devices.shape, NamedSharding(mesh, spec), lambda _: np.ones((1, 1), "f4"))
    for axes in ("x", "y", ("y", "x")):
        total = functools.partial(jax.lax.psum, axis_name=axes)
        jax.jit(jax.shard_map(total, mesh=mesh, in_specs=spec, out_specs=spec))(token).block_until_ready()


def _pin(first: int, count: int) -> list[str]:
    """One XLA CPU device would use every core, and a scaling curve would be flat by construction.

    `first` counts over all ranks. The ranks of a host are consecutive, so they get different cores.
    """
    cores = _machine.cores()
    chosen = [cores[(first + device) % len(cores)] for device in range(count)]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, chosen)
    return [_machine.core_of(cpu) for cpu in chosen]


def _join(attempt: Attempt, rank: int, local_rank: int) -> None:
    job = attempt.job
    # That service catches SIGTERM, so a rank that Slurm tries to end would live on.
    jax.config.update("jax_enable_preemption_service", False)
    if job.backend != "nccl":
        jax.config.update("jax_cpu_collectives_implementation", job.backend)
    # gRPC would try to reach the coordinator through the site's web proxy.
    bypassed = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [bypassed, attempt.coordinator]))  # noqa: SIM112
    local = attempt.one_host or attempt.coordinator in (LOOPBACK, "localhost")
    if local:
        _keep_collectives_on_loopback()
    address = f"{LOOPBACK if local else attempt.coordinator}:{attempt.port}"
    jax.distributed.initialize(
        coordinator_address=address,
        coordinator_bind_address=address if local else f"[::]:{attempt.port}",
        num_processes=job.processes,
        process_id=rank,
        local_device_ids=[_own_gpu(local_rank)] if job.backend == "nccl" else None,
        cluster_detection_method="deactivate",
        initialization_timeout=int(job.timeout) + 60,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def _own_gpu(local_rank: int) -> int:
    """Where Slurm shows each task one GPU, that one is number 0."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return 0 if visible and "," not in visible else local_rank


def _keep_collectives_on_loopback() -> None:
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    # gloo listens on the address of the host's name, and JAX has no option to give it another.
    from jaxlib import _jax

    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname=LOOPBACK)
