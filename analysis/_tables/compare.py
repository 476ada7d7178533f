"""Whether a change helped: which points of two settings match, and what else differs between them."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from analysis._dims import dims_text
from analysis._rows import FAILURES, InputError
from analysis._tables.names import series_names, value_text
from analysis._tables.points import (
    PLACEMENT,
    SERIES,
    SHAPE,
    combine_repeats,
    group_ids,
    measured,
    pdims_names,
    require_runs,
    time_metric,
)
from analysis._tables.verdicts import judge
from analysis._warn import some, warn

_IDENTITY = ("function", "precision", "backend", "scaling", "pgle", *SHAPE, "devices", "px", "py")
_CIRCUMSTANCES = (
    "device_kind",
    "cpu_model",
    "nodes",
    "jax_version",
    "jaxlib_version",
    "python_version",
    "xla_flags",
    "timing",
)
# What changes along with a column, and so cannot be matched on.
_FOLLOWS = {"pdims": ("px", "py"), "devices": ("px", "py", "nodes"), "function": ("target", "code"), "grid": SHAPE}


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    # Each row's name for people, and the names of the two sides.
    labels: pd.Series
    sides: tuple[str, str]
    threshold: float
    new_failures: list[str]
    pending: bool

    @property
    def exit_status(self) -> int:
        verdicts = set(self.table["verdict"])
        return 1 if self.new_failures or "slower" in verdicts else 3 if self.pending or "unclear" in verdicts else 0


def compare(
    before: pd.DataFrame,
    after: pd.DataFrame | None = None,
    *,
    by: str | None = None,
    baseline: object = None,
    threshold: float = 0.05,
    metric: str | None = None,
) -> pd.DataFrame:
    """One row per matching point: `ratio` is after over before, and its intervals hold together at 95%.

    Give two sets of rows, or one and the column `by` whose two values are compared, `baseline` first.
    Points on one side only, new failures and differences of hardware come as warnings.
    """
    return comparison(before, after, by, baseline, threshold, metric).table


def comparison(
    before: pd.DataFrame,
    after: pd.DataFrame | None,
    by: str | None,
    baseline: object,
    threshold: float,
    metric: str | None,
) -> Comparison:
    for runs in (before, before if after is None else after):
        require_runs(runs)
    if isinstance(threshold, str) or not 0 <= threshold < 1:
        raise InputError(f"the threshold is a fraction below 1, as in 0.05 for 5%, not {threshold!r}.")
    if (after is None) == (by is None):
        raise InputError(
            "compare needs two sets of rows, or one and the column that tells its two settings apart (--by)."
        )
    by = "function" if by == "kernel" else f"kernel.{by}" if f"kernel.{by}" in before and by not in before else by
    if after is None:
        before, after, sides = _split(before, str(by), baseline)
    else:
        sides = "before", "after"
    runs = pd.concat([before.assign(side=0), after.assign(side=1)])
    runs = runs.sort_values(["function", *SHAPE, "devices", "px"], ignore_index=True)
    metric = time_metric(runs, metric)
    keys = _match_keys(runs, by)
    runs["match"] = group_ids(runs, keys)
    runs["name"] = _names(runs, keys)
    new_failures = _new_failures(runs)
    if new_failures and not (runs["status"] == "ok").any():
        raise InputError(f"no job has a result: {some(new_failures)}.")
    names = runs.drop_duplicates("match").set_index("match")["name"]
    old, new = _on_both_sides(_points(measured(runs.drop(columns="name"), metric), keys, by, metric), names, sides)
    if old.empty and not new_failures:
        raise InputError("no point has a result on both sides: if they differ in one setting, name it with --by.")
    _warn_of_circumstances(old, new, by)
    identity = [key for key in keys if key != "scaling" or runs["scaling"].nunique() > 1]
    table = pd.concat([old[identity], judge(old, new, threshold)], axis=1).assign(metric=metric)
    pending = bool((runs["status"] == "pending").any())
    return Comparison(table, old["match"].map(names), sides, threshold, new_failures, pending)


def _split(runs: pd.DataFrame, by: str, baseline: object) -> tuple[pd.DataFrame, pd.DataFrame, tuple[str, str]]:
    runs = runs.assign(pdims=pdims_names)
    if by not in runs:
        raise InputError(f"there is no column '{by}' to compare by: choose from {', '.join(runs)}.")
    known = runs[runs[by].notna() & (runs[by] != "")].reset_index(drop=True)
    texts = known[by].map(value_text)
    # An option may hold numbers and words, which sort only as text.
    order = (texts if known[by].dtype == object else known[by]).sort_values().index
    values = list(texts[order].unique())
    if len(values) != 2:
        raise InputError(f"{by} must have two values to compare, and has {len(values)}: {some(values, 10)}.")
    if baseline is not None and value_text(baseline) not in values:
        raise InputError(f"the baseline must be {' or '.join(values)}, not {baseline}.")
    first, second = values[::-1] if baseline is not None and value_text(baseline) == values[1] else values
    return known[texts == first], known[texts == second], (f"{by}={first}", f"{by}={second}")


def _match_keys(runs: pd.DataFrame, by: str | None) -> list[str]:
    """What was asked for, which failed jobs have too."""
    options = [name for name in runs if name.startswith("kernel.")]
    if by == "function":
        # Two kernels are matched on the options that both have.
        options = [name for name in options if runs[name].notna().all()]
    keys = [*_IDENTITY, *options]
    # A file's name is matched only where there are several on a side. Files do not say which scaling they are for.
    keys += ["series"] if (runs.groupby("side")["series"].nunique() > 1).any() else []
    dropped = {by, *_FOLLOWS.get(by or "", ()), *(["scaling"] if (runs["scaling"] == "").any() else [])}
    return [key for key in keys if key not in dropped]


def _points(runs: pd.DataFrame, keys: list[str], by: str | None, metric: str) -> pd.DataFrame:
    """Indexed so that points which match have the same number. `rounds` has each repeat's time, by sweep and index."""
    # Unlike rows of one side are no repeats of each other, so they are matched on what they differ in.
    groups = runs.groupby(["side", "match"])
    candidates = (key for key in (*SERIES, "nodes") if key not in (*keys, by, "options"))
    further = [key for key in candidates if (groups[key].nunique(dropna=False) > 1).any()]
    runs = runs.assign(pair=group_ids(runs, ["match", *further]))
    runs = runs.assign(point=group_ids(runs, ["side", "pair", *SHAPE, *PLACEMENT]))
    rounds: dict[int, dict[tuple, float]] = defaultdict(dict)
    for point, source, repeat, time in runs[["point", "source", "repeat", metric]].dropna().to_numpy():
        rounds[point][source, repeat] = time
    points = combine_repeats(runs, ["point"], metric)
    points = points.assign(rounds=[rounds[point] for point in points["point"]])
    # Two device counts are each represented by their fastest pdims.
    return points.loc[points.groupby(["side", "pair"])["time"].idxmin()].set_index("pair")


