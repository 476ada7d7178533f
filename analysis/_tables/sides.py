"""The two sides of a comparison: how rows are split into them, and what points are matched on."""

from dataclasses import dataclass

import pandas as pd

from analysis._tables.labels import value_text
from analysis._tables.order import COMMIT, REVISION, in_order
from analysis._tables.runs import SHAPE, is_plain, pdims_names
from analysis._tables.series import spread_columns
from analysis._warn import warn
from analysis.records.errors import InputError
from analysis.records.identity import ENVIRONMENT, EXTENT, POINT_DEFAULTS, SETTINGS, Imports
from analysis.records.schema import SPREAD, Status
from analysis.records.text import abbreviated_list
from analysis.records.variables import XLA_FLAGS

UNKNOWN_SIDE, BEFORE, AFTER = -1, 0, 1

# Two sweeps may differ in these settings and still be compared, since that may be the change.
_UNMATCHED_SETTINGS = ("target", "timing", "profile", "mesh", REVISION)
# The order of the first columns of `compare`'s table.
_FIRST_KEYS = ("function", "precision", "backend", "scaling", "pgle", *SHAPE, "devices", "px", "py")
_FOLLOWS = {
    "pdims": ("px", "py"),
    "mesh": ("px", "py", "pdims", "axes"),
    "axes": ("px", "py", "pdims"),
    "devices": ("px", "py", "pdims", "nodes"),
    "grid": SHAPE,
    COMMIT: (REVISION,),
    "code": (REVISION,),
    f"env.{XLA_FLAGS}": ("xla_flags",),
}
_UNSET = "null"


def _following_columns(by: str | None) -> tuple[str, ...]:
    """Return the columns that change along with this one, and so cannot be matched on."""
    if by is not None and by.startswith(SPREAD["xla"]):
        return ("xla_flags",)
    return _FOLLOWS.get(by or "", ())


def resolve_column(runs: pd.DataFrame, by: str) -> str:
    """Accept `kernel` for the function, and an option's name without its prefix."""
    if by == "kernel":
        return "function"
    spread = (prefix + by for prefix in SPREAD.values() if prefix + by in runs)
    return by if by in runs else next(spread, by)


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


def split_by(runs: pd.DataFrame, by: str, baseline: object) -> Split:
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
    return Split(runs, by, tuple(in_order(runs, texts, by, first)), texts)


def _find_baseline(values: list[str], by: str, baseline: str) -> str:
    if baseline in values:
        return baseline
    # As in git, the start of a hash is enough.
    starts = [value for value in values if by in (COMMIT, "code") and value.startswith(baseline)]
    if len(starts) != 1:
        raise InputError(f"the baseline must be {' or '.join(sorted(values))}, not {baseline}.")
    return starts[0]


def match_keys(runs: pd.DataFrame, by: str | None) -> list[str]:
    """Return the columns of the Point that two rows must share. Failed jobs have them too."""
    point = [name for name in (*SETTINGS, *EXTENT) if name not in (*_UNMATCHED_SETTINGS, *SPREAD)]
    options = spread_columns(runs, "options")
    if by == "function":
        # Two kernels are matched on the options that both have.
        options = [name for name in options if runs[name].notna().all()]
    # A file's name, a flag or a variable is matched only where it varies within a side. Between the
    # sides it may be the change. Rows from before `env` do not know their variables.
    finished = runs[runs["status"] == Status.OK]
    with_variables = finished[finished["env"] != ""]
    varying = [
        *_varying_within_a_side(runs, ["series", REVISION, *spread_columns(runs, "xla")]),
        *_varying_within_a_side(with_variables, spread_columns(runs, "env")),
    ]
    if (runs["pdims"].str.count("x")[~is_plain(runs)] != 1).any():
        # Then px and py do not tell all process grids apart.
        point.append("pdims")
    dropped = {by, *_following_columns(by)}
    dropped |= {name for name, value in POINT_DEFAULTS.items() if (runs[name] == value).all()}
    if not is_plain(runs).any():
        dropped.add("counted")
    if (runs["scaling"] == "").any():
        # Files from other tools do not say which scaling they are for.
        dropped.add("scaling")
    keys = dict.fromkeys([*_FIRST_KEYS, *point, *options, *varying])
    return [key for key in keys if key not in dropped]


def _varying_within_a_side(runs: pd.DataFrame, columns: list[str]) -> list[str]:
    sides = runs[runs["side"] != UNKNOWN_SIDE].groupby("side")
    return [name for name in columns if (sides[name].nunique(dropna=False) > 1).any()]


def warn_of_circumstances(old: pd.DataFrame, new: pd.DataFrame, by: str | None) -> None:
    """Name each difference of hardware or software between paired points."""
    plain = [name for name in (*ENVIRONMENT, "nodes", "timing") if name not in SPREAD]
    for name in plain:
        _warn_of_change(name, old[name], new[name], "unknown", by)
    both_know = (old["env"] != "") & (new["env"] != "")
    for name in spread_columns(old, "env"):
        if name != f"env.{XLA_FLAGS}":
            _warn_of_change(name, old[name][both_know], new[name][both_know], "unset", by)
    before, after = (
        pd.DataFrame([_libraries(text) for text in side["all_imports"]]) for side in (old, new)
    )
    for name in before.columns.intersection(after.columns):
        both_import = before[name].notna() & after[name].notna()
        _warn_of_change(name, before[name][both_import], after[name][both_import], "", by)


def _libraries(imports: str) -> dict[str, str]:
    record = Imports.parse(imports)
    return {**record.libraries, **record.native}


def _warn_of_change(name: str, old: pd.Series, new: pd.Series, empty: str, by: str | None) -> None:
    pairs = zip(old.astype(object).fillna(""), new.astype(object).fillna(""), strict=True)
    changes = sorted({f"{a or empty} to {b or empty}" for a, b in pairs if a != b})
    if changes and name != by and name not in _following_columns(by):
        warn(f"the two sides differ in {name}: {abbreviated_list(changes)}.")
