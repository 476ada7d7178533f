"""The node-hours that a campaign needs, from measured times where there are any."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis._read.campaign import LENGTHS, TOTAL, Campaign, RunType, read_campaign
from analysis._tables.flags import has_flag
from analysis._tables.labels import telling_keys
from analysis._tables.predict import measured_points, predictions
from analysis._tables.problems import grids, shape_names
from analysis._tables.roofs import Cells
from analysis._tables.runs import as_runs, choose_time, is_plain
from analysis._tables.series import group_ids, series_keys
from analysis._tables.speedups import efficiencies
from analysis._tables.where import same_grids, select_rows
from analysis._tables.work import has_own_samples, run_length
from analysis._warn import DataWarning, warn
from analysis.records.dims import dims_text
from analysis.records.errors import InputError
from analysis.records.flags import Flag, flags_in
from analysis.records.preflight import Fits
from analysis.records.schema import Status
from analysis.records.text import abbreviated_list

MEASURED, PREDICTED = "measured", "predicted"

_HOUR = 3.6e6
_PUBLIC_COLUMNS = (
    *("name", "devices", "nodes", "device_hours", "node_hours", "node_hours_low"),
    *("node_hours_high", "basis", "efficiency", "baseline_devices", "problem", "count", *LENGTHS),
    *("time", "compile_time", "run_hours", "fits", "warnings", "metric"),
)


@dataclass(frozen=True)
class Budget:
    """A line for each run type, and a last one for the total."""

    frame: pd.DataFrame

    @property
    def metric(self) -> str:
        """The times that the lines rest on."""
        return self.frame["metric"].iloc[-1]

    @property
    def runs(self) -> pd.DataFrame:
        """The lines without the total."""
        return self.frame.iloc[:-1]

    def to_public(self) -> pd.DataFrame:
        """Return the table that a user gets."""
        has_iterations = self.frame["iterations"].notna().any()
        return self.frame[
            [name for name in _PUBLIC_COLUMNS if name != "iterations" or has_iterations]
        ]


def budget(campaign: Campaign, runs: pd.DataFrame, *, metric: str | None = None) -> pd.DataFrame:
    """Return the node-hours of each of a campaign's run types, and a last line named `total`.

    `campaign` is a YAML file, or a mapping of the same shape. Whole nodes are charged, and each run
    compiles once. A size that was not measured is predicted, or refused, as `predict` does.
    Without a `metric`, a call takes the mean of scalesweep's own samples.
    """
    return make_budget(campaign, runs, metric).to_public()


def make_budget(
    campaign: Campaign, runs: pd.DataFrame, metric: str | None, preflights: Sequence[Path] = ()
) -> Budget:
    """Do the work of `budget`."""
    run_types, runs = read_campaign(campaign), as_runs(runs)
    lines = []
    for run_type in run_types:
        with _about(run_type):
            rows = _with_nodes(select_rows(runs, run_type.where), run_type)
            lines.append(_line(run_type, rows, _priced_time(rows, metric), preflights))
    frame = pd.DataFrame(lines)
    _warn_of_gaps(frame)
    frame = pd.concat([frame, pd.DataFrame([_total(frame)])], ignore_index=True)
    return Budget(frame.fillna({"problem": "", "fits": ""}))


@contextlib.contextmanager
def _about(run_type: RunType) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{run_type.name}: {error}") from None


def _with_nodes(runs: pd.DataFrame, run_type: RunType) -> pd.DataFrame:
    """Fill in the nodes of rows that do not have them."""
    if run_type.devices_per_node is None or (runs["counted"] == "nodes").all():
        return runs
    nodes = np.ceil(runs["devices"] / run_type.devices_per_node)
    if len(other := runs[runs["nodes"].notna() & (runs["nodes"] != nodes)]):
        raise InputError(
            f"devices_per_node is {run_type.devices_per_node}, and {other['devices'].iloc[0]} "
            f"devices were measured on {other['nodes'].iloc[0]:.0f} nodes: leave it out."
        )
    return runs.assign(nodes=nodes)


def _priced_time(runs: pd.DataFrame, metric: str | None) -> str:
    """Choose the time of a call. Stalls are paid for, so it is the mean where that is sound."""
    finished = runs[runs["status"] == Status.OK]
    if metric is None and len(finished) and has_own_samples(finished).all():
        return "mean_time"
    return choose_time(runs, metric)


def _line(
    run_type: RunType, runs: pd.DataFrame, metric: str, preflights: Sequence[Path]
) -> dict[str, Any]:
    series = _one_series(runs, metric)
    length = run_length(series, run_type.calls, run_type.iterations)
    devices = _device_count(run_type, series)
    point = _measured(run_type, series, devices, metric)
    if point is None:
        point = _predicted(run_type, runs, series, devices, metric, preflights)
    if run_type.nodes and point["nodes"] != run_type.nodes and point["nodes"] > 0:
        raise InputError(
            f"as they were measured, {devices} devices take {point['nodes']:.0f} nodes and not "
            f"{run_type.nodes}: leave out the nodes."
        )
    nodes = run_type.nodes or point["nodes"]
    compiling = np.nan_to_num(point["startup"])
    low, hours, high = (
        (length * point[name] + compiling) / _HOUR for name in ("time_low", "time", "time_high")
    )
    per_count = (run_type.devices_per_node or math.nan) if point["counted"] == "nodes" else 1
    return {
        **{name: point[name] for name in ("basis", "efficiency", "baseline_devices", "problem")},
        **{name: point[name] for name in ("time", "warnings", "counted", "fits", "why")},
        "name": run_type.name,
        "devices": devices * per_count,
        "nodes": nodes,
        "count": run_type.count,
        **{name: getattr(run_type, name) or math.nan for name in LENGTHS},
        "metric": metric,
        "compile_time": point["startup"],
        "run_hours": hours,
        "device_hours": hours * run_type.count * devices * per_count,
        "node_hours": hours * run_type.count * nodes,
        "node_hours_low": low * run_type.count * nodes,
        "node_hours_high": high * run_type.count * nodes,
    }


def _one_series(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the measured points, each with the milliseconds that a run needs for its `startup`."""
    keys = series_keys(runs)
    points = measured_points(runs, keys, metric)
    if (count := group_ids(points, keys).nunique()) > 1:
        differing = ", ".join(telling_keys(points, keys))
        raise InputError(
            f"its rows make {count} series, which differ in {differing} "
            f"({abbreviated_list([f'[{each}]' for each in points['label'].unique()], 4)}): "
            "pick one with where."
        )
    # The first call is among a run's calls, and counts here only as far as it is slower.
    first_call = points["time"] * points["inner_loops"].astype(float).fillna(1)
    stages = points[["trace_time", "lower_time", "compile_time"]].sum(axis=1, min_count=1)
    return points.assign(startup=np.fmax(stages, (points["jit_time"] - first_call).clip(lower=0)))


