"""A job's report.md: all that is known of one measurement, for a person to read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from analysis._dims import dims_text
from analysis._rows import WARNINGS, Row
from analysis._text import duration, markdown_table, quantity, size
from runner._inspect.audit import Collective
from runner._inspect.trace import Breakdown

_PARAMETERS = (
    "function target options code precision dtypes matmul_precision scaling backend devices processes nodes "
    "timing profile pgle repeat"
)
_ENVIRONMENT = (
    "device_kind cpu_model hosts slurm_job_id jax_version jaxlib_version python_version scalesweep_version "
    "xla_flags git_commit"
)
_TIMES = {
    "median_time": "Median",
    "min_time": "Fastest",
    "mean_time": "Mean",
    "max_time": "Slowest",
    "std_time": "Standard deviation",
    "rank_spread": "Slowest rank less fastest, median",
    "jit_time": "Trace, lower, compile and first call",
    "trace_time": "Trace",
    "lower_time": "Lower",
    "compile_time": "Compile",
    "first_call_time": "First call",
}
_TRACED = {
    "compute_time": "Compute",
    "comm_time": "Collectives",
    "wait_time": "Of those, waiting for another device",
    "other_time": "The rest: dispatch, host callbacks, idle",
}
_SIZES = {
    "argument_size": "Arguments",
    "output_size": "Outputs",
    "temp_size": "Temporaries",
    "alias_size": "Donated",
    "generated_code": "Generated code",
    "bytes_accessed": "Bytes accessed",
}


@dataclass(frozen=True)
class Details:
    """What a report shows beyond the row."""

    listings: Mapping[str, str]
    # Milliseconds, by rank and sample.
    times: np.ndarray | None = None
    arrays: Mapping[str, str] | None = None
    collectives: Sequence[Collective] | None = None
    breakdown: Breakdown | None = None


def job_report(row: Row, details: Details) -> str:
    grids = [["grid", dims_text(row[axis] for axis in "xyz")], ["pdims", dims_text([row["px"], row["py"]])]]
    compiler = [[label, size(row.get(column))] for column, label in _SIZES.items()]
    sections = {
        "Parameters": markdown_table([["Parameter", "Value"], *_known(row, _PARAMETERS), *grids]),
        "Results": markdown_table([["Result", "Value"], *_results(row)]),
        "The compiler's figures": markdown_table(
            [["For one device", "Value"], *compiler, ["Operations", quantity(row.get("flops"), "FLOP")]]
        ),
        "Environment": markdown_table([["Item", "Value"], *_known(row, _ENVIRONMENT)]),
    }
    if details.arrays:
        sections["Inputs and outputs"] = "\n\n".join(
            f"{name}:\n\n{_fenced(text)}" for name, text in details.arrays.items()
        )
    if details.collectives is not None:
        sections["Collectives"] = _collectives(details.collectives, row)
    if details.breakdown:
        sections["Where the time goes"] = _breakdown(details.breakdown)
    if details.times is not None:
        samples = [[f"Run {n}", f"{ms:.6f}"] for n, ms in enumerate(details.times.max(axis=0))]
        sections["Samples"] = markdown_table([["Sample", "Time of the slowest rank (ms)"], *samples])
    sections |= {title: _fenced(text) for title, text in details.listings.items()}
    return "# Job report\n" + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())


def _known(row: Row, columns: str) -> list[list[str]]:
    return [[name, str(row[name])] for name in columns.split() if row.get(name) not in (None, "")]


def _results(row: Row) -> list[list[str]]:
    lines = _known(row, "status reason samples")
    lines += [[f"Warning: {flag}", WARNINGS[flag]] for flag in (row.get("warnings") or "").split()]
    lines += [[label, duration(row[column])] for column, label in _TIMES.items() if row.get(column) is not None]
    for column, label, unit in (("model_flops", "Arithmetic", "FLOP"), ("model_bytes", "Memory traffic", "B")):
        if row.get(column) and row.get("median_time"):
            rate = quantity(row[column] / row["median_time"] * 1e3, f"{unit}/s")
            lines.append([f"{label}, by the kernel's count", f"{quantity(row[column], unit)} a call, {rate}"])
    return lines


def _collectives(found: Sequence[Collective], row: Row) -> str:
    if not found:
        return "The program has none."
    lines = [["Kind", "Times a call", "Group size", "From one device, each time", "Comes from"]]
    for each in found:
        counts = ("unknown" if count is None else str(count) for count in (each.count, each.group))
        origin = each.origin + " (the partitioner's)" * bool(each.gathered)
        lines.append([each.kind, *counts, size(each.bytes), origin.strip()])
    return f"{markdown_table(lines)}\n\nIn all, from one device in one call: {size(row.get('comm_bytes'))}."


def _breakdown(breakdown: Breakdown) -> str:
    parts = [[label, duration(breakdown.row[column])] for column, label in _TRACED.items()]
    devices = [[str(n), *map(duration, times)] for n, times in enumerate(breakdown.devices)]
    operations = [[name, role, duration(ms)] for name, role, ms in breakdown.operations]
    tables = (
        [["A traced call", "Time"], *parts],
        [["Device", "Compute", "Collectives", "The rest"], *devices],
        [["Costliest operations", "Kind", "For each call and device"], *operations],
    )
    return "\n\n".join(
        [*map(markdown_table, tables), "Perfetto opens the `.trace.json.gz` under `trace/`, and XProf a rank's folder."]
    )


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
