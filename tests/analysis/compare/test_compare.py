import io
import math
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import stdtrit
from synthetic import load, row, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")


def repeats(random, times, count=5, noise=0.01, **columns):
    return [
        row(time * random.lognormal(0, noise), grid=8 + n, **columns)
        for n, time in enumerate(times)
        for _ in range(count)
    ]


def test_verdicts_need_significance_and_a_minimum_effect():
    random = np.random.default_rng(0)
    before = load([*repeats(random, [10] * 4, 10, 0.005), row(10, grid=99)])
    after = load([*repeats(random, [15, 5, 10, 10.3], 10, 0.005), row(20, grid=99)], "after.csv")
    found = analysis.compare(before, after)
    assert list(found["verdict"]) == ["slower", "faster", "same", "same", "unclear"]
    assert list(found["ratio"]) == pytest.approx([1.5, 0.5, 1, 1.03, 2], rel=0.01)
    assert list(found["more_repeats"].fillna(0)) == [0, 0, 0, 0, 2]
    assert analysis.compare(before, after, threshold=0.01)["verdict"][3] == "slower"


def test_points_are_listed_by_size():
    runs = load([row(1, grid=grid) for grid in (128, 32, 64)])
    assert list(analysis.compare(runs, runs)["x"]) == [32, 64, 128]


def test_as_many_more_repeats_as_it_asks_for_settle_an_unclear_point():
    def sides(count):
        spread = np.resize([-1.0, 1.0], count) * 0.1
        return (
            load([row(time * math.exp(each)) for each in spread], f"{time}.csv")
            for time in (10, 12)
        )

    [point] = analysis.compare(*sides(4)).to_dict("records")
    assert point["verdict"] == "unclear"
    assert analysis.compare(*sides(4 + int(point["more_repeats"])))["verdict"][0] == "slower"


