"""A job's folder, from its reset to its row.

A result is replaced only by another result. So a job that has one is measured again in a folder
inside its own, whose files move up once they hold a result too. Every function here takes the
job's own folder.
"""

import contextlib
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import yaml

from analysis.records.directory import ROW, read_row, write_row
from analysis.records.errors import DamagedRow
from analysis.records.schema import Row, Status
from runner._job import Job
from runner._process.attempt import RESULT, SEEN, left_row
from runner._variables import scrubbed

_RERUN, _EARLIER = "rerun", "earlier"
# An empty file that marks the second try of a job that another program disturbed.
_SECOND_TRY = ".second-try"


def has_rerun(folder: Path) -> bool:
    """Say whether the job was to be measured again, and has no new result yet."""
    return (folder / _RERUN / ROW).exists()


def was_measured_twice(folder: Path) -> bool:
    """Say whether a second try has replaced the job's first result."""
    return (folder / _SECOND_TRY).exists()


def attempt_folder(folder: Path) -> Path:
    """Return the folder of the job's latest attempt."""
    return folder / _RERUN if has_rerun(folder) else folder


def reset(folder: Path, job: Job) -> None:
    """Give the job an empty folder for its next attempt, and a `pending` or `skipped` row."""
    if _holds_a_result(folder):
        folder /= _RERUN
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        if path.name in (ROW, _EARLIER):
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    if job.is_second_try:
        (folder / _SECOND_TRY).touch()
    status = Status.SKIPPED if job.skip else Status.PENDING
    write_row(folder, job.to_row() | Row(status=status, reason=job.skip or ""))
    config = yaml.safe_dump(
        job.to_config(), sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    (folder / "config.yaml").write_text(config, encoding="utf-8")


def _holds_a_result(folder: Path) -> bool:
    try:
        return read_row(folder).status == Status.OK
    except DamagedRow:
        # A spreadsheet may have saved it in a form that only `analysis.load` reads.
        return (folder / ROW).exists()


def latest_row(folder: Path) -> Row | None:
    """Return the row of the job's latest attempt, if it can be read."""
    try:
        return read_row(attempt_folder(folder))
    except DamagedRow:
        return None


def pending_row(folder: Path) -> Row | None:
    """Return the row of the job's latest attempt, if that has not ended."""
    row = latest_row(folder)
    return row if row and row.status == Status.PENDING else None


def today() -> Row:
    """Return the `date` of a job that ends now."""
    return Row(date=datetime.now(UTC).isoformat(timespec="seconds"))


def end_attempt(folder: Path, row: Row) -> None:
    """Write the row of the job's latest attempt."""
    attempt = attempt_folder(folder)
    write_row(attempt, replace(row, reason=scrubbed(row.reason)))
    for name in (RESULT, SEEN):
        (attempt / name).unlink(missing_ok=True)
    adopt_new_result(folder)


def adopt_new_result(folder: Path) -> None:
    """Put a rerun's result in the place of the old one. That the result is wrong is one too.

    The row moves last, so any later command can finish this if it is cut short.
    """
    row = latest_row(folder) if has_rerun(folder) else None
    if row is None or row.status not in (Status.OK, Status.WRONG):
        return
    if row.status == Status.WRONG:
        _set_aside(folder)
    # The node and a waiting command may both be doing this.
    with contextlib.suppress(FileNotFoundError):
        for path in sorted((folder / _RERUN).iterdir(), key=lambda path: path.name == ROW):
            if path.is_dir():
                shutil.rmtree(folder / path.name, ignore_errors=True)
            with contextlib.suppress(FileNotFoundError):
                path.replace(folder / path.name)
    shutil.rmtree(folder / _RERUN, ignore_errors=True)


def _set_aside(folder: Path) -> None:
    """Keep a result that is no longer believed, in case the fault turns out to be the rerun's."""
    # The node and a waiting command may both be doing this, and only the first may copy.
    with contextlib.suppress(OSError):
        if _holds_a_result(folder):
            own = shutil.ignore_patterns(_RERUN, _EARLIER, "trace")
            shutil.copytree(folder, folder / _EARLIER, ignore=own, dirs_exist_ok=True)
    shutil.rmtree(folder / "trace", ignore_errors=True)
    (folder / "samples.csv").unlink(missing_ok=True)


def recover(folder: Path) -> None:
    """Keep what a job that is no longer running had finished before its supervisor was killed."""
    result = left_row(attempt_folder(folder) / RESULT)
    if result and (row := pending_row(folder)):
        end_attempt(folder, replace(row, reason="") | result | today())
    adopt_new_result(folder)


def give_up(folder: Path, outcome: Row) -> None:
    """End a job that will never write its own row. One that has a result keeps it."""
    recover(folder)
    if row := pending_row(folder):
        end_attempt(folder, row | outcome)
