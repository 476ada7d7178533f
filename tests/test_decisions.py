"""Findings, compare and predict."""

import io
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import jhp_line, row, save, write

import analysis
from analysis._figures.decisions import draw_predictions
from analysis._tables.predict import predictions

pytestmark = pytest.mark.usefixtures("workdir")


def load(rows, name="runs.csv"):
    return analysis.load(write(Path(name), rows))


def traced(time, devices, compute, comm, wait=0.0, **columns):
    parts = {"compute_time": compute, "comm_time": comm, "wait_time": wait, "other_time": 0, "comm_kind": "all-to-all"}
    return row(time, devices, **parts | columns)


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        (
            [traced(100, 1, 100, 0), traced(25, 8, 12.5, 12.5)],
            "Efficiency falls to 50% at 8 devices: all-to-all grows from 0% to 50% of the call.",
        ),
        (
            [traced(100, 1, 100, 0), traced(25, 8, 12.5, 12.5, 12)],
            "devices: waiting for the slowest device grows from 0% to 48% of the call.",
        ),
        ([traced(100, 1, 100, 0), traced(100, 2, 99, 1)], "devices: compute itself takes 1.98 times its ideal time."),
        ([traced(100, 1, 100, 0), traced(25, 8, 25, 25)], "Efficiency falls to 50% at 8 devices."),
        ([row(100), row(25, 8)], "Efficiency falls to 50% at 8 devices."),
        ([row(100), row(13, 8)], "Efficiency holds, and is 96% at 8 devices."),
        (
            [row(t) for t in (90, 110)] + [row(t, 2) for t in (50, 80)],
            "includes ideal scaling: more repeats would tell.",
        ),
        ([row(100), row(90, 8, warnings="oversubscribed")], "this curve says nothing about scaling."),
        ([row(10, 4), row(20, 8, nodes=2)], "from 10.0 to 20.0 ms and efficiency from 100% to 25%."),
    ],
)
def test_curve_is_explained_only_as_far_as_the_data_goes(analyse, rows, sentence):
    assert f"{sentence}\n" in analyse("table", write(Path("runs.csv"), rows)).stdout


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


def test_as_many_more_repeats_as_it_asks_for_settle_an_unclear_point():
    def sides(count):
        spread = np.resize([-1.0, 1.0], count) * 0.1
        return (load([row(time * math.exp(each)) for each in spread], f"{time}.csv") for time in (10, 12))

    [point] = analysis.compare(*sides(4)).to_dict("records")
    assert point["verdict"] == "unclear"
    assert analysis.compare(*sides(4 + int(point["more_repeats"])))["verdict"][0] == "slower"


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
        ([row(None, status="oom", reason="too big")], 1, "newly fails: fft3d, 64x64x64, 1x1 (oom: too big)"),
        (
            [row(t, device_kind="B", code="b") for t in (10, 10.01, 10.02)] + [row(1, 2)],
            0,
            "differ in device_kind: unknown to B",
        ),
        ([row(t) for t in (10, 10.01, 10.02)] + [row(1, 2)], 0, "only after has a result for: (fft3d, 64x64x64, 2x1)"),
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
    steps = repeats(random, [20], options='{"steps": 10}') + repeats(random, [4], options='{"steps": 2}')
    done = analyse("compare", write(Path("steps.csv"), steps), "--by", "kernel.steps", "--format", "csv")
    assert pd.read_csv(io.StringIO(done.stdout))["ratio"][0] == pytest.approx(5, rel=0.05)
    assert analyse("compare", "steps.csv", "--by", "kernel.steps", "--baseline", "10").returncode == 0
    assert "must have two values" in analyse("compare", "steps.csv", "--by", "precision").stderr
    for flags, verdict in (("", "faster"), ("pgle_empty", "unclear")):
        runs = load(repeats(random, [10]) + repeats(random, [5], pgle=True, warnings=flags))
        assert list(analysis.compare(runs, by="pgle")["verdict"]) == [verdict]
    grids = load(repeats(random, [10], pdims=(4, 1)) + repeats(random, [5], pdims=(2, 2)))
    assert list(analysis.compare(grids, by="pdims", baseline="4x1")["verdict"]) == ["faster"]


