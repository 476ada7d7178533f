"""A job's first two stages, with no data: build, and compile."""

import contextlib
import os
import resource
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import psutil
from jax.extend import core

from analysis.records.flags import Flag, flags_cell
from analysis.records.identity import to_json
from analysis.records.schema import Row, Status
from analysis.records.text import size
from analysis.records.writing import write_atomically
from kernels import Workload
from runner import _machine, _stored
from runner._inspect import audit, buffers, hlo, traffic
from runner._inspect.lowered import program_hash
from runner._job import CPU, NCCL, Job
from runner._measure import auditing, observe, stages
from runner._measure.job_report import Details, job_report
from runner._measure.program import COMPILED, Program, compile_program, jitted
from runner._messages import Contradiction
from runner._preflight import cache
from runner._preflight.worker_output import FINDINGS, Findings
from runner._process.attempt import RESULT, Attempt, Rank, Target, leave_row
from runner._process.startup import configure
from runner._source.record import KernelsSource
from runner._source.revisions import enter_checkout
from runner._source.users_code import UsersCode
from runner._unstable.absent_gpus import absent_gpus, present_devices
from runner._unstable.missing import needed_for
from runner._unstable.placeholder_calls import Call, catch_call
from runner._unstable.placeholder_constructors import redirect_constructors
from runner._unstable.placeholders import NeedsValues, Rehearsal, describe
from runner._variables import inherited_variables

# What a builder may take of the host, which is often a login node that others share.
_HOST_BYTES = 4 * 2**30


class _NoAnswer(Exception):
    """No compiler could tell. The message is the row's reason."""


def compile_only(attempt: Attempt, rank: Rank, advance: Callable[..., None]) -> None:
    """Leave a result, findings and a report in the attempt's folder."""
    job, folder, target = attempt.job, attempt.folder, attempt.target
    assert target is not None
    enter_checkout(job.checkout)
    os.environ.update(
        {name: text for name, text in target.exports.items() if name not in job.point.env}
    )
    row = _machine.versions() | Row(
        env=to_json(inherited_variables(job.submitter) | dict(job.point.env))
    )
    code = UsersCode(job.point.target)
    with needed_for("a preflight", "JAX"):
        rehearsal = start_rehearsal(job, target, lambda: code.place_in(traceback.walk_stack(None)))
    source = KernelsSource(attempt)
    try:
        advance("building the workload")
        built = _build(job, rehearsal, code)
        advance("compiling")
        workload, peak = built.workload, rehearsal.peak
        call = catch_call(jitted(workload.run), workload.args, rehearsal.first_device)
        copies = call.closed_over_bytes + (0 if workload.next_args else call.copied_bytes)
        findings = Findings(copies, peak.bytes, peak.place, call.callback_bytes)
        # A compiler may crash on arrays that no device could hold, and these still show that.
        _stored.write(folder / FINDINGS, findings)
        source.require_the_revision()
        row |= built.row | Row(program=program_hash(call.function.lower(*call.args)))
        row |= source.to_row() | Row(inner_loops=int(workload.inner_loops))
        stored = cache.place_of(job, target, row, findings)
        if target.compiles_anew or not cache.fetch(stored, folder):
            figures, findings, details = _compile(job, target, workload, call, findings, code)
            row |= figures | Row(status=Status.OK)
            write_atomically(folder / cache.REPORT, _report(job, target, row, details))
            _stored.write(folder / FINDINGS, replace(findings, is_final=True))
            leave_row(folder / RESULT, row)
            cache.keep(folder, stored)
        return
    except _NoAnswer as reason:
        row |= Row(status=Status.ERROR, reason=str(reason))
        findings = Findings(0, rehearsal.peak.bytes, rehearsal.peak.place, is_final=True)
        _stored.write(folder / FINDINGS, findings)
    except RuntimeError as error:
        if "Unknown backend" not in str(error):
            raise
        row |= Row(status=Status.ERROR, reason="it calls back to the host")
    leave_row(folder / RESULT, row | source.to_row())


def _report(job: Job, target: Target, row: Row, details: Details) -> str:
    """Leave out how the job would run, since all jobs of the point share this compilation."""
    point = replace(
        job.to_row(), job="", repeat=None, backend="", timing="", profile=False, pgle=False
    )
    compiler = f"CUDA compiler, for {target.card.name}" if target.card else "CPU compiler"
    remark = f"This is a preflight: nothing was run, and the figures are from the {compiler}."
    return job_report(point | row, replace(details, remark=remark))


