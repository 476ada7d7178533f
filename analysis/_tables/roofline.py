"""Each point's rates, and how far it is from its roofs."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from analysis._read.harness import UTILISATION
from analysis._read.load import load
from analysis._read.peaks import read_peaks
from analysis._rows import COLLECTIVES, InputError, Row
from analysis._tables.doubts import flagged
from analysis._tables.names import public, series_names, shape_names
from analysis._tables.points import combine_repeats, item_size, measured, series_keys, time_metric
from analysis._tables.roofs import Roofs, fits_cache, probes
from analysis._text import aligned, counted, number
from analysis._warn import some, warn

Peaks = str | os.PathLike[str] | None

_PUBLIC = (
    "x y z devices nodes px py time gflops gbps intensity peak_gflops peak_gbps roof_fraction bound bandwidth_fraction "
    "compute_fraction ns_per_element size_bytes counts flops_roof bandwidth_roof warnings note device_kind "
    "matmul_precision metric"
)


def public_roofline(table: pd.DataFrame) -> pd.DataFrame:
    return public(table, " ".join([_PUBLIC, *(name for name in UTILISATION if name in table)]))


def rates(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    keys = series_keys(runs)
    points = combine_repeats(
        measured(runs[~runs["function"].isin(COLLECTIVES)], metric), [*keys, "model_flops", "model_bytes"], metric
    )
    devices = points["devices"]
    held = (points["argument_size"] + points["output_size"]) * devices
    flops = points["model_flops"].fillna(points["flops"] * devices)
    moved = points["model_bytes"].fillna(points["bytes_accessed"] * devices).fillna(held)
    own = points["model_flops"].notna(), points["model_bytes"].notna()
    kinds = ["kernel", "kernel's flops, compiler's bytes", "compiler's flops, kernel's bytes"]
    elements = (
        points["x"].astype(float) * points["y"] * points["z"].mask(points["target"].str.endswith("_matmul.matmul"), 1)
    )
    points = points.assign(
        gflops=flops / points["time"] / 1e6,
        gbps=moved / points["time"] / 1e6,
        intensity=flops / moved.where(moved > 0),
        ns_per_element=points["time"] * 1e6 / elements,
        size_bytes=elements * item_size(points),
        counts=np.select([own[0] & own[1], *own], kinds, "compiler"),
        working_set=(held - points["alias_size"].fillna(0) * devices).fillna(moved),
        metric=metric,
        shape=shape_names(points),
    ).sort_values(["device_kind", "cpu_model", "precision", "devices", "function"], kind="stable", ignore_index=True)
    points["label"] = series_names(points, keys)
    points.attrs = {"keys": keys}
    return points


def roofline(
    runs: pd.DataFrame, peaks: Peaks = None, device: str | None = None, metric: str | None = None
) -> pd.DataFrame:
    """One row per point, with its rates and roofs over all of its devices."""
    metric = time_metric(runs, metric)
    if device is not None:
        if (runs["job"] != "").any():
            warn("a sweep's rows name their own hardware, so the given device is not used for them.")
        runs = runs.assign(
            device_kind=runs["device_kind"].where((runs["job"] != "") | (runs["device_kind"] == "cpu"), device)
        )
    if runs["function"].isin(COLLECTIVES).all():
        raise InputError("these rows are collectives, which have no roofline: use `python -m analysis table`.")
    points = rates(runs, metric)
    if points["gbps"].isna().all() and points["gflops"].isna().all():
        raise InputError("no row has a count of flops or bytes: give your Workload flops= and bytes=.")
    if len(estimated := points[points["model_flops"].isna() & points["gflops"].notna()]):
        names = some(sorted(set(estimated["function"])))
        warn(f"the flops of {names} are the compiler's, which counts an FFT many times too high and a loop once.")
    roofs = _roofs(points, peaks)
    bandwidth, compute = zip(*map(roofs.over, points.to_dict("records")), strict=True)
    table = points.assign(
        peak_gbps=[roof.value for roof in bandwidth],
        peak_gflops=[roof.value for roof in compute],
        bandwidth_roof=[roof.origin for roof in bandwidth],
        flops_roof=[roof.origin for roof in compute],
    )
    memory, flops = table["gbps"] / table["peak_gbps"], table["gflops"] / table["peak_gflops"]
    # With no arithmetic, the compute roof does not matter.
    limit = flops.mask(table["gflops"] == 0, 0)
    fraction = np.maximum(memory, limit).where((memory > 0) | (limit > 0))
    table = table.assign(bandwidth_fraction=memory, compute_fraction=flops, roof_fraction=fraction)
    table["bound"] = np.select([fraction.isna(), memory >= limit], ["", "memory"], "compute")
    above = np.fmax(memory, flops) > 1 + 1e-9
    table["note"] = [_cause(row) if over else "" for row, over in zip(table.to_dict("records"), above, strict=True)]
    _warn_of_missing_roofs(table)
    return flagged(table.assign(name=_point_names(table)), above, "above_roof")


def _roofs(points: pd.DataFrame, peaks: Peaks) -> Roofs:
    if peaks is None:
        return Roofs(probes(points))
    path = Path(peaks)
    if not path.is_dir() and (devices := read_peaks(path)):
        roofs = Roofs(probes(points), given_devices=devices)
    else:
        try:
            runs = load(path)
        except InputError as error:
            raise InputError(
                f"{path} is neither a sweep nor a CSV file with device_kind, peak_gbps and peak_gflops: {error}"
            ) from None
        roofs = Roofs(probes(points), given_probes=probes(rates(runs, time_metric(runs, None))))
    alone = Roofs([], roofs.given_devices, roofs.given_probes)
    if not any(
        roof.origin.startswith(("given", "measured")) for row in points.to_dict("records") for roof in alone.over(row)
    ):
        raise InputError(f"{path} has no roof for {some(sorted(set(_hardware(points))))}.")
    return roofs


def _hardware(table: pd.DataFrame) -> pd.Series:
    on_cpu = (table["device_kind"] == "cpu") & (table["cpu_model"] != "")
    return table["device_kind"].mask(on_cpu, table["cpu_model"]).replace("", "an unnamed device")


def _warn_of_missing_roofs(table: pd.DataFrame) -> None:
    for column, kind in (("peak_gbps", "bandwidth"), ("peak_gflops", "compute")):
        if len(rows := table[table[column].isna()]):
            names = sorted(set(_hardware(rows) + " in " + rows["precision"]))
            warn(
                f"there is no {kind} roof for {some(names)}: "
                f"measure it with +sweep=roofline, and name that sweep or a file with --peaks."
            )


def _cause(row: Row) -> str:
    by_memory = row["bandwidth_fraction"] > 1 and not row["compute_fraction"] > row["bandwidth_fraction"]
    fraction, origin = (
        (row["bandwidth_fraction"], row["bandwidth_roof"])
        if by_memory
        else (row["compute_fraction"], row["flops_roof"])
    )
    if by_memory and fits_cache(row, 2):
        return "its data fits in cache, or nearly"
    if pd.isna(row["model_bytes" if by_memory else "model_flops"]):
        return "the compiler's count is too high, as it is for FFTs"
    if origin.startswith("measured") and fraction < 1.15:
        return "it is within the noise of the measured roof"
    if by_memory:
        return "its count of bytes includes data that is reused from cache"
    if row["matmul_precision"] == "float32" and row["device_kind"] != "cpu":
        return "it may have run in TF32"
    return "its count of flops is more than the work that was done, or the roof is another device's"


def summary(table: pd.DataFrame, runs: pd.DataFrame) -> str:
    """Counts, ranges, and each device's figures."""

    def span(column: pd.Series) -> str:
        known = column.dropna()
        return " to ".join(dict.fromkeys(map(number, (known.min(), known.max())))) if len(known) else "unknown"

    ranges = {"time": "time (ms)", "gflops": "GFLOP/s", "gbps": "GB/s", "intensity": "FLOP/byte"}
    overall = [
        ["kernels", some(sorted(set(table["function"])), 20)],
        ["precisions", some(sorted(set(table["precision"])))],
    ]
    overall += [[label, span(table[name])] for name, label in ranges.items()]
    lines = [
        ["device", "points", "best GFLOP/s", "mean GFLOP/s", "best GB/s", "mean GB/s", "memory-bound", "compute-bound"]
    ]
    for name, rows in table.groupby(_hardware(table)):
        figures = [
            number(value) for column in ("gflops", "gbps") for value in (rows[column].max(), rows[column].mean())
        ]
        bounds = [str((rows["bound"] == bound).sum()) for bound in ("memory", "compute")]
        lines.append([str(name), str(len(rows)), *(text.replace("nan", "") for text in figures), *bounds])
    head = f"{counted(len(runs), 'result')} from {counted(runs['source'].nunique(), 'source')}"
    return "\n\n".join([head, aligned(overall), aligned(lines, [False] + [True] * 7)])


def panel_names(table: pd.DataFrame) -> pd.Series:
    """The points of one name share their roofs."""
    return (
        _hardware(table)
        + ", "
        + table["precision"]
        + ", "
        + table["devices"].map(lambda count: counted(count, "device"))
    )


def _point_names(table: pd.DataFrame) -> pd.Series:
    """The kernel, and whatever else tells a point from the others under its roofs."""
    shared = ("function", "precision", "device_kind", "cpu_model")
    keys = [key for key in table.attrs["keys"] if key not in shared]
    told = pd.concat(series_names(rows, keys) for _, rows in table.groupby("function"))
    names = table["function"] + " " + told.str.replace("flops_per_element=", "")
    for column in ("shape", "pdims"):
        varies = table[column].groupby([panel_names(table), names]).transform("nunique") > 1
        names = names.mask(varies, names.str.strip() + " " + table[column])
    return names.str.strip()
