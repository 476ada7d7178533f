"""Flags that follow from the rows' own numbers."""

import numpy as np
import pandas as pd

from analysis.records.flags import Flag, is_dispatch_bound, merge_flags
from analysis.records.metrics import bears_on


def has_inflated_mean(runs: pd.DataFrame) -> pd.Series:
    """Say in which rows a few slow samples have put the mean over 10% above the rest."""
    low, mean, high = runs["min_time"], runs["mean_time"], runs["max_time"]
    typical = runs["median_time"].fillna(low) if "median_time" in runs else low
    # The variance reaches this product only if every sample is at an end (Bhatia and Davis).
    spread_out = runs.get("std_time", np.nan) ** 2 < 0.4 * (high - mean) * (mean - low)
    has_outliers = high - mean > 1.5 * (mean - low)
    return (mean > 1.1 * typical) & has_outliers & ~(spread_out & (typical == low))


def dispatch_of_an_iteration(runs: pd.DataFrame) -> pd.Series:
    """Return the part of a call's dispatch that each row's times hold."""
    return runs["dispatch_time"] / runs["inner_loops"].astype(float).fillna(1)


def near_the_floor(runs: pd.DataFrame) -> pd.Series:
    """Say which rows are dispatch-bound by their own columns, whoever wrote them."""
    return is_dispatch_bound(runs["median_time"], dispatch_of_an_iteration(runs))


def has_flag(runs: pd.DataFrame, flag: Flag) -> pd.Series:
    """Say which rows have the flag."""
    return runs["warnings"].astype(str).str.contains(rf"\b{flag}\b")


def add_flag(runs: pd.DataFrame, rows: pd.Series, flag: Flag) -> pd.DataFrame:
    """Return the runs with the flag added to the chosen rows."""
    if not rows.any():
        return runs
    cells = runs["warnings"] if "warnings" in runs else pd.Series("", runs.index, dtype="str")
    flagged = {cell: merge_flags(cell, str(flag)) for cell in cells[rows].unique()}
    return runs.assign(warnings=cells.mask(rows, cells.map(flagged)))


def flags_bearing_on(cells: pd.Series, metric: str) -> pd.Series:
    """Keep the flags that doubt the metric. One axis may show several, joined by " or "."""
    metrics = metric.split(" or ")
    kept = {
        cell: " ".join(flag for flag in cell.split() if any(bears_on(flag, m) for m in metrics))
        for cell in cells.unique()
    }
    return cells.map(kept).astype(str)
