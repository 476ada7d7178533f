"""The layout of a sweep directory, and the one row in each job's folder."""

import csv
import re
from pathlib import Path

from analysis._rows import COLUMNS, STATUSES, InputError, Row, require_known_format, to_csv, unprotect, write_atomically

JOBS = "jobs"
ROW = "row.csv"
RESULTS = "results.csv"
PAGE = "report.html"
PLOTS = "plots"


class DamagedRow(InputError):
    """A job's row is missing or is not as it was written."""


def is_sweep(path: Path) -> bool:
    return (path / JOBS).is_dir() and ((path / RESULTS).exists() or any((path / JOBS).glob(f"*/{ROW}")))


def job_folders(sweep: Path) -> list[Path]:
    jobs = sweep / JOBS
    return sorted(path for path in jobs.iterdir() if path.is_dir()) if jobs.is_dir() else []


def point_of(job: str) -> str:
    """A job's name without its repeat index."""
    return re.sub(r"-r\d+$", "", job)


def write_row(folder: Path, row: Row) -> None:
    write_atomically(folder / ROW, to_csv([row]))


def read_row(folder: Path) -> Row:
    """A job's row as `write_row` left it. Empty cells are None."""
    path = folder / ROW
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            names, cells = filter(None, csv.reader(file))
        texts = dict(zip(names, cells, strict=True))
        require_known_format(float(texts["format"]), path)
        if texts["status"] not in STATUSES:
            raise ValueError(texts["status"])
        return dict.fromkeys(COLUMNS) | {name: _value(name, text) for name, text in texts.items() if text}
    except InputError:
        raise
    except OSError as error:
        raise DamagedRow(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, csv.Error):
        raise DamagedRow(f"{path} is damaged: it should hold a header and one row.") from None


def _value(name: str, text: str) -> object:
    kind = COLUMNS.get(name, str)
    if kind is bool:
        return text.lower() == "true"
    return unprotect(text) if kind is str else kind(text)


def read_rows(sweep: Path) -> dict[str, Row]:
    """Each job's row by its folder's name, without those that are damaged."""
    rows = {}
    for folder in job_folders(sweep):
        try:
            rows[folder.name] = read_row(folder)
        except DamagedRow:
            continue
    return rows


def gather(sweep: Path) -> None:
    write_atomically(sweep / RESULTS, to_csv(read_rows(sweep).values()))
