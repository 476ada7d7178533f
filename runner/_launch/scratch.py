"""What jobs need in a sweep directory only while it runs: checkouts, and compiled programs."""

import shutil
from dataclasses import replace
from pathlib import Path

from analysis.records.directory import job_folders
from runner._job import Job
from runner._launch import directory
from runner._process import job_files

_CHECKOUTS, _EXECUTABLES = ".scalesweep-checkouts", ".scalesweep-executables"


def with_shared_checkout(job: Job, out: Path) -> Job:
    """Copy the job's checkout to the sweep directory, which the nodes can see."""
    if job.checkout is None:
        return job
    folder = out.resolve() / _CHECKOUTS / Path(job.checkout.folder).name
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        with directory.writing(out):
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(job.checkout.folder, draft, symlinks=True)
            (folder.parent / ".gitignore").write_text("*\n")
            draft.rename(folder)
    return replace(job, checkout=replace(job.checkout, folder=str(folder)))


def with_executables(job: Job, out: Path) -> Job:
    """Name the folder in which the repeats of the job's point share their programs."""
    return replace(job, executables=str(out.resolve() / _EXECUTABLES / job.point.name))


def clear(out: Path) -> None:
    """Remove it all, unless a job has yet to run. It may be far larger than the results."""
    folders = [out / name for name in (_CHECKOUTS, _EXECUTABLES) if (out / name).exists()]
    if folders and not any(map(job_files.pending_row, job_folders(out))):
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
