"""The figures of `compare` and `predict`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis._figures import style
from analysis._figures.panels import draw_points, point_guides
from analysis._figures.scaling import metric_label
from analysis._figures.style import COLOURS, GUIDE, Pen
from analysis._tables.compare import Comparison

_VERDICTS = {
    "faster": Pen(COLOURS[0], "<", "-"),
    "slower": Pen(COLOURS[3], ">", "-"),
    "same": Pen(COLOURS[2], "o", "-"),
    "unclear": Pen("0.45", "D", "-"),
}
_MOST_LINES, _MOST_PANELS = 60, 12


def draw_comparison(comparison: Comparison) -> Figure:
    table = comparison.table.assign(label=comparison.labels)
    # If they do not all fit, the decided and the largest changes come first.
    interest = np.log(table["ratio"]).abs() + 100 * table["verdict"].isin(["faster", "slower"])
    shown = table.loc[interest.nlargest(_MOST_LINES).index].sort_index().reset_index(drop=True)
    labels = [style.plain(style.wrapped(label, 60)) for label in shown["label"]]
    width = 4.6 + 0.065 * min(60, shown["label"].str.len().max())
    with style.styled():
        figure, [ax] = style.panel_grid(1, (width, 1 + 0.2 * sum(label.count("\n") + 1 for label in labels)))
        limit = 1 + comparison.threshold
        ax.axvspan(1 / limit, limit, color="0.9", zorder=0)
        ax.axvline(1, color=GUIDE, linewidth=0.8)
        handles = []
        for verdict, rows in shown.groupby("verdict"):
            pen = _VERDICTS[str(verdict)]
            ax.hlines(rows.index, rows["ratio_low"], rows["ratio_high"], color=pen.colour, linewidth=1.2)
            draw_points(ax, rows["ratio"], rows.assign(line=rows.index), "line", pen, joined=False)
            handles.append(pen.handle(str(verdict)))
        # An interval from few repeats may span decades. It is cut off at the panel's edge, and marked there.
        low, high = min(1 / limit, shown["ratio"].min()) / 1.1, max(limit, shown["ratio"].max()) * 1.1
        low = max(low / 3, min(low, shown["ratio_low"].min() / 1.05))
        high = min(high * 3, max(high, shown["ratio_high"].max() * 1.05))
        for edge, cut in ((low, shown["ratio_low"] < low), (high, shown["ratio_high"] > high)):
            for line in shown.index[cut]:
                ax.text(edge, line, "//", ha="center", va="center", color="0.2")
        ax.set(xscale="log", xlim=(low, high), ylim=(len(shown) - 0.4, -0.6))
        ax.set_yticks(shown.index, labels)
        ax.set_xlabel(style.plain("Time of {1} over {0}".format(*comparison.sides)))
        style.plain_log_ticks(ax.xaxis)
        some = f" ({len(shown)} of {len(table):,} points)" if len(shown) < len(table) else ""
        style.title(
            figure, f"95% intervals, and the threshold of {comparison.threshold:.1%} in grey{some}".replace(".0%", "%")
        )
        style.legend_below(figure, handles + point_guides(shown))
        figure.draw_without_rendering()
    return figure


def draw_predictions(predicted: pd.DataFrame, points: pd.DataFrame) -> Figure:
    """A panel for each series. Predictions are crosses on dotted lines, in a shaded interval."""
    series = list(predicted.groupby("label", sort=False))[:_MOST_PANELS]
    panels = pd.concat([points[points["label"].isin(predicted["label"])].sort_values("volume"), predicted])[
        "panel"
    ].unique()
    pens = {panel: Pen.numbered(index) for index, panel in enumerate(panels)}
    with style.styled():
        figure, axes = style.panel_grid(len(series), (4.2, 3.2), across=2 if len(series) < 5 else 3)
        for ax, (label, rows) in zip(axes, series, strict=True):
            known = points[points["label"] == label]
            for panel, curve in known.groupby("panel"):
                draw_points(ax, curve["devices"], curve, "time", pens[panel])
            for panel, curve in rows.groupby("panel"):
                colour = pens[panel].colour
                last = known[(known["panel"] == panel) & (known["devices"] < curve["devices"].min())].tail(1)
                line = pd.concat([last.assign(time_low=last["time"], time_high=last["time"]), curve])
                ax.fill_between(
                    line["devices"], line["time_low"], line["time_high"], color=colour, alpha=0.15, linewidth=0
                )
                ax.vlines(curve["devices"], curve["time_low"], curve["time_high"], color=colour, alpha=0.3, linewidth=3)
                ax.plot(line["devices"], line["time"], color=colour, linestyle=":", linewidth=1.2)
                ax.plot(curve["devices"], curve["time"], "x", color=colour, markersize=6, markeredgewidth=1.4)
            ax.set(xscale="log", yscale="log", xlabel="Devices", ylabel=metric_label(rows["metric"].iloc[0]))
            ax.set_title(style.plain(style.wrapped(str(label or rows["function"].iloc[0]), 48)))
            if rows["devices"].max() > known["devices"].max():
                edge, end = 1.15 * known["devices"].max(), ax.get_xlim()[1]
                ax.axvspan(edge, end, color="0.95", zorder=0)
                ax.text(
                    edge * 1.04,
                    0.98,
                    "predicted",
                    transform=ax.get_xaxis_transform(),
                    va="top",
                    style="italic",
                    fontsize=8,
                )
                ax.set_xlim(right=end)
            style.fixed_ticks(ax.xaxis, {count: str(count) for count in (*known["devices"], *rows["devices"])}, 10)
            style.plain_log_ticks(ax.yaxis)
        shown = predicted["label"].nunique()
        style.title(
            figure,
            "Measured and predicted times" + (f" ({len(series)} of {shown} series)" if shown > len(series) else ""),
        )
        guide = style.guide("predicted, with its 90% interval", linestyle=":", marker="x")
        style.legend_below(figure, [*(pen.handle(panel) for panel, pen in pens.items()), guide, *point_guides(points)])
        figure.draw_without_rendering()
    return figure
