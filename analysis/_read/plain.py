"""A plain scaling table, such as `gpus,seconds`, as runs. It uses only what the file states."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._read import headers
from analysis._read.cells import Problems
from analysis._read.meanings import (
    SIZES_IN,
    ColumnMap,
    Meaning,
    Meanings,
    choose_meanings,
    find_mapped,
    flag,
    named_columns,
)
from analysis._read.numbers import decimal_mark, read_number, without_unit
from analysis._read.sheet import Sheet
from analysis._read.study import LABELS, describe_study
from analysis._read.tables import Table, find_tables
from analysis._warn import Unreadable, warn
from analysis.records.dims import Dims, parse_dims
from analysis.records.errors import InputError
from analysis.records.schema import TIMES

# A table has several only if the user named them, and then the first counts.
_MEASURES = ("cost", "rate", "time", *TIMES)
_POWER = re.compile(r"(\d+)\s*(?:\^|\*\*)([23])")
_SUMMARY = re.compile(r"(?i)(grand |sub)?totals?:?|sum|mean|average")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_plain(sheet: Sheet, path: Path, columns: ColumnMap) -> tuple[pd.DataFrame, Problems]:
    """Return the rows, and why each other line was left out."""
    tables, problems = find_tables(sheet)
    if not tables and not problems:
        raise InputError(f"{path} has no rows of numbers, so it is no table of results.")
    mapped = {ours for table in tables for ours in find_mapped(columns, list(table.cells))}
    runs, others = [], []
    for table in tables:
        meanings, questions = choose_meanings(table.cells, columns)
        for ours in named_columns(columns).keys() - mapped:
            questions = [f"has no column for {flag(ours, columns[ours])}"]
        if questions and len(tables) > 1 and not any(map(headers.is_usual, table.cells)):
            line = table.cells.index[0]
            warn(f"{path}, line {line}: a table with no count and no time is left out.", Unreadable)
            continue
        if questions:
            raise _refusal(path, table, questions)
        mark = _decimal_mark(table.cells, meanings, sheet.delimiter, columns, path)
        used = {meaning.header for name, meaning in meanings.items() if name != "scaling"}
        count = next(meanings[name].header for name in headers.NOUNS if name in meanings)
        measures = [each.header for name, each in meanings.items() if name in _MEASURES]
        filled = _filled_down(table.cells, count, measures)
        summaries = _summaries(table.cells, count)
        for (line, cells), section in zip(filled.iterrows(), table.sections, strict=True):
            try:
                if line in summaries:
                    raise ValueError("it sums up other rows")
                runs.append(_read_run(cells, meanings, mark) | {"section": section})
                others.append({name: cell for name, cell in cells.items() if name not in used})
            except ValueError as error:
                problems[line] = str(error)
    if not runs:
        return pd.DataFrame(), problems
    rest = pd.DataFrame(others).fillna("").astype("str")
    return describe_study(pd.DataFrame(runs), rest, path, columns), problems


def _refusal(path: Path, table: Table, questions: list[str]) -> InputError:
    names, said = list(table.cells), ". It also ".join(questions)
    start = f"{path} has the columns {', '.join(names)}. It"
    if all(map(str.isdecimal, names)):
        start = f"{path} has no header, so its columns go by their positions. It"
    units = " UNIT is ns, us, ms, s, min or h." if ":UNIT" in said else ""
    return InputError(f"{start} {said}.{units}")


def _filled_down(cells: pd.DataFrame, count: str, measures: list[str]) -> pd.DataFrame:
    """Repeat what is written only where the counts begin again, as merged cells are saved."""
    begins = ~(pd.to_numeric(cells[count], errors="coerce").diff() >= 0)
    merged = [
        name
        for name, column in cells.drop(columns=[count, *measures]).items()
        if column.iloc[0] and (begins | (column == "")).all()
    ]
    return cells.assign(**{name: cells[name].replace("", None).ffill() for name in merged})


def _summaries(cells: pd.DataFrame, count: str) -> pd.Index:
    """Find the rows that add up the counts too. A `total` at a count of other rows is a phase."""
    counts = cells[count]
    is_named = cells.apply(lambda column: column.str.fullmatch(_SUMMARY)).any(axis="columns")
    return cells.index[is_named & ~counts.isin(counts[~is_named]) & (not is_named.all())]


def _decimal_mark(
    cells: pd.DataFrame, meanings: Meanings, delimiter: str, columns: ColumnMap, path: Path
) -> str | None:
    """Return the user's mark, or the one that the numbers show. Ask if one reads two ways."""
    if "decimal" in columns:
        return "." if columns["decimal"] == "point" else ","
    numeric = [each.header for name, each in meanings.items() if name not in (*LABELS, "scaling")]
    texts = {name: [without_unit(cell)[0] for cell in cells[name]] for name in numeric}
    mark = decimal_mark([text for column in texts.values() for text in column], delimiter)
    for name, column in texts.items():
        marked = [text for text in column if re.search("[.,]", text)]
        doubtful = list(filter(_THOUSANDS.fullmatch, marked))
        # As decimals, 1.250 beside 640 would be hundreds of times less than its neighbour.
        whole = max((int(text) for text in column if re.fullmatch(r"\d{1,3}", text)), default=0)
        is_odd = any(float(text.replace(",", ".")) < whole / 100 for text in doubtful)
        if doubtful and (mark is None or (delimiter != "," and doubtful == marked and is_odd)):
            own, other = ("point", "comma") if "." in doubtful[0] else ("comma", "point")
            raise InputError(
                f"{path} has {doubtful[0]} under {name}, which reads two ways: add "
                f"{flag('decimal', other)} if it is {re.sub('[.,]', '', doubtful[0])}, "
                f"or {flag('decimal', own)} if it has three decimals."
            )
    return mark


