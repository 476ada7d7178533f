"""The roofline figure: a panel for each hardware, precision and device count."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._figures import style
from analysis._figures.annotate import Note, annotate
from analysis._figures.panels import draw_points, point_guides
from analysis._figures.style import Pen
from analysis._rows import InputError
from analysis._tables.roofline import Peaks, panel_names, roofline
from analysis._text import number

_ROOF = "0.25"
# More labels than this cannot be read, and the legend names the kernels instead.
_MOST_LABELS = 30


def plot_roofline(
    runs: pd.DataFrame,
    *,
    peaks: Peaks = None,
    device: str | None = None,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """GFLOP/s against intensity, under the roofs. `ax` takes a single panel.

    `peaks` is a CSV file of one device's peaks, or a sweep that measured them. `device` names the
    hardware of rows that do not say it, or say it too vaguely.
    """
    return draw_roofline(roofline(runs, peaks, device, metric), ax)


def draw_roofline(table: pd.DataFrame, ax: Axes | None = None) -> Figure:
    table = table.assign(panel=panel_names(table))
    parts = [part for _, part in table.groupby("panel", sort=False) if (part["intensity"] > 0).any()]
    if not parts:
        raise InputError("no point has both flops and bytes, so none has a place in the figure.")
    if ax is not None and len(parts) > 1:
        raise InputError(f"these rows need {len(parts)} panels: give `ax` one hardware, precision and device count.")
    pens = {name: Pen.numbered(index) for index, name in enumerate(table["function"][table["intensity"] > 0].unique())}
    crowded = max(map(len, parts)) > _MOST_LABELS
    handles = [pen.handle(name) for name, pen in pens.items() if crowded] + point_guides(table.drop(columns="time_low"))
    with style.styled():
        figure, axes = (
            (ax.figure.figure, [ax]) if ax is not None else style.panel_grid(len(parts), (5.2, 4.2), across=2)
        )
        assert isinstance(figure, Figure)
        for each, part in zip(axes, parts, strict=True):
            _draw_panel(each, part, pens)
        if ax is None:
            style.legend_below(figure, handles)
        else:
            style.legend_beside(ax, handles)
        figure.draw_without_rendering()
        for each, part in zip(axes, parts, strict=True):
            placed = part[part["intensity"] > 0]
            notes = [
                Note(row["intensity"], row["gflops"], row["name"], pens[row["function"]].colour)
                for row in placed.to_dict("records")
            ]
            annotate(each, notes if len(notes) <= _MOST_LABELS else [], reach=7)
    return figure


def _draw_panel(ax: Axes, table: pd.DataFrame, pens: dict[str, Pen]) -> None:
    placed = table[table["intensity"] > 0]
    bandwidth = table["peak_gbps"].max()
    ceilings = (
        table.dropna(subset="peak_gflops").drop_duplicates("peak_gflops").sort_values("peak_gflops", ascending=False)
    )
    ridges = (ceilings["peak_gflops"] / bandwidth).dropna()
    left, right = min([placed["intensity"].min(), *ridges]) / 4, max([placed["intensity"].max(), *ridges]) * 4
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylabel="GFLOP/s")
    ax.set_title(style.plain(style.wrapped(table["panel"].iloc[0], 55)), fontweight="bold")
    for name, rows in placed.groupby("function"):
        draw_points(ax, rows["intensity"], rows, "gflops", pens[str(name)], joined=False)

    handles = []
    if bandwidth > 0:
        end = ridges.max() if len(ridges) else right
        ax.plot([left, end], [left * bandwidth, end * bandwidth], color=_ROOF, linewidth=1.4)
        origin = table["bandwidth_roof"][table["peak_gbps"].idxmax()]
        handles.append(style.guide(f"{number(bandwidth, 3)} GB/s, {origin}", color=_ROOF, linewidth=1.4))
    for row, dashes in zip(ceilings.to_dict("records"), ("-", "--", "-.", ":"), strict=False):
        peak = row["peak_gflops"]
        ax.plot(
            [peak / bandwidth if bandwidth > 0 else left, right],
            [peak, peak],
            color=_ROOF,
            linewidth=1.4,
            linestyle=dashes,
        )
        unit = f" ({row['matmul_precision']} matmul)" if len(ceilings) > 1 and row["matmul_precision"] else ""
        handles.append(
            style.guide(
                f"{number(peak, 3)} GFLOP/s{unit}, {row['flops_roof']}", color=_ROOF, linewidth=1.4, linestyle=dashes
            )
        )
    if len(ridges):
        ax.axvline(ridges.iloc[0], color=style.GUIDE, linestyle=":", linewidth=0.9)
        handles.append(style.guide(f"ridge at {number(ridges.iloc[0], 3)} FLOP/byte", linestyle=":"))
    missing = [kind for kind, known in (("bandwidth", bandwidth > 0), ("compute", len(ceilings))) if not known]
    remarks = [f"no {' or '.join(missing)} roof is known"] if missing else []
    for row in table[~(table["intensity"] > 0)].head(3).to_dict("records"):
        remarks.append(f"{row['name']} is not drawn: {_why_not_drawn(row)}")
    handles += [style.guide(style.plain(remark), linestyle="") for remark in remarks]

    # The legend gets a band of its own under the data.
    low, high = placed["gflops"].min(), np.nanmax([placed["gflops"].max(), *ceilings["peak_gflops"]]) * 2.5
    low = low / 2
    ax.set_ylim(low / (high / low) ** (0.062 * len(handles) + 0.03), high)
    ax.add_artist(ax.legend(handles=handles, loc="lower right", fontsize=7, framealpha=0.95))
    whose = {"kernel": "the kernels' counts", "compiler": "the compiler's counts"}
    kinds = placed["counts"].unique()
    others = ", ".join(placed["function"][placed["counts"] != "kernel"].unique())
    counts = (
        whose.get(kinds[0], kinds[0]) if len(kinds) == 1 else f"the kernels' counts, and the compiler's for {others}"
    )
    ax.set_xlabel(style.plain(style.wrapped(f"Intensity (FLOP/byte), by {counts}", 70)))
    style.plain_log_ticks(ax.xaxis)
    style.plain_log_ticks(ax.yaxis)


def _why_not_drawn(row: dict) -> str:
    if row["gflops"] != 0:
        return "a count is unknown or 0"
    return "no flops" + (f", {row['bandwidth_fraction']:.0%} of the bandwidth" if row["bandwidth_fraction"] > 0 else "")
