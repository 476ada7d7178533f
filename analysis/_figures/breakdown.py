"""Where a call's time goes, against the device count."""

import math

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from analysis._figures import style
from analysis._tables.findings import PARTS, curve_name, shares
from analysis._text import number

_LOOKS = dict(
    zip(PARTS, ((style.COLOURS[0], ""), (style.COLOURS[1], ""), (style.COLOURS[3], "////"), ("0.75", "")), strict=True)
)


_MARKS = ("‡ flagged", "† traced and timed calls differ in length")


def _marks(points: pd.DataFrame) -> list[str]:
    unlike = shares(points).isna().any(axis=1)
    return ["‡" * bool(flags) + "†" * bool(other) for flags, other in zip(points["warnings"], unlike, strict=True)]


def traced(table: pd.DataFrame) -> pd.DataFrame:
    return table[shares(table, math.inf).notna().all(axis=1)]


def draw_breakdown(table: pd.DataFrame) -> Figure:
    curves = [curve for _, curve in table.groupby("curve")]
    with style.styled():
        figure, axes = style.panel_grid(len(curves), (3.7, 2.8), across=3)
        for ax, curve in zip(axes, curves, strict=True):
            places, bottom = range(len(curve)), 0
            for part, share in shares(curve, math.inf).items():
                colour, hatch = _LOOKS[str(part)]
                ax.bar(places, share, 0.7, bottom, color=colour, hatch=hatch, edgecolor="white", linewidth=0.4)
                bottom = bottom + share.to_numpy()
            for place, time, marks in zip(places, curve["time"], _marks(curve), strict=True):
                ax.text(place, 1.015, number(time, 3) + marks, ha="center", va="bottom", fontsize=6.5)
            ax.set_xticks(places, curve["devices"].astype(str))
            ax.set(xlim=(-0.7, len(curve) - 0.3), ylim=(0, 1.1), xlabel="Devices", ylabel="Share of the call")
            ax.set_title(style.plain(style.wrapped(curve_name(curve), 42)))
            ax.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
            ax.grid(False, axis="x")
        style.title(figure, f"Where the time goes in {table.attrs['view']} scaling")
        handles: list = [
            Patch(facecolor=colour, hatch=hatch, edgecolor="white", label=PARTS[part])
            for part, (colour, hatch) in _LOOKS.items()
        ]
        handles.append(style.guide("above each bar: ms", linestyle=""))
        handles += [style.guide(text, linestyle="") for text in _MARKS if text[0] in "".join(_marks(table))]
        style.legend_below(figure, handles)
        figure.draw_without_rendering()
    return figure
