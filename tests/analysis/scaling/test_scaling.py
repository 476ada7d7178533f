import io
import shutil

import numpy as np
import pandas as pd
import pytest
from commands import ROOT
from scipy import stats
from synthetic import load, row, write

import analysis


@pytest.fixture
def table(tmp_path):
    return lambda rows, *args, **options: analysis.scaling_table(
        analysis.load(write(tmp_path / "runs.csv", rows)), *args, **options
    )


def test_point_is_the_geometric_mean_with_a_t_interval_on_logarithms(table):
    times = [10, 12, 17]
    [point] = table([row(time) for time in times]).to_dict("records")
    logs = np.log(times)
    interval = np.exp(stats.t.interval(0.95, 2, logs.mean(), stats.sem(logs)))
    assert [point["time"], point["time_low"], point["time_high"]] == pytest.approx(
        [stats.gmean(times), *interval]
    )
    assert point["repeats"] == 3


def test_one_repeat_has_no_interval(table):
    assert table([row(10)])[["time_low", "time_high"]].isna().all(axis=None)


def test_strong_speedup_is_against_the_fewest_devices(table):
    found = table([row(25, 16), row(80, 4), row(50, 8)], calls=3600)
    assert found[
        ["devices", "speedup", "efficiency", "baseline_devices", "device_hours"]
    ].to_numpy() == pytest.approx(
        np.array([[4, 1, 1, 4, 0.32], [8, 1.6, 0.8, 4, 0.4], [16, 3.2, 0.8, 4, 0.4]])
    )


def test_weak_efficiency_compares_equal_points_per_device(table):
    weak = [
        row(10, 1, 8),
        row(12.5, 2, (16, 8, 8)),
        row(20, 8, 16),
        row(70, 1, 16),
        row(140, 8, 32),
    ]
    found = table([each | {"scaling": "weak"} for each in weak] + [row(1, 4, (16, 16, 8))], "weak")
    assert list(found["efficiency"]) == pytest.approx([1, 0.8, 0.5, 1, 0.5])


def test_fastest_pdims_wins_and_overlapping_intervals_tie(table):
    times = {(4, 1): [10.0, 10.2, 10.4], (2, 2): [10.3, 10.5, 10.7], (1, 4): [20.0, 20.1, 20.2]}
    found = table([row(time, pdims=pdims) for pdims in times for time in times[pdims]])
    assert found[["pdims", "ties", "repeats"]].to_numpy().tolist() == [["4x1", "2x2", 3]]


@pytest.mark.parametrize(
    "other",
    [
        {"device_kind": "B"},
        {"cpu_model": "B"},
        {"code": "b"},
        {"options": '{"steps": 2}'},
        {"function": "b"},
        {"pgle": True},
    ],
    ids=str,
)
def test_unlike_rows_never_share_a_curve(table, other):
    assert list(table([row(10, 1), row(1, 2, **other)])["speedup"]) == [1, 1]


def test_failures_are_left_out_aloud_and_doubts_are_passed_on(table):
    rows = [row(10, job="a-r0", warnings="noisy"), row(None, job="a-r1", status="wrong"), row(5, 2)]
    with pytest.warns(UserWarning, match="1 job left out: 1 wrong"):
        assert list(table(rows)["warnings"]) == ["noisy repeat_failed", ""]


def test_a_sweep_and_a_copy_of_its_results_are_not_more_repeats(tmp_path):
    stored = ROOT / "tests/data/format-1"
    copy = shutil.copy(stored / "results.csv", tmp_path / "copy.csv")
    runs = analysis.load(stored, copy)
    assert len(runs) == 6
    assert list(analysis.scaling_table(runs[runs["status"] == "ok"])["repeats"]) == [2, 2]


def test_table_command_in_every_format(tmp_path, analyse):
    name = "=cmd|$a_b$"
    path = write(
        tmp_path / "runs.csv",
        [row(10, function=name), row(6.25, 2, function=name), row(None, status="oom")],
    )
    done = analyse("table", path, "--format", "csv")
    assert done.stderr == "warning: 1 job left out: 1 oom.\n"
    found = pd.read_csv(io.StringIO(done.stdout))
    assert (list(found["efficiency"]), found["function"][0]) == ([1, 0.8], "'" + name)
    assert r"of =cmd\|\$a_b\$," in analyse("table", path, "--format", "markdown").stdout
    assert r"=cmd\textbar{}\$a\_b\$," in analyse("table", path, "--format", "latex").stdout
    assert analyse("table", path).stdout.splitlines()[3:] == [
        "64³ (baseline: 1 device, 10 ms)",
        "devices  pdims   time  speedup  efficiency  repeats  device_hours",
        "      1  1x1    10.00     1.00        100%        1     2.778e-06",
        "      2  2x1    6.250     1.60         80%        1     3.472e-06",
        "Efficiency falls to 80% at 2 devices.",
    ]


@pytest.mark.parametrize(
    ("rows", "args", "words"),
    [
        ([row(None, status="oom")], [], "no job has a result to show (1 oom)"),
        ([row(1)], ["--metric", "speed"], "unknown metric 'speed'"),
        ([row(1, format=2)], [], "upgrade scalesweep"),
        ([row(1), row(1, scaling="weak")], ["--format", "csv"], "--scaling"),
    ],
)
def test_table_command_refuses_with_the_cause(tmp_path, analyse, rows, args, words):
    done = analyse("table", write(tmp_path / "runs.csv", rows), *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def weak_rows(**growing):
    """Each doubling of the devices doubles the time, and multiplies these counts as given."""
    return load(
        row(10 * 2**n, 2**n, (64 * 2**n, 64, 64), nodes=2**n, scaling="weak", jit_time=50, grow="x")
        | {"grid": "64", "unit": "cells"}
        | {name: 1e6 * factor**n for name, factor in growing.items()}
        for n in range(4)
    )


@pytest.mark.parametrize(
    ("growing", "efficiency"),
    [
        ({"items": 4}, 1),
        ({"model_flops": 4}, 1),
        ({"items": 2, "model_flops": 4}, 0.5),
        ({"items": 1}, 0.25),
        ({}, 0.5),
    ],
    ids=str,
)
def test_weak_efficiency_is_of_the_work_that_the_rows_record(workdir, growing, efficiency):
    runs = weak_rows(**growing)
    table = analysis.scaling_table(runs, "weak")
    assert list(table["efficiency"]) == pytest.approx([efficiency**n for n in range(4)])
    campaign = {"runs": [{"devices": 2, "calls": 1}]}
    assert analysis.budget(campaign, runs)["efficiency"][0] == pytest.approx(efficiency)
    [predicted] = analysis.predict(runs, 16).to_dict("records")
    work = (4 * efficiency) ** 4
    assert predicted["efficiency"] == pytest.approx(10 / predicted["time"] * work / 16)


def test_words_name_the_work_only_where_it_changes_the_efficiency(workdir, analyse):
    for factor in (4, 2):
        runs = weak_rows(items=factor)
        for style in ("text", "latex"):
            said = analyse("table", "runs.csv", "--format", style).stdout
            assert ("cells per second" in said) == (factor == 4)
        assert set(analysis.scaling_table(runs, "weak", metric="jit_time")["efficiency"]) == {1}
