"""`revision` on real git repositories."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, rows, run

import analysis

KERNEL = """\
import time

import jax

from kernels import Workload
from sim.speed import SECONDS


def step(problem):
    def sleep(u):
        time.sleep(SECONDS)
        return u

    return Workload(lambda u: jax.pure_callback(sleep, u, u), args=(problem.random(),))
"""
STEP = "kernel=custom", "kernel._target_=sim.bench.step", *QUICK, "backend=cpu"


def git(*args):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    done = subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(tag, files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    git("add", *files)
    git("commit", "--message", tag)
    git("tag", tag)


def everything_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture
def repository(workdir, monkeypatch):
    """Its tags are in no alphabetical order, and its step is slower from `alpha` on."""
    (workdir / "my project").mkdir()
    monkeypatch.chdir(workdir / "my project")
    git("init", "--initial-branch=main")
    commit("start", {"README": ""})
    code = {"sim/__init__.py": "", "sim/bench.py": KERNEL}
    commit("old", code | {"sim/speed.py": "SECONDS = 0.02\n"})
    commit("new", {"README": "Only words."})
    commit("alpha", {"sim/speed.py": "SECONDS = 0.1\n"})
    return Path.cwd()


def test_each_revision_runs_its_own_code_in_turn_and_the_repository_is_untouched(
    repository, analyse
):
    Path("sim/speed.py").write_text("SECONDS = 0.3\n")
    git("add", "sim/speed.py")
    Path("sim/speed.py").write_text("raise SystemExit('the working tree was imported')\n")
    before = everything_in(repository)
    done = run(*STEP, "revision=HEAD,old,new", "repeats=3", "out=../out")
    assert everything_in(repository) == before
    assert "working tree has changes" in done.stderr

    runs = analysis.load("../out")
    for name, revision in runs.groupby("revision"):
        assert set(revision["git_commit"]) == {git("rev-parse", name)}
        assert (revision["min_time"].min() >= 100) == (name == "HEAD")
    dates = runs.groupby("repeat")["date"]
    assert list(dates.max()[:-1] <= dates.min()[1:].to_numpy()) == [True, True]
    assert not list(Path("../out").glob(".scalesweep-checkouts"))

    compared = analyse("compare", "../out", "--by", "revision", "--threshold", "50%")
    assert compared.returncode == 1 and "over revision=old" in compared.stdout
    assert "slower is revision=HEAD" in compared.stdout


def test_null_is_the_working_tree_and_a_moved_revision_is_not_mixed_with_its_past(repository):
    Path("sim/speed.py").write_text("SECONDS = 0.3\n")
    args = *STEP, "revision=main,null", "repeats=1", "out=../out"
    run(*args)
    assert {row.revision: row.min_time >= 300 for row in rows("../out")} == {
        "main": False,
        "": True,
    }
    git("commit", "--all", "--message=later")
    assert_refused(run(*args, status=2), "commits of main")


def test_project_in_src_that_is_on_the_path_runs_from_the_checkout_on_slurm(repository, slurm):
    Path("src").mkdir()
    git("mv", "sim", "src/sim")
    git("commit", "--message=move")
    Path("src/sim/speed.py").write_text("raise SystemExit('the working tree was imported')\n")
    variables = os.environ | {"PYTHONPATH": str(repository / "src")}
    run(*slurm, *STEP, "revision=old,HEAD", "repeats=1", env=variables)
    found = {row.revision: row for row in rows()}
    assert found["old"].imports != found["HEAD"].imports and found["HEAD"].min_time >= 100


def test_submodule_is_at_the_commit_that_the_revision_pins(repository, workdir, monkeypatch):
    (workdir / "library").mkdir()
    monkeypatch.chdir(workdir / "library")
    git("init")
    commit("slow", {"values.py": "SECONDS = 0.1\n"})
    monkeypatch.chdir(repository)
    git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "library")
    commit("pinned", {"sim/speed.py": "from library.values import SECONDS\n"})
    Path("library/values.py").write_text("raise SystemExit('the working tree was imported')\n")
    run(*STEP, "revision=pinned", "repeats=1", "out=../out")
    assert rows("../out")[0].min_time >= 100


def test_job_that_imports_the_code_from_elsewhere_fails(repository):
    detour = f"import sys; sys.path.insert(0, {str(repository / 'lib')!r}); from real import *\n"
    commit("detour", {"sim/speed.py": detour, "lib/real.py": "SECONDS = 0\n"})
    run(*STEP, "revision=detour", "repeats=1", "out=../out", status=1)
    [row] = rows("../out")
    assert row.status == "error" and row.median_time is None
    assert str(repository / "lib/real.py") in row.reason


def test_kernel_outside_the_repository_measures_revisions_that_lack_it(repository, workdir):
    (workdir / "outside.py").write_text(KERNEL)
    args = "kernel=custom", "kernel._target_=outside.step", *STEP[2:], "repeats=1", "out=../out"
    run(*args, "revision=old,alpha", env=os.environ | {"PYTHONPATH": str(workdir)})
    found = {row.revision: row.min_time >= 100 for row in rows("../out")}
    assert found == {"old": False, "alpha": True}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([*STEP, "revision=main,mian"], ["'mian' is no commit"]),
        ([*STEP, "revision=start,main"], ["revision start has no kernel sim.bench.step"]),
        (["revision=old,main"], ["revision is for your own code"]),
    ],
)
def test_mistaken_request_is_refused(repository, args, words):
    assert_refused(run(*args, "out=out", status=2), *words)
    assert not Path("out").exists()


def test_outside_a_repository_it_says_so(workdir):
    args = "kernel=custom", "kernel._target_=mine.spy", "revision=main"
    variables = os.environ | {"GIT_CEILING_DIRECTORIES": str(workdir.parent)}
    assert_refused(run(*args, status=2, env=variables), "needs a git repository")
