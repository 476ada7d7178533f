"""A CSV file's text as columns. Tidy text goes straight to pandas, and anything else is tidied first."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from analysis._read import numbers
from analysis._read.layout import Layout, header, looks_like_data, sniff
from analysis._read.text import records
from analysis._rows import COLUMNS, require_known_format

# Told of each line that is left out, and why.
Complain = Callable[[int, str], None]

_NUMERIC = {name for name, kind in COLUMNS.items() if kind in (int, float)} | {"rank"}
_REPETITIVE = ("function", "precision", "backend")


def parse(text: str, where: str, complain: Complain) -> pd.DataFrame:
    """Numbers as numbers and the rest as text, indexed by line number."""
    head = text[:200_000].split("\n")
    delimiter, layout = sniff(head, where)
    if delimiter == "," and (frame := _parse_tidy(text, head[0], layout, where)) is not None:
        return frame
    rows = list(_named_cells(text.split("\n"), delimiter, layout, where, complain))
    mark = numbers.decimal_mark((row[name] for _, row in rows for name in row.keys() & _NUMERIC), delimiter)
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    tidy, lines = io.StringIO(), []
    writer = csv.writer(tidy, lineterminator="\n")
    for line, row in rows:
        try:
            writer.writerow([_tidied(name, row.get(name, ""), mark) for name in names])
            lines.append(line)
        except ValueError as error:
            complain(line, str(error))
    return _read_csv(tidy.getvalue().encode(), names).set_axis(lines) if lines else pd.DataFrame()


def _read_csv(data: bytes, names: Sequence[str], repetitive: Sequence[str] = _REPETITIVE) -> pd.DataFrame:
    frame = pd.read_csv(
        io.BytesIO(data),
        names=names,
        index_col=False,
        dtype={name: float if name in _NUMERIC else "category" if name in repetitive else object for name in names},
        keep_default_na=False,
        na_values={name: numbers.MISSING for name in names if name in _NUMERIC},
        skip_blank_lines=False,
    )
    # Categories are quick to clean, but pandas makes numbers of those that all look like numbers.
    textual = all(frame[name].cat.categories.dtype == "str" for name in repetitive if name in frame)
    return frame if textual else _read_csv(data, names, ())


def _parse_tidy(text: str, first: str, layout: Layout | None, where: str) -> pd.DataFrame | None:
    """None unless every line is one whole row, and the last is no summary."""
    cells = next(records([first], ","), (0, []))[1]
    layout = layout or header(cells, f"{where}, line 1")
    if layout is None or len(cells) not in layout.widths or "\0" in text:
        return None
    names = layout.names[: len(cells)]
    body = (text[len(first) + 1 :] if layout.has_header else text).encode()
    if not all(names) or len(names) < len(cells):
        return None
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = _read_csv(body, names)
    except (ValueError, pd.errors.ParserWarning):
        return None
    # pandas refuses a row that is too long, but pads a short one. Then commas are missing from the count.
    codes = np.frombuffer(body, np.uint8)
    commas = np.count_nonzero(codes == ord(",")) - ("".join(text.split('"')[1::2]).count(",") if '"' in text else 0)
    lines = np.count_nonzero(codes == ord("\n")) + (not body.endswith(b"\n"))
    if (lines, commas) != (len(frame), len(frame) * (len(names) - 1)) or frame["x"].isna().any():
        return None
    if "precision" in frame and frame["precision"].iloc[-1] == "":
        return None
    return frame.set_axis(frame.index + 1 + layout.has_header)


def _named_cells(
    lines: list[str], delimiter: str, layout: Layout | None, where: str, complain: Complain
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in records(lines, delimiter):
        if not any(map(str.isdigit, cells[2:8])) and (named := header(cells, f"{where}, line {line}")):
            layout = named
        elif _is_remark(cells):
            continue
        elif layout is None:
            # Above a header there may be a title.
            if looks_like_data(cells):
                complain(line, "it stands above the header")
        else:
            names, widths = layout.names, layout.widths
            if len(cells) > len(names) and names[-1] == "temp_size":
                names += ("flops",)
            row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            if re.fullmatch("(grand )?total|sum|average", row.get("function", "").lower()) and not row.get("precision"):
                complain(line, "it is a spreadsheet's summary, not a run")
                continue
            # A newer format may have another width.
            if row.get("format", "").isdecimal():
                require_known_format(float(row["format"]), where)
            if len(cells) < widths[0]:
                complain(line, f"it has {len(cells)} of {widths[0]} values, so it may have been cut short")
            elif any(cells[widths[-1] :]):
                complain(line, f"it has {len(cells)} values and not {widths[0]}: quote a name that has `{delimiter}`")
            else:
                yield line, row


def _is_remark(cells: list[str]) -> bool:
    """A comment, Excel's line that names the delimiter, or pandas' numbers for columns that have no names."""
    filled = [cell for cell in cells if cell]
    comment = re.match("#|sep=", filled[0]) and not looks_like_data(cells)
    return bool(comment) or (len(filled) > 9 and filled == [str(n) for n in range(len(filled))])


def _tidied(name: str, text: str, mark: str | None) -> str:
    try:
        if "\0" in text:
            raise ValueError("has zero bytes in it, as a crash leaves them")
        return numbers.plain(text, mark) if name in _NUMERIC else text
    except ValueError as error:
        raise ValueError(f"{name} {text[:40]!r} {error}") from None
