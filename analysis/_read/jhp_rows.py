"""What rows from outside a sweep need: ranks folded, samples found, and misleading means flagged."""

import re
import statistics
from pathlib import Path

import numpy as np
import pandas as pd

from analysis._rows import JHP_COLUMNS, report_name
from analysis._tables.doubts import flagged, has_inflated_mean
from analysis._warn import some, warn

_SETTINGS = list(JHP_COLUMNS[:9])
_SAMPLE = re.compile(r"^\|\s*Run \d+\s*\|\s*(\d+\.?\d*(?:e[-+]?\d+)?)\s*\|", re.MULTILINE)
# The samples come before the listings, which can be huge.
_REPORT_HEAD = 2**20


def finished(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    if "rank" in frame:
        frame = _fold_ranks(frame, path)
    if "format" not in frame and "jit_time" in frame:
        # jax-hpc-profiler writes 0 for a first call that it did not time.
        frame = frame.assign(jit_time=frame["jit_time"].mask(frame["jit_time"] == 0))
    if {"min_time", "mean_time", "max_time", *_SETTINGS} <= set(frame):
        frame = _with_reports(frame, path)
        disordered = (frame["min_time"] > 1.001 * frame["mean_time"]) | (frame["mean_time"] > 1.001 * frame["max_time"])
        if disordered.any():
            warn(f"{path}, line {some(frame.index[disordered])}: mean_time is not between min_time and max_time.")
        outside = frame["job"] == "" if "job" in frame else True
        frame = flagged(frame, has_inflated_mean(frame) & outside, "inflated_mean")
    return frame


def _fold_ranks(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """One row for each run, with the slowest rank's times. A rank's second row belongs to the second run."""
    keys = [name for name in frame if name in _SETTINGS or frame[name].dtype == object]
    run = frame.groupby([*keys, "rank"], dropna=False, sort=False).cumcount()
    runs = frame.assign(line=frame.index, run=run).groupby([*keys, "run"], dropna=False, sort=False)
    values = [name for name in frame if name not in keys]
    folded = runs[values].max().assign(line=runs["line"].min(), processes=runs.size()).reset_index().set_index("line")
    # There is a process for each device or for each node.
    count = folded["processes"]
    whole = (count == folded["rank"] + 1) & ((count >= folded["px"] * folded["py"]) | (count == folded.get("nodes")))
    if not whole.all():
        warn(f"{path}, line {some(folded.index[~whole])}: some ranks of this run have no row.")
    return flagged(folded.drop(columns=["rank", "run"]), ~whole, "missing_ranks")


def _with_reports(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    reports: dict[str, list[Path]] = {}
    for report in path.with_suffix("").glob("*.md") if path.with_suffix("").is_dir() else ():
        reports.setdefault(re.sub(r"~\w+(?=\.md$)", "", report.name).lower(), []).append(report)
    if not reports:
        return frame
    frame = frame.assign(**{name: frame.get(name, np.nan) for name in ("median_time", "samples")})
    found = {}
    for line, row in frame[frame["median_time"].isna()].to_dict("index").items():
        for samples in map(_samples, reports.get(report_name(row).lower(), ())):
            # Each run overwrites the report, so it may be another row's.
            summary = (min(samples), statistics.fmean(samples)) if samples else (np.nan, np.nan)
            if np.allclose(summary, (row["min_time"], row["mean_time"]), rtol=1e-4, atol=1e-4):
                found[line] = statistics.median(samples), len(samples)
    if found:
        frame.loc[list(found), ["median_time", "samples"]] = list(found.values())
    return frame


def _samples(report: Path) -> list[float]:
    try:
        with report.open(encoding="utf-8", errors="replace") as file:
            return [float(time) for time in _SAMPLE.findall(file.read(_REPORT_HEAD))]
    except OSError as error:
        warn(f"{report} cannot be read ({error.strerror}), so its row has no median_time.")
        return []
