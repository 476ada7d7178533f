"""The timers in a user's own script."""

import functools
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from synthetic import jhp_line, save

import analysis
from runner import JaxTimer, NoTimer, NumpyTimer, Timer
from runner._process.rendezvous import _reserve_port

pytestmark = [
    pytest.mark.usefixtures("workdir"),
    # Most tests leave the labels at their defaults, which say NCCL.
    pytest.mark.filterwarnings("ignore:.*labels contradict"),
]


def timed(*args, function=None, timer=None, **kwargs):
    timer, function = timer or Timer(), function or jax.jit(lambda u: u + 1)
    args = args or (jnp.ones(8),)
    timer.chrono_jit(function, *args, **kwargs)
    for _ in range(3):
        timer.chrono_fun(function, *args, **kwargs)
    return timer


def test_report_writes_a_row_a_report_and_arrays_and_clears():
    timer = timed(timer=Timer(save_jaxpr=True))
    samples = list(timer.times)
    timer.report("new/runs.csv", "=a,b/c", "8", px="2", backend="MPI", npz_data={"u": np.arange(3)})
    [row] = analysis.load("new").to_dict("records")
    assert [row[name] for name in ("function", "z", "devices", "backend", "argument_size")] == [
        "=a,b/c",
        8,
        2,
        "mpi",
        32,
    ]
    assert row["median_time"] == pytest.approx(np.median(samples), abs=1e-6)
    assert row["jit_time"] > row["min_time"]
    report = Path("new/runs/8_2_1_MPI_float32_=a,b_c.md")
    assert all(part in report.read_text() for part in ("| Run 2 |", "## Jaxpr", "HloModule"))
    assert list(np.load(report.with_suffix(".npz"))["u"]) == [0, 1, 2]
    with pytest.raises(ValueError, match="nothing to report"):
        timer.report("new/runs.csv", "f", 8)


def test_bad_argument_to_report_loses_no_sample():
    timer = timed()
    with pytest.raises(ValueError, match="px must be"):
        timer.report("runs.csv", "f", 8, px="two")
    assert (len(timer.times), Path("runs.csv").exists()) == (3, False)


def test_runs_that_differ_only_in_extra_info_stay_apart():
    for steps in (1, np.int64(2), 1):
        timed().report("runs.csv", "f", 8, extra_info={"steps": steps})
    table = analysis.scaling_table(analysis.load("runs.csv"))
    assert table[["kernel.steps", "repeats"]].to_numpy().tolist() == [[1, 2], [2, 1]]
    assert len(list(Path("runs").glob("*.md"))) == 2


def test_static_keywords_donation_and_a_report_with_no_samples():
    @functools.partial(jax.jit, static_argnames="fun", donate_argnums=0)
    def repeat(u, fun):
        return sum(u for _ in range(fun))

    timer = Timer()
    assert list(timer.chrono_jit(repeat, jnp.ones(2), fun=3)) == [3, 3]
    timer.report("runs.csv", "f", 2)
    [row] = analysis.load("runs.csv").to_dict("records")
    assert (row["jit_time"] > 0, np.isnan(row["mean_time"]), row["output_size"]) == (True, True, 8)
    positional = timed(
        jnp.ones(2),
        3,
        function=lambda u, n: u * len(range(n)),
        timer=Timer(False, True, True, None, (1,)),
    )
    assert positional.profiling_data["output_size"] == 8


def test_recompile_is_set_aside_and_flagged():
    timer, fft = Timer(), jax.jit(lambda u: jnp.fft.fft(u))
    u = timer.chrono_jit(fft, jnp.ones(8))
    with pytest.warns(UserWarning, match="this call compiled"):
        for _ in range(4):
            u = timer.chrono_fun(fft, u)
    timer.report("runs.csv", "fft", 8)
    [row] = analysis.load("runs.csv").to_dict("records")
    assert (row["samples"], "recompiled" in row["warnings"]) == (3, True)


def test_result_that_is_no_pytree_is_waited_for():
    class Box:
        def __init__(self, u):
            self.u = slow(u)

    slow, u = jax.jit(lambda u: u @ u @ u), jnp.ones((600, 600))
    timer = JaxTimer(compile_info=False)
    timer.chrono_jit(Box, u)
    assert timer.chrono_fun(Box, u).u.is_ready()


@pytest.mark.parametrize("flops", ["", ",77"])
def test_existing_jhp_file_keeps_its_layout_even_after_half_a_line(flops):
    save("old.csv", jhp_line(1).replace("\n", f"{flops}\n"), "FFT,flo")
    timed().report("old.csv", "a,b", 8)
    assert Path("old.csv").read_text().splitlines()[2].count(",") == 19 + bool(flops)
    with pytest.warns(UserWarning, match="line 2 is left out"):
        runs = analysis.load("old.csv")
    assert (list(runs["function"]), runs["samples"][1]) == (["FFT", "a,b"], 3)


def test_file_that_cannot_be_appended_to_is_left_alone():
    before = save("old.csv", jhp_line(1).replace(",", ";")).read_text()
    with pytest.warns(UserWarning, match=r"old\.scalesweep\.csv"):
        timed().report("old.csv", "f", 8)
    assert (Path("old.csv").read_text(), len(analysis.load("old.scalesweep.csv"))) == (before, 1)


def test_numpy_timer_times_and_no_timer_does_not():
    assert (type(Timer(jax_fn=False)), type(Timer(active=False))) == (NumpyTimer, NoTimer)
    assert min(timed(0.01, function=time.sleep, timer=NumpyTimer()).times) >= 10
    assert NoTimer().chrono_fun(abs, -1) == 1
    timed(timer=NoTimer()).report("runs.csv", "f", 8)
    assert not Path("runs.csv").exists()


