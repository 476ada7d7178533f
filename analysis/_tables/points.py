"""From jobs to points: repeats are combined, and the fastest pdims is picked.

A point's `value` is that of the chosen metric, which may be a time, a size or a rate.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis._tables.flags import add_flag, has_inflated_mean, near_the_floor
from analysis._tables.runs import PLACEMENT, SHAPE, pdims_names
from analysis._tables.series import group_ids, reconcile, spread_columns, versions_of
from analysis._tables.student import t_quantile
from analysis._tables.work import first_calls, has_own_samples, mean_over_median
from analysis._warn import warn
from analysis.records.columns import Role
from analysis.records.dims import dims_text
from analysis.records.errors import InputError
from analysis.records.flags import Flag, flags_in
from analysis.records.identity import disputed_names, point_name_of
from analysis.records.metrics import COMPILE_TIMES, is_size, is_time, more_is_better
from analysis.records.schema import COLUMNS, FAILURES, SPREAD, Status, columns_of
from analysis.records.text import abbreviated_list, counted

# Without repeats there are no intervals, and values this close count as a tie.
_TIE = 0.02


def select_results(runs: pd.DataFrame, metric: str, keys: Sequence[str]) -> pd.DataFrame:
    """Return the rows that have a value of the metric, ready to be grouped by the keys."""
    runs = runs.reset_index(drop=True)
    has_value = _report_rows_without_a_value(runs, metric)
    runs = add_flag(runs, _has_a_failed_repeat(runs), Flag.REPEAT_FAILED)[has_value]
    if not is_size(metric):
        runs = add_flag(runs, near_the_floor(runs), Flag.DISPATCH_BOUND)
    if metric == "mean_time":
        # Our own samples are warm, so their slow ones are stalls that a real run has too.
        runs = add_flag(runs, has_inflated_mean(runs) & ~has_own_samples(runs), Flag.INFLATED_MEAN)
    return reconcile(_drop_rows_of_other_ranks(runs.assign(pdims=pdims_names), keys), keys)


def _has_a_failed_repeat(runs: pd.DataFrame) -> pd.Series:
    """A failed job records less than a finished one, so it counts unless it shows other code."""
    found = pd.Series(False, runs.index)
    point = runs["job"].map(point_name_of)
    has_failed = runs["status"].isin(FAILURES) & (point != "")
    if not has_failed.any():
        return found
    concerned = runs[point.isin(point[has_failed])]
    versions = {
        index: known | {(name, text) for name, text in cells.items() if text}
        for (index, known), cells in zip(
            versions_of(concerned).items(),
            concerned[["code", "program", "jax_version"]].to_dict("records"),
            strict=True,
        )
    }
    for indexes in concerned.groupby(point).groups.values():
        failures = {versions[index] for index in indexes[has_failed[indexes]]}
        found[indexes] = [
            any(not disputed_names([versions[index], failure]) for failure in failures)
            for index in indexes
        ]
    return found


def _report_rows_without_a_value(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return which rows have a value, and warn of the others. With none, there is no table."""
    is_ok = runs["status"] == Status.OK
    has_value = is_ok & (runs[metric] > 0)
    statuses = runs["status"][~is_ok].value_counts()
    left_out = [f"{count:,} {status}" for status, count in statuses.items()]
    if names := _row_names(runs[is_ok & ~has_value]):
        left_out.append(f"{len(names):,} with no {metric} above 0 ({abbreviated_list(names, 3)})")
    if not has_value.any():
        causes = ", ".join(left_out) or "there are no rows"
        raise InputError(f"no job has a result to show ({causes}).")
    if left_out:
        warn(f"{counted(int((~has_value).sum()), 'job')} left out: {', '.join(left_out)}.")
    return has_value


def _row_names(runs: pd.DataFrame) -> list[str]:
    return [
        f"{row.function} {dims_text((row.x, row.y, row.z))} on {dims_text((row.px, row.py))} "
        f"in {row.source}"
        for row in runs.itertuples()
    ]


