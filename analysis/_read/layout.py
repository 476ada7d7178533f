"""Which column is which: from a header, or from the look of jax-hpc-profiler's headerless rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from analysis._read.text import records
from analysis._rows import COLUMNS, JHP_COLUMNS, InputError

PER_RANK = ("rank", *JHP_COLUMNS[:15])
_REQUIRED = ("function", "x", "y", "z", "px", "py")
_SAMPLED_LINES = 100


def _key(name: str) -> str:
    return re.sub(r"[(\[]ms[)\]]|[\W_]", "", name.lower())


_NAMES = {_key(name): name for name in (*COLUMNS, "rank", "series")} | {"stddiv": "std_time", "ffttype": "function"}
_NUMBER = re.compile(r"[-+]?\d[\d.,'\s]*(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    # Empty for a column that is ignored, such as a spreadsheet's index.
    names: tuple[str, ...]
    has_header: bool

    @property
    def widths(self) -> range:
        """jax-hpc-profiler dropped its last column in 0.2.7, and one file may hold rows from before and after."""
        named = self.names[: max(at for at, name in enumerate(self.names) if name) + 1]
        if named[-2:] == JHP_COLUMNS[-2:] or named[-1] == "temp_size":
            start = named.index("temp_size") + 1 if "temp_size" in named else len(named)
            return range(start, max(start + 1, len(self.names)) + 1)
        return range(len(named), len(self.names) + 1)


def looks_like_data(cells: list[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= 4


def header(cells: list[str], where: str) -> Layout | None:
    """The layout that these cells name, if they are a header."""
    known = [] if looks_like_data(cells) else [_NAMES.get(_key(cell)) for cell in cells]
    if len(set(known) - {None}) < 4:
        return None
    if "rank" in known and "min_time" not in known and "time" in map(_key, cells):
        raise _old_layout(where, "P11" if "function" in known else "P9")
    # What `load` itself adds is made anew.
    ignored = re.compile(r"unnamed.*|index|source|kernel\..*", re.IGNORECASE)
    names = [name or ("" if ignored.fullmatch(cell) else cell) for name, cell in zip(known, cells, strict=True)]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{where}: the header has {name} {count} times, so it is unclear which counts: keep one.")
    missing = [name for name in _REQUIRED if name not in names]
    if not any(name in names for name in ("median_time", "min_time", "mean_time")):
        missing.append("median_time, min_time or mean_time (in ms)")
    if missing:
        raise InputError(f"{where}: the header lacks {', '.join(missing)}.")
    return Layout(tuple(names), True)


def _old_layout(where: str, name: str) -> InputError:
    return InputError(
        f"{where}: this is the per-rank layout {name}, with one time in seconds, which is not supported: "
        "give it a header with function, x, y, z, px, py, rank and mean_time in ms."
    )


def _headerless(cells: list[str]) -> tuple[int, int] | None:
    """Where x is, and how many cells there are from it on. Five numbers and a word give it away."""
    kinds = "".join("n" if _NUMBER.fullmatch(cell) else "t" if cell else "-" for cell in cells)
    match = re.search("n{5}[t-]n", kinds)
    return (match.start(), len(cells) - match.start()) if match else None


def _is_row(cells: list[str]) -> bool:
    """Decimal commas split a line too, but not into whole numbers and names."""
    return len(cells) > 3 and sum(
        bool(_NUMBER.fullmatch(cell)) or _key(cell) in _NAMES for cell in cells if cell
    ) >= max(4, sum(map(bool, cells)) / 4)


def sniff(lines: list[str], where: str) -> tuple[str, Layout | None]:
    """The delimiter, and the layout of the rows that come before any header."""
    sample = lines[:_SAMPLED_LINES]
    delimiter = max(",;\t|", key=lambda mark: sum(_is_row(cells) for _, cells in islice(records(sample, mark), 25)))
    shapes = Counter[tuple[int, int]]()
    for line, cells in records(sample, delimiter):
        if header(cells, f"{where}, line {line}"):
            if not shapes:
                return delimiter, None
            break
        if shape := _headerless(cells):
            shapes[shape] += 1
            if shapes[shape] == 10:
                break
    # On a tie the longer row wins, since the other may have been cut short.
    for x, rest in sorted(shapes, key=lambda shape: (-shapes[shape], -shape[1])):
        if x >= 2 and rest >= 17:
            return delimiter, Layout(("",) * (x - 2) + JHP_COLUMNS, False)
        if x >= 3 and rest == 13:
            return delimiter, Layout(("",) * (x - 3) + PER_RANK, False)
        if (x, rest) in ((3, 8), (1, 8)):
            raise _old_layout(where, f"P{x + rest}")
    if shapes:
        return delimiter, Layout(JHP_COLUMNS, False)
    raise InputError(f"{where} has neither a header with function, x, y, z, px, py nor jax-hpc-profiler's rows.")
