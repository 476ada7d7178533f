"""Scaling curves as a person reads them in a terminal."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

from analysis._report.common_findings import common_findings
from analysis._report.findings import count_of, explain
from analysis._report.text_tables import (
    describe_values,
    intervals,
    percentages,
    text_table,
    with_flag_meanings,
    written,
)
from analysis._tables.breakdown import FACTORS
from analysis._tables.labels import common_label, own_name
from analysis._tables.phases import phase_efficiency, phases_of
from analysis._tables.points import value_name
from analysis._tables.problems import has_own_shape, own_axes
from analysis._tables.roofs import Cells
from analysis._tables.runs import shown_time_unit
from analysis._tables.scaling import Curve, Curves, baseline_of
from analysis.records.metrics import CALL_TIMES, is_size, is_time, more_is_better
from analysis.records.text import TIME_UNITS, duration, number, one_line, rounded_count, size

ESTIMATED_BALANCE = "These rows lack max_compute_time, so all waiting counts as imbalance."


def scaling_text(curves: Curves) -> str:
    """Show each curve under its baseline, with a sentence on what it shows."""
    points, metric, parts = curves.frame, curves.metric, curves.by_curve()
    title = f"{curves.view.capitalize()} scaling: {common_label(points)}".removesuffix(": ")
    has_intervals = points["value_low"].notna().any()
    basis = "with 95% intervals over repeats" if has_intervals else "from single runs"
    unit = shown_time_unit(points, "value") if is_time(metric) else "ms"
    blocks = [f"{title}\n{describe_values(points, metric, unit)}, {basis}."]
    described = {"mesh" if own_axes(points) else "pdims": "layout"}
    if curves.view == "weak":
        described = {"problem" if has_own_shape(points) else "grid": "shape"} | described
    for curve in parts:
        lines = [_heading(curve, metric), _curve_table(curve, metric, described, TIME_UNITS[unit])]
        if metric in CALL_TIMES:
            sentences = one_line(explain(curve, curves.view == "strong"))
            lines += [sentences, _factors_table(curve), _phases_table(curve)]
        blocks.append("\n".join(filter(None, lines)))
    if metric in CALL_TIMES and (common := common_findings(curves, parts)):
        lines = [one_line(f"{subject}: {statement}") for subject, statement in common]
        blocks.append("\n".join(["Across the curves:", *lines]))
    return with_flag_meanings(blocks, points)


def _heading(curve: Curve, metric: str) -> str:
    first, base = curve[0], baseline_of(curve)
    name = ", ".join(filter(None, [first["label"], first["panel"]])) or own_name(first)
    if base is None:
        return f"{name} (no point at the baseline)"
    return f"{name} (baseline: {count_of(base)}, {_value_text(base, metric)})"


def _value_text(point: Cells, metric: str) -> str:
    if more_is_better(metric):
        return f"{rounded_count(point['value'])} {one_line(point['unit'])}/s"
    return size(point["value"]) if is_size(metric) else duration(point["value"])


class _Columns(dict[str, list[Any]]):
    """A curve's columns, each gathered when it is first asked for."""

    def __init__(self, curve: Curve) -> None:
        self._curve = curve

    def __missing__(self, name: str) -> list[Any]:
        if name == "layout":
            return [point["mesh"] or point["pdims"] for point in self._curve]
        return [point[name] for point in self._curve]


def _curve_table(curve: Curve, metric: str, described: dict[str, str], unit: float) -> str:
    """`described` has the header and the column of what describes a point besides its count."""
    of, counted = _Columns(curve), curve[0]["counted"] or "devices"
    columns: dict[str, Iterable[Any]] = {counted: of["devices"]}
    if any(nodes > 1 for nodes in of["nodes"]):
        columns["nodes"] = of["nodes"]
    columns |= {
        header: of[header if header == "pdims" else name] for header, name in described.items()
    }
    if is_size(metric):
        columns |= {metric: map(size, of["value"]), "interval": intervals(of, "value", size)}
    else:
        columns |= {
            value_name(metric): [value / unit for value in of["value"]],
            "interval": intervals(of, "value", lambda value: number(value / unit)),
            "first_call_time": [time / unit for time in of["first_call_time"]],
            "speedup": written(of["speedup"], "{:.2f}".format),
            "efficiency": percentages(of["efficiency"]),
            f"vs {curve[-1]['internode_baseline']:.0f}": percentages(of["internode_efficiency"]),
            f"{curve[0]['unit']}/s": written(of["rate"], rounded_count),
            "MFU": percentages(of["mfu"]),
        }
    if metric in CALL_TIMES and not all(map(math.isnan, of["peak_memory"])):
        columns |= {name: written(of[name], size) for name in ("peak_memory", "compiler_memory")}
    columns |= {"repeats": of["repeats"], f"{counted.removesuffix('s')}_hours": of["device_hours"]}
    return text_table(**columns, other_pdims=of["others"], warnings=of["warnings"])


def _factors_table(curve: Curve) -> str:
    """Show the factors of the POP method at each count that has a sound trace."""
    traced = [point for point in curve if point["load_balance"] > 0]
    if not any(point["devices"] > 1 for point in traced):
        return ""
    columns = {
        f"on {each['devices']}": percentages(each[name] for name in FACTORS) for each in traced
    }
    lines = text_table(factor=[name.replace("_", " ") for name in FACTORS], **columns)
    if any(math.isnan(each["max_compute_time"]) and each["wait_time"] > 0 for each in traced):
        lines += f"\n{ESTIMATED_BALANCE}"
    return textwrap.indent(lines, "  ")


def _phases_table(curve: Curve) -> str:
    """Show each phase's share at each device count, and its own efficiency at the last."""
    phased, phases = [point for point in curve if point["phase_shares"]], phases_of(curve)
    if not phased:
        return ""
    columns = {
        f"share on {point['devices']}": percentages(
            point["phase_shares"].get(phase, 0) for phase in phases
        )
        for point in phased
    }
    base, last = baseline_of(curve), phased[-1]
    if last is not base:
        efficiencies = (phase_efficiency(phase, base, last) for phase in phases)
        columns[f"efficiency on {last['devices']}"] = percentages(efficiencies)
    return textwrap.indent(text_table(phase=phases, **columns), "  ")
