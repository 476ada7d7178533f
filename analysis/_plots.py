"""The scaling figures: which panels there are, and where they go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import _panels, _style
from analysis._annotate import annotate
from analysis._names import common_name
from analysis._points import time_metric
from analysis._scaling import curves
from analysis._style import COLOURS, Pen

_TITLES = {"strong": "Strong scaling", "weak": "Weak scaling", "size": "Time against size"}
# More points than this in a panel leave no room for their labels.
_CROWDED = 48


@dataclass(frozen=True)
class Look:
    y_label: str | None = None
    x_label: str | None = None
    title: str | None = None
    size: tuple[float, float] | None = None
    ideal: bool = True
    pdims: bool = True
    second_panel: bool = True
    dark: bool = False


def plot_strong(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Time and efficiency against devices, for each whole grid.

    `metric` and `by` are as in `scaling_table`. With `ax`, the times alone are drawn into it.
    """
    return draw(curves(runs, "strong", time_metric(runs, metric), by), ax=ax)


def plot_weak(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """As `plot_strong`, for each grid per device."""
    return draw(curves(runs, "weak", time_metric(runs, metric), by), ax=ax)


def plot_size(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Time, and time per grid point, against the grid, for each device count. Arguments as in `plot_strong`."""
    return draw(curves(runs, "size", time_metric(runs, metric), by), ax=ax)


def metric_label(metric: str, unit: str = "ms") -> str:
    words = {"min": "minimum", "max": "maximum", "jit": "JIT", "std": "standard deviation of", "comm": "collective"}
    label = " ".join(words.get(word, word) for word in metric.split("_"))
    return f"{label[0].upper()}{label[1:]} ({unit})"


def draw(table: pd.DataFrame, look: Look | None = None, ax: Axes | None = None) -> Figure:
    """A few curves share one pair of panels. Many get a pair for each size."""
    look = look or Look()
    heading = f"{_TITLES[table.attrs['view']]}: {common_name(table)}".removesuffix(": ")
    if table["panel"].nunique() == 1:
        heading += f"{',' if ':' in heading else ':'} {table['panel'].iloc[0]}"
    elif ax is not None or table["curve"].nunique() <= len(COLOURS) or table["label"].nunique() == 1:
        labels = (table["label"] + ", " + table["panel"]).str.removeprefix(", ")
        table = table.assign(label=labels, panel="")
    pens = {label: Pen.numbered(index) for index, label in enumerate(table["label"].unique())}
    handles = [pen.handle(label) for label, pen in pens.items() if label]
    handles += _panels.guides(table, look.ideal, look.pdims)

    with _style.styled(look.dark):
        if ax is not None:
            return _draw_into(ax, table, pens, look, handles)
        crowded = look.pdims and table.groupby("panel").size().max() > _CROWDED
        for strips in (True,) if crowded else (False, True):
            figure, panels = _lay_out(table, pens, look, strips)
            _style.title(figure, heading if look.title is None else look.title)
            _style.legend_below(figure, handles, grow=look.size is None)
            # Drawing once also creates the ticks while the style still holds.
            figure.draw_without_rendering()
            if strips or not look.pdims or all(annotate(ax, _panels.pdims_notes(part, pens)) for ax, part in panels):
                break
            plt.close(figure)
    return figure


def _draw_times(ax: Axes, table: pd.DataFrame, pens: _panels.Pens, look: Look) -> None:
    _panels.draw_times(ax, table, pens, look.y_label or metric_label(table["metric"].iloc[0]), look.ideal)
    if look.x_label is not None:
        ax.set_xlabel(_style.plain(look.x_label))


def _draw_into(ax: Axes, table: pd.DataFrame, pens: _panels.Pens, look: Look, handles: list) -> Figure:
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    _draw_times(ax, table, pens, look)
    _style.legend_beside(ax, handles)
    if look.pdims:
        figure.draw_without_rendering()
        annotate(ax, _panels.pdims_notes(table, pens), reach=4)
    return figure


def _lay_out(
    table: pd.DataFrame, pens: _panels.Pens, look: Look, strips: bool
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """The figure, and each time panel with its rows."""
    parts = [part for _, part in table.sort_values("extent", kind="stable").groupby("panel", sort=False)]
    parts = [part.sort_index() for part in parts]
    heights = {"time": 2.9}
    if strips:
        heights["strip"] = 0.1 + 0.125 * max(part["curve"].nunique() for part in parts)
    beside = look.second_panel and len(parts) == 1
    if look.second_panel and not beside:
        heights["second"] = 1.9
    across = 2 if beside or len(parts) == 4 else min(3, len(parts))
    down = math.ceil(len(parts) / across)
    size = look.size or (max(5.5, (4.1 if strips else 3.7) * across), 0.3 + down * sum(heights.values()))
    figure = plt.figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(down * len(heights), across, height_ratios=list(heights.values()) * down)

    panels = []
    second = _panels.draw_time_per_point if table.attrs["view"] == "size" else _panels.draw_efficiency
    for index, part in enumerate(parts):
        block, column = divmod(index, across)
        axes = {name: figure.add_subplot(grid[block * len(heights) + row, column]) for row, name in enumerate(heights)}
        _draw_times(axes["time"], part, pens, look)
        if len(parts) > 1:
            axes["time"].set_title(part["panel"].iloc[0], fontweight="bold")
        if strips:
            _panels.draw_pdims_strip(axes["strip"], part, pens, axes["time"])
        if look.second_panel:
            second(figure.add_subplot(grid[0, 1]) if beside else axes["second"], part, pens)
        if "second" in axes:
            axes["time"].set_xlabel("")
        panels.append((axes["time"], part))
    return figure, panels
