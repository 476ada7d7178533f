"""Numbers and times as people write them: with decimal commas, thousands marks and units."""

import math
import re
from collections.abc import Sequence

MILLISECONDS_IN = {
    **dict.fromkeys(["ns", "nsec", "nanoseconds"], 1e-6),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microseconds"], 1e-3),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1.0),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1e3),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 6e4),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3.6e6),
}
UNITS = "|".join(MILLISECONDS_IN)

_WITH_UNIT = re.compile(rf"(.{{0,40}}\d)\s*({UNITS})", re.IGNORECASE)
# Days, hours, minutes and seconds, as sacct writes an elapsed time, and as the shell's `time` does.
_CLOCKS = (
    re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)"),
    re.compile(r"(?:(\d+)d ?)?(?:(\d+)h ?)?(\d+)m ?(\d+(?:[.,]\d+)?)s"),
)
_SIXTIETHS = re.compile(r"(\d+):([0-5]\d(?:\.\d+)?)")
_MISSING = ("", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "null", "NULL", "-")


def _form(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}'\u2019\s][0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"[-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?")


_FORM_BY_DECIMAL_MARK = {".": _form(".", ","), ",": _form(",", ".")}


def _readings(text: str) -> dict[str, float]:
    """Return the text's value under each decimal mark that it can have."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", "."))
        for mark, form in _FORM_BY_DECIMAL_MARK.items()
        if form.fullmatch(text)
    }


def decimal_mark(texts: Sequence[str], delimiter: str) -> str | None:
    """Return the mark that a file's numbers prove it to use, or None if they leave it open."""
    everything = " ".join(texts)
    if "," not in everything and not re.search(r"\.\d{3}\.", everything):
        return "."
    proven = {next(iter(readings)) for readings in map(_readings, texts) if len(readings) == 1}
    if len(proven) == 1:
        return proven.pop()
    return "," if not proven and delimiter == ";" and "." not in everything else None


def read_number(text: str, mark: str | None) -> float:
    """Read a cell. A missing value is NaN, and the ValueError says what is wrong with a bad one."""
    if mark == "." and text.replace(".", "", 1).isdecimal():
        return float(text)
    if text.strip() in _MISSING:
        return math.nan
    if text.strip().lower() == "inf":
        return math.inf
    readings = _readings(text)
    if mark in readings:
        return readings[mark]
    if not readings:
        raise ValueError("is not a number")
    if len(set(readings.values())) > 1:
        raise ValueError(
            "could have a decimal mark or a thousands mark: write the file's numbers in one way"
        )
    return next(iter(readings.values()))


def is_number(cell: str) -> bool:
    """Say whether the cell is a number, in any country's spelling."""
    return any(form.fullmatch(cell) for form in _FORM_BY_DECIMAL_MARK.values())


def without_unit(cell: str) -> tuple[str, str]:
    """Split a cell such as `1.5 s` or `1.5 ± 0.1 s` into its number and its unit.

    `01:20:00` has the unit `s`. `1:30` is 1.5, and has none: it may be minutes or hours.
    """
    if "±" in cell:
        (text, unit), (_, unit_of_spread) = map(without_unit, re.split(r" ?± ?", cell)[:2])
        return text, unit or unit_of_spread
    if clock := _CLOCKS[0].fullmatch(cell) or _CLOCKS[1].fullmatch(cell):
        days, hours, minutes, seconds = (float(n.replace(",", ".")) for n in clock.groups("0"))
        return f"{round((((24 * days + hours) * 60 + minutes) * 60 + seconds) * 1e6)}e-6", "s"
    if clock := _SIXTIETHS.fullmatch(cell):
        return f"{round((int(clock[1]) + float(clock[2]) / 60) * 1e12)}e-12", ""
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2].lower()) if match else (cell, "")


def is_value(cell: str) -> bool:
    """Say whether the cell is a number or a time."""
    return is_number(without_unit(cell)[0])
