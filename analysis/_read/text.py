"""From bytes to lines of cells, however a spreadsheet or an editor saved them. Standard library only."""

import codecs
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from analysis._rows import InputError

MAX_BYTES = 200 * 10**6

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {b"PK\x03\x04": "a workbook or archive", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "compressed"}
_MOST_LINES_A_CELL = 50


def read_text(path: Path) -> str:
    """With \\n for every line end."""
    try:
        too_large = path.stat().st_size > MAX_BYTES
        with path.open("rb") as file:
            data = b"" if too_large else file.read() if path.is_file() else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if too_large or len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB for one file: split it.")
    for mark, kind in _NOT_TEXT.items():
        if data.startswith(mark):
            raise InputError(f"{path} is {kind}, not text: save it as CSV.")
    text = _decoded(data)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep their marks in the middle.
    return text.replace("\ufeff", "").rstrip("\x1a")


def _decoded(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    for encoding, high_bytes in (("utf-16-le", data[1:40:2]), ("utf-16-be", data[0:40:2])):
        if high_bytes.count(0) > 15 and data[:40].count(0) <= 20:
            return data.decode(encoding, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        # A file that was cut inside its last character is still UTF-8.
        return data.decode("utf-8" if error.reason == "unexpected end of data" else "cp1252", "replace")


def records(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record that is not blank. A stray quote spoils its own line only."""
    at = 0
    while at < len(lines):
        line, used = lines[at], 1
        cells = line.split(delimiter)
        if '"' in line:
            cells, used = _quoted(lines[at : at + _MOST_LINES_A_CELL], delimiter) or (cells, 1)
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield at + 1, cells
        at += used


def _quoted(lines: Sequence[str], delimiter: str) -> tuple[list[str], int] | None:
    # Blanks may follow a closing quote, but only where a cell stays on its line is that no sign of damage.
    lenient = lines[0].count('"') % 2 == 0
    source = (line + "\n" for line in (lines[:1] if lenient else lines))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=not lenient)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # Two stray quotes would make one cell of all the rows between them.
    if any("\n" in cell and cell.count(delimiter) > 12 for cell in cells):
        return None
    return cells, reader.line_num
