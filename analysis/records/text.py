"""Values and tables as people read them: rounded, in fitting units, and safe to print."""

import itertools
import math
import re
from collections.abc import Container, Iterable, Sequence

TIME_UNITS = {"ns": 1e-6, "µs": 1e-3, "ms": 1.0, "s": 1e3}
SIZE_UNITS = {"B": 1.0, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30, "TiB": 2.0**40}
_CONTROL = re.compile(r"\s*[\x00-\x1f\x7f-\x9f]+\s*")


def number(value: float, digits: int = 4) -> str:
    """Round to significant digits, with an exponent only in place of a row of zeros."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def units_of(unit: str) -> dict[str, float]:
    """Return the multiples of a column's unit, from the smallest, each with its size."""
    decimal = {prefix + unit: 1e3**power for power, prefix in enumerate(["", *"kMGTPE"])}
    return {"ms": TIME_UNITS, "B": SIZE_UNITS}.get(unit, decimal)


def fitting_unit(value: float, unit: str) -> str:
    """Return the largest multiple of a unit that the value has one of."""
    units = units_of(unit)
    return next((name for name in reversed(units) if value >= units[name]), next(iter(units)))


def quantity(value: float | None, unit: str) -> str:
    """Write a value in the multiple of its unit that suits it."""
    if value is None or math.isnan(value):
        return "unknown"
    shown = fitting_unit(value, unit)
    scaled = value / units_of(unit)[shown]
    return f"{int(scaled) if scaled.is_integer() else number(scaled)} {shown}"


def duration(milliseconds: float | None) -> str:
    """Write a time in the unit that suits it."""
    return quantity(milliseconds, "ms")


def size(count: float | None) -> str:
    """Write a number of bytes in the binary unit that suits it."""
    return quantity(count, "B")


def rounded_count(value: float) -> str:
    """Write a rate in a user's own unit, which takes no prefix."""
    return f"{float(f'{value:.4g}'):,.0f}" if 1e4 <= value < 1e12 else number(value)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, which is plural unless the count is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Remove line breaks, and the control characters that would drive a terminal."""
    return (text if text.isprintable() else _CONTROL.sub(" ", text)).strip()


def joined(*parts: str, by: str = ", ") -> str:
    """Join those of the parts that are not empty."""
    return by.join(filter(None, parts))


def aligned(lines: Iterable[Sequence[str]], right: Container[int] = ()) -> str:
    """Pad each column to one width, on the left if its place is in `right`.

    Nothing is wrapped or cut, so the output survives a pipe. tabulate takes ten times as long,
    which is seconds in a study of a thousand curves.
    """
    columns = []
    for place, column in enumerate(itertools.zip_longest(*lines, fillvalue="")):
        cells, pad = list(map(one_line, column)), str.rjust if place in right else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def abbreviated_list(items: Sequence[object], most: int = 5) -> str:
    """List the first items, and count the rest."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def markdown_text(text: str) -> str:
    """Escape the text, so that it stays plain text in a cell of a Markdown table."""
    # An underscore inside a word is plain text already.
    special = r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", one_line(text))
