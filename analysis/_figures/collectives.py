"""Collectives' time and bus bandwidth against the message's size."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis._figures import style
from analysis._figures.panels import draw_points, point_guides
from analysis._figures.scaling import metric_label
from analysis._figures.style import Pen
from analysis._tables.names import common_name, series_names
from analysis._text import size


def draw_collectives(table: pd.DataFrame) -> Figure:
    """A pair of panels for each backend and device count."""
    pens = {name: Pen.numbered(index) for index, name in enumerate(table["function"].unique())}
    names = series_names(table, [key for key in table.attrs["keys"] if key not in ("function", "target")])
    groups = list(table.groupby(names, sort=False))
    with style.styled():
        figure, axes = style.panel_grid(2 * len(groups), (3.9, 2.9), across=2)
        for (name, part), times, rates in zip(groups, axes[::2], axes[1::2], strict=True):
            for _, curve in part.groupby("curve"):
                first, sizes = curve.iloc[0], curve["message_bytes"]
                pen = pens[first["function"]]
                draw_points(times, sizes, curve, "time", pen, joined=False)
                draw_points(rates, sizes, curve, "busbw_gbps", pen)
                messages = np.geomspace(sizes.min(), sizes.max(), 60)
                traffic = messages * first["bus_bytes"] / first["message_bytes"]
                fitted = np.nansum(
                    [np.full(60, first["latency_us"] / 1e3), traffic / first["fitted_gbps"] / 1e6], axis=0
                )
                times.plot(
                    messages, np.where(fitted > 0, fitted, np.nan), color=pen.colour, linestyle="--", linewidth=0.9
                )
            for ax, label in ((times, metric_label(table["metric"].iloc[0])), (rates, "Bus bandwidth (GB/s)")):
                ax.set(xscale="log", yscale="log", xlabel="Message", ylabel=label, title=style.plain(str(name)))
                style.fixed_ticks(ax.xaxis, {each: size(each) for each in part["message_bytes"]}, 6)
                style.plain_log_ticks(ax.yaxis)
        devices = f", {table['devices'].iloc[0]} devices" if table["devices"].nunique() == 1 else ""
        style.title(figure, f"Collectives: {common_name(table)}{devices}")
        handles = [pen.handle(name) for name, pen in pens.items()]
        style.legend_below(figure, [*handles, style.guide("fit", linestyle="--"), *point_guides(table)])
        figure.draw_without_rendering()
    return figure
