"""`analysis.load`: the readers, together with the knowledge of other tools' files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from analysis._hardware.peaks import GivenRoofs, read_peaks
from analysis._jhp.rows import DIALECT
from analysis._read.columns import without_options
from analysis._read.paths import Paths, find_sources
from analysis._read.runs import read_runs
from analysis.records.errors import InputError


def load(
    *paths: Paths, ignore: str | Sequence[str] = (), columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Return one row per job, failed ones included. Times are in milliseconds and sizes in bytes.

    A path is a sweep directory, a table of text, a workbook, a JSON file, the output of nccl-tests,
    a folder, or a glob. A line that cannot be used is named in a warning. `ignore` names options of
    a kernel, or keys of a Timer's `extra_info`, that are not to keep rows apart. `columns` says
    what a plain table leaves open, as in `{"time": "elapsed:s", "scaling": "weak"}`.
    """
    return without_options(read_runs(find_sources(paths), DIALECT, columns), ignore)


def read_given_roofs(peaks: str | os.PathLike[str] | None) -> GivenRoofs | None:
    """Read a file of peaks, or else the rows of a sweep that measured them."""
    if peaks is None:
        return None
    path = Path(peaks)
    if not path.is_dir() and (devices := read_peaks(path)):
        return GivenRoofs(path, devices=devices)
    try:
        return GivenRoofs(path, runs=load(path))
    except InputError as error:
        raise InputError(
            f"{path} is neither a sweep nor a CSV file with device_kind, peak_gbps and "
            f"peak_gflops: {error}"
        ) from None
