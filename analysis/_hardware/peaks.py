"""Peaks of one device: the published ones in peaks.csv, and a user's own in the same columns."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from analysis._read.numbers import decimal_mark, read_number
from analysis._read.sheet import read_text, split
from analysis.records.cards import CATALOGUE
from analysis.records.errors import InputError

BANDWIDTH = "bandwidth"
_SHORT = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_FASTEST_FIRST = ("bfloat16", "float16", "tf32", "float32", "float64")
# `gflops` serves every precision.
_FIELDS = {
    **dict.fromkeys(["bandwidth_gb_s", "peak_gbps"], BANDWIDTH),
    "peak_gflops": "gflops",
    "tf32_gflops": "tf32",
    **{
        f"{short}{unit}_gflops": f"{short}{unit}"
        for short in _SHORT.values()
        for unit in ("", "_tensor")
    },
}


@dataclass(frozen=True)
class Device:
    """One line of a file of peaks."""

    name: str
    model: str
    kinds: tuple[str, ...]
    # GB/s and GFLOP/s.
    peaks: dict[str, float]
    unconfirmed: tuple[str, ...]

    def peak(self, fields: Sequence[str]) -> tuple[float, bool] | None:
        """Return the first of these peaks that is known, and whether it is confirmed."""
        field = next((field for field in fields if field in self.peaks), None)
        if field is None:
            return None
        return self.peaks[field], {field, "all", "device_kind"}.isdisjoint(self.unconfirmed)


@dataclass(frozen=True)
class GivenRoofs:
    """What `--peaks` named: a list of devices, or the rows of a sweep that measured the roofs."""

    path: Path
    devices: Sequence[Device] = ()
    runs: pd.DataFrame | None = None


def compute_fields(precision: str, matmul_precision: str) -> list[str]:
    """Name the peaks that may bound a kernel, best first. Only matmuls reach the tensor cores."""
    # A mixture is bounded by its fastest arithmetic, which is also what MFU is stated against.
    ran_in = matmul_precision.split()
    matmul_precision = next((name for name in _FASTEST_FIRST if name in ran_in), matmul_precision)
    if matmul_precision == "tf32":
        return ["tf32", "gflops"]
    short = _SHORT.get(matmul_precision or precision, precision)
    if matmul_precision:
        return [f"{short}_tensor", short, "gflops"]
    return [short, "gflops"]


@functools.cache
def catalogue() -> list[Device]:
    """Return the devices whose peaks are published."""
    return read_peaks(CATALOGUE) or []


def read_peaks(path: Path) -> list[Device] | None:
    """Read a file of peaks. One that names no peak gives None, as it may hold a sweep's rows."""
    sheet = split(read_text(path))
    for start, header in sheet.head.items():
        names = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in header]
        if _FIELDS.keys() & names:
            body = {line: row for line, row in sheet.rows.items() if line > start and row != header}
            if not body:
                raise InputError(f"{path} has no rows.")
            pairs = (pair for row in body.values() for pair in zip(names, row, strict=False))
            mark = decimal_mark([text for name, text in pairs if name in _FIELDS], sheet.delimiter)
            return [_device(names, row, mark, f"{path}, line {line}") for line, row in body.items()]
    return None


def _device(names: list[str], cells: list[str], mark: str | None, where: str) -> Device:
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise InputError(f"{where} has {len(cells)} values, and the header {len(names)}.")
    # A name that was pasted from a data sheet may have no-break spaces.
    row = {name: " ".join(cell.split()) for name, cell in zip(names, cells, strict=False)}
    peaks = {}
    for name in _FIELDS.keys() & row.keys():
        try:
            value = read_number(row[name], mark)
            if value <= 0 or math.isinf(value):
                raise ValueError("is not above 0")
        except ValueError as error:
            raise InputError(f"{where}: {name} {row[name]!r} {error}.") from None
        if not math.isnan(value):
            peaks[_FIELDS[name]] = value
    kinds, unconfirmed = (
        tuple(filter(None, row.get(name, "").split("|")))
        for name in ("device_kind", "unconfirmed_fields")
    )
    name = row.get("device") or "|".join(kinds)
    return Device(name, row.get("model") or name, kinds, peaks, unconfirmed)
