"""Collectives' bandwidths, by the formulas of nccl-tests, and the latency and bandwidth that fit them."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from analysis._rows import COLLECTIVES, Row
from analysis._tables.names import public, series_names
from analysis._tables.points import combine_repeats, group_ids, item_size, measured, series_keys, volumes
from analysis._text import number

_FEWEST_SIZES = 3
_PUBLIC = (
    "devices nodes message_bytes time time_low time_high algbw_gbps busbw_gbps latency_us fitted_gbps fit_error "
    "repeats warnings metric"
)


def public_collectives(table: pd.DataFrame) -> pd.DataFrame:
    return public(table, _PUBLIC)


def collectives(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per collective and message size. The fitted columns are the same along a curve."""
    runs = runs[runs["function"].isin(COLLECTIVES)]
    keys = [*series_keys(runs), "devices", "nodes"]
    points = combine_repeats(measured(runs, metric), keys, metric)
    message = volumes(points) * item_size(points)
    share = (points["devices"] - 1) / points["devices"]
    factor = (share * np.where(points["function"] == "all_reduce", 2, 1)).mask(points["function"] == "ppermute", 1)
    rate = message / points["time"] / 1e6
    table = points.assign(message_bytes=message, algbw_gbps=rate, busbw_gbps=rate * factor, bus_bytes=message * factor)
    table = table.sort_values(["backend", "precision", "devices", "function", "message_bytes"], ignore_index=True)
    table = table.assign(curve=group_ids(table, keys), label=series_names(table, keys), metric=metric)
    fits = pd.DataFrame(
        {key: _fit(curve) for key, curve in table.groupby("curve")}, ["latency_us", "fitted_gbps", "fit_error"]
    )
    table = table.join(fits.T, on="curve")
    table.attrs = {"keys": keys}
    return table


def fitted_terms(row: Row) -> list[str]:
    """Those that the sizes could measure."""
    terms = {"a latency of {} µs": row["latency_us"], "a bus bandwidth of {} GB/s": row["fitted_gbps"]}
    return [text.format(number(value, 3)) for text, value in terms.items() if value > 0]


def _fit(curve: pd.DataFrame) -> list[float]:
    """time = latency + bus bytes / bandwidth, on relative error, so that small messages count as much as large."""
    if curve["message_bytes"].nunique() < _FEWEST_SIZES:
        return [np.nan] * 3
    time, sizes = curve["time"].to_numpy(), curve["bus_bytes"].to_numpy() / 1e6
    terms = np.column_stack([np.ones(len(time)), sizes]) / time[:, None]
    latency, slope = weights = nnls(terms, np.ones(len(time)))[0]
    # A term that is nowhere a good part of the time is not measured by these sizes.
    seen = (terms * weights).max(axis=0) > 0.25
    error = float(np.abs(terms @ weights - 1).max())
    return [latency * 1e3 if seen[0] else np.nan, 1 / slope if seen[1] else np.nan, error]
