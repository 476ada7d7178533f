"""jax-hpc-profiler's CSV layouts, and the names that it gives to its cells and reports."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from analysis._read.layout import Dialect, Layout, first_layout, plain_name
from analysis._read.numbers import is_number
from analysis._read.sheet import split
from analysis.records.errors import InputError
from analysis.records.schema import COLUMNS
from analysis.records.writing import cell_text

# Its version 0.2.7 dropped the last of these, and one file may hold rows from before and after.
JHP_COLUMNS = tuple(COLUMNS)[:20]
JHP_SIZES = ("generated_code", "argument_size", "output_size", "temp_size")

_PER_RANK = ("rank", *JHP_COLUMNS[:15])
_SAMPLED_ROWS = 10


def _adjust_header(layout: Layout, where: str) -> Layout:
    names = layout.names
    if "rank" in names and "min_time" not in names and "time" in map(plain_name, names):
        raise _unsupported_layout(where, "P11" if "function" in names else "P9")
    if names[-1] == "temp_size" and "flops" not in names:
        return Layout((*names, "flops"), layout.fewest_cells)
    if names[: layout.fewest_cells][-2:] == ("temp_size", "flops"):
        return Layout(names, layout.fewest_cells - 1)
    return layout


def _recognise_headerless(rows: Sequence[list[str]], where: str) -> Layout | None:
    shapes = Counter([shape for shape in map(_row_shape, rows) if shape][:_SAMPLED_ROWS])
    # A spreadsheet may have put names of its own above them. Other rows there are a plain table.
    if rows and len(rows[-1]) > 4 and any(_is_a_header(cells, len(rows[-1])) for cells in rows):
        rows = [cells for cells in rows if any(cell.startswith("float") for cell in cells)]
        shapes = Counter(shape for shape in map(_row_shape, rows) if shape and shape[1] >= 13)
    # On a tie the longer row wins, since the other may have been cut short.
    for before_x, from_x in sorted(shapes, key=lambda shape: (-shapes[shape], -shape[1])):
        if before_x >= 2 and from_x >= 17:
            names = ("",) * (before_x - 2) + JHP_COLUMNS
            return Layout(names, len(names) - 1)
        if before_x >= 3 and from_x == 13:
            names = ("",) * (before_x - 3) + _PER_RANK
            return Layout(names, len(names))
        if (before_x, from_x) in ((3, 8), (1, 8)):
            raise _unsupported_layout(where, f"P{before_x + from_x}")
    return Layout(JHP_COLUMNS, len(JHP_COLUMNS) - 1) if shapes else None


def _is_a_header(cells: list[str], width: int) -> bool:
    return len(cells) == width and all(cells[1:5]) and not any(map(is_number, cells))


def _row_shape(cells: list[str]) -> tuple[int, int] | None:
    """Count the cells before x, and those from it on. Five numbers and a word give x away."""
    pattern = "".join("n" if is_number(cell) else "t" for cell in cells)
    match = re.search("n{5}tn", pattern)
    return (match.start(), len(cells) - match.start()) if match else None


def _unsupported_layout(where: str, name: str) -> InputError:
    return InputError(
        f"{where}: this is the per-rank layout {name}, with one time in seconds, which is not "
        "supported: give it a header with function, x, y, z, px, py, rank and mean_time in ms."
    )


# Its layouts, with the rows left as they are.
LAYOUTS = Dialect(
    aliases={"stddiv": "std_time", "ffttype": "function"},
    adjust=_adjust_header,
    recognise=_recognise_headerless,
    adapt_rows=lambda rows, path, text: rows,
)


def jhp_cells(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Spell a row's unknown values as jax-hpc-profiler does."""
    known = {name: value for name, value in cells.items() if cell_text(value)}
    return dict.fromkeys(JHP_COLUMNS, "N/A") | {"jit_time": 0, "nodes": 1} | known


def report_name(cells: Mapping[str, Any]) -> str:
    """Return jax-hpc-profiler's name for a row's report, less what a file's name cannot have."""
    counts = [cell_text(cells[name]) for name in ("x", "px", "py")]
    name = "_".join([*counts, cells["backend"], cells["precision"], cells["function"]])
    name = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)
    return name.encode()[:200].decode(errors="ignore") + ".md"


def columns_to_append(head: str) -> tuple[str, ...] | None:
    """Return the columns of a new line in the file that starts like this, or None if none fits."""
    sheet = split(head)
    try:
        layout = first_layout(sheet, "", LAYOUTS)
    except InputError:
        return None
    if "\0" in head or sheet.delimiter != "," or layout is None or "rank" in layout.names:
        return None
    # The last column may be optional, and then the file's first line decides.
    has_every_column = len(next(iter(sheet.head.values()))) == len(layout.names)
    return layout.names if has_every_column else layout.names[: layout.fewest_cells]
