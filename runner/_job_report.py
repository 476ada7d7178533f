"""A job's report.md: all that is known of one measurement, for a person to read."""

import re
from collections.abc import Mapping

import numpy as np

from analysis._dims import dims_text
from analysis._rows import WARNINGS, Row
from analysis._text import duration, markdown_table, quantity, size

_PARAMETERS = "function target options code precision dtypes scaling backend devices processes nodes timing repeat"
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
_SIZES = {
    "argument_size": "Arguments",
    "output_size": "Outputs",
    "temp_size": "Temporaries",
    "alias_size": "Donated",
    "generated_code": "Generated code",
    "bytes_accessed": "Bytes accessed",
}


def job_report(row: Row, times: np.ndarray | None, listings: Mapping[str, str]) -> str:
    """`times` is in milliseconds, by rank and sample."""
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
    if times is not None:
        samples = [[f"Run {n}", f"{ms:.6f}"] for n, ms in enumerate(times.max(axis=0))]
        sections["Samples"] = markdown_table([["Sample", "Time of the slowest rank (ms)"], *samples])
    sections |= {title: _fenced(text) for title, text in listings.items()}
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


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
