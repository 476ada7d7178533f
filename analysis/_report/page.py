"""report.html: one file that needs no other, and no network."""

import base64
import io
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from analysis._dims import dims_text
from analysis._report.prose import findings, methods
from analysis._rows import WARNINGS
from analysis._tables.formats import cell_texts
from analysis._tables.names import common_name
from analysis._tables.points import pdims_names
from analysis._tables.roofline import panel_names
from analysis._tables.study import Study
from analysis._text import counted
from analysis._warn import some

_MOST_ROWS, _MOST_FINDINGS = 2000, 60
_TITLES = {
    "strong": "Strong scaling",
    "weak": "Weak scaling",
    "size": "Time against size",
    "pdims": "Process grids",
    "breakdown": "Where the time goes",
    "memory": "Memory",
    "roofline": "Roofline",
    "collectives": "Collectives",
}
_SHARES = ("efficiency", "of roof", "fit error")


@dataclass(frozen=True)
class Picture:
    kind: str
    title: str
    data: str
    pixels: int

    @classmethod
    def of(cls, kind: str, title: str, png: Path, inches: float) -> "Picture":
        # A palette takes a third of the bytes, and a figure has few colours.
        with Image.open(png) as image, io.BytesIO() as buffer:
            image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(buffer, "png")
            return cls(
                kind, title.replace(r"\$", "$"), base64.b64encode(buffer.getvalue()).decode(), round(inches * 115)
            )


def page(study: Study, pictures: list[Picture], remark: str) -> str:
    tables = {kind: _table(frame) for kind, frame in _frames(study).items()}
    sections = [
        {
            "id": kind,
            "title": title,
            "pictures": [each for each in pictures if each.kind == kind],
            "table": tables.get(kind),
        }
        for kind, title in _TITLES.items()
    ]
    runs = study.runs
    finished = runs[runs["status"] == "ok"]
    found = list(itertools.islice(findings(study), _MOST_FINDINGS + 1))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        title=f"Scaling study of {some(sorted(set(runs['function'])), 4)}",
        shared=common_name(finished) if len(finished) else "",
        summary=f"{counted(len(runs), 'job')}, {len(finished):,} with a result. Times are {study.metric} in ms.",
        findings=found[:_MOST_FINDINGS],
        more_findings=len(found) > _MOST_FINDINGS,
        remark=remark,
        sections=[section for section in sections if section["pictures"] or section["table"]],
        problems={title: _table(frame) for title, frame in _problems(runs).items() if len(frame)},
        methods=methods(study),
    )


def _chosen(table: pd.DataFrame, columns: str, **named: Any) -> pd.DataFrame:
    """`columns` are separated by commas, and `name=column` renames one."""
    pairs = [(part.partition("=")[0], part.rpartition("=")[2]) for part in columns.split(", ")]
    table = table.assign(**named)
    return pd.DataFrame({name: table[column] for name, column in pairs})


def _frames(study: Study) -> dict[str, pd.DataFrame]:
    columns = "series, grid=shape, devices, nodes, pdims, time, low=time_low, high=time_high, speedup, efficiency, "
    columns += "baseline=baseline_devices, repeats, other pdims=others, flags=warnings"
    frames = {
        view: _chosen(table, columns, series=table["label"].where(table["label"] != "", table["function"]))
        for view, table in study.scaling.items()
    }
    if (roofline := study.roofline) is not None:
        columns = "hardware, kernel, GFLOP/s=gflops, GB/s=gbps, FLOP/byte=intensity, of roof=roof_fraction, bound, "
        columns += "counts, bandwidth roof=bandwidth_roof, compute roof=flops_roof, flags=warnings, note"
        frames["roofline"] = _chosen(roofline, columns, hardware=panel_names(roofline), kernel=roofline["name"])
    if study.collectives is not None:
        columns = "series=label, bytes=message_bytes, time, algorithm GB/s=algbw_gbps, bus GB/s=busbw_gbps, "
        columns += "latency µs=latency_us, fitted GB/s=fitted_gbps, fit error=fit_error, flags=warnings"
        frames["collectives"] = _chosen(study.collectives, columns)
    return frames


def _problems(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    unfinished, flagged = runs["status"] != "ok", (runs["status"] == "ok") & (runs["warnings"] != "")
    runs = runs[unfinished | flagged]
    named = runs.assign(
        grid=[dims_text(shape) for shape in runs[["x", "y", "z"]].to_numpy()],
        pdims=pdims_names(runs),
        options=runs["options"].replace("{}", ""),
        where=runs["job"].where(runs["job"] != "", runs["series"]),
        why=runs["warnings"].map(
            lambda flags: "; ".join(WARNINGS.get(flag, flag).split(";")[0] for flag in flags.split())
        ),
    )
    common = "kernel=function, options, precision, grid, pdims"
    failures = named[named["status"] != "ok"].sort_values(
        "status", key=lambda status: status.isin(["skipped", "pending"]), kind="stable"
    )
    return {
        "Jobs with no result": _chosen(failures, f"{common}, status, reason, job=where"),
        "Flagged jobs": _chosen(
            named[named["status"] == "ok"], f"{common}, flags=warnings, reason=why, job or file=where"
        ),
    }


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    shown = frame.head(_MOST_ROWS)
    columns = {
        name: ["" if pd.isna(share) else f"{share:.0%}" for share in shown[name]]
        if name in _SHARES
        else cell_texts(shown[name])
        for name in shown
    }
    columns = {name: texts for name, texts in columns.items() if any(texts)}
    kinds = [
        "n" if pd.api.types.is_numeric_dtype(shown[name]) else "long" if name in ("reason", "note") else ""
        for name in columns
    ]
    rows = [list(zip(cells, kinds, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return {"head": list(zip(columns, kinds, strict=True)), "rows": rows, "total": len(frame)}
