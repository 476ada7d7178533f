"""Whole commands whose jobs are not run, so that a test decides what each one measures."""

import numpy as np

from analysis.records.schema import Row, Status
from runner import _machine
from runner._command import sweep
from runner._launch.local import Local
from runner._process import job_files
from runner._variables import xla_flags_for

KERNEL = "kernel=custom", "kernel._target_=mine.adjustable", "grid=8", "backend=cpu", "out=out"


class PretendedJobs:
    """`outcome` gets a job's options and its repeat, and returns its time or its `Row`."""

    def __init__(self, monkeypatch):
        self.outcome = lambda options, repeat: 1.0
        self.rounds = []
        self.ran = []
        # Ctrl-C comes when so many jobs have run.
        self.interrupt_at = None
        submit = Local.submit

        def note_round(launcher, jobs):
            self.rounds.append(jobs)
            return submit(launcher, jobs)

        monkeypatch.setattr(Local, "submit", note_round)
        monkeypatch.setattr(Local, "_run", self._run)
        monkeypatch.setattr(sweep, "_show_results", lambda out: None)

    def _run(self, job, folder):
        if len(self.ran) == self.interrupt_at:
            self.interrupt_at = None
            raise KeyboardInterrupt
        self.ran.append(job)
        row = self.outcome(options_of(job), job.repeat)
        if not isinstance(row, Row):
            row = timed(row)
        flags = xla_flags_for(job.backend, {})
        machine = Row(
            device_kind="cpu", cpu_model=_machine.cpu_model(), xla_flags=flags, inputs="{}"
        )
        row = job.to_row() | _machine.versions() | machine | row | job_files.today()
        job_files.end_attempt(folder, row)
        return row


def timed(time, **columns):
    times = dict.fromkeys(["min_time", "median_time", "mean_time", "max_time"], float(time))
    return Row(status=Status.OK, **times, **columns)


def options_of(job):
    return job.point.options


def scatter(size, *seeds):
    """A factor near 1, which is the same whenever the same job is run."""
    return np.random.default_rng(seeds).lognormal(0, size)
