"""The roofs over a point: given by the user, measured by probe kernels, or published. Never guessed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from analysis._read.peaks import BANDWIDTH, Device, catalogue, compute_fields, matches
from analysis._rows import Row
from analysis._text import counted
from analysis._warn import some, warn

_STREAMS = ("triad", "saxpy", "fma")
# A working set must be this many times the last cache to measure the memory behind it.
_PAST_THE_CACHE = 3
# JAX does not tell a GPU's cache. This is above an H100's 50 MB.
_GPU_CACHE = 64 * 2**20
# In flops per byte. Below it, `fma` is no evidence of the compute roof.
_INTENSE = 16


@dataclass(frozen=True)
class Roof:
    value: float = math.nan
    origin: str = ""


def fits_cache(point: Row, times: float = 1) -> bool:
    cache = point["cache_size"] if point["cache_size"] > 0 else _GPU_CACHE * point["devices"]
    return point["working_set"] < times * cache


def probes(points: pd.DataFrame) -> list[Row]:
    """The points that can measure a roof: our own kernels, at a size and intensity at which they do."""
    ours = points["target"].str.startswith("kernels._") & points["function"].isin([*_STREAMS, "matmul"])
    return points[ours].to_dict("records")


def measures_roofs(points: pd.DataFrame) -> bool:
    return any(point["function"] == "fma" and point["intensity"] >= _INTENSE for point in probes(points))


@dataclass
class Roofs:
    own: Sequence[Row]
    given_devices: Sequence[Device] = ()
    given_probes: Sequence[Row] = ()
    _known: dict[tuple, tuple[Roof, Roof]] = field(default_factory=dict)

    def over(self, point: Row) -> tuple[Roof, Roof]:
        """GB/s and GFLOP/s, for all of the point's devices together."""
        key = tuple(point[name] for name in ("device_kind", "cpu_model", "devices", "precision", "matmul_precision"))
        if key not in self._known:
            self._known[key] = self._find(point, True), self._find(point, False)
        return self._known[key]

    def _find(self, point: Row, bandwidth: bool) -> Roof:
        fields = [BANDWIDTH] if bandwidth else compute_fields(point["precision"], point["matmul_precision"])
        nameless = [device for device in self.given_devices if not device.name]
        names = filter(None, [point["cpu_model"] * (point["device_kind"] == "cpu"), point["device_kind"]])
        given = next(filter(None, (matches(name, self.given_devices) for name in names)), nameless)
        return (
            _listed(given, fields, point, "given")
            or _measured(self.given_probes, point, bandwidth)
            or _measured(self.own, point, bandwidth)
            or _listed(matches(point["device_kind"], catalogue()), fields, point, "published")
            or Roof()
        )


def _listed(devices: Sequence[Device], fields: Sequence[str], point: Row, origin: str) -> Roof | None:
    """A common name serves for a peak on which all the devices that it could mean agree."""
    peaks = {device.peak(fields) for device in devices}
    values = {peak and peak[0] for peak in peaks}
    if len(values) > 1:
        what = "bandwidth" if BANDWIDTH in fields else f"{fields[0]} peak"
        warn(
            f"{point['device_kind']} could be {some([each.name for each in devices])}, "
            f"which differ in {what}: name one with --device."
        )
    if len(values) != 1 or not (value := values.pop()):
        return None
    return Roof(
        value * point["devices"], origin if all(peak and peak[1] for peak in peaks) else f"{origin}, unconfirmed"
    )


def _measured(candidates: Sequence[Row], point: Row, bandwidth: bool) -> Roof | None:
    on_cpu = point["device_kind"] == "cpu"
    same = [
        probe
        for probe in candidates
        if probe["device_kind"] == point["device_kind"] and (not on_cpu or probe["cpu_model"] == point["cpu_model"])
    ]
    # GPUs each have their own memory, so one's roof scales. Cores share theirs.
    counts = [point["devices"], *([] if on_cpu else sorted({probe["devices"] for probe in same}))]
    for count in counts:
        near = [probe for probe in same if probe["devices"] == count]
        if rates := _bandwidths(near, point) if bandwidth else _flop_rates(near, point):
            scaled = "" if count == point["devices"] else f" on {counted(count, 'device')}, scaled"
            return Roof(max(rates) * point["devices"] / count, f"measured{scaled}")
    return None


def _bandwidths(near: Sequence[Row], point: Row) -> list[float]:
    streams = [probe for probe in near if probe["function"] in _STREAMS and not fits_cache(probe, _PAST_THE_CACHE)]
    if all(probe["function"] == "fma" for probe in streams):
        return []
    alike = [probe for probe in streams if probe["precision"] == point["precision"]]
    return [probe["gbps"] for probe in (alike if any(probe["function"] != "fma" for probe in alike) else streams)]


def _flop_rates(near: Sequence[Row], point: Row) -> list[float]:
    """A matmul alone would be its own roof, so `fma` must have run beside it."""
    near = [probe for probe in near if probe["precision"] == point["precision"]]
    if not any(probe["function"] == "fma" and probe["intensity"] >= _INTENSE for probe in near):
        return []

    def unit(row: Row) -> str:
        """The tensor cores' precision, or nothing for the vector units."""
        vector = row["matmul_precision"] == "float32" or (row["device_kind"] == "cpu" and row["precision"] == "float64")
        return "" if vector else row["matmul_precision"]

    return [probe["gflops"] for probe in near if unit(probe) == unit(point)]
