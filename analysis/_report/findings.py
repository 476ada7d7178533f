"""What a curve shows, in a sentence or two. Each says only what the numbers support."""

import math
from collections.abc import Iterable
from operator import itemgetter

from analysis._tables.breakdown import PARTS, share_column
from analysis._tables.labels import count_text
from analysis._tables.phases import phase_losses
from analysis._tables.roofs import Cells
from analysis._tables.scaling import Curve, baseline_of
from analysis.records.flags import Flag
from analysis.records.metrics import OTHER_PHASE
from analysis.records.text import duration, number, one_line, size

# Efficiency between these two counts as holding.
_GOOD, _SUPERLINEAR = 0.9, 1.1
# An interval whose ends are further apart than this factor cannot show that it does.
_WIDEST = 1.5
# Memory falls if less than this share is left. Below so many bytes, bookkeeping outweighs data.
_FALLS, _LEAST_MEMORY = 0.9, 2**22
_UNEXPLAINED = "; the trace cannot say why, as its calls ran at another speed (a larger grid helps)"


def explain(curve: Curve, is_strong: bool) -> str:
    """Describe a strong or a weak curve from its baseline on. A single point gets no words."""
    base = baseline_of(curve)
    curve = [point for point in curve if base and point["devices"] >= base["devices"]]
    if len(curve) < 2:
        return ""
    sound = [point for point in curve if not is_flagged(point, Flag.OVERSUBSCRIBED)]
    if len(sound) < 2 or sound[0] is not base:
        return "There were more devices than cores, so this curve says nothing about scaling."
    last = sound[-1]
    sentences = [_describe_efficiency(sound), describe_work(sound), _describe_floor(sound)]
    if last["efficiency"] < _GOOD and not is_flagged(last, Flag.DISPATCH_BOUND):
        sentences.append(_describe_losing_phase(sound[0], last))
    if any(is_flagged(point, Flag.HIDDEN_GATHER) for point in curve):
        sentences.append(
            "The partitioner puts a whole array on every device, "
            "which adds traffic and repeats work."
        )
    else:
        sentences.append(_describe_leaving_the_node(sound))
    sentences.append(_describe_beyond_the_node(last))
    if any(is_flagged(point, Flag.BUSY_CORES) for point in curve):
        sentences.append("Another program used the same cores, which may be the real cause.")
    if is_strong:
        sentences.append(_describe_memory(sound[0], last))
    return " ".join(filter(None, sentences))


def describe_work(points: Iterable[Cells]) -> str:
    """Say what the efficiency counts, if it is not what the times alone would give."""
    if units := sorted({one_line(point["work_basis"]) for point in points} - {""}):
        return (
            "The work does not simply follow the device count, so efficiency is that of the "
            f"{' or '.join(units)} per second and device."
        )
    return ""


def describe_fit(point: Cells) -> str:
    """Name the terms of a collective's fit that its sizes could measure."""
    terms = []
    if point["latency_us"] > 0:
        terms.append(f"a latency of {number(point['latency_us'], 3)} µs")
    if point["fitted_gbps"] > 0:
        terms.append(f"a bus bandwidth of {number(point['fitted_gbps'], 3)} GB/s")
    return f"{' and '.join(terms)}, to within {point['fit_error']:.0%}" if terms else ""


def is_flagged(point: Cells, flag: Flag) -> bool:
    """Say whether the point has the flag."""
    return bool(point["warnings"]) and str(flag) in point["warnings"].split()


def count_of(point: Cells) -> str:
    """Write a point's count with its noun, as in `8 devices`."""
    return count_text(point["devices"], point["counted"])


def step_out_of_the_node(curve: Curve) -> tuple[Cells, Cells] | None:
    """Return the last point on one node and the first on several, if they can show the network."""
    inside = [point for point in curve if point["nodes"] == 1]
    outside = [point for point in curve if point["nodes"] > 1]
    if not inside or not outside or outside[0]["devices"] < inside[-1]["devices"]:
        return None
    return None if is_flagged(outside[0], Flag.DISPATCH_BOUND) else (inside[-1], outside[0])


