"""Each table as a person reads it in a terminal."""

import textwrap

import pandas as pd

from analysis._read.campaign import LENGTHS
from analysis._report.decisions import ranking_text
from analysis._report.exhibits import describe_budget
from analysis._report.findings import count_of, describe_fit
from analysis._report.formats import aligned
from analysis._report.scaling_text import scaling_text
from analysis._report.text_tables import (
    describe_values,
    intervals,
    percentages,
    text_table,
    three_digits,
    with_flag_meanings,
    written,
)
from analysis._tables.budget import Budget
from analysis._tables.collectives import Collectives
from analysis._tables.flags import has_flag
from analysis._tables.iterations import for_one_iteration
from analysis._tables.labels import common_label, count_noun, count_text, own_name
from analysis._tables.predict import Predictions
from analysis._tables.roofline import Roofline, hardware_names
from analysis._tables.roofs import Cells
from analysis._tables.study import Study
from analysis.records.flags import Flag
from analysis.records.preflight import Fits
from analysis.records.text import (
    abbreviated_list,
    counted,
    duration,
    number,
    one_line,
    rounded_count,
    size,
)

_MOST_RIVALS = 12


def study_text(study: Study) -> str:
    """Show what a sweep was run for."""
    if study.ranking and not study.probes_both_roofs:
        blocks = [ranking_text(study.ranking, _MOST_RIVALS)]
        blocks += map(scaling_text, study.scaling_without_rivals)
    else:
        blocks = [scaling_text(curves) for curves in study.scaling]
    if study.roofline and study.probes_both_roofs:
        blocks.append(roofline_text(study.roofline))
    if study.collectives:
        blocks.append(collectives_text(study.collectives))
    return "\n\n".join(blocks)


def roofline_text(roofline: Roofline) -> str:
    """Show the points under each set of roofs."""
    blocks = []
    for panel, rows in roofline.frame.groupby("panel", sort=False):
        roofs = _roof_names(rows[["peak_gbps", "bandwidth_roof"]], "GB/s")
        roofs += _roof_names(rows[["peak_gflops", "flops_roof"]], "GFLOP/s")
        table = text_table(
            kernel=rows["name"],
            size=rows["size_bytes"].map(size, na_action="ignore"),
            **rows[["time", "ns_per_element", "gflops", "gbps", "intensity"]],
            of_bandwidth=percentages(rows["bandwidth_fraction"]),
            of_compute=percentages(rows["compute_fraction"]),
            MFU=percentages(rows["mfu"].where(rows["unit"] != "")),
            **rows[["bound", "counts", "warnings", "note"]],
        )
        clause = for_one_iteration(rows, roofline.metric)
        head = f"Roofs: {', '.join(roofs) or 'unknown'}. Times are in ms{clause}."
        blocks.append(f"{one_line(str(panel))}\n{head}\n{table}")
    return with_flag_meanings(blocks, roofline.frame)


def _roof_names(peaks: pd.DataFrame, unit: str) -> list[str]:
    distinct = peaks.dropna().drop_duplicates().to_numpy()
    return [f"{number(peak, 3)} {unit} ({origin})" for peak, origin in distinct]


def roofline_summary(roofline: Roofline, runs: pd.DataFrame) -> str:
    """Show counts, ranges, and each device's figures."""
    points = roofline.frame
    overall = [
        ["kernels", abbreviated_list(sorted(set(points["function"])), 20)],
        ["precisions", abbreviated_list(sorted(set(points["precision"])))],
        ["time (ms)", _span(points["time"])],
        ["GFLOP/s", _span(points["gflops"])],
        ["GB/s", _span(points["gbps"])],
        ["FLOP/byte", _span(points["intensity"])],
    ]
    rates = ["best GFLOP/s", "mean GFLOP/s", "best GB/s", "mean GB/s"]
    lines = [["device", "points", *rates, "memory-bound", "compute-bound"]]
    for name, rows in points.groupby(hardware_names(points)):
        values = (
            rows["gflops"].max(),
            rows["gflops"].mean(),
            rows["gbps"].max(),
            rows["gbps"].mean(),
        )
        figures = ["" if pd.isna(value) else number(value) for value in values]
        bounds = [str((rows["bound"] == bound).sum()) for bound in ("memory", "compute")]
        lines.append([str(name), str(len(rows)), *figures, *bounds])
    head = f"{counted(len(runs), 'result')} from {counted(runs['source'].nunique(), 'source')}"
    return "\n\n".join([head, aligned(overall), aligned(lines, ["left"] + ["right"] * 7)])


