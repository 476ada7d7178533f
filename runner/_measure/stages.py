"""The stages of a job: build, compile, check, time and trace.

Each returns the columns that it found: as a Row, or as the `row` of a value that later stages need.
None changes what it is given. Every rank must run every stage, since the ranks meet in them.
"""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from analysis.records.flags import Flag, flags_cell, is_dispatch_bound
from analysis.records.schema import LOOPING_KINDS, UNKNOWN_PRECISION, Row, Status
from analysis.records.text import one_line
from kernels import Problem, Workload
from runner._inspect.lowered import program_hash
from runner._inspect.panels import describe
from runner._inspect.sharding import sharding_facts
from runner._inspect.trace import Breakdown
from runner._job import Job
from runner._measure import auditing, backend, looping, memory, observe, profiling, state, timing
from runner._measure.attempt import rank_log
from runner._measure.calls import Calls
from runner._measure.compiles import compilations
from runner._measure.held_arrays import arrays_in, closed_over
from runner._measure.job_report import Details
from runner._measure.program import Program
from runner._measure.ranks import Ranks
from runner._measure.users_code import UsersCode
from runner._secrets import reveal
from runner._variables import is_read_at_start, too_late_advice


@dataclass(frozen=True)
class Kernel:
    """The user's function, with its options ready to be passed."""

    function: Callable[..., Any]
    options: dict[str, Any]
    # What the user should know about the importing of it.
    advice: str


def import_kernel(job: Job) -> Kernel:
    """Import the kernel and what its options name."""
    # A login node and the jobs would race to write them.
    sys.dont_write_bytecode = True
    # NumPy's global generator would give each job other constants, and so another program.
    np.random.seed(0)
    before = dict(os.environ)
    given = reveal(job.point.kernel_options, "kernel")
    options = {name: _instantiate(value) for name, value in given.items()}
    function = pkgutil.resolve_name(job.point.target)
    return Kernel(function, options, _undo_late_variables(before))


def _instantiate(option: Any) -> Any:
    if not isinstance(option, dict) or "_target_" not in option:
        return option
    from hydra.utils import instantiate

    return instantiate(option, _convert_="all")


def _undo_late_variables(before: dict[str, str]) -> str:
    """Return advice on the variables that were set too late, and make sure that they do nothing."""
    changed = [name for name, value in os.environ.items() if value != before.get(name)]
    late = [name for name in changed if is_read_at_start(name)]
    for name in late:
        if name in before:
            os.environ[name] = before[name]
        else:
            del os.environ[name]
    return too_late_advice(late[0]) if late else ""


@dataclass(frozen=True)
class Built:
    """A workload whose arguments are on their devices."""

    workload: Workload
    row: Row


def build(job: Job, kernel: Kernel) -> Built:
    """Have the kernel make its workload."""
    point = job.point
    problem = Problem(point.shape, jax.numpy.dtype(point.precision), point.pdims, tuple(point.mesh))
    if job.backend.uses_mpi:
        backend.open_mpi_groups(problem.mesh)
    before = dict(os.environ)
    workload = kernel.function(problem, **kernel.options)
    if not isinstance(workload, Workload):
        found = type(workload).__name__
        raise TypeError(f"{point.target} must return a kernels.Workload, not {found}")
    if point.pgle and not workload.jit:
        raise ValueError("pgle=true recompiles a program, and a workload with jit=False has none")
    workload._context.restore()
    jax.block_until_ready(workload.args)
    advice = _undo_late_variables(before)
    row = Row(
        model_flops=None if workload.flops is None else float(workload.flops),
        model_bytes=None if workload.bytes is None else float(workload.bytes),
        items=None if workload.items is None else float(workload.items),
        unit="" if workload.items is None else one_line(workload.unit),
        reason=kernel.advice or advice,
    )
    return Built(workload, row)


@dataclass(frozen=True)
class Profiled:
    """The options that make the compiler use a profile."""

    compiler_options: dict[str, Any]
    row: Row


def profile_for_pgle(built: Built, ranks: Ranks, folder: Path) -> Profiled:
    """Run a first compilation under the profiler."""
    # Inside a command buffer, the profiler cannot tell the instructions apart.
    options = {"xla_gpu_enable_command_buffer": ""}
    # The state is not carried on, since the check is of the first step.
    calls = Calls.prepare(replace(built.workload, next_args=None), options)
    profile = profiling.instruction_profile(calls, ranks)
    if ranks.index == 0:
        (folder / "pgle.pb").write_bytes(profile)
    flags = flags_cell({Flag.PGLE_EMPTY: not profile})
    return Profiled({"fdo_profile": profile}, Row(warnings=flags))


@dataclass(frozen=True)
class Compiled:
    """What is called, and the compiler's figures for it."""

    calls: Calls
    row: Row