def _device_count(run_type: RunType, series: pd.DataFrame) -> int:
    """Return the value of `devices` in the rows' own terms, which may be nodes."""
    if (series["counted"] == "nodes").all():
        if run_type.nodes:
            return run_type.nodes
        if run_type.devices and run_type.devices_per_node:
            return math.ceil(run_type.devices / run_type.devices_per_node)
        raise InputError("its rows count nodes, so give nodes in place of devices.")
    if run_type.devices:
        return run_type.devices
    per_node = run_type.devices_per_node or (series["devices"] / series["nodes"]).max()
    if not per_node > 0 or not run_type.nodes:
        raise InputError(
            "its rows do not say what a node has, so give devices or devices_per_node."
        )
    return run_type.nodes * math.ceil(per_node)


def _measured(run_type: RunType, series: pd.DataFrame, devices: int, metric: str) -> Cells | None:
    """Return the point of this grid and count, if it was measured."""
    if run_type.grid is None and series["panel"].nunique() > 1:
        problems = abbreviated_list(list(series["panel"].unique()), 10)
        raise InputError(f"its rows have several problems ({problems}): choose one with grid.")
    is_wanted = series["devices"] == devices
    if run_type.grid is not None:
        is_wanted &= np.array([grid in same_grids(run_type.grid) for grid in grids(series)])
    if not is_wanted.any():
        return None
    found = series[is_wanted].nsmallest(1, "time")
    point = found.assign(problem=shape_names(found)).to_dict("records")[0]
    base = series[series["panel"] == point["panel"]].nsmallest(1, "devices").set_axis(found.index)
    efficiency = efficiencies(
        found.assign(value=found["time"]),
        base.assign(value=base["time"]),
        not point["weak"],
        metric,
    )
    own = {"efficiency": efficiency.iloc[0], "baseline_devices": base["devices"].iloc[0]}
    return point | own | {"basis": MEASURED, "fits": "", "why": ""}


def _predicted(
    run_type: RunType,
    runs: pd.DataFrame,
    series: pd.DataFrame,
    devices: int,
    metric: str,
    preflights: Sequence[Path],
) -> Cells:
    grid = None if run_type.grid is None else dims_text(run_type.grid)
    with warnings.catch_warnings():
        # `_one_series` has warned of the rows that are left out.
        warnings.filterwarnings("ignore", ".* left out", DataWarning)
        try:
            table = predictions(runs, devices, grid, 1, 1, metric, preflights)
        except InputError as error:
            if not has_flag(runs[runs["devices"] == devices], Flag.OVERSUBSCRIBED).any():
                raise
            cause = f"its jobs on {devices} devices were oversubscribed and do not count"
            raise InputError(f"{cause}, and we {error}") from None
    [point] = table.frame.to_dict("records")
    # Compiling takes longer with more devices and a larger grid, by no law that could be fitted.
    return point | {"basis": PREDICTED, "startup": series["startup"].max()}


def _total(lines: pd.DataFrame) -> dict[str, Any]:
    """Add up the ends of the intervals, since one model's errors do not cancel."""
    hours = ["device_hours", "node_hours"]
    ends = {
        name: lines[name].fillna(lines["node_hours"]).sum(skipna=False)
        for name in ("node_hours_low", "node_hours_high")
        if lines[name].notna().any()
    }
    return {
        **lines[hours].sum(skipna=False),
        **ends,
        "name": TOTAL,
        "count": lines["count"].sum(),
        "basis": MEASURED if (lines["basis"] == MEASURED).all() else PREDICTED,
        "warnings": " ".join(flags_in(lines["warnings"])),
        "counted": "",
        "metric": " or ".join(lines["metric"].unique()),
    }


def _warn_of_gaps(lines: pd.DataFrame) -> None:
    if names := list(lines["name"][lines["nodes"].isna()]):
        warn(
            f"the rows of {abbreviated_list(names)} do not say their nodes, so the node-hours are "
            "unknown: add devices_per_node to the campaign."
        )
    if names := list(lines["name"][lines["compile_time"].isna() & ~is_plain(lines)]):
        warn(f"the rows of {abbreviated_list(names)} have no compile time, so none is included.")
    for line in lines[lines["fits"] == Fits.NO].to_dict("records"):
        warn(f"{line['name']} cannot fit on {line['devices']} devices: {line['why']}.")
