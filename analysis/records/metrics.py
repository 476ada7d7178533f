"""The columns that `--metric` takes, and how their values are to be read."""

from analysis.records.columns import BYTES, MILLISECONDS, Column, Role
from analysis.records.flags import FLAG_MEANINGS, Flag
from analysis.records.schema import COLUMNS, SPREAD

PHASE = SPREAD["phases"]
# The phase of whatever belongs to no other.
OTHER_PHASE = "other"

_ROLES = (Role.MEASURED, Role.TRACED, Role.COMPILER, Role.WORK)

# Each `phase.NAME` is one too.
MEASURED_COLUMNS = tuple(
    name
    for name, column in COLUMNS.items()
    if column.role in _ROLES and (column.unit in (MILLISECONDS, BYTES) or column.more_is_better)
)


# Each of these is the time of a whole call.
CALL_TIMES = ("median_time", "min_time", "mean_time", "max_time", "last_time")
COMPILE_TIMES = ("jit_time", "trace_time", "lower_time", "compile_time")
# These doubt only the timed calls, and these all that is on a clock.
_OF_CALLS = (
    Flag.NOISY,
    Flag.DISPATCH_BOUND,
    Flag.SLOW_TRANSPORT,
    Flag.RECOMPILED,
    Flag.WORK_CHANGES,
)
_OF_CLOCKS = (Flag.OVERSUBSCRIBED, Flag.BUSY_CORES, Flag.SHARED_NODE, Flag.FEW_CORES)
_OF_SOME_COLUMNS = {
    Flag.INFLATED_MEAN: ("mean_time", "max_time", "std_time"),
    Flag.AUDIT_FAILED: ("comm_bytes",),
    Flag.DISAGREES: (),
    Flag.PGLE_EMPTY: (),
}


def bears_on(flag_name: str, metric: str) -> bool:
    """Say whether a flag is a reason to doubt this metric. Another tool's flag may be."""
    if flag_name not in FLAG_MEANINGS:
        return True
    flag = Flag[flag_name.upper()]
    if flag in _OF_SOME_COLUMNS:
        return metric in _OF_SOME_COLUMNS[flag]
    if flag is Flag.TRACE_FAILED:
        return describe_metric(metric).role is Role.TRACED
    if flag in _OF_CALLS:
        return not is_size(metric) and metric not in COMPILE_TIMES
    return flag not in _OF_CLOCKS or not is_size(metric)


def describe_metric(name: str) -> Column:
    """Return the declaration of a column, or make one for a phase."""
    if name.startswith(PHASE):
        label = f"Time in {name.removeprefix(PHASE)}"
        return Column(float, Role.TRACED, "A phase's part of a call", MILLISECONDS, label)
    return COLUMNS.get(name) or Column(float, Role.CIRCUMSTANCE, "A derived value", label=name)


def is_time(name: str) -> bool:
    """Say whether a metric is in milliseconds."""
    return describe_metric(name).unit == MILLISECONDS


def is_size(name: str) -> bool:
    """Say whether a metric is in bytes."""
    return describe_metric(name).unit == BYTES


def more_is_better(name: str) -> bool:
    """Say whether a metric is a rate."""
    return describe_metric(name).more_is_better
