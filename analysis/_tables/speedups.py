"""Speedup and efficiency along curves, against a baseline and from beyond the first node."""

from numbers import Integral

import numpy as np
import pandas as pd

from analysis._tables.labels import count_noun, own_name
from analysis._tables.points import log_ratio_error
from analysis._tables.student import t_quantile
from analysis._tables.work import WORK, times_work, work_over
from analysis._warn import warn
from analysis.records.errors import InputError
from analysis.records.metrics import more_is_better
from analysis.records.text import abbreviated_list


def add_speedups(
    points: pd.DataFrame, is_strong: bool, metric: str, baseline: int | None
) -> pd.DataFrame:
    """Compare each point with its curve's baseline. A weak speedup is of the work per second.

    The points are in order along each `curve`. Without a `baseline`, that is its first point.
    """
    base = _first_of_each_curve(points, _may_be_baselines(points, baseline))
    efficiency = efficiencies(points, base, is_strong, metric)
    error, freedom = log_ratio_error(points, base)
    margin = np.exp(t_quantile(0.975, freedom) * error).where(points["devices"] != base["devices"])
    counts = base["devices"]
    points = points.assign(
        speedup=efficiency * points["devices"] / counts,
        efficiency=efficiency,
        efficiency_low=efficiency / margin,
        efficiency_high=efficiency * margin,
        baseline_devices=counts.astype(int) if counts.notna().all() else counts,
        work_basis=_work_basis(points, base, is_strong, metric),
        ideal=points["value"] * efficiency ** (-1 if more_is_better(metric) else 1),
    )
    return _add_internode_efficiency(points, is_strong, metric)


def _may_be_baselines(points: pd.DataFrame, baseline: int | None) -> pd.Series:
    if baseline is None:
        return pd.Series(True, points.index)
    is_base = points["devices"] == baseline
    if isinstance(baseline, bool) or not isinstance(baseline, Integral) or not is_base.any():
        counts = abbreviated_list(sorted(set(points["devices"])), 20)
        raise InputError(f"the baseline must be a measured count ({counts}), not {baseline!r}.")
    lacking = points[~points["curve"].isin(points["curve"][is_base])].drop_duplicates("curve")
    if len(lacking):
        names = [
            f"({', '.join(filter(None, [own_name(point), point['panel']]))})"
            for point in lacking[["label", "function", "series", "panel"]].to_dict("records")
        ]
        warn(
            f"these curves have no point at {baseline} {count_noun(points)}, and so no "
            f"efficiency: {abbreviated_list(names, 3)}."
        )
    return is_base


def _first_of_each_curve(points: pd.DataFrame, among: pd.Series) -> pd.DataFrame:
    """Return, for each point, the first point of its curve that is `among` these."""
    firsts = points[among].drop_duplicates("curve").set_index("curve")
    columns = ["value", "devices", "log_error", "repeats", *WORK]
    return firsts[columns].reindex(points["curve"]).set_axis(points.index)


def efficiencies(
    points: pd.DataFrame, base: pd.DataFrame, is_strong: bool, metric: str
) -> pd.Series:
    """Return each point's work per second and device, over that of its baseline."""
    growth = points["devices"] / base["devices"]
    if more_is_better(metric):
        return points["value"] / (base["value"] * growth)
    assumed = 1 if is_strong else growth
    # Memory or a compilation does not grow as the work of a call does.
    work = work_over(points, base, is_strong).fillna(assumed) if times_work(metric) else assumed
    return base["value"] / points["value"] * work / growth


def _work_basis(
    points: pd.DataFrame, base: pd.DataFrame, is_strong: bool, metric: str
) -> pd.Series:
    """Name the count of work behind an efficiency, where the times alone would give another."""
    assumed = 1 if is_strong else points["devices"] / base["devices"]
    differs = ((work_over(points, base, is_strong) / assumed - 1).abs() > 0.005) & times_work(
        metric
    )
    has_items = (points["items"] > 0) & (base["items"] > 0)
    return points["unit"].where(has_items, "flops").where(differs, "")


def _add_internode_efficiency(points: pd.DataFrame, is_strong: bool, metric: str) -> pd.DataFrame:
    """Where the baseline is on one node, also go by the first count that is on several."""
    is_beyond = points["nodes"] > 1
    is_base_inside = (points["devices"] == points["baseline_devices"]) & (points["nodes"] == 1)
    applies = is_beyond & is_base_inside.groupby(points["curve"]).transform("any")
    applies &= is_beyond.groupby(points["curve"]).transform("sum") > 1
    base = _first_of_each_curve(points, is_beyond)
    return points.assign(
        internode_efficiency=efficiencies(points, base, is_strong, metric).where(applies),
        internode_baseline=base["devices"].where(applies),
    )
