"""Makes any reader's columns into rows of the one format: checked, typed, and with every column present."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from analysis._read.delimited import Complain
from analysis._rows import COLUMNS, FORMAT, STATUSES, require_known_format, unprotect

_TRUTH = {"": False, "false": False, "0": False, "no": False, "true": True, "1": True, "yes": True}
_COUNTS = ("x", "y", "z", "px", "py", "nodes", "devices")


def each(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`column.map`, calling the function once for each distinct value."""
    codes, values = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
    results = np.fromiter(map(function, values), object, len(values))
    return pd.Series(results[codes], column.index, dtype=object)


def checked(frame: pd.DataFrame, where: str, complain: Complain) -> pd.DataFrame:
    """Without the rows whose values cannot be, each of which is complained of by its index."""
    if "format" in frame:
        require_known_format(frame["format"].max(), where)
    texts = [name for name in frame if COLUMNS.get(name, str) in (str, bool) and name != "rank"]
    frame = frame.assign(**{name: each(frame[name], _name if name == "function" else _text) for name in texts})
    for name in frame.columns.intersection(["status", "scaling", "backend", "precision", "profile", "pgle"]):
        frame[name] = each(frame[name], str.lower)
    if "flops" in frame:
        # XLA counts a custom call as -1.
        frame["flops"] = frame["flops"].mask(frame["flops"] < 0)

    bad = np.zeros(len(frame), bool)
    for name in frame:
        wrong, expected = _test(name, frame[name])
        for line, value in frame[name][np.asarray(wrong) & ~bad].items() if np.any(wrong) else ():
            shown = "empty" if pd.isna(value) or value == "" else f"{value!r:.40}"
            complain(line, f"{name} is {shown}, and must be {expected}")
        bad |= np.asarray(wrong)
    return frame[~bad] if bad.any() else frame


def _name(text: str) -> str:
    return unprotect(text.strip())


def _text(text: str) -> str:
    return "" if text.strip() in ("N/A", "#N/A", "n/a") else _name(text)


def _test(name: str, column: pd.Series) -> tuple[Any, str]:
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
        return ~column.isin(_TRUTH), "true or false"
    if name == "status":
        return ~column.isin(STATUSES), f"one of {', '.join(STATUSES)}"
    if name == "options":
        return each(column, _options).isna(), "a JSON object"
    return (column.to_numpy() == "", "a name") if name == "function" else (False, "")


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
    blank = pd.Series([""], dtype=str).take(np.zeros(count, int)).set_axis(frame.index)
    columns = {}
    for name, kind in (kinds | {name: str for name in frame if name not in kinds}).items():
        given = frame.get(name)
        if kind is bool:
            columns[name] = False if given is None else given.isin([True, "true", "1", "yes"])
        elif kind is str and given is None:
            columns[name] = pd.Series(defaults[name], frame.index, str) if name in defaults else blank
        elif kind is str:
            columns[name] = given.fillna(defaults.get(name, "")).astype(str)
        else:
            values = pd.Series(np.nan, frame.index) if given is None else given.astype(float)
            values = values.fillna(defaults[name]) if name in defaults else values
            columns[name] = values.astype(int) if kind is int and values.notna().all() else values
    return pd.DataFrame(columns | _spread(columns["options"]), frame.index)


def _spread(options: pd.Series) -> dict[str, pd.Series]:
    """A `kernel.NAME` column for each option. Lists and mappings stay JSON, so that rows can be grouped by them."""
    codes, texts = pd.factorize(options)
    distinct = [
        {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in parsed.items()}
        for parsed in (_options(text) or {} for text in texts)
    ]
    table = pd.DataFrame(distinct)
    return {f"kernel.{name}": table[name].take(codes).set_axis(options.index) for name in table}
