"""The one way from a file to cells, however a spreadsheet or an editor has saved it."""

import contextlib
import csv
import itertools
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from analysis._read.numbers import is_value
from analysis.records.errors import InputError
from analysis.records.writing import cell_text

MAX_BYTES = 200 * 10**6

# The cells of each record that is not blank, by its line.
Rows = dict[int, list[str]]

_WORKBOOKS = (".xlsx", ".xlsm", ".ods")
# Left to choose among all encodings, it misreads short files. Latin-1 takes the five bytes that
# cp1252 lacks, so that one damaged line does not cost the whole file.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
# Decimal commas split a line too, so commas come last.
_DELIMITERS = "\t;|,"
# Where blanks separate the cells, a cell is a word with its unit, or words with one blank between.
_BETWEEN_BLANKS = (r"(?:#+ +)?\S+(?: [(\[]\S{1,20}[)\]]|(?<=\d) [mnuµ]?s\b)?", r"\S+(?: \S+)*")
_HEAD_LINES, _MOST_LINES_OF_PROSE = 100, 10_000
# A cell over several lines with more delimiters than this is really the rows between stray quotes.
_MOST_LINES_IN_A_CELL, _MOST_DELIMITERS_IN_A_CELL = 50, 12


def read_text(path: Path) -> str:
    """Read a file, with \\n for every line end. A workbook's sheets come one under the other."""
    try:
        if path.suffix.lower() in _WORKBOOKS:
            return _workbook_text(path)
        # A pipe has no size to go by.
        size = path.stat().st_size if path.is_file() else MAX_BYTES
        with path.open("rb") as file:
            data = file.read(min(size, MAX_BYTES) + 1)
    except (OSError, zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    _require_within_limit(path, len(data))
    # The whole file must decode, but only its start is judged for looking like text: further on,
    # users' names may mix scripts and symbols, which would count against valid UTF-8.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, steps=1, chunk_size=16)
    if (decoded := matches.best()) is None or data.startswith((b"PK\3", b"\xd0\xcf\x11")):
        raise InputError(f"{path} is not text, and nor is it named .xlsx or .ods: save it as CSV.")
    # Files that were joined have byte-order marks in the middle, and DOS ends a file with Ctrl-Z.
    return re.sub("\r\r?\n|\r", "\n", str(decoded)).replace("\ufeff", "").rstrip("\x1a")


def _require_within_limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        limit = f"the limit of {MAX_BYTES // 10**6} MB for one file"
        raise InputError(f"{path} is larger than {limit}: split it.")


def _workbook_text(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        _require_within_limit(path, sum(member.file_size for member in archive.infolist()))
    book, lines = CalamineWorkbook.from_path(path), []
    for name in book.sheet_names:
        lines.append(f"## {name}")
        for row in book.get_sheet_by_name(name).iter_rows():
            texts = [cell if isinstance(cell, str) else cell_text(cell) for cell in row]
            lines.append(_record([text.replace("\n", " ") for text in texts], ","))
    return "\n".join([*lines, ""])


class Records(NamedTuple):
    """The text of each record, and the number of the line on which it starts."""

    first_lines: np.ndarray
    texts: np.ndarray


@dataclass(frozen=True)
class Sheet:
    """Some lines, and the character that separates their cells."""

    lines: Sequence[str]
    delimiter: str
    # Whether blanks separated the cells, so that a heading has been split into its words too.
    splits_words: bool = False

    @cached_property
    def records(self) -> Records:
        """The lines, joined where a quoted cell spans several. A stray quote spoils no other."""
        quoted_cell = rf'(?<![^{re.escape(self.delimiter)}])"(?:[^"]++|"")*+"'
        is_sound = re.compile(rf'(?:[^"]*+{quoted_cell})*+[^"]*+').fullmatch
        texts, is_start = np.array(self.lines, object), np.ones(len(self.lines), bool)
        for start in [n for n, text in enumerate(self.lines) if '"' in text and not is_sound(text)]:
            if is_start[start]:
                cells, length = self._first_record(
                    self.lines[start : start + _MOST_LINES_IN_A_CELL]
                )
                texts[start] = _record(cells, self.delimiter)
                is_start[start + 1 : start + length] = False
        return Records(np.flatnonzero(is_start) + 1, texts[is_start])

    def _first_record(self, lines: Sequence[str]) -> tuple[list[str], int]:
        """Return its cells and its number of lines. A quote that opens no sound cell is text."""
        # Blanks may follow a closing quote, but beyond the first line that is a sign of damage.
        spans_lines = lines[0].count('"') % 2 == 1
        source = (line + "\n" for line in (lines if spans_lines else lines[:1]))
        reader = csv.reader(
            source, delimiter=self.delimiter, skipinitialspace=True, strict=spans_lines
        )
        with contextlib.suppress(csv.Error):
            cells = next(reader)
            inner = (cell.count(self.delimiter) for cell in cells if "\n" in cell)
            if max(inner, default=0) <= _MOST_DELIMITERS_IN_A_CELL:
                return cells, reader.line_num
        return lines[0].split(self.delimiter), 1

    def cells(self, record: str) -> list[str]:
        """Split a record, and drop the blanks around its cells."""
        cells = self._first_record([record])[0] if '"' in record else record.split(self.delimiter)
        return [cell.strip() for cell in cells]

    @cached_property
    def rows(self) -> Rows:
        """All the cells. For a large file of our own format, `head` and pandas are faster."""
        rows = ((int(line), self.cells(text)) for line, text in zip(*self.records, strict=True))
        return {line: cells for line, cells in rows if any(cells)}

    @cached_property
    def head(self) -> Rows:
        """The cells of the first lines."""
        return Sheet(self.lines[:_HEAD_LINES], self.delimiter).rows


def _record(cells: Sequence[str], delimiter: str) -> str:
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)


def split(text: str) -> Sheet:
    """Take the delimiter that gives rows of numbers, under a line of as many names if any does."""
    lines = text.split("\n")
    for count in (_HEAD_LINES, _MOST_LINES_OF_PROSE):
        start = "\n".join(lines[:count])
        marks = [mark for mark in _DELIMITERS if mark in start]
        scores = {mark: _score(_split_at(mark, lines[:count])) for mark in marks}
        # Prose has blanks too, so they count only where nothing else gives such a table.
        if not any(each.named_rows or each.rows > count / 2 for each in scores.values()):
            blanks = {mark: _score(_split_at(mark, lines[:count])) for mark in _BETWEEN_BLANKS}
            has_rows = any(each.rows for each in scores.values())
            scores |= {
                mark: each for mark, each in blanks.items() if each.named_rows or not has_rows
            }
        best = max(scores, key=scores.__getitem__)
        if scores[best].named_rows or scores[best].rows > count / 2 or len(lines) <= count:
            break
    return _split_at(best if scores[best].rows else max(",;\t|", key=start.count), lines)


def _split_at(mark: str, lines: Sequence[str]) -> Sheet:
    if mark in _BETWEEN_BLANKS:
        return Sheet(["\t".join(re.findall(mark, line)) for line in lines], "\t", True)
    return Sheet(lines, mark)


class _Score(NamedTuple):
    """How like a table some lines are, once they are split. The greatest is the most like one."""

    # The rows of numbers that have as many cells as a line of names above them.
    named_rows: int
    has_no_others: bool
    rows: int


def _score(sheet: Sheet) -> _Score:
    widths, named_rows, rows = set(), 0, 0
    for cells in sheet.rows.values():
        values = len(list(itertools.islice(filter(is_value, cells), 2)))
        width = len(cells) - len(list(itertools.takewhile(lambda cell: not cell, cells[::-1])))
        if not values:
            widths.add(width)
        named_rows += values == 2 and width in widths
        rows += values == 2
    return _Score(named_rows, 0 < named_rows == rows, rows)
