"""Short names for curves: only what tells them apart goes into a legend."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from analysis._dims import dims_text
from analysis._tables.points import SERIES, SHAPE, group_ids
from analysis._text import counted, one_line

# These are named whenever they vary. The rest are named only where two curves would otherwise look the same.
_MAIN = ("series", "function", "precision", "backend", "device_kind")
_BARE = (*_MAIN, "cpu_model", "pdims", "source", "target", "options", "decomposition", "column")


def shape_name(shape: Sequence[float]) -> str:
    return f"{int(shape[0])}³" if len(set(shape)) == 1 else dims_text(shape).replace("x", "×")


def shape_names(frame: pd.DataFrame) -> pd.Series:
    return pd.Series([shape_name(shape) for shape in frame[list(SHAPE)].to_numpy()], frame.index, str)


def distinct_shapes(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[list(SHAPE)].drop_duplicates().sort_values(list(SHAPE))


def volume_name(points: float) -> str:
    edge = round(points ** (1 / 3))
    return f"{edge}³" if edge**3 == points else f"{points:,.0f} points"


def value_text(value: Any) -> str:
    """A setting as it is written on the command line."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if pd.api.types.is_bool(value) else str(value)


def _part(key: str, value: Any) -> str:
    if pd.isna(value) or value == "":
        return ""
    if key == "devices":
        return counted(int(value), "device")
    text = one_line(value_text(value))
    return text if key in _BARE else f"{key.removeprefix('kernel.')}={text}"


def _joined(keys: Sequence[str], row: Any) -> str:
    return ", ".join(dict.fromkeys(filter(None, (_part(key, row[key]) for key in keys))))


def telling_keys(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys that it takes to tell the frame's series apart, and those that the user grouped by."""
    series = frame[~group_ids(frame, keys).duplicated()]
    varying = [key for key in keys if series[key].nunique(dropna=False) > 1]
    chosen = [key for key in _MAIN if key in varying]
    for key in varying:
        known = group_ids(series, chosen).nunique() if chosen else 1
        asked_for = key not in SERIES and not key.startswith("kernel.")
        if key not in chosen and (asked_for or group_ids(series, [*chosen, key]).nunique() > known):
            chosen.append(key)
    # An edit to the kernel must not pass for the effect of an option.
    if {"code", "function"} <= set(keys) and (series.groupby("function")["code"].nunique() > 1).any():
        chosen.append("code")
    return list(dict.fromkeys(chosen))


def public(table: pd.DataFrame, columns: str) -> pd.DataFrame:
    """What a user gets of a working table: these columns, the kernels' options, and all that tells series apart."""
    options = [name for name in table if name.startswith("kernel.")]
    names = ["function", "precision", "backend", *columns.split(), *options, *telling_keys(table, table.attrs["keys"])]
    chosen = table[list(dict.fromkeys(names))]
    chosen.attrs = {}
    return chosen


def series_names(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """For each row, the name of its series. It is empty where there is only one."""
    ids = group_ids(frame, keys)
    chosen = telling_keys(frame, keys)
    firsts = ~ids.duplicated()
    names = [_joined(chosen, row) or ("default" if chosen else "") for row in frame[firsts].to_dict("records")]
    return ids.map(dict(zip(ids[firsts], names, strict=True)))


def common_name(frame: pd.DataFrame) -> str:
    """What all the rows share."""
    options = [key for key in frame if key.startswith("kernel.") and frame[key].astype(bool).all()]
    keys = ["series", "function", *options, "precision", "backend", "device_kind"]
    if (frame["device_kind"] == "cpu").all():
        keys[-1] = "cpu_model"
    return _joined([key for key in keys if frame[key].nunique(dropna=False) == 1], frame.iloc[0])
