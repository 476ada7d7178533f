"""Unlike measurements never pass for one: resuming refuses them, and tables keep them apart."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, ROOT, assert_refused, rows, run
from synthetic import load, row, save

import analysis
from analysis.records.identity import Imports

pytestmark = pytest.mark.usefixtures("workdir")

SIMULATION = ("kernel=custom", "kernel._target_=simulation.step", *QUICK)
KERNEL = """
import tinylib
from kernels import Workload
from solver import RATE

def step(problem):
    if problem.pdims != (1, 1):
        import halo
    return Workload(lambda u: u * RATE, args=(problem.random(),))
"""


def install_tinylib(version):
    for old in Path("site-packages").glob("*.dist-info"):
        shutil.rmtree(old)
    save("site-packages/tinylib/__init__.py", "")
    metadata = Path(f"site-packages/tinylib-{version}.dist-info")
    save(metadata / "METADATA", f"Metadata-Version: 2.1\nName: tinylib\nVersion: {version}\n")
    save(metadata / "RECORD", "tinylib/__init__.py,,\n")


def commit(message):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "*.py"], [*author, "commit", "--allow-empty", "-m", message]):
        subprocess.run(["git", *command], check=True, capture_output=True)


@pytest.fixture
def project(workdir, monkeypatch):
    """A kernel that imports a helper and a library, and on several devices one more module."""
    save("simulation.py", KERNEL)
    save("solver.py", "RATE = 2\n")
    save("halo.py", "")
    install_tinylib("1.0")
    monkeypatch.setenv("PYTHONPATH", str(workdir / "site-packages"))


def baselines(*paths):
    """The device count that each point's curve starts at."""
    return sorted(analysis.scaling_table(analysis.load(*paths))["baseline_devices"])


def test_edited_helper_and_upgraded_library_are_refused_and_get_curves_of_their_own(
    project, analyse
):
    run(*SIMULATION, "out=old")
    [before] = rows("old")

    save("solver.py", "RATE = 3\n")
    assert_refused(run(*SIMULATION, "devices=1,2", "out=old", status=2), "solver.py", "rerun=true")
    assert rows("old") == [before]
    run(*SIMULATION, "devices=2", "out=edited")
    assert baselines("old", "edited") == [1, 2]
    assert analyse("table", "old", "edited").stdout.count("solver.py=") == 2

    save("solver.py", "RATE = 2\n")
    install_tinylib("1.1")
    assert_refused(run(*SIMULATION, "out=old", status=2), "tinylib (1.0, now 1.1)")
    run(*SIMULATION, "out=upgraded")
    assert list(analysis.scaling_table(analysis.load("old", "upgraded"))["repeats"]) == [1, 1]
    shown = analyse("table", "old", "upgraded").stdout
    assert "tinylib=1.0" in shown and "tinylib=1.1" in shown and "solver.py" not in shown


def test_new_commit_logging_and_a_module_of_some_jobs_split_nothing(project, monkeypatch, analyse):
    commit("first")
    run(*SIMULATION, "out=out")
    save("notes.py", "# The kernel does not import this.\n")
    commit("second")
    harmless = {
        "NCCL_DEBUG": "INFO",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "JAX_LOG_COMPILES": "1",
        "CUDA_VISIBLE_DEVICES": "3",
        "XLA_FLAGS": f"--xla_dump_to={Path('dump').resolve()}",
        "NCCL_API_TOKEN": "hunter2",
    }
    for name, value in harmless.items():
        monkeypatch.setenv(name, value)
    assert "1 finished before" in run(*SIMULATION, "devices=1,2", "repeats=2", "out=out").stderr

    assert len({each.git_commit for each in rows()}) == 2
    imports_halo = {each.devices: "halo" in Imports.parse(each.imports).modules for each in rows()}
    assert imports_halo == {1: False, 2: True}
    assert baselines("out") == [1, 1]
    assert "commits" not in analyse("table", "out").stderr
    stored = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in stored)


