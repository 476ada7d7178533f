"""Numbers and tables for people to read. Workers import this, so it uses the standard library alone."""

import math
import re
from collections.abc import Sequence

TIME_UNITS = {"ns": 1e-6, "µs": 1e-3, "ms": 1.0, "s": 1e3}
SIZE_UNITS = {"B": 1.0, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30, "TiB": 2.0**40}


def number(value: float, digits: int = 4) -> str:
    """Rounded to significant digits, with an exponent only where there would be a row of zeros."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def _in_units(value: float | None, units: dict[str, float]) -> str:
    if value is None or math.isnan(value):
        return "unknown"
    unit = next((name for name in reversed(units) if value >= units[name]), next(iter(units)))
    scaled = value / units[unit]
    return f"{int(scaled) if scaled.is_integer() else number(scaled)} {unit}"


def duration(milliseconds: float | None) -> str:
    return _in_units(milliseconds, TIME_UNITS)


def size(count: float | None) -> str:
    return _in_units(count, SIZE_UNITS)


def quantity(value: float | None, unit: str) -> str:
    return _in_units(value, {prefix + unit: 1e3**power for power, prefix in enumerate(["", *"kMGTPE"])})


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Without line breaks or the control characters that would drive a terminal."""
    return re.sub(r"\s*[\x00-\x1f\x7f-\x9f]+\s*", " ", text).strip()


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> str:
    """Columns padded to one width. Nothing is wrapped or cut, so the output survives a pipe."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if side else str.ljust for side in right or [False] * len(widths)]
    lines = ("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    # An underscore inside a word is plain text in Markdown.
    special = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
    lines = [[special.sub(r"\\\g<0>", one_line(cell)) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
