"""The figure that compares the process grids of each device count."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._figures import style
from analysis._figures.panels import Pens, draw_points, point_guides
from analysis._figures.style import GUIDE, Pen
from analysis._tables.names import common_name


def with_a_choice(table: pd.DataFrame) -> pd.DataFrame:
    """The points that were measured with several pdims."""
    return table[table.groupby("point")["place"].transform("max") > 0]


def draw_pdims(table: pd.DataFrame) -> Figure:
    """Each pdims' time over that of the fastest, in a panel for each size."""
    pens = {label: Pen.numbered(index) for index, label in enumerate(table["label"].unique())}
    parts = [part for _, part in table.sort_values("extent", kind="stable").groupby("panel", sort=False)]
    width = max(3.6, 1 + 0.2 * max(part["pdims"].nunique() for part in parts))
    with style.styled():
        figure, axes = style.panel_grid(len(parts), (width, 2.6), across=max(1, int(11 // width)))
        for ax, part in zip(axes, parts, strict=True):
            _draw_panel(ax, part, pens)
        style.title(figure, f"Process grids: {common_name(table)}".removesuffix(": "))
        style.legend_below(figure, [pen.handle(label) for label, pen in pens.items() if label] + point_guides(table))
        figure.draw_without_rendering()
    return figure


def _draw_panel(ax: Axes, table: pd.DataFrame, pens: Pens) -> None:
    best = table["time"] / (1 + table["slowdown"])
    table = table.assign(**{name: table[name] / best for name in ("time", "time_low", "time_high")})
    slots = table.drop_duplicates("pdims").sort_values(["devices", "px"])
    position = {pdims: index for index, pdims in enumerate(slots["pdims"])}
    for index, (label, pen) in enumerate(pens.items()):
        shift = 0.5 * ((index + 0.5) / len(pens) - 0.5)
        for _, points in table[table["label"] == label].sort_values("px").groupby("devices"):
            draw_points(ax, points["pdims"].map(position) + shift, points, "time", pen)
    for edge in np.flatnonzero(np.diff(slots["devices"])):
        ax.axvline(edge + 0.5, color=GUIDE, linewidth=0.6)
    ax.set_xticks(range(len(slots)), list(position), rotation=90 if len(slots) > 7 else 0)
    ax.grid(False, axis="x")
    ax.set(
        xlim=(-0.5, len(slots) - 0.5), xlabel="pdims", ylabel="Time over the fastest's", title=table["panel"].iloc[0]
    )
