"""`rank`, and `compare` over more than two values, on made-up rows."""

import io
import itertools
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import load, row, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")


def repeats(time, options=(), count=6, noise=0.004, **columns):
    """Rounds of one sweep, with a noise of their own for each time."""
    random = np.random.default_rng(round(1000 * time))
    point = f"point{random.integers(10**9)}"
    columns |= {"options": json.dumps(dict(options))}
    return [
        row(time * random.lognormal(0, noise), job=f"{point}-r{n}", repeat=n, **columns)
        for n in range(count)
    ]


def solvers():
    return [
        *repeats(20, {"solver": "jacobi"}),
        *repeats(10.1, {"solver": "cg"}),
        *repeats(10, {"solver": "multigrid"}),
        *repeats(11.5, {"solver": "sor"}, noise=0.3),
    ]


def test_settings_come_best_first_with_ties_and_intervals():
    found = analysis.rank(load(solvers()))
    assert list(found["kernel.solver"]) == ["multigrid", "cg", "sor", "jacobi"]
    assert list(found["verdict"]) == ["best", "ties", "unclear", "slower"]
    assert list(found["rank"]) == [1, 2, 3, 4]
    worst = found.iloc[-1]
    assert 1.95 < worst["ratio_low"] < 2 < worst["ratio_high"] < 2.05


def test_each_problem_is_ranked_apart_and_one_without_rivals_is_left_out():
    rows = [
        *repeats(1, grid=32, pdims=(2, 1)),
        *repeats(2, grid=32, pdims=(1, 2)),
        *repeats(9, grid=64, pdims=(2, 1)),
        *repeats(8, grid=64, pdims=(1, 2)),
        *repeats(3, grid=64, pdims=(2, 2)),
        *repeats(4, grid=64, pdims=(2, 1), precision="float64"),
    ]
    found = analysis.rank(load(rows))
    assert list(zip(found["x"], found["setting"], strict=True)) == [
        (32, "pdims=2x1"),
        (32, "pdims=1x2"),
        (64, "pdims=1x2"),
        (64, "pdims=2x1"),
    ]


def test_it_says_which_keys_matter(analyse):
    blocks, layouts = {8: 1.5, 16: 1, 32: 1.2}, {"rows": 1, "columns": 1.1}
    rows = [
        each
        for block, layout in itertools.product(blocks, layouts)
        for each in repeats(
            10 * blocks[block] * layouts[layout], {"block": block, "layout": layout}, noise=0
        )
    ]
    said = analyse("rank", write(Path("runs.csv"), rows)).stdout
    assert "The best is kernel.block=16 kernel.layout=rows." in said
    assert "kernel.block 50% (8 over 16), kernel.layout 10% (columns over rows)." in said


@pytest.mark.parametrize("count", [1, 4])
def test_noise_is_not_taken_for_the_effect_of_a_key(analyse, count):
    rows = [
        each
        for block, idle in itertools.product((1, 2, 3), range(4))
        for each in repeats(block + idle / 1000, {"block": block, "idle": idle}, count, 0.1)
    ]
    said = analyse("rank", write(Path("runs.csv"), rows)).stdout
    assert "on average: kernel.block" in said and "No effect of kernel.idle stands out" in said


def test_one_lucky_run_is_not_the_best(analyse):
    rows = [*repeats(10, {"n": 1}), *repeats(12, {"n": 2}), *repeats(9, {"n": 3}, count=1)]
    said = analyse("rank", write(Path("runs.csv"), rows)).stdout
    assert "The best is kernel.n=1." in said and "too few sound repeats" in said


def test_few_repeats_make_a_setting_best_if_it_is_far_ahead():
    rows = [*repeats(23, {"n": 3}, count=6), *repeats(9, {"n": 1}, count=3)]
    found = analysis.rank(load(rows))
    assert list(found["setting"]) == ["kernel.n=1", "kernel.n=3"]
    assert list(found["verdict"]) == ["best", "slower"]


def test_one_slow_process_does_not_change_the_order():
    fast = repeats(10, {"n": 1}, count=10)
    fast[3] |= dict.fromkeys(["min_time", "median_time", "mean_time", "max_time"], 80)
    found = analysis.rank(load([*fast, *repeats(11, {"n": 2}, count=10)]))
    assert list(found["setting"]) == ["kernel.n=1", "kernel.n=2"]
    assert (found["verdict"][1], found["ratio"][1]) == ("slower", pytest.approx(1.1, rel=0.01))


