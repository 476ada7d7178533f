"""A job's origin.json: what resuming needs in order to check a result, besides the row."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from analysis.records.writing import write_atomically

_ORIGIN = "origin.json"


@dataclass(frozen=True)
class Origin:
    """It is not in the row, because it holds paths, and says nothing of what was measured."""

    # The variables that change speed, as the command that submitted the job had them.
    variables: dict[str, str]
    # The names that `env.NAME` set, whose inherited values therefore do not matter.
    overridden: list[str]
    # Where the modules and libraries are that the command could not have found by their names.
    places: dict[str, str]
    # Of the variables that the kernel read, those that it had from that command.
    inherited: list[str] = field(default_factory=list)


def write_origin(folder: Path, origin: Origin) -> None:
    """Store it in a job's folder."""
    write_atomically(folder / _ORIGIN, json.dumps(asdict(origin), indent=1) + "\n")


def read_origin(folder: Path) -> Origin | None:
    """Read a job's origin. The first release wrote none."""
    try:
        return Origin(**json.loads((folder / _ORIGIN).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
