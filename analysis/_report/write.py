"""Writes a study's figures and its page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

from analysis._figures import gallery
from analysis._figures.style import save
from analysis._report.page import Picture, page
from analysis._rows import InputError, write_atomically
from analysis._tables.study import Study
from analysis._text import counted
from analysis._warn import warn

PLOTS = "plots"
PAGE = "report.html"
_OUR_FIGURES = re.compile(rf"({'|'.join(gallery.KINDS)})(-\d+)?\.(png|pdf)")


def write_report(study: Study, folder: Path) -> list[Path]:
    """The files that were written, the page last."""
    chosen, left_out = gallery.pages(study)
    remark = f"{counted(left_out, 'more figure')} not drawn: select series with `python -m analysis plot`."
    if left_out:
        warn(remark)
    written, pictures = [], []
    for each in chosen:
        figure = each.drawer(each.table)
        # It is laid out already, and doing that again for each file would double the time.
        figure.set_layout_engine("none")
        written += [folder / PLOTS / f"{each.name}.{suffix}" for suffix in ("png", "pdf")]
        for path in written[-2:]:
            save(figure, path)
        pictures.append(Picture.of(each.kind, figure.get_suptitle(), written[-2], figure.get_figwidth()))
        plt.close(figure)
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
