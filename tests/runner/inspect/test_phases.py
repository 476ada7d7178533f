"""The time in each phase of a program: its names, its sums, and what is said of it."""

import json
from pathlib import Path

import pytest
from commands import QUICK, run, step
from synthetic import load, row

import analysis
from runner._inspect.phases import absent_phases, name_phases, time_by_phase

pytestmark = pytest.mark.usefixtures("workdir")

PLANTED = {"light", "middle", "heavy"}


def phases_by(option):
    runs = analysis.load("out")
    return dict(zip(runs[f"kernel.{option}"], map(json.loads, runs["phases"]), strict=True))


def test_scopes_come_before_jits_and_a_scope_around_everything_is_no_phase():
    op_names = {
        "a": "/all/while/body/closed_call/solve/jit(fft)/fft",
        "b": "/all/transpose(jvp(solve))/jit(fft)/fft",
        "c": "/all/body/jit(paint)/add",
        "d": "/jit(paint)/add",
    }
    found = name_phases(op_names, {"all", "solve", "body"}, {"paint"})
    assert found == {"a": "solve", "b": "solve.backward", "c": "body"}
    assert name_phases(op_names, set(), {"paint"}) == {"c": "paint", "d": "paint"}


def test_no_moment_counts_twice():
    events = [((0, 10), "loop", True), ((1, 5), "a", False), ((3, 7), "b", False)]
    assert time_by_phase(events) == {"a": 3, "b": 3, "loop": 4}


def test_scope_that_holds_only_another_named_one_is_not_absent():
    asked = ["outer", "inner", "typo"]
    assert absent_phases(["/outer/inner/mul", "/add"], asked) == ["typo"]


@pytest.mark.slow
def test_real_trace_has_the_planted_phases_by_scope_and_by_jit():
    run(*step("planted"), *QUICK, "+kernel.by=scope,jit", "profile=true", "out=out")
    for phases in phases_by("by").values():
        assert set(phases) == {*PLANTED, "other"}
        assert all(phases[name] > 0 for name in PLANTED)


@pytest.mark.slow
def test_backward_passes_are_apart_on_several_processes_and_in_the_report():
    several = "devices=2", "backend=gloo", "profile=true"
    done = run(*step("planted"), *QUICK, "+kernel.gradient=true", *several, "out=out")
    backward = {f"{name}.backward" for name in PLANTED}
    assert set(phases_by("gradient")[True]) == {*PLANTED, *backward, "other"}
    assert "heavy.backward" in done.stdout
    assert "heavy.backward" in Path("out/report.html").read_text()
    assert list(Path("out/plots").glob("*phases*.png"))


@pytest.mark.slow
def test_host_loop_has_its_jitted_functions_as_phases():
    run(*step("host_loop"), *QUICK, "+kernel.loops=1", "profile=true", "out=out")
    phases = phases_by("loops")[1]
    assert set(phases) == {"mix", "total", "other"} and phases["other"] >= 20


def traced(devices, **phases):
    time = sum(phases.values())
    parts = {"compute_time": time, "comm_time": 0, "wait_time": 0, "other_time": 0}
    return row(time, devices, phases=json.dumps(phases), **parts)


def test_sentence_names_the_phase_that_loses_and_not_the_largest(analyse):
    load([traced(1, paint=80, solve=20, other=0), traced(4, paint=20, solve=15, other=0)])
    printed = analyse("table", "runs.csv").stdout
    assert "solve causes all" in printed and "20% to 43%" in printed
    lines = [line.split() for line in printed.splitlines()]
    assert ["paint", "80%", "57%", "100%"] in lines and ["solve", "20%", "43%", "33%"] in lines


def test_damaged_phases_are_named_and_cost_no_time():
    with pytest.warns(UserWarning, match="line 2: phases"):
        runs = load([row(8, phases='{"paint": 8'), row(4, 2, phases='{"paint": "n/a"}')])
    assert list(analysis.scaling_table(runs)["time"]) == [8, 4] and runs["phase.paint"].isna().all()
