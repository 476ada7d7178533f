"""What a command says of its jobs: before they run, in place of running them, and afterwards."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from analysis.records.dims import dims_text, grid_text
from analysis.records.directory import RESULTS, job_folder
from analysis.records.identity import to_json
from analysis.records.schema import FAILURES, Row, Status
from analysis.records.text import aligned, counted, number
from runner._job import Job
from runner._launch.launcher import Launcher
from runner._messages import say
from runner._process import job_files
from runner._study.strategy import SoFar, Strategy
from runner._variables import scrubbed

_MOST_SKIPS_SHOWN = 10


def _summary(jobs: list[Job], left: list[Job]) -> str:
    skipped = sum(bool(job.skip) for job in left)
    total = len({job.name for job in (*jobs, *left)})
    counts = {
        "to run": len(left) - skipped,
        "finished before": total - len(left),
        "skipped": skipped,
    }
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"{counted(total, 'job')} ({parts})"


def announce(out: Path, strategy: Strategy, so_far: SoFar, left: list[Job]) -> None:
    """Say what is about to be run."""
    jobs = strategy.jobs(so_far)
    more = f", and later rounds up to max_jobs={strategy.max_jobs}" if strategy.max_jobs else ""
    say(f"{_summary(jobs, left)} in {out}{more if left else ''}")
    for reason in list(dict.fromkeys(job.skip for job in left if job.skip))[:_MOST_SKIPS_SHOWN]:
        say(f"skipped: {reason}")


def dry_run(out: Path, strategy: Strategy, so_far: SoFar, launcher: Launcher) -> None:
    """Print the next round, how it would be placed, and the most that may follow it."""
    jobs, left = strategy.jobs(so_far), strategy.next_jobs(so_far)
    print(_table_of_points(list({job.name: job for job in (*jobs, *left)}.values()), left))
    running = [job for job in left if not job.skip]
    print(scrubbed(launcher.preview(running)))
    if strategy.max_jobs:
        later = [each for each in strategy.allowances(so_far) if each.count]
        hours = sum(map(launcher.most_hours, running))
        hours += sum(each.count * max(map(launcher.most_hours, each.examples)) for each in later)
        cost = f"at most {number(hours, 3)} {launcher.hours_unit}, if every job takes all its time"
        print(
            f"That is the next round. With max_jobs={strategy.max_jobs}, all rounds together run "
            f"at most {counted(len(running) + sum(each.count for each in later), 'job')}, "
            f"and take {cost if math.isfinite(hours) else 'as long as the queue allows'}."
        )
    print(f"{_summary(jobs, left)} in {out}. This was a dry run: nothing was run or written.")


def _table_of_points(jobs: list[Job], left: list[Job]) -> str:
    repeats = Counter(job.point.name for job in jobs)
    to_run = Counter(job.point.name for job in left)
    firsts = [job for job in jobs if job.repeat == 0]
    kernels = list(dict.fromkeys(job.point.function for job in firsts))
    settings = ["kernel", "grid", "devices", "pdims", "precision", "backend"]
    lines = [[*settings, "repeats", "options", "state"]]
    for job in sorted(firsts, key=lambda job: kernels.index(job.point.function)):
        point = job.point
        if job.skip:
            state = f"skipped: {job.skip}"
        else:
            state = f"{to_run[point.name]} to run" if to_run[point.name] else "finished"
        options = to_json({**point.options, **job.added_keys})[1:-1]
        place = [grid_text(point.shape), str(point.devices), dims_text(point.pdims)]
        kind = [point.precision, point.backend, str(repeats[point.name])]
        lines.append([point.function, *place, *kind, options, state])
    return aligned(lines)


def report_statuses(out: Path, jobs: list[Job], so_far: SoFar) -> bool:
    """Count the jobs by how their latest attempts ended, and say whether any has failed."""
    folders = [job_folder(out, name) for name in so_far.tried]
    latest = [job_files.latest_row(folder) or Row(status=Status.ERROR) for folder in folders]
    statuses = Counter(row.status for row in (*_untried_rows(jobs, so_far).values(), *latest))
    if earlier := sum(map(job_files.has_rerun, folders)):
        say(f"The earlier result stays for {counted(earlier, 'job')} without a new one.")
    say(f"{', '.join(f'{count} {status}' for status, count in statuses.items())}: {out / RESULTS}")
    return any(status in FAILURES for status in statuses)


def _untried_rows(jobs: list[Job], so_far: SoFar) -> Mapping[str, Row]:
    names = (job.name for job in jobs if job.name not in so_far.tried)
    return {name: so_far.rows[name] for name in names if name in so_far.rows}
