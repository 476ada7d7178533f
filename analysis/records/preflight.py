"""The columns of preflight.csv: those of a row that are not measured, and a verdict."""

import contextlib
from enum import StrEnum
from pathlib import Path

from analysis.records.directory import PREFLIGHTS, read_row
from analysis.records.errors import DamagedRow
from analysis.records.schema import BYTES, COLUMNS, Column, Role, Row, columns_of


class Fits(StrEnum):
    """Whether a point fits on its devices."""

    YES = "yes"
    TIGHT = "tight"
    NO = "no"
    UNKNOWN = "unknown"


class Compiler(StrEnum):
    """Whose figures a preflight has."""

    CUDA = "cuda"
    CPU = "cpu"


VERDICT_COLUMNS = {
    "memory": Column(
        float,
        Role.COMPILER,
        "One device's arguments, constants, outputs and temporaries, less what is aliased",
        BYTES,
    ),
    "fits": Column(str, Role.OUTCOME, "`yes`, `tight`, `no` or `unknown`"),
    "compiler": Column(str, Role.CIRCUMSTANCE, "`cuda` or `cpu`"),
    "card": Column(str, Role.ENVIRONMENT, "The card's name in the catalogue"),
    "capacity": Column(float, Role.ENVIRONMENT, "The memory that one device has", BYTES),
    "collectives": Column(str, Role.WORK, "Each kind's count and bytes in one call"),
    "cross_node_bytes": Column(
        float, Role.WORK, "The part of `comm_bytes` in collectives that span nodes", BYTES
    ),
}

_MEASURED = columns_of(Role.MEASURED, Role.TRACED)
PREFLIGHT_COLUMNS = (*(name for name in COLUMNS if name not in _MEASURED), *VERDICT_COLUMNS)


def read_verdicts(sweep: Path) -> list[Row]:
    """Read a directory's preflights, with the verdict's columns as text in `undeclared`."""
    rows = []
    for folder in sorted((sweep / PREFLIGHTS).glob("*")):
        with contextlib.suppress(DamagedRow):
            rows.append(read_row(folder))
    # A point that was interrupted has no verdict.
    return [row for row in rows if VERDICT_COLUMNS.keys() <= row.undeclared.keys()]
