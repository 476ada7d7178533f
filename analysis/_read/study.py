"""Which of a plain table's rows share a curve, and whether that is of strong or weak scaling."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from analysis._read.headers import (
    PERIODS,
    is_a_record,
    is_a_step,
    measure_of,
    squeezed,
    usual_name,
    words_of,
)
from analysis._read.meanings import CHOICES, SIZES_IN, ColumnMap, flag
from analysis._warn import warn
from analysis.records.dims import NO_GRID, grid_text, padded, weak_shape
from analysis.records.errors import InputError
from analysis.records.identity import to_json
from analysis.records.schema import COLUMNS, is_spread

LABELS = ("function", "precision", "backend")

_SCALINGS = CHOICES["scaling"]
_HARDWARE = re.compile("core|thread|cpu|gpu|device|rank|task|proc|node|mem|^(p[xyz]?|q)$")
# Sizes that are rounded to whole numbers follow the count only this closely.
_TOLERANCE = 1.1
_MOST_WORDS_OF_A_TITLE = 12


def describe_study(
    runs: pd.DataFrame, others: pd.DataFrame, path: Path, columns: ColumnMap
) -> pd.DataFrame:
    """Return the runs with their scaling, their grids and options, and the table's other columns.

    Each run comes with its `section`, and with the headers of its `measure` and its `size`.
    """
    runs = runs.assign(**{name: runs[name].fillna("") for name in LABELS if name in runs})
    runs = runs.assign(**{name: _one_case(runs[name]) for name in LABELS if name in runs})
    others = others.replace(r"(?i)^(strong|weak)[\W_]?scaling$", r"\1", regex=True)
    others = others.apply(_one_case) if len(others.columns) else others
    runs["scaling"] = _stated_scalings(runs, others, path)
    names = _section_names(runs)
    if names.groupby(runs["scaling"]).nunique().max() > 1:
        others = others.assign(**{"section" + "_" * ("section" in others): names})
    numbers = others.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    values = pd.DataFrame(
        {name: (others if _is_text(others[name]) else numbers)[name] for name in others}, runs.index
    )
    options = pd.Series("{}", runs.index)
    for _, study in runs.groupby("scaling"):
        if settings := _settings(study, values.loc[study.index], path):
            chosen = values.loc[study.index, settings].astype(object)
            records = chosen.where(chosen.notna(), None).to_dict("records")
            options[study.index] = list(map(to_json, records))
    runs = runs.assign(options=options, px=runs["devices"], py=1)
    answer = columns.get("scaling") if columns.get("scaling") in _SCALINGS else None
    curves = runs.groupby([name for name in ("scaling", "options", *LABELS) if name in runs])
    sized = pd.concat(_with_sizes(each, values, runs, path, answer) for _, each in curves)
    kept = sized.sort_index().drop(columns=["section", "measure", "size"])
    return kept.join(values.rename(columns=_own_name))


def _one_case(cells: pd.Series) -> pd.Series:
    return cells.groupby(cells.str.casefold()).transform("first")


def _is_text(cells: pd.Series) -> bool:
    """A number with a decimal comma or a unit is no text, and nor is a missing one."""
    has_words = cells.str.contains(r"^[^\d.,+-]|\dx\d")
    return bool((has_words & ~cells.str.lower().isin(["nan", "n/a", "na"])).any())


def _own_name(header: str) -> str:
    is_taken = header in (*COLUMNS, "series", "source", "rank", "pdims") or is_spread(header)
    return f"own.{header}" if is_taken else header


def _mentioned(texts: Iterable[str]) -> set[str]:
    found = re.findall(r"\b(strong|weak)(?:\b|scal)", " ".join(words_of(" ".join(texts))))
    return set(found)


def _stated(text: str, is_a_name: bool = False) -> str:
    """Return the scaling that a text plainly names. In `weak_lensing`, weak is only a hint."""
    words, found = words_of(text), _mentioned([text])
    plain = r"(strong|weak) ?scal|^(strong|weak)$" + r"|(strong|weak)( \d|$)" * is_a_name
    is_plain = len(words) <= _MOST_WORDS_OF_A_TITLE and re.search(plain, " ".join(words))
    return found.pop() if is_plain and len(found) == 1 else ""


def _stated_scalings(runs: pd.DataFrame, others: pd.DataFrame, path: Path) -> pd.Series:
    """Go by a column, or else by the nearest of the header, the headings and the path."""
    folders = Path(os.path.relpath(path)).parent.parts[::-1]
    by_path = [_stated(name, is_a_name=True) for name in (path.stem, *folders)]
    places = list(zip(runs["measure"], runs["section"], strict=True))
    by_place = {
        (header, section): next(
            filter(None, [*map(_stated, [header, *section.titles[::-1]]), *by_path]), ""
        )
        for header, section in set(places)
    }
    stated = pd.Series([by_place[place] for place in places], runs.index, dtype="str")
    if "scaling" in runs:
        named = runs["scaling"].fillna("").map(lambda text: "".join(_mentioned([text])))
        return named.where(named.isin(_SCALINGS), stated)
    for name in others:
        named = others[name].map({text: _stated(text) for text in others[name].unique()})
        if named.any() and (named != "").equals(others[name] != ""):
            return named.where(named != "", stated)
    return stated


def _section_names(runs: pd.DataFrame) -> pd.Series:
    """Name each run by the headings above it, and by what it measures, whatever the unit."""
    names = pd.Series("", runs.index)
    name, counts = "", set[int]()
    for section, rows in runs.groupby("section", sort=False):
        # A remark between rows begins nothing new, unless the counts begin again.
        if section.has_header or not counts or counts & set(rows["devices"]):
            name, counts = ", ".join(section.titles), set()
        counts |= set(rows["devices"])
        names[rows.index] = name
    # What all the sections stand under tells none of them apart.
    shared = os.path.commonprefix([each.split(", ") for each in names.unique()])  # noqa: RUF071
    names = names.map(lambda each: ", ".join(each.split(", ")[len(shared) :]))
    unnamed = {*PERIODS, "time"}
    measures = runs["measure"].map(
        lambda text: " ".join(w for w in words_of(text) if w not in unnamed)
    )
    return (names + " " + measures).str.strip() if measures.nunique() > 1 else names


def _settings(runs: pd.DataFrame, values: pd.DataFrame, path: Path) -> list[str]:
    """Return the columns that keep curves apart: the fewest that leave only repeats together."""
    counts = runs["devices"]
    point = [runs[name] for name in ("devices", "grid", *LABELS) if name in runs]
    steps = [values[name] for name in values if is_a_step(name)]
    varying = [
        name
        for name in sorted(values, key=lambda name: values[name].nunique(dropna=False))
        if values[name].nunique(dropna=False) > 1 and not (is_a_record(name) or measure_of(name))
    ]

    def recurs(name: str) -> bool:
        # Most rows have a value that is found at another count too, as a setting's is.
        return (counts.groupby(values[name], dropna=False).transform("nunique") > 1).mean() > 0.5

    def differs(name: str, *more: pd.Series) -> bool:
        keys = [*point, *(values[each] for each in settings), *more]
        return values[name].groupby(keys, dropna=False).nunique().max() > 1

    texts = [name for name in varying if values[name].dtype == "str"]
    settings = [name for name in texts if recurs(name) or name.rstrip("_") == "section"]
    # A number that is the same at each step, as a model's clock is, only records that step.
    steps = [step for step in steps if recurs(step.name)]
    for name in varying:
        is_hardware = usual_name(name) in ("threads", "cores") and not _follows(
            values[name], counts
        )
        if name not in texts and recurs(name) and (differs(name, *steps) or is_hardware):
            settings.append(name)
    for name in varying:
        # A column of fractions is most likely one more measurement.
        if (name in texts or (values[name] % 1 == 0).all()) and differs(name, *steps):
            warn(
                f"{path}: rows of one count are taken for repeats, although they differ in {name}: "
                f"--by {_own_name(name)} keeps them apart."
            )
    return settings


def _follows(values: pd.Series, counts: pd.Series) -> bool:
    """Say whether the values grow in proportion to the counts."""
    shares = values / counts
    is_even = shares.notna().all() and 0 < shares.max() <= _TOLERANCE * shares.min()
    return bool(is_even and counts.max() > _TOLERANCE**2 * counts.min())


def _with_sizes(
    curve: pd.DataFrame, values: pd.DataFrame, runs: pd.DataFrame, path: Path, answer: str | None
) -> pd.DataFrame:
    """Settle the scaling of one series, and give its rows their grids."""
    counts, grids, stated = curve["devices"], curve["grid"], curve["scaling"].iloc[0]
    volumes = grids.map(math.prod).astype(float)
    scaling = stated or answer or "weak" * _follows(volumes, counts)
    for unit, power in SIZES_IN.items() if scaling != "strong" else ():
        if set(map(len, grids)) == {1} and _follows(volumes**power, counts):
            size = curve["size"].iloc[0]
            raise InputError(
                f"{path} has sizes under {size} that grow as the side of a {unit} would in weak "
                f"scaling: add {flag('grid', f'{size}:{unit}')} if they are that, "
                f"or {flag('scaling', 'strong')} if each is a problem of its own."
            )
    if not scaling:
        _require_no_hint(curve, values, runs, path)
    # A size that is found at every count is one device's. Several may also be whole problems.
    is_everywhere = (counts.groupby(grids).nunique() == counts.nunique()).all()
    is_a_share = scaling == "weak" and is_everywhere and bool(stated or grids.nunique() == 1)
    cells = []
    for grid, count in zip(grids, counts, strict=True):
        whole = weak_shape(grid, count) if is_a_share else grid
        is_grown = grid and scaling == "weak" and not is_a_share
        cells.append((*padded(whole), "" if is_grown else grid_text(grid) if grid else NO_GRID))
    curve = curve.assign(**pd.DataFrame(cells, curve.index, [*"xyz", "grid"]), scaling=scaling)
    if scaling == "weak" and _follows(volumes, counts) and (volumes / counts).nunique() > 1:
        # Rounded sizes make one curve, whose efficiency counts the points that each run had.
        curve["grid"] = grid_text((round(volumes.iloc[0] / counts.iloc[0]),))
        return curve if "items" in curve else curve.assign(items=volumes, unit="points")
    return curve


def _require_no_hint(
    curve: pd.DataFrame, values: pd.DataFrame, runs: pd.DataFrame, path: Path
) -> None:
    """Take a table for strong scaling only if nothing in it suggests otherwise."""
    hints, remedy = [], f"{flag('scaling', 'weak')} if the work grew in proportion to the count"
    titles = [text for section in set(runs["section"]) for text in section.titles]
    if "weak" in _mentioned([path.stem, *titles, *runs["measure"].unique(), *values]):
        hints.append("has the word weak in its name or its text")
    for name, column in values.loc[curve.index].items():
        if column.dtype == "str" and "weak" in _mentioned(column.unique()):
            hints.append(f"has the word weak under {name}")
            remedy = f"{flag('scaling', name)} if that column says which rows are weak"
        elif column.dtype != "str" and not _HARDWARE.search(squeezed(name)):
            # A rate times the time is the work.
            is_a_rate = measure_of(name) == "rate" and "median_time" in curve
            work = column * curve["median_time"] if is_a_rate else column
            is_a_result = is_a_record(name) or measure_of(name)
            if (is_a_rate or not is_a_result) and _follows(work, curve["devices"]):
                hints.append(f"suggests by {name} that the work grows with the count")
    if not hints and "items" not in curve and _never_gets_faster(runs[runs["scaling"] == ""]):
        hints.append("has times that never fall as the count grows")
        remedy = ", ".join([remedy, *_other_readings(curve, values.loc[curve.index])])
    if hints:
        raise InputError(
            f"{path} {hints[0]}, but does not state its scaling: add {remedy}, "
            f"or {flag('scaling', 'strong')} if the work stayed the same."
        )


def _never_gets_faster(runs: pd.DataFrame) -> bool:
    if "median_time" not in runs:
        return False
    keys = [name for name in ("options", "grid", *LABELS) if name in runs]
    times = runs.groupby([*keys, "devices"])["median_time"].median().dropna().groupby(level=keys)
    is_flat = (times.first() < _TOLERANCE * times.min())[times.size() > 1]
    return not is_flat.empty and bool(is_flat.all())


def _other_readings(curve: pd.DataFrame, values: pd.DataFrame) -> list[str]:
    """Return the flags for a table that states its work in a column, or whose times are costs."""
    header, readings = curve["measure"].iloc[0], []
    for name, column in values.items():
        if column.dtype == "str" or column.nunique() < 2 or is_a_record(name):
            continue
        if measure_of(name) == "rate":
            readings.append(f"{flag('rate', name)} to go by that rate")
        elif not measure_of(name) and not _HARDWARE.search(squeezed(name)):
            readings.append(f"{flag('items', name)} if the work is in proportion to that")
    if measure_of(header) != "cost":
        readings.append(f"{flag('cost', header)} if that is summed over the count")
    return readings
