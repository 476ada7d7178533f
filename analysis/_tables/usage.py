"""What a point makes of its devices: its rate, its share of their peak, and its memory."""

import warnings

import pandas as pd

from analysis._tables.roofline import point_rates
from analysis._tables.roofs import Roofs, probes_among
from analysis._tables.series import group_ids
from analysis.records.metrics import CALL_TIMES
from analysis.records.schema import Kind, Status


def compiler_memory(runs: pd.DataFrame) -> pd.Series:
    """Return the bytes on one device by the compiler. A donated argument counts once."""
    held = runs["argument_size"] + runs["output_size"] + runs["temp_size"]
    return held + runs["constant_size"].fillna(0) - runs["alias_size"].fillna(0)


def add_usage(points: pd.DataFrame, runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Add `compiler_memory`, and `rate` and `mfu` at the points' values if those time a call."""
    points = points.assign(compiler_memory=compiler_memory(points))
    if metric not in CALL_TIMES:
        return points.assign(rate=float("nan"), mfu=float("nan"))
    gflops = points["model_flops"].where(points["model_flops"] > 0) / points["value"] / 1e6
    return points.assign(
        rate=points["items"] / points["value"] * 1e3,
        mfu=gflops / _peak_gflops(points, runs, metric) if gflops.notna().any() else gflops,
    )


def _peak_gflops(points: pd.DataFrame, runs: pd.DataFrame, metric: str) -> list[float]:
    """Return each point's compute roof, as a roofline of the same rows would have it."""
    is_probed = (runs["kind"] == Kind.FLOPS_PROBE) & (runs["status"] == Status.OK)
    # Nobody asked for a roofline here, so a missing roof is no cause for a warning.
    with warnings.catch_warnings(action="ignore"):
        roofs = Roofs(probes_among(point_rates(runs, metric)) if is_probed.any() else [])
        columns = ["device_kind", "cpu_model", "devices", "precision", "matmul_precision"]
        hardware = group_ids(points, columns)
        distinct = points.loc[~hardware.duplicated(), columns].to_dict("records")
        peaks = [roofs.over(point)[1].value for point in distinct]
        return [peaks[number] for number in hardware]
