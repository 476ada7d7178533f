"""jax-hpc-profiler's commands and functions."""

import sys
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from synthetic import jhp_line, row, save, write

import analysis
from analysis import jhp
from analysis._commands.cli import make_parser
from analysis._jhp.commands import plot_request
from analysis._jhp.plot import draw_plot

TIMES = {(1, 1): 40, (4, 1): 12, (1, 4): 11, (2, 2): 11.1, (4, 4): 5, (8, 2): 4, (16, 1): 6}


@pytest.fixture(autouse=True)
def _files(workdir):
    lines = (
        jhp_line(time * factor, px, py, size, backend="jax", nodes=max(1, px * py // 4))
        for (px, py), time in TIMES.items()
        for size, factor in ((64, 1), (128, 8))
    )
    save("v100/JAX.csv", *lines)


def values(scaling):
    return [point.value.value for point in scaling.points]


def drawn(figure):
    return list(figure.axes[0].lines[0].get_ydata())


def plot(flags, *more):
    args = make_parser().parse_args(["plot", "-f", "v100/JAX.csv", *flags.split(), *more])
    args.output = None
    return draw_plot(plot_request(args))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_fastest_labels_each_point_with_its_own_pdims_and_reports_ties(analyse):
    figure, table = plot("-sc Strong -d 64")
    assert values(table) == [40, 11, 4]
    assert [text.get_text() for text in figure.axes[0].texts] == ["1x1", "1x4*", "8x2"]
    done = analyse("plot", "-f", "v100/JAX.csv", "-pd", "-o", "out/figure.pdf")
    assert "2x2 +1% unclear, 4x1 +9%" in done.stdout and "At 2 points" in done.stderr
    assert Path("out/figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("flags", "pdims"),
    [
        ("-fd 1x4 4x1 -ps plot_all", {"1x4", "4x1"}),
        ("-ps plot_fastest plot_all", {f"{px}x{py}" for px, py in TIMES}),
        ("-ps slab_yz", {"4x1", "16x1"}),
        ("-ps slab_xy", {"1x4"}),
        ("-ps pencils -g 4 16", {"2x2", "4x4", "8x2"}),
        ("-ps slab_xy plot_fastest -b JAX -pr float32 -fn FFT", {"1x1", "1x4", "8x2"}),
    ],
)
def test_filters_and_strategies(flags, pdims):
    assert {point.pdims for point in plot(f"-sc s -d 64 {flags}")[1].points} == pdims


@pytest.mark.parametrize(
    ("flags", "view", "times"),
    [
        ("-sc data -d 128", "strong", [320, 88, 32]),
        ("-sc d -d global_262144", "strong", [40, 11, 4]),
        ("-sc d -d global_128x64x32", "strong", [40, 11, 4]),
        ("-sc d -d local_64x64x16", "weak", [11]),
        ("-sc GPUs -g 4", "size", [11, 88]),
        ("-sc wf -g 16 -xs linear --disable_cube_notation", "size", [4, 32]),
    ],
)
def test_views_and_size_queries(flags, view, times):
    table = plot(flags)[1]
    assert (table.view, values(table)) == (view, times)


def test_weak_pairs_of_unequal_work_get_a_curve_and_no_efficiency():
    with pytest.warns(UserWarning, match="not constant"):
        figure, table = plot("-sc Weak -g 1 16 -d 64 128 --weak_ideal_line --weak_reverse_axes -db")
    [ax] = figure.axes
    assert (values(table), len(table.curves), ax.get_ylabel()) == (
        [40, 32],
        1,
        "Devices",
    )
    assert ((40, 32), (1, 16)) in {
        (tuple(line.get_xdata()), tuple(line.get_ydata())) for line in ax.lines
    }
    assert sum(ax.get_facecolor()[:3]) < 1


def test_same_name_in_two_folders_gives_two_curves():
    save("a100/JAX.csv", jhp_line(1, 32, backend="jax"))
    assert legend(plot("a100/JAX.csv -d 64")[0])[:2] == ["a100/JAX", "v100/JAX"]


def test_units_columns_and_looks():
    figure, _ = plot("-d 64 -pm temp_size -mu KB -xl GPUs -tl Memory -fs 7 3")
    assert set(drawn(figure)) == {4}
    assert (figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel()) == ("Temp size (KiB)", "GPUs")
    assert (figure.get_suptitle(), tuple(figure.get_size_inches())) == ("Memory", (7, 3))
    assert set(drawn(plot("-d 64 -pm temp_size -mu GiB")[0])) == {2**-18}
    assert legend(plot("-d 64 -pt min_time jit_time --ideal_line")[0])[:3] == [
        "jit_time",
        "min_time",
        "ideal",
    ]


def test_deviation_is_plotted_and_rows_without_a_value_are_named():
    save("v100/JAX.csv", jhp_line(1, slowest=11), jhp_line(1, 2, slowest=21, memory=["N/A"] * 4))
    assert values(plot("-pt std_time")[1]) == [3, 6]
    with pytest.warns(UserWarning, match="no temp_size .*FFT 64x64x64 on 2x1 in v100/JAX.csv"):
        plot("-pm temp_size")
    with pytest.warns(UserWarning, match="inflated mean_time in 2 rows"):
        plot("-pt mean_time")


def test_every_placeholder_is_filled_and_dollars_stay_text(analyse):
    figure, _ = plot("-d 64 -g 16 -l", "%methodname% %pdims% %d% %g% %cn% %f% %pr% %b% %n% $a^$")
    assert legend(figure)[0] == r"JAX 8x2 64³ 16 min_time FFT float32 JAX 4 \$a^\$"
    listed = " ".join(
        word for word in analyse("label_help").stdout.split("hold:")[1].split() if "%" in word
    )
    assert "%" not in plot("-d 64 -l", listed)[1].curves[0].label


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-b NCCL", "backend nccl: there are jax"),
        ("-d 100", "there are 64³, 128³"),
        ("-d huge", "cannot read the size"),
        ("-pm temp_size -mu furlongs", "unknown memory unit"),
        ("-pt speed", "cannot plot 'speed'"),
        ("-sc w -g 1 4 -d 64", "pairs each device count with a size"),
        ("-d global_64 local_64", "one after the other"),
    ],
)
def test_empty_or_bad_selection_is_an_error(analyse, flags, words):
    done = analyse("plot", "-f", "v100/JAX.csv", *flags.split())
    assert (done.returncode, Path("plot.png").exists()) == (2, False)
    assert words in done.stderr