def test_inherited_variables_that_change_speed_are_refused_and_never_pool(monkeypatch, analyse):
    args = "kernel=triad", *QUICK
    run(*args, "out=out")
    changes = {
        "XLA_FLAGS": "--xla_cpu_enable_fast_math=true",
        "NCCL_ALGO": "Ring",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    for name, value in changes.items():
        with monkeypatch.context() as changed:
            changed.setenv(name, value)
            assert_refused(run(*args, "out=out", status=2), f"{name} (unset, now {value})")
    monkeypatch.setenv("NCCL_ALGO", "Ring")
    run(*args, "out=ring")
    assert list(analysis.scaling_table(analysis.load("out", "ring"))["repeats"]) == [1, 1]
    assert "NCCL_ALGO=Ring" in analyse("table", "out", "ring").stdout


def test_upgrade_that_changes_a_built_in_kernels_helper_is_refused(workdir, monkeypatch):
    for package in ("analysis", "conf", "hydra_plugins", "kernels", "runner"):
        shutil.copytree(ROOT / package, workdir / "site-packages" / package)
    monkeypatch.setenv("PYTHONPATH", str(workdir / "site-packages"))
    args = "kernel=triad", *QUICK, "out=out"
    run(*args)
    with Path("site-packages/kernels/_problem.py").open("a") as helper:
        helper.write("# upgraded\n")
    assert_refused(run(*args, status=2), "scalesweep's kernels/_problem.py")


def test_loop_variable_in_a_package_does_not_stand_in_for_the_kernel(project, plan):
    shutil.move("simulation.py", save("app/core.py"))
    save("app/__init__.py", "from .core import step\n", "NAMES = [step for step in 'ab']\n")
    save("app/late.py", "from .core import step\n", "def f():\n    for step in 'ab': pass\n")
    from runner._source.files import defining_file

    assert defining_file("app.step").name == defining_file("app.late.step").name == "core.py"


def test_variable_that_a_script_sets_for_each_job_splits_no_curve(slurm):
    exports = "export NCCL_BUFFSIZE=$SLURM_NTASKS", "export NCCL_ALGO=Ring"
    args = *slurm, "kernel=triad", *QUICK, "backend=gloo", "devices=1,2"
    run(*args, f"hydra.launcher.setup={list(exports)}")
    assert baselines("out") == [1, 1]
    assert [json.loads(each.env)["NCCL_ALGO"] for each in rows()] == ["Ring"] * 2
    other = f"hydra.launcher.setup={[exports[0], 'export NCCL_ALGO=Tree']}"
    assert_refused(run(*args, other, status=2), "NCCL_ALGO (Ring, now Tree)")


def three_commits(imports):
    times = {"a" * 40: 0.43, "b" * 40: 1.55, "c" * 40: 6.35}
    return load(
        row(time, code="same", git_commit=commit, imports=imports(time))
        for commit, time in times.items()
        for _ in range(3)
    )


def test_three_commits_of_a_helper_are_three_points():
    runs = three_commits(lambda time: str(Imports({"solver": f"hash{time}"})))
    table = analysis.scaling_table(runs)
    assert list(table["time"]) == pytest.approx([0.43, 1.55, 6.35])
    assert list(table["repeats"]) == [3, 3, 3]


def test_older_rows_of_three_commits_pool_with_a_warning():
    runs = three_commits(lambda time: "")
    with pytest.warns(UserWarning, match="from 3 commits .*--by git_commit"):
        assert list(analysis.scaling_table(runs)["repeats"]) == [9]
    assert list(analysis.scaling_table(runs, by="git_commit")["repeats"]) == [3, 3, 3]


def test_timer_keeps_rows_of_an_edited_module_or_another_variable_apart(analyse):
    script = """
import jax.numpy as jnp
from runner import Timer
from solver import step
timer, u = Timer(), jnp.ones((8, 8, 8))
timer.chrono_jit(step, u)
timer.chrono_fun(step, u)
timer.report("runs.csv", "step", 8, backend="cpu")
"""
    save("script.py", script)
    for rate, variables in ((2, {}), (2, {}), (30, {}), (30, {"NCCL_ALGO": "Ring"})):
        save("solver.py", f"def step(u):\n    return u * {rate}\n")
        subprocess.run([sys.executable, "script.py"], check=True, env=os.environ | variables)
    assert sorted(analysis.scaling_table(analysis.load("runs.csv"))["repeats"]) == [1, 1, 2]
    shown = analyse("table", "runs.csv").stdout
    assert "NCCL_ALGO=Ring" in shown and "solver.py=" in shown