def start_rehearsal(job: Job, target: Target, find_place: Callable[[], str]) -> Rehearsal:
    """Start JAX with the job's devices, on which nothing will be allocated or run."""
    configure(job, NCCL if target.card else CPU)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if target.card else job.devices)
    if target.card:
        gpus = absent_gpus(target.card, job.devices, target.devices_per_node)
        present_devices(gpus)
    rehearsal = Rehearsal(jax.devices()[0], find_place)
    redirect_constructors(rehearsal)
    return rehearsal


def _build(job: Job, rehearsal: Rehearsal, code: UsersCode) -> stages.Built:
    try:
        with core.set_current_trace(rehearsal):
            kernel = stages.import_kernel(job)
            with _limited_memory():
                built = stages.build(job, kernel)
    except (NeedsValues, MemoryError) as error:
        traceback.print_exc()
        place = code.place_in(reversed(list(traceback.walk_tb(error.__traceback__))))
        if isinstance(error, NeedsValues):
            raise _NoAnswer(
                f"{place or 'the kernel'} needs the values of an array, and a preflight has none: "
                "move that into the kernel's check."
            ) from None
        raise _NoAnswer(
            f"{place or 'the kernel'} would take over {size(_HOST_BYTES)} of this machine's "
            "memory: make the data with problem.random or jax.numpy, and not with NumPy."
        ) from None
    if not built.workload.jit:
        raise _NoAnswer("a workload with jit=False has no one program to compile.")
    return built


@contextlib.contextmanager
def _limited_memory() -> Iterator[None]:
    before = resource.getrlimit(resource.RLIMIT_DATA)
    limit = getattr(psutil.Process().memory_info(), "data", 0) + _HOST_BYTES
    if before[0] == resource.RLIM_INFINITY or limit < before[0]:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _compile(
    job: Job, target: Target, workload: Workload, call: Call, findings: Findings, code: UsersCode
) -> tuple[Row, Findings, Details]:
    program = compile_program(call.function, call.args)
    inputs, outputs = _inputs_and_outputs(program, call.args)
    audited = auditing.audit_program(program, workload, auditing.sizes_of(inputs, outputs), code)
    text = audited.listings[COMPILED]
    row = program.figures(workload.inner_loops) | audited.row
    row |= observe.observe_arrays(job, inputs, outputs, text)
    row |= _with_constants_apart(row, program, call)
    if audited.found is None:
        return row, findings, Details(audited.listings)

    module = hlo.parse(text, code.has_file)
    largest = buffers.largest_arrays(module)
    nodes = _node_of_each_partition([*outputs, *inputs], target)
    crossing = audit.comm_bytes(traffic.spanning_nodes(audited.found, nodes))
    findings = replace(
        findings,
        largest_fft=buffers.largest_fft(module),
        largest_array=str(largest[0]),
        collectives=traffic.describe_collectives(audited.found, nodes),
        cross_node_bytes=crossing and crossing / workload.inner_loops,
    )
    details = Details(audited.listings, collectives=audited.found, largest_arrays=largest)
    return row, findings, details


def _with_constants_apart(figures: Row, program: Program, call: Call) -> Row:
    """The compiler has taken closed-over placeholders for arguments."""
    is_constant = observe.has_constant_inputs(program, [each.shape for each in call.constants])
    size = sum(each.size * each.dtype.itemsize for each in call.constants)
    size = min(size, figures.argument_size or 0)
    return Row(
        argument_size=figures.argument_size and figures.argument_size - size,
        constant_size=(figures.constant_size or 0) + size,
        warnings=flags_cell({Flag.CONSTANT_INPUTS: is_constant}),
    )


def _inputs_and_outputs(program: Program, args: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return them with their shardings. An input that the program does not use has none."""
    shardings = program.compiled.input_shardings[0]
    inputs = [describe(arg, where) for arg, where in zip(args, shardings, strict=True) if where]
    outputs = jax.tree.leaves(program.compiled.out_info)
    if not outputs:
        raise Contradiction("the kernel returns no array, so the compiler drops all its work")
    return inputs, outputs


def _node_of_each_partition(arrays: list[Any], target: Target) -> np.ndarray:
    """A kernel's own mesh may have the devices in another order."""
    meshes = (getattr(each.sharding, "mesh", None) for each in arrays)
    ordered = next((mesh.devices.flat for mesh in meshes if mesh), jax.devices())
    return np.array([device.id for device in ordered]) // target.devices_per_node
