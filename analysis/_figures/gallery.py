"""Draws every figure that the rows have the data for."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from analysis._figures.pdims import draw_pdims, with_a_choice
from analysis._figures.scaling import draw
from analysis._figures.style import COLOURS, save
from analysis._tables.scaling import curves, scalings_of

PLOTS = "plots"
_PANELS_A_PAGE = 6
_OUR_FIGURES = re.compile(r"(strong|weak|size|pdims)(-\d+)?\.(png|pdf)")


def write_report(runs: pd.DataFrame, folder: Path, metric: str) -> list[Path]:
    """The files that were written."""
    written = []
    for name, table, drawer in _figures(runs, metric):
        for number, page in enumerate(_pages(table), 1):
            figure = drawer(page)
            # It is laid out already, and doing that again for each file would double the time.
            figure.set_layout_engine("none")
            for suffix in ("png", "pdf"):
                written.append(folder / PLOTS / f"{name}{f'-{number}' if number > 1 else ''}.{suffix}")
                save(figure, written[-1])
            plt.close(figure)
    # A figure from before would pass for one of these rows.
    for path in (folder / PLOTS).glob("*"):
        if _OUR_FIGURES.fullmatch(path.name) and path not in written:
            path.unlink()
    return written


def _figures(runs: pd.DataFrame, metric: str) -> Iterator[tuple[str, pd.DataFrame, Callable[[pd.DataFrame], Figure]]]:
    scalings = scalings_of(runs)
    tables = {view: curves(runs, view, metric) for view in [*scalings, *(["size"] if "strong" in scalings else [])]}
    with_lines = {view: table for view, table in tables.items() if table["curve"].duplicated().any()}
    # Lone points are still worth a figure if there is nothing else, and more than one of them.
    for view, table in (with_lines or {view: tables[view] for view in scalings if len(tables[view]) > 1}).items():
        yield view, table, draw
    choices = with_a_choice(curves(runs, scalings[0], metric, every_pdims=True))
    if len(choices):
        yield "pdims", choices, draw_pdims


def _pages(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """As many series as there are colours, and six sizes, to a figure."""
    for _, series in table.groupby(pd.factorize(table["label"])[0] // len(COLOURS)):
        panels = series.sort_values("extent", kind="stable")["panel"].unique()
        step = len(panels) if series["curve"].nunique() <= len(COLOURS) else _PANELS_A_PAGE
        for start in range(0, len(panels), step):
            yield series[series["panel"].isin(panels[start : start + step])]
