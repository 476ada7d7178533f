"""What a job really ran on and with. Where that contradicts the request, the job fails."""

import math
import os
import re
import socket
import time
import traceback
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding

from analysis._dims import dims_text
from analysis._rows import Row
from runner import _machine
from runner._inspect import audit, hlo
from runner._inspect.audit import Collective
from runner._job import Job
from runner._measure.program import Program
from runner._measure.ranks import Ranks


class Contradiction(Exception):
    """The row would be labelled with something that did not run."""


def require_devices(job: Job) -> None:
    platform = "gpu" if job.backend == "nccl" else "cpu"
    found = (jax.device_count(), jax.default_backend(), jax.process_count())
    if found != (job.devices, platform, job.processes):
        raise Contradiction(
            f"backend={job.backend} asks for {job.devices} {platform} devices in {job.processes} processes, "
            "and JAX has {} {} devices in {}".format(*found)
        )


def observe_arrays(job: Job, inputs: list[jax.Array], outputs: list[jax.Array]) -> Row:
    if not outputs:
        raise Contradiction("the kernel returns no array, so the compiler drops all its work")
    shardings = [array.sharding for array in (*inputs, *outputs)]
    devices = {device for array in outputs for device in array.sharding.device_set}
    if len(devices) != job.devices:
        raise Contradiction(
            f"{job.devices} devices were asked for, and the kernel ran on {len(devices)}: "
            "make its inputs with problem.random(), or put them on problem.sharding"
        )
    for mesh in {sharding.mesh for sharding in shardings if isinstance(sharding, NamedSharding)}:
        if set(mesh.axis_names) == {"x", "y"} and (used := (mesh.shape["x"], mesh.shape["y"])) != job.pdims:
            raise Contradiction(f"pdims {dims_text(job.pdims)} was asked for, and the kernel used {dims_text(used)}")
    # Scalars such as a time step say nothing of the data's precision.
    found = _precisions([array for array in inputs if array.ndim]) or _precisions(outputs)
    if found and job.precision not in found:
        raise Contradiction(
            f"precision={job.precision} was asked for, and the kernel's data is {' and '.join(sorted(found))}: "
            "use problem.dtype"
        )
    return {
        "devices": len(devices),
        "dtypes": " ".join(dict.fromkeys(str(array.dtype) for array in (*inputs, *outputs))),
    }


def _precisions(arrays: list[jax.Array]) -> set[str]:
    return {jnp.finfo(array.dtype).dtype.name for array in arrays if jnp.issubdtype(array.dtype, jnp.inexact)}


def has_constant_inputs(program: Program, inputs: list[jax.Array]) -> bool:
    """Whether the function closes over more data than it is given."""

    def elements(arrays: Any) -> int:
        return sum(math.prod(jnp.shape(array)) for array in arrays)

    return not inputs or elements(program.traced.jaxpr.consts) > elements(inputs)


def provenance(ranks: Ranks) -> Row:
    """The machines and software behind a measurement. Collective."""
    hosts, models = zip(*ranks.gather([_node(), _machine.cpu_model()]), strict=True)
    flags = [os.environ.get("XLA_FLAGS", "")]
    flags += [f"PJRT_NPROC={os.environ['PJRT_NPROC']}"] if "PJRT_NPROC" in os.environ else []
    return {
        "nodes": len(set(hosts)),
        "hosts": " ".join(dict.fromkeys(hosts)),
        "processes": ranks.count,
        "device_kind": " + ".join(dict.fromkeys(device.device_kind for device in jax.devices())),
        "cpu_model": " + ".join(sorted(set(models))),
        "slurm_job_id": os.environ.get("SLURM_JOB_ID"),
        "xla_flags": " ".join(flags).strip(),
        **_machine.versions(),
    }


def _node() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def is_oversubscribed(ranks: Ranks, cores: list[str]) -> bool:
    """Whether two CPU devices share a core, or a container has less time than its devices need. Collective."""
    host = socket.gethostname()
    places = [tuple(place) for each in ranks.gather([[host, core] for core in cores]) for place in each]
    return len(set(places)) < len(places) or sum(name == host for name, _ in places) > _machine.cpu_quota()


def watch_cores(ranks: Ranks) -> Callable[[], bool]:
    """Returns a collective that says whether other programs have since taken a fifth of a core from any rank."""
    start, taken = time.monotonic(), _machine.others_cpu_seconds()

    def were_busy() -> bool:
        # The system counts in ticks of 10 ms, so a few of them prove nothing.
        least = max(0.05, 0.2 * (time.monotonic() - start))
        return any(ranks.gather(_machine.others_cpu_seconds() - taken > least))

    return were_busy


def cache_size(job: Job, ranks: Ranks) -> int | None:
    """The last-level caches of all the job's CPU devices together. Collective."""
    if job.backend == "nccl":
        return None
    mine = {f"{_node()} {name}": size for name, size in _machine.last_caches(_machine.cores()).items()}
    return sum({name: size for each in ranks.gather(mine) for name, size in each.items()}.values()) or None


def audit_program(
    listings: dict[str, str], arrays: list[jax.Array]
) -> tuple[Row, dict[str, bool], list[Collective] | None]:
    """The columns and flags that follow from the program's text, and its collectives."""
    device = jax.local_devices()[0]
    # NVIDIA's cards have TF32 from compute capability 8 on.
    has_tf32 = bool(re.match(r"([89]|\d\d)\.", str(getattr(device, "compute_capability", ""))))
    row: Row = {"matmul_precision": audit.matmul_precision(listings["Lowered code"], has_tf32)}
    try:
        found = audit.collectives(hlo.parse(listings["Compiled code"]))
    except Exception:
        traceback.print_exc()
        return row, {"audit_failed": True}, None
    sharded = [array.size for array in arrays if not array.sharding.is_fully_replicated]
    return (
        row | {"comm_bytes": audit.comm_bytes(found)},
        {"hidden_gather": audit.has_hidden_gather(found, sharded)},
        found,
    )
