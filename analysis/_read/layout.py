"""Which column of a CSV file is which."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from analysis._read.text import split_rows
from analysis.records.errors import InputError
from analysis.records.schema import ADDED_COLUMNS, COLUMNS, Role, Status, is_spread

_REQUIRED = ("function", "x", "y", "z", "px", "py")
_TIMES = ("median_time", "min_time", "mean_time")
_SAMPLED_LINES = 100
_NUMBER = re.compile(r"[-+]?\d[\d.,'\s]*(e[-+]?\d+)?", re.IGNORECASE)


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
class ForeignLayouts:
    """What is known of another tool's layouts. Its own folder provides this."""

    # Our name for each of its columns that has another, by `plain_name`.
    aliases: Mapping[str, str]
    # Gets the layout that a header names and the header's place. It may refuse, or adjust it.
    adjust: Callable[[Layout, str], Layout]
    # Gets the rows above any header and the file's name. It returns their layout, if it knows it.
    recognise: Callable[[Sequence[list[str]], str], Layout | None]


def is_number(cell: str) -> bool:
    """Say whether the cell looks like a number, in any country's spelling."""
    return bool(_NUMBER.fullmatch(cell))


def looks_like_data(cells: list[str]) -> bool:
    """Say whether the cells have more numbers than a title or a comment would."""
    return sum(map(is_number, cells)) >= 4


def read_header(cells: list[str], where: str, foreign: ForeignLayouts) -> Layout | None:
    """Return the layout that these cells name, or None if they are no header."""
    if looks_like_data(cells):
        return None
    known = [_NAMES.get(key) or foreign.aliases.get(key) for key in map(plain_name, cells)]
    if len(set(known) - {None}) < 4:
        return None
    if "format" not in known:
        # The file is not ours, so a column such as `Kind` is its author's own, and keeps its name.
        known = [None if name in ADDED_COLUMNS else name for name in known]
    names = [name or _own_name(cell) for name, cell in zip(known, cells, strict=True)]
    last_named = max(index for index, name in enumerate(names) if name)
    layout = foreign.adjust(Layout(tuple(names), last_named + 1), where)
    _require_usable(layout, where)
    return layout


def names_a_row_format(headers: Sequence[str]) -> bool:
    """Say whether a header is meant as ours or jax-hpc-profiler's, even if it lacks a name."""
    known = {_NAMES.get(plain_name(header)) for header in headers}
    has_a_time = bool(known & {*_TIMES, "rank"})
    return {"format", "status"} <= known or (bool(known & {"px", "py"}) and has_a_time)


def _own_name(cell: str) -> str:
    """Name a column that is not in the format. What pandas or `load` added is ignored."""
    was_added = is_spread(cell.lower()) or re.fullmatch("unnamed.*|index|source", cell.lower())
    if was_added:
        return ""
    # Under a name that the format has taken since, it would be read in our unit, or split curves.
    is_taken = cell in ADDED_COLUMNS and (
        COLUMNS[cell].type is not str or COLUMNS[cell].role is Role.SETTING
    )
    return f"own.{cell}" if is_taken else cell


def _require_usable(layout: Layout, where: str) -> None:
    for name, count in Counter(filter(None, layout.names)).items():
        if count > 1:
            raise InputError(
                f"{where}: the header has {name} {count} times, so it is unclear which counts: "
                "keep one."
            )
    missing = [name for name in _REQUIRED if name not in layout.names]
    if not any(name in layout.names for name in _TIMES):
        missing.append("median_time, min_time or mean_time (in ms)")
    if missing:
        raise InputError(f"{where}: the header lacks {', '.join(missing)}.")


def find_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the first lines into the most numbers and known names."""

    def is_row(cells: list[str]) -> bool:
        # Decimal commas split a line too, but not into whole numbers and names.
        filled = [cell for cell in cells if cell]
        recognised = sum(is_number(cell) or plain_name(cell) in _NAMES for cell in filled)
        return recognised >= max(4, len(filled) / 4)

    def count_rows(delimiter: str) -> int:
        return sum(map(is_row, islice(split_rows(lines[:_SAMPLED_LINES], delimiter).values(), 25)))

    return max(",;\t|", key=count_rows)


def layout_above_headers(
    lines: Sequence[str], delimiter: str, where: str, foreign: ForeignLayouts
) -> Layout | None:
    """Return the layout of the rows that come before any header. With none of those, it is None."""
    rows: list[list[str]] = []
    for line, cells in split_rows(lines[:_SAMPLED_LINES], delimiter).items():
        if read_header(cells, f"{where}, line {line}", foreign):
            return _recognise_ours(rows) or foreign.recognise(rows, where)
        rows.append(cells)
    if layout := _recognise_ours(rows) or foreign.recognise(rows, where):
        return layout
    raise InputError(
        f"{where} has neither a header above rows of numbers nor jax-hpc-profiler's rows. "
        "If it is a workbook or an archive, save it as CSV."
    )


def _recognise_ours(rows: Sequence[list[str]]) -> Layout | None:
    """Know our own rows by their format and status. pandas may have put an index before them."""
    fewest = len(COLUMNS) - len(ADDED_COLUMNS)
    for cells, indexes in product(rows, (0, 1)):
        named = dict(zip(COLUMNS, cells[indexes:], strict=False))
        has_status = named.get("status", "").lower() in list(Status)
        if has_status and is_number(named["format"]):
            # A later release may have added columns.
            later = max(0, len(cells) - indexes - len(COLUMNS))
            return Layout(("",) * indexes + tuple(COLUMNS) + ("",) * later, indexes + fewest)
    return None
