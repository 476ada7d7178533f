"""The study loop: ask a strategy for jobs, have a launcher run them, and ask again."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from analysis.records.directory import gather, job_folder, read_rows
from analysis.records.schema import Row
from analysis.records.text import counted
from runner._job import Job
from runner._launch.launcher import Launcher
from runner._launch.progress import Progress
from runner._messages import say
from runner._process import job_files
from runner._study.changes import require_one_source
from runner._study.strategy import SoFar, Strategy


class Study:
    """The rounds of one command. `so_far` follows them."""

    def __init__(self, strategy: Strategy, out: Path, rows: Mapping[str, Row]) -> None:
        self._strategy, self._out = strategy, out
        self._tried: Counter[str] = Counter()
        self.so_far = self._with_rows(rows)

    def _with_rows(self, rows: Mapping[str, Row]) -> SoFar:
        twice = {name for name in rows if job_files.was_measured_twice(job_folder(self._out, name))}
        return SoFar(rows, self._tried, twice)

    def next_jobs(self) -> list[Job]:
        """Return the next round, or refuse to choose it by rows of different code."""
        strategy, rows = self._strategy, self.so_far.rows
        if strategy.max_jobs:
            own = (rows[job.name] for job in strategy.jobs(self.so_far) if job.name in rows)
            require_one_source(own, self._out, strategy.takes_rerun)
        return strategy.next_jobs(self.so_far)

    def run(
        self,
        jobs: list[Job],
        launcher: Launcher,
        prepare: Callable[[list[Job]], list[Job]],
        advice_given: Collection[str],
    ) -> bool:
        """Run this round and all that follow. Return False if jobs were left to go on alone."""
        while jobs:
            self._tried.update(job.name for job in jobs)
            unfinished = launcher.submit(jobs)
            gather(self._out)
            if unfinished and not launcher.waits:
                return False
            if unfinished:
                with Progress(unfinished, advice_given) as progress:
                    while launcher.poll(progress):
                        pass
                advice_given = progress.said
            self.so_far = self._with_rows(read_rows(self._out))
            if jobs := prepare(self.next_jobs()):
                say(_describe_round(jobs))
        return True


def _describe_round(jobs: list[Job]) -> str:
    points = counted(len({job.point.name for job in jobs}), "point")
    text = f"Next round: {counted(len(jobs), 'job')} of {points}."
    if again := sum(job.is_second_try for job in jobs):
        text += f" Another program disturbed {again:,} of them the first time."
    return text
