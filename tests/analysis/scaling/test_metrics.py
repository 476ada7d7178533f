"""Rates, sizes and phases as the metric, and the share of the peak."""

import json

import pytest
from synthetic import load, row, save, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")

MIB = 2**20


def measured(time, devices=1, memory=64, **columns):
    return row(
        time,
        devices,
        items=1000,
        unit="tokens",
        rate=1e6 / time,
        peak_memory=memory * MIB,
        phases=json.dumps({"solve": time / 4, "other": 3 * time / 4}),
        **columns,
    )


@pytest.fixture
def runs():
    return load([measured(100), measured(80, pdims=(1, 2)), measured(62.5, 2, memory=32)])


def test_table_has_the_rate_and_a_rate_as_the_metric_picks_the_highest(runs):
    for metric in (None, "rate"):
        table = analysis.scaling_table(runs, metric=metric)
        assert list(table["rate"]) == pytest.approx([10_000, 16_000])
        assert list(table["efficiency"]) == pytest.approx([1, 0.8])
        assert list(table["pdims"]) == ["1x1", "2x1"]


@pytest.mark.parametrize(
    ("metric", "column", "values", "words"),
    [
        ("rate", "rate", [10_000, 16_000], "tokens"),
        ("peak_memory", "peak_memory", [64 * MIB, 32 * MIB], "memory"),
        ("phase.solve", "time", [25, 15.625], "solve"),
    ],
)
def test_table_and_figure_take_any_metric(runs, analyse, metric, column, values, words):
    assert list(analysis.scaling_table(runs, metric=metric)[column]) == pytest.approx(values)
    assert analyse("table", "runs.csv", "--metric", metric).returncode == 0
    ax = analysis.plot_strong(runs, metric=metric).axes[0]
    assert words in ax.get_ylabel().lower()
    drawn = [line.get_ydata() for line in ax.lines if len(line.get_ydata()) == 2]
    assert any(last / first == pytest.approx(values[1] / values[0]) for first, last in drawn)


@pytest.mark.parametrize(
    ("metric", "ratio", "worse", "better"),
    [
        ("rate", 0.5, "slower", "faster"),
        ("peak_memory", 2, "larger", "smaller"),
        ("phase.solve", 2, "slower", "faster"),
    ],
)
def test_compare_knows_which_way_is_worse(workdir, analyse, metric, ratio, worse, better):
    for name, factor in (("good.csv", 1), ("bad.csv", 2)):
        sizes = [factor * each for each in (99, 100, 101)]
        write(workdir / name, [measured(each, memory=each) for each in sizes])
    good, bad = analysis.load("good.csv"), analysis.load("bad.csv")
    [found] = analysis.compare(good, bad, metric=metric).to_dict("records")
    assert (found["ratio"], found["verdict"]) == (pytest.approx(ratio), worse)
    assert list(analysis.compare(bad, good, metric=metric)["verdict"]) == [better]
    assert analyse("compare", "good.csv", "bad.csv", "--metric", metric).returncode == 1
    assert analyse("compare", "bad.csv", "good.csv", "--metric", metric).returncode == 0


def test_metric_that_the_rows_lack_or_the_command_cannot_use_is_refused(runs, analyse):
    done = analyse("table", "runs.csv", "--metric", "phase.paint")
    assert done.returncode == 2 and "phase.solve" in done.stderr
    done = analyse("predict", "runs.csv", "--devices", 8, "--metric", "peak_memory")
    assert done.returncode == 2 and "time" in done.stderr


def test_mfu_is_the_share_of_all_the_devices_peak_and_empty_without_a_peak(analyse):
    card = {"device_kind": "NVIDIA A100-SXM4-80GB", "backend": "nccl", "precision": "bfloat16"}
    flops = 0.4 * 2 * 312e12 * 0.1
    for products in ("bfloat16", "bfloat16 tf32"):
        known = load([measured(100, 2, model_flops=flops, matmul_precision=products, **card)])
        assert list(analysis.scaling_table(known)["mfu"]) == pytest.approx([0.4])
        assert "MFU" in analyse("table", "runs.csv").stdout
    for unknown in ({"device_kind": "Unheard of"}, {"matmul_precision": "unknown"}):
        load([measured(100, 2, model_flops=flops, **card | unknown)])
        assert "MFU" not in analyse("table", "runs.csv").stdout


def test_files_own_column_survives_under_a_name_that_is_now_ours():
    header = "function,x,y,z,px,py,min_time,rate,mesh\n"
    runs = analysis.load(save("theirs.csv", header, "fft,8,8,8,1,1,2.5,fast,coarse\n"))
    assert (runs["own.rate"][0], runs["min_time"][0]) == ("fast", 2.5)