def compile_workload(built: Built, options: dict[str, Any]) -> Compiled:
    """Trace, lower and compile, all cold. A host function does that in its first call."""
    # The kernel's builder may have called the function, and then compiling would look free.
    jax.clear_caches()
    calls = Calls.prepare(built.workload, options or None)
    if calls.program is None:
        passed = {id(array) for _, array in arrays_in(built.workload.args, "")}
        held = (each for each in closed_over(calls.call).values() if id(each) not in passed)
        return Compiled(calls, Row(constant_size=memory.bytes_on_a_device(held)))
    flags = flags_cell({Flag.CONSTANT_INPUTS: observe.has_constant_inputs(calls.program)})
    return Compiled(calls, calls.program.figures(calls.inner_loops) | Row(warnings=flags))


@dataclass(frozen=True)
class FirstCall:
    """What the first call shows of the program. The row has the verdict of the check."""

    # The cheapest way to wait for an output like its own.
    wait: Callable[[Any], Any]
    details: Details
    row: Row
    # What may be infinite or NaN in the state, since it was so from the start.
    flaws: state.Flaws = field(default_factory=dict)
    # Its milliseconds once it is warm, if the state could change the work.
    warm_time: float | None = None


def first_step(
    job: Job,
    built: Built,
    calls: Calls,
    ranks: Ranks,
    code: UsersCode,
    advance: Callable[..., None],
) -> FirstCall:
    """Make the first call, check it, and hand its output on to the next."""
    workload, warm_time = built.workload, None
    flaws = {} if workload.check else state.flaws_of_state(workload, calls)
    replays = state.may_change_the_work(workload, calls) and calls.inputs.remember()
    replays = all(ranks.gather(replays))
    output, found = _call_once(job, built, calls, ranks, code)
    # A library's model holds on to a checked output, so a program is replayed before that. A host
    # function may have state that cannot be put back, so it is checked first.
    if replays and calls.program:
        del output
        warm_time, output = state.replay_first_step(calls, ranks)
    advance("checking the result")
    row = found.row | _check(built, calls, output, ranks)
    if row.status != Status.OK:
        return replace(found, row=row)
    advance("preparing the next call")
    if replays and not calls.program:
        del output
        warm_time, output = state.replay_first_step(calls, ranks)
    calls.inputs.take(output)
    # What the check has seen is right. Without one, the first step may be the one that overflows.
    flaws = {**state.flaws_of_state(workload, calls, output), **flaws}
    return replace(found, row=row, flaws=flaws, warm_time=warm_time)


def _call_once(
    job: Job, built: Built, calls: Calls, ranks: Ranks, code: UsersCode
) -> tuple[Any, FirstCall]:
    """Return the output, or fail unless the call ran as it was asked to."""
    args, inputs = calls.inputs.fresh(), calls.inputs.leaves
    ranks.barrier()
    milliseconds, output = timing.time_call(calls.call, args, calls.wait)
    outputs = [leaf for leaf in jax.tree.leaves(output) if isinstance(leaf, jax.Array)]
    if calls.program and not outputs:
        raise observe.Contradiction(
            "the kernel returns no array, so the compiler drops all its work"
        )
    row = observe.observe_arrays(job, inputs, outputs, "".join(calls.compiled_texts().values()))
    row |= _slowest_compile_times(calls.program, milliseconds, ranks)
    # This comes before the check, whose own arrays would count too.
    row |= _fullest(memory.allocators_peak(calls), ranks)
    arrays = _describe_arrays("input", inputs) | _describe_arrays("output", outputs)
    details = Details({}, arrays=arrays)
    if ranks.index == 0 and calls.program:
        sizes = auditing.sizes_of(inputs, outputs)
        audit = auditing.audit_program(calls.program, built.workload, sizes, code)
        row |= audit.row | Row(program=program_hash(calls.program.lowered))
        details = Details(audit.listings, None, arrays, audit.found)
    if not calls.program and job.backend.on_gpus:
        # Its products may use the tensor cores, so the peak of the vector units is no roof for it.
        row |= Row(matmul_precision=UNKNOWN_PRECISION)
    return output, FirstCall(timing.waiter(output) if calls.program else calls.wait, details, row)


def _slowest_compile_times(program: Program | None, first_call: float, ranks: Ranks) -> Row:
    steps = [program.trace_time, program.lower_time, program.compile_time] if program else [0] * 3
    slowest = max(ranks.gather([time or 0 for time in (*steps, first_call)]), key=sum)
    trace, lower, compile_, first = (round(time, 6) or None for time in slowest)
    return Row(
        trace_time=trace,
        lower_time=lower,
        compile_time=compile_,
        first_call_time=first,
        jit_time=round(sum(slowest), 6),
    )


def without_compile_times(row: Row) -> Row:
    """Empty the columns that hold only for a program that was compiled cold."""
    return replace(
        row,
        trace_time=None,
        lower_time=None,
        compile_time=None,
        first_call_time=None,
        jit_time=None,
    )


def _fullest(peak: int | None, ranks: Ranks) -> Row:
    peaks = ranks.gather(peak)
    return Row(peak_memory=max(peaks) if all(peaks) else None)


def _describe_arrays(side: str, arrays: list[jax.Array]) -> dict[str, str]:
    return {f"{side} {n}": describe(sharding_facts(array)) for n, array in enumerate(arrays)}


