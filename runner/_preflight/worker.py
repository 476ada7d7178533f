"""A job's first two stages, with no data: build, and compile."""

import contextlib
import os
import resource
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import jax
import psutil
from jax.extend import core

from analysis.records.identity import to_json
from analysis.records.schema import Row, Status
from analysis.records.text import size
from analysis.records.variables import XLA_FLAGS
from runner import _machine, _stored
from runner._inspect.lowered import joint_hash, program_hash
from runner._job import CPU, NCCL, Job
from runner._measure import stages
from runner._measure.job_report import Details, write_report
from runner._measure.program import jitted
from runner._preflight import cache, figures
from runner._preflight.plugin import package_of
from runner._preflight.script import CompilesByItself, Step, rehearse
from runner._preflight.worker_output import FINDINGS, Findings
from runner._process.attempt import RESULT, Attempt, Rank, Target, leave_row
from runner._process.diagnosis import BUILDING, SEEKING_THE_STEP, WorkerState
from runner._process.startup import configure
from runner._script.declared import declared_work
from runner._source.record import KernelsSource
from runner._source.revisions import enter_checkout
from runner._source.users_code import UsersCode
from runner._unstable.absent_gpus import (
    MissingLibrary,
    absent_gpus,
    answer_for_cudnn,
    name_missing_libraries,
    present_devices,
)
from runner._unstable.host_memory import keep_memory_kinds
from runner._unstable.missing import needed_for
from runner._unstable.placeholder_calls import catch_call
from runner._unstable.placeholder_constructors import redirect_constructors
from runner._unstable.placeholders import NeedsValues, Rehearsal
from runner._variables import inherited_variables

# What a builder may take of the host, which is often a login node that others share.
_HOST_BYTES = 4 * 2**30
# The machine code never runs, and its quality changes none of the figures.
_QUICK_CODE = "--xla_backend_optimization_level=0 --xla_gpu_disable_gpuasm_optimizations=true"
# For code that needs an array's values, and for code that needs more of the host.
_KERNELS_REMEDIES = (
    "move that into the kernel's check",
    "make the data with problem.random or jax.numpy, and not with NumPy",
)
_SCRIPTS_REMEDIES = (
    "give the script arguments with which it skips that",
    "give the script a smaller data set",
)


class _NoAnswer(Exception):
    """No compiler could tell. The message is the row's reason."""


def compile_only(attempt: Attempt, rank: Rank, progress: WorkerState) -> None:
    """Leave a result, findings and a report in the attempt's folder."""
    preflight = _Preflight(attempt, progress)
    if attempt.job.point.script:
        preflight.of_script()
    with preflight.telling_why_not():
        preflight.of_kernel()


