"""Comparisons and rankings as a person reads them."""

import pandas as pd

from analysis._report.text_tables import (
    describe_values,
    intervals,
    text_table,
    three_digits,
    with_flag_meanings,
)
from analysis._tables.compare import Comparison
from analysis._tables.flags import has_flag
from analysis._tables.points import value_name
from analysis._tables.ranking import Ranking
from analysis._tables.roofs import Cells
from analysis.records.flags import Flag
from analysis.records.text import abbreviated_list, counted, one_line, rounded_count

# With fewer repeats than this, their spread says little of how many more it takes.
_TELLING_REPEATS = 5
_WIDEST_SHOWN = 1000
_AT_THE_DEARER_STEP = "A job flagged work_changes counts with its first step, if that is slower."


def comparison_text(comparison: Comparison) -> str:
    """Show each point's verdict, and count the verdicts."""
    points, name = comparison.frame, value_name(comparison.metric)
    before, after = map(one_line, comparison.side_names)
    head = (
        f"{comparison.subject} of {after} over {before}, "
        f"with a threshold of {100 * comparison.threshold:g}%. The intervals hold together at 95%."
    )
    table = text_table(
        point=comparison.labels,
        **({comparison.by: points[comparison.by]} if comparison.by else {}),
        **points[[f"{name}_before", f"{name}_after", "ratio"]],
        interval=_ratio_intervals(points),
        verdict=points["verdict"],
        more_repeats=[_more_repeats(point) for point in points.to_dict("records")],
        warnings=points["warnings"],
    )
    counts = [f"{count} {verdict}" for verdict, count in points["verdict"].value_counts().items()]
    if comparison.new_failures:
        counts.append(f"{comparison.new_failures} newly failing")
    if comparison.uncompared:
        counts.append(f"{comparison.uncompared} not compared")
    ending = " ".join(filter(None, [f"{', '.join(counts)}.", first_regression(comparison)]))
    if has_flag(points, Flag.WORK_CHANGES).any():
        ending += f" {_AT_THE_DEARER_STEP}"
    return with_flag_meanings([head, table, ending], points)


def _ratio_intervals(points: pd.DataFrame) -> pd.Series:
    """Two repeats can give an interval of many powers of ten, whose ends tell nothing."""
    texts = pd.Series(intervals(points, "ratio", three_digits), points.index, str)
    return texts.mask(points["ratio_high"] > _WIDEST_SHOWN * points["ratio_low"], "very wide")


def first_regression(comparison: Comparison) -> str:
    """Name the first of several values at which any point is worse than at the baseline."""
    points, by = comparison.frame, comparison.by
    if by is None:
        return ""
    for place, value in enumerate(comparison.values):
        worse = points["verdict"][
            (points[by] == value) & points["verdict"].isin(["slower", "larger"])
        ]
        if len(worse):
            is_earlier = points[by].isin(comparison.values[:place])
            has_doubt = (points["verdict"][is_earlier] == "unclear").any()
            doubt = ", although an earlier one is unclear" if has_doubt else ""
            return f"The first that is {worse.iloc[0]} is {one_line(f'{by}={value}')}{doubt}."
    return ""


def _more_repeats(point: Cells) -> str:
    if point["verdict"] != "unclear":
        return ""
    if pd.isna(point["more_repeats"]):
        return "" if str(Flag.PGLE_EMPTY) in point["warnings"].split() else "over 1000"
    if min(point["repeats_before"], point["repeats_after"]) < _TELLING_REPEATS:
        return f"{point['more_repeats']:.0f} or more"
    return f"{point['more_repeats']:.0f}"


def ranking_text(ranking: Ranking, most_lines: int | None = None) -> str:
    """Show each contest, with what it comes to."""
    metric = ranking.metric
    values = describe_values(ranking.frame, metric)
    blocks = [
        f"Settings, best first. {values}. Ratios are over the best, with 95% intervals that hold "
        f"together.\nA setting ties if all of its interval is within {100 * ranking.threshold:g}%."
    ]
    for _, rivals in ranking.frame.groupby("contest"):
        shown, best = rivals.iloc[:most_lines], rivals.iloc[0]
        rates = shown["rate"].where(shown["is_per_item"]).map(rounded_count, na_action="ignore")
        table = text_table(
            **shown[["rank", "setting"]],
            **{value_name(metric): shown["value"], f"{one_line(best['unit'])}/s": rates},
            ratio=shown["ratio"].map("{:.2f}".format),
            interval=_ratio_intervals(shown),
            **shown[["verdict", "repeats", "warnings"]],
        )
        lines = [best["problem"], table]
        if rest := len(rivals) - len(shown):
            lines.append(f"`python -m analysis rank` lists {rest:,} more.")
        blocks.append("\n".join([*lines, *describe_contest(rivals, ranking.effects)]))
    return with_flag_meanings(blocks, ranking.frame)


def describe_contest(rivals: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    """Say which setting is best, how sure that is, and which keys matter."""
    best, verdicts = rivals.iloc[0], rivals["verdict"]
    if best["repeats"] == 1:
        outcome = f"The best single run was of {best['setting']}. Add settle=5% for verdicts."
    else:
        outcome = f"The best is {best['setting']}."
        if ties := list(rivals["setting"][verdicts == "ties"]):
            outcome += f" It ties with {abbreviated_list(ties, 2)}."
        if unclear := int((verdicts == "unclear").sum()):
            outcome += f" Too few repeats tell it from {counted(unclear, 'other setting')}."
    sentences = [outcome]
    if (rivals["ratio"] < 1).any():
        sentences.append("A ratio below 1 rests on too few sound repeats to make a setting best.")
    if has_flag(rivals, Flag.WORK_CHANGES).any():
        sentences.append(_AT_THE_DEARER_STEP)
    if best["is_per_item"]:
        unit = one_line(best["unit"])
        sentences.append(f"Their calls do different amounts of work, so they rank by {unit}/s.")
    elif rivals["model_flops"].nunique() > 1:
        sentences.append("Their flop counts differ, so the fastest may simply do the least.")
    return sentences + _describe_effects(effects[effects["contest"] == best["contest"]])


def _describe_effects(effects: pd.DataFrame) -> list[str]:
    sentences, is_clear = [], effects["is_clear"].astype(bool)
    if parts := [
        f"{each.key} {each.effect:.0%} ({each.worst} over {each.best})"
        for each in effects[is_clear].itertuples()
    ]:
        sentences.append(f"What each key's worst value costs on average: {', '.join(parts)}.")
    if others := list(effects["key"][~is_clear]):
        sentences.append(f"No effect of {' or '.join(others)} stands out from the noise.")
    return sentences