def _names(runs: pd.DataFrame, keys: list[str]) -> pd.Series:
    named = [key for key in keys if key not in (*SHAPE, "devices", "px", "py", "function")]
    parts = [runs["function"]] if "function" in keys else []
    kernels = runs.groupby("function") if "function" in keys else [("", runs)]
    parts += [pd.concat(series_names(rows, named) for _, rows in kernels).sort_index()] if named else []
    for columns in (SHAPE, ("px", "py")):
        if set(columns) <= set(keys):
            parts.append(pd.Series([dims_text(dims) for dims in runs[list(columns)].to_numpy()]))
    if "px" not in keys and "devices" in keys:
        parts.append(runs["devices"].astype(str) + " devices")
    return pd.Series([", ".join(filter(None, texts)) for texts in zip(*parts, strict=True)])


def _new_failures(runs: pd.DataFrame) -> list[str]:
    """The points that fail now and did not before, and those that had a result and have none left."""
    failed, ok = runs["status"].isin(FAILURES), runs["status"] == "ok"

    def had(rows: pd.Series, side: int) -> pd.Series:
        return runs["match"].isin(runs["match"][rows & (runs["side"] == side)])

    new = runs[failed & (runs["side"] == 1) & (~had(failed, 0) | (had(ok, 0) & ~had(ok, 1)))].drop_duplicates("match")
    for row in new.to_dict("records"):
        warn(f"newly fails: {row['name']} ({row['status']}: {row['reason'] or 'no reason given'}).")
    return list(new["name"])


def _on_both_sides(points: pd.DataFrame, names: pd.Series, sides: tuple[str, str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    old, new = points[points["side"] == 0], points[points["side"] == 1]
    for side, own, other in ((sides[0], old, new), (sides[1], new, old)):
        if len(alone := own.index.difference(other.index)):
            warn(f"only {side} has a result for: {some([f'({name})' for name in own['match'][alone].map(names)], 20)}.")
    both = old.index.intersection(new.index, sort=False)
    return old.loc[both].reset_index(drop=True), new.loc[both].reset_index(drop=True)


def _warn_of_circumstances(old: pd.DataFrame, new: pd.DataFrame, by: str | None) -> None:
    for name in _CIRCUMSTANCES:
        pairs = {(a, b) for a, b in zip(old[name].fillna(""), new[name].fillna(""), strict=True) if a != b}
        if pairs and name != by and name not in _FOLLOWS.get(by or "", ()):
            changes = sorted(f"{a or 'unknown'} to {b or 'unknown'}" for a, b in pairs)
            warn(f"the two sides differ in {name}: {some(changes)}.")
