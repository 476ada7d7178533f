"""The page's sentences: what was found, and how it was measured."""

import itertools
from collections.abc import Iterable, Iterator

import pandas as pd

from analysis._rows import FAILURES, WARNINGS
from analysis._tables.collectives import fitted_terms
from analysis._tables.findings import curve_name, explain
from analysis._tables.roofline import panel_names
from analysis._tables.study import Study
from analysis._text import counted, duration
from analysis._warn import some


def findings(study: Study) -> Iterator[tuple[str, str]]:
    """A subject and a statement each. What casts doubt on the rest comes first."""
    results = (_roofs(study), _curves(study))[:: 1 if study.is_about_roofs else -1]
    return itertools.chain(_doubts(study.runs), *results, _collectives(study.collectives))


def _doubts(runs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    statuses = runs["status"].value_counts()
    if failed := [f"{count:,} {status}" for status, count in statuses.items() if status in FAILURES]:
        yield "Failures", f"Of {counted(len(runs), 'job')}, these have no result: {', '.join(failed)}."
    if "pending" in statuses:
        yield "Unfinished", f"{counted(statuses['pending'], 'job')} had not ended when this page was written."
    for flag, count in runs["warnings"].str.split().explode().value_counts().items():
        yield f"{counted(count, 'job')} flagged {flag}", f"{_capital(WARNINGS.get(str(flag), 'see the list below'))}."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _curves(study: Study) -> Iterator[tuple[str, str]]:
    for view, table in study.scaling.items():
        # The longest curves of the largest grids say most.
        for _, curve in sorted(table.groupby("curve"), key=lambda each: (-len(each[1]), -each[1]["extent"].iloc[0])):
            best = curve.loc[curve["time"].idxmin()]
            fastest = f"{duration(best['time'])} on {counted(best['devices'], 'device')} ({best['pdims']})"
            if len(curve) == 1:
                yield curve_name(curve), f"A call takes {fastest}."
            else:
                yield (
                    curve_name(curve),
                    explain(curve) + (f" The fastest call takes {fastest}." if view == "strong" else ""),
                )


def _roofs(study: Study) -> Iterator[tuple[str, str]]:
    if study.roofline is None:
        return
    table = study.roofline
    for panel, rows in table.dropna(subset="roof_fraction").groupby(panel_names(table), sort=False):
        groups = [
            f"{_capital(str(bound))}-bound, with the share of the roof reached: "
            + some(
                [f"{name} ({share:.0%})" for name, share in zip(part["name"], part["roof_fraction"], strict=True)], 8
            )
            + "."
            for bound, part in rows.sort_values("roof_fraction", ascending=False).groupby("bound")
        ]
        yield str(panel), " ".join(groups)


def _collectives(table: pd.DataFrame | None) -> Iterator[tuple[str, str]]:
    for row in [] if table is None else table.drop_duplicates("curve").dropna(subset="fit_error").to_dict("records"):
        fitted = " and ".join(fitted_terms(row))
        yield row["label"] or row["function"], f"Its times fit {fitted}, to within {row['fit_error']:.0%}."


def _listed(values: Iterable[object]) -> str:
    *others, last = sorted({str(value) for value in values} - {""}) or [""]
    return f"{some(others, 8)} and {last}" if others else last


def _span(column: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{value:,.0f}" for value in (column.min(), column.max())))


def methods(study: Study) -> str:
    """Only what the rows record."""
    runs = study.runs[study.runs["status"] == "ok"]
    if runs.empty:
        return "No job has a result."
    hardware = _listed(
        runs["device_kind"].mask(runs["device_kind"] == "cpu", runs["cpu_model"].replace("", "CPU") + " cores")
    )
    place = f"{_span(runs['devices'])} device{'s' * int(runs['devices'].max() > 1)}" + (
        f" ({hardware})" if hardware else ""
    )
    place += (
        f" on {_span(runs['nodes'])} node{'s' * int(runs['nodes'].max() > 1)}" if runs["nodes"].notna().any() else ""
    )
    backends = f", with the {_listed(runs['backend'])} backend" if any(runs["backend"]) else ""
    precisions = _listed(runs["precision"]) or "an unrecorded precision"
    sentences = [f"We timed {_listed(runs['function'])} in {precisions} on {place}{backends}."]
    software = {
        "JAX": "jax_version",
        "jaxlib": "jaxlib_version",
        "Python": "python_version",
        "scalesweep": "scalesweep_version",
    }
    if versions := [f"{name} {_listed(runs[column])}" for name, column in software.items() if any(runs[column])]:
        flags = f", and XLA's flags were {_listed(runs['xla_flags'])}" if any(runs["xla_flags"]) else ""
        sentences.append(f"The software was {', '.join(versions)}{flags}.")
    ours = runs[runs["job"] != ""]
    if len(ours):
        sentences += _how_jobs_are_timed(ours)
    if len(ours) < len(runs):
        sentences.append(
            f"{counted(len(runs) - len(ours), 'result')} came from files that do not record "
            "warm-up, synchronisation or whether the result was checked."
        )
    statistic = {"median_time": "median", "min_time": "minimum", "mean_time": "mean"}.get(study.metric, study.metric)
    tables = [*study.scaling.values(), *([] if study.collectives is None else [study.collectives])]
    repeats = pd.concat([table["repeats"] for table in tables]) if tables else pd.Series([1])
    sentences.append(
        f"A point is the geometric mean of the {statistic} times of {_span(repeats)} runs, "
        "with a 95% t interval on their logarithms."
        if repeats.max() > 1
        else f"A point is the {statistic} time of a single run, and so has no interval."
    )
    if study.scaling:
        sentences.append(
            "Each point uses the fastest process grid that was measured, "
            "and efficiency is relative to the fewest devices of its curve."
        )
    return " ".join(sentences)


def _how_jobs_are_timed(runs: pd.DataFrame) -> list[str]:
    pinned = ", with a core for each CPU device" if (runs["device_kind"] == "cpu").any() else ""
    if runs["warnings"].str.contains("oversubscribed").any():
        pinned = ", some with more devices than cores"
    unchecked = runs["warnings"].str.contains("unchecked")
    checks = (
        ""
        if unchecked.all()
        else f", and its result was checked{' where the kernel has a check' * bool(unchecked.any())}"
    )
    warmed = "" if runs["timing"].str.contains("warmup=0").any() else " after warm-up"
    samples = f"{_span(runs['samples'])} calls" if runs["samples"].notna().any() else "Calls"
    sentences = [
        f"Each run had fresh processes{pinned}.",
        f"The kernel was compiled ahead of time{checks}.",
        f"{samples} were then timed{warmed}, each until its output was ready.",
    ]
    if (runs["processes"] > 1).any():
        sentences.append("Processes met at a barrier before each call, and a sample is the slowest one's time.")
    return sentences
