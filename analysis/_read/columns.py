"""Makes any reader's columns into rows of the one format: checked, typed, and with every column present."""

import contextlib
import json
from typing import Any

import numpy as np
import pandas as pd

from analysis._read.delimited import Complain
from analysis._rows import COLUMNS, FORMAT, STATUSES, require_known_format, unprotect

_TRUTH = {"": False, "false": False, "0": False, "no": False, "true": True, "1": True, "yes": True}
_LOWER_CASE = ("status", "scaling", "backend", "precision", "profile", "pgle")
_COUNTS = ("x", "y", "z", "px", "py", "nodes", "devices")


def checked(frame: pd.DataFrame, where: str, complain: Complain) -> pd.DataFrame:
    """Without the rows whose values cannot be, each of which is complained of by its index."""
    if "format" in frame:
        require_known_format(frame["format"].max(), where)
    texts = [name for name in frame if COLUMNS.get(name, str) in (str, bool) and name != "rank"]
    distinct = {}
    for name in texts:
        values = set(frame[name].cat.categories if frame[name].dtype == "category" else frame[name].to_numpy())
        changes = _changes(name, values)
        distinct[name] = (values - changes.keys()) | set(changes.values())
        if changes:
            frame[name] = frame[name].map({value: value for value in values} | changes)
    if "flops" in frame:
        # XLA counts a custom call as -1.
        frame["flops"] = frame["flops"].mask(frame["flops"] < 0)

    bad = np.zeros(len(frame), bool)
    for name in frame:
        wrong, expected = _test(name, frame[name], distinct.get(name, set()))
        for line, value in frame[name][np.asarray(wrong) & ~bad].items() if np.any(wrong) else ():
            shown = "empty" if pd.isna(value) or value == "" else f"{value!r:.40}"
            complain(line, f"{name} is {shown}, and must be {expected}")
        bad |= np.asarray(wrong)
    return frame[~bad] if bad.any() else frame


def _changes(name: str, values: set[str]) -> dict[str, str]:
    """The clean form of each text that is not clean."""
    if name not in _LOWER_CASE:
        values = {text for text in values if text != text.strip() or text.startswith(("'", "N/A", "#N/A", "n/a"))}

    def clean(text: str) -> str:
        text = "" if name != "function" and text.strip() in ("N/A", "#N/A", "n/a") else unprotect(text.strip())
        return text.lower() if name in _LOWER_CASE else text

    return {text: clean(text) for text in values if clean(text) != text}


def _test(name: str, column: pd.Series, distinct: set[str]) -> tuple[Any, str]:
    """Which values are wrong, and what they should be."""
    kind = int if name == "rank" else COLUMNS.get(name, str)
    if kind in (int, float):
        values, least = column.to_numpy(float), int(name in _COUNTS)
        wrong = (values < least) | np.isinf(values)
        if kind is float:
            return wrong, "a number of 0 or more"
        wrong |= (np.floor(values) < values) | (values > 2**53)
        return wrong | (
            np.isnan(values) if name in (*_COUNTS[:5], "rank") else False
        ), f"a whole number from {least} up"
    if kind is bool:
        wrong, expected = distinct - set(_TRUTH), "true or false"
    elif name == "status":
        wrong, expected = distinct - set(STATUSES), f"one of {', '.join(STATUSES)}"
    elif name == "options":
        wrong, expected = {text for text in distinct if _options(text) is None}, "a JSON object"
    else:
        wrong, expected = distinct & ({""} if name == "function" else set()), "a name"
    return column.isin(wrong) if wrong else False, expected


def _options(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(options := json.loads(text or "{}"), dict):
            return options
    return None


def completed(frame: pd.DataFrame) -> pd.DataFrame:
    """Every column of the format, in its order and type; then `series`, `source`, the options and the file's own."""
    count = len(frame)
    frame = frame.reset_index(drop=True)
    defaults: dict[str, Any] = {"status": "ok", "options": "{}", "format": FORMAT, "devices": frame["px"] * frame["py"]}
    kinds = COLUMNS | {"series": str, "source": str}
    # The empty columns share their memory until one is written to.
    blank, unknown = pd.Series(pd.array([""], dtype="str").repeat(count)), pd.Series(np.nan, frame.index)
    columns = {}
    for name, kind in (
        kinds | {name: float if frame[name].dtype == float else str for name in frame if name not in kinds}
    ).items():
        given = frame.get(name)
        if kind is bool:
            columns[name] = False if given is None else given.isin([True, *filter(_TRUTH.get, _TRUTH)])
        elif given is None and name not in defaults:
            columns[name] = (blank if kind is str else unknown).copy(deep=False)
        elif kind is str and given is None:
            columns[name] = pd.array([defaults[name]], dtype="str").repeat(count)
        elif kind is str:
            columns[name] = _as_text(given, defaults.get(name, ""))
        else:
            values = unknown if given is None else given.astype(float)
            values = values.fillna(defaults[name]) if name in defaults else values
            columns[name] = values.astype(int) if kind is int and values.notna().all() else values
    return pd.DataFrame(columns | _spread(pd.Series(columns["options"])), frame.index, copy=False)


def _as_text(column: pd.Series, default: str) -> pd.Series:
    if column.dtype == "category":
        return pd.Series(
            column.cat.categories.astype(str).array.take(column.cat.codes, allow_fill=True, fill_value=default)
        )
    # Looking for gaps takes ten times as long as seeing that there are none.
    whole = pd.api.types.infer_dtype(np.asarray(column, object), skipna=False) == "string"
    return (column if whole else column.fillna(default)).astype(str)


def _spread(options: pd.Series) -> dict[str, pd.Series]:
    """A `kernel.NAME` column for each option. Lists and mappings stay JSON, so that rows can be grouped by them."""
    if not set(np.asarray(options, object)) - {"", "{}"}:
        return {}
    codes, texts = pd.factorize(options)
    distinct = [
        {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in parsed.items()}
        for parsed in (_options(text) or {} for text in texts)
    ]
    table = pd.DataFrame(distinct)
    return {f"kernel.{name}": table[name].take(codes).set_axis(options.index) for name in table}
