"""A preflight from start to end: compile each point, store the verdicts, and show them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analysis.records.directory import PREFLIGHT, PREFLIGHTS, write_row
from analysis.records.preflight import PREFLIGHT_COLUMNS, Fits, read_verdicts
from analysis.records.schema import FAILURES, Row, Status
from analysis.records.writing import to_csv, write_atomically
from runner._job import Job
from runner._launch.directory import stored_folder
from runner._launch.progress import Progress
from runner._messages import say
from runner._preflight.compiling import Compilations
from runner._preflight.hardware import Hardware
from runner._preflight.summary import summary
from runner._preflight.verdict import Verdict, judge, skipped
from runner._process.attempt import Target

_CACHE = "preflight"


def preflight(jobs: Sequence[Job], hardware: Hardware, out: Path, anew: bool) -> dict[str, Verdict]:
    """Return the verdict on each of the jobs' points, by its name. `anew` ignores the cache."""
    points = {job.point.name: replace(job, repeat=0) for job in jobs}
    verdicts, compilations = {}, Compilations()
    try:
        with Progress(len(points)) as progress:
            for name, job in points.items():
                progress.show(f"compiling {name}")
                folder = _folder(out, name, hardware)
                verdict = verdicts[name] = _examine(job, hardware, folder, anew, compilations)
                write_row(folder, verdict.to_row())
                # The summary gives the other reasons.
                has_failed = verdict.row.status in FAILURES
                progress.ended(verdict.row if has_failed else Row(status=Status.OK), folder)
    finally:
        _gather(out)
    print(summary(list(verdicts.values()), hardware), flush=True)
    say(f"Preflight: {out / PREFLIGHT}, and each point's report.md in {out / PREFLIGHTS}")
    return verdicts


def _folder(out: Path, point_name: str, hardware: Hardware) -> Path:
    card = re.sub(r"\W+", "_", hardware.card.name).strip("_") if hardware.card else "cpu"
    return out / PREFLIGHTS / f"{point_name}-{card}"


def _examine(
    job: Job, hardware: Hardware, folder: Path, anew: bool, compilations: Compilations
) -> Verdict:
    if job.skip:
        folder.mkdir(parents=True, exist_ok=True)
        return skipped(job, hardware)
    card = hardware.card if hardware.card and hardware.card.capability else None
    per_node = hardware.devices_per_node or job.devices
    target = Target(card, per_node, _cache_folder(), anew, hardware.exports)
    return judge(job, compilations.compile_point(job, target, folder), hardware)


def _cache_folder() -> str:
    """A preflight needs no cache to work, so the working directory may be read-only."""
    try:
        return str(stored_folder(_CACHE))
    except OSError:
        return ""


def _gather(out: Path) -> None:
    """Write preflight.csv, in which the points of earlier commands stay."""
    lines = (row.cells() for row in read_verdicts(out))
    write_atomically(out / PREFLIGHT, to_csv(lines, PREFLIGHT_COLUMNS))


def skip_if_misfit(job: Job, verdict: Verdict | None) -> Job:
    """Have a job that cannot fit skipped."""
    if verdict is None or verdict.fits is not Fits.NO:
        return job
    return replace(job, skip=f"by its preflight, {verdict.to_row().reason}.")
