"""Files with a column for each of a row's values: our own, and jax-hpc-profiler's."""

import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis._read.cells import NUMERIC, Problems, find_decimal_mark, parse_cells, without_lines
from analysis._read.numbers import is_number
from analysis._read.sheet import Sheet
from analysis.records.errors import InputError
from analysis.records.schema import (
    ADDED_COLUMNS,
    COLUMNS,
    Role,
    Status,
    is_spread,
    require_known_format,
)

_REQUIRED = ("function", "x", "y", "z", "px", "py")
_TIMES = {"median_time", "min_time", "mean_time"}
_SUMMARY = re.compile("(grand )?total|sum|average", re.IGNORECASE)


def plain_name(name: str) -> str:
    """Reduce a header's cell to what all of its spellings share."""
    return re.sub(r"[(\[]ms[)\]]|[\W_]", "", name.lower())


_NAMES = {plain_name(name): name for name in (*COLUMNS, "rank", "series")}


@dataclass(frozen=True)
class Layout:
    """The columns of a file's rows."""

    # A name is empty for a column that is ignored, such as a spreadsheet's index.
    names: tuple[str, ...]
    # A row with fewer cells than this was cut short.
    fewest_cells: int


@dataclass(frozen=True)
class Dialect:
    """What is known of another tool's files. Its own folder provides this."""

    # Our name for each of its columns that has another, by `plain_name`.
    aliases: Mapping[str, str]
    # Gets the layout that a header names and the header's place. It may refuse, or adjust it.
    adjust: Callable[[Layout, str], Layout]
    # Gets the rows above any header and the file's name. It returns their layout, if it knows it.
    recognise: Callable[[Sequence[list[str]], str], Layout | None]
    # Gets a file's rows, its path and its text. It returns the rows as one for each run.
    adapt_rows: Callable[[pd.DataFrame, Path, str], pd.DataFrame]


def first_layout(sheet: Sheet, where: str, dialect: Dialect) -> Layout | None:
    """Return the layout of the first rows. With None, the file is not in this format."""
    rows: list[list[str]] = []
    named = None
    for line, cells in sheet.head.items():
        if named := _read_header(cells, f"{where}, line {line}", dialect):
            break
        rows.append(cells)
    return _recognise_ours(rows) or dialect.recognise(rows, where) or named


def _recognise_ours(rows: Sequence[list[str]]) -> Layout | None:
    """Know our own rows by their format and status. pandas may have put an index before them."""
    fewest = len(COLUMNS) - len(ADDED_COLUMNS)
    for cells, indexes in itertools.product(rows, (0, 1)):
        named = dict(zip(COLUMNS, cells[indexes:], strict=False))
        if named.get("status", "").lower() in list(Status) and is_number(named["format"]):
            # A later release may have added columns.
            later = max(0, len(cells) - indexes - len(COLUMNS))
            return Layout(("",) * indexes + tuple(COLUMNS) + ("",) * later, indexes + fewest)
    return None


