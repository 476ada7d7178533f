"""All the tables that a set of rows has the data for.

The terminal, the figures and the page show the same ones.
"""

import contextlib
import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from analysis._tables.collectives import Collectives, collectives
from analysis._tables.ranking import THRESHOLD, Ranking, contests_of, ranking
from analysis._tables.roofline import Roofline, roofline, warn_of_low_roofs
from analysis._tables.runs import is_collective, pdims_names, volumes
from analysis._tables.scaling import Curves, View, make_curves, scalings_of
from analysis._tables.usage import compiler_memory
from analysis.records.errors import InputError
from analysis.records.schema import Status
from analysis.records.text import SIZE_UNITS


@dataclass(frozen=True)
class Study:
    """The rows and their tables. A table is None if the rows have no data for it."""

    runs: pd.DataFrame
    metric: str
    baseline: int | None = None
    # The strong curves and the weak ones.
    scaling: list[Curves] = field(default_factory=list)
    roofline: Roofline | None = None
    collectives: Collectives | None = None
    # Only if the rows vary settings, and no curve has more than one device count.
    ranking: Ranking | None = None

    @property
    def _finished(self) -> pd.DataFrame:
        return self.runs[_has_result(self.runs, self.metric) & ~is_collective(self.runs)]

    @cached_property
    def sizes(self) -> Curves | None:
        """Time against the grid. This and the next two are only drawn, so they wait for that."""
        finished = self._finished
        if volumes(finished).nunique() < 2 or "strong" not in scalings_of(finished):
            return None
        return self._quietly("size")

    @cached_property
    def every_pdims(self) -> Curves | None:
        """The curves with all their process grids."""
        finished = self._finished
        if pdims_names(finished).nunique() <= finished["devices"].nunique():
            return None
        return self._quietly(scalings_of(finished)[0], every_pdims=True)

    @cached_property
    def memory(self) -> Curves | None:
        """The compiler's MiB per device."""
        finished = self._finished
        if finished["devices"].nunique() < 2:
            return None
        return _memory_curves(finished, scalings_of(finished)[0])

    def _quietly(self, view: View, every_pdims: bool = False) -> Curves:
        # The scaling curves have already warned of rows that are left out.
        with warnings.catch_warnings(action="ignore"):
            kernels = self.runs[~is_collective(self.runs)]
            return make_curves(kernels, view, self.metric, every_pdims=every_pdims)

    @property
    def scaling_without_rivals(self) -> list[Curves]:
        """The curves less the points that the ranking shows, each of which is 100% efficient."""
        if self.ranking is None:
            return self.scaling
        ranked = contests_of(self.ranking.frame)
        parts = [
            curves.with_frame(curves.frame[~contests_of(curves.frame).isin(ranked)])
            for curves in self.scaling
        ]
        return [curves for curves in parts if len(curves.frame)]

    @property
    def probes_both_roofs(self) -> bool:
        """Whether the rows measure the hardware's roofs, which then lead what is shown."""
        return self.roofline is not None and self.roofline.probes_both_roofs


def make_study(runs: pd.DataFrame, metric: str, baseline: int | None = None) -> Study:
    """Compute every table of these rows."""
    has_result = _has_result(runs, metric)
    exchanges = collectives(runs, metric) if (has_result & is_collective(runs)).any() else None
    kernels = runs[~is_collective(runs)]
    finished = kernels[has_result[kernels.index]]
    if finished.empty:
        return Study(runs, metric, collectives=exchanges)
    views = scalings_of(kernels)
    scaling = [make_curves(kernels, view, metric, baseline=baseline).with_cost() for view in views]
    roofs = _roofline_if_known(kernels, metric)
    if roofs:
        warn_of_low_roofs(roofs.frame)
    if roofs and roofs.probes_both_roofs:
        # The roofline shows each point, so only real curves add anything to it.
        scaling = [curves.without_lone_points() for curves in scaling if curves.has_lines]
    return Study(
        runs,
        metric,
        baseline,
        scaling=scaling,
        roofline=roofs,
        collectives=exchanges,
        ranking=None if any(each.has_lines for each in scaling) else _ranking(kernels, metric),
    )


def _has_result(runs: pd.DataFrame, metric: str) -> pd.Series:
    return (runs["status"] == Status.OK) & (runs[metric] > 0)


def _ranking(runs: pd.DataFrame, metric: str) -> Ranking | None:
    if len(runs) < 2:
        return None
    # Most sweeps have no rivals, and the curves have already warned of rows that are left out.
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        return ranking(runs, THRESHOLD, metric)
    return None


def _memory_curves(runs: pd.DataFrame, view: View) -> Curves | None:
    held = compiler_memory(runs)
    if not (held > 0).any():
        return None
    # The compiler's figures are exact, so flags, intervals and ties do not apply to them.
    sized = runs.assign(memory=held / SIZE_UNITS["MiB"], warnings="", dispatch_time=math.nan)[
        held > 0
    ]
    curves = make_curves(sized, view, "memory")
    return curves.with_frame(curves.frame.drop(columns=["value_low", "value_high"]).assign(ties=""))


def _roofline_if_known(runs: pd.DataFrame, metric: str) -> Roofline | None:
    # Nobody asked for a roofline here, so a missing roof is no cause for a warning.
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        table = roofline(runs, metric=metric)
        if table.frame["roof_fraction"].notna().any() or table.probes_flops:
            return table
    return None
