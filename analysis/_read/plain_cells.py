"""Finds a plain table in a file's text, and reads its cells. What they mean is not known here."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from analysis._read.cells import Problems
from analysis._read.headers import MILLISECONDS_IN, SIZES_IN
from analysis._read.numbers import decimal_mark, read_number
from analysis._read.text import split_rows
from analysis.records.dims import Dims, parse_dims

# Decimal commas and names with blanks split a line too, so those two delimiters come last.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_SAMPLED_LINES = 100
_WITH_UNIT = re.compile(rf"(.*\d)\s*({'|'.join(MILLISECONDS_IN)})", re.IGNORECASE)
# As sacct writes an elapsed time.
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_VALUE = re.compile(rf"[-+]?[.,]?\d[\d.,:'\s-]*(e[-+]?\d+)?\s*({'|'.join(MILLISECONDS_IN)})?", re.I)
_POWER = re.compile(r"(\d+)\s*(?:\^|\*\*)([23])")


@dataclass(frozen=True)
class PlainTable:
    """A header, and the cells under it by their line and then by their header."""

    headers: list[str]
    rows: dict[int, dict[str, str]]
    # The lines that have another number of cells.
    problems: Problems
    delimiter: str

    def column(self, header: str) -> list[str]:
        """Return one column's cells."""
        return [cells[header] for cells in self.rows.values()]

    def decimal_mark(self, headers: Sequence[str]) -> str | None:
        """Return the mark that these columns prove the file to use, if they do."""
        texts = [_without_unit(cell)[0] for header in headers for cell in self.column(header)]
        return decimal_mark(texts, self.delimiter)


def find_table(text: str) -> PlainTable | None:
    """Return the table under the last line of names that stands above the first line of numbers."""
    # A setting with an accent may be spelled in two ways that look the same.
    lines = unicodedata.normalize("NFC", text).split("\n")
    for delimiter in _DELIMITERS:
        if line := _find_header(_split(lines[:_SAMPLED_LINES], delimiter)):
            return _table_under(line, _split(lines, delimiter), delimiter)
    return None


def _split(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    if delimiter == " ":
        # A unit in brackets belongs to the name before it, and gnuplot's header is a comment.
        cell = re.compile(r"\S+(?: [(\[]\S+[)\]])?")
        rows = {n: cell.findall(line.lstrip("# ")) for n, line in enumerate(lines, 1)}
        marked = {n: ["#"] for n, line in enumerate(lines, 1) if re.match(r"\s*#\s*\d", line)}
        return {n: cells for n, cells in (rows | marked).items() if cells}
    return split_rows(lines, delimiter)


def _count_values(cells: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells)


def _is_a_rule(cells: list[str]) -> bool:
    return not "".join(cells).strip("-=:+")


def _find_header(rows: dict[int, list[str]]) -> int | None:
    header = None
    for line, cells in rows.items():
        values = _count_values(cells)
        if values >= 2 and header:
            return header
        if not values and sum(map(bool, cells)) >= 2 and not _is_a_rule(cells):
            header = line
    return None


def _table_under(start: int, rows: dict[int, list[str]], delimiter: str) -> PlainTable:
    header = rows[start]
    names = [re.sub(r"^#\s+", "", cell) for cell in header]
    width = max(index for index, name in enumerate(names) if name) + 1
    table, problems = {}, {}
    for line, cells in rows.items():
        if line <= start or cells == header or cells[0].startswith("#") or _is_a_rule(cells):
            continue
        if len(cells) < width or any(cells[len(names) :]):
            problems[line] = f"it has {len(cells)} values, and the header has {width}"
        else:
            table[line] = dict(zip(names, cells, strict=False))
    return PlainTable([name for name in names if name], table, problems, delimiter)


def _without_unit(cell: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2].lower()) if match else (cell, "")


def states_its_unit(cell: str) -> bool:
    """Say whether a cell is like `1.5 s` or `01:20:00`."""
    return bool(_without_unit(cell)[1] or _CLOCK.fullmatch(cell))


def time_reader(unit: str, mark: str | None) -> Callable[[str], float]:
    """Return a function from a cell to milliseconds. A cell's own unit wins over the column's."""

    def read(cell: str) -> float:
        if clock := _CLOCK.fullmatch(cell):
            days, hours, minutes, seconds = (
                float(part.replace(",", ".")) for part in clock.groups("0")
            )
            return (((24 * days + hours) * 60 + minutes) * 60 + seconds) * 1e3
        text, own_unit = _without_unit(cell)
        value = read_number(text, mark)
        if value >= 0 and not (own_unit or unit):
            raise ValueError("has no unit, as the cells around it have")
        if value < 0 or value == float("inf"):
            raise ValueError("must be a time of 0 or more")
        return value * MILLISECONDS_IN.get(own_unit or unit, 1)

    return read


def read_count(cell: str, mark: str | None) -> int:
    """Read a whole number from 1 up."""
    value = read_number(cell, mark)
    if not 1 <= value <= 2**53 or not value.is_integer():
        raise ValueError("must be a whole number from 1 up")
    return int(value)


def read_grid(cell: str, unit: str, mark: str | None) -> Dims:
    """Read `512x512` or `512^2`. One number is one size, unless the unit says more."""
    if power := _POWER.fullmatch(cell.replace("²", "^2").replace("³", "^3")):
        return (read_count(power[1], mark),) * int(power[2])
    sizes = cell.replace(" ", "")
    if grid := parse_dims(sizes, 2) or parse_dims(sizes, 3):
        return grid
    return (read_count(cell, mark),) * SIZES_IN.get(unit, 1)
