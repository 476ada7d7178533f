"""Shardings, printed."""

import itertools
from collections import defaultdict
from typing import Any

from rich import box
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from analysis.records.text import abbreviated_list, aligned, counted, one_line, size
from runner._inspect.sharding import INSIDE_SHARD_MAP, Facts, arrays_of, examine


def console() -> Console:
    """Return a console that prints a user's text as it is."""
    return Console(markup=False, highlight=False, emoji=False)


def sharding_info(x: Any, name: str | None = None) -> None:
    """Print a panel for each array of `x`. Inside jit it appears when the function compiles."""
    for label, leaf in arrays_of(x, name):
        examine(leaf, label, lambda facts: console().print(_panel(describe(facts), facts)))


def sharding_vis(x: Any, name: str | None = None) -> None:
    """Draw which device holds which part of each array of `x`."""
    for label, leaf in arrays_of(x, name):
        examine(leaf, label, _draw)


def _panel(text: str, facts: Facts) -> Panel:
    return Panel(
        Text(text), title=Text(one_line(facts["name"])) if facts["name"] else None, expand=False
    )


def describe(facts: Facts) -> str:
    """Write an array's facts as a table."""
    local = facts["kind"] == INSIDE_SHARD_MAP
    shape = str(facts["shape"])
    if local:
        holder = "the manual axes" if facts["shard_shape"] is None else "one device"
        shape += f", the block of {holder}"
    if facts["batch_axes"]:
        shape += f", of which vmap adds the first {facts['batch_axes']}"
    lines = [["shape", shape], ["dtype", facts["dtype"]], ["size", size(facts["nbytes"])]]
    if facts["devices"]:
        lines.append(["per device", f"{size(facts['shard_nbytes'])}, {facts['shard_shape']}"])
    lines.append(["sharding", facts["kind"]])
    if facts["spec"] is not None:
        lines.append(["spec", f"P({', '.join(map(repr, facts['spec']))})"])
    if facts["mesh"]:
        lines.append(
            ["mesh", ", ".join(f"{axis}={count}" for axis, count in facts["mesh"].items())]
        )
    for split in facts["splits"] or ():
        over = f" over {split['over']!r}" if split["over"] else ""
        start, end = split["slice"]
        text = f"{split['parts']} parts{over}; one device holds {start}:{end}"
        lines.append([f"axis {split['axis']}", text])
    if local and facts["varying"] is None:
        lines.append(["varies over", "unknown, since check_vma=False"])
    elif local:
        lines.append(["varies over", ", ".join(facts["varying"]) or "no mesh axis"])
    elif facts["devices"]:
        copies = "none" if facts["replicas"] == 1 else f"{facts['replicas']} copies of each part"
        lines.append(["replication", f"{copies}, on {_name_devices(facts)}"])
    reach = {True: "fully addressable", False: "not fully addressable", None: ""}[
        facts["fully_addressable"]
    ]
    traced = "traced" if facts["traced"] else ""
    if state := ", ".join(filter(None, [traced, reach])):
        lines.append(["state", state])
    return aligned(lines)


def _name_devices(facts: Facts) -> str:
    ids, count = sorted(facts["holders"] or ()), counted(facts["devices"], "device")
    if len(ids) == 1:
        return f"device {ids[0]}"
    return f"{count} ({abbreviated_list(ids, 8)})" if ids else count


def _draw(facts: Facts) -> None:
    out = console()
    if not facts["holders"]:
        out.print(_panel(describe(facts), facts))
        return
    holders = defaultdict(list)
    for device, start in sorted(facts["holders"].items()):
        holders[start].append(device)
    shard = facts["shard_shape"]
    cuts = [sorted({start[axis] for start in holders}) for axis in range(len(shard))]
    # The last two split axes make a table, and there is one for each part of those before them.
    split: list[Any] = [each["axis"] for each in facts["splits"]]
    *outer, down, across = split + [None] * (2 - len(split))

    def span(axis: Any, start: int) -> str:
        return "" if axis is None else f"axis {axis}: {start}:{start + shard[axis]}"

    array = f"{one_line(facts['name'])} {facts['dtype']}{list(facts['shape'])}"
    out.print(f"{array.strip()}: the devices that hold each part")
    for page in itertools.product(*(cuts[axis] for axis in outer)):
        table = Table(
            title=", ".join(map(span, outer, page)) or None, box=box.SQUARE, show_lines=True
        )
        columns = [0] if across is None else cuts[across]
        for heading in ("", *(span(across, start) or "devices" for start in columns)):
            table.add_column(heading, overflow="fold")
        for first in [0] if down is None else cuts[down]:
            places = (
                dict(zip([*outer, down, across], [*page, first, second], strict=True))
                for second in columns
            )
            cells = (
                holders[tuple(place.get(axis, 0) for axis in range(len(shard)))] for place in places
            )
            table.add_row(
                span(down, first) or "whole", *(", ".join(map(str, cell)) for cell in cells)
            )
        out.print(table)
