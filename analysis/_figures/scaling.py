"""The scaling figures: which panels there are, and where they go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._figures import panels, style
from analysis._figures.annotate import annotate
from analysis._figures.style import COLOURS, Pen
from analysis._tables.names import common_name
from analysis._tables.points import time_metric
from analysis._tables.scaling import curves
from analysis._warn import warn

_TITLES = {"strong": "Strong scaling", "weak": "Weak scaling", "size": "{} against size"}
# More points than this in a panel leave no room for their labels.
_CROWDED = 48


@dataclass(frozen=True)
class Look:
    subject: str = "Time"
    y_label: str | None = None
    x_label: str | None = None
    title: str | None = None
    size: tuple[float, float] | None = None
    ideal: bool = True
    pdims: bool = True
    second_panel: bool = True
    dark: bool = False
    x_scale: str = "log2"
    flipped: bool = False


def plot_strong(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Time and efficiency against devices, for each whole grid.

    `metric` and `by` are as in `scaling_table`. With `ax`, the times alone are drawn into it.
    """
    return _plot(runs, "strong", metric, by, ax)


def plot_weak(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """As `plot_strong`, for each grid per device."""
    return _plot(runs, "weak", metric, by, ax)


def plot_size(
    runs: pd.DataFrame, *, metric: str | None = None, by: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Time, and time per grid point, against the grid, for each device count. Arguments as in `plot_strong`."""
    return _plot(runs, "size", metric, by, ax)


def _plot(runs: pd.DataFrame, view: str, metric: str | None, by: str | Sequence[str] | None, ax: Axes | None) -> Figure:
    table = curves(runs, view, time_metric(runs, metric), by)
    if len(table) > 1 and table["curve"].is_unique:
        warn(f"no two points share a {view} curve, so each is its own baseline: run +sweep={view}.")
    return draw(table, ax=ax)


def metric_label(metric: str, unit: str = "ms") -> str:
    words = {"min": "minimum", "max": "maximum", "jit": "JIT", "std": "standard deviation of", "comm": "collective"}
    label = " ".join(words.get(word, word) for word in metric.split("_"))
    return f"{label[0].upper()}{label[1:]} ({unit})"


def draw(table: pd.DataFrame, look: Look | None = None, ax: Axes | None = None) -> Figure:
    """A few curves share one pair of panels. Many get a pair for each size."""
    look = look or Look()
    table = table.copy()
    table.attrs["x_scale"] = look.x_scale
    heading = f"{_TITLES[table.attrs['view']].format(look.subject)}: {common_name(table)}".removesuffix(": ")
    if table["panel"].nunique() == 1:
        heading += f"{',' if ':' in heading else ':'} {table['panel'].iloc[0]}"
    elif ax is not None or table["curve"].nunique() <= len(COLOURS) or table["label"].nunique() == 1:
        labels = (table["label"] + ", " + table["panel"]).str.removeprefix(", ")
        table = table.assign(label=labels, panel="")
    # Axes that have curves already go on with the next colours.
    first = len(ax.get_legend().get_texts()) if ax is not None and ax.get_legend() else 0  # type: ignore[union-attr]
    pens = {label: Pen.numbered(index) for index, label in enumerate(table["label"].unique(), first)}
    handles = [pen.handle(label) for label, pen in pens.items() if label]
    handles += panels.guides(table, look.ideal, look.pdims)

    with style.styled(look.dark):
        if ax is not None:
            return _draw_into(ax, table, pens, look, handles)
        crowded = look.pdims and table.groupby("panel").size().max() > _CROWDED
        # A strip of pdims needs devices along a logarithmic x axis.
        beside_points = look.flipped or look.x_scale == "linear"
        for strips in (False,) if beside_points else (True,) if crowded else (False, True):
            figure, placed = _lay_out(table, pens, look, strips)
            style.title(figure, heading if look.title is None else look.title)
            style.legend_below(figure, handles, grow=look.size is None)
            # Drawing once also creates the ticks while the style still holds.
            figure.draw_without_rendering()
            if strips or not look.pdims:
                break
            reach = 4 if beside_points else 1
            clear = [annotate(ax, panels.pdims_notes(part, pens, look.flipped), reach) for ax, part in placed]
            if beside_points or all(clear):
                break
            plt.close(figure)
    return figure


def _draw_times(ax: Axes, table: pd.DataFrame, pens: panels.Pens, look: Look) -> None:
    drawer = panels.draw_flipped if look.flipped else panels.draw_times
    drawer(ax, table, pens, look.y_label or metric_label(table["metric"].iloc[0]), look.ideal)
    if look.x_label is not None:
        ax.set_xlabel(style.plain(look.x_label))


def _draw_into(ax: Axes, table: pd.DataFrame, pens: panels.Pens, look: Look, handles: list) -> Figure:
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    _draw_times(ax, table, pens, look)
    earlier = ax.get_legend()
    kept = [handle for handle in earlier.legend_handles if handle] if earlier else []
    style.legend_beside(ax, list({handle.get_label(): handle for handle in [*kept, *handles]}.values()))
    if look.pdims:
        figure.draw_without_rendering()
        annotate(ax, panels.pdims_notes(table, pens), reach=4)
    return figure


def _lay_out(
    table: pd.DataFrame, pens: panels.Pens, look: Look, strips: bool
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

    placed = []
    second = panels.draw_time_per_point if table.attrs["view"] == "size" else panels.draw_efficiency
    for index, part in enumerate(parts):
        block, column = divmod(index, across)
        axes = {name: figure.add_subplot(grid[block * len(heights) + row, column]) for row, name in enumerate(heights)}
        _draw_times(axes["time"], part, pens, look)
        if len(parts) > 1:
            axes["time"].set_title(part["panel"].iloc[0], fontweight="bold")
        if strips:
            panels.draw_pdims_strip(axes["strip"], part, pens, axes["time"])
        if look.second_panel:
            second(figure.add_subplot(grid[0, 1]) if beside else axes["second"], part, pens)
        if "second" in axes:
            axes["time"].set_xlabel("")
        placed.append((axes["time"], part))
    return figure, placed
