"""From jobs to points: repeats are combined, and the fastest pdims is picked."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from analysis._dims import dims_text
from analysis._directory import point_of
from analysis._rows import COLUMNS, FAILURES, InputError
from analysis._tables.doubts import flagged, flags_of, has_inflated_mean
from analysis._text import counted
from analysis._warn import some, warn

# Rows that differ in any of these never share a curve.
SERIES = (
    *("series", "function", "precision", "backend", "device_kind", "options", "pgle", "cpu_model", "code"),
    *("jax_version", "xla_flags", "timing", "profile", "target"),
)
SHAPE = ("x", "y", "z")
PLACEMENT = ("devices", "nodes", "px", "py")
METRICS = tuple(name for name in COLUMNS if name.endswith("_time"))

# Without repeats there are no intervals, and times this close count as a tie.
_TIE = 0.02


def default_metric(runs: pd.DataFrame) -> str:
    """The median, unless some rows lack it. Then the minimum, which no slow sample can inflate."""
    return max(("median_time", "min_time", "mean_time"), key=lambda name: runs[name].count())


def require_runs(runs: object) -> None:
    if not isinstance(runs, pd.DataFrame) or not {*COLUMNS, "series"} <= set(runs):
        raise TypeError("expected the DataFrame that analysis.load returns, with all of its columns.")


def time_metric(runs: pd.DataFrame, metric: str | None) -> str:
    require_runs(runs)
    if metric is None and default_metric(runs) != "median_time" and runs["median_time"].count():
        warn(f"some rows have no median_time, so all times are {default_metric(runs)}.")
    if metric is not None and metric not in METRICS:
        raise InputError(f"unknown metric '{metric}': choose from {', '.join(METRICS)}.")
    return metric or default_metric(runs)


def volumes(runs: pd.DataFrame) -> pd.Series:
    return runs["x"].astype(float) * runs["y"] * runs["z"]


def pdims_names(runs: pd.DataFrame) -> pd.Series:
    return runs["px"].astype(int).astype(str) + "x" + runs["py"].astype(int).astype(str)


def item_size(runs: pd.DataFrame) -> pd.Series:
    """The bytes of one element, by the dtype that was observed. A complex one has two parts of its precision."""
    dtypes = runs["dtypes"].where(runs["dtypes"] != "", runs["precision"])
    return dtypes.str.extract(r"(?:float|int|complex)(\d+)")[0].astype(float) / 8


def series_keys(runs: pd.DataFrame, by: str | Sequence[str] | None = None) -> list[str]:
    extra = [by] if isinstance(by, str) else list(by or ())
    for name in extra:
        if name not in runs and name != "pdims":
            raise InputError(f"there is no column '{name}' to group by: choose from pdims, {', '.join(runs)}.")
    options = [name for name in runs if name.startswith("kernel.")]
    return list(dict.fromkeys([*extra, *options, *SERIES]))


def group_ids(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """The same number for rows that agree on the keys, empty values included."""
    return frame.groupby(list(dict.fromkeys(keys)), dropna=False, sort=False).ngroup()


def measured(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The rows that have a value of the metric. Says what it leaves out."""
    runs = runs.reset_index(drop=True)
    ok = runs["status"] == "ok"
    valued = ok & (runs[metric] > 0)
    left_out = [f"{count:,} {status}" for status, count in runs["status"][~ok].value_counts().items()]
    if missing := int((ok & ~valued).sum()):
        left_out.append(f"{missing:,} with no {metric} above 0 ({some(_row_names(runs[ok & ~valued]), 3)})")
    if not valued.any():
        raise InputError(f"no job has a result to show ({', '.join(left_out) or 'there are no rows'}).")
    if left_out:
        warn(f"{counted(int((~valued).sum()), 'job')} left out: {', '.join(left_out)}.")

    # A failed job records less than its finished repeats, but the name before the repeat index is the same.
    point = runs["job"].map(point_of)
    failed = point.isin(point[runs["status"].isin(FAILURES) & (point != "")])
    runs = flagged(runs, failed, "repeat_failed")[valued]
    if metric == "mean_time":
        runs = flagged(runs, has_inflated_mean(runs), "inflated_mean")
    return _distinct(runs).assign(pdims=pdims_names)


