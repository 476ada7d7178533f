"""Each table as a paper shows it: a few columns, a name for each group of rows, and a caption."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from analysis._read.campaign import LENGTHS
from analysis._report.findings import describe_work
from analysis._tables.budget import MEASURED, Budget
from analysis._tables.collectives import Collectives
from analysis._tables.compare import Comparison
from analysis._tables.flags import flags_bearing_on
from analysis._tables.iterations import for_one_iteration, iterations_of_a_call
from analysis._tables.labels import common_label, count_noun, count_text
from analysis._tables.points import value_name
from analysis._tables.predict import Predictions
from analysis._tables.ranking import Ranking
from analysis._tables.roofline import Roofline
from analysis._tables.runs import is_plain
from analysis._tables.scaling import Curves
from analysis.records.errors import InputError
from analysis.records.metrics import describe_metric, is_size

INTERVAL = "interval"

_STATISTICS = {"median_time": "median", "min_time": "fastest", "mean_time": "mean"}


@dataclass(frozen=True)
class Exhibit:
    """A public table, with what it takes to show it to a reader."""

    frame: pd.DataFrame
    columns: Sequence[str]
    # Those of the columns that may go if room is short, the least missed first.
    optional: Sequence[str]
    # The column that `interval` and the marks of flags belong to, and that interval's level.
    main: str
    level: str
    caption: str
    metric: str
    # Each row's curve, or whatever else its neighbours share with it.
    groups: pd.Series | None = None
    has_total: bool = False
    # Those of the columns that may move to a line above their row if room is short.
    headings: Sequence[str] = ()
    # Whether the user has named the columns.
    is_chosen: bool = False

    def choosing(self, names: Sequence[str]) -> Self:
        """Return it with just these columns. `interval` stands for the two ends of that."""
        ends = [f"{self.main}_low", f"{self.main}_high"]
        choices = [*self.frame, *([INTERVAL] if ends[0] in self.frame else [])]
        if unknown := [name for name in names if name not in choices]:
            raise InputError(
                f"this table has no column '{unknown[0]}': choose from {', '.join(choices)}."
            )
        columns = [each for name in names for each in (ends if name == INTERVAL else [name])]
        return replace(
            self, columns=list(dict.fromkeys(columns)), optional=(), headings=(), is_chosen=True
        )

    @property
    def flags(self) -> pd.Series:
        """The flags of each row that bear on the metric."""
        return flags_bearing_on(self.frame["warnings"], self.metric)


def _ends(name: str) -> tuple[str, str]:
    return f"{name}_low", f"{name}_high"


def _joined(*parts: pd.Series) -> pd.Series:
    """Name each row by those of the parts that vary."""
    varying = [part for part in parts if part.nunique() > 1]
    names = [", ".join(filter(None, texts)) for texts in zip(*varying, strict=True)]
    return pd.Series(names or "", parts[0].index)


def _title(kind: str, points: pd.DataFrame, *shared: str) -> str:
    names = [points[name].iloc[0] for name in shared if points[name].nunique() == 1]
    subject = ", ".join(filter(None, [common_label(points), *names]))
    return f"{kind} of {subject}." if subject else f"{kind}."


def _describe_metric(points: pd.DataFrame, metric: str) -> str:
    """Say what a value is, and how many runs are behind it."""
    fewest, most = points["repeats"].min(), points["repeats"].max()
    repeats = str(most) if fewest == most else f"{fewest} to {most}"
    runs = "one run" if most == 1 else f"{repeats} runs, as a geometric mean"
    runs += for_one_iteration(points, metric)
    if metric not in _STATISTICS:
        return f"{describe_metric(metric).label} is from {runs}."
    if is_plain(points).all():
        return f"Each time is from {runs}."
    if iterations_of_a_call(points, metric):
        return f"Each time is from the {_STATISTICS[metric]} call of {runs}."
    return f"Each time is the {_STATISTICS[metric]} call of {runs}."


def _describe_baseline(points: pd.DataFrame) -> str:
    counts = points["baseline_devices"].dropna().unique()
    if len(counts) == 1:
        return f"Efficiency is against {count_text(counts[0], count_noun(points))}."
    return f"Efficiency is against the fewest {count_noun(points)} measured for each curve."


def _counts(points: pd.DataFrame) -> list[str]:
    has_nodes = (points["nodes"] > 1).any() and count_noun(points) != "nodes"
    return ["devices", "nodes"] if has_nodes else ["devices"]


def scaling_exhibit(curves: Curves) -> Exhibit:
    """Show each point's time, speedup and efficiency."""
    points, name = curves.frame, value_name(curves.metric)
    columns = [*_counts(points), "problem", "pdims", name, *_ends(name), "first_call_time"]
    if curves.view == "strong":
        columns.remove("problem")
    sentences = [
        _title(f"{curves.view.capitalize()} scaling", points, "panel"),
        _describe_metric(points, curves.metric),
    ]
    if not is_size(curves.metric):
        columns += ["speedup", "efficiency", "internode_efficiency", "rate", "mfu"]
        sentences += [_describe_baseline(points), describe_work(points.to_dict("records"))]
    if points["others"].any():
        sentences.append("Each count has its best layout.")
    return Exhibit(
        curves.to_public().assign(problem=points["shape"]),
        list(dict.fromkeys(columns)),
        ("pdims", "problem", "mfu", "speedup", *(["rate"] if name != "rate" else []), "nodes"),
        name,
        "95%",
        " ".join(filter(None, sentences)),
        curves.metric,
        _joined(points["label"], points["panel"]),
    )


