"""The page's list of findings. Each is a subject and a statement."""

from collections.abc import Iterator
from operator import itemgetter

import pandas as pd

from analysis._report.common_findings import common_findings
from analysis._report.decisions import describe_contest
from analysis._report.findings import count_of, describe_fit, explain
from analysis._tables.collectives import Collectives
from analysis._tables.flags import flags_bearing_on
from analysis._tables.labels import own_name
from analysis._tables.roofline import Roofline
from analysis._tables.scaling import Curve
from analysis._tables.study import Study
from analysis.records.flags import FLAG_MEANINGS
from analysis.records.metrics import CALL_TIMES
from analysis.records.schema import FAILURES, Status
from analysis.records.text import abbreviated_list, counted, duration, rounded_count

Finding = tuple[str, str]
Findings = Iterator[Finding]


def findings(study: Study) -> tuple[list[Finding], list[Finding]]:
    """Return what the study shows, and then the single curves that a summary stands for."""
    of_scaling: list[Finding] = []
    details: list[Finding] = []
    for curves in study.scaling_without_rivals:
        parts = curves.by_curve()
        common = common_findings(curves, parts) if study.metric in CALL_TIMES else []
        of_scaling += common
        (details if common else of_scaling).extend(_curves(parts, curves.view == "strong"))
    return list(_in_order(study, of_scaling)), details


def _in_order(study: Study, of_scaling: list[Finding]) -> Findings:
    """Failures and flags come first, since they bear on the rest."""
    yield from _failures_and_flags(study.runs, study.metric)
    if study.roofline and study.probes_both_roofs:
        yield from _roofs(study.roofline)
    if study.ranking:
        for _, rivals in study.ranking.frame.groupby("contest"):
            sentences = describe_contest(rivals, study.ranking.effects)
            yield rivals["problem"].iloc[0], " ".join(sentences)
    yield from of_scaling
    if study.roofline and not study.probes_both_roofs:
        yield from _roofs(study.roofline)
    if study.collectives:
        yield from _fits(study.collectives)


def _failures_and_flags(runs: pd.DataFrame, metric: str) -> Findings:
    statuses = runs["status"].value_counts()
    if failed := [
        f"{count:,} {status}" for status, count in statuses.items() if status in FAILURES
    ]:
        jobs = counted(len(runs), "job")
        yield "Failures", f"Of {jobs}, these have no result: {', '.join(failed)}."
    if pending := statuses.get(Status.PENDING):
        yield "Unfinished", f"{counted(pending, 'job')} had not ended when this page was written."
    for flag, count in (
        flags_bearing_on(runs["warnings"], metric).str.split().explode().value_counts().items()
    ):
        meaning = FLAG_MEANINGS.get(str(flag), "see the list below")
        yield f"{counted(count, 'job')} flagged {flag}", f"{meaning[0].upper()}{meaning[1:]}."


def _curves(parts: list[Curve], is_strong: bool) -> Findings:
    # The longest curves of the largest grids say most.
    for curve in sorted(parts, key=lambda curve: (-len(curve), -curve[0]["extent"])):
        best = min(curve, key=itemgetter("value"))
        layout = f" ({best['pdims']})" if best["pdims"] else ""
        fastest = f"{duration(best['value'])} on {count_of(best)}{layout}"
        sentences = [explain(curve, is_strong)]
        noun = "iteration" if best["inner_loops"] > 1 else "call"
        if len(curve) == 1:
            sentences.append(f"One {noun} takes {fastest}.")
        elif is_strong:
            sentences.append(f"The fastest {noun} takes {fastest}.")
        name = ", ".join(filter(None, [own_name(best), best["panel"]]))
        yield name, " ".join(filter(None, [*sentences, _best_rate(curve)]))


def _best_rate(curve: Curve) -> str:
    best = max((each for each in curve if each["rate"] > 0), key=itemgetter("rate"), default=None)
    if best is None:
        return ""
    mfu = f", at an MFU of {best['mfu']:.0%}" if best["mfu"] > 0 else ""
    return f"It reaches {rounded_count(best['rate'])} {best['unit']}/s on {count_of(best)}{mfu}."


def _roofs(roofline: Roofline) -> Findings:
    for panel, rows in roofline.frame.dropna(subset="roof_fraction").groupby("panel", sort=False):
        sentences = []
        for bound, points in rows.sort_values("roof_fraction", ascending=False).groupby("bound"):
            shares = points["name"] + points["roof_fraction"].map(" ({:.0%})".format)
            sentences.append(
                f"{str(bound).capitalize()}-bound, with the share of the roof reached: "
                f"{abbreviated_list(list(shares), 8)}."
            )
        yield str(panel), " ".join(sentences)


def _fits(collectives: Collectives) -> Findings:
    fitted = collectives.frame.drop_duplicates("curve").dropna(subset="fit_error")
    for point in fitted.to_dict("records"):
        yield point["label"] or point["function"], f"Its times fit {describe_fit(point)}."
