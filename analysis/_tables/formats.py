"""Tables as text, CSV, Markdown and LaTeX."""

import re
from typing import Any

import pandas as pd

from analysis._rows import Row, to_csv
from analysis._text import aligned, markdown_table, number, one_line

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
    columns = {name: cell_texts(table[name]) for name in table}
    columns = {name: texts for name, texts in columns.items() if any(texts)}
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    numeric = [pd.api.types.is_numeric_dtype(table[name]) for name in columns]
    if style == "text":
        return aligned(rows, numeric)
    return markdown_table(rows) if style == "markdown" else _latex(rows, numeric)


def cell_texts(column: pd.Series) -> list[str]:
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
