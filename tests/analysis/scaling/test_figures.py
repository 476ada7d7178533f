import itertools
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
from synthetic import cluster_study, row, write

import analysis
from analysis._report.answers import make_study
from analysis._report.gallery import choose_sheets


@pytest.fixture
def load(tmp_path):
    return lambda rows: analysis.load(write(tmp_path / "runs.csv", rows))


def legend_texts(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_strong_figure_shows_times_ideal_efficiency_pdims_and_doubts(load):
    figure = analysis.plot_strong(
        load([row(80), row(50, 2), row(40, pdims=(2, 2), warnings="noisy"), row(60, 4)])
    )
    time, efficiency = figure.axes
    assert {(80, 50, 40), (80, 40, 20)} <= {tuple(line.get_ydata()) for line in time.lines}
    assert (1, 0.8, 0.5) in {tuple(line.get_ydata()) for line in efficiency.lines}
    assert time.xaxis.get_transform().base == 2
    assert [text.get_text() for text in time.texts] == ["1x1", "2x1", "2x2"]
    hollow = [
        line for line in time.lines if mpl.colors.same_color(line.get_markerfacecolor(), "white")
    ]
    assert [tuple(line.get_xdata()) for line in hollow] == [(4,)]
    assert legend_texts(figure) == ["ideal", "noisy"]


@pytest.mark.parametrize(
    ("flag", "metric", "is_hollow"),
    [
        ("inflated_mean", "min_time", False),
        ("inflated_mean", "mean_time", True),
        ("trace_failed", "median_time", False),
        ("noisy", "temp_size", False),
        ("noisy", "compile_time", False),
        ("old_result", "temp_size", True),
    ],
)
def test_point_is_hollow_only_for_a_flag_that_bears_on_the_metric(load, flag, metric, is_hollow):
    rows = [row(8 / n, n, warnings=flag, temp_size=9, compile_time=9) for n in (1, 2)]
    lines = analysis.plot_strong(load(rows), metric=metric).axes[0].lines
    faces = [mpl.colors.same_color(line.get_markerfacecolor(), "white") for line in lines]
    assert any(faces) == is_hollow


def test_single_point_gets_no_efficiency_panel(load):
    assert len(analysis.plot_strong(load([row(8)])).axes) == 1
    figure = analysis.plot_strong(load([row(8), row(5, 2), row(9, 16, grid=128)]))
    assert figure.axes[1].get_xticks().tolist() == [1, 2]


def test_curves_with_different_baselines_get_their_own_efficiency_panels(load):
    rows = [row(8 / n, n, function="early") for n in (1, 2, 4)]
    rows += [row(80 / n, n, function="late") for n in (2, 4)]
    _, *seconds = analysis.plot_strong(load(rows)).axes
    names = [" ".join(ax.get_ylabel().split()) for ax in seconds]
    assert names == ["Efficiency vs 1 device", "Efficiency vs 2 devices"]
    curves = [{tuple(line.get_xdata()) for line in ax.lines} - {(0, 1)} for ax in seconds]
    assert curves == [{(1, 2, 4)}, {(2, 4)}]


def test_interval_that_leaves_the_axis_is_marked(load):
    efficiency = analysis.plot_strong(load([row(8), row(9), row(3, 2), row(9, 2)])).axes[1]
    [mark] = [line for line in efficiency.lines if line.get_marker() == mpl.markers.CARETUP]
    assert list(mark.get_ydata()) == [efficiency.get_ylim()[1]]


def test_report_splits_a_large_study_by_size(load):
    runs = load([*cluster_study(sizes=3, repeats=1), row(9, 256, grid=4096)])
    sheets, _ = choose_sheets(make_study(runs, "median_time", []))
    strong = [sheet.subject for sheet in sheets if sheet.kind == "strong"]
    assert all(len(each.curves) <= 8 for each in strong)
    assert sum(len(each.points) for each in strong) >= 3 * 8 * 9


def test_six_sizes_of_eight_series_stay_readable(load):
    figure = analysis.plot_strong(load(cluster_study()))
    legend = figure.legends[0].get_window_extent()
    assert legend.x0 >= 0 and legend.x1 <= figure.bbox.x1
    assert max(map(len, legend_texts(figure))) < 25
    assert sum(len(ax.texts) for ax in figure.axes) == 6 * 8 * 9
    for ax in figure.axes:
        assert not legend.overlaps(ax.bbox)
        boxes = [
            text.get_window_extent()
            for text in (*ax.texts, *ax.get_xticklabels()[: 99 * ax.xaxis.get_visible()])
        ]
        assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_figure_marks_where_a_run_leaves_one_node(load):
    figure = analysis.plot_strong(load([row(8, 2), row(4, 4), row(6, 8, nodes=2)]))
    [edge] = [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_linestyle() == ":"]
    assert 4 < edge < 8
    assert "leaves one node" in legend_texts(figure)


def test_weak_and_size_figures(load):
    runs = load([row(10, 1, 8), row(20, 8, 16), row(80, 1, 16)])
    assert (1, 0.5) in {tuple(line.get_ydata()) for line in analysis.plot_weak(runs).axes[1].lines}
    assert [label.get_text() for label in analysis.plot_size(runs).axes[0].get_xticklabels()] == [
        "8³",
        "16³",
    ]


def test_plot_into_given_axes_by_any_column_leaves_settings_alone(load):
    runs = load(
        [
            row(n * steps, n, options=f'{{"steps": {steps}}}', hosts="$a^$")
            for n in (1, 2)
            for steps in (10, 2)
        ]
    )
    figure, ax = plt.subplots()
    before = dict(mpl.rcParams)
    assert analysis.plot_strong(runs, by="kernel.steps", ax=ax) is figure
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "steps=2",
        "steps=10",
        "ideal",
    ]
    runs.loc[runs["kernel.steps"] == 2, "hosts"] = "b"
    assert r"hosts=\$a^\$" in legend_texts(analysis.plot_strong(runs, by="hosts"))
    assert dict(mpl.rcParams) == before


