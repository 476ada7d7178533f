"""A preflight's rows, sorted into problems, and what the rows of each come to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from analysis._points.curve import Curve
from analysis._points.labels import counts_work, label_of, own_axes, telling_keys
from analysis._points.run import Run, grouped, runs_of
from analysis._points.series import spread_columns
from analysis._scaling.curves import make_scaling, scalings_of
from analysis._scaling.limits import describe_limit
from analysis.records.metrics import FORECAST, Metric
from analysis.records.preflight import Fits, likely_rate
from analysis.records.schema import SPREAD, Status
from analysis.records.text import abbreviated_list, counted, joined, one_line

# The rows of a problem agree on these.
_PROBLEM = ("function", "target", "precision", "grid", "scaling", "grow", "axes", "card")
# These tell no two points apart here, since nothing is run.
_OF_A_RUN = ("job", "backend", "timing", "profile", "pgle", "source")
# These tell one row from all others.
_ROW = ("source", "job", "card")


@dataclass(frozen=True)
class Problem:
    """Rows by their device counts, with the best rate first among those that fit."""

    runs: Sequence[Run]
    # The settings in which the rows differ, besides the mesh.
    keys: Sequence[str]
    # The curve of each row that fits and has a time, by the row's values of `_ROW`.
    curves: Mapping[tuple, Curve]

    @property
    def name_parts(self) -> list[str]:
        """The words for what all its rows share, besides the card."""
        first, prefix = self.runs[0], SPREAD["options"]
        size = first.problem_at(first.grid_of_one_device or first.grid, 1)
        shared = [
            key
            for key in setting_columns(first)
            if key not in (*self.keys, first.row.grow)
            and not counts_work(first, key.removeprefix(prefix))
        ]
        return [
            first.name,
            f"{size} {first.of_one}" if size and first.grid_of_one_device is not None else size,
            first.row.precision,
            label_of(shared, first),
            " or ".join(f"axes {axes}" for axes in own_axes(self.runs)),
        ]

    def setting(self, run: Run) -> str:
        """Name a row's settings, as far as they differ from another's."""
        return label_of(self.keys, run)

    def efficiency(self, run: Run) -> float:
        """Return a row's, against the fewest devices that have a time with its settings."""
        curve = self.curves.get(run.values_of(_ROW))
        if curve is None or len(curve.points) < 2:
            return math.nan
        best = next(point for point in curve.points if point.devices == run.devices)
        return curve.efficiency(best).value * best.value.value / run.number(FORECAST)

    def remarks(self) -> Iterator[str]:
        """Give each reason once, and say on how few devices it fits and how far it scales."""
        for reason, alike in grouped(self.runs, lambda run: one_line(run.row.reason)).items():
            names = [joined(run.pdims, self.setting(run), by=" with ") for run in alike]
            if reason:
                yield f"On {abbreviated_list(names, 3)}, {reason.removesuffix('.')}."
        yield from self._fewest_devices()
        if any(run.row.forecast_high and not run.row.forecast_time for run in self.runs):
            yield (
                "Across nodes there is only a range, since the network is not known: "
                "add network=GB/s, or calibrate with a real run on two nodes."
            )
        timed = [run for run in self.runs if run.values_of(_ROW) in self.curves]
        best = max(timed, key=lambda run: run.devices, default=None)
        if best and (limit := describe_limit(self.curves[best.values_of(_ROW)])):
            yield joined(self.setting(best), limit, by=": ")

    def _fewest_devices(self) -> Iterator[str]:
        if len({run.devices for run in self.runs}) < 2 or self.runs[0].row.scaling == "weak":
            return
        for runs in grouped(self.runs, self.setting).values():
            if sentence := _describe_fewest(runs):
                yield joined(self.setting(runs[0]), sentence, by=": ")


def problems_of(runs: pd.DataFrame) -> list[Problem]:
    """Return them by their kernels and sizes."""
    runs = runs.drop_duplicates([name for name in runs if name not in _OF_A_RUN])
    groups = grouped(sorted(runs_of(runs), key=_order), lambda run: run.values_of(_PROBLEM))
    curves = _curves(runs)
    problems = [Problem(own, _varying_settings(own), curves) for own in groups.values()]
    return sorted(problems, key=lambda each: (each.runs[0].name, each.runs[0].volume))


def setting_columns(run: Run) -> list[str]:
    """Return the columns of a kernel's options, and of XLA's flags."""
    return [*spread_columns(run.cells, "options"), *spread_columns(run.cells, "xla")]


def _order(run: Run) -> tuple[float, ...]:
    row = run.row
    verdict = row.status == Status.SKIPPED, list(Fits).index(Fits(row.fits))
    return run.devices, *verdict, -likely_rate(row), row.memory or 0, -run.number("px")


def _curves(runs: pd.DataFrame) -> dict[tuple, Curve]:
    timed = runs[(runs[FORECAST] > 0) & (runs["fits"] != Fits.NO)]
    return {
        point.values_of(_ROW): curve
        for view in (scalings_of(timed) if len(timed) else [])
        for curve in make_scaling(timed, view, Metric.named(FORECAST)).curves
        for best in curve.points
        for point in (best, *(other.point for other in best.other_pdims))
    }


def _varying_settings(runs: Sequence[Run]) -> list[str]:
    """A point that was not compiled does not know its variables or its versions."""
    asked = telling_keys(runs, ["revision", *setting_columns(runs[0])])
    found = [*spread_columns(runs[0].cells, "env"), "network", "code", "jax_version"]
    compiled = [run for run in runs if run.row.status == Status.OK] or runs
    return list(dict.fromkeys([*asked, *telling_keys(compiled, [*asked, *found])]))


def _describe_fewest(runs: Sequence[Run]) -> str:
    fewest = {run.row.fits: run.devices for run in reversed(runs)}
    if Fits.YES in fewest:
        is_fewer = fewest.get(Fits.TIGHT, fewest[Fits.YES]) < fewest[Fits.YES]
        perhaps = f" It may also fit on {fewest[Fits.TIGHT]}." if is_fewer else ""
        return f"The smallest of these device counts that fits is {fewest[Fits.YES]}.{perhaps}"
    if Fits.TIGHT in fewest:
        return f"It may fit on {counted(fewest[Fits.TIGHT], 'device')}, and is safe on none."
    return "It fits on none of these." if set(fewest) == {Fits.NO} else ""
