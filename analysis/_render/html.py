"""An exhibit as a table of the report's page, which `page.html` lays out and lets a reader sort."""

from dataclasses import dataclass

from analysis._render.exhibit import SCREEN, Exhibit
from analysis._render.paper import PaperColumn, with_section_names, written_columns
from analysis.records.text import joined

_MOST_ROWS = 2000
# A longer table is folded, so that the next figure is not pages away.
_MOST_OPEN_ROWS = 40
# A column with a longer text may break it anywhere, and is sure of some room.
_SHORT_TEXT = 24


@dataclass(frozen=True)
class PageTable:
    """A table as the template takes it. Each header and cell is its text and its CSS class."""

    head: list[tuple[str, str]]
    rows: list[list[tuple[str, str]]]
    # The number of rows before the table was cut.
    total: int
    caption: str

    @property
    def is_long(self) -> bool:
        """Whether it is folded at first."""
        return len(self.rows) > _MOST_OPEN_ROWS


def as_page_table(exhibit: Exhibit) -> PageTable:
    """Write the columns that a terminal has, in a reader's terms."""
    columns = with_section_names(written_columns(exhibit, SCREEN), exhibit)
    classes = [_css_class(column) for column in columns]
    lines = list(zip(*(column.cells for column in columns), strict=True))
    meanings = [each.meaning for each in exhibit.shown_in(SCREEN) if any(each.texts(None, ""))]
    return PageTable(
        list(zip((column.title for column in columns), classes, strict=True)),
        [list(zip(line, classes, strict=True)) for line in lines[:_MOST_ROWS]],
        len(lines),
        joined(exhibit.caption, *meanings, by=" "),
    )


def _css_class(column: PaperColumn) -> str:
    if column.is_numeric:
        return "n"
    return "long" if max(map(len, column.cells)) > _SHORT_TEXT else ""
