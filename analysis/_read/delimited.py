"""A CSV file's text as named columns. pandas splits every file into cells, tidy or not."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis._read.cells import NUMERIC, Problems, find_decimal_mark, parse_cells, without_lines
from analysis._read.layout import (
    ForeignLayouts,
    Layout,
    find_delimiter,
    layout_above_headers,
    looks_like_data,
    read_header,
)
from analysis._read.text import cells_of, count_cells, split_records
from analysis.records.schema import require_known_format

_SUMMARY = re.compile("(grand )?total|sum|average", re.IGNORECASE)


@dataclass(frozen=True)
class _Section:
    """The records that one layout applies to."""

    layout: Layout
    # Their texts, by their lines.
    records: pd.Series


def parse_csv(text: str, where: str, foreign: ForeignLayouts) -> tuple[pd.DataFrame, Problems]:
    """Return the rows, indexed by their line's number, and why each other line was left out."""
    lines = text.split("\n")
    delimiter = find_delimiter(lines)
    sections, problems = _split_into_sections(lines, delimiter, where, foreign)
    if not sections:
        return pd.DataFrame(), problems
    cells, incomplete = _read_sections(sections, delimiter, where, numbers_as_text=False)
    mark = find_decimal_mark(cells, delimiter)
    if mark != ".":
        # What pandas took for 1.5 may have been 1,500.
        cells, incomplete = _read_sections(sections, delimiter, where, numbers_as_text=True)
        mark = find_decimal_mark(cells, delimiter)
    rows, unreadable = parse_cells(cells, mark)
    return rows, problems | incomplete | unreadable


def _split_into_sections(
    lines: Sequence[str], delimiter: str, where: str, foreign: ForeignLayouts
) -> tuple[list[_Section], Problems]:
    """Sort the records under their headers. A file that was joined from several has many."""
    records = pd.Series(*split_records(lines, delimiter), dtype=object)
    layouts = [layout_above_headers(lines, delimiter, where, foreign)]
    # Each record's place in `layouts`, or -1 for a header or a remark.
    under = np.zeros(len(records), int)
    for position in _doubtful_positions(records, delimiter):
        cells = cells_of(records.iloc[position], delimiter)
        if named := read_header(cells, f"{where}, line {records.index[position]}", foreign):
            if named not in layouts:
                layouts.append(named)
            under[position:] = layouts.index(named)
        if named or _is_remark(cells):
            under[position] = -1
    sections = [
        _Section(layout, records[under == index])
        for index, layout in enumerate(layouts)
        if layout and index in under
    ]
    # Above a header there may be a title.
    problems = {
        line: "it stands above the header"
        for line, record in (records[under == 0].items() if layouts[0] is None else ())
        if looks_like_data(cells_of(record, delimiter))
    }
    return sections, problems


def _doubtful_positions(records: pd.Series, delimiter: str) -> np.ndarray:
    """Find the records that may be no run. Splitting all of them into cells would be slow."""
    mark = re.escape(delimiter)
    gap = rf'[\s"{mark}]'
    remark = rf"{gap}*+(?:#|sep=|0{gap}+1{gap}+2{gap})"
    is_a_run = re.compile(rf"(?!{remark}).*?{mark}[0-9]++{mark}[0-9]").match
    return np.flatnonzero(~np.fromiter(map(bool, map(is_a_run, records.tolist())), bool))


def _is_remark(cells: list[str]) -> bool:
    """Recognise a comment, Excel's line that names the delimiter, and pandas' column numbers."""
    filled = [cell for cell in cells if cell]
    is_comment = not filled or (filled[0].startswith(("#", "sep=")) and not looks_like_data(cells))
    is_numbering = len(filled) > 9 and filled == [str(number) for number in range(len(filled))]
    return is_comment or is_numbering


def _read_sections(
    sections: Sequence[_Section], delimiter: str, where: str, numbers_as_text: bool
) -> tuple[pd.DataFrame, Problems]:
    """Return each whole row by column, and what is wrong with the other rows."""
    read = [_read_section(section, delimiter, where, numbers_as_text) for section in sections]
    # A column that only some of the layouts have is empty in the others.
    names = list(dict.fromkeys(name for table, _ in read for name in table))
    cells = pd.concat(table.reindex(columns=names, fill_value="") for table, _ in read)
    return cells.sort_index(), {line: why for _, problems in read for line, why in problems.items()}


def _read_section(
    section: _Section, delimiter: str, where: str, numbers_as_text: bool
) -> tuple[pd.DataFrame, Problems]:
    names, fewest = section.layout.names, section.layout.fewest_cells
    widths = pd.Series(count_cells(section.records.tolist(), delimiter), section.records.index)
    columns = range(max(len(names), widths.max()))
    # pandas leaves such a column as text if it has any cell that is no plain number.
    numeric = [index for index, name in enumerate(names) if name in NUMERIC and not numbers_as_text]
    # pandas would end a cell at a zero byte, and hide the damage.
    body = "\n".join(section.records.tolist()).replace("\0", "\N{SYMBOL FOR NULL}")
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=delimiter,
            names=columns,
            dtype={index: object for index in columns if index not in numeric},
            keep_default_na=False,
            na_values={index: [""] for index in numeric},
            skip_blank_lines=False,
        ).set_axis(widths.index)
    named = cells[[index for index, name in enumerate(names) if name]]
    named = named.set_axis([name for name in names if name], axis="columns")

    summaries = _summary_lines(named)
    # A newer format may have another width, so this comes before the widths are judged.
    for version in named["format"].drop(summaries).unique() if "format" in named else ():
        if re.fullmatch(r"\d+(\.0)?", str(version).strip()):
            require_known_format(float(version), where)

    problems = {}
    for line, width in widths[widths < fewest].items():
        problems[line] = f"it has {width} of {fewest} values, so it may have been cut short"
    for line in _lines_with_text(cells.iloc[:, len(names) :]):
        problems[line] = (
            f"it has {widths[line]} values and not {fewest}: quote a name that has `{delimiter}`"
        )
    for line in summaries:
        problems[line] = "it is a spreadsheet's summary, not a run"
    return without_lines(named, problems), problems


def _lines_with_text(cells: pd.DataFrame) -> list[int]:
    filled = cells[(cells != "").any(axis="columns")]
    return [line for line, *texts in filled.itertuples() if "".join(texts).strip()]


def _summary_lines(cells: pd.DataFrame) -> pd.Index:
    titles = [name for name in cells["function"].unique() if _SUMMARY.fullmatch(name.strip())]
    titled = cells[cells["function"].isin(titles)]
    if "precision" in titled:
        titled = titled[titled["precision"].str.strip() == ""]
    return titled.index
