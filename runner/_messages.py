"""How a request is refused or a job is failed, and how anything else is said to the user."""

import difflib
import sys
from collections.abc import Iterable

from analysis.records.errors import InputError


class Refused(InputError):
    """The request cannot run, and nothing was started. The message is a sentence and a remedy."""


class Contradiction(Exception):
    """The row would be labelled with something that did not run."""


def unknown(kind: str, name: object, known: Iterable[str]) -> Refused:
    """Return the refusal of a name, with the choices and the nearest of them."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    guess = f" (did you mean {close[0]}?)" if close else ""
    return Refused(f"unknown {kind} '{name}'{guess}: choose from {', '.join(names)}.")


def whole_number(key: str, value: object, least: int = 1) -> int:
    """Return the value of a key that counts something, or refuse it."""
    if type(value) is not int or value < least:
        raise Refused(f"{key} must be a whole number of {least} or more, not {value!r}.")
    return value


def say(text: str) -> None:
    """Print a message. Standard output is kept for results."""
    print(text, file=sys.stderr)
