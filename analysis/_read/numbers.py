"""Numbers as spreadsheets write them: with decimal commas, and with marks between thousands."""

import re
from collections.abc import Iterable

MISSING = ("", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "null", "NULL", "-")

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
# By decimal mark.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}'\u2019\s][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}


def _readings(text: str) -> dict[str, str]:
    """The text as a plain number, under each decimal mark that it can have."""
    text = text.replace("\N{MINUS SIGN}", "-")
    return {
        mark: re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", ".")
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def decimal_mark(texts: Iterable[str], delimiter: str) -> str | None:
    """The mark that a file's numbers prove it to use. None if they prove both, or leave it open."""
    marked = {text for text in texts if "," in text or "." in text}
    if not any("," in text for text in marked):
        return "."
    proven = {next(iter(readings)) for readings in map(_readings, marked) if len(readings) == 1}
    if len(proven) == 1:
        return proven.pop()
    return "," if not proven and delimiter == ";" and not any("." in text for text in marked) else None


def plain(text: str, mark: str | None) -> str:
    """The number with a decimal point and nothing else. The ValueError says what is wrong with it."""
    if text in MISSING:
        return ""
    if text.isascii() and text.isdigit():
        return text
    readings = _readings(text)
    if mark in readings:
        return readings[mark]
    if not readings:
        raise ValueError("is not a number")
    if len(set(readings.values())) > 1:
        raise ValueError("could have a decimal mark or a thousands mark: write the file's numbers in one way")
    return next(iter(readings.values()))
