"""Whether a predicted run has room on its devices, as far as a preflight or the rows tell."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from analysis._tables.roofs import Cells
from analysis._tables.runs import SHAPE, volumes
from analysis._tables.usage import compiler_memory
from analysis.records.cards import cards, devices_named
from analysis.records.identity import disputed_names, source_versions
from analysis.records.preflight import Fits, read_verdicts
from analysis.records.schema import Row, Status
from analysis.records.text import size

_SAME_PROGRAM = ("function", "precision", "options", "grow")


@dataclass(frozen=True)
class Room:
    """`memory` is in bytes on one device. `why` ends a sentence on a run that cannot fit."""

    fits: str = ""
    memory: float = math.nan
    why: str = ""


def read_preflights(sources: Iterable[str | Path]) -> list[Row]:
    """Read those that have a figure. A source is a sweep directory, or a file in one."""
    sweeps = {path if path.is_dir() else path.parent for path in map(Path, sources)}
    return [row for sweep in sweeps for row in read_verdicts(sweep) if row.undeclared["memory"]]


def find_room(
    point: Cells, measured: pd.DataFrame, runs: pd.DataFrame, preflights: Sequence[Row]
) -> Room:
    """Judge a predicted point. `measured` has the points of its series."""
    per_device = point["volume"] / point["devices"]
    if room := _by_a_preflight(point, runs, preflights):
        return room
    held = measured["volume"] / measured["devices"]
    if per_device <= held.max():
        return Room()
    return _by_a_failure(point, per_device, runs) or _by_growth(point, per_device, measured, held)


def _by_a_preflight(point: Cells, runs: pd.DataFrame, preflights: Sequence[Row]) -> Room | None:
    """Take the process grid that needs least, of the same code and inputs as were measured."""
    measured = runs[(runs["job"] == point["job"]) & (runs["source"] == point["source"])].head(1)
    sources = [source_versions(row.imports, row.inputs, ()) for row in measured.itertuples()]
    own_cards = {card.name for card in devices_named(point["device_kind"], cards())}
    alike = [
        row
        for row in preflights
        if all(getattr(row, name) == point[name] for name in (*_SAME_PROGRAM, *SHAPE, "devices"))
        and point["code"] in ("", row.code)
        and not disputed_names([source_versions(row.imports, row.inputs, ()), *sources])
        and (row.undeclared["card"] in own_cards or row.device_kind == point["device_kind"])
    ]
    if not alike:
        return None
    best = min(alike, key=lambda row: float(row.undeclared["memory"]))
    found = best.undeclared
    return Room(found["fits"], float(found["memory"]), f"by its preflight, {best.reason}")


def _by_a_failure(point: Cells, per_device: float, runs: pd.DataFrame) -> Room | None:
    failed = runs[runs["status"] == Status.OOM]
    for name in (*_SAME_PROGRAM, "backend", "source"):
        failed = failed[failed[name] == point[name]]
    # Only a size that has no result shows a limit: another process grid may have run it.
    ran = runs[(runs["status"] == Status.OK) & (runs["function"] == point["function"])]
    held = volumes(failed) / failed["devices"]
    if held.between((volumes(ran) / ran["devices"]).max(), per_device, inclusive="right").any():
        return Room(Fits.NO, why="a job with no more on each device ran out of memory")
    return None


def _by_growth(point: Cells, per_device: float, measured: pd.DataFrame, held: pd.Series) -> Room:
    """Continue the line through the two fullest sizes, since a part of the memory may not grow."""
    own_cards = devices_named(point["device_kind"], cards())
    capacity = max((card.memory for card in own_cards), default=0)
    known = compiler_memory(measured).groupby(held).min().dropna().tail(2)
    if not capacity or len(known) < 2:
        return Room()
    slope = known.diff().iloc[-1] / (known.index[1] - known.index[0])
    memory = known.iloc[1] + slope * (per_device - known.index[1])
    if memory <= capacity:
        return Room()
    why = f"the measured sizes put it at {size(memory)} a device, and the card has {size(capacity)}"
    return Room(Fits.NO, memory, why)
