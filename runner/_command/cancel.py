"""`cancel=true`. It reports as cancelled only what was seen to be running or queued, and to end."""

from pathlib import Path

from analysis.records.directory import gather, job_folders
from analysis.records.schema import Row, Status
from analysis.records.text import counted
from runner._launch import directory, lock, registry
from runner._messages import Refused, say
from runner._process import job_files
from runner._study.resume import close_rerun


def cancel(out: Path | None, dry_run: bool) -> None:
    """End a directory's unfinished jobs, and any rerun. Its results stay."""
    if out is None:
        raise Refused("cancel=true needs out= to name a sweep directory.")
    if not directory.is_ours(out):
        raise Refused(f"cancel=true needs out= to name a sweep directory, which {out} is not.")
    unfinished = {folder.name for folder in job_folders(out) if job_files.pending_row(folder)}
    if dry_run:
        print(f"{counted(len(unfinished), 'job')} would be cancelled in {out}.")
        return
    stopped = set(unfinished) if lock.interrupt_owner(out) else set()
    stopped |= registry.cancel_everywhere(out)
    with directory.writing(out):
        outcome = Row(status=Status.CANCELLED, reason="cancelled by cancel=true")
        for folder in job_folders(out):
            job_files.give_up(folder, outcome)
        close_rerun(out, [folder.name for folder in job_folders(out)])
        gather(out)
    if stopped:
        say(f"Cancelled {counted(len(stopped), 'job')} in {out}.")
    else:
        say(f"No job of {out} was running or queued.")
    if abandoned := unfinished - stopped:
        say(f"{counted(len(abandoned), 'unfinished job')} in no queue got the status cancelled.")
