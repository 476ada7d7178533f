"""Whether a value is that of a call, or of one of the iterations that a call holds."""

import pandas as pd

from analysis.records.columns import Role
from analysis.records.metrics import CALL_TIMES, describe_metric
from analysis.records.schema import Status

_OF_AN_ITERATION = (*CALL_TIMES, "std_time", "comm_bytes")


def iterations_of_a_call(rows: pd.DataFrame, metric: str) -> str:
    """Write how many a call holds, as `10` or `1 to 64`, unless the metric is a whole call's."""
    if metric not in _OF_AN_ITERATION and describe_metric(metric).role is not Role.TRACED:
        return ""
    loops = rows["inner_loops"][rows["status"] == Status.OK].astype(float).fillna(1)
    if not loops.max() > 1:
        return ""
    return " to ".join(dict.fromkeys(f"{count:,.0f}" for count in (loops.min(), loops.max())))


def for_one_iteration(rows: pd.DataFrame, metric: str) -> str:
    """Return the clause that a sentence on the metric's values needs, if any."""
    count = iterations_of_a_call(rows, metric)
    return count and f", for one of a call's {count} iterations"
