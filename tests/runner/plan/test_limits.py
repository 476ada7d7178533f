"""Absurd requests are refused in one sentence, and a sweep has the values that it says."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, custom, rows, run, until
from pretending import KERNEL, options_of
from synthetic import row, save, write

pytestmark = pytest.mark.usefixtures("workdir")

EIGHT_AXES = "devices=720720", "axes=[a,b,c,d,e,f,g,h]", "dry_run=true"
MILLION = "kernel=triad", "grid=1000", "devices=1000000"
ALIASES = "a0: &a0 [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"a{n}: &a{n} [{','.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


def within_limits(*args):
    """Noise cannot add to the processor's time as it does to the clock's."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, "-m", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)


@pytest.mark.parametrize(
    ("args", "word"),
    [
        (("kernel=all_reduce", *EIGHT_AXES), "axes"),
        ((*custom("spy"), *EIGHT_AXES, "pdims=all"), "100,000"),
        (
            ("kernel=stencil", "kernel.steps=range(1,90000)", "tune=true", "max_jobs=1000000000"),
            "100,000",
        ),
        (("kernel=stencil", "kernel.steps=range(1,90000)", "repeats=2"), "100,000"),
        (MILLION, "2,048"),
        ((*MILLION, "preflight=only"), "2,048"),
        ((*MILLION, "backend=gloo"), "processes"),
        ((f"grid={10**400}",), "too large"),
        (("grid=2000000x2000000x2000000",), "too large"),
        (("grid=1" + "0" * 5000,), "cannot read"),
        (("--config-dir", "site", "kernel=aliases"), "10,000"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_absurd_sweep_is_refused_before_anything_is_written(args, word):
    save("site/kernel/aliases.yaml", "_target_: mine.spy\n", ALIASES)
    assert_refused(within_limits("runner", *args), word)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "text", [ALIASES, "runs: " + "[" * 1000 + "]" * 1000], ids=["wide", "deep"]
)
def test_absurd_campaign_is_refused(text):
    runs = write(Path("runs.csv"), [row(1)])
    assert_refused(within_limits("analysis", "budget", save("big.yaml", text), runs), "too large")


@pytest.mark.parametrize("text", ['[1,"a"]', '"abc"', "{", "[" * 100_000])
def test_damaged_rerun_file_is_refused_and_kept(plan, pretend, text):
    plan(*KERNEL)
    save("out/rerun.json", text)
    assert_refused(plan(*KERNEL, "rerun=true"), "rerun.json")
    assert Path("out/rerun.json").read_text() == text


@pytest.mark.slow
def test_sweep_that_is_moved_while_it_runs_ends_in_a_sentence_and_resumes_there(background):
    args = *custom("faulty"), "+kernel.fault=none,gate", *QUICK
    command = background(*args, "out=out")
    until(lambda: list(Path().glob("waiting-*")))
    Path("out").rename("moved")
    Path("open").touch()
    said = command.communicate(timeout=120)[0]
    assert command.returncode == 2 and "was moved" in said and "Traceback" not in said
    assert not Path("out").exists()
    assert "1 finished before" in run(*args, "out=moved").stderr
    assert [each.status for each in rows("moved")] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("sort(range(1.3,0,-0.5))", [0.3, 0.8, 1.3]),
        ("sort(range(10,0,-4))", [2, 6, 10]),
        ("sort(range(0,5,2),reverse=true)", [4, 2, 0]),
        ("range(1e-4,4e-4,1e-4)", [0.0001, 0.0002, 0.0003]),
        ("range(start=0,stop=1,step=0.5)", [0.0, 0.5]),
        ("range(3)", [0, 1, 2]),
    ],
)
def test_range_gives_the_values_that_it_says(plan, pretend, text, values):
    plan(*KERNEL, f"+kernel.a={text}")
    assert json.dumps([options_of(job)["a"] for job in pretend.ran]) == json.dumps(values)


def test_two_sweeps_of_mappings_for_one_key_are_refused_and_two_mappings_merge(plan, pretend):
    assert_refused(plan(*KERNEL, "+kernel.a={x:1},{x:2}", "+kernel.a={y:1},{y:2}"), "kernel.a")
    done = plan(*KERNEL, "+kernel.a={x:{p:1}}", "+kernel.a={x:{q:2},y:3}")
    assert options_of(*pretend.ran) == {"a": {"x": {"p": 1, "q": 2}, "y": 3}}
    assert "twice" not in done.stderr


@pytest.mark.parametrize(
    ("overrides", "warns"),
    [
        (("+kernel.a=1,2", "+kernel.a=3"), True),
        (("+kernel.a.x=1,2", "+kernel.a={x:3}"), True),
        (("+kernel.a=3", "+kernel.a=3"), False),
        (("+kernel.a.x=1", "+kernel.a={y:3}"), False),
    ],
    ids=str,
)
def test_override_that_a_later_one_replaces_is_named(plan, pretend, overrides, warns):
    done = plan(*KERNEL, *overrides)
    assert len(pretend.ran) == 1 and ("is given twice" in done.stderr) == warns