def together(script, count, *args):
    processes = [
        subprocess.Popen([sys.executable, "-c", script, str(n), *args]) for n in range(count)
    ]
    assert [process.wait(200) for process in processes] == [0] * count


@pytest.mark.slow
def test_programs_that_append_at_once_lose_no_row_and_start_no_backend():
    script = """
import pathlib, sys, time
from runner import NumpyTimer
pathlib.Path(f"ready{sys.argv[1]}").touch()
while len(list(pathlib.Path().glob("ready*"))) < 3:
    time.sleep(0.001)
for x in range(1, 51):
    timer = NumpyTimer()
    timer.chrono_fun(abs, 1)
    timer.report("runs.csv", sys.argv[1], x)
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized() and "hydra" not in sys.modules
"""
    together(script, 3)
    assert len(Path("runs.csv").read_text().splitlines()) == 151
    assert len(analysis.load("runs.csv").drop_duplicates(["function", "x"])) == 150


@pytest.mark.slow
def test_processes_write_one_row_with_the_slowest_times():
    script = """
import os, sys, time, jax
from runner import Timer
from runner._unstable.jax_internals import have_gloo_listen_on
rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
have_gloo_listen_on("127.0.0.1")
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
timer = Timer()
for _ in range(3):
    timer.chrono_fun(time.sleep, 0.05 * rank)
timer.report("runs.csv", "f", 8, px=2)
assert os.path.exists("runs.csv")
"""
    with _reserve_port("127.0.0.1") as port:
        together(script, 2, str(port.getsockname()[1]))
    [row] = analysis.load("runs.csv").to_dict("records")
    assert (row["processes"], row["samples"], row["min_time"] >= 50) == (2, 3, True)


def test_function_that_always_compiles_keeps_its_samples_and_gets_advice():
    def relax(u):
        return jax.lax.fori_loop(0, 5, lambda _, v: 0.5 * v + u, u)

    with pytest.warns(UserWarning, match="Jit the function"):
        timer = timed(function=relax)
    samples = list(timer.times)
    with pytest.warns(UserWarning, match=r"wrap the function in jax\.jit"):
        timer.report("runs.csv", "relax", 8, backend="cpu")
    [row] = analysis.load("runs.csv").to_dict("records")
    assert (len(samples), row["samples"], "recompiled" in row["warnings"]) == (3, 3, True)
    assert row["median_time"] == pytest.approx(np.median(samples), abs=1e-6)


def test_labels_that_contradict_what_ran_are_kept_with_a_warning():
    with pytest.warns(UserWarning) as caught:
        timed().report("runs.csv", "f", 8, precision="float64", px=4, nodes=2)
    [row] = analysis.load("runs.csv").to_dict("records")
    assert [row[name] for name in ("backend", "devices", "precision")] == ["nccl", 4, "float64"]
    for words in ("the data was float32", "were on CPU", "were on 1 device", "ran on 1"):
        assert words in str(caught[0].message) and words in row["reason"]


def test_true_labels_get_no_warning(recwarn):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Auto,))
    u = jax.device_put(jnp.ones(8, jnp.complex64), jax.NamedSharding(mesh, jax.P("x")))
    timed(u).report("runs.csv", "f", 8, px=2, backend="cpu")
    timed().report("runs.csv", "f", 8, px=4, nodes=2, backend="MPI4JAX", precision="mixed")
    assert not recwarn.list and not analysis.load("runs.csv")["reason"].any()


@pytest.mark.parametrize("active", [True, False])
def test_ndarray_arg_of_older_scripts(active):
    timer, pair = Timer(ndarray_arg=0, active=active), jax.jit(lambda u: (u, -u))
    assert timer.chrono_jit(pair, jnp.ones(2), ndarray_arg=0)[1][0] == -1
    assert timer.chrono_fun(lambda ndarray_arg: ndarray_arg, ndarray_arg=7) == 7
    assert (timer.profiling_data["argument_size"] == 8) == active


def test_extra_info_that_follows_the_devices_is_named_and_can_be_ignored(analyse):
    for devices in (1, 2, 4):
        timer = timed(1, function=abs, timer=NumpyTimer())
        timer.report("t.csv", "step", 64, px=devices, extra_info={"ghosts": 16 // devices, "dt": 1})
    assert "add --ignore ghosts, or" in analyse("table", "t.csv").stderr
    done = analyse("table", "t.csv", "--ignore", "ghosts")
    assert (done.stdout.count("baseline"), "ghosts" in done.stderr) == (1, False)
    table = analysis.scaling_table(analysis.load("t.csv", ignore=["kernel.ghosts"]))
    assert list(table["baseline_devices"]) == [1, 1, 1]
    assert "choose from dt, ghosts" in analyse("plot", "t.csv", "--ignore", "ghost").stderr


@pytest.mark.parametrize("index", [False, True])
def test_rows_load_without_their_header(index):
    for devices in (1, 2):
        timed().report("t.csv", "step", 64, px=devices, extra_info={"dt": 1})
    pd.read_csv("t.csv", header=None)[1:].to_csv("tidy.csv", header=False, index=index)
    whole, tidy = (analysis.load(name) for name in ("t.csv", "tidy.csv"))
    pd.testing.assert_frame_equal(
        *(each.drop(columns=["source", "series"]) for each in (whole, tidy))
    )
    timed().report("tidy.csv", "later", 64)
    assert list(analysis.load("tidy.csv")["samples"]) == [3, 3, 3]
