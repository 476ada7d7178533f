"""The row format. Workers import this, so it uses the standard library alone."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

FORMAT = 1

Row = dict[str, Any]


def _typed(kind: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), kind)


# The first twenty are jax-hpc-profiler's, in its order.
COLUMNS: dict[str, type] = {
    **_typed(str, "function precision"),
    **_typed(int, "x y z px py"),
    "backend": str,
    "nodes": int,
    **_typed(float, "jit_time min_time max_time mean_time std_time last_time"),
    **_typed(float, "generated_code argument_size output_size temp_size flops"),
    "format": int,
    "job": str,
    "repeat": int,
    **_typed(str, "scaling grid"),
    **_typed(bool, "profile pgle"),
    **_typed(str, "options timing target code status reason warnings"),
    **_typed(int, "devices processes"),
    **_typed(str, "device_kind cpu_model dtypes"),
    "median_time": float,
    "samples": int,
    **_typed(float, "rank_spread trace_time lower_time compile_time first_call_time"),
    **_typed(float, "alias_size bytes_accessed model_flops model_bytes comm_bytes"),
    **_typed(float, "compute_time comm_time wait_time other_time"),
    **_typed(str, "comm_kind matmul_precision"),
    "cache_size": float,
    **_typed(str, "hosts slurm_job_id jax_version jaxlib_version python_version scalesweep_version"),
    **_typed(str, "xla_flags git_commit date"),
}

JHP_COLUMNS = tuple(COLUMNS)[:20]
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "ppermute")
SIZES = ("generated_code", "argument_size", "output_size", "temp_size")

FAILURES = ("wrong", "error", "oom", "timeout", "crashed", "cancelled")
STATUSES = ("ok", "skipped", "pending", *FAILURES)

WARNINGS = {
    "oversubscribed": "more CPU devices than cores, so the time says nothing about scaling",
    "shared_node": "another Slurm job ran on the same node; hydra.launcher.exclusive=true prevents that",
    "busy_cores": "another program used the job's cores while it was timed; close it, and add rerun=true",
    "noisy": "the samples vary by more than 10%; close other programs or use a larger grid",
    "unchecked": "the kernel has no check, so its result may be wrong",
    "constant_inputs": "the data is not passed in args, so the compiler may have done the work in advance",
    "recompiled": "a timed call compiled, and its sample was set aside",
    "inflated_mean": "a slow sample, often a compile, has inflated mean_time; median_time and min_time are sound",
    "missing_ranks": "some ranks have no row, so the slowest may be missing",
    "hidden_gather": "the partitioner gathers a whole array on every device; report.md says where to use shard_map",
    "audit_failed": "the compiled code could not be read, so comm_bytes is unknown; the times are sound",
    "trace_failed": "the traced pass failed, and the rank's log says why; the times are sound",
    "pgle_empty": "the profile was empty, as it always is on CPU, so any difference from pgle=false is noise",
    "above_roof": "faster than its roof allows; the note gives the likely cause",
    "disagrees": "the file's own rates differ from those of its time and counts, which are used",
    "repeat_failed": "another repeat of this point failed",
}

_REPORT_KEYS = ("x", "px", "py", "backend", "precision", "function")

# A spreadsheet runs a cell that starts like this. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class InputError(ValueError):
    """A file or a request that cannot be used. The message is for the user."""


class NewerFormat(InputError):
    """Never passed over with a warning, since the rows are sound and would be missed."""


def protect(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(float(value))
    return protect(value) if isinstance(value, str) else str(value)


def to_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = tuple(COLUMNS), header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header:
        writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    draft.replace(path)


def require_known_format(version: float, where: object) -> None:
    if version > FORMAT:
        raise NewerFormat(
            f"{where} has row format {version:g}, and this version reads up to {FORMAT}: upgrade scalesweep."
        )


def jhp_cells(row: Mapping[str, Any]) -> Row:
    """A row as jax-hpc-profiler spells its unknowns."""
    known = {name: value for name, value in row.items() if cell(value)}
    return dict.fromkeys(JHP_COLUMNS, "N/A") | {"jit_time": 0, "nodes": 1} | known


def report_name(row: Mapping[str, Any]) -> str:
    """The name that jax-hpc-profiler gives a row's report, without what a file name cannot have."""
    name = "_".join(cell(row[key]) if key in ("x", "px", "py") else row[key] for key in _REPORT_KEYS)
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name).encode()[:200].decode(errors="ignore") + ".md"
