"""The keys that give a problem its shape: `grid`, `axes` and `grow`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from analysis.records.dims import SIZE_NAMES, Dims, grown_option, parse_grid
from runner._errors import Refused
from runner._plan.grids import MOST_AXES

# A kernel's file may set these beside its options.
SHAPE_KEYS = ("grid", "axes", "grow")

_MOST_POINTS = 2**60


def read_grid(value: object) -> Dims:
    """Read `grid`, which has no sizes if it is null."""
    grid = parse_grid(value)
    if math.prod(grid or ()) > _MOST_POINTS or (grid is None and re.search(r"\d{19}", str(value))):
        raise Refused("the grid is too large: it may have 2^60 points, which is about 10^18.")
    if grid is None:
        raise Refused(
            f"grid {value!r} is malformed: write 128 (a cube), 128x128x64, 512x512, [4096] or null."
        )
    return grid


def read_axes(value: object) -> tuple[str, ...]:
    """Read the names of the mesh's axes."""
    names = _names(value)
    is_sound = all(isinstance(name, str) and name.isidentifier() for name in names)
    if not is_sound or not 1 <= len(set(names)) == len(names) <= MOST_AXES:
        raise Refused(
            f"axes must be up to {MOST_AXES} different names, as in axes=[data,model], "
            f"not {value!r}."
        )
    return tuple(names)


def read_grow(value: object, grid: Dims, options: Mapping[str, Any], is_weak: bool) -> str:
    """Return the `grow` cell. It is empty where all sizes grow, and in strong scaling."""
    sizes = SIZE_NAMES[: len(grid)]
    if value is None:
        if is_weak and not grid:
            raise Refused(
                "weak scaling with no grid needs an option to multiply, as in grow=kernel.batch."
            )
        return ""
    names = list(map(str, _names(value)))
    if len(names) == 1 and (option := grown_option(names[0])):
        _require_count(option, options)
        return names[0] if is_weak else ""
    if not names or not set(names) <= set(sizes):
        counts = [f"kernel.{name}" for name, each in options.items() if type(each) is int]
        choices = ", ".join([*sizes, *counts]) or "an option of the kernel, as in kernel.batch"
        raise Refused(f"grow={','.join(names)} names no size: choose from {choices}.")
    is_default = set(names) == set(sizes) or not is_weak
    return "" if is_default else " ".join(name for name in sizes if name in names)


def _names(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _require_count(option: str, options: Mapping[str, Any]) -> None:
    if option not in options:
        raise Refused(
            f"grow=kernel.{option} names no size: give one device's value, "
            f"as in +kernel.{option}=8."
        )
    if type(options[option]) is not int or options[option] < 1:
        raise Refused(
            f"grow=kernel.{option} names no size, since its value {options[option]!r} "
            "is no whole number of 1 or more."
        )