def collectives_exhibit(table: Collectives) -> Exhibit:
    """Show each message's time and bandwidths."""
    points = table.frame
    place = ""
    if points["devices"].nunique() == 1:
        place = f"There are {count_text(points['devices'].iloc[0], '')}."
    sentences = [_title("Bandwidth", points), place, _describe_metric(points, table.metric)]
    columns = ["message_bytes", "time", *_ends("time"), "algbw_gbps", "busbw_gbps"]
    caption, groups = " ".join(filter(None, sentences)), _joined(points["label"])
    public = table.to_public()
    return Exhibit(public, columns, ["algbw_gbps"], "time", "95%", caption, table.metric, groups)


def roofline_exhibit(table: Roofline) -> Exhibit:
    """Show each kernel's rates, and its share of its roof."""
    points = table.frame
    where = f" on {points['panel'].iloc[0]}" if points["panel"].nunique() == 1 else ""
    caption = (
        f"Rates{where}, and the share of the lower roof that each kernel reaches. "
        f"{_describe_metric(points, table.metric)}"
    )
    return Exhibit(
        table.to_public().assign(kernel=points["name"]),
        ["kernel", "time", "gflops", "gbps", "intensity", "roof_fraction", "bound"],
        ["time", "intensity", "bound"],
        "roof_fraction",
        "",
        caption,
        table.metric,
        _joined(points["panel"]),
    )


def comparison_exhibit(comparison: Comparison) -> Exhibit:
    """Show each point's ratio and verdict."""
    name, (before, after) = value_name(comparison.metric), comparison.side_names
    sides = [f"{name}_before", f"{name}_after"]
    caption = (
        f"{comparison.subject} of {after} over {before}. The intervals hold together, and a change "
        f"counts beyond {100 * comparison.threshold:g}%."
    )
    columns = [comparison.by or "point", *sides, "ratio", *_ends("ratio"), "verdict"]
    frame = comparison.frame.assign(point=comparison.labels)
    groups = comparison.labels if comparison.by else None
    return Exhibit(frame, columns, sides, "ratio", "95%", caption, comparison.metric, groups)


def ranking_exhibit(table: Ranking) -> Exhibit:
    """Show each setting's ratio to the best."""
    points, name = table.frame, value_name(table.metric)
    subject = f" for {points['problem'].iloc[0]}" if points["contest"].nunique() == 1 else ""
    caption = (
        f"Settings{subject}, best first, with their ratios to the best. "
        f"{_describe_metric(points, table.metric)} The intervals hold together, and a setting ties "
        f"within {100 * table.threshold:g}%."
    )
    columns = ["setting", name, "ratio", *_ends("ratio"), "verdict"]
    groups = _joined(points["problem"])
    return Exhibit(table.to_public(), columns, (), "ratio", "95%", caption, table.metric, groups)


def predictions_exhibit(table: Predictions) -> Exhibit:
    """Show each predicted time, with its efficiency and its cost."""
    points, clause = table.frame, for_one_iteration(table.measured, table.metric)
    noun, length = "iterations" if clause else "calls", table.run_length
    sentences = [
        _title("Predicted times", points, "panel"),
        "These are not measurements.",
        f"Times are as in the measurements{clause}." if clause else "",
        _describe_baseline(points),
        f"The hours are for {length:,.0f} {noun}." if length != 1 else "",
    ]
    columns = [*_counts(points), "time", *_ends("time"), "efficiency", "rate", "fits"]
    return Exhibit(
        table.to_public().assign(problem=points["problem"]),
        [*columns, *(["device_hours"] if length != 1 else [])],
        ["nodes", "rate"],
        "time",
        "90%",
        " ".join(filter(None, sentences)),
        table.metric,
        _joined(points["label"], points["panel"]),
    )


def budget_exhibit(budget: Budget) -> Exhibit:
    """Show each run type's node-hours, and their total."""
    main = "node_hours" if budget.frame["node_hours"].notna().all() else "device_hours"
    columns = ["name", "problem", "count", "nodes" if main == "node_hours" else "devices"]
    columns += ["efficiency", *LENGTHS, "run_hours", main, *_ends("node_hours"), "basis"]
    caption = f"The campaign's {main.replace('_', '-')}. {describe_budget(budget)}"
    exhibit = Exhibit(budget.to_public(), columns, LENGTHS, main, "", caption, budget.metric)
    return replace(exhibit, has_total=True, headings=["name", "problem", "basis"])


def describe_budget(budget: Budget) -> str:
    """Say what is charged, and what the efficiencies and the intervals are."""
    lines = budget.runs
    has_compiling = lines["compile_time"].notna()
    sentences = ["Whole nodes are charged."]
    if has_compiling.all():
        sentences = ["Whole nodes are charged, and each run compiles once."]
    elif (lines["counted"] == "").any():
        sentences.append("Compiling is included only where it was measured.")
    metrics = sorted(set(lines["metric"][lines["counted"] == ""]) & set(_STATISTICS))
    if statistics := " or the ".join(_STATISTICS[metric] for metric in metrics):
        sentences.append(f"Every call takes the {statistics} time.")
    sentences.append(_describe_baseline(lines))
    has_interval = lines["node_hours_low"].notna()
    levels = [
        f"{'95' if basis == MEASURED else '90'}% where {basis}"
        for basis in sorted(set(lines["basis"][has_interval]))
    ]
    if levels:
        lacking = "" if has_interval.all() else " A line from a single run counts as exact in it."
        sentences.append(
            f"Intervals are {' and '.join(levels)}; the total adds their ends.{lacking}"
        )
    return " ".join(sentences)
