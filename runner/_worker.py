"""What every rank of a job does: build the workload, compile it, check it, time it."""

import json
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from analysis._rows import Row, to_csv, write_atomically
from kernels import Problem, Workload
from runner import _backend, _observe, _timing
from runner._job import Job
from runner._job_report import job_report
from runner._launch import RESULT, Launch, rank_log
from runner._program import Inputs, Program, compile_program, jitted
from runner._ranks import Ranks
from runner._source import source_hash


def measure(launch: Launch, rank: int, local_rank: int, advance: Callable[..., None]) -> None:
    """`advance` is told of each stage, so that a hang or a crash can be placed."""
    job = launch.job
    cores = _backend.start(launch, rank, local_rank)
    _observe.require_devices(job)
    advance("connecting")
    ranks = Ranks(advance)
    # The source may have changed while the job was queued. The row records what ran.
    row = _observe.provenance(ranks) | {"code": source_hash(job.target)}
    flags = {"oversubscribed": _observe.is_oversubscribed(ranks, cores)}

    advance("building the workload")
    workload = _build(job)
    jax.block_until_ready(workload.args)
    for column, count in (("model_flops", workload.flops), ("model_bytes", workload.bytes)):
        row[column] = None if count is None else float(count)

    advance("compiling")
    # The kernel's builder may have called it, and then compiling would look free.
    jax.clear_caches()
    function = jitted(workload.run)
    program = compile_program(function, *workload.args)
    inputs = Inputs(function, program, workload.args)

    advance("making the first call")
    args = inputs.fresh()
    ranks.barrier()
    first_call, output = _timing.time_call(program.compiled, args, jax.block_until_ready)
    row |= _observe.observe_arrays(job, inputs.leaves, jax.tree.leaves(output))
    row |= program.figures() | _compile_times(program, first_call, ranks)
    flags |= {
        "unchecked": workload.check is None,
        "constant_inputs": _observe.has_constant_inputs(program, inputs.leaves),
    }

    advance("checking the result")
    row |= _verdict(workload, output, ranks)
    wait = _timing.waiter(output)
    del output, args

    times = None
    if row["status"] == "ok":
        advance("being timed")
        times = _timing.sample(program.compiled, inputs.fresh, wait, ranks, job.timing)
        row |= _timing.statistics(times)
        flags["noisy"] = _timing.is_noisy(times)

    advance("writing the results")
    if ranks.index == 0:
        _save(launch, row | {"warnings": " ".join(flag for flag in flags if flags[flag])}, times, program)
    # A rank that left now would take the others down before rank 0 has finished.
    ranks.barrier()


def _build(job: Job) -> Workload:
    # Python trusts a .pyc of the same second and size, and would run the code from before a quick edit.
    sys.dont_write_bytecode = True
    options = {name: _instantiated(value) for name, value in json.loads(job.options).items()}
    problem = Problem(job.shape, jax.numpy.dtype(job.precision), job.pdims)
    if job.backend == "mpi":
        _backend.open_mpi_groups(problem.mesh)
    workload = pkgutil.resolve_name(job.target)(problem, **options)
    if not isinstance(workload, Workload):
        raise TypeError(f"{job.target} must return a kernels.Workload, not {type(workload).__name__}")
    return workload


def _instantiated(option: Any) -> Any:
    if not isinstance(option, dict) or "_target_" not in option:
        return option
    from hydra.utils import instantiate

    return instantiate(option, _convert_="all")


def _compile_times(program: Program, first_call: float, ranks: Ranks) -> Row:
    stages = max(
        ranks.gather(program.stage_times | {"first_call_time": first_call}), key=lambda each: sum(each.values())
    )
    return {name: round(value, 6) for name, value in (stages | {"jit_time": sum(stages.values())}).items()}


def _verdict(workload: Workload, output: Any, ranks: Ranks) -> Row:
    answer = True if workload.check is None else workload.check(output)
    if np.shape(answer) != () or np.asarray(answer).dtype != bool:
        raise TypeError(f"check must return True or False, not {answer!r:.60}")
    failed = [rank for rank, right in enumerate(ranks.gather(bool(answer))) if not right]
    if not failed:
        return {"status": "ok"}
    where = f"rank {failed[0]}" + (f" and {len(failed) - 1} more" if failed[1:] else "")
    return {"status": "wrong", "reason": f"the result failed the kernel's check on {where}; see {rank_log(failed[0])}"}


def _save(launch: Launch, row: Row, times: np.ndarray | None, program: Program) -> None:
    if times is not None:
        samples = ({"sample": n, "rank": rank, "time": float(ms)} for (n, rank), ms in np.ndenumerate(times.T))
        write_atomically(launch.folder / "samples.csv", to_csv(samples, ("sample", "rank", "time")))
    write_atomically(launch.folder / "report.md", job_report(launch.job.row(**row), times, program.listings()))
    write_atomically(launch.folder / RESULT, json.dumps(row))