def _drop_rows_of_other_ranks(runs: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Count a run once, although each process of a script may have appended the same row."""
    loose = runs[runs["job"] == ""]
    times = ["min_time", "max_time", "mean_time", "last_time", "median_time"]
    own_columns = list(runs.columns.difference(list(COLUMNS)))
    is_copy = loose.duplicated([*keys, *SHAPE, *PLACEMENT, "date", *times, *own_columns])
    if is_copy.any():
        rows = counted(int(is_copy.sum()), "row")
        warn(f"{rows} with exactly the times of another: each run counts once.")
    return runs.drop(loose.index[is_copy])


def combine_repeats(runs: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """Make one row of each pdims of each point.

    Its value is the geometric mean, with a 95% t interval on the logarithms.
    """
    ids = group_ids(runs, [*keys, *SHAPE, *PLACEMENT])
    logs = np.log(runs[metric]).groupby(ids)
    points = runs[~ids.duplicated()].set_index(ids[~ids.duplicated()])
    repeats, mean, error = logs.size(), logs.mean(), logs.sem()
    half_width = t_quantile(0.975, repeats - 1) * error
    flags = runs["warnings"][runs["warnings"] != ""].groupby(ids)
    flags = flags.agg(lambda cells: " ".join(flags_in(cells)))
    traced = [name for name in columns_of(Role.TRACED) if name not in SPREAD]
    averaged = [*traced, *spread_columns(runs, "phases"), "peak_memory", *COMPILE_TIMES]
    return points.assign(
        **runs[averaged].astype(float).groupby(ids).mean(),
        # A single value is passed on as it is, without a round trip through its logarithm.
        value=np.exp(mean).where(repeats > 1, points[metric]),
        value_low=np.exp(mean - half_width),
        value_high=np.exp(mean + half_width),
        mean_over_median=np.exp(np.log(mean_over_median(runs)).groupby(ids).mean()),
        # Tables show it only where the timed calls did other work.
        first_call_time=first_calls(runs).groupby(ids).mean(),
        repeats=repeats,
        log_error=error,
        warnings=flags.reindex(points.index, fill_value=""),
    ).reset_index(drop=True)


def value_name(metric: str) -> str:
    """Return what a user's table calls the values: `time`, or the metric if that is none."""
    return "time" if is_time(metric) else metric


def as_times(points: pd.DataFrame) -> pd.DataFrame:
    """Rename the values, for a table in which they are always times."""
    return with_values_named(points, "time")


def with_values_named(points: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rename the values and the ends of their intervals."""
    names = {f"value{end}": f"{name}{end}" for end in ("", "_low", "_high")}
    # A file may have a column of its own by one of these names.
    return points.drop(columns=list(names.values()), errors="ignore").rename(columns=names)


def log_ratio_error(after: pd.DataFrame, before: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return Welch's standard error and degrees of freedom for the log of two points' ratio."""
    variance = after["log_error"] ** 2 + before["log_error"] ** 2
    spread = sum(side["log_error"] ** 4 / (side["repeats"] - 1) for side in (after, before))
    pooled_freedom = after["repeats"] + before["repeats"] - 2
    return np.sqrt(variance), (variance**2 / spread).where(variance != 0, pooled_freedom)


def rank_pdims(points: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """Add `place` (0 for a point's fastest pdims), `slowdown` against that, and `tied` with it."""
    points = points.sort_values("value", ascending=not more_is_better(metric), kind="stable")
    cost, low, high = points["value"], points["value_low"], points["value_high"]
    if more_is_better(metric):
        cost, low, high = 1 / cost, 1 / high, 1 / low
    ids = group_ids(points, [*keys, *SHAPE, "devices"])
    groups = points.groupby(ids)
    best, best_high = (each.groupby(ids).transform("first", skipna=False) for each in (cost, high))
    slowdown = cost / best - 1
    overlaps = low.fillna(cost) <= best_high.fillna(best)
    lacks_interval = best_high.isna() | low.isna()
    return points.assign(
        point=groups.ngroup(),
        place=groups.cumcount(),
        slowdown=slowdown,
        tied=overlaps | (lacks_interval & (slowdown <= _TIE)),
    )


def keep_fastest_pdims(ranked: pd.DataFrame) -> pd.DataFrame:
    """Keep each point's fastest pdims. `ties` names those that tie with it, and `others` all."""
    best, rest = ranked[ranked["place"] == 0], ranked[ranked["place"] > 0]
    margins = rest["slowdown"].map(" {:+.0%}".format).astype(str).mask(rest["tied"], " ties")
    ties = rest["pdims"][rest["tied"]].groupby(rest["point"]).agg(" ".join)
    others = (rest["pdims"] + margins).groupby(rest["point"]).agg(", ".join)
    return best.assign(
        ties=ties.reindex(best["point"], fill_value="").to_numpy(),
        others=others.reindex(best["point"], fill_value="").to_numpy(),
    )
