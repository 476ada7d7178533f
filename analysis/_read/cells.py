"""From a CSV file's cells to values. Each distinct text is looked at once."""

import math

import numpy as np
import pandas as pd

from analysis._read.numbers import decimal_mark, read_number
from analysis._warn import warn
from analysis.records.identity import json_object
from analysis.records.schema import COLUMNS, Status, require_known_format
from analysis.records.writing import cell_text, unprotect

# Why each line that is left out cannot be used, by its number.
Problems = dict[int, str]

# A file may have a row for each rank of a run.
TYPES = {name: column.type for name, column in COLUMNS.items()} | {"rank": int}
NUMERIC = {name for name, value_type in TYPES.items() if value_type in (int, float)}

_CASE_INSENSITIVE = ("status", "scaling", "backend", "precision")
_NO_TEXT = ("N/A", "#N/A", "n/a")
_TRUE, _FALSE = ("true", "1", "yes"), ("", "false", "0", "no")


def without_lines(frame: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    """Leave out the rows that have a problem."""
    # Dropping no row would still copy every column.
    return frame.drop(index=list(problems)) if problems else frame


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's place among the column's texts, and those. Some cells may be numbers."""
    codes, values = pd.factorize(np.asarray(column, object))
    texts = [value if isinstance(value, str) else cell_text(value) for value in values]
    # An empty cell among numbers has the place -1.
    return codes, [*texts, ""]


def find_decimal_mark(cells: pd.DataFrame, delimiter: str) -> str | None:
    """Return the mark of the numbers that are still text, or None if they leave it open."""
    names = [name for name in cells if name in NUMERIC and not _holds_numbers(cells[name])]
    texts = [text for name in names for text in _distinct_texts(cells[name])[1]]
    return decimal_mark(texts, delimiter)


def parse_cells(cells: pd.DataFrame, mark: str | None) -> tuple[pd.DataFrame, Problems]:
    """Give each column its type, and leave out the rows with a cell that cannot be read."""
    columns = {}
    problems: Problems = {}
    for name in cells:
        if _holds_numbers(cells[name]):
            columns[name] = cells[name].astype(float).array
            continue
        codes, texts = _distinct_texts(cells[name])
        values, errors = _parse_texts(name, texts, mark)
        columns[name] = values.take(codes)
        for position in np.flatnonzero(np.isin(codes, list(errors))) if errors else ():
            problems.setdefault(cells.index[position], errors[codes[position]])
    return without_lines(pd.DataFrame(columns, cells.index, copy=False), problems), problems


def _parse_texts(
    name: str, texts: list[str], mark: str | None
) -> tuple[pd.api.extensions.ExtensionArray, dict[int, str]]:
    """Return the values of one column's texts, and the error of each bad one by its position."""
    value_type = TYPES.get(name, str)
    values: list[object] = []
    errors = {}
    for text in texts:
        try:
            if "\N{SYMBOL FOR NULL}" in text:
                raise ValueError("has zero bytes in it, as a crash leaves them")
            if value_type is str:
                values.append(_read_text(name, text))
            elif value_type is bool:
                values.append(_read_switch(text))
            else:
                values.append(read_number(text, mark))
        except ValueError as error:
            errors[len(values)] = f"{name} {text.strip()[:40]!r} {error}"
            values.append(math.nan)
    dtype = {str: "str", bool: bool}.get(value_type, float)
    return pd.Series(values, dtype=dtype).array, errors


def _read_text(name: str, text: str) -> str:
    text = text.strip()
    if text in _NO_TEXT and name != "function":
        return ""
    return unprotect(text.lower() if name in _CASE_INSENSITIVE else text)


def _read_switch(text: str) -> bool:
    word = _read_text("", text).lower()
    if word not in (*_TRUE, *_FALSE):
        raise ValueError("must be true or false")
    return word in _TRUE


_NEVER_EMPTY = ("x", "y", "z", "px", "py", "rank")
_NEVER_ZERO = ("x", "y", "z", "px", "py", "nodes", "devices")


def drop_invalid_rows(frame: pd.DataFrame, where: str) -> tuple[pd.DataFrame, Problems]:
    """Return the rows whose values can be true, and what is wrong with each other, by its index."""
    if "format" in frame:
        require_known_format(frame["format"].max(), where)
    if "flops" in frame:
        # XLA counts a custom call as -1.
        frame = frame.assign(flops=frame["flops"].mask(frame["flops"] < 0))
    if "format" in frame and "phases" in frame:
        _warn_of_damaged_phases(frame["phases"].dropna(), where)
    problems: Problems = {}
    for name in frame:
        is_invalid, expected = _find_invalid(name, frame[name])
        if name == "function" and "counted" in frame:
            # A plain table need not name its program.
            is_invalid = is_invalid & (frame["counted"] == "").to_numpy()
        for line, value in frame[name][is_invalid].items():
            shown = "empty" if pd.isna(value) or value == "" else f"{value!r:.40}"
            problems.setdefault(line, f"{name} is {shown}, and must be {expected}")
    return without_lines(frame, problems), problems


def _warn_of_damaged_phases(cells: pd.Series, where: str) -> None:
    """The row's other times still hold."""
    damaged = cells[cells.isin([text for text in cells.unique() if json_object(text) is None])]
    if len(damaged):
        warn(f"{where}, line {damaged.index[0]}: phases is no JSON object, so it is not used.")


def _find_invalid(name: str, column: pd.Series) -> tuple[np.ndarray, str]:
    """Return which values are invalid, and words for what they should be."""
    if TYPES.get(name) is float:
        values = column.to_numpy(float)
        return (values < 0) | np.isinf(values), "a number of 0 or more"
    if TYPES.get(name) is int:
        values, least = column.to_numpy(float), 1 if name in _NEVER_ZERO else 0
        is_invalid = (values < least) | (np.floor(values) < values) | (values > 2**53)
        if name in _NEVER_EMPTY:
            is_invalid |= np.isnan(values)
        return is_invalid, f"a whole number from {least} up"
    if name == "status":
        return ~column.isin(list(Status)).to_numpy(), f"one of {', '.join(Status)}"
    if name == "options":
        invalid = [text for text in column.unique() if json_object(text) is None]
        return column.isin(invalid).to_numpy(), "a JSON object"
    if name == "function":
        return (column == "").to_numpy(), "a name"
    return np.zeros(len(column), bool), ""