def test_concat_output_loads_again_and_again(analyse):
    save("in/a100/8/fft.csv", jhp_line(3, 8, function="=FFT"))
    save("in/a100/16/fft.csv", jhp_line(2, 16, slowest=90))
    assert analyse("concat", "in", "once").stdout == "once/a100/fft.csv\n"
    jhp.concatenate_csvs("once", "twice")
    assert "\n'=FFT," in Path("twice/a100/fft.csv").read_text()
    pd.testing.assert_frame_equal(
        *(analysis.load(path).drop(columns="source") for path in ("in", "twice"))
    )
    assert analyse("concat", "in", "v100", "all.csv").returncode == 0
    assert set(analysis.load("all.csv")["series"]) == {"in/a100/fft", "v100/JAX"}
    for output in ("in", "in/a100/8/fft.csv"):
        assert "overwritten" in analyse("concat", "in", output).stderr


def test_concat_for_jhp_writes_19_columns_and_keeps_options_apart(analyse):
    rows = [row(2.5, options=f'{{"steps": {steps}}}') for steps in (1, 2)] + [
        row(None, status="oom")
    ]
    done = analyse("concat", "--jhp", write(Path("ours.csv"), rows), "theirs.csv")
    assert "1 job left out" in done.stderr
    assert Path("theirs.csv").read_text().splitlines() == [
        f"fft3d steps={steps},float32,64,64,64,1,1,CPU,1,0,2.5,2.5,2.5,N/A,N/A,N/A,N/A,N/A,N/A"
        for steps in (1, 2)
    ]