def test_report_draws_what_the_rows_support(tmp_path, analyse):
    rows = [
        row(8),
        row(5, 2),
        row(6, pdims=(1, 2)),
        row(8, 2, (128, 64, 64), scaling="weak"),
        row(7, scaling="weak"),
    ]
    assert (
        analyse("report", write(tmp_path / "runs.csv", rows), "-o", tmp_path / "report").returncode
        == 0
    )
    figures = {path.name: path.read_bytes()[:4] for path in (tmp_path / "report/plots").iterdir()}
    kinds = {"png": b"\x89PNG", "pdf": b"%PDF"}
    assert figures == {
        f"{name}.{kind}": kinds[kind] for name in ("strong", "weak", "pdims") for kind in kinds
    }


def test_weak_figure_of_a_strong_sweep_says_that_it_has_no_curve(tmp_path):
    runs = analysis.load(write(tmp_path / "runs.csv", [row(10), row(6, 2)]))
    with pytest.warns(UserWarning, match="weak curve"):
        analysis.plot_weak(runs)


@pytest.mark.slow
def test_notebook_still_shows_figures_after_ours(workdir, monkeypatch):
    import nbclient
    from nbformat import v4

    monkeypatch.delenv("MPLBACKEND")
    write(Path("runs.csv"), [row(10), row(6, 2)])
    ours = "import analysis; figure = analysis.plot_strong(analysis.load('runs.csv'))"
    cells = [
        v4.new_code_cell(code)
        for code in (ours, ours, "import matplotlib.pyplot as plt; line = plt.plot([1])")
    ]
    shown = (
        nbclient.NotebookClient(v4.new_notebook(cells=cells), timeout=300, kernel_name="python3")
        .execute()
        .cells
    )
    assert [
        sum("image/png" in output.get("data", ()) for output in cell.outputs) for cell in shown
    ] == [1, 1, 1]
