"""What is drawn inside one pair of axes: curves against devices or size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from analysis._figures.annotate import Note
from analysis._figures.style import GUIDE, Pen, fixed_ticks, guide, ink, plain_log_ticks
from analysis._tables.doubts import flags_of

Pens = Mapping[str, Pen]

_IDEAL: dict[str, Any] = {"linestyle": (0, (4, 3)), "linewidth": 0.8}
_NODE: dict[str, Any] = {"linestyle": ":", "linewidth": 1.3}


def x_column(table: pd.DataFrame) -> str:
    return "volume" if table.attrs["view"] == "size" else "devices"


def draw_points(ax: Axes, x: Any, points: pd.DataFrame, y: str, pen: Pen, joined: bool = True) -> None:
    """One series, with its intervals if it has `y`_low and `y`_high. Doubtful points are hollow."""
    x, values = np.asarray(x, float), points[y].to_numpy(float)
    if joined:
        ax.plot(x, values, color=pen.colour, linestyle=pen.dashes, linewidth=1.3, zorder=3)
    if f"{y}_low" in points and (known := points[f"{y}_low"].notna().to_numpy()).any():
        bounds = points[f"{y}_low"][known], points[f"{y}_high"][known]
        # An interval from two repeats can span decades. It is clipped, so that it does not flatten the curves.
        limits = ax.dataLim.frozen()
        ax.vlines(x[known], *bounds, color=pen.colour, linewidth=1, alpha=0.75, zorder=2)
        ax.dataLim.set(limits)
        for bound in (np.maximum(bounds[0], values[known] / 1.5), np.minimum(bounds[1], values[known] * 1.5)):
            ax.update_datalim(np.column_stack([x[known], bound]))
    doubtful = (points["warnings"] != "").to_numpy()
    for chosen, face in ((~doubtful, pen.colour), (doubtful, ax.get_facecolor())):
        if chosen.any():
            ax.plot(x[chosen], values[chosen], pen.marker, color=pen.colour, markerfacecolor=face, zorder=4)


def draw_times(ax: Axes, table: pd.DataFrame, pens: Pens, y_label: str, ideal: bool = True) -> None:
    ax.set_yscale("log")
    _draw_curves(ax, table, pens, "time")
    ax.margins(y=0.1)
    low, high = ax.get_ylim()
    if ideal and "ideal" in table:
        for _, curve in table.groupby("curve"):
            colour = pens[curve["label"].iloc[0]].colour
            ax.plot(curve[x_column(table)], curve["ideal"], color=colour, alpha=0.55, zorder=1, **_IDEAL)
        # An ideal line may leave the panel: the measurements need the room.
        low = max(low / 2.5, min(low, table["ideal"].min() / 1.1))
    ax.set_ylim(low, high)
    if high < 1.5 * low:
        ax.set_ylim(np.sqrt(low * high / 1.5), np.sqrt(low * high * 1.5))
    ax.set_ylabel(y_label)
    plain_log_ticks(ax.yaxis)


def draw_efficiency(ax: Axes, table: pd.DataFrame, pens: Pens) -> None:
    _draw_curves(ax, table, pens, "efficiency")
    ax.axhline(1, color=GUIDE, zorder=1, **_IDEAL)
    ax.set_ylim(0, max(1.1, ax.get_ylim()[1]))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    baselines = table["baseline_devices"].unique()
    against = f"{baselines[0]:.0f} device{'s' if baselines[0] > 1 else ''}" if len(baselines) == 1 else "first point"
    ax.set_ylabel(f"Efficiency vs {against}")


def draw_time_per_point(ax: Axes, table: pd.DataFrame, pens: Pens) -> None:
    per_point = {name: table[name] * 1e6 / table["volume"] for name in ("time", "time_low", "time_high")}
    draw_times(ax, table.assign(**per_point), pens, "Time per grid point (ns)", ideal=False)


def draw_flipped(ax: Axes, table: pd.DataFrame, pens: Pens, label: str, ideal: bool) -> None:
    """Time along x, and devices or size along y."""
    along = x_column(table)
    ax.set(xscale="log", xlabel=label, ylabel="Grid" if along == "volume" else "Devices")
    ax.set_yscale("log", base=2)
    for _, curve in table.groupby("curve"):
        pen = pens[curve["label"].iloc[0]]
        draw_points(ax, curve["time"], curve, along, pen)
        ax.hlines(curve[along], curve["time_low"], curve["time_high"], color=pen.colour, linewidth=1, alpha=0.75)
        if ideal and "ideal" in curve:
            ax.plot(curve["ideal"], curve[along], color=pen.colour, alpha=0.55, zorder=1, **_IDEAL)
    for edge in _node_edges(table):
        ax.axhline(edge, color=GUIDE, zorder=1, **_NODE)
    ax.margins(0.12)
    fixed_ticks(ax.yaxis, dict(zip(table[along], _tick_names(table), strict=True)), 10)
    plain_log_ticks(ax.xaxis)


def _set_x_scale(ax: Axes, table: pd.DataFrame) -> None:
    scale = table.attrs.get("x_scale", "log2")
    if scale.startswith("log"):
        ax.set_xscale("log", base=int(scale[3:]))
    else:
        ax.set_xscale(scale)


def _tick_names(table: pd.DataFrame) -> pd.Series:
    return table["shape"] if x_column(table) == "volume" else table["devices"].map("{:.0f}".format)


def _draw_curves(ax: Axes, table: pd.DataFrame, pens: Pens, y: str) -> None:
    x = x_column(table)
    earlier = ax.get_xlim() if ax.lines and ax.get_xscale() == "log" else (np.inf, 0)
    _set_x_scale(ax, table)
    for _, curve in table.groupby("curve"):
        draw_points(ax, curve[x], curve, y, pens[curve["label"].iloc[0]])
    edges = _node_edges(table)
    for edge, label in edges.items():
        ax.axvline(edge, color=GUIDE if len(edges) == 1 else pens[label].colour, zorder=1, **_NODE)
    margin = max(1.2, (table[x].max() / table[x].min()) ** (0.08 if table[x].nunique() > 5 else 0.17))
    if ax.get_xscale() == "linear":
        ax.margins(x=0.08)
    else:
        ax.set_xlim(min(earlier[0], table[x].min() / margin), max(earlier[1], table[x].max() * margin))
    names = _tick_names(table)
    room = 10 if x == "devices" else max(2, 40 // (names.str.len().max() + 1))
    fixed_ticks(ax.xaxis, dict(zip(table[x], names, strict=True)), room)
    ax.set_xlabel("Grid" if x == "volume" else "Devices")


def _node_edges(table: pd.DataFrame) -> dict[float, str]:
    """Where curves go from one node to several, with the series that does so there."""
    edges = {}
    if x_column(table) == "devices":
        for _, curve in table.groupby("curve"):
            inside, outside = curve["devices"][curve["nodes"] == 1], curve["devices"][curve["nodes"] > 1]
            if len(inside) and len(outside) and inside.max() < outside.min():
                edges[float(np.sqrt(inside.max() * outside.min()))] = curve["label"].iloc[0]
    return edges


def pdims_notes(table: pd.DataFrame, pens: Pens, flipped: bool = False) -> list[Note]:
    texts = table["pdims"] + np.where(table["ties"] != "", "*", "")
    places = table[x_column(table)], table["time"]
    columns = *(places[::-1] if flipped else places), texts, table["label"]
    return [Note(x, y, text, pens[label].colour) for x, y, text, label in zip(*columns, strict=True)]


def draw_pdims_strip(ax: Axes, table: pd.DataFrame, pens: Pens, above: Axes) -> None:
    """The winning pdims as a line for each series, under the points that have no room for them."""
    _set_x_scale(ax, table)
    ax.set(xlim=above.get_xlim(), ylim=(table["curve"].nunique() - 0.4, -0.6), yticks=[], ylabel="pdims")
    ax.xaxis.set_visible(False)
    ax.grid(False)
    for line, (_, curve) in enumerate(table.groupby("curve")):
        pen = pens[curve["label"].iloc[0]]
        key = ax.plot(-0.025, line, pen.marker, color=pen.colour, markersize=4, clip_on=False)[0]
        key.set(transform=ax.get_yaxis_transform(), in_layout=False)
        for note in pdims_notes(curve, pens):
            ax.text(note.x, line, note.text, fontsize=6, ha="center", va="center", color=ink(pen.colour, ax))
    ax.yaxis.labelpad = 12


def guides(table: pd.DataFrame, ideal: bool, pdims: bool) -> list[Line2D]:
    """Legend entries for the marks that the figure has."""
    handles = [guide("ideal", **_IDEAL)] if ideal and "ideal" in table else []
    if _node_edges(table):
        handles.append(guide("leaves one node", **_NODE))
    handles += point_guides(table)
    if pdims and (table["ties"] != "").any():
        handles.append(guide("* ties with other pdims", linestyle=""))
    return handles


def point_guides(table: pd.DataFrame) -> list[Line2D]:
    handles = []
    if "time_low" in table and table["time_low"].notna().any():
        handles.append(guide("95% interval", linestyle="", marker="|", markersize=9))
    if flags := flags_of(table["warnings"]):
        doubts = ", ".join(flags) if len(flags) <= 2 else "flagged"
        handles.append(
            guide(doubts.replace("_", " ").replace("$", ""), linestyle="", marker="o", markerfacecolor="none")
        )
    return handles