def truth(volume, devices):
    return 0.1 + volume / devices * (2e-6 + 1e-6 * (1 - 1 / max(1, devices // 4))) + 0.05 * math.log2(devices)


def cluster(counts=(2, 4, 8, 16, 32), noise=lambda devices: 1):
    return [
        row(truth(edge**3, p) * noise(p), p, edge, nodes=max(1, p // 4)) for edge in (256, 512, 1024) for p in counts
    ]


def test_prediction_finds_a_known_machine_and_widens_with_distance():
    found = analysis.predict(load(cluster()), [64, 1024], grid=2048, calls=1000)
    assert list(found["time"]) == pytest.approx([truth(2048**3, 64), truth(2048**3, 1024)])
    assert list(found["device_hours"]) == pytest.approx(list(found["time"] * found["devices"] / 3600))
    assert list(found["efficiency"]) == pytest.approx(
        [truth(2048**3, 2) * 2 / truth(2048**3, p) / p for p in (64, 1024)]
    )
    near, far = found["time_high"] / found["time"]
    assert (1 < near < far, list(found["nodes"]), list(found["efficient_devices"])) == (True, [16, 256], [16, 16])
    assert found["model_error"][0] < 1e-6


def test_model_reports_its_error_on_the_largest_count():
    found = analysis.predict(load(cluster(noise=lambda devices: 2 if devices == 32 else 1)), 64)
    assert list(found["model_error"]) == pytest.approx([0.5] * 3)


def test_prediction_intervals_cover_the_truth():
    random, covered = np.random.default_rng(2), []
    for trial in range(40):
        # Each device count has its own luck with the network.
        luck = {devices: random.lognormal(0, 0.1) for devices in (2, 4, 8, 16, 32, 64, 128)}
        rows = cluster((2, 4, 8, 16, 32, 64), luck.get)
        [point] = analysis.predict(load(rows, f"{trial}.csv"), 128, grid=1024).to_dict("records")
        covered.append(point["time_low"] < truth(1024**3, 128) * luck[128] < point["time_high"])
    assert np.mean(covered) >= 0.85


def test_weak_sweep_is_predicted_on_grids_that_go_on_growing():
    shapes = {4: (128, 128, 64), 8: (128, 128, 128), 16: (256, 128, 128), 32: (256, 256, 128)}
    rows = [
        row(truth(math.prod(shape), p), p, shape, nodes=p // 4, scaling="weak") | {"grid": "64x64x64"}
        for p, shape in shapes.items()
    ]
    [point] = analysis.predict(load(rows), 64).to_dict("records")
    assert (point["x"], point["z"], point["time"]) == (256, 256, pytest.approx(truth(256**3, 64), rel=0.02))
    assert point["efficiency"] == pytest.approx(rows[0]["median_time"] / point["time"])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (cluster((1, 2, 4)), "one node only"),
        (cluster((2, 4, 8)), "measure 16 devices"),
        (cluster((4, 8, 16))[:3], "3 points are too few"),
    ],
)
def test_prediction_is_refused_with_what_to_measure(analyse, rows, words):
    done = analyse("predict", write(Path("runs.csv"), rows), "--devices", 64)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_predict_command_on_a_jhp_file_draws_predictions_apart(analyse):
    save("old.csv", *(jhp_line(truth(512**3, p), p, size=512, nodes=p // 4) for p in (4, 8, 16, 32)))
    assert "keeps 70% is 16" in analyse("predict", "old.csv", "--devices", 64, 128, "-o", "next.pdf").stdout
    [ax] = draw_predictions(*predictions(analysis.load("old.csv"), [64, 128], None, 1, 0.7, None)).axes
    marks = {line.get_marker(): tuple(line.get_xdata()) for line in ax.lines}
    assert (marks["o"], marks["x"], ax.texts[0].get_text()) == ((4, 8, 16, 32), (64, 128), "predicted")


def test_prediction_never_beats_ideal_scaling_from_the_last_measurement():
    found = analysis.predict(load(cluster(noise=lambda devices: 2 if devices == 32 else 1)), 64, grid=1024)
    assert found["time"][0] == pytest.approx(truth(1024**3, 32))


def test_edit_to_a_kernel_is_named_and_does_not_pass_for_an_options_effect(analyse):
    rows = [row(3, options='{"dt": 1}', code="old"), row(2, options='{"dt": 2}', code="new")]
    assert "dt=2, code=new" in analyse("table", write(Path("runs.csv"), rows)).stdout


def test_functions_name_what_they_expect():
    for function in (analysis.scaling_table, analysis.roofline_table, analysis.compare):
        with pytest.raises(TypeError, match=r"analysis\.load"):
            function("runs/fft")