def _describe_floor(curve: Curve) -> str:
    """Name the points whose times are a good part dispatch, which no device count shortens."""
    bound = [point for point in curve if is_flagged(point, Flag.DISPATCH_BOUND)]
    if not bound:
        return ""
    others = ", ".join(str(point["devices"]) for point in bound[:-1])
    counts = f"{others} and {count_of(bound[-1])}".removeprefix(" and ")
    floor = max(
        (point["dispatch_time"] for point in bound if point["dispatch_time"] > 0), default=0
    )
    empty = f"the {duration(floor)} of an empty program" if floor else "an empty program"
    return (
        f"On {counts} a call is within ten times of {empty}, so a good part of its time is "
        "JAX's dispatch: use a larger problem."
    )


def _describe_efficiency(curve: Curve) -> str:
    base, last = curve[0], curve[-1]
    against = "" if base["devices"] == 1 else f", against {base['devices']}"
    at_last = f"{_efficiency_at(last)}{against}"
    worst, best = (extreme(curve, key=itemgetter("efficiency")) for extreme in (min, max))
    if worst["efficiency"] >= _GOOD and best["efficiency"] <= _SUPERLINEAR:
        if doubt := _describe_spread(curve):
            return f"Efficiency is {at_last}, but {doubt}."
        return f"Efficiency holds, and is {at_last}."
    if _may_be_ideal(last) and not _GOOD <= last["efficiency"] <= _SUPERLINEAR:
        return (
            f"Efficiency is {at_last}, but its interval ({_bounds(last)}) includes ideal scaling: "
            "more repeats would tell."
        )
    if best["efficiency"] > _SUPERLINEAR * max(1, last["efficiency"]):
        return f"Efficiency is uneven: {_qualified(best)}, and {at_last}."
    if last["efficiency"] > _SUPERLINEAR:
        return f"Efficiency rises to {at_last}{_describe_cache(base, last)}."
    if last["efficiency"] < _GOOD:
        return f"Efficiency falls to {at_last}{_describe_cause(base, last)}."
    if worst["efficiency"] < _GOOD:
        return f"Efficiency dips to {_qualified(worst)}, and is {at_last}."
    return f"Efficiency reaches {_qualified(best)}, and is {at_last}."


def _may_be_ideal(point: Cells) -> bool:
    return point["efficiency_low"] < 1 < point["efficiency_high"]


def _efficiency_at(point: Cells) -> str:
    return f"{point['efficiency']:.0%} at {count_of(point)}"


def _bounds(point: Cells) -> str:
    return f"{point['efficiency_low']:.0%} to {point['efficiency_high']:.0%}"


def _qualified(point: Cells) -> str:
    return _efficiency_at(point) + (" (which may be noise)" if _may_be_ideal(point) else "")


def _describe_spread(curve: Curve) -> str:
    """Say why the times are too uncertain to show that efficiency holds, if they are."""
    known = [point for point in curve if not math.isnan(point["efficiency_low"])]
    if wide := [
        each for each in known if each["efficiency_high"] > _WIDEST * each["efficiency_low"]
    ]:
        widest = max(wide, key=lambda point: point["efficiency_high"] / point["efficiency"])
        return f"its interval at {count_of(widest)} is {_bounds(widest)}: more repeats would tell"
    # If some point ran once, only its own samples and the others' repeats show the spread.
    if len(known) < len(curve) - 1 and any(
        point["value_high"] > _WIDEST * point["value_low"]
        or (is_flagged(point, Flag.NOISY) and point["repeats"] == 1)
        for point in curve
    ):
        return "the times vary too much to say that it holds: more repeats would tell"
    return ""


def _describe_cache(base: Cells, last: Cells) -> str:
    """End the sentence on a superlinear curve. The cache is named only if the sizes point to it."""

    def held(point: Cells) -> float:
        sizes = point["argument_size"] + point["output_size"] + point["temp_size"]
        return sizes * point["devices"]

    if held(last) <= last["cache_size"] and held(base) > base["cache_size"]:
        return ", where the data fits in cache, as the baseline's does not"
    return ", which is more than ideal: check that the baseline is sound"


