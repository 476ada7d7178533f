"""Process grids."""

import math

from analysis._dims import parse_dims
from runner._errors import Refused

NAMED_PDIMS = ("slab", "pencil", "all")


def named_pdims(name: str, devices: int) -> list[tuple[int, int]]:
    tall = [(devices // py, py) for py in range(1, math.isqrt(devices) + 1) if devices % py == 0]
    if name == "all":
        return tall + [(py, px) for px, py in reversed(tall) if px != py]
    return [tall[0] if name == "slab" else tall[-1]]


def explicit_pdims(value: object) -> tuple[int, int]:
    pdims = parse_dims(value, 2)
    if pdims is None:
        raise Refused(f"pdims {value!r} is malformed: write 2x4, [2,4], slab, pencil or all.")
    return pdims[0], pdims[1]
