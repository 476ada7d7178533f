"""Flags that follow from a row's own numbers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def has_inflated_mean(runs: pd.DataFrame) -> pd.Series:
    """Whether a few slow samples have put the mean over 10% above the rest."""
    low, mean, high = runs["min_time"], runs["mean_time"], runs["max_time"]
    typical = runs["median_time"].fillna(low) if "median_time" in runs else low
    # The variance reaches this product only if every sample is at one of the two ends (Bhatia and Davis).
    spread_out = runs.get("std_time", np.nan) ** 2 < 0.4 * (high - mean) * (mean - low)
    return (mean > 1.1 * typical) & (high - mean > 1.5 * (mean - low)) & ~(spread_out & (typical == low))


def flags_of(warnings: Iterable[str]) -> list[str]:
    """Every flag of these `warnings` cells, once and in order."""
    return sorted(set(" ".join(warnings).split()))


def flagged(runs: pd.DataFrame, rows: pd.Series, flag: str) -> pd.DataFrame:
    if not rows.any():
        return runs
    flags = runs["warnings"] if "warnings" in runs else pd.Series("", runs.index, object)
    added = {text: " ".join(dict.fromkeys([*text.split(), flag])) for text in flags[rows].unique()}
    return runs.assign(warnings=flags.mask(rows, flags.map(added)))
