"""Whether a change helped: which points of two sides match, and what else differs between them."""

from dataclasses import dataclass, replace

import pandas as pd

from analysis._tables.flags import flags_bearing_on
from analysis._tables.gaps import report_new_failures, report_uncompared
from analysis._tables.labels import count_text, series_labels
from analysis._tables.pairing import pair_variants
from analysis._tables.points import combine_repeats, select_results
from analysis._tables.problems import grids
from analysis._tables.runs import PLACEMENT, SHAPE, as_runs, choose_metric, is_plain, pdims_names
from analysis._tables.series import group_ids, series_keys, spread_columns
from analysis._tables.sides import (
    AFTER,
    BEFORE,
    Split,
    match_keys,
    resolve_column,
    split_by,
    warn_of_circumstances,
)
from analysis._tables.verdicts import judge, require_threshold, rounds_by_point
from analysis._tables.work import at_the_dearer_step
from analysis._warn import warn
from analysis.records.dims import dims_text
from analysis.records.errors import InputError
from analysis.records.metrics import describe_metric, more_is_better
from analysis.records.schema import TIMES, Status
from analysis.records.text import abbreviated_list


class _NothingInCommon(InputError):
    """No point has a result on both sides."""


@dataclass(frozen=True)
class Comparison:
    """The verdicts, and all else that decides the command's exit status."""

    frame: pd.DataFrame
    # Each row's name for people.
    labels: pd.Series
    side_names: tuple[str, str]
    threshold: float
    metric: str
    # These are counts of points. An uncompared one was planned by both sides, and a lone one not.
    new_failures: int
    uncompared: int
    lone: int
    has_pending_jobs: bool
    # Where over two values are compared: their column, which the frame has too, and their order.
    by: str | None = None
    values: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        """What a heading calls the values."""
        return "Time" if self.metric in TIMES else describe_metric(self.metric).label

    def to_public(self) -> pd.DataFrame:
        """Return the table that a user gets."""
        return self.frame

    def for_drawing(self) -> pd.DataFrame:
        """Return the points with their `label`, and with only the flags that bear on the metric."""
        flags = flags_bearing_on(self.frame["warnings"], self.metric)
        return self.frame.assign(label=self.labels, warnings=flags)

    def exit_status(self, rows_were_unreadable: bool) -> int:
        """Return 1 for a regression, 3 if there may be one, and otherwise 0."""
        verdicts = set(self.frame["verdict"])
        if self.new_failures or verdicts & {"slower", "larger"}:
            return 1
        # A point may seem to be on one side only because the other side's row is damaged.
        has_gaps = self.uncompared or self.has_pending_jobs or (self.lone and rows_were_unreadable)
        return 3 if has_gaps or "unclear" in verdicts else 0


def compare(
    before: pd.DataFrame,
    after: pd.DataFrame | None = None,
    *,
    by: str | None = None,
    baseline: object = None,
    threshold: float = 0.05,
    metric: str | None = None,
) -> pd.DataFrame:
    """Return one row per matching point. `ratio` is after over before.

    Give two sets of rows, or one and the column `by` whose values are each compared with
    `baseline`. The intervals hold together at 95%. Points that could not be compared, new failures
    and differences of hardware or software come as warnings.
    """
    return comparison(before, after, by, baseline, threshold, metric).frame


def comparison(
    before: pd.DataFrame,
    after: pd.DataFrame | None,
    by: str | None,
    baseline: object,
    threshold: float,
    metric: str | None,
) -> Comparison:
    """Do the work of `compare`, and keep what the command needs besides its table."""
    before = as_runs(before)
    require_threshold(threshold)
    if by is not None and after is None:
        split = split_by(before, resolve_column(before, by), baseline)
        return _compare_values(split, threshold, metric)
    if by is None and after is not None:
        runs = pd.concat([before.assign(side=BEFORE), as_runs(after).assign(side=AFTER)])
        return _compare_sides(
            runs, ("before", "after"), None, threshold, choose_metric(runs, metric)
        )
    raise InputError(
        "compare needs two sets of rows, or one and the column that tells its settings apart "
        "(--by)."
    )


def _compare_values(split: Split, threshold: float, metric: str | None) -> Comparison:
    """Hold each value against the first."""
    by, (first, *others) = split.by, split.values
    metric = choose_metric(split.runs.loc[split.texts.index], metric)
    parts = {}
    for value in others:
        names = f"{by}={first}", f"{by}={value}"
        try:
            parts[value] = _compare_sides(
                split.sides(value), names, by, threshold, metric, len(others)
            )
        except _NothingInCommon:
            if value == others[-1] and not parts:
                raise
            warn(f"no point has a result for both {names[0]} and {names[1]}.")
    if len(others) == 1:
        return parts[others[0]]
    frames = [part.frame.assign(**{by: value}) for value, part in parts.items()]
    labels = pd.concat([part.labels for part in parts.values()], ignore_index=True)
    by_point = pd.factorize(labels)[0].argsort(kind="stable")
    return replace(
        next(iter(parts.values())),
        frame=pd.concat(frames).iloc[by_point].reset_index(drop=True),
        labels=labels.iloc[by_point].reset_index(drop=True),
        side_names=(f"{by}={first}", f"each {by}"),
        new_failures=sum(part.new_failures for part in parts.values()),
        uncompared=sum(part.uncompared for part in parts.values()) + len(others) - len(parts),
        lone=sum(part.lone for part in parts.values()),
        has_pending_jobs=any(part.has_pending_jobs for part in parts.values()),
        by=by,
        values=split.values,
    )


