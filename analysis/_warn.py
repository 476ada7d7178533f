"""Warnings about the data. A notebook shows them as warnings, and the commands print them."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from pathlib import Path

from analysis.records.errors import InputError


class DataWarning(UserWarning):
    """Some of the data was left out, or should be read with care."""


class Unreadable(DataWarning):
    """A file or a row could not be read, so nothing is known of what it measured."""


def warn(message: str, category: type[DataWarning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in this package the cause was found."""
    ours = str(Path(__file__).parent), contextlib.__file__
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def warning_of_notes() -> Iterator[list[str]]:
    """Yield a list for the notes that computing returns, and warn of each, even after an error."""
    notes: list[str] = []
    try:
        yield notes
    except InputError as error:
        notes += error.notes
        raise
    finally:
        for note in dict.fromkeys(notes):
            warn(note)
