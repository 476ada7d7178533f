"""Gets a secret from the command to its jobs by their environment, so that no file holds it."""

import hashlib
import os
from typing import Any

from analysis.records.secrets import CONCEALED, conceal, secrets_of, without_secrets
from runner._errors import Refused
from runner._fork_server import stop_fork_server

_PREFIX = "SCALESWEEP_"


def _carrier(place: str, concealed: str, kind: type) -> str:
    """Name the variable. It follows from what a job's point shows, and itself reads as a secret."""
    key = hashlib.sha256(repr([place, concealed]).encode()).hexdigest()[:16].upper()
    return f"{_PREFIX}{key}_{kind.__name__.upper()}_SECRET"


def hand_over(values: dict[str, Any], group: str) -> dict[str, Any]:
    """Return the values of `kernel` or `env` with their secrets concealed, for `reveal` to undo."""

    def carry(place: str, concealed: str, real: str | int) -> None:
        name = _carrier(place, concealed, type(real))
        if name not in os.environ:
            os.environ[name] = str(real)
            # One that has started already lacks the variable.
            stop_fork_server()
        elif os.environ[name] != str(real):
            raise Refused(
                f"{place} is a secret, which no row records, so it cannot be swept: "
                "give it one value, or rename the option if it is none."
            )

    if not values:
        return values
    own = {name: value for name, value in os.environ.items() if not name.startswith(_PREFIX)}
    return conceal(values, group, secrets_of(own), carry)


def reveal(value: Any, place: str) -> Any:
    """Return what `hand_over` was given, inside a job."""
    if isinstance(value, dict):
        return {name: reveal(each, f"{place}.{name}") for name, each in value.items()}
    if isinstance(value, list):
        return [reveal(each, f"{place}.{index}") for index, each in enumerate(value)]
    if not isinstance(value, str) or CONCEALED not in value:
        return value
    for kind in (str, int):
        if (real := os.environ.get(_carrier(place, value, kind))) is not None:
            return kind(real)
    raise ValueError(
        f"the secret of {place} has not reached the job: give its real value, and let sbatch and "
        f"any container pass on the variables {_PREFIX}*"
    )


def scrubbed(text: str) -> str:
    """Conceal the secrets that this process knows, in a text that a kernel may have put them in."""
    return without_secrets(text, secrets_of(os.environ))
