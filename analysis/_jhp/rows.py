"""What jax-hpc-profiler's rows need: ranks folded, samples found, and misleading means flagged."""

import re
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis._jhp.layouts import JHP_COLUMNS, LAYOUTS, report_name
from analysis._points.rows import add_flag, has_inflated_mean
from analysis._read.paths import Paths, find_sources
from analysis._read.runs import read_runs
from analysis._warn import warn
from analysis.records.flags import Flag
from analysis.records.text import abbreviated_list

_SETTINGS = JHP_COLUMNS[:9]
_SAMPLE = re.compile(r"^\|\s*Run \d+\s*\|\s*(\d+\.?\d*(?:e[-+]?\d+)?)\s*\|", re.MULTILINE)
# The samples come before the listings, which can be huge.
_REPORT_HEAD = 2**20


def _adapt_rows(frame: pd.DataFrame, path: Path, text: str) -> pd.DataFrame:
    if not text.endswith("\n"):
        _warn_of_cut_value(frame, path)
    if "rank" in frame:
        frame = _fold_ranks(frame, path)
    if "format" not in frame and "jit_time" in frame:
        # jax-hpc-profiler writes 0 for a first call that it did not time.
        frame = frame.assign(jit_time=frame["jit_time"].mask(frame["jit_time"] == 0))
    if {"min_time", "mean_time", "max_time", *_SETTINGS} <= set(frame):
        frame = _add_medians_from_reports(frame, path)
        _warn_of_disordered_times(frame, path)
        from_outside_a_sweep = frame["job"] == "" if "job" in frame else True
        frame = add_flag(frame, has_inflated_mean(frame) & from_outside_a_sweep, Flag.INFLATED_MEAN)
    return frame


DIALECT = replace(LAYOUTS, adapt_rows=_adapt_rows)


def load_paths(paths: Paths, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read the files as `analysis.load` does."""
    return read_runs(find_sources([paths]), DIALECT, columns)


def _warn_of_cut_value(frame: pd.DataFrame, path: Path) -> None:
    """Warn if the file's last number is far smaller than those above it."""
    if frame.columns[-1] == "flops" and frame["flops"].isna().all():
        frame = frame.drop(columns="flops")
    column = frame.iloc[:, -1]
    if column.name in ("temp_size", "last_time") and column.iloc[-1] < column.iloc[:-1].min() / 9:
        warn(
            f"{path}, line {frame.index[-1]} has no line end, "
            f"so its {column.name} may have been cut short."
        )


def _warn_of_disordered_times(frame: pd.DataFrame, path: Path) -> None:
    low, mean, high = frame["min_time"], frame["mean_time"], frame["max_time"]
    if len(lines := frame.index[(low > 1.001 * mean) | (mean > 1.001 * high)]):
        warn(
            f"{path}, line {abbreviated_list(lines)}: "
            "mean_time is not between min_time and max_time."
        )


def _fold_ranks(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Make one row of each run, with the slowest rank's times.

    A rank's second row belongs to the second run.
    """
    keys = [name for name in frame if name in _SETTINGS or frame[name].dtype != float]
    values = [name for name in frame if name not in keys]
    run = frame.groupby([*keys, "rank"], dropna=False, sort=False).cumcount()
    runs = frame.assign(line=frame.index, run=run).groupby([*keys, "run"], dropna=False, sort=False)
    folded = runs[values].max().assign(line=runs["line"].min(), processes=runs.size())
    folded = folded.reset_index().set_index("line")
    # There is a process for each device or for each node.
    count = folded["processes"]
    plausible = (count >= folded["px"] * folded["py"]) | (count == folded.get("nodes"))
    incomplete = (count != folded["rank"] + 1) | ~plausible
    if incomplete.any():
        lines = abbreviated_list(folded.index[incomplete])
        warn(f"{path}, line {lines}: some ranks of this run have no row.")
    return add_flag(folded.drop(columns=["rank", "run"]), incomplete, Flag.MISSING_RANKS)


def _add_medians_from_reports(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Take the median from the samples in a row's report, where there is one beside the file."""
    reports: dict[str, list[Path]] = {}
    for report in path.with_suffix("").glob("*.md") if path.with_suffix("").is_dir() else ():
        # Our Timer adds a suffix where two runs would get one name.
        usual_name = re.sub(r"~\w+(?=\.md$)", "", report.name)
        reports.setdefault(usual_name.lower(), []).append(report)
    if not reports:
        return frame
    frame = frame.assign(**{name: frame.get(name, np.nan) for name in ("median_time", "samples")})
    found = {}
    for line, row in frame[frame["median_time"].isna()].to_dict("index").items():
        for samples in filter(None, map(_read_samples, reports.get(report_name(row).lower(), ()))):
            # Each run overwrites the report, so it may be another row's.
            summary = min(samples), statistics.fmean(samples)
            if np.allclose(summary, (row["min_time"], row["mean_time"]), rtol=1e-4, atol=1e-4):
                found[line] = statistics.median(samples), len(samples)
    if found:
        frame.loc[list(found), ["median_time", "samples"]] = list(found.values())
    return frame


def _read_samples(report: Path) -> list[float]:
    try:
        with report.open(encoding="utf-8", errors="replace") as file:
            return [float(time) for time in _SAMPLE.findall(file.read(_REPORT_HEAD))]
    except OSError as error:
        warn(f"{report} cannot be read ({error.strerror}), so its row has no median_time.")
        return []
