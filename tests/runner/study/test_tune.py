"""What `tune` tries and what it finds. `test_rounds.py` has it on real processes."""

import math
import random
import re
import shlex
import shutil

import numpy as np
import pytest
from commands import assert_refused, rows
from landscapes import NOISES, SETTINGS, planted_costs
from pretending import KERNEL, options_of, scatter, timed
from searching import simulated_search

from analysis.records.identity import Imports, InputHashes
from analysis.records.schema import Row, Status
from runner._study.tune.sampling import Space
from runner._study.tune.search import Search

TUNE = *KERNEL, "tune=true"
SIX = *TUNE, "+kernel.a=0,1,2", "+kernel.b=0,1"
MANY = *TUNE, "+kernel.a=range(6)", "+kernel.b=range(5)", "+kernel.c=range(7)"


def bowl(options, repeat):
    a, b, c = (options.get(key, 0) for key in "abc")
    return (1 + 0.3 * abs(a - 2) + 0.2 * abs(b - 1) + 0.1 * c) * scatter(0.01, a, b, c, repeat)


def winner(done):
    return re.search(r"The winner is (.*)\.\n", done.stdout)[1]


def pasted(done):
    return shlex.split(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("noise", NOISES)
def test_a_third_as_many_jobs_as_settings_get_close_far_more_often_than_random_search(noise):
    ours, blind = [], []
    for seed in range(30):
        costs = planted_costs(seed)
        tuning = simulated_search(costs, noise, 0.04, seed)
        ours.append(costs[tuning.run(70).winner] <= 1.05)
        assert tuning.spent <= 70
        # Random search is even told the true costs.
        blind.append(min(map(costs.get, random.Random(seed).sample(SETTINGS, 70))) <= 1.05)
    assert np.mean(ours) >= 0.9 > np.mean(blind) + 0.1


def test_gain_among_equal_settings_is_not_the_luck_that_chose_the_winner():
    costs = dict.fromkeys(SETTINGS, 1.0)
    gains = [simulated_search(costs, "normal", 0.1, seed).run(40).gain for seed in range(100)]
    assert np.mean([gain.low <= 1 <= gain.high for gain in gains]) >= 0.9
    assert abs(np.mean([math.log(gain.ratio) for gain in gains])) < 0.025


def test_clear_losers_run_once_and_the_winner_is_confirmed_on_fresh_repeats(plan, pretend):
    pretend.outcome = lambda options, repeat: bowl(options, repeat) ** 4
    done = plan(*SIX)
    assert done.returncode == 0 and winner(done) == "kernel.a=2 kernel.b=1"
    assert "5 fresh repeats it takes 0.10" in done.stdout
    assert "as the first setting, kernel.a=0 kernel.b=0." in done.stdout
    assert [options_of(job) for job in pretend.ran].count({"a": 0, "b": 1}) == 1
    confirmed = {tuple(options_of(job).values()) for job in pretend.rounds[-1]}
    assert confirmed == {(2, 1), (0, 0)} and len(pretend.rounds[-1]) == 10


def test_equal_settings_show_no_gain(plan, pretend):
    pretend.outcome = lambda options, repeat: scatter(0.05, options["a"], options["b"], repeat)
    said = plan(*SIX).stdout
    assert "So no gain is shown." in said and "There is no clear winner." in said


def test_leader_that_its_fresh_repeats_put_behind_is_not_the_one_to_paste():
    first, lucky = (0,), (1,)

    def measure(trials):
        # Its early runs flatter it. Later it is slower, but too erratic for that to be clear.
        costs = [-0.05, -0.05, -0.05, 0.3, 0.9]
        return [0 if setting == first else costs[repeat] for setting, repeat in trials]

    space = Space([((0, 1),)], [None], lambda setting: True)
    outcome = Search(space, measure, 4, None).run(10)
    assert (outcome.winner, outcome.gain.setting) == (first, lucky)
    assert outcome.gain.low < 1 < outcome.gain.ratio


@pytest.mark.parametrize("from_repeat", [0, 1, 4])
@pytest.mark.parametrize("status", [Status.WRONG, Status.CRASHED, Status.ERROR])
def test_setting_that_ever_fails_cannot_win(plan, pretend, status, from_repeat):
    def outcome(options, repeat):
        fails = (options["a"], options["b"]) == (2, 1) and repeat >= from_repeat
        return Row(status=status) if fails else bowl(options, repeat)

    pretend.outcome = outcome
    done = plan(*SIX)
    assert done.returncode == 1 and winner(done) == "kernel.a=2 kernel.b=0"


def test_kernel_that_failed_everywhere_is_tried_again(plan, pretend):
    pretend.outcome = lambda options, repeat: Row(status=Status.ERROR)
    assert "There is no winner." in plan(*SIX).stdout and len(pretend.ran) == 6
    pretend.outcome = bowl
    assert winner(plan(*SIX)) == "kernel.a=2 kernel.b=1"


def test_larger_batch_wins_by_its_rate(plan, pretend):
    pretend.outcome = lambda options, repeat: timed(
        (4 + options["a"]) * scatter(0.01, options["a"], repeat), items=options["a"], unit="tokens"
    )
    done = plan(*TUNE, "+kernel.a=1,2,4")
    assert winner(done) == "kernel.a=4" and "for as many tokens" in done.stdout


@pytest.mark.parametrize(
    "swept",
    [
        ["pdims=2x1,1x2", "+kernel.a=1,2", "backend=cpu,gloo"],
        ["+kernel.a='two words',\"it's $HOME\"", "+kernel.b='1','true'", "+kernel.c=[1,2],[3,4]"],
        ["env.MY_PATH=/a,'/b c,d'", "xla.xla_cpu_enable_fast_math=false,true", "timing.samples=4"],
        ["scaling=weak", "devices=2", "precision=float64", "+kernel.a=1e-3,0.5"],
    ],
)
def test_pasted_overrides_ask_for_the_winner(plan, pretend, swept):
    plan(*(word for word in TUNE if word != "backend=cpu"), *swept, "max_jobs=30")
    pretend.ran.clear()
    done = plan(*(word for word in TUNE if word != "backend=cpu"), *swept)
    confirmed = [job.point for job in pretend.rounds[-1]]
    assert plan(*pasted(done), "repeats=1", "out=again").returncode == 0
    assert len(pretend.ran) == 1 and pretend.ran[0].point in confirmed


def test_each_problem_has_a_winner_and_they_share_their_rounds(plan, pretend):
    pretend.outcome = bowl
    done = plan(*(word for word in SIX if word != "grid=8"), "grid=8,16", "max_jobs=50")
    assert done.stdout.count("The winner is kernel.a=2 kernel.b=1") == 2
    assert len(pretend.ran) <= 50 and len(pretend.rounds) <= 5


def test_product_of_a_billion_settings_is_sampled(plan, pretend):
    pretend.outcome = lambda options, repeat: 1 + sum(options.values()) / 1000
    done = plan(*TUNE, *(f"+kernel.{key}=range(1000)" for key in "abc"), "max_jobs=30")
    assert "of 1,000,000,000 settings" in done.stdout
    assert 20 < len(pretend.ran) <= 30 and len(pretend.rounds) <= 7


@pytest.mark.parametrize("moment", [0, 7, 15, 22, 27])
def test_interrupted_search_runs_the_same_jobs_as_an_unbroken_one(plan, pretend, moment):
    pretend.outcome = bowl
    unbroken = plan(*MANY, "max_jobs=30")
    names = [job.name for job in pretend.ran]
    shutil.rmtree("out")
    pretend.ran, pretend.interrupt_at = [], moment
    assert plan(*MANY, "max_jobs=30").returncode == 130
    assert plan(*MANY).stdout == unbroken.stdout
    assert sorted(job.name for job in pretend.ran) == sorted(names)


def test_larger_max_jobs_goes_on_from_the_first_search(plan, pretend):
    pretend.outcome = bowl
    plan(*MANY, "max_jobs=12")
    done = plan(*MANY, "max_jobs=60")
    assert winner(done) == "kernel.a=2 kernel.b=1 kernel.c=0"
    assert 40 < len(pretend.ran) == len(rows()) <= 60


def test_with_settle_the_confirmation_goes_on_until_it_is_narrow(plan, pretend):
    pretend.outcome = lambda options, repeat: (
        (2 - options["a"]) * scatter(0.1, options["a"], repeat)
    )
    done = plan(*TUNE, "+kernel.a=0,1", "settle=5%", "max_jobs=100")
    assert int(re.search(r"On (\d+) fresh", done.stdout)[1]) > 12 and len(pretend.ran) <= 100


def test_dry_run_gives_the_most_that_it_can_cost(plan, workdir):
    assert "at most 60 jobs" in plan(*SIX, "dry_run=true").stdout
    assert "at most 100 jobs" in plan(*MANY, "dry_run=true").stdout
    assert not (workdir / "out").exists()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], ["only one setting"]),
        (["+kernel.a=0,1", "max_jobs=5"], ["max_jobs=5", "6 or more"]),
        (["+kernel.a=0,1", "rerun=true"], ["rerun"]),
        (["precision=float32,float64"], ["only one setting"]),
        (["timing.samples=3,none"], ["timing.samples"]),
    ],
)
def test_mistaken_request_is_refused(plan, workdir, args, words):
    assert_refused(plan(*TUNE, *args), *words)
    assert not (workdir / "out").exists()


