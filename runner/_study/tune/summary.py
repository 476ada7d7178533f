"""What a search has found, in words."""

from collections.abc import Mapping

from analysis.records.dims import dims_text
from analysis.records.schema import Row
from analysis.records.text import counted, one_line
from runner._job import Job
from runner._plan.command_lines import as_command_line, overrides_of, telling_names
from runner._plan.search_spaces import Setting
from runner._study.tune.replay import Replay
from runner._study.tune.search import Gain


def summary(replay: Replay, rows: Mapping[str, Row]) -> str:
    """Name the winner with its gain, and give its overrides on a line of their own."""
    contest, search, outcome = replay.contest, replay.search, replay.outcome
    point = contest.examples[0].point
    parts = [point.function, dims_text(point.shape), point.precision]
    problem = one_line(", ".join(filter(None, [*parts, counted(point.devices, "device")])))
    if outcome is None:
        return (
            f"The search of {problem} lacks {counted(len(replay.due), 'job')}, so it has no winner "
            "yet. The same command goes on with it, if max_jobs leaves room."
        )
    if not search.costs:
        return f"No setting of {problem} can run: {contest.examples[0].skip}"
    failed = f", and {len(search.failed):,} gave no result or a wrong one" if search.failed else ""
    head = (
        f"Tuned {problem}: {counted(search.spent, 'job')} tried {len(search.costs):,} of "
        f"{counted(contest.size, 'setting')}{failed}."
    )
    if outcome.winner is None:
        return f"{head} There is no winner."
    jobs = {setting: job for setting in search.costs if (job := contest.job(setting))}
    names = dict(zip(jobs, telling_names(list(jobs.values())), strict=True))
    if len(search.costs) - len(search.failed) == 1:
        verdict = "Only one setting runs."
    elif outcome.gain is None:
        verdict = (
            f"The leader is {names[outcome.winner]}, but too few jobs were left to confirm it: "
            "raise max_jobs."
        )
    else:
        title = (
            "The winner" if outcome.gain.high < 1 else "There is no clear winner. The best guess"
        )
        verdict = f"{title} is {names[outcome.winner]}.\n"
        verdict += _describe_gain(
            outcome.gain, outcome.winner, names, replay, _does_less(jobs, rows)
        )
    return f"{head}\n{verdict}\n  {as_command_line(overrides_of(jobs[outcome.winner]))}"


def _does_less(jobs: Mapping[Setting, Job], rows: Mapping[str, Row]) -> bool:
    """Say whether a call does less work under some settings than under others."""
    return len({rows[job.name].items for job in jobs.values()} - {None}) > 1


def _describe_gain(
    gain: Gain, winner: Setting, names: Mapping[Setting, str], replay: Replay, by_items: bool
) -> str:
    role = "the first setting" if gain.rival == replay.search.first else "the runner-up"
    subject = "it" if gain.setting == winner else f"the leader, {names[gain.setting]},"
    work = f" for as many {one_line(replay.unit)}" if by_items and replay.unit else ""
    text = (
        f"On {counted(gain.repeats, 'fresh repeat')} {subject} takes {gain.ratio:.2f} times as "
        f"long{work} (95% interval {gain.low:.2f} to {gain.high:.2f}) as {role}, "
        f"{names[gain.rival]}."
    )
    return text if gain.high < 1 else f"{text} So no gain is shown."
