"""The roofline figure, and that of collectives' time and bandwidth against the message's size."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from analysis._hardware.collectives import (
    Collective,
    Collectives,
    bus_bytes,
    bus_gbps,
    message_bytes,
)
from analysis._hardware.roofline import RoofedPoint, Roofline
from analysis._points.labels import common_label, series_labels
from analysis._points.run import grouped
from analysis._render import style
from analysis._render.annotate import Note, annotate
from analysis._render.marks import Mark, draw_marks, flag_guides, point_guides, values_label
from analysis._render.style import Pen, numbered_pens
from analysis.records.errors import InputError
from analysis.records.statistics import Interval
from analysis.records.text import number, size

# More labels than this cannot be read, and the legend names the kernels instead.
_MOST_LABELS = 30


def draw_roofline(roofline: Roofline, ax: Axes | None = None) -> Figure:
    """Draw GFLOP/s against intensity, in a panel for each hardware, precision and device count."""
    panels = [points for points in roofline.panels.values() if _drawable(points)]
    if not panels:
        raise InputError("no point has both flops and bytes, so none has a place in the figure.")
    if ax is not None and len(panels) > 1:
        raise InputError(
            f"these rows need {len(panels)} panels: "
            "give `ax` one hardware, precision and device count."
        )
    pens = numbered_pens(each.point.name for each in _drawable(roofline.points))
    handles = flag_guides(map(_doubts, roofline.points))
    if max(map(len, panels)) > _MOST_LABELS:
        handles = [pen.handle(name) for name, pen in pens.items()] + handles
    with style.styled():
        if ax is None:
            figure, axes = style.panel_grid(len(panels), (5.2, 4.2), across=2)
            style.legend_below(figure, handles)
        else:
            figure, axes = style.figure_of(ax), [ax]
        for each, points in zip(axes, panels, strict=True):
            _draw_panel(each, points, pens)
        if ax is not None:
            style.legend_beside(ax, handles)
        figure.draw_without_rendering()
        for each, points in zip(axes, panels, strict=True):
            _label_points(each, _drawable(points), pens)
    return figure


def _drawable(points: Sequence[RoofedPoint]) -> list[RoofedPoint]:
    return [each for each in points if each.intensity > 0]


def _doubts(roofed: RoofedPoint) -> list[str]:
    return list(filter(roofed.point.metric.is_doubted_by, roofed.flags))


def _label_points(ax: Axes, points: Sequence[RoofedPoint], pens: Mapping[str, Pen]) -> None:
    notes = [
        Note(each.intensity, each.gflops, each.name, pens[each.point.name].colour)
        for each in points
    ]
    if len(notes) <= _MOST_LABELS:
        annotate(ax, notes, reach=7)


def _draw_panel(ax: Axes, points: Sequence[RoofedPoint], pens: Mapping[str, Pen]) -> None:
    drawn = _drawable(points)
    ax.set(xscale="log", yscale="log", ylabel="GFLOP/s")
    ax.set_title(style.plain(style.wrapped(points[0].panel, 55)), fontweight="bold")
    for name, alike in grouped(drawn, lambda each: each.point.name).items():
        marks = [Mark(each.intensity, Interval(each.gflops), _doubts(each)) for each in alike]
        draw_marks(ax, marks, pens[name], joined=False)
    handles = _draw_roofs(ax, points)
    handles += [style.guide(style.plain(remark), linestyle="") for remark in _remarks(points)]

    # The legend gets a band of its own under the data.
    rates = [each.gflops for each in drawn]
    low, high = min(rates) / 2, np.nanmax(rates + [each.compute.value for each in points]) * 2.5
    ax.set_ylim(low / (high / low) ** (0.062 * len(handles) + 0.03), high)
    ax.add_artist(ax.legend(handles=handles, loc="lower right", fontsize=7, framealpha=0.95))
    label = f"Intensity (FLOP/byte), by {_whose_counts(drawn)}"
    ax.set_xlabel(style.plain(style.wrapped(label, 70)))
    style.plain_log_ticks(ax.xaxis)
    style.plain_log_ticks(ax.yaxis)


def _draw_roofs(ax: Axes, points: Sequence[RoofedPoint]) -> list[Line2D]:
    """Draw the roofs, fit the x axis around their ridges, and return their legend entries."""
    # The points of a panel differ only in their compute roofs.
    bandwidth, origin = points[0].bandwidth.value, points[0].bandwidth.origin
    ceilings = {each.compute.value: each for each in reversed(points) if each.compute.origin}
    peaks = sorted(ceilings, reverse=True)
    ridges = [peak / bandwidth for peak in peaks] if origin else []
    intensities = [each.intensity for each in _drawable(points)] + ridges
    left, right = min(intensities) / 4, max(intensities) * 4
    ax.set_xlim(left, right)
    handles = []

    def draw_roof(x: list[float], y: list[float], label: str, dashes: str) -> None:
        ax.plot(x, y, color="0.25", linewidth=1.4, linestyle=dashes)
        handles.append(style.guide(label, color="0.25", linewidth=1.4, linestyle=dashes))

    if origin:
        ends = [left, ridges[0] if ridges else right]
        draw_roof(
            ends, [x * bandwidth for x in ends], f"{number(bandwidth, 3)} GB/s, {origin}", "-"
        )
    for peak, dashes in zip(peaks, ("-", "--", "-.", ":"), strict=False):
        label, matmul = f"{number(peak, 3)} GFLOP/s", ceilings[peak].point.row.matmul_precision
        if len(peaks) > 1 and matmul:
            label += f" ({matmul} matmul)"
        ends = [peak / bandwidth if origin else left, right]
        draw_roof(ends, [peak, peak], f"{label}, {ceilings[peak].compute.origin}", dashes)
    if ridges:
        ax.axvline(ridges[0], color=style.GUIDE, linestyle=":", linewidth=0.9)
        handles.append(style.guide(f"ridge at {number(ridges[0], 3)} FLOP/byte", linestyle=":"))
    return handles


def _remarks(points: Sequence[RoofedPoint]) -> list[str]:
    """Say what the panel cannot show."""
    kinds = ("bandwidth", "compute")
    missing = [kind for kind in kinds if not any(getattr(each, kind).origin for each in points)]
    remarks = [f"no {' or '.join(missing)} roof is known"] if missing else []
    for each in [each for each in points if not each.intensity > 0][:3]:
        reason = "no flops" if each.gflops == 0 else "a count is unknown or 0"
        if each.gflops == 0 and each.bandwidth_fraction > 0:
            reason += f", {each.bandwidth_fraction:.0%} of the bandwidth"
        remarks.append(f"{each.name} is not drawn: {reason}")
    return remarks


def _whose_counts(points: Sequence[RoofedPoint]) -> str:
    origin, *others = {each.counts for each in points}
    if others:
        names = dict.fromkeys(each.point.name for each in points if each.counts != "kernel")
        return f"the kernels' counts, and the compiler's for {', '.join(names)}"
    return {"kernel": "the kernels' counts", "compiler": "the compiler's counts"}.get(
        origin, origin
    )


def draw_collectives(table: Collectives) -> Figure:
    """Draw a pair of panels for each device count, and for each backend if colours are too few."""
    points, firsts = table.points, [curve.points[0] for curve in table.curves]
    of_pens = [key for key in table.keys if key not in ("devices", "nodes")]
    if len({point.values_of(of_pens) for point in firsts}) > len(style.COLOURS):
        of_pens = ["function", "target"]
    names = {point: label or point.name for point, label in series_labels(firsts, of_pens).items()}
    pens = numbered_pens(names.values())
    titles = series_labels(firsts, [key for key in table.keys if key not in of_pens])
    panels = grouped(table.curves, lambda curve: titles[curve.points[0]])
    title = f"Collectives: {common_label(points)}"
    if len({point.devices for point in firsts}) == 1:
        title += f", {points[0].count}"
    handles = [pen.handle(name) for name, pen in pens.items()]
    handles += [style.guide("fit", linestyle="--"), *point_guides(points)]
    with style.styled():
        figure, axes = style.panel_grid(2 * len(panels), (3.9, 2.9), across=2)
        for (name, curves), times, rates in zip(panels.items(), axes[::2], axes[1::2], strict=True):
            for curve in curves:
                _draw_collective(times, rates, curve, pens[names[curve.points[0]]])
            own = [point for curve in curves for point in curve.points]
            for ax, label in (
                (times, values_label(own, table.metric, "ms")),
                (rates, "Bus bandwidth (GB/s)"),
            ):
                ax.set(
                    xscale="log",
                    yscale="log",
                    xlabel="Message",
                    ylabel=label,
                    title=style.plain(name),
                )
                style.fixed_ticks(
                    ax.xaxis, {each: size(each) for each in map(message_bytes, own)}, 6
                )
                style.plain_log_ticks(ax.yaxis)
        style.finish(figure, title, handles)
    return figure


def _draw_collective(times: Axes, rates: Axes, curve: Collective, pen: Pen) -> None:
    points, first = curve.points, curve.points[0]
    draw_marks(
        times,
        [Mark(message_bytes(each), each.value, each.doubts) for each in points],
        pen,
        joined=False,
    )
    draw_marks(
        rates,
        [Mark(message_bytes(each), Interval(bus_gbps(each)), each.doubts) for each in points],
        pen,
    )
    messages = np.geomspace(message_bytes(first), message_bytes(points[-1]), 60)
    traffic = messages * bus_bytes(first) / message_bytes(first)
    # A term that the sizes could not measure is NaN, and is left out.
    fitted = np.nan_to_num(curve.fit.latency_us / 1e3) + np.nan_to_num(
        traffic / curve.fit.gbps / 1e6
    )
    times.plot(
        messages, np.where(fitted > 0, fitted, np.nan), "--", color=pen.colour, linewidth=0.9
    )
