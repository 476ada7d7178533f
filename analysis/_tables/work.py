"""The work of a call, as the rows record it, and what its calls cost."""

import numpy as np
import pandas as pd

from analysis._tables.flags import has_flag
from analysis.records.columns import Role
from analysis.records.errors import InputError
from analysis.records.flags import Flag
from analysis.records.metrics import CALL_TIMES, describe_metric
from analysis.records.schema import LOOPING_KINDS, Status

# The kernel's counts of its work. The first that two points both have is the one that counts.
WORK = ("items", "model_flops")

_HOUR = 3.6e6


def times_work(metric: str) -> bool:
    """Say whether a metric is the time of a call, or of a part of it."""
    return metric in CALL_TIMES or describe_metric(metric).role is Role.TRACED


def work_over(points: pd.DataFrame, base: pd.DataFrame, is_strong: bool) -> pd.Series:
    """Return each point's work over its baseline's, or NaN where they record none.

    On a strong curve, more flops are only work that the devices repeat.
    """
    ratios = pd.Series(np.nan, points.index)
    for name in WORK[:1] if is_strong else WORK:
        ratios = ratios.fillna(
            (points[name] / base[name]).where((points[name] > 0) & (base[name] > 0))
        )
    return ratios


def first_calls(runs: pd.DataFrame) -> pd.Series:
    """Return the time of the first call, for the rows whose later calls did other work."""
    return runs["first_call_time"].where(has_flag(runs, Flag.WORK_CHANGES))


def at_the_dearer_step(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Judge a row whose work changes by its first step, unless the later ones take longer."""
    first = first_calls(runs) / runs["inner_loops"].astype(float).fillna(1)
    if metric not in (*CALL_TIMES, "rate") or first.isna().all():
        return runs
    rates = {"rate": np.fmin(runs["rate"], runs["items"] / first * 1e3)}
    return runs.assign(
        **rates | ({} if metric == "rate" else {metric: np.fmax(runs[metric], first)})
    )


def has_own_samples(runs: pd.DataFrame) -> pd.Series:
    """Say which rows have a mean of warm calls. Another tool's mean may hold a compilation."""
    return (runs["median_time"] > 0) & (runs["mean_time"] > 0)


def mean_over_median(runs: pd.DataFrame) -> pd.Series:
    """Return the factor by which stalls raise a row's cost above its median call."""
    return (runs["mean_time"] / runs["median_time"]).where(has_own_samples(runs), 1.0)


def run_length(runs: pd.DataFrame, calls: float | None, iterations: float | None) -> float:
    """Return by how much to multiply these rows' times, which may be those of one iteration."""
    if calls is not None and iterations is not None:
        raise InputError("give calls or iterations, and not both.")
    # A short collective or probe is looped by us, and each of those iterations is a call.
    looped = runs[(runs["inner_loops"] > 1) & ~runs["kind"].isin(LOOPING_KINDS)]
    looped = looped[looped["status"] == Status.OK]
    if calls is not None and len(looped):
        name, loops = looped["function"].iloc[0], looped["inner_loops"].iloc[0]
        raise InputError(
            f"a call of {name} holds {loops:,.0f} iterations, and its times are those of one: "
            f"give iterations in place of calls, here {calls * loops:.0f}."
        )
    name, length = ("calls", calls) if iterations is None else ("iterations", iterations)
    if length is not None and not 0 < length < np.inf:
        raise InputError(f"{name} must be a positive number, not {length}.")
    return 1 if length is None else length


def device_hours(points: pd.DataFrame, time: str, metric: str, length: float) -> pd.Series:
    """Return the cost of a run of this length. The points have their `mean_over_median`."""
    stalls = points["mean_over_median"] if metric == "median_time" else 1
    return points[time] * stalls * points["devices"] * length / _HOUR
