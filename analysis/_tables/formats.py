"""Tables as text, CSV, Markdown and LaTeX."""

import re
from typing import Any

import pandas as pd

from analysis._rows import WARNINGS, Row, to_csv
from analysis._tables.names import common_name
from analysis._tables.scaling import public_columns
from analysis._text import aligned, counted, duration, markdown_table, number, one_line

FORMATS = ("text", "csv", "markdown", "latex")

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these two would be read as its argument.
    "[": "{[}",
    "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}


def records(table: pd.DataFrame) -> list[Row]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def render(table: pd.DataFrame, style: str) -> str:
    """CSV keeps every digit and column. The others are for reading: rounded, and without empty columns."""
    if style == "csv":
        return to_csv(records(table), list(table)).rstrip("\n")
    columns = {name: _texts(table[name]) for name in table}
    columns = {name: texts for name, texts in columns.items() if any(texts)}
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    numeric = [pd.api.types.is_numeric_dtype(table[name]) for name in columns]
    if style == "text":
        return aligned(rows, numeric)
    return markdown_table(rows) if style == "markdown" else _latex(rows, numeric)


def _texts(column: pd.Series) -> list[str]:
    def text(value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return str(int(value)) if whole else number(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    whole = pd.api.types.is_float_dtype(column) and bool((column.dropna() % 1 == 0).all())
    return [text(value) for value in column]


def _latex(rows: list[list[str]], numeric: list[bool]) -> str:
    special = re.compile("|".join(map(re.escape, _LATEX)))
    head, *body = (
        " & ".join(special.sub(lambda c: _LATEX[c[0]], one_line(cell)) for cell in row) + r" \\" for row in rows
    )
    sides = "".join("r" if right else "l" for right in numeric)
    return "\n".join([rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])


def render_scaling(table: pd.DataFrame, style: str) -> str:
    if style != "text":
        return render(public_columns(table), style)
    view = table.attrs["view"]
    title = f"{view.capitalize()} scaling: {common_name(table)}".removesuffix(": ")
    blocks = [f"{title}\nTimes are {table['metric'].iloc[0]} in ms, with 95% intervals over repeats."]
    for _, curve in table.groupby("curve"):
        base = curve.iloc[0]
        name = ", ".join(filter(None, [base["label"], base["panel"]]))
        baseline = f"{counted(int(base['devices']), 'device')}, {duration(base['time'])}"
        blocks.append(f"{name} (baseline: {baseline})\n{render(curve_for_reading(curve, view), 'text')}")
    return "\n\n".join([*blocks, *warning_notes(table)])


def curve_for_reading(curve: pd.DataFrame, view: str) -> pd.DataFrame:
    bounds = zip(curve["time_low"], curve["time_high"], strict=True)
    shown = curve.assign(
        grid=curve["shape"] if view == "weak" else "",
        nodes=curve["nodes"] if (curve["nodes"] > 1).any() else None,
        interval=["" if pd.isna(low) else f"{number(low)} to {number(high)}" for low, high in bounds],
        speedup=curve["speedup"].map("{:.2f}".format),
        efficiency=curve["efficiency"].map("{:.0%}".format),
        other_pdims=curve["others"],
    )
    columns = "devices nodes grid pdims time interval speedup efficiency repeats device_hours other_pdims warnings"
    return shown[columns.split()]


def warning_notes(table: pd.DataFrame) -> list[str]:
    flags = sorted(set(" ".join(table["warnings"].unique()).split()) & WARNINGS.keys())
    return ["\n".join(f"{flag}: {WARNINGS[flag]}." for flag in flags)] if flags else []
