"""The `probe` command, which lists what files hold."""

import pandas as pd

from analysis._jhp.rows import load_paths
from analysis._points.rows import default_metric, pdims_names
from analysis._points.run import distinct_shapes, shape_name
from analysis._read.paths import Paths
from analysis.records.dims import dims_text, padded
from analysis.records.identity import json_object
from analysis.records.text import abbreviated_list, aligned, counted, one_line


def probe(paths: Paths) -> str:
    """Say what each file holds, in the terms of `plot`'s filters."""
    blocks = []
    for source, rows in load_paths(paths).groupby("source", sort=False):
        facts = {name: values for name, values in _facts(rows).items() if values}
        lines = aligned(
            [["", name, abbreviated_list(values, 60)] for name, values in facts.items()]
        )
        blocks.append(f"{one_line(str(source))}: {counted(len(rows), 'row')}\n{lines}")
    return "\n\n".join(blocks)


def _facts(rows: pd.DataFrame) -> dict[str, list[object]]:
    shapes = [run.grid for run in distinct_shapes(rows) if run.grid]
    flags = rows["warnings"].str.split().explode().value_counts()
    return {
        "status": [f"{count} {status}" for status, count in rows["status"].value_counts().items()],
        "functions": sorted(set(rows["function"]) - {""}),
        "precisions": sorted(set(rows["precision"]) - {""}),
        "backends": sorted(set(rows["backend"]) - {""}),
        "devices": sorted(set(rows["devices"])),
        "nodes": sorted(set(rows["nodes"].dropna().astype(int))),
        "sizes": [f"{shape_name(shape)} (global_{dims_text(padded(shape))})" for shape in shapes],
        "pdims": list(pdims_names(rows.sort_values(["devices", "px"])).unique()),
        "options": [text for text in rows["options"].unique() if json_object(text)],
        "flags": [f"{flag} ({count})" for flag, count in flags.items()],
        "default metric": [default_metric(rows)],
    }
