"""Which rows of earlier commands are kept, and which jobs are measured again.

A rerun stays open until a command has shown its results. Until then the same command goes on with
it, and does not start another.
"""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from analysis.records.directory import job_folder, job_folders, read_rows, write_row
from analysis.records.flags import Flag
from analysis.records.schema import Row, Status
from analysis.records.text import abbreviated_list, counted
from runner import _stored
from runner._job import Job
from runner._launch import directory
from runner._launch.launcher import Launcher
from runner._messages import Refused
from runner._plan.config import Command
from runner._process import job_files
from runner._study.changes import Change, changes_since, kernel_of

_OPEN_RERUN = "rerun.json"


@dataclass(frozen=True)
class Inheritance:
    """What a command finds in its directory. All but the rows are sets of jobs' names."""

    rows: Mapping[str, Row]
    queued: Collection[str]
    # The results whose Source or Environment is no longer today's.
    old: Set[str]
    # The jobs that this command's `rerun` selects.
    selected: Set[str]
    # The results that are to be replaced, for this command or for an earlier one.
    owed: Set[str]

    @property
    def kept(self) -> dict[str, Row]:
        """The rows that the study builds on. A result that is to be replaced counts as pending."""
        return {**self.rows, **dict.fromkeys(self.owed, Row(status=Status.PENDING))}


def require_checkable(out: Path, rows: Mapping[str, Row]) -> None:
    """Refuse to add to results that do not say what their kernel read. Nothing is written."""
    if older := sum(row.status == Status.OK and not row.inputs for row in rows.values()):
        raise Refused(
            f"{out} holds {counted(older, 'result')} of an earlier release, which did not record "
            "all that ran, so no job can join them: give another out. "
            "They still open with python -m analysis."
        )


def recover_results(out: Path, queued: Collection[str]) -> None:
    """Store the results that a killed command left half stored."""
    for folder in job_folders(out):
        if folder.name not in queued:
            job_files.recover(folder)


def inherit(
    out: Path, jobs: Sequence[Job], launcher: Launcher, queued: Collection[str], command: Command
) -> Inheritance:
    """Sort the directory's rows, or refuse to build on old ones. Nothing is written."""
    planned, rerun = {job.name for job in jobs}, command.rerun
    # This comes before the rows are read, since a queued rerun may end in between.
    begun = {name for name in planned if job_files.has_rerun(job_folder(out, name))}
    rows = read_rows(out)
    results = {name: row for name, row in rows.items() if row.status == Status.OK}
    changes = changes_since(out, results, jobs, launcher)
    selected = _select(rerun, planned, results)
    still_open = _read_open_rerun(out)
    owed = results.keys() & {
        *(selected - still_open),
        *(selected & changes.keys()),
        *(begun & {*still_open, *queued, *changes}),
    }
    if rerun is not True:
        # Rows outside the plan matter when new points are about to be put beside them.
        built_on = planned if planned <= rows.keys() else rows.keys()
        in_the_way = (changes.keys() & built_on) - owed
        found = [change for name in sorted(in_the_way) for change in changes[name]]
        _refuse_if_any(out, found, may_rerun=not command.tune)
    return Inheritance(rows, queued, changes.keys(), selected, owed)


def _select(rerun: bool | Flag, planned: set[str], results: Mapping[str, Row]) -> set[str]:
    if isinstance(rerun, Flag):
        return planned & {name for name, row in results.items() if row.has_flag(rerun)}
    return planned if rerun else set()


def _refuse_if_any(out: Path, changes: Sequence[Change], may_rerun: bool) -> None:
    if distinct := {change.what: change for change in changes}:
        rerun = "add rerun=true to measure them again, or " if may_rerun else ""
        raise Refused(
            f"{out} holds results from {abbreviated_list(list(distinct.values()))}: "
            f"{rerun}give another out."
        )


def open_rerun(out: Path, jobs: Sequence[Job], found: Inheritance) -> None:
    """Record what is to be measured again, and mark the old results that stay until then."""
    kernels = {kernel_of(job.point) for job in jobs}
    for name, row in found.rows.items():
        # A queued job may replace its row at any moment, and other kernels' code was not looked at.
        if name not in found.queued and kernel_of(row) in kernels:
            is_old = name in found.old and (bool(found.selected) or row.has_flag(Flag.OLD_RESULT))
            _mark_as_old(job_folder(out, name), row, is_old)
    waiting = found.owed - set(found.queued)
    directory.reset_jobs(out, [job for job in jobs if job.name in waiting])
    _write_open_rerun(out, _read_open_rerun(out) | found.selected)


def _mark_as_old(folder: Path, row: Row, is_old: bool) -> None:
    if is_old != row.has_flag(Flag.OLD_RESULT):
        flags = set(row.warnings.split()) ^ {str(Flag.OLD_RESULT)}
        write_row(folder, replace(row, warnings=" ".join(sorted(flags))))


def close_rerun(out: Path, names: Collection[str]) -> None:
    """Let the next `rerun` measure these jobs once more."""
    _write_open_rerun(out, _read_open_rerun(out) - set(names))


def _read_open_rerun(out: Path) -> set[str]:
    path = out / _OPEN_RERUN
    names = _stored.read(path, set[str]) if path.exists() else set()
    if names is None:
        raise Refused(f"{path} is not the list of jobs that a rerun writes: move it away.")
    return names


def _write_open_rerun(out: Path, names: Set[str]) -> None:
    if names:
        _stored.write(out / _OPEN_RERUN, sorted(names))
    elif _read_open_rerun(out):
        (out / _OPEN_RERUN).unlink()