@pytest.mark.parametrize("text", ["[1", '{"a": {"jobs_before": null, "limits": [9]}}'])
def test_damaged_budget_is_refused_and_no_row_is_lost(plan, pretend, workdir, text):
    plan(*SIX)
    before = rows()
    (workdir / "out/tune.json").write_text(text)
    assert_refused(plan(*SIX), "tune.json")
    assert rows() == before


THREE = *TUNE, "max_jobs=14"


def slower_with_a(options, repeat):
    return options["a"] * scatter(0.02, options["a"], repeat)


def winning_a(done):
    assert "The winner" in done.stdout, done.stdout + done.stderr
    return next(word for word in pasted(done) if word.startswith("+kernel.a"))


def test_search_ends_although_a_setting_runs_out_of_memory(plan, pretend):
    pretend.outcome = lambda options, repeat: (
        Row(status=Status.OOM) if options["a"] == 4 else slower_with_a(options, repeat)
    )
    for _ in range(2):
        assert winning_a(plan(*THREE, "+kernel.a=1,2,4")) == "+kernel.a=1"
    assert [options_of(job)["a"] for job in pretend.ran].count(4) == 2
    assert len(pretend.ran) == len(rows()) + 1


@pytest.mark.parametrize("interrupt_at", [None, 5])
def test_resume_tries_a_failed_setting_again_and_it_can_win(plan, pretend, interrupt_at):
    pretend.interrupt_at = interrupt_at
    pretend.outcome = lambda options, repeat: (
        Row(status=Status.ERROR) if options["a"] == 1 else slower_with_a(options, repeat)
    )
    assert plan(*THREE, "+kernel.a=3,1,2").returncode == (130 if interrupt_at else 1)
    pretend.outcome = slower_with_a
    done = plan(*THREE, "+kernel.a=3,1,2")
    assert (done.returncode, winning_a(done)) == (0, "+kernel.a=1") and len(rows()) <= 14
    count = len(pretend.ran)
    assert winning_a(plan(*THREE, "+kernel.a=3,1,2")) == "+kernel.a=1" and len(pretend.ran) == count