def _read_run(cells: Mapping[str, str], meanings: Meanings, mark: str | None) -> dict[str, Any]:
    """Return a line's values under our names. The ValueError says what is wrong with it."""
    for header, cell in cells.items():
        if headers.says_it_failed(header, cell):
            raise ValueError(f"its {header} is {cell[:40]}")
    values = {}
    for name, meaning in meanings.items():
        try:
            values[name] = _read_cell(cells[meaning.header], name, meaning, mark)
        except ValueError as error:
            raise ValueError(f"{meaning.header} {cells[meaning.header][:40]!r} {error}") from None
    counts = {name: values.pop(name) for name in headers.NOUNS if name in values}
    if per_node := values.pop("devices_per_node", None):
        if counts.keys() == {"nodes"}:
            is_of_gpus = re.search("gpu|device", meanings["devices_per_node"].header.lower())
            counts["devices" if is_of_gpus else "ranks"] = counts["nodes"] * per_node
        counts.setdefault("nodes", math.ceil(max(counts.values()) / per_node))
    counted = min(counts, key=lambda name: name == "nodes")
    measure = next(name for name in _MEASURES if name in meanings)
    header = meanings[measure].header
    sharer = headers.shared_by(header)
    share = counts.get(sharer, counts[counted]) if sharer or measure == "cost" else 1
    if "items" in values:
        values["unit"] = meanings["items"].header
    if measure == "rate":
        # The time is that of one item, so every efficiency follows from the rates alone.
        rate = values["rate"] * share
        values |= {"rate": rate, "time": 1e3 / rate if rate else math.nan, "items": 1}
        values["unit"] = headers.rate_in(header)[0]
    if measure == "cost":
        values["time"] = values.pop("cost") / share
    if "time" in values:
        values["median_time"] = values.pop("time")
    sizes = tuple(values.pop(axis) for axis in "xyz" if axis in values)
    size = meanings.get("grid") or meanings.get("x")
    return values | {
        "counted": counted,
        "devices": counts[counted],
        "nodes": counts.get("nodes"),
        "grid": values.get("grid", sizes),
        "measure": header,
        "size": size and size.header,
    }


def _read_cell(cell: str, name: str, meaning: Meaning, mark: str | None) -> Any:
    if name in (*LABELS, "scaling"):
        return cell if name == "function" else cell.lower()
    if name == "grid":
        return _read_grid(cell, meaning.unit, mark)
    if name not in _MEASURES:
        return _read_count(cell, mark)
    # A cell's own unit wins over the column's.
    text, unit = (cell.partition("±")[0], "") if name == "rate" else without_unit(cell)
    value, header = read_number(text, mark), meaning.header
    if value < 0 or math.isinf(value):
        raise ValueError("must be a number of 0 or more")
    if name == "rate":
        return value * 1e3 / headers.PERIODS[meaning.unit or headers.rate_in(header)[1]]
    unit = unit or meaning.unit or headers.cost_unit(header) or headers.unit_in(header)
    if value >= 0 and not unit:
        raise ValueError("has no unit, as the cells around it have")
    if cell.count(":") == 1 and headers.PERIODS[unit] < headers.PERIODS["min"]:
        raise ValueError("may be minutes or hours: give the column the unit min or h")
    return value * headers.PERIODS.get(unit, 1)


def _read_count(cell: str, mark: str | None) -> int:
    value = read_number(cell, mark)
    if not 1 <= value <= 2**53 or not value.is_integer():
        raise ValueError("must be a whole number from 1 up")
    return int(value)


def _read_grid(cell: str, unit: str, mark: str | None) -> Dims:
    """Read `512x512` or `512^2`. One number is one size, unless the unit says more."""
    if power := _POWER.fullmatch(cell.replace("²", "^2").replace("³", "^3")):
        return (_read_count(power[1], mark),) * int(power[2])
    sizes = cell.replace(" ", "")
    grid = parse_dims(sizes, 2) or parse_dims(sizes, 3)
    return grid or (_read_count(cell, mark),) * SIZES_IN.get(unit, 1)
