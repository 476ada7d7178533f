"""What a Timer writes: a row in a file that others may be appending to, a report, and arrays."""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import portalocker

from analysis._jhp.layouts import columns_to_append, jhp_cells, report_name
from analysis.records.schema import Row
from analysis.records.writing import rows_to_csv, to_csv, write_atomically
from runner._measure.job_report import Details, job_report

# This much of a file is enough to tell its layout.
_HEAD_BYTES = 200_000


def save(
    csv: Path, row: Row, details: Details, report: Path | None, arrays: Mapping[str, Any] | None
) -> None:
    """Append the row, and write its report and arrays."""
    text = job_report(row, details)
    csv.parent.mkdir(parents=True, exist_ok=True)
    _append(csv, row)
    folder = csv.with_suffix("") if csv.suffix else csv.with_name(f"{csv.name}-reports")
    report = report or _free_report_path(folder / report_name(row.cells()), row)
    report.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(report, f"{text}\n<!-- {_report_mark(row)} -->\n")
    if arrays is not None:
        np.savez(report.with_suffix(".npz"), **arrays)


def _report_mark(row: Row) -> str:
    """Hash what a report's name leaves out."""
    settings = [row.function, row.y, row.z, row.nodes, row.options]
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:8]


def _free_report_path(usual: Path, row: Row) -> Path:
    """Let a rerun replace its own report, and never that of another run."""
    with contextlib.suppress(FileNotFoundError):
        last_line = usual.read_text(encoding="utf-8", errors="replace").rstrip().rpartition("\n")[2]
        if last_line.startswith("<!--") and _report_mark(row) not in last_line:
            return usual.with_stem(f"{usual.stem}~{_report_mark(row)}")
    return usual


def _append(path: Path, row: Row) -> None:
    with path.open("a+b", buffering=0) as file:
        # Where the file system has no locks, one write in append mode still keeps the rows whole.
        with contextlib.suppress(portalocker.LockException):
            portalocker.lock(file, portalocker.LOCK_EX)
        file.seek(0)
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        text = _line_in_the_files_layout(head, row, path) if head.strip() else rows_to_csv([row])
        if text is not None:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            # A killed job may have left half a line, which must not swallow this one.
            if file.read(1) not in (b"", b"\n"):
                text = "\n" + text
            file.write(text.encode(errors="backslashreplace"))
            return
    beside = path.with_name(f"{path.stem}.scalesweep.csv")
    message = f"{path} has a layout that cannot be appended to, so the row is in {beside}."
    warnings.warn(message, stacklevel=4)
    _append(beside, row)


def _line_in_the_files_layout(head: str, row: Row, path: Path) -> str | None:
    columns = columns_to_append(head)
    if columns is None:
        return None
    cells = row.cells()
    if "options" not in columns:
        if row.options != "{}":
            message = f"{path} has no column for extra_info, so only the report has it."
            warnings.warn(message, stacklevel=5)
        cells = jhp_cells(cells)
    return to_csv([cells], columns, header=False)