def test_setting_whose_work_changes_does_not_win_by_its_cheaper_steps(plan, pretend):
    converged = timed(0.1, warnings="work_changes", first_call_time=9.0)
    pretend.outcome = lambda options, repeat: (
        converged if options["a"] == 3 else slower_with_a(options, repeat)
    )
    assert winning_a(plan(*THREE, "+kernel.a=3,1,2")) == "+kernel.a=1"


@pytest.mark.parametrize("key", ["tune=true", "settle=1%"])
@pytest.mark.parametrize(
    ("column", "name"),
    [
        (lambda mark: {"code": mark}, "kernel source"),
        (lambda mark: {"imports": str(Imports({"solver": mark}))}, "solver.py"),
        (lambda mark: {"inputs": str(InputHashes({"params.json": mark}))}, "params.json"),
        (lambda mark: {"program": mark}, "different programs"),
    ],
    ids=["kernel", "module", "input", "program"],
)
def test_study_stops_when_the_code_changes_under_it(plan, pretend, key, column, name):
    def outcome(options, repeat):
        mark = "old" if len(pretend.ran) <= 3 else "new"
        return timed(slower_with_a(options, repeat), **column(mark))

    pretend.outcome = outcome
    done = plan(*KERNEL, key, "+kernel.a=1,2,3", "max_jobs=60")
    assert done.returncode == 2 and name in done.stderr.splitlines()[-1]
    assert len(pretend.rounds) == 2 and "winner" not in done.stdout
