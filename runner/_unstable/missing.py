"""What happens when an upgrade has removed a private part that we use."""

import contextlib
import sys
from collections.abc import Iterator

from runner._messages import Refused


class Unavailable(Refused):
    """One feature cannot work with the installed version of a library."""


@contextlib.contextmanager
def needed_for(feature: str, library: str, goes_on: bool = False) -> Iterator[None]:
    """Turn a missing name into a sentence. It is only printed if all else `goes_on` without it."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        message = (
            f"{feature} needs a private part of {library} that this version lacks ({error}): "
            f"upgrade scalesweep, or install an earlier {library}."
        )
        if not goes_on:
            raise Unavailable(message) from None
        print(f"warning: {message}", file=sys.stderr)
