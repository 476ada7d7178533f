"""Draws the sheets that the gallery has chosen."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from analysis._figures.breakdown import draw_breakdown
from analysis._figures.collectives import draw_collectives
from analysis._figures.gallery import Sheet
from analysis._figures.pdims import draw_pdims
from analysis._figures.phases import draw_phases
from analysis._figures.ranking import draw_ranking
from analysis._figures.roofline import draw_roofline
from analysis._figures.scaling import Look, draw_curves
from analysis._figures.style import save
from analysis._tables.scaling import Curves


def _draw_memory(curves: Curves) -> Figure:
    panels = curves.frame["panel"].unique()
    size = f": {panels[0]}" if len(panels) == 1 and panels[0] else ""
    look = Look(
        title=f"Memory of a call, by the compiler{size}",
        y_label="Memory per device (MiB)",
        second_panel=False,
        pdims=False,
        ideal=curves.view == "strong",
    )
    return draw_curves(curves, look)


_DRAWERS: dict[str, Callable[[Any], Figure]] = {
    **dict.fromkeys(("strong", "weak", "size"), draw_curves),
    "rate": functools.partial(draw_curves, look=Look(second_panel=False)),
    "rank": draw_ranking,
    "pdims": draw_pdims,
    "breakdown": draw_breakdown,
    "phases": draw_phases,
    "memory": _draw_memory,
    "roofline": draw_roofline,
    "collectives": draw_collectives,
}


def draw_sheet(sheet: Sheet, files: Mapping[Path, Mapping[str, str]]) -> tuple[str, float]:
    """Save it to each file, with that file's metadata. Return its title and its width in inches."""
    figure = _DRAWERS[sheet.kind](sheet.table)
    # It is laid out already, and doing that again for each file would double the time.
    figure.set_layout_engine("none")
    for path, metadata in files.items():
        save(figure, path, metadata)
    plt.close(figure)
    return figure.get_suptitle(), figure.get_figwidth()
