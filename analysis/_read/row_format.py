"""Files with a column for each of a row's values: our own, and jax-hpc-profiler's."""

import io
import itertools
import re
import warnings

import numpy as np
import pandas as pd

from analysis._read.cells import NUMERIC, Problems, find_decimal_mark, parse_cells, without_lines
from analysis._read.layout import Dialect, Layout, looks_like_data, read_header
from analysis._read.sheet import Sheet
from analysis.records.schema import require_known_format

_SUMMARY = re.compile("(grand )?total|sum|average", re.IGNORECASE)


def read_rows(
    sheet: Sheet, first: Layout, where: str, dialect: Dialect
) -> tuple[pd.DataFrame, Problems]:
    """Return the rows, indexed by their line's number, and why each other line was left out."""
    if not (sections := _records_by_layout(sheet, first, where, dialect)):
        return pd.DataFrame(), {}
    # What pandas takes for 1.5 is 1,500 if the other numbers have decimal commas.
    for numeric in (NUMERIC, set()):
        read = [_tabulate(*each, sheet.delimiter, numeric, where) for each in sections.items()]
        # A column that only some of the layouts have is empty in the others.
        names = list(dict.fromkeys(name for table, _ in read for name in table))
        cells = pd.concat(table.reindex(columns=names, fill_value="") for table, _ in read)
        if (mark := find_decimal_mark(cells, sheet.delimiter)) == ".":
            break
    rows, problems = parse_cells(cells.sort_index(), mark)
    return rows, problems | {line: why for _, of_one in read for line, why in of_one.items()}


def _records_by_layout(
    sheet: Sheet, first: Layout, where: str, dialect: Dialect
) -> dict[Layout, pd.Series]:
    """Sort the records under their headers. A file that was joined from several has many."""
    records = pd.Series(sheet.records.texts, sheet.records.first_lines, dtype=object)
    mark = re.escape(sheet.delimiter)
    # Splitting every record into cells would be slow, so those that are plainly runs are not.
    gap = rf'[\s"{mark}]'
    remark = rf"{gap}*+(?:#|sep=|0{gap}+1{gap}+2{gap})"
    is_a_run = re.compile(rf"(?!{remark}).*?{mark}[0-9]++{mark}[0-9]").match
    layouts, has_begun = [first], False
    # Each record's place in `layouts`, or -1 if it is no run.
    under = np.zeros(len(records), int)
    for at in np.flatnonzero(~np.fromiter(map(bool, map(is_a_run, records.tolist())), bool)):
        cells = sheet.cells(records.iloc[at])
        if named := read_header(cells, f"{where}, line {records.index[at]}", dialect):
            layouts += [named] * (named not in layouts)
            under[at:] = layouts.index(named)
            # Above the first header there may be a title.
            for above in () if has_begun else range(at):
                under[above] -= not looks_like_data(sheet.cells(records.iloc[above]))
            has_begun = True
        if named or _is_remark(cells):
            under[at] = -1
    return {each: records[under == n] for n, each in enumerate(layouts) if n in under}


def _is_remark(cells: list[str]) -> bool:
    """Recognise a comment, Excel's line that names the delimiter, and pandas' column numbers."""
    filled = [cell for cell in cells if cell]
    is_comment = not filled or (filled[0].startswith(("#", "sep=")) and not looks_like_data(cells))
    return is_comment or (len(filled) > 9 and filled == list(map(str, range(len(filled)))))


def _tabulate(
    layout: Layout, records: pd.Series, delimiter: str, numeric: set[str], where: str
) -> tuple[pd.DataFrame, Problems]:
    """Return each whole row by column, and what is wrong with the other rows."""
    names, fewest, texts = layout.names, layout.fewest_cells, records.tolist()
    unquoted = ["".join(text.split('"')[::2]) if '"' in text else text for text in texts]
    marks = np.fromiter(map(str.count, unquoted, itertools.repeat(delimiter)), int)
    widths = pd.Series(marks + 1, records.index)
    columns = range(max(len(names), widths.max()))
    # pandas leaves such a column as text if it has any cell that is no plain number.
    numbers = [index for index, name in enumerate(names) if name in numeric]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            # pandas would end a cell at a zero byte, and hide the damage.
            io.BytesIO("\n".join(texts).replace("\0", "\N{SYMBOL FOR NULL}").encode()),
            sep=delimiter,
            names=columns,
            dtype={index: object for index in columns if index not in numbers},
            keep_default_na=False,
            na_values={index: [""] for index in numbers},
            skip_blank_lines=False,
        ).set_axis(records.index)
    named = cells[[index for index, name in enumerate(names) if name]]
    named = named.set_axis([name for name in names if name], axis="columns")

    titles = [name for name in named["function"].unique() if _SUMMARY.fullmatch(name.strip())]
    totals = named[named["function"].isin(titles)]
    totals = totals[totals["precision"].str.strip() == ""] if "precision" in named else totals
    # A newer format may have another width, so this comes before the widths are judged.
    for version in named["format"].drop(totals.index).unique() if "format" in named else ():
        if re.fullmatch(r"\d+(\.0)?", str(version).strip()):
            require_known_format(float(version), where)

    problems = {}
    for line, width in widths[widths < fewest].items():
        problems[line] = f"it has {width} of {fewest} values, so it may have been cut short"
    beyond = cells.iloc[:, len(names) :]
    for line, *rest in beyond[(beyond != "").any(axis="columns")].itertuples():
        if "".join(rest).strip():
            remedy = f"quote a name that has `{delimiter}`"
            problems[line] = f"it has {widths[line]} values and not {fewest}: {remedy}"
    problems |= dict.fromkeys(totals.index, "it is a spreadsheet's summary, not a run")
    return without_lines(named, problems), problems