class _Preflight:
    """One point's compilation for one target."""

    def __init__(self, attempt: Attempt, progress: WorkerState) -> None:
        assert attempt.target is not None
        job, target = attempt.job, attempt.target
        self._job, self._target, self._folder = job, target, attempt.folder
        self._progress = progress
        enter_checkout(job.checkout)
        os.environ.update(
            {name: text for name, text in target.exports.items() if name not in job.point.env}
        )
        self._row = _machine.versions() | Row(
            env=to_json(inherited_variables(job.submitter) | dict(job.point.env))
        )
        code = self._code = UsersCode(job.point)
        with needed_for("a preflight", "JAX"):
            self._rehearsal = start_rehearsal(
                job, target, lambda: code.place_in(traceback.walk_stack(None))
            )
        self._source = KernelsSource(attempt)

    def of_kernel(self) -> None:
        job, rehearsal = self._job, self._rehearsal
        self._progress.advance(BUILDING)
        built = _build(job, rehearsal, self._code)
        self._progress.advance("compiling")
        workload, peak = built.workload, rehearsal.peak
        call = catch_call(jitted(workload.run), workload.args, rehearsal.first_device)
        copies = call.closed_over_bytes + (0 if workload.next_args else call.copied_bytes)
        findings = Findings(copies, peak.bytes, peak.place, call.callback_bytes)
        # A compiler may crash on arrays that no device could hold, and these still show that.
        _stored.write(self._folder / FINDINGS, findings)
        self._source.require_the_revision()
        row = self._row | built.row | Row(program=program_hash(call.function.lower(*call.args)))
        row |= self._source.to_row() | Row(inner_loops=int(workload.inner_loops))
        self._compile_unless_kept(
            row,
            findings,
            lambda: figures.of_kernel(job, self._target, workload, call, findings, self._code),
        )

    def _of_step(self, step: Step) -> None:
        self._progress.advance("compiling")
        self._source.require_the_revision()
        hashes = [each.program_hash() for each in step.calls]
        row = self._row | declared_work(self._job.point) | self._source.to_row()
        held = [
            [each.name, each.times, each.others, each.building.bytes, each.building.place]
            for each in step.calls
        ]
        self._compile_unless_kept(
            row | Row(step=step.name, program=joint_hash(hashes)),
            [hashes, held],
            lambda: figures.of_step(self._job, self._target, step, self._code),
        )

    def _compile_unless_kept(
        self, row: Row, findings: object, compile_: Callable[[], figures.Figures]
    ) -> None:
        stored = cache.place_of(self._job, self._target, row, findings)
        if self._target.compiles_anew or not cache.fetch(stored, self._folder):
            self._leave(row, *compile_())
            cache.keep(self._folder, stored)

    def of_script(self) -> NoReturn:
        here, limit = Path.cwd(), contextlib.ExitStack()

        def go_on(step: Step | BaseException) -> NoReturn:
            try:
                limit.close()
                os.chdir(here)
                with self.telling_why_not():
                    if isinstance(step, CompilesByItself):
                        raise _NoAnswer(
                            f"the script compiles {step} ahead of time, and a preflight cannot "
                            "call the executable: have it call the jitted function."
                        )
                    if isinstance(step, BaseException):
                        with _explaining_needs(self._code, _SCRIPTS_REMEDIES):
                            raise step
                    if not step.calls:
                        raise _NoAnswer(
                            f"step={step.name} calls no jitted function, and so has no program."
                        )
                    self._of_step(step)
            except BaseException as error:
                self._progress.end(error)
            self._progress.end()

        self._progress.advance(SEEKING_THE_STEP)
        limit.enter_context(_limited_memory())
        rehearse(self._job.point, self._rehearsal, self._code, go_on)

    @contextlib.contextmanager
    def telling_why_not(self) -> Iterator[None]:
        """Leave the reason as the result, if no compiler can answer."""
        try:
            yield
            return
        except _NoAnswer as error:
            reason, peak = str(error), self._rehearsal.peak
            findings = Findings(0, peak.bytes, peak.place, is_final=True)
            _stored.write(self._folder / FINDINGS, findings)
        except MissingLibrary as error:
            traceback.print_exc()
            reason = (
                f"it asks for one of CUDA's libraries: run pip install {package_of(str(error))}."
            )
            _stored.write(self._folder / FINDINGS, Findings(is_final=True))
        except RuntimeError as error:
            if "Unknown backend" not in str(error):
                raise
            reason = "it calls back to the host"
        row = self._row | Row(status=Status.ERROR, reason=reason)
        leave_row(self._folder / RESULT, row | self._source.to_row())

    def _leave(self, row: Row, found: Row, findings: Findings, details: Details) -> None:
        row |= found | Row(status=Status.OK)
        # All jobs of the point share this compilation, so the report leaves out how they would run.
        point = replace(
            self._job.to_row(),
            job="",
            repeat=None,
            backend="",
            timing="",
            profile=False,
            pgle=False,
        )
        card = self._target.card
        compiler = f"CUDA compiler, for {card.name}" if card else "CPU compiler"
        remark = f"This is a preflight: nothing was run, and the figures are from the {compiler}."
        write_report(self._folder, point | row, replace(details, remark=remark))
        _stored.write(self._folder / FINDINGS, replace(findings, is_final=True))
        leave_row(self._folder / RESULT, row)


def start_rehearsal(job: Job, target: Target, find_place: Callable[[], str]) -> Rehearsal:
    """Start JAX with the job's devices, on which nothing will be allocated or run."""
    configure(job, NCCL if target.card else CPU)
    if target.card:
        os.environ[XLA_FLAGS] += f" {_QUICK_CODE}"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if target.card else job.devices)
    if target.card:
        gpus = absent_gpus(target.card, job.devices, target.devices_per_node)
        present_devices(gpus)
        keep_memory_kinds()
        answer_for_cudnn(target.card)
        name_missing_libraries()
    rehearsal = Rehearsal(jax.devices()[0], find_place)
    redirect_constructors(rehearsal)
    return rehearsal


def _build(job: Job, rehearsal: Rehearsal, code: UsersCode) -> stages.Built:
    with _explaining_needs(code, _KERNELS_REMEDIES), core.set_current_trace(rehearsal):
        kernel = stages.import_kernel(job)
        with _limited_memory():
            built = stages.build(job, kernel)
    if not built.workload.jit:
        raise _NoAnswer("a workload with jit=False has no one program to compile.")
    return built


@contextlib.contextmanager
def _explaining_needs(code: UsersCode, remedies: tuple[str, str]) -> Iterator[None]:
    try:
        yield
    except (NeedsValues, MemoryError) as error:
        traceback.print_exc()
        place = code.place_in(reversed(list(traceback.walk_tb(error.__traceback__))))
        if isinstance(error, NeedsValues):
            need = f"needs the values of an array, and a preflight has none: {remedies[0]}"
        else:
            need = f"would take over {size(_HOST_BYTES)} of this machine's memory: {remedies[1]}"
        raise _NoAnswer(f"{place or 'the code'} {need}.") from None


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
