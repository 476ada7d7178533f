"""Each table as a person reads it in a terminal."""

import textwrap

import pandas as pd

from analysis._rows import WARNINGS
from analysis._tables.collectives import fitted_terms
from analysis._tables.compare import Comparison
from analysis._tables.doubts import flags_of
from analysis._tables.findings import explain
from analysis._tables.formats import render
from analysis._tables.names import common_name
from analysis._tables.roofline import panel_names
from analysis._tables.study import Study
from analysis._text import counted, duration, number, one_line, size


def _text(table: pd.DataFrame, columns: str, **shown: object) -> str:
    return render(table.assign(**shown)[columns.split()], "text")


def _percent(column: pd.Series) -> pd.Series:
    return column.map("{:.0%}".format, na_action="ignore")


def _interval(low: pd.Series, high: pd.Series, digits: int = 4) -> list[str]:
    return ["" if pd.isna(a) else f"{number(a, digits)} to {number(b, digits)}" for a, b in zip(low, high, strict=True)]


def _with_notes(blocks: list[str], table: pd.DataFrame) -> str:
    flags = [flag for flag in flags_of(table["warnings"]) if flag in WARNINGS]
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"{flag}: {WARNINGS[flag]}." for flag in flags)]))


def scaling_text(table: pd.DataFrame) -> str:
    view = table.attrs["view"]
    title = f"{view.capitalize()} scaling: {common_name(table)}".removesuffix(": ")
    intervals = ", with 95% intervals over repeats" if table["time_low"].notna().any() else ", from single runs"
    blocks = [f"{title}\nTimes are {table['metric'].iloc[0]} in ms{intervals}."]
    for _, curve in table.groupby("curve"):
        base = curve.iloc[0]
        name = ", ".join(filter(None, [base["label"], base["panel"]]))
        lines = _text(
            curve,
            "devices nodes grid pdims time interval speedup efficiency repeats device_hours other_pdims warnings",
            grid=curve["shape"] if view == "weak" else "",
            nodes=curve["nodes"] if (curve["nodes"] > 1).any() else None,
            interval=_interval(curve["time_low"], curve["time_high"]),
            speedup=curve["speedup"].map("{:.2f}".format),
            efficiency=_percent(curve["efficiency"]),
            other_pdims=curve["others"],
        )
        baseline = f"{counted(int(base['devices']), 'device')}, {duration(base['time'])}"
        blocks.append("\n".join([f"{name} (baseline: {baseline})", lines, one_line(explain(curve))]).rstrip())
    return _with_notes(blocks, table)


def roofline_text(table: pd.DataFrame) -> str:
    blocks = []
    for panel, rows in table.assign(kernel=table["name"]).groupby(panel_names(table), sort=False):
        roofs = [
            f"{number(peak, 3)} {unit} ({origin})"
            for value, source, unit in (
                ("peak_gbps", "bandwidth_roof", "GB/s"),
                ("peak_gflops", "flops_roof", "GFLOP/s"),
            )
            for peak, origin in rows[[value, source]].dropna().drop_duplicates().to_numpy()
        ]
        lines = _text(
            rows,
            "kernel size time ns_per_element gflops gbps intensity of_bandwidth of_compute bound counts warnings note",
            size=rows["size_bytes"].map(size),
            of_bandwidth=_percent(rows["bandwidth_fraction"]),
            of_compute=_percent(rows["compute_fraction"]),
        )
        blocks.append(f"{one_line(str(panel))}\nRoofs: {', '.join(roofs) or 'unknown'}. Times are in ms.\n{lines}")
    return _with_notes(blocks, table)


def collectives_text(table: pd.DataFrame) -> str:
    blocks = [f"Collectives: {common_name(table)}\nTimes are {table['metric'].iloc[0]} in ms."]
    for _, curve in table.groupby("curve"):
        first = curve.iloc[0]
        name = first["label"] or first["function"]
        name += "" if "device" in name else f", {first['devices']} devices"
        fit = " and ".join(fitted_terms(first))
        fit = f"{fit}, to within {first['fit_error']:.0%}" if fit else "a fit needs three sizes"
        shown = {
            "message": curve["message_bytes"].map(size),
            "interval": _interval(curve["time_low"], curve["time_high"]),
        }
        blocks.append(f"{name}: {fit}\n{_text(curve, 'message time interval algbw_gbps busbw_gbps warnings', **shown)}")
    return _with_notes(blocks, table)


def _more_repeats(row: dict) -> str:
    if row["verdict"] != "unclear" or (pd.isna(row["more_repeats"]) and "pgle_empty" in row["warnings"]):
        return ""
    if pd.isna(row["more_repeats"]):
        return "over 1000"
    # One repeat shows no spread, so how many it takes is not known yet.
    return f"{row['more_repeats']:.0f}" + " or more" * (min(row["repeats_before"], row["repeats_after"]) < 2)


def comparison_text(comparison: Comparison) -> str:
    table = comparison.table
    before, after = map(one_line, comparison.sides)
    more = [_more_repeats(row) for row in table.to_dict("records")]
    shown = {
        "point": comparison.labels,
        "interval": _interval(table["ratio_low"], table["ratio_high"], 3),
        "more_repeats": more,
    }
    lines = _text(table, "point time_before time_after ratio interval verdict more_repeats warnings", **shown)
    counts = [f"{count} {verdict}" for verdict, count in table["verdict"].value_counts().items()]
    counts += [f"{len(comparison.new_failures)} newly failing"] if comparison.new_failures else []
    head = f"Time of {after} over {before}, with a threshold of {100 * comparison.threshold:g}%."
    return _with_notes([f"{head} The intervals hold together at 95%.", lines, f"{', '.join(counts)}."], table)


def predictions_text(table: pd.DataFrame, efficiency: float) -> str:
    blocks = [f"Predicted {table['metric'].iloc[0]} in ms, with 90% intervals. These are not measurements."]
    for (label, panel), rows in table.groupby(["label", "panel"], sort=False):
        first = rows.iloc[0]
        shown = {
            "interval": _interval(rows["time_low"], rows["time_high"], 3),
            "efficiency": _percent(rows["efficiency"]),
        }
        lines = _text(rows, "devices nodes time interval efficiency device_hours main_term warnings", **shown)
        kept = first["efficient_devices"]
        bound = ", where the search ends" if kept >= first["search_end"] else ""
        origin = "as measured" if first["baseline_measured"] else "as modelled"
        remark = f"Efficiency is against {counted(first['baseline_devices'], 'device')}, {origin}. "
        if kept == first["baseline_devices"]:
            remark += f"No larger count keeps {efficiency:.0%}."
        else:
            remark += f"The largest count that keeps {efficiency:.0%} is {kept}{bound}."
        remark += f" Fitted without the largest measured count, the model missed it by {first['model_error']:.0%}."
        blocks.append(f"{one_line(label or first['function'])}, {panel}\n{lines}\n{textwrap.fill(remark, 110)}")
    return _with_notes(blocks, table)


def study_text(study: Study) -> str:
    """What a sweep was run for."""
    if study.roofline is not None and study.is_about_roofs:
        blocks = [roofline_text(study.roofline)]
    else:
        blocks = [scaling_text(table) for table in study.scaling.values()]
    return "\n\n".join(blocks + ([] if study.collectives is None else [collectives_text(study.collectives)]))