def _check(built: Built, calls: Calls, output: Any, ranks: Ranks) -> Row:
    """Apply the kernel's check on every rank, and return the job's status."""
    checker = built.workload.check
    answer = checker(calls.inputs.functions_output(output)) if checker else True
    if np.shape(answer) != () or np.asarray(answer).dtype != bool:
        raise TypeError(f"check must return True or False, not {answer!r:.60}")
    failed = [rank for rank, is_right in enumerate(ranks.gather(bool(answer))) if not is_right]
    if not failed:
        return Row(status=Status.OK, warnings=flags_cell({Flag.UNCHECKED: checker is None}))
    first, *others = failed
    where = f"rank {first} and {len(others)} more" if others else f"rank {first}"
    reason = f"the result failed the kernel's check on {where}; see {rank_log(first)}"
    return Row(status=Status.WRONG, reason=reason)


@dataclass(frozen=True)
class Timeable:
    """What is put on the clock, and the milliseconds that an empty program takes there."""

    calls: Calls
    wait: Callable[[Any], Any]
    dispatch_time: float


def prepare_timing(
    job: Job, built: Built, calls: Calls, wait: Callable[[Any], Any], ranks: Ranks
) -> Timeable:
    """Measure the floor. A collective or a probe that is too near to it gets a loop."""
    floor = timing.dispatch_time(ranks)
    # A profile is of the single program.
    if job.kind in LOOPING_KINDS and not job.point.pgle:
        looped = looping.loop_if_short(built.workload, calls, floor, ranks)
        if looped is not calls:
            return Timeable(looped, jax.block_until_ready, floor)
    return Timeable(calls, wait, floor)


@dataclass(frozen=True)
class Timed:
    """The samples in milliseconds, by rank and then by sample."""

    times: np.ndarray
    row: Row


def time_calls(
    job: Job, built: Built, timeable: Timeable, first: FirstCall, ranks: Ranks, has_own_cores: bool
) -> Timed:
    """Warm up, and take the samples."""
    calls, wait, floor = timeable.calls, timeable.wait, timeable.dispatch_time
    were_cores_busy = observe.watch_cores(ranks)
    call, compiling = (calls.call, []) if calls.program else _noting_compiles(calls.call)
    inputs = calls.inputs
    times = timing.sample(call, inputs.fresh, wait, ranks, job.point.timing, inputs.take)
    flags = {
        Flag.BUSY_CORES: has_own_cores and were_cores_busy(),
        # What warm-up compiles is in no sample.
        Flag.RECOMPILED: any(ranks.gather(any(compiling[-times.shape[1] :]))),
        Flag.DISPATCH_BOUND: is_dispatch_bound(np.median(times.max(axis=0)), floor),
    }
    row = Row(warnings=flags_cell(flags), dispatch_time=floor, inner_loops=calls.inner_loops)
    if first.warm_time:
        row |= state.judge_work(first.warm_time, times.max(axis=0), floor)
    times = times / calls.inner_loops
    row |= timing.statistics(times)
    if built.row.items and row.median_time:
        row |= Row(rate=built.row.items / row.median_time * 1e3)
    return Timed(times, row)


def _noting_compiles(call: Callable[..., Any]) -> tuple[Callable[..., Any], list[bool]]:
    """Return the same function, and a list of whether each of its calls has compiled."""
    compiling = []

    def noting(*args: Any) -> Any:
        before = compilations()
        output = call(*args)
        compiling.append(compilations() != before)
        return output

    return noting, compiling


def check_state(built: Built, calls: Calls, first: FirstCall, ranks: Ranks) -> Row | None:
    """Return the verdict `wrong` if the state has stopped being finite."""
    if built.workload.jit and not built.workload.next_args:
        return None
    output = None
    if not calls.program and not built.workload.next_args:
        # The samples' outputs were dropped, so as not to take memory from the next call.
        _, output = timing.time_call(calls.call, calls.inputs.fresh(), calls.wait)
    flaw = state.new_flaw(first.flaws, state.flaws_of_state(built.workload, calls, output), ranks)
    reason = f"{flaw} as the calls went on, so their time is not that of the work that was meant"
    return Row(status=Status.WRONG, reason=reason) if flaw else None


def measure_cpu_memory(compiled: Compiled, ranks: Ranks) -> Row:
    """Make one more call, to see how much memory it takes."""
    peak = memory.peak_on_cpu(compiled.calls, ranks)
    return _fullest(None if peak is None else peak + int(compiled.row.constant_size or 0), ranks)


@dataclass(frozen=True)
class Traced:
    """Where a call's time goes. The breakdown is None if any rank's trace failed."""

    breakdown: Breakdown | None
    row: Row


def trace_calls(calls: Calls, timed: Row, ranks: Ranks, folder: Path, code: UsersCode) -> Traced:
    """Make a few more calls under the profiler."""
    breakdown = profiling.breakdown(folder, calls, ranks, timed, code)
    return Traced(breakdown, breakdown.row if breakdown else Row(warnings=str(Flag.TRACE_FAILED)))
