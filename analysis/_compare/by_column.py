"""Splits one set of rows into the sides of a comparison, by the values of a column."""

from dataclasses import dataclass

import pandas as pd

from analysis._compare.matching import AFTER, BEFORE, UNKNOWN_SIDE
from analysis._compare.order import COMMIT, REVISION, in_order
from analysis._points.labels import value_text
from analysis._points.rows import pdims_names
from analysis.records.errors import InputError
from analysis.records.schema import SPREAD, Status
from analysis.records.text import abbreviated_list

_UNSET = "null"


@dataclass(frozen=True)
class Split:
    """Rows, and the values of one of their columns in order. The first is the baseline."""

    runs: pd.DataFrame
    by: str
    values: tuple[str, ...]
    # Each row's value. Rows that have none are left out.
    texts: pd.Series

    def sides(self, value: str) -> pd.DataFrame:
        """Return the rows of the baseline and of this value, each with its `side`."""
        runs, texts = self.runs, self.texts
        sides = [
            runs.loc[texts.index[texts == text]].assign(side=side)
            for side, text in ((BEFORE, self.values[0]), (AFTER, value))
        ]
        if not self.by.startswith((SPREAD["options"], SPREAD["xla"], REVISION)):
            # An unfinished job has not recorded its hardware, versions or inherited variables.
            is_unfinished = ~runs["status"].isin([Status.OK, Status.SKIPPED])
            sides.append(runs[is_unfinished & ~_has_value(runs[self.by])].assign(side=UNKNOWN_SIDE))
        return pd.concat(sides)


def _has_value(cells: pd.Series) -> pd.Series:
    return cells.notna() & (cells != "")


def split_by(runs: pd.DataFrame, by: str, baseline: object, notes: list[str]) -> Split:
    """Order a column's values, of which there must be two or more."""
    runs = runs.assign(pdims=pdims_names).reset_index(drop=True)
    if by not in runs:
        raise InputError(f"there is no column '{by}' to compare by: choose from {', '.join(runs)}.")
    has_value = _has_value(runs[by])
    texts = runs[by][has_value].map(value_text)
    first = None
    if by == REVISION:
        # The working tree is a revision too.
        texts = texts.reindex(runs.index, fill_value=_UNSET)
    elif by.startswith((SPREAD["env"], SPREAD["xla"])) and texts.nunique() == 1:
        # A variable or a flag may be compared with its absence.
        texts, first = texts.reindex(runs.index, fill_value=_UNSET), _UNSET
    values = list(texts.unique())
    if len(values) < 2:
        raise InputError(
            f"{by} must have two values or more to compare, and has {len(values)}: "
            f"{abbreviated_list(sorted(values), 10)}."
        )
    if baseline is not None:
        first = _find_baseline(values, by, value_text(baseline))
    return Split(runs, by, tuple(in_order(runs, texts, by, first, notes)), texts)


def _find_baseline(values: list[str], by: str, baseline: str) -> str:
    if baseline in values:
        return baseline
    # As in git, the start of a hash is enough.
    starts = [value for value in values if by in (COMMIT, "code") and value.startswith(baseline)]
    if len(starts) != 1:
        raise InputError(f"the baseline must be {' or '.join(sorted(values))}, not {baseline}.")
    return starts[0]
