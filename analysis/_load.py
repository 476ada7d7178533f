"""Sweep directories and CSV files as one table."""

import json
import os
from pathlib import Path

import pandas as pd

from analysis._directory import JOBS, DamagedRow, job_folders, read_row
from analysis._rows import COLUMNS, InputError, require_known_format, unprotect
from analysis._warn import warn


def load(*paths: str | os.PathLike[str]) -> pd.DataFrame:
    """One row per job, failed ones included. Times are in milliseconds and sizes in bytes."""
    if not paths:
        raise InputError("load needs at least one sweep directory or CSV file.")
    runs = pd.concat([_read(Path(path)).assign(source=str(path)) for path in paths], ignore_index=True)
    runs = runs.drop_duplicates(["job", "date", "median_time"], ignore_index=True)
    for name, kind in COLUMNS.items():
        runs[name] = runs[name].astype(object).fillna("").astype(str) if kind is str else pd.to_numeric(runs[name])
    options = pd.DataFrame([json.loads(text or "{}") for text in runs["options"]]).add_prefix("kernel.")
    return pd.concat([runs.assign(series="", backend=runs["backend"].str.lower()), options], axis=1)


def _read(path: Path) -> pd.DataFrame:
    if path.is_file():
        frame = pd.read_csv(path, dtype={name: str for name, kind in COLUMNS.items() if kind is str})
        require_known_format(frame["format"].max(), path)
        return frame.map(lambda value: unprotect(value) if isinstance(value, str) else value)
    if not (path / JOBS).is_dir():
        raise InputError(f"{path} is neither a sweep directory nor a CSV file.")
    rows = []
    for folder in job_folders(path):
        try:
            rows.append(read_row(folder))
        except DamagedRow as error:
            warn(f"{error} It is left out.")
    return pd.DataFrame(rows, columns=list(COLUMNS))
