"""The page's tables: which columns each has, and the text of their cells."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from analysis._report.formats import cell_texts
from analysis._report.scaling_text import ESTIMATED_BALANCE
from analysis._report.text_tables import percentages
from analysis._tables.breakdown import FACTORS
from analysis._tables.labels import count_noun, own_name
from analysis._tables.phases import phase_efficiency, phases_of
from analysis._tables.problems import grids, own_axes
from analysis._tables.roofs import Cells
from analysis._tables.runs import pdims_names
from analysis._tables.scaling import Curves, baseline_of
from analysis._tables.study import Study
from analysis.records.dims import dims_text
from analysis.records.flags import FLAG_MEANINGS
from analysis.records.metrics import PHASE
from analysis.records.schema import FAILURES, Status
from analysis.records.text import SIZE_UNITS

_MOST_ROWS = 2000
# A longer table is folded, so that the next figure is not pages away.
_MOST_OPEN_ROWS = 40
_PERCENTAGES = (
    *("efficiency", "internode_efficiency", "roof_fraction", "fit_error", "mfu", "share"),
    *FACTORS,
)
# These may be broken anywhere.
_LONG_TEXTS = ("reason", "note", "meanings", "where", "options", "name", "setting")
_SHORT_TEXT = 16

# Each of these maps a header to the column that it shows.
_SCALING = {
    "series": "name",
    "problem": "shape",
    "devices": "devices",
    "nodes": "nodes",
    "pdims": "layout",
    "time": "value",
    "low": "value_low",
    "high": "value_high",
    "first call": "first_call_time",
    "speedup": "speedup",
    "efficiency": "efficiency",
    "baseline": "baseline_devices",
    "beyond one node": "internode_efficiency",
    "per second": "rate",
    "unit": "unit",
    "MFU": "mfu",
    "repeats": "repeats",
    "other pdims": "others",
    "flags": "warnings",
}
_RANKING = {
    "problem": "problem",
    "rank": "rank",
    "setting": "setting",
    "time": "value",
    "ratio": "ratio",
    "low": "ratio_low",
    "high": "ratio_high",
    "verdict": "verdict",
    "per second": "rate",
    "unit": "unit",
    "repeats": "repeats",
    "flags": "warnings",
}
_PLACE = {"series": "name", "problem": "shape", "devices": "devices"}
_PHASES = _PLACE | {"phase": "phase", "time": "value", "share": "share", "efficiency": "efficiency"}
_FACTORS = _PLACE | {name.replace("_", " "): name for name in (*FACTORS, "efficiency")}
_MEMORY = _PLACE | {"measured MiB": "peak_memory", "compiler's MiB": "compiler_memory"}
_ROOFLINE = {
    "hardware": "panel",
    "kernel": "name",
    "GFLOP/s": "gflops",
    "GB/s": "gbps",
    "FLOP/byte": "intensity",
    "of roof": "roof_fraction",
    "bound": "bound",
    "counts": "counts",
    "bandwidth roof": "bandwidth_roof",
    "compute roof": "flops_roof",
    "flags": "warnings",
    "note": "note",
}
_COLLECTIVES = {
    "series": "label",
    "bytes": "message_bytes",
    "time": "time",
    "algorithm GB/s": "algbw_gbps",
    "bus GB/s": "busbw_gbps",
    "latency µs": "latency_us",
    "fitted GB/s": "fitted_gbps",
    "fit error": "fit_error",
    "flags": "warnings",
}
_JOB = {
    "kernel": "function",
    "options": "options",
    "precision": "precision",
    "grid": "grid",
    "pdims": "pdims",
}
_UNFINISHED = _JOB | {"status": "status", "reason": "reason", "job": "where"}
_FLAGGED = _JOB | {"flags": "warnings", "reason": "meanings", "job or file": "where"}


@dataclass(frozen=True)
class PageTable:
    """A table as the template takes it. Each header and cell is its text and its CSS class."""

    head: list[tuple[str, str]]
    rows: list[list[tuple[str, str]]]
    # The number of rows before the table was cut.
    total: int
    remark: str = ""

    @property
    def is_long(self) -> bool:
        """Whether it is folded at first."""
        return len(self.rows) > _MOST_OPEN_ROWS


def result_tables(study: Study) -> dict[str, PageTable]:
    """Return the tables by the kind of figure that they stand under."""
    tables: dict[str, PageTable] = {}
    named = {curves.view: _with_names(curves.frame) for curves in study.scaling}
    if study.ranking:
        tables["rank"] = _page_table(study.ranking.frame, _RANKING)
    for curves in study.scaling_without_rivals:
        tables[curves.view] = _page_table(_with_names(curves.frame), _SCALING)
    if phases := [line for curves in study.scaling for line in _phase_lines(curves)]:
        tables["phases"] = _page_table(_with_names(pd.DataFrame(phases)), _PHASES)
    traced = [each[each["load_balance"].notna()] for each in named.values()]
    if any((points["devices"] > 1).any() for points in traced):
        tables["breakdown"] = _factors_table(pd.concat(traced))
    if measured := [each for each in named.values() if each["peak_memory"].notna().any()]:
        points = pd.concat(measured, ignore_index=True)
        in_mib = points[["peak_memory", "compiler_memory"]] / SIZE_UNITS["MiB"]
        tables["memory"] = _page_table(points.assign(**in_mib), _MEMORY)
    if study.roofline:
        tables["roofline"] = _page_table(study.roofline.frame, _ROOFLINE)
    if study.collectives:
        tables["collectives"] = _page_table(study.collectives.frame, _COLLECTIVES)
    return tables


def _phase_lines(curves: Curves) -> Iterator[Cells]:
    for curve in curves.by_curve():
        for phase, point in itertools.product(phases_of(curve), curve):
            if phase in point["phase_shares"]:
                yield {
                    **point,
                    "phase": phase,
                    "value": point[PHASE + phase],
                    "share": point["phase_shares"][phase],
                    "efficiency": phase_efficiency(phase, baseline_of(curve), point),
                }


def _factors_table(points: pd.DataFrame) -> PageTable:
    remark = (
        "These are the factors of the POP method. Their product is the efficiency, times the "
        "baseline's own load balance and communication efficiency."
    )
    if (points["max_compute_time"].isna() & (points["wait_time"] > 0)).any():
        remark += f" {ESTIMATED_BALANCE}"
    return replace(_page_table(points, _FACTORS), remark=remark)


def _with_names(points: pd.DataFrame) -> pd.DataFrame:
    return points.assign(
        name=list(map(own_name, points[["label", "function", "series"]].to_dict("records"))),
        layout=points["mesh"] if own_axes(points) else points["pdims"],
    )


def problem_tables(runs: pd.DataFrame) -> dict[str, PageTable]:
    """Return the jobs that have no result, and those that have a flag, by their titles."""
    runs = runs[(runs["status"] != Status.OK) | (runs["warnings"] != "")]
    runs = runs.assign(
        grid=list(map(dims_text, grids(runs))),
        pdims=pdims_names(runs),
        options=runs["options"].replace("{}", ""),
        where=runs["job"].where(runs["job"] != "", runs["series"]),
        meanings=runs["warnings"].map(_meanings_without_remedies),
    )
    is_ok, has_failed = runs["status"] == Status.OK, runs["status"].isin(FAILURES)
    tables = {}
    if not is_ok.all():
        unfinished = pd.concat([runs[has_failed], runs[~is_ok & ~has_failed]])
        tables["Jobs with no result"] = _page_table(unfinished, _UNFINISHED)
    if is_ok.any():
        tables["Flagged jobs"] = _page_table(runs[is_ok], _FLAGGED)
    return tables


def _meanings_without_remedies(flags: str) -> str:
    return "; ".join(FLAG_MEANINGS.get(flag, flag).split(";")[0] for flag in flags.split())


def _page_table(frame: pd.DataFrame, headers: Mapping[str, str]) -> PageTable:
    head, columns = [], []
    for header, name in headers.items():
        values = frame[name].head(_MOST_ROWS)
        texts = percentages(values) if name in _PERCENTAGES else cell_texts(values)
        if any(texts) and not (name == "nodes" and count_noun(frame) == "nodes"):
            css_class = _css_class(name, values)
            head.append((count_noun(frame) if name == "devices" else header, css_class))
            columns.append([(text, css_class) for text in texts])
    return PageTable(head, [list(cells) for cells in zip(*columns, strict=True)], len(frame))


def _css_class(name: str, values: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(values):
        return "n"
    # The class reserves room, which short texts would take from the other columns.
    is_long = name in _LONG_TEXTS and (values.astype(str).str.len() > _SHORT_TEXT).any()
    return "long" if is_long else ""
