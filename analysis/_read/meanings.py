"""Which column of a plain table is its count, its time and its size, or the question if open."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from analysis._read import headers
from analysis._read.numbers import is_value, without_unit
from analysis.records.errors import InputError
from analysis.records.schema import TIMES

# Our name for a column, and theirs, which may end in a colon and its unit.
ColumnMap = Mapping[str, str]

# These are no columns, but answers for the whole file.
CHOICES = {"scaling": ("strong", "weak"), "decimal": ("point", "comma")}
# How many equal sizes one number of a grid column stands for.
SIZES_IN = {"square": 2, "cube": 3}
_MEASURES = {"time", "rate", "cost", "median_time", "min_time", "mean_time"}
_COUNTS = {*headers.NOUNS, "devices_per_node"}
_MAPPABLE = ("time", "rate", "cost", "items", *headers.USUAL_NAMES, *CHOICES)


@dataclass(frozen=True)
class Meaning:
    """The column of a table that stands for one of ours. `unit` is empty if none was named."""

    header: str
    unit: str = ""


Meanings = dict[str, Meaning]


def flag(ours: str, theirs: str) -> str:
    """Write the flag that names a column or makes a choice, so that a shell passes it on."""
    return f"--map {shlex.quote(f'{ours}={theirs}')}"


def named_columns(columns: ColumnMap) -> dict[str, str]:
    """Check the user's names, and return them without the choices."""
    if unknown := [ours for ours in columns if ours not in (*_MAPPABLE, *TIMES)]:
        choices = f"{', '.join(_MAPPABLE)}, or a time of ours such as compile_time"
        raise InputError(f"--map cannot name '{unknown[0]}': choose from {choices}.")
    return {ours: str(name) for ours, name in columns.items() if name not in CHOICES.get(ours, ())}


def find_mapped(columns: ColumnMap, names: list[str]) -> Meanings:
    """Return those of the user's columns that are among these, by their names or positions."""
    found = {}
    for ours, theirs in named_columns(columns).items():
        name, colon, unit = theirs.rpartition(":")
        name, unit = (name, unit.strip().lower()) if colon and theirs not in names else (theirs, "")
        if unit:
            _require_known_unit(ours, unit)
        alike = [each for each in names if headers.squeezed(each) == headers.squeezed(name)]
        alike = alike or [each for at, each in enumerate(names, 1) if name == str(at)]
        if name in names or len(alike) == 1:
            found[ours] = Meaning(name if name in names else alike[0], unit)
    return found


def _require_known_unit(ours: str, unit: str) -> None:
    if ours == "grid":
        is_known, choices = unit in SIZES_IN, "cube or square"
    elif ours in ("time", "rate", "cost", *TIMES):
        is_known, choices = unit in headers.PERIODS, "ns, us, ms, s, min, h or day"
    else:
        is_known, choices = False, "no unit"
    if not is_known:
        raise InputError(f"--map {ours} takes {choices}, not '{unit}'.")


def choose_meanings(cells: pd.DataFrame, columns: ColumnMap) -> tuple[Meanings, list[str]]:
    """Return what the columns stand for, and a question with its flags for all that is open."""
    meanings = find_mapped(columns, list(cells))
    free = cells.drop(columns=[meaning.header for meaning in meanings.values()])
    found: dict[str, list[str]] = defaultdict(list)
    for header in free:
        has_units = free[header].map(_states_its_unit).mean() > 0.5
        ours = headers.usual_name(header) or headers.measure_of(header)
        found[ours or "time" * bool(has_units)].append(header)
    # The columns that could be anything.
    unknown = [name for name in found.pop("", []) if free[name].map(is_value).mean() > 0.5]
    unknown = [name for name in unknown if not headers.is_a_record(name)]
    for alike in (_COUNTS - {"nodes"}, {"grid", *"xyz"}, _MEASURES, *({name} for name in meanings)):
        for name in alike if alike & meanings.keys() else ():
            found.pop(name, None)
    questions = [*_choose_count(found, meanings, cells, unknown)]
    questions += _choose_measure(found, meanings, cells, unknown)
    # A lone y or z is no grid, and a `size` beside the sizes is their product.
    for name in (*("xyz" if found["x"] else ["grid"]), "function", "precision", "backend"):
        if len(found[name]) > 1:
            questions.append(_which(name, (flag(name, header) for header in found[name])))
        elif found[name]:
            meanings[name] = Meaning(found[name][0])
    return meanings, questions


