"""Where a call's time goes, against the device count: by its parts, and by its phases."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from analysis._points.curve import Curve
from analysis._points.point import Point
from analysis._render import style
from analysis._scaling.curves import Scaling
from analysis._scaling.traces import faithful_shares, phase_shares, phases_of, traced_shares
from analysis.records.metrics import OTHER_PHASE
from analysis.records.text import number

_Looks = Mapping[str, Mapping[str, Any]]
_Shares = Callable[[Point], Mapping[str, float]]

_PARTS: _Looks = {
    "compute": {"facecolor": style.COLOURS[0]},
    "transfer": {"facecolor": style.COLOURS[1]},
    "waiting": {"facecolor": style.COLOURS[3], "hatch": "////"},
    "rest": {"facecolor": "0.75"},
}
_FLAGGED, _UNFAITHFUL = "‡", "†"
_MARKS = {_FLAGGED: "flagged", _UNFAITHFUL: "traced and timed calls differ in length"}
_BACKWARD = ".backward"
_SMALLER = "smaller phases"
_LEAST_LABELLED = 0.07


def draw_breakdown(scaling: Scaling) -> Figure:
    """Draw the shares of compute, transfer, waiting and the rest."""
    return _draw_shares(scaling, "Where the time goes", traced_shares, _PARTS)


def draw_phases(scaling: Scaling) -> Figure:
    """Give the largest phases a colour each. A backward pass has the same one, hatched."""
    phases, looks = phases_of(scaling.points), {}
    names = dict.fromkeys(name.removesuffix(_BACKWARD) for name in phases if name != OTHER_PHASE)
    for name, colour in zip(names, style.COLOURS, strict=False):
        looks[name] = {"facecolor": colour}
        looks[name + _BACKWARD] = {"facecolor": colour, "hatch": "///"}
    looks |= {_SMALLER: {"facecolor": "0.5"}, OTHER_PHASE: {"facecolor": "0.75"}}

    def shares(point: Point) -> Mapping[str, float]:
        merged: Counter[str] = Counter()
        for name, share in phase_shares(point).items():
            merged.update({name if name in looks else _SMALLER: share})
        return merged

    used = {name for point in scaling.points for name in shares(point)}
    return _draw_shares(
        scaling, "Phases", shares, {name: looks[name] for name in looks if name in used}
    )


def _draw_shares(scaling: Scaling, subject: str, shares: _Shares, looks: _Looks) -> Figure:
    """Draw a panel of stacked bars for each curve."""
    handles = [
        Patch(**look, edgecolor="white", label=style.plain(name)) for name, look in looks.items()
    ]
    used = "".join(map(_marks, scaling.points))
    remarks = [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in used]
    guides = [style.guide(text, linestyle="") for text in ["above each bar: ms", *remarks]]
    with style.styled():
        figure, axes = style.panel_grid(len(scaling.curves), (4.2, 3.2), across=3)
        for ax, curve in zip(axes, scaling.curves, strict=True):
            _draw_bars(ax, curve, shares, looks)
        style.finish(figure, f"{subject} in {scaling.view} scaling", [*handles, *guides])
    return figure


def _draw_bars(ax: Axes, curve: Curve, shares: _Shares, looks: _Looks) -> None:
    points = curve.points
    places, bottom = range(len(points)), np.zeros(len(points))
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.8}
    for name, look in looks.items():
        share = np.array([shares(point).get(name, 0) for point in points])
        ax.bar(places, share, 0.7, bottom, edgecolor="white", linewidth=0.4, **look)
        for place in np.flatnonzero(share >= _LEAST_LABELLED):
            middle, text = bottom[place] + share[place] / 2, f"{share[place]:.0%}"
            ax.text(float(place), middle, text, ha="center", va="center", fontsize=7, bbox=backing)
        bottom = bottom + share
    for position, point in enumerate(points):
        text = number(point.value.value, 3) + _marks(point)
        ax.text(position, 1.015, text, ha="center", va="bottom", fontsize=7.5)
    ax.set_xticks(places, [str(point.devices) for point in points])
    ax.set(xlim=(-0.7, len(points) - 0.3), ylim=(0, 1.1))
    ax.set(xlabel="Devices", ylabel="Share of the call")
    ax.set_title(style.plain(style.wrapped(curve.name, 48)))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    ax.grid(False, axis="x")


def _marks(point: Point) -> str:
    is_unfaithful = traced_shares(point) and not faithful_shares(point)
    return (_FLAGGED if point.doubts else "") + (_UNFAITHFUL if is_unfaithful else "")
