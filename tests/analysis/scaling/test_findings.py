"""The sentences under a curve."""

from pathlib import Path

import pytest
from commands import assert_refused
from synthetic import row, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")


def traced(time, devices, compute, comm, wait=0.0, **columns):
    parts = {
        "compute_time": compute,
        "comm_time": comm,
        "wait_time": wait,
        "other_time": 0,
        "comm_kind": "all-to-all",
    }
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
        (
            [traced(100, 1, 100, 0), traced(100, 2, 99, 1)],
            "devices: compute itself takes 1.98 times its ideal time.",
        ),
        (
            [traced(100, 1, 100, 0), traced(25, 8, 25, 25)],
            "ran at another speed (a larger grid helps).",
        ),
        (
            [traced(100, 1, 100, 0), traced(25, 8, 12.5, 12.5, 2.5)],
            "0% to 40% of the call, and waiting for the slowest device grows from 0% to 10% of "
            "the call.",
        ),
        (
            [traced(100, 1, 200, 0), traced(25, 8, 12.5, 12.5)],
            "at 8 devices: all-to-all grows from 0% to 50% of the call.",
        ),
        (
            [traced(100, 1, 200, 0), traced(25, 8, 20, 5)],
            "ran at another speed (a larger grid helps).",
        ),
        (
            [traced(50, 2, 100, 0), traced(25, 8, 12.5, 12.5)],
            "ran at another speed (a larger grid helps).",
        ),
        ([row(100), row(25, 8)], "Efficiency falls to 50% at 8 devices."),
        ([row(100), row(13, 8)], "Efficiency holds, and is 96% at 8 devices."),
        (
            [row(t) for t in (90, 110)] + [row(t, 2) for t in (50, 80)],
            "includes ideal scaling: more repeats would tell.",
        ),
        (
            [row(t) for t in (99, 100, 101)] + [row(t, 2) for t in (35, 50, 71)],
            "100% at 2 devices, but its interval at 2 devices is 42% to 241%: "
            "more repeats would tell.",
        ),
        (
            [row(100), row(42, 2), row(60, 2)],
            "but the times vary too much to say that it holds: more repeats would tell.",
        ),
        (
            [row(100), row(50, 2, warnings="noisy")],
            "but the times vary too much to say that it holds: more repeats would tell.",
        ),
        (
            [row(100), row(5, 2), row(2.5, 4), row(12, 8)],
            "Efficiency is uneven: 1000% at 2 devices, and 104% at 8 devices.",
        ),
        (
            [row(100), row(10, 2)],
            "rises to 500% at 2 devices, which is more than ideal: "
            "check that the baseline is sound.",
        ),
        (
            [
                row(time, n, argument_size=60 / n, output_size=0, temp_size=0, cache_size=32 * n)
                for time, n in ((100, 1), (25, 2))
            ],
            "200% at 2 devices, where the data fits in cache, as the baseline's does not.",
        ),
        (
            [row(100), row(90, 8, warnings="oversubscribed")],
            "this curve says nothing about scaling.",
        ),
        (
            [row(100), row(100, 2, warnings="busy_cores")],
            "used the same cores, which may be the real cause.",
        ),
        (
            [row(10, 4), row(20, 8, nodes=2)],
            "from 10 ms to 20 ms and efficiency from 100% to 25%.",
        ),
    ],
)
def test_curve_is_explained_only_as_far_as_the_data_goes(analyse, rows, sentence):
    assert f"{sentence}\n" in analyse("table", write(Path("runs.csv"), rows)).stdout


def test_edit_to_a_kernel_is_named_and_does_not_pass_for_an_options_effect(analyse):
    rows = [row(3, options='{"dt": 1}', code="old"), row(2, options='{"dt": 2}', code="new")]
    assert "dt=2, code=new" in analyse("table", write(Path("runs.csv"), rows)).stdout


@pytest.mark.parametrize(("value", "label"), [("NaN", "nan"), ("null", "null"), ('""', '""')])
def test_option_with_an_empty_looking_value_is_not_called_the_default(analyse, value, label):
    rows = [row(3, options=f'{{"fill": {value}}}'), row(2, options='{"fill": 1}')]
    shown = analyse("table", write(Path("runs.csv"), rows)).stdout
    assert f"fill={label}, 64³ (baseline: 1 device, 3 ms)" in shown


