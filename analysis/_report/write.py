"""Writes a study's figures and its page."""

import itertools
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt

from analysis._directory import PAGE, PLOTS
from analysis._figures import gallery
from analysis._figures.style import save
from analysis._report.page import Picture, page
from analysis._rows import InputError, write_atomically
from analysis._tables.study import Study
from analysis._text import counted
from analysis._warn import warn

# Points in all figures together.
_WORTH_PROCESSES = 200
_OUR_FIGURES = re.compile(rf"({'|'.join(gallery.KINDS)})(-\d+)?\.(png|pdf)")


def write_report(study: Study, folder: Path) -> list[Path]:
    """The files that were written, the page last."""
    chosen, left_out = gallery.pages(study)
    remark = f"{counted(left_out, 'more figure')} not drawn: select series with `python -m analysis plot`."
    if left_out:
        warn(remark)
    pictures = _drawn(chosen, folder / PLOTS)
    written = [path for each in chosen for path in _paths(each, folder / PLOTS)]
    try:
        # A figure from before would pass for one of these rows.
        for path in (folder / PLOTS).glob("*"):
            if _OUR_FIGURES.fullmatch(path.name) and path not in written:
                path.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / PAGE, page(study, pictures, remark if left_out else ""))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.") from None
    return [*written, folder / PAGE]


def _paths(each: gallery.Page, folder: Path) -> list[Path]:
    return [folder / f"{each.name}.{suffix}" for suffix in ("png", "pdf")]


def _drawn(chosen: list[gallery.Page], folder: Path) -> list[Picture]:
    if sys.platform != "linux" or sum(len(each.table) for each in chosen) < _WORTH_PROCESSES:
        return [_draw(each, folder) for each in chosen]
    # Forks, because a new process would take longer to import matplotlib than to draw. Few, for a login node's sake.
    with ProcessPoolExecutor(min(4, len(os.sched_getaffinity(0))), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_draw, chosen, itertools.repeat(folder)))


def _draw(each: gallery.Page, folder: Path) -> Picture:
    figure = each.drawer(each.table)
    # It is laid out already, and doing that again for each file would double the time.
    figure.set_layout_engine("none")
    paths = _paths(each, folder)
    for path in paths:
        save(figure, path)
    plt.close(figure)
    return Picture.of(each.kind, figure.get_suptitle(), paths[0], figure.get_figwidth())
