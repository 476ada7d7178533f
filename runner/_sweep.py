"""One command from start to end: plan, launch, and show the results."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Protocol, cast

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from analysis._dims import dims_text
from analysis._directory import JOBS, RESULTS, gather, point_of, read_rows
from analysis._rows import FAILURES, Row
from analysis._text import aligned, counted
from runner._errors import Refused, foreign_launcher
from runner._job import Job
from runner._launch import local, store
from runner._launch.slurm import commands, ledger
from runner._plan.axes import expand
from runner._plan.config import LocalConfig, SlurmConfig
from runner._plan.jobs import Site, plan


class Launcher(Site, Protocol):
    name: str
    # Whether jobs go on once this process has gone.
    detaches: bool

    def hardware(self, row: Row) -> Row:
        """The hardware columns that this row would get if it were measured now, as far as they are known."""

    def take_over(self, out: Path) -> None:
        """Note what earlier commands left queued, or refuse. Comes before the rows are read, which they may change."""

    def preview(self, out: Path, jobs: list[Job]) -> str:
        """What a dry run shows of how these jobs would be placed."""

    def launch(self, out: Path, jobs: list[Job]) -> str:
        """Reset and run the jobs. They have then `ended`, or were `detached` as asked, or were `lost` from sight."""


def sweep(loader: ConfigLoader, config: DictConfig, arguments: list[str]) -> int:
    """The exit status."""
    named = config.out or config.hydra.sweep.dir or config.hydra.run.dir
    out = Path(named).expanduser() if named else None
    if config.cancel:
        return _cancel(out, config.dry_run)
    launcher = _launcher(config, out or Path())
    jobs = plan(expand(loader, config, arguments), launcher)
    out = out or store.dated_directory(create=not config.dry_run)
    if config.dry_run:
        launcher.take_over(out)
        _dry_run(out, jobs, store.unfinished(out, jobs, config.rerun, launcher.hardware), launcher)
        return 0

    with store.locked(out, launcher.name):
        launcher.take_over(out)
        left = store.unfinished(out, jobs, config.rerun, launcher.hardware)
        _say(f"{_summary(jobs, left)} in {out}")
        for reason in list(dict.fromkeys(job.skip for job in left if job.skip))[:10]:
            _say(f"skipped: {reason}")
        resume = "the same command" + ("" if named else f" with out={shlex.quote(str(out))}")
        go_on = f"The jobs go on in Slurm: {resume} waits for them, or with cancel=true cancels them."
        try:
            outcome = launcher.launch(out, left)
        except KeyboardInterrupt:
            kept = f"Finished jobs are kept, and {resume} goes on from here."
            _say(f"Interrupted. {go_on if launcher.detaches else kept}")
            raise
        finally:
            gather(out)
        if outcome == "ended":
            _show_results(out)
        else:
            _say(f"error: squeue does not answer. {go_on}" if outcome == "lost" else go_on)
        rows = read_rows(out)
    statuses = Counter(rows[job.name]["status"] if job.name in rows else "error" for job in jobs)
    _say(f"{', '.join(f'{count} {status}' for status, count in statuses.items())}: {out / RESULTS}")
    return int(outcome == "lost" or any(status in FAILURES for status in statuses))


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _launcher(config: DictConfig, out: Path) -> Launcher:
    settings = config.hydra.launcher
    if OmegaConf.get_type(settings) is LocalConfig:
        return local.Local()
    if OmegaConf.get_type(settings) is SlurmConfig:
        from runner._launch.slurm.launcher import Slurm

        return Slurm(cast(SlurmConfig, OmegaConf.to_object(settings)), out, config.dry_run)
    raise foreign_launcher(config.hydra.runtime.choices["hydra/launcher"])


def _summary(jobs: list[Job], left: list[Job]) -> str:
    skipped = sum(bool(job.skip) for job in left)
    parts = {"to run": len(left) - skipped, "finished before": len(jobs) - len(left), "skipped": skipped}
    return f"{counted(len(jobs), 'job')} ({', '.join(f'{n:,} {state}' for state, n in parts.items() if n)})"


def _dry_run(out: Path, jobs: list[Job], left: list[Job], launcher: Launcher) -> None:
    names = {job.name for job in left}
    kernels = list(dict.fromkeys(job.function for job in jobs))
    points: dict[str, list[Job]] = {}
    for job in jobs:
        points.setdefault(point_of(job.name), []).append(job)
    lines = [["kernel", "grid", "devices", "pdims", "precision", "backend", "repeats", "options", "state"]]
    for repeats in sorted(points.values(), key=lambda repeats: kernels.index(repeats[0].function)):
        job = repeats[0]
        to_run = sum(each.name in names for each in repeats)
        state = f"skipped: {job.skip}" if job.skip else f"{to_run} to run" if to_run else "finished"
        place = [dims_text(job.shape), str(job.devices), dims_text(job.pdims), job.precision, job.backend]
        lines.append([job.function, *place, str(len(repeats)), job.options[1:-1], state])
    print(aligned(lines), launcher.preview(out, [job for job in left if not job.skip]), sep="\n")
    print(f"{_summary(jobs, left)} in {out}. This was a dry run: nothing was run or written.")


def _show_results(out: Path) -> None:
    # Imported only now: pandas and matplotlib take a second, which a refusal should not wait for.
    from analysis._commands.cli import show_sweep

    show_sweep(out)


def _cancel(out: Path | None, dry_run: bool) -> int:
    if out is None or not (out / JOBS).is_dir():
        raise Refused(f"cancel=true needs out= to name a sweep directory{f', which {out} is not' if out else ''}.")
    pending = [name for name, row in read_rows(out).items() if row["status"] == "pending"]
    if dry_run:
        print(f"{counted(len(pending), 'job')} would be cancelled in {out}.")
        return 0
    store.interrupt_owner(out)
    try:
        commands.cancel({task.array for task in ledger.living_tasks(out).values()})
    except commands.SlurmError as error:
        raise Refused(f"Slurm did not cancel the jobs of {out} ({error}): try again.") from None
    with store.writing(out):
        for name in pending:
            ledger.give_up(out / JOBS / name, "cancelled", "cancelled by cancel=true")
        gather(out)
    _say(f"Cancelled {counted(len(pending), 'job')} in {out}.")
    return 0
