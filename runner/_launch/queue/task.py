"""What a task does on its nodes: its jobs, one after the other."""

import signal
from collections.abc import Callable
from pathlib import Path

from analysis.records.directory import gather, job_folder, job_folders, write_row
from analysis.records.schema import FAILURES, Row, Status
from runner._job import Job
from runner._launch.queue.ledger import RESTARTED, Ledger, Ticket, ticket_of
from runner._launch.queue.scheduler import State, Task
from runner._process import job_files

_STILL_PENDING = Row(status=Status.PENDING, reason="the allocation was interrupted")

# It runs a job in its folder, and writes the row with what the last argument says of a failure.
RunJob = Callable[[Job, Path, Callable[[Row], Row]], Row]


class TaskRunner:
    """`own_task` asks the scheduler for this very task, and gives None if there is no answer."""

    def __init__(
        self,
        ledger: Ledger,
        ticket: Ticket,
        own_task: Callable[[], Task | None],
        may_be_requeued: bool,
    ) -> None:
        self._ledger, self._ticket, self._out = ledger, ticket, ledger.out
        self._own_task, self._may_be_requeued = own_task, may_be_requeued
        self._is_terminated = False
        # The scheduler ends the ranks itself. This process stays until it has written the rows.
        signal.signal(signal.SIGTERM, self._note_termination)

    def run(self, jobs: list[Job], run_job: RunJob) -> None:
        """Run those of the jobs that are still this task's to run."""
        for job in jobs:
            folder = job_folder(self._out, job.name)
            if ticket_of(folder) != self._ticket or not job_files.pending_row(folder):
                continue
            if self._is_terminated:
                job_files.give_up(folder, self._explain_termination())
                continue
            row = run_job(job, folder, self._explain_failure)
            print(f"{job.name}: {row.status}", flush=True)
        # Nobody may be waiting, so the last task to end brings results.csv up to date.
        if not any(map(job_files.pending_row, reversed(job_folders(self._out)))):
            gather(self._out)

    def take_up_interrupted_jobs(self, jobs: list[Job]) -> None:
        """After a requeue, reopen the jobs whose ranks were ended before this process knew why."""
        print(RESTARTED, flush=True)
        for job in jobs:
            folder = job_folder(self._out, job.name)
            if ticket_of(folder) == self._ticket:
                job_files.recover(folder)
                row = job_files.latest_row(folder)
                if row and row.status in (Status.CRASHED, Status.CANCELLED):
                    write_row(job_files.attempt_folder(folder), job.to_row() | _STILL_PENDING)

    def _note_termination(self, *frame: object) -> None:
        self._is_terminated = True

    def _explain_failure(self, row: Row) -> Row:
        """Return what only the allocation knows of a job that has no result."""
        if row.status not in FAILURES:
            return Row()
        # The ranks may have had the scheduler's signal before this process.
        task = self._own_task()
        if task and task.state is not State.RUNNING:
            self._is_terminated = True
        return self._explain_termination() if self._is_terminated else Row()

    def _explain_termination(self) -> Row:
        reason = f"the allocation was told to end; see {self._ledger.log_of(self._ticket)}"
        stated = self._ledger.stated_ending(self._ticket, self._own_task())
        outcome = stated or Row(status=Status.CANCELLED, reason=reason)
        # The task may be started again. If it is not, a waiting command ends the job.
        may_go_on = self._may_be_requeued and outcome.status in (Status.CRASHED, Status.CANCELLED)
        return _STILL_PENDING if may_go_on else outcome
