"""The page's paragraph on how the times were measured. It says only what the rows record."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from analysis._report.findings import describe_work
from analysis._tables.flags import has_flag
from analysis._tables.iterations import iterations_of_a_call
from analysis._tables.labels import count_noun
from analysis._tables.problems import (
    grid_of_one_device,
    grids,
    has_own_shape,
    own_axes,
    problem_name,
    shape_name,
)
from analysis._tables.runs import is_plain
from analysis._tables.series import spread_columns
from analysis._tables.study import Study
from analysis.records.dims import NO_GRID, Dims, grown_option
from analysis.records.flags import Flag
from analysis.records.identity import Timing, json_object
from analysis.records.schema import UNKNOWN_PRECISION, Status
from analysis.records.text import abbreviated_list, counted
from analysis.records.variables import XLA_FLAGS

_SOFTWARE = {
    "JAX": "jax_version",
    "jaxlib": "jaxlib_version",
    "Python": "python_version",
    "scalesweep": "scalesweep_version",
}
_HALF_PRECISIONS = ("bfloat16", "float16")
_STATISTICS = {"median_time": "median", "min_time": "minimum", "mean_time": "mean"}


def methods(study: Study) -> str:
    """Write the paragraph."""
    runs = study.runs[study.runs["status"] == Status.OK]
    if runs.empty:
        return "No job has a result."
    sentences = [_describe_subject(runs), *_describe_problem(runs), *_describe_software(runs)]
    from_sweeps = runs[runs["job"] != ""]
    if len(from_sweeps):
        sentences += _describe_timing(from_sweeps)
    if others := len(runs) - len(from_sweeps):
        sentences.append(
            f"{counted(others, 'result')} came from files that do not record "
            "warm-up, synchronisation or whether the result was checked."
        )
    return " ".join([*sentences, *_describe_points(study)])


def _describe_subject(runs: pd.DataFrame) -> str:
    cores = runs["cpu_model"].replace("", "CPU") + " cores"
    place = f"{_span(runs['devices'])} {count_noun(runs)}"
    if runs["devices"].max() == 1:
        place = place.removesuffix("s")
    if hardware := _listed(runs["device_kind"].mask(runs["device_kind"] == "cpu", cores)):
        place += f" ({hardware})"
    if runs["nodes"].notna().any() and count_noun(runs) != "nodes":
        place += f" on {_counted_span(runs['nodes'], 'node')}"
    if backends := _listed(runs["backend"]):
        place += f", with the {backends} backend"
    precisions = _listed(runs["precision"]) or "an unrecorded precision"
    names = _listed(runs["function"]) or "a program"
    return f"We timed {names} in {precisions} on {place}."


def _describe_problem(runs: pd.DataFrame) -> list[str]:
    """Describe what the kernel's name, its grid and its precision do not."""
    sentences = []
    if has_own_shape(runs) and not (is_plain(runs) & (runs["grid"] == NO_GRID)).all():
        problems = map(_problem_in_own_terms, runs.to_dict("records"), grids(runs))
        sentences.append(f"The problem was {'; '.join(sorted(set(problems))[:8])}.")
    if own_axes(runs):
        sentences.append(f"The mesh was {_listed(runs['mesh'])}.")
    narrow = runs[runs["precision"].isin(_HALF_PRECISIONS) & runs["dtypes"].str.contains("float32")]
    if len(narrow):
        sentences.append(f"Beside {_listed(narrow['precision'])}, some of the data was float32.")
    is_known = ~runs["matmul_precision"].isin(["", UNKNOWN_PRECISION])
    is_other = is_known & (runs["matmul_precision"] != runs["precision"])
    if is_other.any():
        precisions = runs["matmul_precision"][is_other].str.split().explode()
        sentences.append(f"Matrix products ran in {_listed(precisions)}.")
    return sentences


def _problem_in_own_terms(cells: Mapping[str, Any], whole: Dims) -> str:
    per_device = grid_of_one_device(cells)
    size = shape_name(whole)
    if per_device is not None:
        size = f"{problem_name(per_device, cells, 1)} per device"
    options = json_object(cells["options"]) or {}
    others = [
        f"{name} {value}" for name, value in options.items() if name != grown_option(cells["grow"])
    ]
    return ", ".join(filter(None, [size, *others])) or "the kernel's own"


