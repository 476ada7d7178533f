"""Every figure that a study has the data for."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from analysis._figures.breakdown import draw_breakdown, traced
from analysis._figures.collectives import draw_collectives
from analysis._figures.pdims import draw_pdims, with_a_choice
from analysis._figures.roofline import draw_roofline
from analysis._figures.scaling import Look, draw
from analysis._figures.style import COLOURS
from analysis._tables.roofline import panel_names
from analysis._tables.study import Study

KINDS = ("strong", "weak", "size", "pdims", "breakdown", "memory", "roofline", "collectives")
Kinds = Iterator[tuple[str, list[pd.DataFrame], Callable[[pd.DataFrame], Figure]]]

_PANELS_A_PAGE = 6
# Each kind gets its first figure. More follow while all have no more points than this: each costs 10 ms.
_MOST_POINTS = 700


@dataclass(frozen=True)
class Page:
    kind: str
    number: int
    table: pd.DataFrame
    drawer: Callable[[pd.DataFrame], Figure]

    @property
    def name(self) -> str:
        return self.kind if self.number == 1 else f"{self.kind}-{self.number}"


def pages(study: Study) -> tuple[list[Page], int]:
    """Those to draw, and how many more there would be."""
    every = [Page(kind, n, part, drawer) for kind, parts, drawer in _kinds(study) for n, part in enumerate(parts, 1)]
    room = _MOST_POINTS - sum(len(page.table) for page in every if page.number == 1)
    chosen = []
    for page in every:
        # A panel costs as much as some twenty points.
        room -= 0 if page.number == 1 else max(len(page.table), 120)
        chosen += [page] if page.number == 1 or room >= 0 else []
    return chosen, len(every) - len(chosen)


def _has_lines(table: pd.DataFrame) -> bool:
    return bool(table["curve"].duplicated().any())


def _kinds(study: Study) -> Kinds:
    # A roofline sweep's sizes are chosen for the roofs, and its curves would take longer to draw than to measure.
    if not study.is_about_roofs:
        yield from _scaling_kinds(study)
    yield from _hardware_kinds(study)


def _scaling_kinds(study: Study) -> Kinds:
    tables = study.scaling | ({"size": study.sizes} if study.sizes is not None else {})
    with_lines = {view: table for view, table in tables.items() if _has_lines(table)}
    # Lone points are still worth a figure if there is nothing else, and more than one of them.
    for view, table in (with_lines or {view: table for view, table in study.scaling.items() if len(table) > 1}).items():
        yield view, _by_colours(table), draw
    if study.every_pdims is not None:
        yield "pdims", _by_colours(with_a_choice(study.every_pdims)), draw_pdims
    parts = [part for table in study.scaling.values() for part in _by_panels(traced(table), "curve", _PANELS_A_PAGE)]
    yield "breakdown", parts, draw_breakdown
    if study.memory is not None and _has_lines(study.memory):
        look = Look(
            title="Arguments, outputs and temporaries, by the compiler",
            y_label="Memory per device (MiB)",
            second_panel=False,
            pdims=False,
            ideal=study.memory.attrs["view"] == "strong",
        )
        yield "memory", _by_colours(study.memory), functools.partial(draw, look=look)


def _hardware_kinds(study: Study) -> Kinds:
    if study.roofline is not None:
        drawable = study.roofline.assign(panel=panel_names(study.roofline))
        drawable = drawable[drawable.groupby("panel")["intensity"].transform("max") > 0]
        yield "roofline", _by_panels(drawable, "panel", _panels_a_page(drawable)), draw_roofline
    if study.collectives is not None:
        placed = study.collectives.assign(panel=study.collectives["backend"] + study.collectives["devices"].astype(str))
        yield "collectives", _by_panels(placed, "panel", 4), draw_collectives


def _by_panels(table: pd.DataFrame, column: str, most: int) -> list[pd.DataFrame]:
    return [part for _, part in table.groupby(pd.factorize(table[column])[0] // most)]


def _panels_a_page(table: pd.DataFrame) -> int:
    """Of a study too large to be drawn whole, a smaller sample is enough."""
    return _PANELS_A_PAGE if len(table) <= 2 * _MOST_POINTS else _PANELS_A_PAGE // 2


def _by_colours(table: pd.DataFrame) -> list[pd.DataFrame]:
    """As many series as there are colours, and six sizes, to a figure."""
    parts = []
    for series in _by_panels(table, "label", len(COLOURS)):
        panels = series.sort_values("extent", kind="stable")["panel"].unique()
        step = len(panels) if series["curve"].nunique() <= len(COLOURS) else _panels_a_page(table)
        parts += [series[series["panel"].isin(panels[start : start + step])] for start in range(0, len(panels), step)]
    return parts