def _shares(point: Cells) -> dict[str, float] | None:
    shares = {part: point[share_column(part)] for part in PARTS}
    return None if any(map(math.isnan, shares.values())) else shares


def _describe_cause(base: Cells, last: Cells) -> str:
    """Name the parts of the traced call that grew, as the end of a sentence."""
    if not (base["is_traced"] and last["is_traced"]) or is_flagged(last, Flag.DISPATCH_BOUND):
        return ""
    before, after = _shares(base), _shares(last)
    if before is None and base["devices"] == 1:
        # One device communicates with none, whatever its trace says of the other parts.
        before = {"transfer_time": 0, "wait_time": 0}
    if before is None or after is None:
        return _UNEXPLAINED
    # In units of the ideal time, so the parts' growths add up to the efficiency that was lost.
    growth = {part: after[part] / last["efficiency"] - before[part] for part in before}
    largest = sorted(growth, key=lambda part: -growth[part])[:2]
    lost = 1 / last["efficiency"] - 1
    if len(before) < len(PARTS) and sum(growth.values()) < 0.75 * lost:
        return _UNEXPLAINED
    parts = [part for part in largest if growth[part] >= 0.25 * lost]
    # The two make up comm_time, which the transfer alone would understate.
    waits_longer = after["wait_time"] - before["wait_time"] >= 0.03
    if "transfer_time" in parts and "wait_time" not in parts and waits_longer:
        parts.append("wait_time")
    names = {
        "transfer_time": last["comm_kind"] or "communication",
        "wait_time": "waiting for the slowest device",
        "other_time": "time outside the program",
    }
    clauses = []
    for part in parts:
        if part in names:
            shift = f"from {before[part]:.0%} to {after[part]:.0%}"
            clauses.append(f"{names[part]} grows {shift} of the call")
        elif before[part] > 0:
            factor = 1 + growth[part] / before[part]
            clauses.append(f"compute itself takes {factor:.2f} times its ideal time")
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f": {', '.join(clauses)}" if clauses else ""


def _describe_losing_phase(base: Cells, last: Cells) -> str:
    """Name the phase that causes the most of the excess over the ideal time."""
    losses = phase_losses(base, last)
    may_be_noise = last["efficiency_high"] > 1
    if not losses or may_be_noise or not (_shares(base) and _shares(last)):
        return ""
    phase = max(losses, key=losses.__getitem__)
    before, after = (point["phase_shares"].get(phase, 0) for point in (base, last))
    name = "Time outside the phases" if phase == OTHER_PHASE else f"The phase {phase}"
    part = "all" if losses[phase] >= 0.995 else f"{losses[phase]:.0%}"
    return (
        f"{name} causes {part} of the loss, and goes from {before:.0%} to {after:.0%} of the call."
    )


def _describe_memory(base: Cells, last: Cells) -> str:
    """Say so if more devices do not each hold less of one problem."""
    for column, source in (("peak_memory", "as measured"), ("compiler_memory", "by the compiler")):
        before, after = base[column], last[column]
        if before > 0 and after > 0:
            if after < _LEAST_MEMORY or after < _FALLS * before:
                return ""
            return (
                f"Memory per device does not fall with the devices: {size(before)} on "
                f"{base['devices']} and {size(after)} on {last['devices']}, {source}."
            )
    return ""


def _describe_leaving_the_node(curve: Curve) -> str:
    if not (step := step_out_of_the_node(curve)):
        return ""
    before, after = step
    is_small = after["efficiency"] > 0.75 * before["efficiency"]
    may_be_noise = after["efficiency_high"] > before["efficiency"]
    if is_small or may_be_noise:
        return ""
    return (
        f"Leaving one node, from {before['devices']} to {count_of(after)}, takes the time "
        f"from {duration(before['value'])} to {duration(after['value'])} and efficiency from "
        f"{before['efficiency']:.0%} to {after['efficiency']:.0%}."
    )


def _describe_beyond_the_node(last: Cells) -> str:
    if not last["devices"] > last["internode_baseline"]:
        return ""
    return (
        f"Against {last['internode_baseline']:.0f}, the first count beyond one node, efficiency is "
        f"{last['internode_efficiency']:.0%} at {count_of(last)}."
    )