def _row_names(runs: pd.DataFrame) -> list[str]:
    rows = runs[["function", *SHAPE, "px", "py", "source"]].itertuples(index=False)
    return [f"{row[0]} {dims_text(row[1:4])} on {dims_text(row[4:6])} in {row[6]}" for row in rows]


def _distinct(runs: pd.DataFrame) -> pd.DataFrame:
    """Early versions of jax-hpc-profiler wrote the same times once for each process. Those are not repeats."""
    times = ["min_time", "max_time", "mean_time", "last_time", "median_time"]
    loose = runs[runs["job"] == ""]
    copies = loose.duplicated([*SERIES, *SHAPE, *PLACEMENT, "date", *times, *runs.columns.difference([*COLUMNS])])
    if copies.any():
        warn(f"{counted(int(copies.sum()), 'row')} with exactly the times of another: each run counts once.")
    return runs.drop(loose.index[copies])


def combine_repeats(runs: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """One row for each pdims of each point: the geometric mean, with a 95% t interval on the logarithms."""
    ids = group_ids(runs, [*keys, *SHAPE, *PLACEMENT])
    logs = np.log(runs[metric]).groupby(ids)
    points = runs[~ids.duplicated()].set_index(ids[~ids.duplicated()])
    repeats, mean, error = logs.size(), logs.mean(), logs.sem()
    half = t_quantile(0.975, repeats - 1) * error
    doubts = runs["warnings"][runs["warnings"] != ""].groupby(ids)
    traced = runs[["compute_time", "comm_time", "wait_time", "other_time"]].groupby(ids).mean()
    return points.assign(
        **traced,
        # A single value is passed on as it is, without a round trip through its logarithm.
        time=np.exp(mean).where(repeats > 1, points[metric]),
        time_low=np.exp(mean - half),
        time_high=np.exp(mean + half),
        repeats=repeats,
        log_error=error,
        warnings=doubts.agg(_union).reindex(points.index, fill_value=""),
    ).reset_index(drop=True)


def _union(flags: pd.Series) -> str:
    return " ".join(flags_of(flags))


def t_quantile(probability: float, freedom: pd.Series) -> pd.Series:
    """NaN with no degrees of freedom."""
    return stdtrit(freedom.where(freedom > 0).astype(float), probability)


def log_ratio_error(after: pd.DataFrame, before: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Welch's standard error and degrees of freedom for the logarithm of the ratio of two points' times."""
    variances = [side["log_error"] ** 2 for side in (after, before)]
    total = variances[0] + variances[1]
    freedom = total**2 / (variances[0] ** 2 / (after["repeats"] - 1) + variances[1] ** 2 / (before["repeats"] - 1))
    return np.sqrt(total), freedom.where(total != 0, after["repeats"] + before["repeats"] - 2)


def rank_pdims(points: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Adds `place` (0 for the fastest pdims of a point), `slowdown` against the fastest, and `tied` with it."""
    points = points.sort_values("time", kind="stable")
    groups = points.groupby(group_ids(points, [*keys, *SHAPE, "devices"]))
    best, best_high = (groups[name].transform("first", skipna=False) for name in ("time", "time_high"))
    slowdown = points["time"] / best - 1
    high = best_high.fillna(best)
    low = points["time_low"].fillna(points["time"])
    uncertain = best_high.isna() | points["time_low"].isna()
    tied = (low <= high) | (uncertain & (slowdown <= _TIE))
    return points.assign(point=groups.ngroup(), place=groups.cumcount(), slowdown=slowdown, tied=tied)


def fastest(ranked: pd.DataFrame) -> pd.DataFrame:
    """The fastest pdims of each point. `ties` names those that it cannot be told from, and `others` all the rest."""
    best, rest = ranked[ranked["place"] == 0], ranked[ranked["place"] > 0]
    notes = rest["pdims"] + rest["slowdown"].map(" {:+.0%}".format).astype(str).where(~rest["tied"], " ties")
    ties = rest["pdims"][rest["tied"]].groupby(rest["point"]).agg(" ".join)
    others = notes.groupby(rest["point"]).agg(", ".join)
    texts = {"ties": ties, "others": others}
    return best.assign(**{name: text.reindex(best["point"], fill_value="").to_numpy() for name, text in texts.items()})