def _looks_like_data(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= 4


def _read_header(cells: list[str], where: str, dialect: Dialect) -> Layout | None:
    """Return the layout that these cells name, if they are meant as a header of this format."""
    known = [_NAMES.get(key) or dialect.aliases.get(key) for key in map(plain_name, cells)]
    found = set(filter(None, known))
    is_theirs = found & {"px", "py"} and found & {*_TIMES, "rank"} and len(found) > len(_REQUIRED)
    if not (is_theirs or {"format", "status"} <= found) or _looks_like_data(cells):
        return None
    if "format" not in known:
        # The file is not ours, so a column such as `Kind` is its author's own, and keeps its name.
        known = [None if name in ADDED_COLUMNS else name for name in known]
    names = [name or _own_name(cell) for name, cell in zip(known, cells, strict=True)]
    last_named = max(index for index, name in enumerate(names) if name)
    layout = dialect.adjust(Layout(tuple(names), last_named + 1), where)
    [(name, count)] = Counter(filter(None, names)).most_common(1)
    if count > 1:
        raise InputError(f"{where}: the header has {name} {count} times: keep one.")
    missing = [name for name in _REQUIRED if name not in names]
    if _TIMES.isdisjoint(names):
        missing.append("median_time, min_time or mean_time (in ms)")
    if missing:
        raise InputError(f"{where}: the header lacks {', '.join(missing)}.")
    return layout


def _own_name(cell: str) -> str:
    """Name a column that is not in the format. What pandas or `load` added is ignored."""
    if is_spread(cell.lower()) or re.fullmatch("unnamed.*|index|source", cell.lower()):
        return ""
    # Under a name that the format has taken since, it would be read in our unit, or split curves.
    column = COLUMNS[cell] if cell in ADDED_COLUMNS else None
    is_taken = column and (column.type is not str or column.role is Role.SETTING)
    return f"own.{cell}" if is_taken else cell


def read_rows(
    sheet: Sheet, first: Layout, where: str, dialect: Dialect
) -> tuple[pd.DataFrame, Problems]:
    """Return the rows, indexed by their line's number, and why each other line was left out."""
    if not (sections := _records_by_layout(sheet, first, where, dialect)):
        return pd.DataFrame(), {}
    # What pandas takes for 1.5 is 1,500 if the other numbers have decimal commas.
    for numeric in (NUMERIC, set()):
        read = [_tabulate(*each, sheet.delimiter, numeric, where) for each in sections.items()]
        # A column that only some of the layouts have is empty in the others.
        names = list(dict.fromkeys(name for table, _ in read for name in table))
        cells = pd.concat(table.reindex(columns=names, fill_value="") for table, _ in read)
        if (mark := find_decimal_mark(cells, sheet.delimiter)) == ".":
            break
    rows, problems = parse_cells(cells.sort_index(), mark)
    return rows, problems | {line: why for _, of_one in read for line, why in of_one.items()}


def _records_by_layout(
    sheet: Sheet, first: Layout, where: str, dialect: Dialect
) -> dict[Layout, pd.Series]:
    """Sort the records under their headers. A file that was joined from several has many."""
    records, mark = sheet.records, re.escape(sheet.delimiter)
    # Splitting every record into cells would be slow, so those that are plainly runs are not.
    gap = rf'[\s"{mark}]'
    remark = rf"{gap}*+(?:#|sep=|0{gap}+1{gap}+2{gap})"
    is_a_run = re.compile(rf"(?!{remark}).*?{mark}[0-9]++{mark}[0-9]").match
    layouts, has_begun = [first], False
    # Each record's place in `layouts`, or -1 if it is no run.
    under = np.zeros(len(records), int)
    for at in np.flatnonzero(~np.fromiter(map(bool, map(is_a_run, records.tolist())), bool)):
        cells = sheet.cells(records.iloc[at])
        if named := _read_header(cells, f"{where}, line {records.index[at]}", dialect):
            layouts += [named] * (named not in layouts)
            under[at:] = layouts.index(named)
            # Above the first header there may be a title.
            for above in () if has_begun else range(at):
                under[above] -= not _looks_like_data(sheet.cells(records.iloc[above]))
            has_begun = True
        if named or _is_remark(cells):
            under[at] = -1
    return {each: records[under == n] for n, each in enumerate(layouts) if n in under}


def _is_remark(cells: list[str]) -> bool:
    """Recognise a comment, Excel's line that names the delimiter, and pandas' column numbers."""
    filled = [cell for cell in cells if cell]
    is_comment = not filled or (filled[0].startswith(("#", "sep=")) and not _looks_like_data(cells))
    return is_comment or (len(filled) > 9 and filled == list(map(str, range(len(filled)))))


def _tabulate(
    layout: Layout, records: pd.Series, delimiter: str, numeric: set[str], where: str
) -> tuple[pd.DataFrame, Problems]:
    """Return each whole row by column, and what is wrong with the other rows."""
    names, fewest, texts = layout.names, layout.fewest_cells, records.tolist()
    unquoted = ["".join(text.split('"')[::2]) if '"' in text else text for text in texts]
    marks = np.fromiter(map(str.count, unquoted, itertools.repeat(delimiter)), int)
    widths = pd.Series(marks + 1, records.index)
    columns = range(max(len(names), widths.max()))
    # pandas leaves such a column as text if it has any cell that is no plain number.
    numbers = [index for index, name in enumerate(names) if name in numeric]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            # pandas would end a cell at a zero byte, and hide the damage.
            io.BytesIO("\n".join(texts).replace("\0", "\N{SYMBOL FOR NULL}").encode()),
            sep=delimiter,
            names=columns,
            dtype={index: object for index in columns if index not in numbers},
            keep_default_na=False,
            na_values={index: [""] for index in numbers},
            skip_blank_lines=False,
        ).set_axis(records.index)
    named = cells[[index for index, name in enumerate(names) if name]]
    named = named.set_axis([name for name in names if name], axis="columns")

    titles = [name for name in named["function"].unique() if _SUMMARY.fullmatch(name.strip())]
    totals = named[named["function"].isin(titles)]
    totals = totals[totals["precision"].str.strip() == ""] if "precision" in named else totals
    # A newer format may have another width, so this comes before the widths are judged.
    for version in named["format"].drop(totals.index).unique() if "format" in named else ():
        if re.fullmatch(r"\d+(\.0)?", str(version).strip()):
            require_known_format(float(version), where)

    problems = {}
    for line, width in widths[widths < fewest].items():
        problems[line] = f"it has {width} of {fewest} values, so it may have been cut short"
    beyond = cells.iloc[:, len(names) :]
    for line, *rest in beyond[(beyond != "").any(axis="columns")].itertuples():
        if "".join(rest).strip():
            remedy = f"quote a name that has `{delimiter}`"
            problems[line] = f"it has {widths[line]} values and not {fewest}: {remedy}"
    problems |= dict.fromkeys(totals.index, "it is a spreadsheet's summary, not a run")
    return without_lines(named, problems), problems
