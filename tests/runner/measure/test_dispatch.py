"""The floor of dispatch: it is measured, looped away where it can be, and never misread."""

import io
from pathlib import Path

import jax
import pandas as pd
import pytest
from commands import built_in, rows, run
from synthetic import load, row, write

import analysis
from analysis.records.schema import COLLECTIVE_KINDS
from kernels import Problem
from runner._measure import looping
from runner._measure.calls import Calls
from runner._process.ranks import Ranks

pytestmark = pytest.mark.usefixtures("workdir")

LOOPED = ["triad", "saxpy", "fma", *map(str, COLLECTIVE_KINDS)]
FLOOR = 0.06
H100 = {"device_kind": "NVIDIA H100 80GB HBM3", "backend": "nccl", "dispatch_time": FLOOR}


@pytest.mark.slow
def test_short_probe_or_collective_loops_and_keeps_the_counts_of_one_call():
    kernels = "kernel=transpose,all_reduce,triad"
    run(kernels, "grid=8", "backend=gloo", "devices=2", "timing.samples=5", "out=out")
    found = {each.function: each for each in rows()}
    assert all(each.dispatch_time > 0 for each in found.values())
    assert found["transpose"].inner_loops == 1 < found["triad"].inner_loops
    assert found["all_reduce"].comm_bytes == 4 * 8**3


def test_kernel_that_does_nothing_is_dispatch_bound():
    run("kernel=transpose", "grid=2", "backend=cpu", "out=out")
    assert "dispatch_bound" in rows()[0].warnings


def looped(name, precision="float32"):
    workload = built_in(name)(Problem((8, 8, 8), precision, (4, 1)))
    single = Calls.prepare(workload)
    # Beside a floor of a second, any call is short.
    return single, looping.loop_if_short(workload, single, 1000, Ranks())


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", LOOPED)
def test_compiler_keeps_every_iteration(name, precision):
    _, loop = looped(name, precision)
    assert loop.inner_loops == 1024
    assert '"known_trip_count":{"n":"1024"}' in loop.compiled_texts()[""]


@pytest.mark.parametrize("name", ["triad", "fma", "all_gather"])
def test_loop_whose_work_is_hoisted_is_not_timed(name, monkeypatch):
    def once(run, donated, loops):
        def loop(state):
            if donated is None:
                return (*state[:-1], run(*state[:-1]))
            return state[0] + 3 * loops * state[1], state[1]

        return jax.jit(loop, donate_argnums=0)

    monkeypatch.setattr(looping, "loop_of", once)
    single, loop = looped(name)
    assert loop is single


def test_loop_with_a_wrong_result_is_not_timed(monkeypatch):
    real = looping.loop_of
    monkeypatch.setattr(looping, "loop_of", lambda run, *rest: real(lambda u: -run(u), *rest))
    single, loop = looped("ppermute")
    assert loop is single


@pytest.mark.parametrize(("call", "loops"), [(0.06, 1024), (0.08, 256), (1.0, 4), (3.0, 1)])
def test_loop_is_long_enough_to_hide_the_floor(call, loops):
    assert looping.loops_wanted(call, FLOOR) == loops


def probe(kind, seconds, **columns):
    return row(FLOOR + 1e3 * seconds, function=kind, kind=kind, **H100 | columns)


def probes(elements, flops=66.9e12):
    """An ideal H100 with a floor."""
    stream, work = 12 * elements, 1024 * elements
    return [
        probe("bandwidth_probe", stream / 3.35e12, model_bytes=stream, model_flops=elements),
        probe("flops_probe", work / flops, model_bytes=8 * elements, model_flops=work),
    ]


def roofs(analyse, lines):
    done = analyse("roofline", write(Path("runs.csv"), lines), "--format", "csv")
    return pd.read_csv(io.StringIO(done.stdout)).iloc[0], done.stderr


def test_no_roof_is_taken_from_the_floor(analyse):
    point, _ = roofs(analyse, probes(2**24))
    assert (point["peak_gbps"], point["peak_gflops"]) == (3350, 66900)
    assert point["flops_roof"] == point["bandwidth_roof"] == "published"
    point, warnings = roofs(analyse, probes(2**29))
    assert point["flops_roof"] == point["bandwidth_roof"] == "measured" and not warnings


def test_roof_far_below_the_published_one_is_warned_of_by_a_report_too(analyse):
    _, warnings = roofs(analyse, probes(2**29, flops=6.69e12))
    assert "HBM3 is only 10%" in warnings
    assert "only 10% of the published" in analyse("report", "runs.csv").stderr


def test_probe_must_be_past_its_own_cards_cache(analyse):
    stream = {"model_bytes": 300 * 2**20, "model_flops": 1, "inner_loops": 64}
    for kind, origin in (("NVIDIA H100 80GB HBM3", "measured"), ("NVIDIA B200", "published")):
        point, _ = roofs(analyse, [probe("bandwidth_probe", 5e-5, device_kind=kind, **stream)])
        assert point["bandwidth_roof"].startswith(origin)


def curve(work, transfer):
    for devices in (1, 4, 8, 16):
        sending = transfer * (devices > 4)
        parts = {"compute_time": work / devices, "comm_time": sending, "other_time": FLOOR}
        place = {"nodes": -(-devices // 4), "comm_kind": "all-to-all", "wait_time": 0}
        yield row(sum(parts.values()), devices, **parts, **place, **H100)


def test_floor_is_not_blamed_on_the_network(analyse):
    text = analyse("table", write(Path("runs.csv"), curve(0.2, transfer=0.04))).stdout
    assert "1, 4, 8 and 16 devices" in text and "60 µs" in text
    assert "Leaving one node" not in text and "all-to-all" not in text
    text = analyse("table", write(Path("runs.csv"), curve(20, transfer=4))).stdout
    assert "Leaving one node" in text and "all-to-all grows" in text and "dispatch" not in text


def test_prediction_near_the_floor_names_no_cause():
    assert list(analysis.predict(load(curve(0.2, 0.04)), devices=[32])["main_term"]) == [""]
    assert list(analysis.predict(load(curve(20, 4)), devices=[32])["main_term"]) != [""]


@pytest.mark.parametrize(("loops", "latency"), [(1, float("nan")), (512, 10)])
def test_latency_is_the_interconnects_or_unknown(analyse, loops, latency):
    def message(edge):
        time = FLOOR / loops + 0.01 + 4 * edge**3 / 1e8
        return row(time, 2, edge, function="x", kind="ppermute", inner_loops=loops, **H100)

    path = write(Path("runs.csv"), map(message, (4, 16, 64, 256, 512, 640)))
    fit = pd.read_csv(io.StringIO(analyse("table", path, "--format", "csv").stdout)).iloc[0]
    assert fit["latency_us"] == pytest.approx(latency, rel=0.02, nan_ok=True)
    assert fit["fitted_gbps"] == pytest.approx(100, rel=0.02)
