"""jax-hpc-profiler's label templates."""

import re
from pathlib import Path

import pandas as pd

from analysis._tables.names import shape_names
from analysis._tables.points import group_ids
from analysis._text import aligned, one_line

_PLACEHOLDERS = {
    ("m", "method_name", "methodname"): "the file's name",
    ("f", "function"): "the function",
    ("pn", "plot_name", "cn", "column_name"): "the plotted column",
    ("pr", "precision"): "the precision",
    ("b", "backend"): "the backend",
    ("p", "decomposition", "pdims"): "the decomposition or pdims; `fastest` where they vary along the curve",
    ("n", "node"): "the nodes, or their range",
    ("g", "nb_gpu"): "the devices, or their range",
    ("d", "data_size"): "the grid, or its range",
}
_SHORT = {name: names[0] for names in _PLACEHOLDERS for name in names}
_PATTERN = re.compile(f"%({'|'.join(_SHORT)})%")


def label_help() -> str:
    lines = [[" ".join(f"%{name}%" for name in names), meaning] for names, meaning in _PLACEHOLDERS.items()]
    return f"A label such as -l '%m% %f% (%pr%)' may hold:\n\n{aligned(lines)}"


def labelled(table: pd.DataFrame, template: str) -> pd.DataFrame:
    """Curves that the template would not tell apart keep their usual name behind it."""
    series = group_ids(table, table.attrs["keys"])
    # What a curve holds fixed is its own. What varies along it is given for the whole series, to keep the legend short.
    fixed = "g" if table.attrs["view"] == "size" else "d"
    labels = {}
    for _, rows in table.groupby(series):
        shared = _values(rows)
        for number, curve in rows.groupby("curve"):
            values = shared | {fixed: _values(curve)[fixed]}
            labels[number] = one_line(_PATTERN.sub(lambda name, values=values: values[_SHORT[name[1]]], template))  # type: ignore[misc]
    texts = table["curve"].map(labels)
    clash = series.groupby(texts).transform("nunique") > 1
    return table.assign(label=texts.mask(clash, texts + " (" + table["label"] + ")"))


def _values(rows: pd.DataFrame) -> dict[str, str]:
    first = rows.iloc[0]
    shapes = list(shape_names(rows.sort_values("volume")))
    return {
        "m": first["series"] or Path(first["source"]).stem,
        "f": first["function"],
        "pn": first["column"],
        "pr": first["precision"],
        "b": first["backend"].upper(),
        "p": first["decomposition"] or (first["pdims"] if rows["pdims"].nunique() == 1 else "fastest"),
        "n": _span([f"{count:.0f}" for count in sorted(rows["nodes"].dropna())]),
        "g": _span([f"{count:.0f}" for count in sorted(rows["devices"])]),
        "d": _span(shapes),
    }


def _span(texts: list[str]) -> str:
    return "–".join(dict.fromkeys(texts[:1] + texts[-1:]))
