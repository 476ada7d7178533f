"""Rival settings in order, and how much each key matters.

Rivals solve one problem on as many devices of the same hardware. They make up a contest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis._tables.effects import EFFECT_COLUMNS, key_effects
from analysis._tables.flags import has_flag
from analysis._tables.labels import count_noun, count_text, series_labels, telling_keys, value_text
from analysis._tables.points import combine_repeats, select_results, value_name, with_values_named
from analysis._tables.problems import grids
from analysis._tables.runs import PLACEMENT, SHAPE, as_runs, choose_metric
from analysis._tables.series import group_ids, series_keys
from analysis._tables.table import Table
from analysis._tables.verdicts import judge, require_threshold, rounds_by_point
from analysis._tables.work import at_the_dearer_step
from analysis.records.dims import dims_text
from analysis.records.errors import InputError
from analysis.records.flags import Flag
from analysis.records.identity import ENVIRONMENT, SOURCE
from analysis.records.metrics import is_size, is_time, more_is_better
from analysis.records.ratios import log_ratio, mean_of
from analysis.records.text import one_line

THRESHOLD = 0.05

_CONTEST = ("function", "target", "precision", *SHAPE, "devices", "device_kind", "cpu_model")
# The best has at least so many repeats if any rival has, since one run may be luck.
_WELL_MEASURED = (5, 2, 1)


@dataclass(frozen=True)
class Ranking(Table):
    """The points by `contest` and `rank`. `keys` are the columns in which rivals differ."""

    # For each contest and `key`: its `best` and `worst` value, the `effect` between them, and
    # whether that `is_clear` of the noise.
    effects: pd.DataFrame
    threshold: float

    def to_public(self) -> pd.DataFrame:
        """Return what a user gets."""
        name = value_name(self.metric)
        frame = with_values_named(self.frame, name).assign(metric=self.metric)
        columns = [
            *("function", "precision", *SHAPE, "devices", "rank", "setting"),
            *(name, f"{name}_low", f"{name}_high", "ratio", "ratio_low", "ratio_high"),
            *("verdict", "repeats", "warnings", "metric", "backend", "pdims", *self.keys),
            *(key for key in _CONTEST if frame[key].nunique() > 1),
            *(["rate"] if frame["is_per_item"].any() else []),
        ]
        return frame[list(dict.fromkeys(columns))]


def rank(
    runs: pd.DataFrame, *, threshold: float = THRESHOLD, metric: str | None = None
) -> pd.DataFrame:
    """Return rival settings, best first, for each kernel, grid, precision and device count.

    `ratio` is over the best, with an interval. A setting `ties` if all of that is within the
    threshold, and is `slower` if it excludes 1 and the ratio is beyond the threshold.
    """
    return ranking(as_runs(runs), threshold, metric).to_public()


def ranking(runs: pd.DataFrame, threshold: float, metric: str | None) -> Ranking:
    """Do the work of `rank`. A problem with one setting is left out."""
    require_threshold(threshold)
    metric = choose_metric(runs, metric)
    keys = (*series_keys(runs), "pdims", "nodes")
    points = _rivals(runs, metric)
    if points.empty:
        raise InputError(
            "no two settings have results for the same kernel, grid, precision and device count: "
            "sweep pdims, an option, env, xla or backend."
        )
    contests, effects = [], []
    telling: dict[str, None] = {}
    for contest, rivals in points.groupby("contest"):
        # An inherited variable or a hash is no setting of its own where it follows another key.
        differing = telling_keys(rivals.assign(nodes=0), keys) or ["nodes"]
        differing = _with_all_settings(rivals, keys, differing)
        telling |= dict.fromkeys(differing)
        rivals = rivals.assign(setting=_setting_names(rivals, differing))
        contests.append(_ranked(rivals, threshold, metric))
        effects += [{"contest": contest, **each} for each in _effects(rivals, differing)]
    frame = pd.concat(contests, ignore_index=True)
    columns = ["contest", *EFFECT_COLUMNS]
    return Ranking(frame, tuple(telling), metric, pd.DataFrame(effects, columns=columns), threshold)


def contests_of(points: pd.DataFrame) -> pd.MultiIndex:
    """Return what each point has in common with its rivals."""
    return pd.MultiIndex.from_frame(points[list(_CONTEST)])


def _rivals(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the points that have a rival. In their `rounds`, less is always better."""
    identity = series_keys(runs)
    runs = at_the_dearer_step(select_results(runs, metric, identity), metric)
    runs = runs.sort_values(["function", "precision", *SHAPE, "devices"], kind="stable")
    # Of a weak curve and a strong one, points that happen to be equal are not rivals.
    runs = runs.assign(
        contest=group_ids(runs, [*_CONTEST, "scaling"]),
        point=group_ids(runs, [*identity, *SHAPE, *PLACEMENT, "scaling"]),
    )
    contests = runs.groupby("contest")
    # A larger batch takes longer, and is not slower for that.
    is_per_item = (
        is_time(metric)
        & (contests["items"].transform("nunique") > 1)
        & (runs["items"] > 0).groupby(runs["contest"]).transform("all")
        & (contests["unit"].transform("nunique") == 1)
    )
    values = runs[metric] / runs["items"].where(is_per_item, 1)
    rounds = rounds_by_point(runs, 1 / values if more_is_better(metric) else values)
    runs = runs.assign(is_per_item=is_per_item)[contests["point"].transform("nunique") > 1]
    if runs.empty:
        return runs
    points = combine_repeats(runs, ["point"], metric)
    rates = np.exp(np.log(runs["rate"]).groupby(runs["point"]).mean())
    return points.assign(
        rounds=[rounds[point] for point in points["point"]],
        rate=points["point"].map(rates),
        problem=_problem_names(points),
    )


