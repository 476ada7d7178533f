"""From a file to text and to a CSV file's records, however a spreadsheet or an editor saved it.

A record's quotes are made sound, so that damage spoils one line only.
"""

import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np

from analysis.records.errors import InputError

MAX_BYTES = 200 * 10**6

# Left to choose among all encodings, it misreads short files. Latin-1 takes the five bytes that
# cp1252 lacks, so that one damaged line does not cost the whole file.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """Read a file, with \\n for every line end."""
    try:
        # A pipe has no size to go by.
        size = path.stat().st_size if path.is_file() else MAX_BYTES
        with path.open("rb") as file:
            data = file.read(min(size, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for one file: split it."
        )
    # The whole file must decode, but only its start is judged for looking like text: further on,
    # users' names may mix scripts and symbols, which would count against valid UTF-8.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, steps=1, chunk_size=16)
    decoded = matches.best()
    if decoded is None:
        raise InputError(f"{path} is not text: if it is a workbook or an archive, save it as CSV.")
    # Files that were joined have byte-order marks in the middle, and DOS ends a file with Ctrl-Z.
    return re.sub("\r\r?\n|\r", "\n", str(decoded)).replace("\ufeff", "").rstrip("\x1a")


_MOST_LINES_IN_A_CELL = 50
# A cell over several lines with more delimiters than this is really the rows between stray quotes.
_MOST_DELIMITERS_IN_A_CELL = 12


def split_records(lines: Sequence[str], delimiter: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the text of each record, and the number of its first line. One may span several."""
    quoted_cell = rf'(?<![^{re.escape(delimiter)}])"(?:[^"]++|"")*+"'
    plainly_quoted = re.compile(rf'(?:[^"]*+{quoted_cell})*+[^"]*+')
    texts, is_start = np.array(lines, object), np.ones(len(lines), bool)
    odd = [n for n, text in enumerate(lines) if '"' in text and not plainly_quoted.fullmatch(text)]
    for start in odd:
        if is_start[start]:
            texts[start], length = _requote(lines[start : start + _MOST_LINES_IN_A_CELL], delimiter)
            is_start[start + 1 : start + length] = False
    return texts[is_start], np.flatnonzero(is_start) + 1


def count_cells(records: Sequence[str], delimiter: str) -> np.ndarray:
    """Return the number of cells in each record."""
    unquoted = ["".join(text.split('"')[::2]) if '"' in text else text for text in records]
    return np.fromiter(map(str.count, unquoted, itertools.repeat(delimiter)), int) + 1


def cells_of(record: str, delimiter: str) -> list[str]:
    """Split one record into its cells, without the blanks around them."""
    cells = record.split(delimiter)
    if '"' in record:
        cells = _quoted_cells([record], delimiter, strict=False)[0] or cells
    return [cell.strip() for cell in cells]


def split_rows(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    """Return the cells of each record that is not blank, by its line. This is for a few lines."""
    records = zip(*split_records(lines, delimiter), strict=True)
    rows = {int(line): cells_of(record, delimiter) for record, line in records}
    return {line: cells for line, cells in rows.items() if any(cells)}


def _requote(lines: Sequence[str], delimiter: str) -> tuple[str, int]:
    """Rewrite the first record with every cell in quotes, and count the lines that it takes.

    A quote that opens no sound cell is taken as part of the text.
    """
    # Blanks may follow a closing quote, but beyond the first line that is a sign of damage.
    spans_lines = lines[0].count('"') % 2 == 1
    cells, length = _quoted_cells(lines if spans_lines else lines[:1], delimiter, spans_lines)
    swallows_rows = any(
        "\n" in cell and cell.count(delimiter) > _MOST_DELIMITERS_IN_A_CELL for cell in cells
    )
    if swallows_rows or not cells:
        cells, length = lines[0].split(delimiter), 1
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells), length


def _quoted_cells(lines: Sequence[str], delimiter: str, strict: bool) -> tuple[list[str], int]:
    """Return the first record's cells and its number of lines. A broken record has no cells."""
    source = (line + "\n" for line in lines)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], 1