@pytest.mark.slow
def test_intervals_cover_the_truth_and_hold_together():
    random, trials, points = np.random.default_rng(1), 150, 10
    runs = [
        load(repeats(random, [time] * trials * points, 4, noise), f"{time}.csv")
        for time, noise in ((10, 0.1), (13, 0.2))
    ]
    table = analysis.scaling_table(runs[0])
    assert 0.93 < ((table["time_low"] < 10) & (table["time_high"] > 10)).mean() < 0.97
    runs = [each[each["x"] < 8 + 40 * points] for each in runs]
    covered = []
    for trial in range(40):
        found = analysis.compare(*(each[(each["x"] - 8) // points == trial] for each in runs))
        covered.append(((found["ratio_low"] < 1.3) & (found["ratio_high"] > 1.3)).all())
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("after", "status", "words"),
    [
        ([row(t) for t in (5, 5.01, 5.02)], 0, "1 faster"),
        ([row(t) for t in (15, 15.01, 15.02)], 1, "1 slower"),
        ([row(15)], 3, "1 unclear"),
        (
            [row(None, status="oom", reason="too big")],
            1,
            "newly fails: fft3d, 64x64x64, 1x1 (oom: too big)",
        ),
        (
            [row(t, device_kind="B", code="b") for t in (10, 10.01, 10.02)] + [row(1, 2)],
            0,
            "differ in device_kind: unknown to B",
        ),
        (
            [row(t) for t in (10, 10.01, 10.02)] + [row(1, 2)],
            0,
            "only after has a result for: (fft3d, 64x64x64, 2x1)",
        ),
        ([row(1, 2)], 2, "no point has a result on both sides"),
    ],
)
def test_compare_gates_ci(analyse, after, status, words):
    before = write(Path("before.csv"), [row(time) for time in (10, 10.01, 10.02)])
    done = analyse("compare", before, write(Path("after.csv"), after), "-o", "ratio.png")
    assert done.returncode == status
    assert words in done.stdout + done.stderr


def test_compare_within_a_sweep_claims_no_gain_from_an_empty_profile(analyse):
    random = np.random.default_rng(0)
    steps = repeats(random, [20], options='{"steps": 10}') + repeats(
        random, [4], options='{"steps": 2}'
    )
    done = analyse(
        "compare", write(Path("steps.csv"), steps), "--by", "kernel.steps", "--format", "csv"
    )
    assert pd.read_csv(io.StringIO(done.stdout))["ratio"][0] == pytest.approx(5, rel=0.05)
    assert (
        analyse("compare", "steps.csv", "--by", "kernel.steps", "--baseline", "10").returncode == 0
    )
    assert "must have two values" in analyse("compare", "steps.csv", "--by", "precision").stderr
    for flags, verdict in (("", "faster"), ("pgle_empty", "unclear")):
        runs = load(repeats(random, [10]) + repeats(random, [5], pgle=True, warnings=flags))
        assert list(analysis.compare(runs, by="pgle")["verdict"]) == [verdict]
    grids = load(repeats(random, [10], pdims=(4, 1)) + repeats(random, [5], pdims=(2, 2)))
    assert list(analysis.compare(grids, by="pdims", baseline="4x1")["verdict"]) == ["faster"]


def test_functions_name_what_they_expect():
    for function in (analysis.scaling_table, analysis.plot_roofline, analysis.compare):
        with pytest.raises(TypeError, match=r"analysis\.load"):
            function("runs/fft")


def drifting(random, ratio, drift, points=1, rounds=8):
    """One sweep of two settings, on a machine whose speed changes from round to round."""
    speeds = random.lognormal(0, drift, (points, rounds))
    return [
        row(
            time * speed * random.lognormal(0, 0.03),
            grid=8 + point,
            repeat=repeat,
            options=f'{{"steps": {steps}}}',
        )
        for (point, repeat), speed in np.ndenumerate(speeds)
        for steps, time in ((1, 10), (2, 10 * ratio))
    ]


def test_drift_cancels_within_a_sweep_and_not_between_two():
    rows = drifting(np.random.default_rng(0), 1.15, 0.4)
    assert list(analysis.compare(load(rows), by="steps")["verdict"]) == ["slower"]
    sweeps = (
        load([each | {"options": "{}"} for each in rows[side::2]], f"{side}.csv") for side in (0, 1)
    )
    assert list(analysis.compare(*sweeps)["verdict"]) == ["unclear"]


@pytest.mark.parametrize("drift", [0, 0.4])
def test_paired_intervals_cover_the_truth(drift):
    points = 1500
    found = analysis.compare(
        load(drifting(np.random.default_rng(3), 1.2, drift, points, 5)), by="steps"
    )
    # Narrowed to what each point would get alone, so that the misses are many enough to count.
    alone = (
        np.log(found["ratio_high"] / found["ratio"])
        * stdtrit(4, 0.975)
        / stdtrit(4, 1 - 0.025 / points)
    )
    assert 0.93 < (np.log(found["ratio"] / 1.2).abs() < alone).mean() < 0.97


def test_point_that_was_flaky_and_now_always_fails_is_a_new_failure(analyse):
    crashed, other = row(None, status="crashed"), [row(time, 2) for time in (5, 5.01, 5.02)]
    before = write(Path("before.csv"), [row(10), row(10.01), crashed, *other])
    assert analyse("compare", before, write(Path("after.csv"), [crashed, *other])).returncode == 1
    assert analyse("compare", before, before).returncode == 0


def test_device_counts_are_compared_by_their_fastest_pdims():
    runs = load([row(12), row(6, pdims=(4, 1)), row(4, pdims=(2, 2))])
    assert list(analysis.compare(runs, by="devices")["ratio"]) == pytest.approx([1 / 3])


def steady(time, devices=1, **columns):
    return [row(time * factor, devices, **columns) for factor in (1, 1.001, 1.002)]


def gate(analyse, before, after, *args):
    paths = write(Path("before.csv"), before), write(Path("after.csv"), after)
    return analyse("compare", *paths, *args)


def test_two_codes_at_one_point_hide_no_other_point(analyse):
    before = steady(10, code="a") + steady(6, 2, code="a")
    after = steady(10, code="a") + steady(10, code="b") + steady(18, 2, code="b")
    done = gate(analyse, before, after, "--format", "csv")
    found = pd.read_csv(io.StringIO(done.stdout), keep_default_na=False)
    assert found[["devices", "variant", "verdict"]].to_numpy().tolist() == [
        [1, "code=a", "same"],
        [1, "code=a to code=b", "same"],
        [2, "", "slower"],
    ]
    assert done.returncode == 1


@pytest.mark.parametrize("column", ["code", "jax_version", "xla_flags"])
def test_stale_result_beside_a_slower_one_does_not_excuse_it(analyse, column):
    old = steady(10, **{column: "--a=1"})
    assert gate(analyse, old, old + steady(30, **{column: "--a=2"})).returncode == 1


def test_hardware_that_only_one_side_has_is_not_held_against_the_other(analyse):
    both = steady(10, device_kind="A100")
    done = gate(analyse, both, both + steady(30, device_kind="V100"))
    assert (done.returncode, "only after has a result" in done.stderr) == (0, True)
    unlike = steady(30, device_kind="V100") + steady(40, device_kind="P100")
    assert "2 slower" in gate(analyse, both, unlike).stdout


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("ok", "skipped", 1),
        ("ok", "cancelled", 1),
        ("ok", "pending", 3),
        ("ok", "untimed", 3),
        ("ok", "old", 3),
        ("untimed", "ok", 3),
        ("oom", "oom", 3),
        ("oom", "ok", 3),
        ("skipped", "ok", 3),
        ("skipped", "skipped", 0),
        ("ok", "unplanned", 0),
        ("unplanned", "ok", 0),
        ("unplanned", "skipped", 0),
    ],
)
def test_exit_0_means_that_all_that_both_sides_planned_was_compared(analyse, before, after, status):
    def side(state):
        special = {
            "ok": steady(6, 2),
            "old": steady(6, 2, warnings="old_result"),
            "untimed": [row(None, 2)],
            "unplanned": [],
        }
        return steady(10) + special.get(state, [row(None, 2, status=state)])

    done = gate(analyse, side(before), side(after))
    assert done.returncode == status
    assert status == 0 or "64x64x64, 2x1" in done.stderr


