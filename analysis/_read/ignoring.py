"""Drops options that only describe a run, as those of a Timer's `extra_info` often do."""

from collections.abc import Sequence

import pandas as pd

from analysis.records.errors import InputError
from analysis.records.identity import json_object, to_json
from analysis.records.schema import SPREAD

_PREFIX = SPREAD["options"]


def without_options(runs: pd.DataFrame, ignore: str | Sequence[str]) -> pd.DataFrame:
    """Return the rows as if they had never had these options."""
    given = [ignore] if isinstance(ignore, str) else ignore
    names = {name if _PREFIX + name in runs else name.removeprefix(_PREFIX) for name in given}
    if not names:
        return runs
    known = [column.removeprefix(_PREFIX) for column in runs if column.startswith(_PREFIX)]
    if unknown := sorted(names - set(known)):
        choices = f"choose from {', '.join(known)}" if known else "these rows have none"
        raise InputError(f"there is no option '{unknown[0]}' to ignore: {choices}.")

    def rewrite(cell: str) -> str:
        options = json_object(cell) or {}
        return to_json({name: value for name, value in options.items() if name not in names})

    rewritten = {cell: rewrite(cell) for cell in runs["options"].unique()}
    runs = runs.drop(columns=[_PREFIX + name for name in names])
    options = runs["options"].map(rewritten)
    # The options may be constants of the program, which would keep the same rows apart again.
    return runs.assign(
        options=options, program=runs["program"].where(options == runs["options"], "")
    )
