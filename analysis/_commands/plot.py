"""jax-hpc-profiler's plots, as requests to our own tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from analysis._commands.labels import labelled
from analysis._commands.selection import listed, size_mask, with_strategy
from analysis._figures.scaling import Look, metric_label
from analysis._rows import SIZES, InputError
from analysis._tables.doubts import flagged, has_inflated_mean
from analysis._tables.points import METRICS, default_metric, group_ids
from analysis._tables.scaling import curves
from analysis._text import SIZE_UNITS, TIME_UNITS, aligned, counted, number
from analysis._warn import some, warn

# jax-hpc-profiler's KB is 1024 bytes. The axis says KiB, so that a reader need not know that.
_SIZE_NAMES = {"bytes": "B"} | {
    spelling.lower(): unit for unit in SIZE_UNITS for spelling in (unit, unit.replace("i", ""))
}


@dataclass(frozen=True)
class Request:
    view: str
    columns: Any = None
    strategy: Any = None
    memory_units: str | None = None
    time_units: str = "ms"
    template: str | None = None
    cube_ticks: bool = True
    cube_titles: bool = True
    # The rows are pairs of a device count and a size, which make one curve.
    paired: bool = False


def memory_unit(name: str) -> str:
    if name.lower() not in _SIZE_NAMES:
        raise InputError(f"unknown memory unit '{name}': choose from bytes, KB, MB, GB, TB, or KiB to TiB.")
    return _SIZE_NAMES[name.lower()]


def time_unit(name: str) -> str:
    if (unit := name.replace("u", "µ")) not in TIME_UNITS:
        raise InputError(f"unknown time unit '{name}': choose from {', '.join(TIME_UNITS)}.")
    return unit


def in_pairs(runs: pd.DataFrame, gpus: Sequence[Any], sizes: Sequence[Any]) -> pd.DataFrame:
    if len(gpus) != len(sizes):
        raise InputError(
            f"weak scaling pairs each device count with a size, and there are {len(gpus)} and {len(sizes)}."
        )
    pairs = {
        f"{n} devices at {size}": (runs["devices"] == int(n)) & size_mask(runs, size, True)
        for n, size in zip(gpus, sizes, strict=True)
    }
    absent = [name for name, rows in pairs.items() if not rows.any()]
    if len(absent) == len(pairs):
        raise InputError(f"there is no row of {some(absent)}; `python -m analysis probe` lists what there is.")
    if absent:
        warn(f"there is no row of {some(absent)}.")
    return runs[sum(pairs.values()) > 0]


def table_for(runs: pd.DataFrame, request: Request, look: Look) -> tuple[pd.DataFrame, Look]:
    """The points to draw, in the asked unit, and the look that suits them."""
    runs = with_strategy(runs, request.strategy)
    columns = list(dict.fromkeys(name.replace("std_div", "std_time") for name in listed(request.columns)))
    columns = columns or [default_metric(runs)]
    for name in set(columns) - {*METRICS, *SIZES}:
        raise InputError(f"cannot plot '{name}': choose from {', '.join([*METRICS, *SIZES])}.")
    memory = set(columns) <= set(SIZES)
    if not memory and set(columns) & set(SIZES):
        raise InputError("times and sizes cannot share an axis: plot them one after the other.")
    unit = memory_unit(request.memory_units or "GB") if memory else time_unit(request.time_units)
    if "mean_time" in columns and (inflated := has_inflated_mean(runs)).any():
        warn(f"a slow sample has inflated mean_time in {counted(int(inflated.sum()), 'row')}: min_time is sound.")
        runs = flagged(runs, inflated, "inflated_mean")

    metric = " or ".join(columns)
    scale = (SIZE_UNITS if memory else TIME_UNITS)[unit]
    values = pd.concat(runs.assign(**{metric: runs[name] / scale}, column=name) for name in columns)
    if memory:
        # Flags are about times.
        values = values.assign(warnings="")
    table = _named(curves(values, request.view, metric, ["decomposition", "column"]), request)
    y_label = metric_label(columns[0] if len(columns) == 1 else "memory" if memory else "time", unit)
    # Efficiency means nothing for these.
    plain = memory or bool({"std_time", "jit_time"} & set(columns))
    has_second = unit == "ms" if request.view == "size" else "ideal" in table
    second = has_second and not plain and look.size is None and not look.flipped
    return table, replace(look, subject="Memory" if memory else "Time", y_label=y_label, second_panel=second)


def _named(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    if request.paired and table["extent"].nunique() > 1:
        warn("the grid points per device are not constant, so this is no weak scaling and has no efficiency.")
        table = table.assign(panel="unequal work per device", curve=group_ids(table, table.attrs["keys"]), extent=0)
        table = table.drop(columns="ideal").sort_values(["curve", "devices"], ignore_index=True)
    elif not request.cube_titles and request.view != "size":
        unit = " points per device" if request.view == "weak" else " points"
        plain = table["extent"].map("{:,.0f}".format) + unit
        # Two shapes of one volume keep the names that tell them apart.
        table = table.assign(panel=plain.where(table.groupby(plain)["panel"].transform("nunique") == 1, table["panel"]))
    if not request.cube_ticks:
        table = table.assign(shape=table["volume"].map("{:.0f}".format))
    return labelled(table, request.template) if request.template else table


def decompositions(table: pd.DataFrame) -> str:
    """The winning pdims of each point, and those that cannot be told from it."""
    lines = [["curve", "grid", "devices", "value", "pdims", "other pdims"]]
    for row in table.to_dict("records"):
        lines.append(
            [row["label"], row["shape"], str(row["devices"]), number(row["time"]), row["pdims"], row["others"]]
        )
    return aligned([line if table["label"].any() else line[1:] for line in lines])
