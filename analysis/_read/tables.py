"""Finds the plain tables among a file's lines, with the headings that they stand under."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from analysis._read.cells import Problems
from analysis._read.headers import NOUNS, count_in, is_usual, usual_name
from analysis._read.numbers import UNITS, is_value
from analysis._read.sheet import Rows, Sheet

# The column that a table with a column for each count has all its values in.
_VALUE = "value"
_BELOW_ALL_HEADINGS = 99
# A cell of a row of units, which is empty or a dash under a column that has none.
_UNIT = re.compile(rf"[-#]?|[(\[].*[)\]]|(\w+/)?({UNITS})")


@dataclass(frozen=True, eq=False)
class Section:
    """Rows that no line of text divides."""

    # The lines of text that it stands under, the nearest last, each with its level and its line.
    headings: list[tuple[int, int, str]]
    headers: tuple[str, ...]
    # Whether the header stands right above it. Without any, the headers are the positions.
    has_header: bool
    rows: Rows

    @property
    def titles(self) -> list[str]:
        """The text of its headings."""
        return [text for _, _, text in self.headings]


@dataclass(frozen=True)
class Table:
    """All the rows under one header, by their lines, and the section of each."""

    cells: pd.DataFrame
    sections: list[Section]


def find_tables(sheet: Sheet) -> tuple[list[Table], Problems]:
    """Return the tables, and what is wrong with the lines that have another number of cells."""
    by_header: dict[tuple[str, ...], list[tuple[int, list[str], Section]]] = defaultdict(list)
    problems = {}
    for section in _sections(sheet):
        for line, cells in section.rows.items():
            if _fits(section.headers, cells):
                by_header[section.headers].append((line, cells, section))
            else:
                width = max(2, sum(map(bool, section.headers)))
                problems[line] = f"it does not have {width} values, but {sum(map(bool, cells))}"
    return [_table(headers, found) for headers, found in by_header.items()], problems


def _fits(headers: list[str] | tuple[str, ...], cells: list[str]) -> bool:
    is_as_wide = not any(headers[len(cells) :]) and not any(cells[len(headers) :])
    return is_as_wide and sum(map(bool, headers)) > 1


def _sections(sheet: Sheet) -> list[Section]:
    sections: list[Section] = []
    texts: Rows = {}
    for line, raw in sheet.rows.items():
        # An accent has two spellings that look the same, and Markdown may set a cell in bold.
        cells = [unicodedata.normalize("NFC", cell).strip("*`") for cell in raw]
        filled = [cell for cell in cells if cell]
        if not "".join(cells).strip("-=:+") or re.match(r"#\s*\d", filled[0]):
            continue
        if _fits(texts.get(line - 1, []), cells) and all(map(_UNIT.fullmatch, cells)):
            texts[line - 1] = list(map(_with_unit, texts[line - 1], cells))
            continue
        last, values = sections[-1] if sections else None, sum(map(is_value, filled))
        headers = [*list(texts.values())[-2:], *([list(last.headers)] if last else [])]
        # A run that failed may have no number, and a new header needs no blank line above it.
        follows = last and line - 1 in last.rows and (values or not _is_a_header(filled, last))
        above = texts[max(texts)] if texts else []
        is_first = values and not sheet.splits_words and _is_a_header(above, last)
        goes_on = values > 1 or is_value(filled[0]) or follows or is_first
        is_a_row = goes_on and any(_fits(each, cells) for each in headers)
        if not (is_a_row or values == len(filled) or 2 * values >= max(3, len(filled))):
            texts[line] = cells
            continue
        if texts or not last:
            sections.append(_begin(texts, cells, last, sheet.splits_words))
            texts = {}
        sections[-1].rows[line] = cells
    return sections


def _with_unit(header: str, cell: str) -> str:
    unit = cell.strip("-#()[]")
    return f"{header} ({unit})" if unit and not usual_name(header) else header


def _is_a_header(cells: list[str], last: Section | None) -> bool:
    return any(is_usual(cell) or (last and cell and cell in last.headers) for cell in cells)


def _begin(texts: Rows, row: list[str], last: Section | None, splits_words: bool) -> Section:
    """Tell the header from the headings among the lines of text above a row."""
    names = {line: cells for line, cells in texts.items() if not any(map(is_value, cells))}
    fitting = [line for line, cells in names.items() if _fits(cells, row)]
    usual = [line for line, cells in names.items() if sum(map(is_usual, cells)) > 1]
    likely = [line for line in fitting if _is_a_header(names[line], last)]
    # Under a table, two words are more likely a heading than the header of the next two columns.
    is_new = not last or not _fits(last.headers, row) or not splits_words
    at = max(likely or usual or (fitting if is_new else []), default=None)
    if at is not None:
        headers = tuple(re.sub(r"^#+\s+", "", cell) for cell in texts[at])
    elif last:
        headers = last.headers
    else:
        # The margins of a sheet or of a Markdown table are not counted.
        filled = [n for n, cell in enumerate(row) if cell]
        headers = ("",) * filled[0] + tuple(str(n + 1) for n in range(filled[-1] + 1 - filled[0]))
    headings = last.headings if last else []
    for line, cells in texts.items():
        text = " ".join(filter(None, cells))
        # The heading of one of several repeats names nothing.
        if line != at and not re.fullmatch(r"\W*(run|repeat|trial)\W*\d+\W*", text.lower()):
            level = len(text) - len(text.lstrip("#")) or _BELOW_ALL_HEADINGS
            # The comments and the sentences right above a table all belong to it.
            since = min(texts) if level in (1, _BELOW_ALL_HEADINGS) else line
            headings = [each for each in headings if each[0] < level or each[1] >= since]
            headings.append((level, line, text.strip("# ")))
    return Section(headings, headers, at is not None, {})


def _table(headers: tuple[str, ...], found: list[tuple[int, list[str], Section]]) -> Table:
    """Give it a row for each run, also if it has a column for each count."""
    lines, rows, sections = zip(*found, strict=True)
    # A second column of one name is told apart as pandas would.
    names = {
        at: f"{name}.{earlier}" if (earlier := headers[:at].count(name)) else name
        for at, name in enumerate(headers)
        if name
    }
    cells = pd.DataFrame({name: [row[at] for row in rows] for at, name in names.items()}, lines)
    first, *rest = cells
    if first == "1" and rest and not NOUNS.keys().isdisjoint(map(usual_name, cells[first])):
        # The table lies on its side, with its headers in the first column.
        sideways = [(lines[0], list(cells[name]), sections[0]) for name in rest]
        return _table(tuple(cells[first]), sideways)
    counts = {name: count for name in cells if (count := count_in(name))}
    if len({number for _, number, _ in counts.values()}) < 2:
        return Table(cells.astype("str"), list(sections))
    runs: dict[tuple[int, str, str], dict[str, str]] = {}
    for line, row in cells.to_dict("index").items():
        others = {name: cell for name, cell in row.items() if name not in counts}
        for name, (noun, number, rest) in counts.items():
            if row[name].strip("-–"):
                run = runs.setdefault((line, noun, number), others | {noun: number})
                run[rest or _VALUE] = row[name]
    index, section_of = [line for line, _, _ in runs], dict(zip(lines, sections, strict=True))
    melted = pd.DataFrame(runs.values(), index).fillna("").astype("str")
    return Table(melted, [section_of[line] for line in index])