def test_wrong_result_is_not_ranked():
    rows = [*solvers(), *repeats(1, {"solver": "none"}, status="wrong")]
    with pytest.warns(UserWarning, match="wrong"):
        assert "none" not in set(analysis.rank(load(rows))["kernel.solver"])


def test_larger_batch_is_ranked_by_its_rate(analyse):
    rows = [
        *repeats(10, {"batch": 8}, items=8, unit="samples", rate=800),
        *repeats(20, {"batch": 32}, items=32, unit="samples", rate=1600),
    ]
    found = analysis.rank(load(rows))
    assert list(found["kernel.batch"]) == [32, 8]
    assert found["ratio"][1] == pytest.approx(2, rel=0.01)
    assert "they rank by samples/s" in analyse("rank", "runs.csv").stdout


def test_command_gives_the_same_table_and_a_figure(analyse):
    expected = analysis.rank(load(solvers()))
    done = analyse("rank", "runs.csv", "--format", "csv", "-o", "rank.png")
    printed = pd.read_csv(io.StringIO(done.stdout))
    assert list(printed["setting"]) == list(expected["setting"])
    assert list(printed["ratio"]) == pytest.approx(list(expected["ratio"]), rel=1e-3)
    assert Path("rank.png").stat().st_size


def test_without_rivals_it_says_what_to_sweep(analyse):
    done = analyse("rank", write(Path("runs.csv"), repeats(1) + repeats(0.6, devices=2)))
    assert (done.returncode, "sweep pdims" in done.stderr) == (2, True)


@pytest.mark.parametrize("has_curves", [False, True])
def test_report_ranks_when_settings_vary_and_devices_do_not(analyse, has_curves):
    more = repeats(6, {"solver": "cg"}, devices=2) if has_curves else []
    analyse("report", write(Path("runs.csv"), solvers() + more), "-o", "report")
    page = Path("report/report.html").read_text()
    assert ("The best is kernel.solver=multigrid." in page) != has_curves


def history(*times):
    """Rows of as many commits, whose names and dates are in the opposite order."""
    subprocess.run(["git", "init", "-q"], check=True)
    author = "-c", "user.name=Test", "-c", "user.email=test@localhost"
    rows = []
    for name, time in zip("zyxw", times, strict=True):
        subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", name], check=True)
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
        date = f"2026-01-{30 - len(rows):02}"
        rows += repeats(time, revision=name, git_commit=commit, code=name * 8, date=date)
    return write(Path("runs.csv"), rows)


def test_revisions_are_ordered_by_history_and_the_first_slower_one_is_named(analyse):
    path = history(10, 10.05, 13, 13.1)
    found = analysis.compare(analysis.load(path), by="revision")
    assert list(found["revision"]) == ["y", "x", "w"]
    assert list(found["verdict"]) == ["same", "slower", "slower"]
    done = analyse("compare", path, "--by", "revision", "-o", "history.png")
    assert (done.returncode, done.stderr) == (1, "")
    assert "is revision=x." in done.stdout
    assert Path("history.png").stat().st_size


def test_baseline_of_many_values_may_be_any_of_them():
    runs = analysis.load(history(10, 10.05, 13, 13.1))
    found = analysis.compare(runs, by="revision", baseline="x")
    assert list(found["revision"]) == ["z", "y", "w"]
    assert list(found["verdict"]) == ["faster", "faster", "same"]


def test_value_with_no_result_is_no_pass(analyse):
    rows = [*repeats(10, {"n": 1}), *repeats(10.01, {"n": 2})]
    rows += repeats(10.02, {"n": 3}, status="crashed")
    done = analyse("compare", write(Path("runs.csv"), rows), "--by", "kernel.n")
    assert (done.returncode, "1 newly failing" in done.stdout) == (1, True)


def test_setting_whose_work_changes_is_judged_by_its_first_step(workdir, analyse):
    converged = {"warnings": "work_changes", "first_call_time": 600, "options": '{"tol": 1}'}
    steady = {"first_call_time": 900, "options": '{"tol": 0}'}
    runs = load([row(0.4, **converged) for _ in range(3)] + [row(50, **steady) for _ in range(3)])
    ranked = analysis.rank(runs)
    assert list(ranked["kernel.tol"]) == [0, 1] and list(ranked["time"]) == pytest.approx([50, 600])
    assert list(analysis.compare(runs, by="tol")["verdict"]) == ["slower"]
    table = analysis.scaling_table(runs).set_index("kernel.tol")
    assert table.loc[1, ["time", "first_call_time"]].tolist() == pytest.approx([0.4, 600])
    assert table["first_call_time"].count() == 1
    assert "600" in analyse("table", "runs.csv").stdout