def test_damaged_row_does_not_pass_for_a_point_that_was_not_planned(analyse):
    after = [*steady(10), row(6, 2) | {"median_time": "6.#"}]
    assert gate(analyse, steady(10) + steady(6, 2), after).returncode == 3


def test_failed_job_that_does_not_know_its_side_is_not_passed_over(analyse):
    old, new = ({"jax_version": version} for version in ("0.9.0", "0.10.2"))
    rows = steady(10, **old) + steady(6, 2, **old) + steady(5, **new)
    done = analyse("compare", write(Path("runs.csv"), rows), "--by", "jax_version")
    assert (done.returncode, "1 faster" in done.stdout) == (0, True)
    rows.append(row(None, 2, status="crashed"))
    assert analyse("compare", write(Path("runs.csv"), rows), "--by", "jax_version").returncode == 3


def test_commits_are_ordered_by_history_and_not_by_hash_or_date_of_measuring(analyse):
    def commit():
        author = "-c", "user.name=Test", "-c", "user.email=test@localhost"
        subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", "step"], check=True)
        return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()

    subprocess.run(["git", "init", "-q"], check=True)
    older, newer = commit(), commit()
    while older < newer:
        older, newer = newer, commit()
    for first, second in ((older, newer), (newer, f"{newer}-dirty")):
        rows = steady(10, git_commit=first, date="2026-02") + steady(20, git_commit=second)
        done = analyse("compare", write(Path("runs.csv"), rows), "--by", "git_commit")
        assert (done.returncode, "1 slower" in done.stdout) == (1, True)


@pytest.mark.parametrize("column", ["git_commit", "code"])
def test_hashes_with_no_history_go_by_date_or_need_a_baseline(analyse, column):
    def sides(*dates):
        old, new = (
            steady(time, date=date, **{column: name})
            for time, name, date in zip((10, 20), ("fe12", "0a34"), dates, strict=True)
        )
        return "compare", write(Path("runs.csv"), old + new), "--by", column

    done = analyse(*sides("2026-01-01", "2026-01-02"))
    assert (done.returncode, "fe12 counts as before" in done.stderr) == (1, True)
    assert "--baseline" in analyse(*sides("", "")).stderr
    assert analyse(*sides("", ""), "--baseline", "fe").returncode == 1
