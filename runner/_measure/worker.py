"""What every rank of a job does: build the workload, compile it, check it, time it."""

import json
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from analysis._rows import Row, to_csv, write_atomically
from kernels import Problem, Workload
from runner._inspect.panels import describe
from runner._inspect.sharding import sharding_facts
from runner._job import Job
from runner._measure import backend, observe, profiling, timing
from runner._measure.attempt import RESULT, Attempt, rank_log
from runner._measure.job_report import Details, job_report
from runner._measure.program import Inputs, Program, compile_program, jitted
from runner._measure.ranks import Ranks
from runner._plan.source import source_hash


def measure(attempt: Attempt, rank: int, local_rank: int, advance: Callable[..., None]) -> None:
    """`advance` is told of each stage, so that a hang or a crash can be placed."""
    job = attempt.job
    cores = backend.start(attempt, rank, local_rank)
    observe.require_devices(job)
    advance("connecting")
    ranks = Ranks(advance)
    # The source may have changed while the job was queued. The row records what ran.
    row: Row = observe.provenance(ranks) | {
        "code": source_hash(job.target),
        "cache_size": observe.cache_size(job, ranks),
    }
    flags = {"oversubscribed": observe.is_oversubscribed(ranks, cores)}

    advance("building the workload")
    workload = _build(job)
    jax.block_until_ready(workload.args)
    for column, count in (("model_flops", workload.flops), ("model_bytes", workload.bytes)):
        row[column] = None if count is None else float(count)

    function, options = jitted(workload.run), None
    if job.pgle:
        advance("being profiled for PGLE")
        profile = _pgle_profile(attempt, function, workload, ranks)
        options, flags["pgle_empty"] = {"fdo_profile": profile}, not profile

    advance("compiling")
    # The kernel's builder may have called it, and then compiling would look free.
    jax.clear_caches()
    program = compile_program(function, workload.args, options=options)
    inputs = Inputs(function, program, workload.args)

    advance("making the first call")
    args = inputs.fresh()
    ranks.barrier()
    first_call, output = timing.time_call(program.compiled, args, jax.block_until_ready)
    row |= observe.observe_arrays(job, inputs.leaves, jax.tree.leaves(output))
    row |= program.figures() | _compile_times(program, first_call, ranks)
    flags |= {
        "unchecked": workload.check is None,
        "constant_inputs": observe.has_constant_inputs(program, inputs.leaves),
    }
    details = Details({})
    if ranks.index == 0:
        listings = program.listings()
        columns, audited, collectives = observe.audit_program(listings, inputs.leaves + jax.tree.leaves(output))
        row, flags = row | columns, flags | audited
        arrays = {"input": inputs.leaves, "output": jax.tree.leaves(output)}
        panels = {
            f"{side} {n}": describe(sharding_facts(each)) for side in arrays for n, each in enumerate(arrays[side])
        }
        details = Details(listings, arrays=panels, collectives=collectives)

    advance("checking the result")
    row |= _verdict(workload, output, ranks)
    wait = timing.waiter(output)
    del output, args

    if row["status"] == "ok":
        advance("being timed")
        were_busy = observe.watch_cores(ranks)
        times = timing.sample(program.compiled, inputs.fresh, wait, ranks, job.timing)
        # Ranks that share cores would count each other, and a GPU's rank has no cores of its own.
        flags["busy_cores"] = bool(cores) and not flags["oversubscribed"] and were_busy()
        row |= timing.statistics(times)
        flags["noisy"] = timing.is_noisy(times)
        details = replace(details, times=times)

    if row["status"] == "ok" and job.profile:
        # Saved first, so that the timing stands even if tracing crashes or hangs.
        _save(attempt, ranks, row, flags | {"trace_failed": True}, details)
        advance("being traced")
        breakdown = profiling.breakdown(attempt.folder, program, inputs, ranks, row["median_time"])
        row |= breakdown.row if breakdown else {}
        flags["trace_failed"] = breakdown is None
        details = replace(details, breakdown=breakdown)

    advance("writing the results")
    _save(attempt, ranks, row, flags, details)


def _pgle_profile(attempt: Attempt, function: Any, workload: Workload, ranks: Ranks) -> bytes:
    # Inside a command buffer, the profiler cannot tell the instructions apart.
    program = compile_program(function, workload.args, options={"xla_gpu_enable_command_buffer": ""})
    profile = profiling.instruction_profile(program, Inputs(function, program, workload.args), ranks)
    if ranks.index == 0:
        (attempt.folder / "pgle.pb").write_bytes(profile)
    return profile


def _build(job: Job) -> Workload:
    # Python trusts a .pyc of the same second and size, and would run the code from before a quick edit.
    sys.dont_write_bytecode = True
    options = {name: _instantiated(value) for name, value in json.loads(job.options).items()}
    problem = Problem(job.shape, jax.numpy.dtype(job.precision), job.pdims)
    if job.backend == "mpi":
        backend.open_mpi_groups(problem.mesh)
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


def _save(attempt: Attempt, ranks: Ranks, row: Row, flags: dict[str, bool], details: Details) -> None:
    if ranks.index == 0:
        row = row | {"warnings": " ".join(flag for flag in flags if flags[flag])}
        if details.times is not None:
            samples = (
                {"sample": n, "rank": rank, "time": float(ms)} for (n, rank), ms in np.ndenumerate(details.times.T)
            )
            write_atomically(attempt.folder / "samples.csv", to_csv(samples, ("sample", "rank", "time")))
        write_atomically(attempt.folder / "report.md", job_report(attempt.job.row(**row), details))
        write_atomically(attempt.folder / RESULT, json.dumps(row))
    # A rank that left or crashed now would take the others down before rank 0 has finished.
    ranks.barrier()