def test_probe_lists_what_the_filters_take(analyse):
    said = analyse("probe", "-f", "v100/JAX.csv").stdout
    assert said.strip() == jhp.probe_csv_metadata(["v100/JAX.csv"])
    assert all(part in said for part in ("14 rows", "1, 4, 16", "global_128x128x128", "8x2"))


@pytest.mark.parametrize(
    ("function", "args", "times"),
    [
        (jhp.plot_strong_scaling, ([1, 4], [64]), (40, 11)),
        (jhp.plot_weak_scaling, ([4], [128]), (88,)),
        (jhp.plot_weak_fixed_scaling, ([4], [64, 128]), (11, 88)),
        (
            jhp.plot_by_data_size,
            (None, ["global_64x64x64"], ["FFT"], ["float32"], ["4x1", "16x1"]),
            (12, 6),
        ),
        (jhp.plot_by_gpus, ([16],), (4, 32)),
    ],
)
def test_plot_functions_take_jhps_arguments(function, args, times):
    before = dict(mpl.rcParams)
    figure = function(["v100/JAX.csv"], *args, plot_columns=["min_time"], output="figure.svg")
    assert times in {tuple(line.get_ydata()) for line in figure.axes[0].lines}
    assert Path("figure.svg").exists() and dict(mpl.rcParams) == before


def test_cleaned_frames_draw_into_a_users_axes():
    frames, gpus, sizes = jhp.clean_up_csv(
        ["v100/JAX.csv"], ["float32"], ["FFT"], None, [64], time_units="s"
    )
    assert (list(frames), gpus, sizes, frames["JAX"]["temp_size"][0]) == (
        ["JAX"],
        [1, 4, 16],
        [64],
        4,
    )
    assert jhp.parse_data_size_grep(frames["JAX"], "local_64x64x4").sum() == 3
    _, ax = plt.subplots()
    for method in ("one", "two"):
        jhp.plot_with_pdims_strategy(
            ax, frames["JAX"], method, ["slab_yz"], False, "gpus", "min_time", "%m% %p%"
        )
    assert (0.012, 0.006) in {tuple(line.get_ydata()) for line in ax.lines}
    assert {"one slab_yz", "two slab_yz"} <= {
        text.get_text() for text in ax.get_legend().get_texts()
    }
    assert ax.get_ylabel() == "Minimum time (s)"


def test_argparser_returns_the_parsed_command_line(monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["jhp", "plot", "-f", "a.csv", "-sc", "s", "-g", "4", "-pt", "min_time"]
    )
    args = jhp.create_argparser()
    assert (args.command, args.csv_files, args.gpus, args.plot_columns) == (
        "plot",
        ["a.csv"],
        [4],
        ["min_time"],
    )


def test_weak_without_pairs_is_time_against_size_as_in_version_0_2():
    save("sizes.csv", *(jhp_line(time, size=size) for time, size in ((2, 10), (7, 50), (30, 200))))
    with pytest.warns(UserWarning, match="WeakFixed"):
        figure = jhp.plot_weak_scaling(["sizes.csv"])
        table = plot("-sc Weak -g 1 -d 10 50 -f sizes.csv")[1]
    assert (2, 7, 30) in {tuple(line.get_ydata()) for line in figure.axes[0].lines}
    assert (table.view, values(table)) == ("size", [2, 7])
    save("weak.csv", jhp_line(2, size=10), jhp_line(3, 8, size=20))
    assert plot("-sc Weak -f weak.csv")[1].view == "weak"


def test_without_cube_notation_ticks_have_all_three_sizes():
    figure = jhp.plot_by_gpus(["v100/JAX.csv"], [1], use_cube_notation=False)
    ticks = [text.get_text() for text in figure.axes[0].get_xticklabels()]
    assert ticks == ["64×64×64", "128×128×128"]
