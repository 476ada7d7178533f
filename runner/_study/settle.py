"""The strategy of `settle`: more repeats for the points whose intervals are too wide."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from analysis.records.flags import Flag
from analysis.records.identity import ENVIRONMENT, point_name_of
from analysis.records.schema import Row, Status
from analysis.records.text import aligned, counted
from runner._job import Job
from runner._messages import Refused
from runner._plan.command_lines import telling_names
from runner._plan.jobs import PlannedPoint
from runner._study.stopping import relative_width, repeats_needed, repeats_to_add
from runner._study.strategy import (
    Allowance,
    SoFar,
    Strategy,
    in_running_order,
    repeat_of,
    rivals_key,
    unfinished,
)

_TIMES_THE_PLAN = 10
_MOST_POINTS_SHOWN = 30


@dataclass(frozen=True)
class _Record:
    """What a point's jobs have come to."""

    job: Job
    # The logarithms of the times that are repeats of each other.
    values: list[float]
    next_repeat: int
    # Why more repeats would be of no use, if they would not.
    hopeless: str


class Settle(Strategy):
    """The planned repeats come first. `Strategy` says what each method is for."""

    max_jobs: int

    def __init__(
        self,
        points: Sequence[PlannedPoint],
        target: float,
        max_jobs: int | None,
        rows: Mapping[str, Row],
    ) -> None:
        self._points, self._target = points, target
        self.examples = [point.job for point in points]
        names = {job.point.name for job in self.examples}
        planned = {each.job.point.job_name(n) for each in points for n in range(each.repeats)}
        others = sum(point_name_of(name) not in names for name in rows)
        self.max_jobs = max_jobs or others + _TIMES_THE_PLAN * len(planned)
        if planned - rows.keys() and (least := len(planned | rows.keys())) > self.max_jobs:
            raise Refused(
                f"max_jobs={self.max_jobs} is below the {least:,} jobs that the sweep has before "
                "any is added: raise it, or plan fewer."
            )

    def jobs(self, so_far: SoFar) -> list[Job]:
        rows = _by_point(so_far.rows)
        jobs = [
            repeat_of(point.job, repeat, is_added=repeat >= point.repeats)
            for point in self._points
            for repeat in sorted({*range(point.repeats), *rows[point.job.point.name]})
        ]
        return in_running_order(jobs)

    def next_jobs(self, so_far: SoFar) -> list[Job]:
        jobs = self.jobs(so_far)
        if left := unfinished(jobs, so_far):
            return left
        room = self._room(so_far)
        again = [replace(job, is_second_try=True) for job in jobs if _is_disturbed(job, so_far)]
        again = again[:room]
        # A disturbed time would widen its interval, so that point waits for the new one.
        waiting = {job.point.name for job in again}
        records = [
            record
            for record in self._records(so_far)
            if record.job.point.name not in waiting or len(record.values) == 1
        ]
        return again + self._added_round(records, room - len(again))

    def _room(self, so_far: SoFar) -> int:
        return max(0, self.max_jobs - len(so_far.rows) - len(so_far.measured_twice))

    def _records(self, so_far: SoFar) -> list[_Record]:
        rows = _by_point(so_far.rows)
        return [_record_of(job, rows[job.point.name]) for job in self.examples]

    def _added_round(self, records: list[_Record], room: int) -> list[Job]:
        """Rivals that are too wide get the same repeats, so that they can be compared in pairs."""
        rivals: dict[tuple, list[_Record]] = defaultdict(list)
        counts: dict[tuple, int] = defaultdict(int)
        for record in records:
            if not record.hopeless and (count := repeats_to_add(record.values, self._target)):
                key = rivals_key(record.job)
                rivals[key].append(record)
                counts[key] = max(counts[key], count)
        jobs: list[Job] = []
        for turn in range(max(counts.values(), default=0)):
            for key, group in rivals.items():
                if turn < counts[key] and len(jobs) + len(group) <= room:
                    repeat = max(record.next_repeat for record in group) + turn
                    jobs += [repeat_of(record.job, repeat, is_added=True) for record in group]
        return in_running_order(jobs)

    def allowances(self, so_far: SoFar) -> list[Allowance]:
        due = self.next_jobs(so_far)
        new = sum(job.is_second_try or job.name not in so_far.rows for job in due)
        examples = [job for job in self.examples if not job.skip]
        return [Allowance(max(0, self._room(so_far) - new), examples)] if due else []

    def conclusion(self, so_far: SoFar) -> str:
        records = [record for record in self._records(so_far) if not record.job.skip]
        names = telling_names([record.job for record in records])
        settled, others, missing, looks_settled = [], [], 0, False
        for name, record in zip(names, records, strict=True):
            width, count = relative_width(record.values), len(record.values)
            line = [name, str(count), f"±{width:.1%}" if math.isfinite(width) else ""]
            if record.hopeless:
                others.append([*line, record.hopeless])
            elif not repeats_to_add(record.values, self._target):
                settled.append([*line, "settled"])
            else:
                more = repeats_needed(record.values, self._target) - count
                others.append([*line, f"needs about {counted(more, 'more repeat')}"])
                missing += more
                looks_settled |= width <= self._target
        lines = [*others, *settled]
        parts = [
            f"{len(settled):,} of {counted(len(records), 'point')} settled within "
            f"{100 * self._target:g}%.",
            aligned([["point", "repeats", "interval", "state"], *lines[:_MOST_POINTS_SHOWN]]),
        ]
        if len(lines) > _MOST_POINTS_SHOWN:
            parts.append(f"The table leaves out {len(lines) - _MOST_POINTS_SHOWN:,} more.")
        if looks_settled:
            parts.append("An interval from few repeats may be narrow by luck, so it needs more.")
        if missing:
            enough = len(so_far.rows) + len(so_far.measured_twice) + missing
            parts.append(
                f"max_jobs={self.max_jobs} ended the rounds. "
                f"With the same out, max_jobs={enough} should settle the rest."
            )
        return "\n".join(parts)


def _by_point(rows: Mapping[str, Row]) -> dict[str, dict[int, Row]]:
    """Return each point's rows by their repeats."""
    found: dict[str, dict[int, Row]] = defaultdict(dict)
    for name, row in rows.items():
        if (point := point_name_of(name)) != name:
            found[point][int(name.removeprefix(f"{point}-r"))] = row
    return found


def _record_of(job: Job, rows: Mapping[int, Row]) -> _Record:
    # A queue may give a point's jobs different hardware or libraries. Those rows do not pool.
    pools: dict[tuple, list[float]] = defaultdict(list)
    for row in rows.values():
        if row.status == Status.OK and row.median_time and not row.has_flag(Flag.OLD_RESULT):
            cells = row.cells()
            identity = tuple(cells[name] for name in (*ENVIRONMENT, "imports"))
            pools[identity].append(math.log(row.median_time))
    results = sum(map(len, pools.values()))
    hopeless = ""
    if any(row.status == Status.WRONG for row in rows.values()):
        hopeless = "gave a wrong result"
    elif 2 * results <= len(rows):
        hopeless = f"{len(rows) - results} of {counted(len(rows), 'job')} gave no result"
    values = max(pools.values(), key=len, default=[])
    return _Record(job, values, max(rows, default=-1) + 1, hopeless)


def _is_disturbed(job: Job, so_far: SoFar) -> bool:
    """Each job gets one more try, since the other program may be there to stay."""
    row = so_far.rows.get(job.name)
    has_a_try_left = job.name not in so_far.measured_twice and so_far.tried[job.name] < 2
    return bool(row and row.has_flag(Flag.BUSY_CORES) and has_a_try_left and not job.skip)
