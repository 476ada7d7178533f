"""What a point's traced calls show: their parts, their phases, and the POP method's factors."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from analysis._points.curve import Curve
from analysis._points.point import Point
from analysis._points.series import spread_columns
from analysis.records.metrics import OTHER_PHASE, PHASE

# A traced call that differs more than this from a timed one explains some other call.
_TOLERANCE = 0.3


class Factors(NamedTuple):
    """Their product is the efficiency, times the first two factors of the baseline."""

    load_balance: float = math.nan
    communication_efficiency: float = math.nan
    computation_scaling: float = math.nan


def _parts(point: Point) -> dict[str, float]:
    compute, collectives = point.number("compute_time"), point.number("comm_time")
    waiting = point.number("wait_time", 0)
    # Rows that give only compute and collectives leave the rest to the time.
    rest = point.number("other_time", max(0, point.value.value - compute - collectives))
    return {"compute": compute, "transfer": collectives - waiting, "waiting": waiting, "rest": rest}


def _as_shares(times: dict[str, float]) -> dict[str, float]:
    total = sum(times.values())
    return {name: time / total for name, time in times.items()} if total > 0 else {}


def traced_shares(point: Point) -> dict[str, float]:
    """Return the shares of compute, transfer, waiting and the rest, if the point has a trace."""
    return _as_shares(_parts(point))


def faithful_shares(point: Point) -> dict[str, float]:
    """Return them only if the traced calls took about as long as the timed ones."""
    parts = _parts(point)
    is_faithful = abs(sum(parts.values()) / point.value.value - 1) <= _TOLERANCE
    return _as_shares(parts) if is_faithful else {}


def factors(curve: Curve, point: Point) -> Factors:
    """Split a point's efficiency. A trace can explain only the time of a whole call."""
    useful = faithful_shares(point).get("compute")
    if not useful or not point.metric.times_a_call:
        return Factors()
    compute = point.number("compute_time")
    # A row without the longest time had, at most, the mean and all of the waiting.
    balance = compute / point.number("max_compute_time", compute + point.number("wait_time", 0))
    at_base = (curve.baseline and faithful_shares(curve.baseline).get("compute")) or math.nan
    return Factors(balance, useful / balance, curve.efficiency(point).value * at_base / useful)


def phase_shares(point: Point) -> dict[str, float]:
    """Return the share of every phase that a point has."""
    columns = spread_columns(point.cells, "phases") if point.cells["phases"] else []
    names = [name for name in columns if point.number(name) > 0]
    return _as_shares({name.removeprefix(PHASE): point.number(name) for name in names})


def phases_of(points: Iterable[Point]) -> list[str]:
    """Return the phases of these points, largest first."""
    totals: Counter[str] = Counter()
    for point in points:
        totals.update(phase_shares(point))
    return sorted(totals, key=lambda name: (name == OTHER_PHASE, -totals[name]))


def phase_efficiency(curve: Curve, point: Point, phase: str) -> float:
    """Return the call's efficiency, corrected by how the phase's share has changed."""
    if curve.baseline is None:
        return math.nan
    before, after = (phase_shares(each).get(phase, math.nan) for each in (curve.baseline, point))
    return curve.efficiency(point).value * before / after


def growth(
    before: dict[str, float], after: dict[str, float], efficiency: float
) -> dict[str, float]:
    """Return by how much each share grew, in units of the ideal time.

    They add up to the point's excess over that time.
    """
    return {name: after.get(name, 0) / efficiency - before.get(name, 0) for name in before | after}
