import math
from pathlib import Path

import laws
import numpy as np
import pytest
from synthetic import jhp_line, load, row, save, write

import analysis
from analysis._predict.figure import draw_predictions
from analysis._predict.predictions import predictions

pytestmark = pytest.mark.usefixtures("workdir")


def truth(volume, devices):
    return (
        0.1
        + volume / devices * (2e-6 + 1e-6 * (1 - 1 / max(1, devices // 4)))
        + 0.05 * math.log2(devices)
    )


def cluster(counts=(2, 4, 8, 16, 32), noise=lambda devices: 1):
    return [
        row(truth(edge**3, p) * noise(p), p, edge, nodes=max(1, p // 4))
        for edge in (256, 512, 1024)
        for p in counts
    ]


def test_prediction_finds_a_known_machine_and_widens_with_distance():
    found = analysis.predict(load(cluster()), [64, 1024], grid=2048, calls=1000)
    assert list(found["time"]) == pytest.approx([truth(2048**3, 64), truth(2048**3, 1024)])
    assert list(found["device_hours"]) == pytest.approx(
        list(found["time"] * found["devices"] / 3600)
    )
    assert list(found["efficiency"]) == pytest.approx(
        [truth(2048**3, 2) * 2 / truth(2048**3, p) / p for p in (64, 1024)]
    )
    near, far = found["time_high"] / found["time"]
    assert (1 < near < far, list(found["nodes"]), list(found["efficient_devices"])) == (
        True,
        [16, 256],
        [16, 16],
    )
    assert found["model_error"][0] < 1e-6


def test_model_reports_its_error_on_the_largest_count():
    found = analysis.predict(load(cluster(noise=lambda devices: 2 if devices == 32 else 1)), 64)
    assert list(found["model_error"]) == pytest.approx([0.5] * 3)


@pytest.mark.slow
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
        row(truth(math.prod(shape), p), p, shape, nodes=p // 4, scaling="weak")
        | {"grid": "64x64x64"}
        for p, shape in shapes.items()
    ]
    [point] = analysis.predict(load(rows), 64).to_dict("records")
    assert (point["x"], point["z"], point["time"]) == (
        256,
        256,
        pytest.approx(truth(256**3, 64), rel=0.02),
    )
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
    save(
        "old.csv", *(jhp_line(truth(512**3, p), p, size=512, nodes=p // 4) for p in (4, 8, 16, 32))
    )
    assert (
        "keeps 70% is 16"
        in analyse("predict", "old.csv", "--devices", 64, 128, "-o", "next.pdf").stdout
    )
    [ax] = draw_predictions(predictions(analysis.load("old.csv"), [64, 128], None, None)).axes
    marks = {line.get_marker(): tuple(line.get_xdata()) for line in ax.lines}
    assert (marks["o"], marks["x"], ax.texts[0].get_text()) == (
        (4, 8, 16, 32),
        (64, 128),
        "predicted",
    )


def test_prediction_never_beats_ideal_scaling_from_the_last_measurement():
    found = analysis.predict(
        load(cluster(noise=lambda devices: 2 if devices == 32 else 1)), 64, grid=1024
    )
    assert found["time"][0] == pytest.approx(truth(1024**3, 32))


def test_rows_that_are_mostly_latency_predict_no_larger_grid(analyse):
    rows = laws.measure("linear", [32], np.random.default_rng(0))
    args = "predict", write(Path("runs.csv"), rows), "--devices", 64
    done = analyse(*args, "--grid", 2048)
    assert (done.returncode, "mostly overhead and latency" in done.stderr) == (2, True)
    assert "extrapolated" not in analyse(*args).stdout


def test_one_grid_leaves_the_growth_with_size_untested(analyse):
    rows = [each for each in cluster() if each["x"] == 512]
    shown = analyse(
        "predict", write(Path("runs.csv"), rows), "--devices", 64, "--grid", 1024
    ).stdout
    assert "extrapolated: the model" in shown and "growth is untested" in " ".join(shown.split())


def test_all_pairs_kernel_is_found_to_grow_with_the_square_of_the_volume():
    runs = load(laws.measure("all pairs", [64, 128, 256], np.random.default_rng(0)))
    for edge in (256, 512):
        [point] = analysis.predict(runs, 32, grid=edge).to_dict("records")
        assert point["time"] == pytest.approx(laws.true_time("all pairs", edge**3, 32), rel=0.2)
        assert point["warnings"] == ""


def test_model_that_misses_a_measured_grid_says_so(analyse):
    # The middle grid is far slower than any power of the volume explains.
    rows = [
        each | {"median_time": each["median_time"] * 8 ** (each["x"] == 512)} for each in cluster()
    ]
    shown = analyse("predict", write(Path("runs.csv"), rows), "--devices", 64).stdout
    assert "It does not fit" in " ".join(shown.split()) and "extrapolated: " in shown


def test_error_on_the_largest_grid_is_reported_and_widens_the_interval():
    rows = [
        each | {"median_time": each["median_time"] * 1.3 ** (each["x"] == 1024)}
        for each in cluster()
    ]
    regular, cliff = (
        analysis.predict(load(each), 64, grid=8192).iloc[0] for each in (cluster(), rows)
    )
    assert regular["size_error"] < 1e-6 and cliff["size_error"] > 0.05
    assert cliff["time_high"] / cliff["time"] > 1.1 * regular["time_high"] / regular["time"]


@pytest.mark.parametrize("law", laws.LAWS)
@pytest.mark.parametrize(
    ("edges", "target", "widest"),
    [((32, 64, 128), 512, 4), ((128, 256, 512), 2048, 2), ((128,), 256, 4)],
)
@pytest.mark.slow
def test_intervals_cover_a_larger_grid_under_several_laws(law, edges, target, widest):
    found = laws.trials(law, edges, target, 20)
    assert len(found) == 20 and found["covered"].mean() >= 0.85
    # An interval that says nothing would cover too.
    assert (found["time_high"] / found["time_low"]).median() < widest**2
