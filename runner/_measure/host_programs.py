"""The programs that a host function or a script's step runs, and their figures taken together."""

import contextlib
import functools
import operator
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax

from analysis.records.flags import merge_flags
from analysis.records.schema import Row
from runner._inspect.lowered import joint_hash, program_hash
from runner._inspect.traffic import Data
from runner._measure import auditing, timing
from runner._measure.job_report import Details, ProgramLine
from runner._measure.program import Program, slowest_compile_times
from runner._process.ranks import Ranks
from runner._source.users_code import UsersCode
from runner._unstable.executions import Executable, Executions
from runner._unstable.missing import needed_for


@dataclass(frozen=True)
class Part:
    """One of a call's programs. Its arrays need have no values."""

    name: str
    program: Program
    calls: int
    inputs: Sequence[Any]
    outputs: Sequence[Any]


@dataclass(frozen=True)
class Inspected:
    """What the programs show. Only rank 0 has more than their times and their texts."""

    row: Row
    details: Details
    # The compiled code, by the name that a trace gives each program.
    texts: Mapping[str, str]


def watch_compilations() -> Executions | None:
    """Call this before any of the programs is compiled."""
    with needed_for("the figures of the programs that host code runs", "JAX", goes_on=True):
        return Executions()
    return None


class HostPrograms:
    """The programs that each of the watched calls has run."""

    def __init__(
        self,
        executions: Executions | None,
        is_jitted: Callable[[], bool] = lambda: True,
        on_unjitted: Callable[[Sequence[Any], Sequence[Any]], None] = lambda *arrays: None,
    ) -> None:
        """`on_unjitted` gets the inputs and outputs of each program that `is_jitted` denies."""
        self._executions, self._is_jitted, self._on_unjitted = executions, is_jitted, on_unjitted
        self._thread = threading.get_ident()
        self._counts: list[Counter[int]] = []
        self._unjitted_times: list[float] = []
        self._parts: dict[int, Part] = {}
        # One that was compiled before the watching began would be missing from all the figures.
        self._are_known = executions is not None

    @contextlib.contextmanager
    def watching_a_call(self) -> Iterator[None]:
        """Each program is waited for meanwhile."""
        self._counts.append(Counter())
        self._unjitted_times.append(0)
        executions = self._executions
        with executions.observed(self._run) if executions else contextlib.nullcontext():
            yield

    def _run(self, executable: Executable | None, args: Sequence[Any], run: Any) -> Any:
        if threading.get_ident() != self._thread:
            return run()
        inputs = _without_values(args)
        milliseconds, outputs = timing.time_call(run, (), jax.block_until_ready)
        if not self._is_jitted():
            self._unjitted_times[-1] += milliseconds
            self._on_unjitted(args, outputs)
        if executable is None:
            self._are_known = False
            return outputs
        key = id(executable.compiled.xla_extension_executable())
        self._counts[-1][key] += 1
        if key not in self._parts:
            program = Program(None, executable.lowered, executable.compiled, *executable.times)
            self._parts[key] = Part(executable.name, program, 0, inputs, _without_values(outputs))
        return outputs

    def keep_last_steps(self, calls: int) -> None:
        """Take so many of the watched calls together for one, and keep the last two of those."""
        total = len(self._counts)
        spans = [slice(end - calls, end) for end in (total - calls, total) if end >= calls]
        self._counts = [sum(self._counts[span], Counter()) for span in spans]
        self._unjitted_times = [sum(self._unjitted_times[span]) for span in spans]

    @property
    def unjitted_time(self) -> float:
        """The milliseconds of a call in the programs that `is_jitted` has denied."""
        return min(self._unjitted_times)

    @property
    def parts(self) -> list[Part]:
        """The programs that every call has run, or the last call's if those are half or fewer."""
        common, last = functools.reduce(operator.and_, self._counts), self._counts[-1]
        # A step that compiles each time has another executable each time.
        counts = common if common.total() * 2 > min(map(Counter.total, self._counts)) else last
        return [replace(self._parts[key], calls=calls) for key, calls in counts.items()]

    def texts(self) -> dict[str, str]:
        """Return the compiled code by each module's name. The largest of a name speaks for it."""
        texts = sorted((part.program.text for part in self.parts), key=len)
        return {text.partition(",")[0].removeprefix("HloModule "): text for text in texts}

    def inspect(self, code: UsersCode, ranks: Ranks, inner_loops: int = 1) -> Inspected:
        """Read the programs. Every rank must call this."""
        parts = self.parts if self._are_known else []
        row = slowest_compile_times([part.program for part in parts], ranks)
        if ranks.index or not parts:
            return Inspected(row, Details({}), self.texts())
        figures, details = combined_figures(parts, code, inner_loops)
        return Inspected(row | figures, details, self.texts())


def _without_values(arrays: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
    return [
        jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=each.sharding)
        for each in arrays
        if isinstance(each, jax.Array)
    ]


def inputs_and_outputs(parts: Sequence[Part]) -> tuple[list[Any], list[Any]]:
    """Return the inputs and the outputs of all these programs."""
    inputs = [array for part in parts for array in part.inputs]
    return inputs, [array for part in parts for array in part.outputs]


def combined_figures(
    parts: Sequence[Part], code: UsersCode, inner_loops: int = 1
) -> tuple[Row, Details]:
    """Add up the programs' work and traffic. The sizes are those of the one that needs the most."""
    figures = [part.program.figures() for part in parts]
    largest, sizes = max(
        zip(parts, figures, strict=True), key=lambda pair: pair[1].compiler_memory or 0
    )
    # A small program's gather is measured against the data of the whole call.
    data = Data(
        auditing.sizes_of(*inputs_and_outputs(parts)).sharded, [n.size for n in largest.inputs]
    )
    audits = [auditing.audit_program(part.program, data, code) for part in parts]

    def total(counts: Sequence[float | None]) -> float | None:
        known = [n * part.calls for n, part in zip(counts, parts, strict=True) if n is not None]
        return sum(known) / inner_loops if len(known) == len(parts) else None

    products = {name for audit in audits for name in audit.row.matmul_precision.split()}
    row = replace(
        sizes,
        # The compiler counts a loop's body once, and the iterations may be in such a loop.
        flops=total([each.flops for each in figures]) if inner_loops == 1 else None,
        bytes_accessed=total([n.bytes_accessed for n in figures]) if inner_loops == 1 else None,
        comm_bytes=total([audit.row.comm_bytes for audit in audits]),
        matmul_precision=" ".join(sorted(products)),
        warnings=merge_flags(*(audit.row.warnings for audit in audits)),
        program=joint_hash(program_hash(part.program.lowered) for part in parts),
    )
    collectives = [
        replace(each, count=each.count and each.count * part.calls)
        for part, audit in zip(parts, audits, strict=True)
        for each in audit.found or ()
    ]
    listings = {
        title: "\n\n".join(audit.listings.get(title, "") for audit in audits)
        for title in audits[0].listings
    }
    lines = [
        ProgramLine(part.name, part.calls, each.compiler_memory or 0, each.flops)
        for part, each in zip(parts, figures, strict=True)
    ]
    is_read = all(audit.found is not None for audit in audits)
    return row, Details(listings, collectives=collectives if is_read else None, programs=lines)