def across_nodes(step=lambda grid, backend: 3.5, backends=("nccl", "mpi")):
    """Leaving a node of four costs `step`, and each doubling beyond it has 80% efficiency."""
    for grid in (128, 256, 512, 1024):
        for backend in backends:
            yield row(grid, 4, grid, backend=backend)
            for n in range(3):
                time = grid * step(grid, backend) * 0.625**n
                yield row(time, 8 << n, grid, nodes=2 << n, backend=backend)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda grid, backend: 3.5, "3.5 at every size (8 curves)."),
        (lambda grid, _: 9 if grid == 128 else 3.5, "3.5 in 6 of 8 curves, and 9.0 in 2 at 128³."),
        (lambda _, backend: 7 if backend == "mpi" else 3, "7.0 for mpi, 3.0 for nccl."),
    ],
)
def test_many_curves_get_a_few_lines_with_the_exceptions(analyse, step, words):
    path = write(Path("runs.csv"), across_nodes(step))
    statement = f"From 4 to 8 devices, the time is multiplied by {words}"
    said = analyse("table", path).stdout.partition("Across the curves:\n")[2]
    assert f"Leaving one node: {statement}\n" in said
    assert "64% at every size" in said


def test_report_opens_with_what_the_curves_share(analyse):
    rows = [each | {"warnings": "inflated_mean"} for each in across_nodes()]
    analyse("report", write(Path("runs.csv"), rows))
    opening, _, rest = Path("report/report.html").read_text().partition("<details>")
    assert opening.count("<li>") == 4 and "inflated_mean" not in opening
    assert "mpi takes 1.00 times" in opening or "nccl takes 1.00" in opening
    assert rest.count("Efficiency falls") == 8


def test_curve_that_leaves_the_node_has_a_second_efficiency(analyse):
    path = write(Path("runs.csv"), across_nodes(backends=["nccl"]))
    found = analysis.scaling_table(analysis.load(path)).iloc[:4]
    assert list(found["internode_efficiency"].fillna(0)) == pytest.approx([0, 1, 0.8, 0.64])
    words = "Against 8, the first count beyond one node, efficiency is 64% at 32 devices."
    assert words in analyse("table", path).stdout
    assert "beyond one node" not in analyse("table", path, "--baseline", 8).stdout


def test_baseline_is_the_count_that_was_named(analyse):
    rows = [row(100), row(60, 2), row(40, 4), row(10, 4, grid=32)]
    path = write(Path("runs.csv"), rows)
    with pytest.warns(UserWarning, match=r"at 2 devices.*\(fft3d"):
        found = analysis.scaling_table(analysis.load(path), baseline=2)
    assert list(found["efficiency"].fillna(0)) == pytest.approx([0, 1.2, 1, 0.75])
    assert list(found["speedup"][1:]) == pytest.approx([0.6, 1, 1.5])
    said = analyse("table", path, "--baseline", 2).stdout
    assert "(baseline: 2 devices, 60 ms)" in said and "75% at 4 devices, against 2." in said
    assert_refused(analyse("table", path, "--baseline", 3), "measured count (1, 2, 4), not 3")
    figure = analysis.plot_strong(analysis.load(write(path, rows[:3])), baseline=2)
    assert figure.axes[1].get_ylabel() == "Efficiency vs 2 devices"
    analyse("report", path, "--baseline", 2)
    assert "relative to 2 devices" in Path("report/report.html").read_text()


@pytest.mark.parametrize(("scaling", "work"), [("strong", 1), ("weak", 4)])
def test_efficiency_splits_into_the_factors_of_pop(analyse, scaling, work):
    """Four devices compute for 30 ms on average and 40 at most, in a call of 50."""
    parts = {name: time * work for name, time in {"compute": 30, "comm": 20, "wait": 12}.items()}
    grown = {"grid": (64 * work, 64, 64), "max_compute_time": 40 * work}
    rows = [traced(100, 1, 100, 0), traced(50 * work, 4, **parts, **grown)]
    path = write(Path("runs.csv"), [each | {"scaling": scaling} for each in rows])
    last = analysis.scaling_table(analysis.load(path), scaling).iloc[-1]
    factors = last[["load_balance", "communication_efficiency", "computation_scaling"]]
    assert list(factors) == pytest.approx([0.75, 0.8, 100 / 120])
    assert factors.prod() == pytest.approx(last["efficiency"])
    said = analyse("table", path).stdout
    assert "load balance 100% 75%" in " ".join(said.split()) and "all waiting" not in said


def test_factors_need_a_trace_that_can_be_relied_on(analyse):
    older = write(Path("runs.csv"), [traced(100, 1, 100, 0), traced(50, 4, 30, 20, 10)])
    assert "all waiting counts as imbalance" in analyse("table", older).stdout
    unlike = write(Path("runs.csv"), [traced(100, 1, 100, 0), traced(25, 4, 30, 20, 10)])
    assert "load balance" not in analyse("table", unlike).stdout
