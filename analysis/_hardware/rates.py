"""A point's flops and bytes per second, by the kernel's own counts or else by the compiler's."""

import functools
import math
import re
from dataclasses import dataclass

import pandas as pd

from analysis._points.point import Point, combine_repeats
from analysis._points.results import select_results
from analysis._points.rows import is_collective
from analysis._points.run import Run
from analysis._points.series import series_keys
from analysis.records.cards import cards, devices_named, largest_cache
from analysis.records.dims import NO_GRID
from analysis.records.metrics import Metric
from analysis.records.schema import Kind

_USUAL_CPU_CACHE = 64 * 2**20
# Below this many flops per byte, a probe is no evidence of the compute roof.
_LEAST_INTENSITY = 16
# By whether the kernel gave the flops, and whether it gave the bytes.
_WHOSE_COUNTS = {
    (True, True): "kernel",
    (True, False): "kernel's flops, compiler's bytes",
    (False, True): "compiler's flops, kernel's bytes",
    (False, False): "compiler",
}


@dataclass(frozen=True)
class Rates:
    """Each figure is over all of the point's devices, and is NaN if a count is unknown."""

    point: Point

    @property
    def _held(self) -> float:
        sizes = self.point.number("argument_size") + self.point.number("output_size")
        return sizes * self.point.devices

    @property
    def _moved(self) -> float:
        accessed = self.point.number("bytes_accessed") * self.point.devices
        return self.point.number("model_bytes", self._held if math.isnan(accessed) else accessed)

    @property
    def gflops(self) -> float:
        """GFLOP/s."""
        flops = self.point.number("model_flops", self.point.number("flops") * self.point.devices)
        return flops / self.point.value.value / 1e6

    @property
    def gbps(self) -> float:
        """GB/s."""
        return self._moved / self.point.value.value / 1e6

    @property
    def intensity(self) -> float:
        """The flops for each byte."""
        return self.gflops / self.gbps if self.gbps > 0 else math.nan

    @property
    def counts(self) -> str:
        """Whose counts these are."""
        row = self.point.row
        return _WHOSE_COUNTS[row.model_flops is not None, row.model_bytes is not None]

    @property
    def elements(self) -> float:
        """The elements of the result. That of a matrix product has M x N, and K is summed over."""
        row, grid = self.point.row, self.point.grid
        if row.grid == NO_GRID:
            return math.nan
        return float(math.prod(grid[:2] if row.kind == Kind.MATRIX_PRODUCT else grid))

    @property
    def is_flops_probe(self) -> bool:
        """Whether the point has enough arithmetic to measure the compute roof."""
        return self.point.row.kind == Kind.FLOPS_PROBE and self.intensity >= _LEAST_INTENSITY

    def fits_cache(self, times: float) -> bool:
        """Say whether the point's data fits in so many times the last cache."""
        point = self.point
        cache = point.row.cache_size or _cache_of(point.row.device_kind) * point.devices
        working_set = self._held - point.number("alias_size", 0) * point.devices
        return (self._moved if math.isnan(working_set) else working_set) < times * cache


@functools.cache
def _cache_of(device_kind: str) -> int:
    """JAX does not tell a GPU's cache. One that the catalogue lacks may have the largest."""
    if device_kind == "cpu":
        return _USUAL_CPU_CACHE
    return max(
        (card.cache for card in devices_named(device_kind, cards())), default=largest_cache()
    )


def item_size(run: Run) -> float:
    """Return the bytes of one element, by the dtype that was observed or else by the precision."""
    bits = re.search(r"(?:float|int|complex)(\d+)", run.row.dtypes or run.row.precision)
    return int(bits[1]) / 8 if bits else math.nan


def point_rates(runs: pd.DataFrame, metric: Metric, notes: list[str]) -> list[Rates]:
    """Return the rates of every point that is no collective, by hardware and kernel."""
    keys = series_keys(runs)
    results = select_results(runs[~is_collective(runs)], metric, keys, notes)
    points = combine_repeats(results, [*keys, "model_flops", "model_bytes"], metric)
    order = ["device_kind", "cpu_model", "precision", "devices", "function"]
    return [Rates(point) for point in sorted(points, key=lambda point: point.values_of(order))]