def _describe_software(runs: pd.DataFrame) -> list[str]:
    sentences = []
    known = {name: column for name, column in _SOFTWARE.items() if any(runs[column])}
    if versions := [f"{name} {_listed(runs[column])}" for name, column in known.items()]:
        flags = _listed(runs["xla_flags"])
        with_flags = f", and XLA's flags were {flags}" if flags else ""
        sentences.append(f"The software was {', '.join(versions)}{with_flags}.")
    variables = [
        f"{name.removeprefix('env.')}={value}"
        for name in spread_columns(runs, "env")
        if name != f"env.{XLA_FLAGS}"
        for value in runs[name].dropna().unique()
        if value != ""
    ]
    if variables:
        sentences.append(f"Runs had the environment variables {_listed(variables)}.")
    return sentences


def _describe_timing(runs: pd.DataFrame) -> list[str]:
    cores = ""
    if has_flag(runs, Flag.OVERSUBSCRIBED).any():
        cores = ", some with more devices than cores"
    elif (runs["device_kind"] == "cpu").any():
        cores = ", with a core for each CPU device"
    is_unchecked = has_flag(runs, Flag.UNCHECKED)
    check = ""
    if not is_unchecked.any():
        check = ", and its result was checked"
    elif not is_unchecked.all():
        check = ", and its result was checked where the kernel has a check"
    starts_cold = any(Timing.parse(text).warmup == 0 for text in runs["timing"].unique())
    warmup = "" if starts_cold else " after warm-up"
    calls = f"{_span(runs['samples'])} calls" if runs["samples"].notna().any() else "Calls"
    sentences = [
        f"Each run had fresh processes{cores}.",
        f"The kernel {_describe_compiling(runs)}{check}.",
        f"{calls} were then timed{warmup}, each until its output was ready.",
    ]
    if count := iterations_of_a_call(runs, "median_time"):
        sentences.append(f"A call held {count} iterations, and the times are those of one.")
    if (runs["processes"] > 1).any():
        sentences.append(
            "Processes met at a barrier before each call, and a sample is the slowest one's time."
        )
    return sentences


def _describe_compiling(runs: pd.DataFrame) -> str:
    # A repeat that reused an executable has none of these times.
    is_on_host = runs["compile_time"][runs["first_call_time"].notna()].isna()
    if is_on_host.any() and is_on_host.all():
        return "was a host function"
    return "was compiled ahead of time" + (
        " unless it was a host function" if is_on_host.any() else ""
    )


def _describe_points(study: Study) -> list[str]:
    time = f"{_STATISTICS.get(study.metric, study.metric)} time"
    if study.metric == "median_time" and is_plain(study.runs).all():
        time = "time"
    tables = filter(None, [*study.scaling, study.roofline, study.collectives])
    repeats = pd.Series([count for table in tables for count in table.frame["repeats"]])
    if repeats.max() > 1:
        sentences = [
            f"A point is the geometric mean of the {time}s of {_span(repeats)} runs, "
            "with a 95% t interval on their logarithms."
        ]
    else:
        sentences = [f"A point is the {time} of a single run, and so has no interval."]
    if study.scaling:
        noun = count_noun(study.runs)
        base = f"{study.baseline} {noun}" if study.baseline else f"the fewest {noun} of its curve"
        if not is_plain(study.runs).all():
            sentences.append("Each point uses the fastest process grid that was measured.")
        sentences.append(f"Efficiency is relative to {base}.")
        points = (
            point
            for curves in study.scaling
            for point in curves.frame[["work_basis"]].to_dict("records")
        )
        sentences += filter(None, [describe_work(points)])
    return sentences


def _listed(values: Iterable[object]) -> str:
    *others, last = sorted({str(value) for value in values} - {""}) or [""]
    return f"{abbreviated_list(others, 8)} and {last}" if others else last


def _span(counts: pd.Series) -> str:
    low, high = counts.min(), counts.max()
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def _counted_span(counts: pd.Series, noun: str) -> str:
    return f"{_span(counts)} {noun}{'s' if counts.max() > 1 else ''}"
