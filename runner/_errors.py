"""How a request is refused."""

import difflib
from collections.abc import Iterable

from analysis._rows import InputError


class Refused(InputError):
    """The request cannot run, and nothing was started. The message is one sentence, with the remedy."""


def unknown(kind: str, name: object, known: Iterable[str]) -> Refused:
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    guess = f" (did you mean {close[0]}?)" if close else ""
    return Refused(f"unknown {kind} '{name}'{guess}: choose from {', '.join(names)}.")


def whole_number(key: str, value: object, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise Refused(f"{key} must be a whole number of {least} or more, not {value!r}.")
    return value


def foreign_launcher(name: str) -> Refused:
    if name == "submitit_slurm":
        return Refused(
            "submitit_slurm gives every job the same resources: use hydra/launcher=slurm, with the same keys."
        )
    return Refused(f"hydra/launcher={name} is not one of scalesweep's: use hydra/launcher=local or slurm.")
