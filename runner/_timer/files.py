"""What a Timer writes: a row in a file that other programs may be appending to, a report, and arrays."""

import contextlib
import fcntl
import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from analysis._read.layout import header, sniff
from analysis._read.text import records
from analysis._rows import JHP_COLUMNS, InputError, Row, jhp_cells, report_name, to_csv, write_atomically
from runner._measure.job_report import Details, job_report


def save(csv: Path, row: Row, details: Details, report: Path | None, arrays: Mapping[str, Any] | None) -> None:
    text = job_report(row, details)
    csv.parent.mkdir(parents=True, exist_ok=True)
    _append(csv, row)
    folder = csv.with_suffix("") if csv.suffix else csv.with_name(f"{csv.name}-reports")
    report = report or _report_path(folder / report_name(row), row)
    report.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(report, f"{text}\n<!-- {_identity(row)} -->\n")
    if arrays is not None:
        np.savez(report.with_suffix(".npz"), **arrays)


def _identity(row: Row) -> str:
    """Of what a report's name leaves out."""
    settings = [row[name] for name in ("function", "y", "z", "nodes", "options")]
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:8]


def _report_path(usual: Path, row: Row) -> Path:
    """A rerun replaces its own report, and never that of another run."""
    with contextlib.suppress(FileNotFoundError):
        last = usual.read_text(encoding="utf-8", errors="replace").rstrip().rpartition("\n")[2]
        if last.startswith("<!--") and _identity(row) not in last:
            return usual.with_stem(f"{usual.stem}~{_identity(row)}")
    return usual


def _append(path: Path, row: Row) -> None:
    with path.open("a+b", buffering=0) as file:
        # Where the file system has no locks, one write in append mode still keeps the rows whole.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        head = file.read(200_000).decode("utf-8-sig", "replace")
        text = _in_the_files_layout(head, row, path) if head.strip() else to_csv([row])
        if text is not None:
            file.seek(max(0, file.seek(0, 2) - 1))
            # A killed job may have left half a line, which must not swallow this one.
            file.write((b"" if file.read(1) in (b"", b"\n") else b"\n") + text.encode(errors="backslashreplace"))
            return
    beside = path.with_name(f"{path.stem}.scalesweep.csv")
    warnings.warn(f"{path} has a layout that cannot be appended to, so the row is in {beside}.", stacklevel=4)
    _append(beside, row)


def _in_the_files_layout(head: str, row: Row, path: Path) -> str | None:
    lines = head.splitlines()
    try:
        delimiter, layout = sniff(lines, str(path))
        rows = [cells for _, cells in records(lines, delimiter)]
        layout = layout or next(filter(None, (header(cells, str(path)) for cells in rows)))
    except InputError:
        return None
    if delimiter != "," or "rank" in layout.names or "\0" in head:
        return None
    names = layout.names
    if "options" not in names:
        if row["options"] != "{}":
            warnings.warn(f"{path} has no column for extra_info, so only the report has it.", stacklevel=5)
        row = jhp_cells(row)
    if not layout.has_header and names == JHP_COLUMNS and len(rows[0]) != len(names):
        names = names[:-1]
    return to_csv([row], names, header=False)
