"""Which jobs `settle` adds, and what it says. `test_rounds.py` has it on real processes."""

import re
from collections import Counter

import pytest
from commands import assert_refused, rows
from pretending import KERNEL, options_of, scatter, timed

from analysis.records.schema import Row, Status

TWO = *KERNEL, "+kernel.a=0,1", "repeats=3", "settle=5%"


def counts(jobs):
    return Counter(options_of(job)["a"] for job in jobs)


def noisy_if_a(size):
    return lambda options, repeat: scatter(size if options["a"] else 0.001, options["a"], repeat)


def test_repeats_go_where_the_interval_is_wide_and_nowhere_else(plan, pretend):
    pretend.outcome = noisy_if_a(0.08)
    done = plan(*TWO)
    assert done.returncode == 0 and "2 of 2 points settled within 5%." in done.stdout
    assert counts(pretend.ran)[0] == 6 and 10 < counts(pretend.ran)[1] < 55
    assert len(pretend.rounds) <= 7
    assert [job.is_added for job in pretend.ran] == [job.repeat >= 3 for job in pretend.ran]

    before = len(pretend.ran)
    assert plan(*TWO).stdout == done.stdout and len(pretend.ran) == before


def test_rivals_run_back_to_back_and_take_turns_to_be_first(plan, pretend):
    pretend.outcome = lambda options, repeat: scatter(0.2, options["a"], repeat)
    plan(*TWO, "max_jobs=30")
    found = [(job.repeat, options_of(job)["a"]) for job in pretend.ran]
    assert found == [(n, a) for n in range(15) for a in ((1, 0) if n % 2 else (0, 1))]


@pytest.mark.parametrize(("given", "most"), [((), 60), (("max_jobs=17",), 17)])
def test_max_jobs_ends_it_and_the_advised_one_settles_the_rest(plan, pretend, given, most):
    pretend.outcome = lambda options, repeat: 1 + options["a"] * 0.6 * (repeat % 2)
    done = plan(*TWO, *given)
    assert len(pretend.ran) == len(rows()) == most
    assert "1 of 2 points settled" in done.stdout
    assert re.search(r"kernel.a=1 +\d+ +±[\d.]+% +needs about \d+ more repeats", done.stdout)
    advised = re.search(r"(max_jobs=\d+) should settle the rest", done.stdout)[1]
    assert "2 of 2 points settled" in plan(*TWO, advised).stdout


def test_interval_that_is_narrow_on_too_few_repeats_has_not_settled(plan, pretend):
    done = plan(*TWO, "max_jobs=6")
    assert "0 of 2 points settled" in done.stdout and "needs about 3 more repeats" in done.stdout
    assert "by luck" in done.stdout


def test_disturbed_job_is_measured_again_once(plan, pretend):
    def outcome(options, repeat):
        is_first_try = sum(job.name == pretend.ran[-1].name for job in pretend.ran) == 1
        is_disturbed = repeat == 1 and (is_first_try or options["a"] == 1)
        return timed(1 + is_first_try, warnings="busy_cores") if is_disturbed else 1

    pretend.outcome = outcome
    for _ in range(2):
        plan(*TWO)
        assert Counter(job.repeat for job in pretend.ran) == {0: 2, 1: 4, 2: 2, 3: 2, 4: 2, 5: 2}
    assert {row.median_time for row in rows()} == {1}


def test_second_tries_count_against_max_jobs(plan, pretend):
    pretend.outcome = lambda options, repeat: timed(1, warnings="busy_cores")
    for _ in range(2):
        plan(*TWO, "max_jobs=8")
        assert len(pretend.ran) == 8


@pytest.mark.parametrize("status", [Status.WRONG, Status.CRASHED, Status.TIMEOUT])
def test_point_that_fails_gets_no_more_repeats(plan, pretend, status):
    pretend.outcome = lambda options, repeat: Row(status=status) if options["a"] else 1
    done = plan(*TWO)
    assert done.returncode == 1 and "1 of 2 points settled" in done.stdout
    assert counts(pretend.ran) == {0: 6, 1: 3}


@pytest.mark.parametrize("moment", [0, 4, 6, 9, 13])
def test_interrupted_study_runs_each_job_once_and_still_settles(plan, pretend, moment):
    pretend.outcome, pretend.interrupt_at = noisy_if_a(0.08), moment
    assert plan(*TWO).returncode == 130
    assert "2 of 2 points settled" in plan(*TWO).stdout
    assert sorted(job.name for job in pretend.ran) == sorted(row.job for row in rows())


def test_finished_sweep_can_be_settled_afterwards(plan, pretend):
    plan(*TWO[:-1])
    plan(*TWO)
    assert counts(pretend.ran) == {0: 6, 1: 6}


def test_dry_run_gives_the_most_that_it_can_cost(plan, workdir):
    done = plan(*TWO, "timeout=120", "dry_run=true")
    assert "most 60 jobs" in done.stdout and "most 2 hours" in done.stdout.replace("2.00", "2")
    assert not (workdir / "out").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["settle=5"], ["settle", "5%"]),
        (["settle=0%"], ["settle"]),
        (["settle=true"], ["settle", "5%"]),
        (["settle=5%,10%"], ["settle"]),
        (["settle=5%", "repeats=3", "max_jobs=2"], ["max_jobs=2", "3 jobs"]),
        (["settle=5%", "max_jobs=-1"], ["max_jobs"]),
        (["repeats=3", "max_jobs=2"], ["max_jobs"]),
    ],
)
def test_mistaken_request_is_refused(plan, workdir, args, words):
    assert_refused(plan(*KERNEL, *args), *words)
    assert not (workdir / "out").exists()
