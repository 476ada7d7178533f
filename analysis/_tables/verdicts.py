"""The ratio of two points' times, judged on repeats in separate processes."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from analysis._tables.doubts import flags_of
from analysis._tables.points import log_ratio_error, t_quantile

_ALPHA = 0.05
_MOST_REPEATS = 1000
# Pairing halves the degrees of freedom, which with fewer repeats costs more than drift does.
_FEWEST_PAIRS = 5


def judge(old: pd.DataFrame, new: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """`old` and `new` hold the same points in the same order."""
    # Bonferroni: among many identical points, one would otherwise pass by chance.
    level = 1 - _ALPHA / 2 / max(1, len(old))
    change, least = np.log(new["time"] / old["time"]), np.log1p(threshold)
    error, freedom = log_ratio_error(new, old)
    paired = pd.Series(map(_paired_error, old.itertuples(), new.itertuples()), old.index, float)
    error, freedom = paired.fillna(error), freedom.where(paired.isna(), old["repeats"] - 1)
    half = t_quantile(level, freedom) * error
    real = (change.abs() > half) & (change.abs() > least)
    flags = [" ".join(flags_of(pair)) for pair in zip(old["warnings"], new["warnings"], strict=True)]
    # With an empty profile, both sides ran the same program.
    same_program = (old["pgle"] != new["pgle"]) & np.array(["pgle_empty" in each for each in flags], bool)
    conditions = [change.abs() + half <= least, same_program, real & (change > 0), real]
    verdict = np.select(conditions, ["same", "unclear", "slower", "faster"], "unclear")
    room = np.where(change.abs() > least, change.abs(), least - change.abs())
    more = _repeats_to_settle(old, new, paired, room, level)
    return pd.DataFrame(
        {
            "time_before": old["time"],
            "time_after": new["time"],
            "ratio": np.exp(change),
            "ratio_low": np.exp(change - half),
            "ratio_high": np.exp(change + half),
            "verdict": verdict,
            "repeats_before": old["repeats"],
            "repeats_after": new["repeats"],
            "more_repeats": more.where((verdict == "unclear") & ~same_program),
            "warnings": flags,
        }
    )


def _paired_error(old: pd.Series, new: pd.Series) -> float:
    """From the ratio within each round of a sweep, where drift cancels. NaN unless both ran in the same rounds."""
    if old.rounds.keys() != new.rounds.keys() or not _FEWEST_PAIRS <= len(old.rounds) == old.repeats == new.repeats:
        return np.nan
    changes = np.log([new.rounds[key] / time for key, time in old.rounds.items()])
    return changes.std(ddof=1) / np.sqrt(len(changes))


def _repeats_to_settle(
    old: pd.DataFrame, new: pd.DataFrame, paired: pd.Series, room: np.ndarray, level: float
) -> pd.Series:
    """How many more on each side would narrow the interval to `room`, if the spread stays. Empty if none would."""
    have = np.minimum(old["repeats"], new["repeats"])
    variance = (paired**2 * have).fillna(sum(side["log_error"] ** 2 * side["repeats"] for side in (old, new)))
    counts = np.arange(2, _MOST_REPEATS + 1)
    apart, in_pairs = (stdtrit(sides * (counts - 1), level) / np.sqrt(counts) for sides in (2, 1))
    widths = np.where(paired.notna().to_numpy()[:, None], in_pairs, apart)
    enough = np.sqrt(variance.to_numpy(float))[:, None] * widths < room[:, None]
    needed = pd.Series(counts[enough.argmax(axis=1)], old.index).where(enough.any(axis=1))
    # One repeat shows no spread. Three do.
    return (needed.mask(have < 2, 3) - have).clip(lower=1)
