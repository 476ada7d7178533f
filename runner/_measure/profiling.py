"""Traced passes, apart from the timed samples.

Both are collective, and a rank whose profiler fails keeps in step with the others.
"""

import base64
import contextlib
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jax
from jax.experimental.profiler import get_profiled_instructions_proto

from analysis.records.schema import Row
from runner._inspect import events, hlo, trace
from runner._inspect.phases import Span, name_phases
from runner._measure import timing
from runner._measure.calls import Calls
from runner._measure.ranks import Ranks
from runner._measure.trace_limits import TraceLimits
from runner._measure.users_code import UsersCode

_TRACED_MS, _FEWEST_CALLS, _MOST_CALLS = 400, 3, 12
_PGLE_CALLS = 3
_MANY_OPERATIONS, _DISTORTED = 5000, 1.5
# With more ranks than this, only the first one's trace is kept.
_MOST_TRACES = 16


@contextlib.contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except Exception:
        traceback.print_exc()


@contextlib.contextmanager
def _tracing(folder: Path) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    # Python's own calls would cost more than a small kernel.
    options.python_tracer_level, options.host_tracer_level = 0, 1
    with _logging_errors():
        jax.profiler.start_trace(folder, profiler_options=options)
    yield
    with _logging_errors():
        jax.profiler.stop_trace()


def _traced_call(calls: Calls, ranks: Ranks, before: Callable[[], None] = lambda: None) -> None:
    args = calls.inputs.fresh()
    before()
    ranks.barrier()
    with jax.profiler.TraceAnnotation(events.CALL):
        _, output = timing.time_call(calls.call, args, calls.wait)
    calls.inputs.take(output)


def breakdown(
    folder: Path, calls: Calls, ranks: Ranks, timed: Row, code: UsersCode
) -> trace.Breakdown | None:
    """Split a call's time. The result is None if any rank's trace failed, whose log says why."""
    own = folder / "trace" / f"rank{ranks.index}"
    milliseconds = (timed.median_time or 0) * calls.inner_loops
    wanted = max(_FEWEST_CALLS, min(_MOST_CALLS, int(_TRACED_MS / milliseconds)))
    on_gpus = jax.default_backend() != "cpu"
    held = 0 if on_gpus else (timed.peak_memory or 0) * jax.local_device_count()
    with _tracing(own), TraceLimits(on_gpus, milliseconds / 1e3, held) as limits:
        for count in range(1, wanted + 1):
            _traced_call(calls, ranks, limits.begin_call)
            if not all(ranks.gather(limits.has_room_after(count))):
                break
    summary = None
    with _logging_errors():
        known = _read_operations(calls, code)
        spans, operations = events.read(own, known.roles)
        if len(spans) != count:
            raise ValueError(f"the trace was cut short: it has {len(spans)} of {count} calls")
        _require_undistorted(spans, len(operations), milliseconds)
        summary = trace.summarise(spans, operations, known.phases)
    if summary is None or (ranks.index and ranks.count > _MOST_TRACES):
        shutil.rmtree(own, ignore_errors=True)
    summaries = ranks.gather(summary)
    with _logging_errors():
        if all(summaries):
            return replace(trace.combine(summaries, calls.inner_loops), origins=known.origins)
    return None


def _require_undistorted(spans: Sequence[Span], operations: int, milliseconds: float) -> None:
    """Refuse a trace whose times are mostly the profiler's, which takes some for each operation."""
    traced = min(end - start for start, end in spans)
    each = operations // len(spans) // jax.local_device_count()
    if each > _MANY_OPERATIONS and traced > _DISTORTED * milliseconds:
        raise ValueError(
            f"a call has {each:,} operations, and the profiler made it take {traced:.0f} ms in "
            f"place of {milliseconds:.0f}"
        )


@dataclass(frozen=True)
class _Operations:
    """What the compiled code says of the operations in a trace, by their names."""

    roles: dict[str, str]
    phases: dict[str, str]
    origins: dict[str, str]


def _read_operations(calls: Calls, code: UsersCode) -> _Operations:
    roles: dict[str, str] = {}
    op_names, origins, functions = {}, {}, set()
    for program, text in calls.compiled_texts().items():
        module = hlo.parse(text, code.has_file)
        prefix = "" if calls.program else f"{program}/"
        roles |= {prefix + name: role for name, role in events.roles(module).items()}
        functions |= module.frames.functions
        for instruction, speaker in module.instructions():
            # A jitted kernel's own function holds all, and so is no phase of it.
            inner = speaker.op_name.replace(speaker.op_name.partition("/")[0] + "/", "/")
            op_names[prefix + instruction.name] = inner if calls.program else speaker.op_name
            origins[prefix + instruction.name] = module.origin(speaker)
    phases = name_phases(op_names, code.scopes, functions)
    origins |= {name: f"{origins[name]}, in {phase}" for name, phase in phases.items()}
    return _Operations(roles, phases, origins)


def instruction_profile(calls: Calls, ranks: Ranks) -> bytes:
    """Return rank 0's profile on every rank.

    With profiles of their own, ranks could order their collectives differently.
    """
    profile = b""
    # A GPU's first call also sets up its communicators.
    jax.block_until_ready(calls.call(*calls.inputs.fresh()))
    with tempfile.TemporaryDirectory() as folder:
        with _tracing(Path(folder)):
            for _ in range(_PGLE_CALLS):
                _traced_call(calls, ranks)
        with _logging_errors():
            [run] = Path(folder).glob("plugins/profile/*")
            profile = get_profiled_instructions_proto(str(run)) if ranks.index == 0 else b""
    return base64.b64decode(ranks.gather(base64.b64encode(profile).decode())[0])
