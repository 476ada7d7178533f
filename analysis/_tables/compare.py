"""Whether a change helped: the ratio of two settings' times, judged on repeats in separate processes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from analysis._dims import dims_text
from analysis._rows import FAILURES, InputError
from analysis._tables.doubts import flags_of
from analysis._tables.names import series_names
from analysis._tables.points import (
    SERIES,
    SHAPE,
    combine_repeats,
    group_ids,
    log_ratio_error,
    measured,
    require_runs,
    t_quantile,
    time_metric,
)
from analysis._warn import some, warn

_ALPHA = 0.05
_MOST_REPEATS = 1000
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
_RESULTS = (
    "time_before time_after ratio ratio_low ratio_high verdict repeats_before repeats_after more_repeats warnings"
)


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
    runs = pd.concat([before.assign(side=0), after.assign(side=1)], ignore_index=True)
    metric = time_metric(runs, metric)
    keys = _match_keys(runs, by)
    runs["match"] = group_ids(runs, keys)
    runs["name"] = _names(runs, keys)
    new_failures = _new_failures(runs)
    if not new_failures or (runs["status"] == "ok").any():
        valued = measured(runs.drop(columns="name"), metric)
        points = combine_repeats(valued, ["side", *_further_keys(valued, keys, by), "match"], metric)
    else:
        raise InputError(f"no job has a result: {some(new_failures)}.")
    names = runs.drop_duplicates("match").set_index("match")["name"]
    old, new = _paired(points, _further_keys(valued, keys, by), names, sides)
    if old.empty and not new_failures:
        raise InputError("no point has a result on both sides: if they differ in one setting, name it with --by.")
    _warn_of_circumstances(old, new, by)
    judged = _judge(old, new, threshold)
    identity = [key for key in keys if key != "scaling" or runs["scaling"].nunique() > 1]
    table = pd.concat([old[identity], judged[_RESULTS.split()]], axis=1).assign(metric=metric)
    pending = bool((runs["status"] == "pending").any())
    return Comparison(table, old["match"].map(names), sides, threshold, new_failures, pending)


def _split(runs: pd.DataFrame, by: str, baseline: object) -> tuple[pd.DataFrame, pd.DataFrame, tuple[str, str]]:
    runs = runs.assign(pdims=runs["px"].astype(str) + "x" + runs["py"].astype(str))
    if by not in runs:
        raise InputError(f"there is no column '{by}' to compare by: choose from {', '.join(runs)}.")
    known = runs[runs[by].notna() & (runs[by] != "")]

    def text(value: object) -> str:
        return (
            f"{value:g}"
            if isinstance(value, float)
            else str(value).lower()
            if pd.api.types.is_bool(value)
            else str(value)
        )

    texts = known[by].map(text)
    values = list(
        dict.fromkeys(
            texts[known[by].sort_values(key=None if known[by].dtype != object else lambda c: c.map(text)).index]
        )
    )
    if len(values) != 2:
        raise InputError(f"{by} must have two values to compare, and has {len(values)}: {some(values, 10)}.")
    if baseline is not None and text(baseline) not in values:
        raise InputError(f"the baseline must be {' or '.join(values)}, not {baseline}.")
    first, second = values[::-1] if baseline is not None and text(baseline) == values[1] else values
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


def _further_keys(runs: pd.DataFrame, keys: list[str], by: str | None) -> list[str]:
    """Unlike rows of one side are no repeats of each other, so they are matched on what they differ in."""
    groups = runs.groupby(["side", "match"])
    candidates = (key for key in (*SERIES, "nodes") if key not in (*keys, by, "options"))
    return [key for key in candidates if (groups[key].nunique(dropna=False) > 1).any()]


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
    failed = runs[runs["status"].isin(FAILURES)]
    new = failed[(failed["side"] == 1) & ~failed["match"].isin(failed["match"][failed["side"] == 0])].drop_duplicates(
        "match"
    )
    for row in new.to_dict("records"):
        warn(f"newly fails: {row['name']} ({row['status']}: {row['reason'] or 'no reason given'}).")
    return list(new["name"])


def _paired(
    points: pd.DataFrame, further: list[str], names: pd.Series, sides: tuple[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    points = points.set_index(group_ids(points, ["match", *further]))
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


def _judge(old: pd.DataFrame, new: pd.DataFrame, threshold: float) -> pd.DataFrame:
    # Bonferroni: among many identical points, one would otherwise pass by chance.
    level = 1 - _ALPHA / 2 / max(1, len(old))
    change, least = np.log(new["time"] / old["time"]), np.log1p(threshold)
    error, freedom = log_ratio_error(new, old)
    half = t_quantile(level, freedom) * error
    real = (change.abs() > half) & (change.abs() > least)
    flags = [" ".join(flags_of(pair)) for pair in zip(old["warnings"], new["warnings"], strict=True)]
    # With an empty profile, both sides ran the same program.
    same_program = (old["pgle"] != new["pgle"]) & np.array(["pgle_empty" in each for each in flags], bool)
    conditions = [change.abs() + half <= least, same_program, real & (change > 0), real]
    verdict = np.select(conditions, ["same", "unclear", "slower", "faster"], "unclear")
    table = pd.DataFrame(
        {"ratio": np.exp(change), "ratio_low": np.exp(change - half), "ratio_high": np.exp(change + half)}
    )
    for side, points in (("before", old), ("after", new)):
        table[f"time_{side}"], table[f"repeats_{side}"] = points["time"], points["repeats"]
    more = _repeats_to_settle(old, new, np.where(change.abs() > least, change.abs(), least - change.abs()), level)
    return table.assign(
        verdict=verdict, more_repeats=more.where((verdict == "unclear") & ~same_program), warnings=flags
    )


def _repeats_to_settle(old: pd.DataFrame, new: pd.DataFrame, room: np.ndarray, level: float) -> pd.Series:
    """How many more on each side would narrow the interval to `room`, if the spread stays. Empty if none would."""
    variance = sum(side["log_error"] ** 2 * side["repeats"] for side in (old, new))
    have = np.minimum(old["repeats"], new["repeats"])
    counts = np.arange(2, _MOST_REPEATS + 1)
    widths = stdtrit(2 * counts - 2, level) / np.sqrt(counts)
    enough = np.sqrt(np.asarray(variance, float))[:, None] * widths < room[:, None]
    needed = pd.Series(counts[enough.argmax(axis=1)], old.index).where(enough.any(axis=1))
    # One repeat shows no spread. Three do.
    return (needed.mask(have < 2, 3) - have).clip(lower=1)
