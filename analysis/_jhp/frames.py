"""The DataFrames that jax-hpc-profiler's `clean_up_csv` returns, and the drawing of one."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._jhp.labels import apply_template
from analysis._jhp.layouts import JHP_SIZES
from analysis._jhp.plot import decompositions_text, make_plot
from analysis._jhp.request import Request, memory_unit, time_unit
from analysis._jhp.rows import load_paths
from analysis._jhp.selection import apply_strategy, select
from analysis._points.curve import View
from analysis._points.rows import volumes
from analysis._read.columns import add_missing_columns
from analysis._scaling.figure import Look, draw_scaling
from analysis.records.schema import TIMES, Status, is_spread
from analysis.records.text import SIZE_UNITS, TIME_UNITS


def load_frames(
    request: Request, by_x: bool
) -> tuple[dict[str, pd.DataFrame], list[int], list[int]]:
    """Return the finished rows by file name, their device counts, and their volumes or their x."""
    runs = load_paths(request.csv_files)
    runs = select(runs[runs["status"] == Status.OK], request, by_x)
    runs = apply_strategy(runs, request.pdims_strategy).drop(columns="decomposition")
    of_memory = memory_unit(request.memory_units or "KB")
    of_time = time_unit(request.time_units or "ms")
    runs[list(JHP_SIZES)] /= SIZE_UNITS[of_memory]
    runs[list(TIMES)] /= TIME_UNITS[of_time]
    runs = runs.assign(
        gpus=runs["devices"],
        std_div=runs["std_time"],
        backend=runs["backend"].str.upper(),
        memory_units=of_memory,
        time_units=of_time,
    )
    stems = runs["source"].map(lambda source: Path(source).stem)
    by_name = runs.groupby(runs["series"].where(runs["series"] != "", stems), sort=False)
    frames = {str(name): rows.reset_index(drop=True) for name, rows in by_name}
    sizes = runs["x"] if by_x else volumes(runs)
    return frames, sorted(set(map(int, runs["devices"]))), sorted(set(map(int, sizes)))


def draw_frame(ax: Axes, frame: pd.DataFrame, name: str, x_column: str, request: Request) -> Figure:
    """Draw the request's one column, in whatever unit the frame was made with."""
    if "std_time" not in frame:
        frame = frame.rename(columns={"std_div": "std_time"})
    # These are made again from their JSON columns.
    spread = [column for column in frame if is_spread(str(column))]
    runs = add_missing_columns(frame.drop(columns=spread)).assign(series=name)
    scaling, look = make_plot(runs, _view(runs, x_column), request)
    scaling = apply_template(scaling, request.label_text)
    if request.print_decompositions:
        print(decompositions_text(scaling, look))
    units, label = "memory_units" if scaling.metric.is_size else "time_units", None
    if units in frame:
        label = f"{scaling.metric.column.label} ({frame[units].iloc[0]})"
    return draw_scaling(scaling, Look(unit=look.unit, y_label=label, ideal=False), ax)


def _view(runs: pd.DataFrame, x_column: str) -> View:
    if x_column not in ("gpus", "devices"):
        return "size"
    sizes = volumes(runs)
    grows_with_devices = sizes.nunique() > 1 and (sizes / runs["devices"]).nunique() == 1
    return "weak" if grows_with_devices else "strong"
