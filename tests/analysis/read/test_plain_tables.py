"""Scaling tables that have little more than a count and a time."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest
from commands import assert_refused
from synthetic import row, save, write

import analysis

pytestmark = pytest.mark.usefixtures("workdir")

BY_HAND = "gpus,seconds\n4,100\n8,55\n16,31\n32,20\n"
WIDE = (
    "run,step,dt,cells,updates,elapsed,a,b,c,d,e,f,g,h,i,j,k,l,solver,ranks\n"
    "1,1,0.01,4096,9000,80,1,2,3,4,5,6,7,8,9,10,11,12,plain,1\n"
    "1,1,0.01,4096,9000,40,1,2,3,4,5,6,7,8,9,10,11,12,plain,2\n"
)


def table(text, scaling="strong", name="runs.csv", **columns):
    return analysis.scaling_table(analysis.load(save(name, text), columns=columns), scaling)


def printed(done):
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def test_count_and_time_are_enough(analyse):
    found = table(BY_HAND)
    assert list(found["efficiency"].round(2)) == [1, 0.91, 0.81, 0.62]
    assert list(found["time"]) == [100e3, 55e3, 31e3, 20e3]
    assert found[["px", "py", "nodes"]].isna().all(axis=None) and not any(found["pdims"])
    said = analyse("table", "runs.csv").stdout
    assert "falls to 62% at 32 devices, against 4" in said and "median" not in said


@pytest.mark.parametrize(
    "text",
    [
        "ranks,time_seconds\n2,90\n4,1.5\n",
        "MPI,FOM,Time(s)\n2,5.67,090.0\n4,22.1,01.5\n\n",
        "Num GPUs,Wall time [ms],speedup\n2,90000,1\n4,1500,60\n",
        "nprocs,elapsed_us,time_std\n2,9e7,1\n4,1.5e6,3\n",
        "n_devices,Time (min),samples/s\n2,1.5,3\n4,0.025,4\n",
        "nodeCount,s/step\n2,90\n4,1.5\n",
        "nodes,ms_per_step,node_hours\n2,90000,3\n4,1500,3\n",
        "Scaling, March\n\ngpus;Sekunden (s)\n2;90\n4;1,5\n",
        "gpus\twall_sec\n2\t90\n4\t1.5\n",
        "# gpus time (s)\n2  90\n#3  7\n4  1.5\n",
        "| gpus | seconds |\n|---:|---:|\n| 2 | 90 |\n| 4 | 1.5 |\n",
        "NNodes|Elapsed\n2|00:01:30\n4|00:00:01.5\n",
        "gpus,time\n2,1.5 min\n4,1500ms\n",
        ",gpus,ranks,seconds\n0,2,2,90\n1,4,4,1.5\n",
        "gpus,seconds\n2,90\ngpus,seconds\n4,1.5\n",
        "gpus,seconds\n2,90\ngpus,ms\n4,1500\n",
        "function,backend,precision,devices,time_ms\nf,nccl,float32,2,90000\nf,nccl,float32,4,1500\n",
    ],
)
@pytest.mark.filterwarnings("error")
def test_usual_headers_and_units_are_known(text):
    runs = analysis.load(save("runs.csv", text))
    assert runs[["devices", "median_time"]].to_numpy().tolist() == [[2, 90e3], [4, 1.5e3]]


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("gpus,time,x1", ["time=time:UNIT"]),
        ("gpus,mean_time,x1", ["time=mean_time:UNIT"]),
        ("gpus,time_min,x1", ["time=time_min:UNIT"]),
        ("gpus,kernel_ms,wall_ms", ["time=kernel_ms", "time=wall_ms"]),
        ("gpus,seconds,compile_time", ["time=seconds", "time=compile_time:UNIT"]),
        ("gpus,ranks,seconds", ["devices=gpus", "ranks=ranks"]),
        ("rank,seconds,x1", ["devices=rank"]),
        ("gpus,gb_s,steps_per_sec", ["rate=gb_s", "rate=steps_per_sec"]),
    ],
)
def test_nothing_is_guessed(analyse, header, flags):
    done = analyse("table", save("runs.csv", f"{header}\n1,8,3\n2,4,3\n"))
    assert_refused(done, header.replace(",", ", "))
    assert re.findall(r"--map (\S+?)\.?\s", done.stderr) == flags


def test_map_names_the_rest(analyse):
    assert_refused(analyse("table", save("wide.csv", WIDE)), "solver, ranks", "--map time=elapsed")
    flags = "--map", "devices=ranks", "--map", "time=elapsed:s"
    found = printed(analyse("table", "wide.csv", *flags, "--format", "csv"))
    assert (list(found["speedup"]), list(found["time"])) == ([1, 2], [80e3, 40e3])
    assert analyse("plot", "wide.csv", *flags).returncode == 0
    assert_refused(analyse("table", "wide.csv", "--map", "time=elapsd:s"), "no column for")
    assert_refused(analyse("table", "wide.csv", "--map", "time=elapsed:days"), "not 'days'")
    assert_refused(analyse("table", "wide.csv", "--map", "gpus=ranks"), "cannot name 'gpus'")


def test_map_outranks_a_name_of_ours_and_leaves_our_own_files_alone():
    theirs = save("theirs.csv", "function,x,y,z,px,py,gpus,mean_time\nf,8,8,8,2,1,2,3\n")
    ours = write(Path("ours.csv"), [row(5)])
    runs = analysis.load(theirs, ours, columns={"time": "mean_time:s"})
    assert list(runs["median_time"]) == [3000, 5]


def test_bad_line_costs_only_itself(analyse):
    done = analyse("table", save("runs.csv", BY_HAND, "64,OOM\n0,5\n128\n"), "--format", "csv")
    assert len(printed(done)) == 4
    for words in ("line 6 is left out: seconds 'OOM'", "line 7 is left out: gpus", "line 8"):
        assert words in done.stderr


def test_nodes_are_called_nodes_everywhere(analyse):
    path = save("runs.csv", BY_HAND.replace("gpus", "nodes"))
    for command in (
        ("table", path),
        ("table", path, "--format", "latex"),
        ("predict", path, "--devices", 64),
        ("compare", path, path),
    ):
        said = analyse(*command).stdout.lower()
        assert "nodes" in said and "device" not in said
    times, efficiencies = analysis.plot_strong(analysis.load(path)).axes
    assert (times.get_xlabel(), times.get_ylabel()) == ("Nodes", "Time (s)")
    assert efficiencies.get_ylabel() == "Efficiency vs 4 nodes"
    analyse("report", path)
    assert "device" not in Path("report/report.html").read_text().partition("<main>")[2]
    assert "no point has a result" in analyse("compare", path, save("gpus.csv", BY_HAND)).stderr


@pytest.mark.parametrize(("header", "unit"), [("seconds", "s"), ("ms", "ms")])
def test_long_times_are_shown_in_seconds_and_exported_in_milliseconds(analyse, header, unit):
    path = save("runs.csv", BY_HAND.replace("seconds", header))
    said = analyse("table", path).stdout
    assert f"Times are in {unit}," in said and re.search(r"\n +8 +55(\.00)? ", said)
    said = analyse("predict", path, "--devices", 64, "-o", "predicted.svg").stdout
    assert f"times in {unit}," in said and re.search(r"\n +64 +1\d\.\d+ ", said)
    analyse("plot", path, "-o", "plot.svg")
    assert all(f"Time ({unit})" in Path(name).read_text() for name in ("predicted.svg", "plot.svg"))
    exported = printed(analyse("table", path, "--format", "csv"))
    assert exported["time"][1] == (55e3 if unit == "s" else 55)


def test_devices_follow_from_nodes_and_what_a_node_has():
    found = table("nodes,gpus_per_node,seconds\n1,2,8\n1,4,4\n2,4,4\n")
    assert found[["devices", "nodes"]].to_numpy().tolist() == [[2, 1], [4, 1], [8, 2]]


def test_settings_make_curves_and_repeats_make_intervals():
    lines = [
        f"{solver},{run},{gpus},{time / gpus + run / 100},{0.1 * run + gpus}\n"
        for solver, time in (("cg", 8), ("mg", 80))
        for run in (1, 2)
        for gpus in (1, 2)
    ]
    found = table("solver,run,gpus,seconds,residual\n" + "".join(lines))
    assert list(found["kernel.solver"]) == ["cg", "cg", "mg", "mg"]
    assert set(found["repeats"]) == {2} and found["efficiency"].min() > 0.99


def test_rows_that_differ_do_not_pass_for_repeats_in_silence(analyse):
    path = save("runs.csv", "gpus,layout,seconds\n4,2x2,8\n4,4x1,16\n8,4x2,4\n")
    assert "differ in layout: --by layout" in analyse("table", path).stderr
    assert len(printed(analyse("table", path, "--by", "layout", "--format", "csv"))) == 3


def test_weak_scaling_with_and_without_a_grid(analyse):
    flat = "gpus,seconds\n1,8\n2,10\n4,16\n"
    told = analysis.load(save("runs.csv", flat), columns={"scaling": "weak"})
    assert list(analysis.scaling_table(told, "weak")["efficiency"]) == [1, 0.8, 0.5]
    assert analyse("table", save("weak_scaling.csv", flat)).stdout.startswith("Weak scaling")
    grown = "gpus,grid,seconds\n1,64x64x64,8\n8,128^3,10\n"
    assert list(table(grown, "weak")["efficiency"]) == [1, 0.8]
    of_one = "scaling,gpus,grid,seconds\nweak,1,64x64,8\nweak,4,64x64,10\n"
    assert table(of_one, "weak")[["x", "efficiency"]].to_numpy().tolist() == [[64, 1], [128, 0.8]]
    batches = save("runs.csv", "gpus,batch,seconds\n1,32,8\n2,64,10\n")
    assert_refused(analyse("table", batches), "batch", "--map scaling=weak")
    assert "80%" in analyse("table", batches, "--scaling", "weak").stdout


def test_predict_works_with_and_without_a_grid_or_nodes(analyse):
    done = analyse("predict", save("runs.csv", BY_HAND), "--devices", 64, "--format", "csv")
    point = printed(done).iloc[0]
    assert 12e3 < point["time"] < 18e3 and pd.isna(point["nodes"])
    assert "do not say their nodes" in done.stderr
    lines = [f"{n},{n // 4},{size},{size**3 / n}\n" for n in (4, 8, 16, 32) for size in (64, 128)]
    runs = analysis.load(save("sized.csv", "gpus,nodes,n,us\n", *lines), columns={"grid": "n:cube"})
    [time] = analysis.predict(runs, 64, grid=256)["time"]
    assert time == pytest.approx(256**3 / 64 / 1e3, rel=0.01)


def test_compare_finds_a_slowdown(analyse):
    def repeats(name, time):
        return save(name, "gpus,seconds\n", *(f"4,{time + n / 100}\n" for n in range(5)))

    done = analyse("compare", repeats("before.csv", 10), repeats("after.csv", 20))
    assert done.returncode == 1 and "4 devices" in done.stdout and "slower" in done.stdout


def test_concat_keeps_what_was_counted(analyse):
    analyse("concat", save("in/runs.csv", BY_HAND.replace("gpus", "nodes")), "all.csv")
    assert "62% at 32 nodes" in analyse("table", "all.csv").stdout
