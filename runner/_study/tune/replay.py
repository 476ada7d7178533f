"""Runs a problem's search on the stored rows, up to the first round that they lack."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from analysis.records.flags import Flag
from analysis.records.schema import Row, Status
from runner._job import Job
from runner._plan.search_spaces import Contest
from runner._study.strategy import SoFar, repeat_of
from runner._study.tune.sampling import Space
from runner._study.tune.search import LEAST_BUDGET, Outcome, Search, Trial

# The fresh repeats that a winner gets, unless `repeats` asks for more.
_CONFIRMATIONS = 5
_FAILED = Row(status=Status.CRASHED)


@dataclass(frozen=True)
class Replay:
    """How far a search has come."""

    contest: Contest
    search: Search
    # All that it has asked for, and those of them that it waits for.
    jobs: list[Job]
    due: list[Job]
    # None until it has ended.
    outcome: Outcome | None
    # The unit of the work that a cost is for, if the kernel counts its work.
    unit: str | None


class _RoundIsDue(Exception):
    """The search cannot go on without more rows."""


@dataclass(frozen=True)
class Stage:
    """A search of so many jobs in all, and the failed jobs that each later command ran again."""

    total: int
    retries: Sequence[Collection[str]]


def replay(
    contest: Contest, stages: Sequence[Stage], target: float | None, so_far: SoFar
) -> Replay:
    """Search once for each stage, each time going on from the search before."""
    unit = _common_unit(contest, so_far.rows)
    jobs: list[Job] = []
    due: list[Job] = []
    # Until its last retry comes, a job counts as the failure that it was.
    retries_to_come = Counter(name for stage in stages for names in stage.retries for name in names)

    def costs_of(asked: list[Job], is_first_round: bool) -> list[float | None]:
        rows = [
            _FAILED if retries_to_come[job.name] else so_far.rows.get(job.name, Row())
            for job in asked
        ]
        # If nothing at all runs, the fault is the kernel's or the site's, and may be mended by now.
        is_hopeless = is_first_round and not any(row.status == Status.OK for row in rows)
        for job, row in zip(asked, rows, strict=True):
            if not _has_run(row) or (is_hopeless and not so_far.tried[job.name]):
                due.append(job)
        if due:
            raise _RoundIsDue
        return [_cost(row, is_per_item=unit is not None) for row in rows]

    def measure(trials: list[Trial]) -> list[float | None]:
        asked, is_first_round = [_job_of(contest, trial) for trial in trials], not jobs
        jobs.extend(asked)
        return costs_of(asked, is_first_round)

    places = [_places(values) for values in contest.values.values()]
    space = Space(contest.products, places, lambda setting: contest.job(setting) is not None)
    search = Search(space, measure, max(_CONFIRMATIONS, contest.repeats), target)
    outcome = None
    try:
        for stage in stages:
            if stage.total - search.spent >= LEAST_BUDGET:
                outcome = search.run(stage.total)
            for names in stage.retries:
                retries_to_come.subtract(names)
                failed = {trial: _job_of(contest, trial) for trial in search.failed_trials}
                again = {trial: job for trial, job in failed.items() if job.name in names}
                costs = dict(zip(again, costs_of(list(again.values()), False), strict=True))
                outcome = search.go_on_after_retry(costs, stage.total) or outcome
    except _RoundIsDue:
        outcome = None
    return Replay(contest, search, jobs, due, outcome, unit)


def _job_of(contest: Contest, trial: Trial) -> Job:
    setting, repeat = trial
    job = contest.job(setting)
    assert job is not None
    return repeat_of(job, repeat, is_added=repeat > 0)


def _has_run(row: Row) -> bool:
    """Say whether a row tells of its setting. One that sbatch refused is an error with no date."""
    if row.status == Status.ERROR:
        return bool(row.date)
    return row.status not in ("", Status.PENDING, Status.CANCELLED)


def _common_unit(contest: Contest, rows: Mapping[str, Row]) -> str | None:
    """A larger batch takes longer, and is not slower for that."""
    point = contest.examples[0].point
    units = {
        row.unit if row.items else None
        for row in rows.values()
        if (row.function, row.target, row.status) == (point.function, point.target, Status.OK)
    }
    return units.pop() if len(units) == 1 else None


def _cost(row: Row, is_per_item: bool) -> float | None:
    if row.status != Status.OK or not row.median_time:
        return None
    time = row.median_time
    if row.has_flag(Flag.WORK_CHANGES):
        time = max(time, (row.first_call_time or 0) / (row.inner_loops or 1))
    return math.log(time / (row.items if is_per_item and row.items else 1))


def _places(values: Sequence[Any]) -> list[float] | None:
    """Return each value's place among them from 0 to 1, if they are all numbers."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        return None
    ranks = {number: rank for rank, number in enumerate(sorted(numbers))}
    return [ranks[number] / (len(numbers) - 1) for number in numbers]
