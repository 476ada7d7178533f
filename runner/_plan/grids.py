"""The keys `devices` and `pdims`: how many devices there are, and how they are arranged."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from analysis.records.dims import Dims, dims_text, parse_dims, prime_factors
from runner._errors import Refused
from runner._plan.axes import MAX_JOBS, too_many_jobs

NAMED_PDIMS = ("slab", "pencil", "all")

_MAX_DEVICES = 2**20
MOST_AXES = 8


def named_pdims(name: str, devices: int, axes: int = 2) -> list[Dims]:
    """Return the process grids over so many axes that one of the NAMED_PDIMS stands for."""
    if name == "slab":
        return [(devices, *[1] * (axes - 1))]
    if name == "pencil":
        return [_most_even(devices, axes)]
    # Each prime's power is shared out among the axes by itself.
    powers = Counter(prime_factors(devices)).values()
    if math.prod(math.comb(power + axes - 1, power) for power in powers) > MAX_JOBS:
        raise too_many_jobs()
    return list(_factorisations(devices, axes))


@functools.cache
def _divisors(number: int) -> list[int]:
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})


def _factorisations(number: int, count: int) -> Iterator[Dims]:
    """Yield the ways to write a number as so many factors, those with a larger first one first."""
    if count == 1:
        yield (number,)
        return
    for first in reversed(_divisors(number)):
        yield from ((first, *rest) for rest in _factorisations(number // first, count - 1))


@functools.cache
def _most_even(number: int, count: int) -> Dims:
    """Return falling factors, of which the first is as small as can be, and then the next."""
    if count == 1:
        return (number,)
    choices = ((first, *_most_even(number // first, count - 1)) for first in _divisors(number))
    return next(factors for factors in choices if factors[0] >= factors[1])


def explicit_pdims(value: object, axes: Sequence[str]) -> Dims:
    """Read a process grid that is given by its factors, of which each axis needs one."""
    factors = [value] if type(value) is int and len(axes) == 1 else value
    if pdims := parse_dims(factors, len(axes)):
        return pdims
    for length in range(2, MOST_AXES + 1):
        if other := parse_dims(value, length):
            raise Refused(
                f"pdims {dims_text(other)} has {length} factors, and axes has {len(axes)} "
                f"({', '.join(axes)}): give one factor for each axis."
            )
    raise Refused(f"pdims {value!r} is malformed: write 2x4, [2,4], slab, pencil or all.")


def device_counts(value: object) -> list[int]:
    """Read a count, or the several that a cluster's file may list."""
    if isinstance(value, str):
        counts = [int(part) if part.strip().isdecimal() else 0 for part in value.split(",")]
    else:
        counts = value if isinstance(value, list) else [value]  # type: ignore[list-item]
    if not counts or not all(type(count) is int and 1 <= count <= _MAX_DEVICES for count in counts):
        raise Refused(
            f"devices must be auto or a whole number from 1 to {_MAX_DEVICES:,}, not {value!r}."
        )
    return counts
