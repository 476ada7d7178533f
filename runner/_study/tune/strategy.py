"""Runs the searches of all problems side by side, so that they share their rounds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from analysis.records.schema import FAILURES, Row, Status
from runner._job import Job
from runner._messages import Refused
from runner._plan.config import Command
from runner._plan.search_spaces import Contest
from runner._study.strategy import Allowance, SoFar, Strategy, in_running_order
from runner._study.tune.budget import Budget
from runner._study.tune.replay import Replay, Stage, replay
from runner._study.tune.summary import summary


class Tune(Strategy):
    """`Strategy` says what each method is for."""

    max_jobs: int
    takes_rerun = False

    def __init__(
        self, contests: Sequence[Contest], command: Command, waits: bool, rows: Mapping[str, Row]
    ) -> None:
        """A command that `waits` sees its rounds to their end."""
        self._contests, self._target = contests, command.settle
        self.examples = [job for contest in contests for job in contest.examples]
        budget = Budget.read(command.out, contests, len(rows))
        self.max_jobs = command.max_jobs or budget.default_limit(contests)
        self._budget = budget.raised_to(self.max_jobs, contests)
        self._shares = self._budget.shares(contests)
        replays = self._replays(SoFar(rows))
        if not any(each.jobs for each in replays):
            reason = next((job.skip for job in self.examples if job.skip), "")
            raise Refused(f"no job can run: {reason}")
        # Where each command queues one round, one retry must do, or the search would never end.
        spared = set() if waits else self._budget.retried
        self._retries = [
            job
            for each in replays
            for job in each.jobs
            if _has_failed(job, rows) and job not in each.due and job.name not in spared
        ]
        if self._retries:
            self._budget = self._budget.with_retry([job.name for job in self._retries])

    def _stages(self, totals: Sequence[int]) -> list[Stage]:
        return [Stage(total, self._budget.retries_after(n)) for n, total in enumerate(totals)]

    def _replays(self, so_far: SoFar) -> list[Replay]:
        return [
            replay(contest, self._stages(totals), self._target, so_far)
            for contest, totals in zip(self._contests, self._shares, strict=True)
        ]

    def begin(self, out: Path) -> None:
        self._budget.write(out, self._contests)

    def jobs(self, so_far: SoFar) -> list[Job]:
        return [job for each in self._replays(so_far) for job in each.jobs]

    def next_jobs(self, so_far: SoFar) -> list[Job]:
        asked = (job for each in self._replays(so_far) for job in each.due)
        due = {job.name: job for job in (*self._retries, *asked)}.values()
        # The budgets keep within max_jobs, unless it was lowered or another command added jobs.
        room, jobs = self.max_jobs - len(so_far.rows), []
        for job in in_running_order([job for job in due if not so_far.tried[job.name]]):
            room -= job.name not in so_far.rows
            if room >= 0 or job.name in so_far.rows:
                jobs.append(job)
        return jobs

    def allowances(self, so_far: SoFar) -> list[Allowance]:
        return [
            Allowance(totals[-1] - each.search.spent, each.contest.examples)
            for each, totals in zip(self._replays(so_far), self._shares, strict=True)
            if each.due
        ]

    def conclusion(self, so_far: SoFar) -> str:
        return "\n\n".join(summary(each, so_far.rows) for each in self._replays(so_far))


def _has_failed(job: Job, rows: Mapping[str, Row]) -> bool:
    return job.name in rows and rows[job.name].status in (*FAILURES, Status.SKIPPED)
