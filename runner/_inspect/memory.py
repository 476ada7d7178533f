"""What is allocated on this process's devices."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import jax
from rich.table import Table

from analysis.records.text import size
from runner._inspect.sharding_text import console

_MOST_LINES = 40


def _allocations() -> Iterator[dict[str, Any]]:
    """Yield each buffer once, although JAX lists a shard that was looked at beside its array."""
    seen = set()
    for array in sorted(jax.live_arrays(), key=lambda array: -array.sharding.num_devices):
        held = {}
        for shard in array.addressable_shards:
            if (
                shard.data.size
                and (buffer := (shard.device, shard.data.unsafe_buffer_pointer())) not in seen
            ):
                seen.add(buffer)
                held[shard.device.id] = shard.data.nbytes
        if held:
            spec = getattr(array.sharding, "spec", None)
            yield {
                "shape": array.shape,
                "dtype": str(array.dtype),
                "spec": None if spec is None else tuple(spec),
                "bytes": held,
            }


def live_arrays() -> list[dict[str, Any]]:
    """Print the live arrays, largest first, with their total, and return them.

    `bytes` maps each device's id to what it holds.
    """
    arrays = sorted(_allocations(), key=lambda array: -sum(array["bytes"].values()))
    more = f"and {len(arrays) - _MOST_LINES} smaller ones" if len(arrays) > _MOST_LINES else None
    table = Table("shape", "dtype", "spec", "devices", "per device", "in all", caption=more)
    for array in arrays[:_MOST_LINES]:
        held, spec = array["bytes"], "" if array["spec"] is None else str(array["spec"])
        devices = ", ".join(map(str, sorted(held)))
        table.add_row(
            str(array["shape"]),
            array["dtype"],
            spec,
            devices,
            size(max(held.values())),
            size(sum(held.values())),
        )
    held = sum((Counter(array["bytes"]) for array in arrays), Counter())
    fullest, in_all = size(max(held.values(), default=0)), size(held.total())
    table.add_section()
    table.add_row("total", "", "", ", ".join(map(str, sorted(held))), fullest, in_all)
    console().print(table)
    return arrays


def memory_stats() -> list[dict[str, Any]]:
    """Print each local device's memory, and return it in bytes.

    What a CPU's allocator does not report is None.
    """
    live = sum((Counter(array["bytes"]) for array in _allocations()), Counter())
    names = "bytes_in_use", "peak_bytes_in_use", "bytes_limit"
    table = Table("device", "kind", "live arrays", "in use", "peak", "limit")
    devices = []
    for device in jax.local_devices():
        stats = device.memory_stats() or {}
        figures = {"live_bytes": live[device.id]} | {name: stats.get(name) for name in names}
        table.add_row(str(device.id), device.device_kind, *map(size, figures.values()))
        devices.append({"device": device.id, "device_kind": device.device_kind} | figures)
    console().print(table)
    return devices
