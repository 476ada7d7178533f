"""What a curve shows, in a sentence or two. Each says only what the numbers support."""

import math

import pandas as pd

from analysis._tables.doubts import flags_of
from analysis._text import counted, number

PARTS = {"compute_time": "compute", "transfer_time": "transfer", "wait_time": "waiting", "other_time": "the rest"}
# A traced call that differs more than this from a timed one explains some other call.
_FAITHFUL = 0.3
_GOOD = 0.9


def shares(points: pd.DataFrame, tolerance: float = _FAITHFUL) -> pd.DataFrame:
    """Each part's share of the traced call. Empty where its length is not within `tolerance` of the timed calls'."""
    parts = points.assign(transfer_time=points["comm_time"] - points["wait_time"].fillna(0))
    parts = parts[list(PARTS)].fillna({"wait_time": 0})
    # Rows that give only compute and collectives leave the rest to the time.
    parts["other_time"] = parts["other_time"].fillna(
        (points["time"] - points["compute_time"] - points["comm_time"]).clip(lower=0)
    )
    total = parts.sum(axis=1, skipna=False)
    return parts.div(total.where((total / points["time"] - 1).abs() <= tolerance), axis=0)


def curve_name(curve: pd.DataFrame) -> str:
    first = curve.iloc[0]
    return ", ".join(filter(None, [first["label"] or first["function"], first["panel"]]))


def explain(curve: pd.DataFrame) -> str:
    """For a strong or weak curve. Empty for a single point."""
    if len(curve) < 2:
        return ""
    flags = flags_of(curve["warnings"])
    sound = curve[~curve["warnings"].str.contains("oversubscribed")]
    if len(sound) < 2 or sound.index[0] != curve.index[0]:
        return "There were more devices than cores, so this curve says nothing about scaling."
    sentences = [_efficiency(sound)]
    if "hidden_gather" in flags:
        sentences.append("The partitioner gathers a whole array on every device, which adds traffic and repeats work.")
    elif step := _leaving_the_node(sound):
        sentences.append(step)
    if "busy_cores" in flags:
        sentences.append("Another program used the same cores, which may be the real cause.")
    return " ".join(sentences)


def _efficiency(curve: pd.DataFrame) -> str:
    base, last = curve.iloc[0], curve.iloc[-1]
    against = "" if base["devices"] == 1 else f", against {base['devices']}"
    at = f"{last['efficiency']:.0%} at {counted(int(last['devices']), 'device')}{against}"
    if curve["efficiency"].min() >= _GOOD and last["efficiency"] <= 1.1:
        return f"Efficiency holds, and is {at}."
    if last["efficiency_low"] < 1 < last["efficiency_high"]:
        bounds = f"{last['efficiency_low']:.0%} to {last['efficiency_high']:.0%}"
        return f"Efficiency is {at}, but its interval ({bounds}) includes ideal scaling: more repeats would tell."
    if last["efficiency"] > 1.1:
        return f"Efficiency rises to {at}: the baseline is slow, as when only the smaller shards fit in cache."
    if last["efficiency"] >= _GOOD:
        worst = curve.loc[curve["efficiency"].idxmin()]
        return f"Efficiency dips to {worst['efficiency']:.0%} at {worst['devices']} devices, and is {at}."
    return f"Efficiency falls to {at}{_cause(curve)}."


def _cause(curve: pd.DataFrame) -> str:
    ends = curve.iloc[[0, -1]]
    parts = shares(ends)
    if parts.isna().any(axis=None):
        traced = shares(ends, math.inf).notna().all(axis=None)
        return "; the trace cannot say why, as its calls ran at another speed (a larger grid helps)" if traced else ""
    before, after = (row for _, row in parts.iterrows())
    last = curve.iloc[-1]
    # In units of the ideal time, so the parts' growths add up to the efficiency that was lost.
    growth = after / last["efficiency"] - before
    largest = growth.nlargest(2)
    named = list(largest.index[largest >= 0.25 * growth.sum()])
    # The two make up comm_time, which the transfer alone would understate.
    if "transfer_time" in named and "wait_time" not in named and after["wait_time"] - before["wait_time"] >= 0.03:
        named.append("wait_time")
    clauses = []
    for part in named:
        if part == "compute_time":
            if before[part] > 0:
                clauses.append(f"compute itself takes {1 + growth[part] / before[part]:.2f} times its ideal time")
            continue
        names = {"transfer_time": last["comm_kind"] or "communication", "wait_time": "waiting for the slowest device"}
        name = names.get(part, "time outside the program")
        clauses.append(f"{name} grows from {before[part]:.0%} to {after[part]:.0%} of the call")
    listed = [", ".join(clauses[:-1]), *clauses[-1:]]
    return f": {', and '.join(filter(None, listed))}" if clauses else ""


def _leaving_the_node(curve: pd.DataFrame) -> str:
    inside, outside = curve[curve["nodes"] == 1], curve[curve["nodes"] > 1]
    if inside.empty or outside.empty:
        return ""
    before, after = inside.iloc[-1], outside.iloc[0]
    small = after["efficiency"] > 0.75 * before["efficiency"] or after["efficiency_high"] > before["efficiency"]
    if small or after["devices"] < before["devices"]:
        return ""
    return (
        f"Leaving one node, from {before['devices']} to {after['devices']} devices, takes the time from "
        f"{number(before['time'], 3)} to {number(after['time'], 3)} ms and efficiency from {before['efficiency']:.0%} "
        f"to {after['efficiency']:.0%}."
    )