def _compare_sides(
    runs: pd.DataFrame,
    side_names: tuple[str, str],
    by: str | None,
    threshold: float,
    metric: str,
    comparisons: int = 1,
) -> Comparison:
    """The intervals hold together with those of so many `comparisons` like this one."""
    runs = runs.assign(pdims=pdims_names)
    runs = runs.sort_values(["function", *SHAPE, "devices", "px"], ignore_index=True)
    keys = match_keys(runs, by)
    runs = runs.assign(match=group_ids(runs, keys))
    names = _point_names(runs, keys).groupby(runs["match"]).first()

    failing = report_new_failures(runs, names + (f", {side_names[1]}" if comparisons > 1 else ""))
    if failing and not (runs["status"] == Status.OK).any():
        raise InputError(f"no job has a result: {abbreviated_list(list(names[sorted(failing)]))}.")
    further = _further_keys(runs, keys, by)
    points = _variants(runs, further, metric)
    is_after = points["side"] == AFTER
    pairs = pair_variants(points[points["side"] == BEFORE], points[is_after], further)
    old, new = (points.loc[pairs[side]].reset_index(drop=True) for side in ("old", "new"))
    uncompared = report_uncompared(runs, keys, {*old["match"], *failing}, names) - failing
    lone = points.drop(index=[*pairs["old"], *pairs["new"]])
    lone = lone[~lone["match"].isin(uncompared | failing)]
    _warn_of_lone_points(lone, names, side_names)
    if pairs.empty and not failing:
        raise _NothingInCommon(
            "no point has a result on both sides: if they differ in one setting, name it with --by."
        )
    warn_of_circumstances(old, new, by)

    shown = [key for key in keys if key != "scaling" or runs["scaling"].nunique() > 1]
    judged = judge(old, new, threshold, metric, len(old) * comparisons)
    frame = pd.concat([old[shown], judged], axis=1).assign(metric=metric)
    labels = old["match"].map(names)
    if pairs["variant"].any():
        frame = frame.assign(variant=pairs["variant"])
        labels = (labels + ", " + pairs["variant"]).str.removesuffix(", ")
    is_pending = bool((runs["status"] == Status.PENDING).any())
    counts = len(failing), len(uncompared), len(lone)
    return Comparison(frame, labels, side_names, threshold, metric, *counts, is_pending)


def _further_keys(runs: pd.DataFrame, keys: list[str], by: str | None) -> list[str]:
    """Return the columns in which the rows of one point on one side may still be unlike."""
    # Two kernels' own options are no such difference, since neither has the other's.
    settled = {*keys, by, "options", *spread_columns(runs, "options")}
    return [key for key in (*series_keys(runs), "nodes") if key not in settled]


def _variants(runs: pd.DataFrame, further: list[str], metric: str) -> pd.DataFrame:
    """Combine the repeats into one row for each variant of each point on each side."""
    identity = series_keys(runs)
    runs = select_results(runs.assign(all_imports=runs["imports"]), metric, ["side", *identity])
    runs = at_the_dearer_step(runs, metric)
    runs = runs.assign(variant=group_ids(runs, ["side", "match", *further]))
    runs = runs.assign(point=group_ids(runs, ["variant", *identity, *SHAPE, *PLACEMENT]))
    rounds = rounds_by_point(runs, runs[metric])
    points = combine_repeats(runs, ["point"], metric)
    points = points.assign(rounds=[rounds[point] for point in points["point"]])
    # Two device counts are each represented by their fastest pdims.
    values = points.groupby("variant")["value"]
    return points.loc[values.idxmax() if more_is_better(metric) else values.idxmin()]


def _point_names(runs: pd.DataFrame, keys: list[str]) -> pd.Series:
    parts = []
    kernels = [runs]
    if "function" in keys:
        parts.append(runs["function"])
        kernels = [rows for _, rows in runs.groupby("function")]
    if settings := [key for key in keys if key not in (*SHAPE, *PLACEMENT, "function")]:
        parts.append(pd.concat(series_labels(rows, settings) for rows in kernels).sort_index())
    if set(SHAPE) <= set(keys):
        parts.append(pd.Series(map(dims_text, grids(runs))))
    if "devices" in keys:
        counts = pd.Series(map(count_text, runs["devices"], runs["counted"]))
        parts.append(runs["pdims"].mask(is_plain(runs), counts) if "px" in keys else counts)
    return pd.Series([", ".join(filter(None, texts)) for texts in zip(*parts, strict=True)])


def _warn_of_lone_points(lone: pd.DataFrame, names: pd.Series, side_names: tuple[str, str]) -> None:
    for side, name in zip((BEFORE, AFTER), side_names, strict=True):
        if listed := [f"({names[match]})" for match in lone["match"][lone["side"] == side]]:
            warn(f"only {name} has a result for: {abbreviated_list(listed, 20)}.")