def _problem_names(points: pd.DataFrame) -> list[str]:
    labels = series_labels(points, ["precision", "device_kind", "cpu_model", "scaling"])
    parts = zip(points["function"], grids(points), labels, points["devices"], strict=True)
    noun = count_noun(points)
    return [
        one_line(", ".join(filter(None, [name, dims_text(grid), label, count_text(devices, noun)])))
        for name, grid, label, devices in parts
    ]


def _with_all_settings(rivals: pd.DataFrame, keys: Sequence[str], needed: list[str]) -> list[str]:
    """A few keys may tell a sample of settings apart, and a setting's name needs all that vary."""
    followers = (*ENVIRONMENT, *SOURCE, "options", "nodes")
    varying = [key for key in keys if rivals[key].nunique(dropna=False) > 1]
    return [key for key in varying if key in needed or key not in followers]


def _value_names(rivals: pd.DataFrame, key: str) -> pd.Series:
    is_set = rivals[key].notna() & (rivals[key] != "")
    return rivals[key].map(value_text).map(one_line).where(is_set, "null")


def _setting_names(rivals: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Name each as the command line does."""
    parts = [key + "=" + _value_names(rivals, key) for key in keys]
    return [" ".join(words) for words in zip(*parts, strict=True)]


def _ranked(rivals: pd.DataFrame, threshold: float, metric: str) -> pd.DataFrame:
    family = int((rivals["repeats"] > 1).sum()) - 1

    def judged_against(index: int) -> pd.DataFrame:
        against = rivals.loc[[index] * len(rivals)].set_axis(rivals.index)
        return judge(against, rivals, threshold, metric, family)

    is_sound = ~has_flag(rivals, Flag.REPEAT_FAILED)
    best = _best(rivals[is_sound] if is_sound.any() else rivals)
    judged = judged_against(best)
    # Few repeats are enough for a setting whose whole interval is ahead by the threshold.
    ahead = judged["ratio"][is_sound & (judged["ratio_high"] < 1 - threshold)]
    if len(ahead):
        best = int(ahead.idxmin())
        judged = judged_against(best)
    worse = "larger" if is_size(metric) else "slower"
    is_decided = ~judged["verdict"].isin(["same", "unclear"]) & (judged["ratio"] > 1)
    verdict = np.select(
        [rivals.index == best, judged["verdict"] == "same", is_decided],
        ["best", "ties", worse],
        "unclear",
    )
    ranked = rivals.assign(
        ratio=judged["ratio"],
        ratio_low=judged["ratio_low"].drop(best),
        ratio_high=judged["ratio_high"].drop(best),
        verdict=verdict,
        order=judged["ratio"].mask(rivals.index == best, 0),
    ).sort_values("order", kind="stable")
    return ranked.assign(rank=range(1, len(ranked) + 1))


def _best(sound: pd.DataFrame) -> int:
    """Return the index of the setting that no other well measured one beats."""
    least = next(count for count in _WELL_MEASURED if count <= sound["repeats"].max())
    rounds = sound["rounds"][sound["repeats"] >= least]
    centres = rounds.map(lambda logs: mean_of(list(logs.values()), trimmed=True).centre)
    best, *others = centres.sort_values(kind="stable").index
    for other in others:
        if log_ratio(rounds[best], rounds[other]).centre < 0:
            best = other
    return best


def _effects(rivals: pd.DataFrame, keys: Sequence[str]) -> list[dict[str, object]]:
    """The ranking itself shows the effect of a lone key."""
    values = {key: _value_names(rivals, key) for key in keys if key not in SOURCE}
    return list(key_effects(values, list(rivals["rounds"]))) if len(values) > 1 else []