def _span(column: pd.Series) -> str:
    if column.isna().all():
        return "unknown"
    low, high = number(column.min()), number(column.max())
    return low if low == high else f"{low} to {high}"


def collectives_text(collectives: Collectives) -> str:
    """Show each collective's bandwidths under its fit."""
    points = collectives.frame
    values = describe_values(points, collectives.metric)
    blocks = [f"Collectives: {common_label(points)}\n{values}."]
    for _, curve in points.groupby("curve"):
        first = curve.iloc[0]
        name = first["label"] or first["function"]
        if points["devices"].nunique() == 1:
            # Otherwise the label has the count.
            name += f", {first['devices']} devices"
        table = text_table(
            message=curve["message_bytes"].map(size),
            time=curve["time"],
            interval=intervals(curve, "time"),
            **curve[["algbw_gbps", "busbw_gbps", "warnings"]],
        )
        unfitted = "a fit needs three sizes"
        if has_flag(curve, Flag.DISPATCH_BOUND).any():
            unfitted += " that are not dispatch_bound"
        blocks.append(f"{name}: {describe_fit(first) or unfitted}\n{table}")
    return with_flag_meanings(blocks, points)


def predictions_text(predictions: Predictions) -> str:
    """Show each curve's predictions, and how far they can be trusted."""
    predictions, unit = predictions.in_shown_unit()
    values = describe_values(predictions.measured, predictions.metric, unit)
    values = values.removeprefix("Times are ")
    values = f"times {values}" if values.startswith("in ") else values
    blocks = [f"Predicted {values}, with 90% intervals. These are not measurements."]
    for (_, panel), rows in predictions.frame.groupby(["label", "panel"], sort=False):
        first, noun = rows.iloc[0], count_noun(rows)
        table = text_table(
            **{noun: rows["devices"], "nodes": rows["nodes"]},
            time=rows["time"],
            interval=intervals(rows, "time", three_digits),
            efficiency=percentages(rows["efficiency"]),
            **{f"{first['unit']}/s": rows["rate"].map(rounded_count, na_action="ignore")},
            **{f"{noun.removesuffix('s')}_hours": rows["device_hours"]},
            **rows[["main_term", "fits", "warnings"]],
        )
        remark = textwrap.fill(_describe_prediction(first, predictions.efficiency), 110)
        for point in rows[rows["fits"] == Fits.NO].to_dict("records"):
            remark += f"\nIt cannot fit on {count_of(point)}: {one_line(point['why'])}."
        name = ", ".join(filter(None, [own_name(first), panel]))
        blocks.append(f"{one_line(name)}\n{table}\n{remark}")
    return with_flag_meanings(blocks, predictions.frame)


def _describe_prediction(point: Cells, efficiency: float) -> str:
    origin = "as measured" if point["baseline_measured"] else "as modelled"
    count = point["efficient_devices"]
    if count == point["baseline_devices"]:
        reach = f"No larger count keeps {efficiency:.0%}."
    else:
        bound = ", where the search ends" if count >= point["search_end"] else ""
        reach = f"The largest count that keeps {efficiency:.0%} is {count}{bound}."
    baseline = count_text(point["baseline_devices"], point["counted"])
    return (
        f"Efficiency is against {baseline}, {origin}. {reach} "
        "Fitted without the largest measured count, "
        f"the model missed it by {point['model_error']:.0%}.{_describe_size_test(point)}"
    )


def _describe_size_test(point: Cells) -> str:
    if point["misfit"] > 1:
        return f" It does not fit: it misses a measured grid by a factor of {point['misfit']:.1f}."
    if not point["is_new_size"]:
        return ""
    if pd.isna(point["size_error"]):
        return " That says nothing of this grid: one size was measured, so growth is untested."
    return (
        f" Fitted without the largest measured grid, it missed that by {point['size_error']:.0%}."
    )


def budget_text(budget: Budget) -> str:
    """Show each run type's cost, the total, and what they rest on."""
    lines = budget.frame
    table = text_table(
        **lines[["name", "problem", "devices", "nodes", "count", *LENGTHS]],
        time=written(lines["time"], duration),
        compile_time=written(lines["compile_time"], duration),
        efficiency=percentages(lines["efficiency"]),
        **{name: written(lines[name], three_digits) for name in ("run_hours", "device_hours")},
        node_hours=written(lines["node_hours"], three_digits),
        interval=intervals(lines, "node_hours", three_digits),
        **lines[["basis", "fits", "warnings"]],
    )
    return with_flag_meanings([f"{table}\n{textwrap.fill(describe_budget(budget), 110)}"], lines)
