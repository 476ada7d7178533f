"""The command `scalesweep`, in a folder whose own files have the names of our packages."""

import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, custom, rows, run
from synthetic import save

IMPORTED = "raise SystemExit('a file of the user was imported')\n"


@pytest.fixture(autouse=True)
def _own_files(workdir):
    for name in ("runner.py", "kernels.py", "analysis/__init__.py"):
        save(name, IMPORTED)


def scalesweep(*args, status=0):
    command = Path(sys.executable).with_name("scalesweep")
    done = subprocess.run([command, *args], capture_output=True, text=True, timeout=400)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.slow
def test_sweep_and_table_work_beside_files_that_hide_our_packages():
    # A job with a variable of its own starts Python anew, and the other is a fork.
    scalesweep(*custom("spy"), *QUICK, "backend=cpu", "env.OWN=null,1", "out=out")
    assert [row.status for row in rows()] == ["ok", "ok"]
    table = scalesweep("table", "out", "--format", "csv", "--columns", "function")
    assert table.stdout.split() == ["function", "mine.spy", "mine.spy"]


def test_queued_job_runs_beside_them(slurm):
    scalesweep(*slurm, *custom("spy"), *QUICK, "backend=gloo", "devices=2")
    assert [row.status for row in rows()] == ["ok"]


def test_python_m_runner_needs_only_its_own_name_to_be_free():
    Path("runner.py").unlink()
    run(*custom("spy"), *QUICK, "out=out")
    assert [row.status for row in rows()] == ["ok"]


def test_kernel_in_such_a_file_is_refused():
    assert_refused(scalesweep("kernel=custom", "kernel._target_=kernels.heat", status=2), "rename")


def test_mistyped_command_lists_the_others():
    said = scalesweep("tabel", "out", status=2).stderr
    assert "usage: scalesweep" in said and "roofline" in said
