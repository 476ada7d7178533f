"""One command from start to end: plan, launch, and show the results."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from analysis.records.directory import PREFLIGHT, gather, read_rows
from analysis.records.schema import Row, Status
from analysis.records.text import counted
from runner import _overview
from runner._cancel import cancel
from runner._job import Job
from runner._launch import directory, lock, registry, scratch
from runner._launch.launcher import Launcher, LostContact
from runner._plan.blocks import Block, all_combinations
from runner._plan.config import Command, Preflight
from runner._plan.jobs import PlannedPoint, advice_on, plan
from runner._plan.site import Site
from runner._plan.space import contests_of
from runner._preflight.command import preflight
from runner._preflight.hardware import PlannedSite, choose_hardware
from runner._preparation import Preparation
from runner._printing import say
from runner._smoke import site_report
from runner._study import resume
from runner._study.loop import Study
from runner._study.repeats import FixedRepeats
from runner._study.settle import Settle
from runner._study.strategy import SoFar, Strategy


@dataclass(frozen=True)
class Ending:
    """A command's exit status, and the directory or file of its rows. A dry run has none."""

    status: int
    out: Path | None


def sweep(command: Command, read_blocks: Callable[[Site], list[Block]]) -> Ending:
    """Carry out the command. Cancelling needs no plan."""
    if command.cancel:
        cancel(command.out, command.dry_run)
        return Ending(0, None if command.dry_run else command.out)
    launcher = registry.make_launcher(command)
    if command.preflight is Preflight.ONLY:
        site = PlannedSite(launcher, command.card)
        return _only_preflight(command, plan(all_combinations(read_blocks(site)), site), launcher)
    rows = read_rows(command.out) if command.out else {}
    strategy = _choose_strategy(command, read_blocks(launcher), launcher, rows)
    jobs = strategy.jobs(SoFar(rows))
    if command.out:
        resume.require_checkable(command.out, strategy, rows, command)
    hardware = None
    if command.preflight is Preflight.FIRST:
        hardware = choose_hardware(command.card, launcher, strategy.examples)
    advice = [*_advice_on_overrides(command), *advice_on(jobs)]
    out = command.out or directory.dated_directory(create=not command.dry_run)
    if command.dry_run:
        directory.require_usable(out)
        study = Study(strategy, out, _take_over(out, jobs, launcher, command, advice))
        _overview.dry_run(out, strategy, study.so_far, launcher)
        return Ending(0, None)

    with directory.explaining_a_full_disk(out), lock.locked(out, launcher.ends_with_command):
        study = Study(strategy, out, _take_over(out, jobs, launcher, command, advice))
        strategy.begin(out)
        prepare = Preparation(out, bool(strategy.max_jobs), hardware, command.rerun is True)
        left = prepare(study.next_jobs())
        _overview.announce(out, strategy, study.so_far, left)
        again = "the same command"
        if command.out is None:
            again += f" with out={shlex.quote(str(out))}"
        waits = (
            "waits for them and starts the next round" if strategy.max_jobs else "waits for them"
        )
        going_on = (
            f"The jobs go on in {launcher.title}: {again} {waits}, "
            "or with cancel=true cancels them."
        )
        has_ended = is_lost = False
        try:
            if launcher.runs_here:
                # The first job would only wait for the fork server meanwhile.
                _import_show_sweep()
            has_ended = study.run(left, launcher, prepare, advice)
        except LostContact as error:
            is_lost, going_on = True, f"error: {error} {going_on}"
        except KeyboardInterrupt:
            resumes = f"Finished jobs are kept, and {again} goes on from here."
            say(f"Interrupted. {resumes if launcher.ends_with_command else going_on}")
            raise
        finally:
            gather(out)
        jobs = strategy.jobs(study.so_far)
        if has_ended:
            _show_results(out)
            resume.close_rerun(out, [job.name for job in jobs])
            scratch.clear(out)
        else:
            say(going_on)
    has_failures = _overview.report_statuses(out, jobs, study.so_far)
    if has_ended and (conclusion := strategy.conclusion(study.so_far)):
        print(f"\n{conclusion}")
    if has_ended and command.checks_site:
        print(f"\n{site_report(out, jobs)}")
    return Ending(int(is_lost or has_failures), out)


def _advice_on_overrides(command: Command) -> list[str]:
    return [
        f"{key} is given twice, and only the last counts: to run both, join them with a comma."
        for key in command.given_twice
    ]


def _choose_strategy(
    command: Command, blocks: list[Block], launcher: Launcher, rows: dict[str, Row]
) -> Strategy:
    if command.tune:
        # Imported only now, since it needs NumPy.
        from runner._study.tune.strategy import Tune

        return Tune(contests_of(blocks, launcher), command, launcher.waits, rows)
    points = plan(all_combinations(blocks), launcher)
    if command.settle:
        return Settle(points, command.settle, command.max_jobs, rows)
    return FixedRepeats(points)


def _only_preflight(command: Command, points: list[PlannedPoint], launcher: Launcher) -> Ending:
    jobs = [point.job for point in points]
    hardware = choose_hardware(command.card, launcher, jobs)
    for text in _advice_on_overrides(command):
        say(f"warning: {text}")
    out = command.out or directory.dated_directory(create=not command.dry_run)
    if command.dry_run:
        directory.require_usable(out)
        print(f"{counted(len(jobs), 'point')} would be compiled. This was a dry run.")
        return Ending(0, None)
    with directory.explaining_a_full_disk(out), lock.locked(out, runs_the_jobs=True):
        verdicts = preflight(jobs, hardware, out, command.rerun is True)
    return Ending(int(any(each.has_failed for each in verdicts.values())), out / PREFLIGHT)


def _take_over(
    out: Path, jobs: list[Job], launcher: Launcher, command: Command, advice: list[str]
) -> dict[str, Row]:
    """Return the rows of earlier commands that this one builds on, or refuse."""
    registry.require_no_other_queue(out, launcher)
    # This comes before the rows are read, since a queued job may end in between.
    queued = launcher.attach(out)
    if not command.dry_run:
        resume.recover_results(out, queued)
    found = resume.inherit(out, jobs, launcher, queued, command)
    if not command.dry_run:
        resume.open_rerun(out, jobs, found)
    for text in advice:
        say(f"warning: {text}")
    if any(found.rows.get(name, Row()).status == Status.OK for name in found.selected - found.owed):
        say("This goes on with the rerun that was started before, and starts no new one.")
    return found.kept


def _show_results(out: Path) -> None:
    _import_show_sweep()(out)


def _import_show_sweep() -> Callable[[Path], None]:
    # Imported only now: pandas takes a second, which a refusal should not wait for.
    from analysis._commands.report import show_sweep

    return show_sweep
