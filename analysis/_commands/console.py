"""How a command behaves in a terminal: no windows, and warnings as plain lines."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from analysis._warn import DataWarning, warning_of_notes
from analysis.records.text import one_line


@contextlib.contextmanager
def as_a_command() -> Iterator[list[str]]:
    """Draw without a screen, and print each warning once, on standard error.

    It yields a list for notes, which are printed as warnings at the end.
    """
    os.environ["MPLBACKEND"] = "agg"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    seen = set()

    def show(message: object, *details: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            print(f"warning: {one_line(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        with warning_of_notes() as notes:
            yield notes


@contextlib.contextmanager
def noting_warnings() -> Iterator[list[type[Warning]]]:
    """Yield a list that gets the category of each warning. They are still shown."""
    categories: list[type[Warning]] = []
    show = warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *details: Any) -> None:
        categories.append(category)
        show(message, category, *details)

    with warnings.catch_warnings():
        warnings.showwarning = note  # type: ignore[assignment]
        yield categories