def _states_its_unit(cell: str) -> bool:
    return bool(without_unit(cell)[1])


def _which(name: str, flags: Iterable[str]) -> str:
    return f"has several columns that may be the {name}: add {' or '.join(flags)}"


def _choose_count(
    found: dict[str, list[str]], meanings: Meanings, cells: pd.DataFrame, unknown: list[str]
) -> Iterator[str]:
    """Count devices or ranks, or else nodes. Threads or cores count if nothing else varies."""

    def candidates(*names: str) -> list[tuple[str, str]]:
        # Columns that agree in every row are one candidate.
        pairs = [(name, header) for name in names for header in found[name]]
        return list({tuple(cells[header]): (name, header) for name, header in pairs[::-1]}.values())

    totals, within = candidates("devices", "ranks"), candidates("threads", "cores")
    groups = [totals, candidates("nodes"), candidates("devices_per_node")]
    within = [(name, header) for name, header in within if cells[header].nunique() > 1]
    if within and not any(cells[header].nunique() > 1 for each in groups for _, header in each):
        groups = [within, candidates("nodes")[:1]]
    elif totals and len(groups[2]) > 1:
        groups.pop()
    for group in groups:
        meanings |= {name: Meaning(header) for name, header in group[:1]}
        if len(group) > 1:
            yield _which("count", (flag(*pair) for pair in group[::-1]))
    if meanings.keys().isdisjoint(headers.NOUNS):
        whole = [name for name in unknown if cells[name].str.fullmatch(r"[1-9]\d*").mean() > 0.5]
        # Counts are mostly multiples of the smallest, as times rarely are.
        steps = {name: _numbers(cells[name]) / _numbers(cells[name]).min() for name in whole}
        whole = [name for name in whole if steps[name].max() > 1] or whole
        whole = [name for name in whole if (steps[name] % 1).max() == 0] or whole
        flags = " or ".join(flag("devices", name) for name in whole)
        remedy = f": add {flags} if that is one" if whole else ", so it is no table of scaling"
        if len(whole) == 1:
            unknown.remove(whole[0])
        yield f"names no count of devices, ranks, nodes, threads or cores{remedy}"
    elif len(totals) == 1 and "nodes" in meanings and "devices_per_node" not in meanings:
        [(name, header)] = totals
        count, nodes = (_numbers(cells[each]) for each in (header, meanings["nodes"].header))
        most = count.groupby(nodes).max()
        if (count < nodes).any() or (len(most) > 1 and most.iloc[-1] <= most.iloc[0]):
            yield (
                f"does not say whether {header} is for one node or for all: add "
                f"{flag('devices_per_node', header)} for one, or {flag(name, header)} for all"
            )


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").reset_index(drop=True)


def _choose_measure(
    found: dict[str, list[str]], meanings: Meanings, cells: pd.DataFrame, unknown: list[str]
) -> Iterator[str]:
    """Take a time, or else a rate, or else a cost."""

    def needs_a_unit(header: str) -> bool:
        stated = headers.unit_in(header) or headers.cost_unit(header)
        return not stated and not any(map(_states_its_unit, cells[header]))

    def flag_for(name: str, header: str) -> str:
        return flag(name, header + ":UNIT" * (name != "rate" and needs_a_unit(header)))

    counts = {*meanings, *(("devices", "ranks") if "devices_per_node" in meanings else ()), ""}
    for name in ("rate", "cost"):
        found[name] = [header for header in found[name] if headers.shared_by(header) in counts]
    name = next((name for name in ("time", "rate", "cost") if found[name]), "")
    if name and name != "cost" and len(found[name]) > 1:
        yield _which(name, (flag_for(name, header) for header in found[name]))
    elif name:
        meanings[name] = Meaning(found[name][0])
    elif meanings.keys().isdisjoint(_MEASURES):
        names = [each for each in unknown if "cost" not in each.lower()]
        header = names[0] if len(names) == 1 else "COLUMN"
        remedy = (
            f": add {flag('time', f'{header}:UNIT')} if that is a time, "
            f"or {flag('rate', header)} if it is the work of a second"
        )
        yield f"names no time and no rate{remedy if names else ''}"
    for name, meaning in meanings.items():
        if name in ("time", "cost", *TIMES) and not meaning.unit and needs_a_unit(meaning.header):
            yield f"does not say the unit of {meaning.header}: add {flag_for(name, meaning.header)}"
