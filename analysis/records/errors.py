"""The errors that reach the user as one sentence, with no traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file or a request cannot be used. The message is for the user, as are any notes."""

    def __init__(self, message: str, notes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.notes = list(notes)


class NewerFormat(InputError):
    """The rows are sound but too new to read, so they are never passed over with a warning."""


class DamagedRow(InputError):
    """A job's row is missing, or is not as it was written."""
