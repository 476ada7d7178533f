"""Tables as text, CSV, Markdown and LaTeX."""

import re
from typing import Any

import pandas as pd

from analysis._rows import Row, to_csv
from analysis._text import aligned, markdown_table, number, one_line

FORMATS = ("text", "csv", "markdown", "latex")

_NUMBER = re.compile(r"-?[\d.]+(e[-+]\d+)?%?")
# A reader looks for these, even where all rows agree.
_KEPT = ("function", "devices", "time", "speedup", "efficiency", "ratio", "verdict", "bound", "warnings")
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
    columns = {name: cell_texts(table[name]) for name in table}
    columns = {name: texts for name, texts in columns.items() if any(texts)}
    shared = _take_shared(columns) if style == "latex" else ""
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    numeric = [all(map(_NUMBER.fullmatch, filter(None, texts))) for texts in columns.values()]
    if style == "text":
        return aligned(rows, numeric)
    return markdown_table(rows) if style == "markdown" else _latex(rows, numeric, shared)


def cell_texts(column: pd.Series) -> list[str]:
    def text(value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return str(int(value)) if whole else number(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    whole = pd.api.types.is_float_dtype(column) and bool((column.dropna() % 1 == 0).all())
    return [text(value) for value in column]


def _take_shared(columns: dict[str, list[str]]) -> str:
    """Removes the columns that a page has no room for, and says what they held."""
    if "pdims" in columns:
        del columns["px"], columns["py"]
    same = [name for name, texts in columns.items() if len(texts) > 1 and len(set(texts)) == 1 and name not in _KEPT]
    return ", ".join(f"{name} {columns.pop(name)[0]}" for name in same)


def _latex(rows: list[list[str]], numeric: list[bool], shared: str) -> str:
    special = re.compile("|".join(map(re.escape, _LATEX)))

    def escaped(text: str) -> str:
        return special.sub(lambda character: _LATEX[character[0]], one_line(text))

    head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    sides = "".join("r" if right else "l" for right in numeric)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines + [f"% For the caption, in every row: {escaped(shared)}."] * bool(shared))
