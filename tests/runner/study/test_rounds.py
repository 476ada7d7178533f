"""`settle` and `tune` on real processes, on this machine and on a real Slurm."""

import signal
import subprocess
from pathlib import Path

import pytest
from commands import QUICK, RUNNER, custom, rows, run, until
from slurm_queue import queue, submissions

SLEEPS = *custom("sleepy"), *QUICK, "backend=cpu", "+kernel.seconds=0.4,0.01,0.2"


def test_tune_survives_being_killed_and_its_winner_is_right(background):
    args = *custom("faulty"), *QUICK, "+kernel.fault=wrong,none,gate", "tune=true", "max_jobs=9"
    first = background(*args, "out=out")
    until(lambda: list(Path().glob("waiting-*")))
    first.send_signal(signal.SIGINT)
    first.wait()
    kept = [row for row in rows() if row.status == "ok"]
    Path("open").touch()
    done = run(*args, "out=out", status=1)
    assert "1 gave no result" in done.stdout
    assert "+kernel.fault=" in done.stdout and "+kernel.fault=wrong" not in done.stdout
    assert kept and all(row in rows() for row in kept) and len(rows()) <= 9


def test_tune_on_slurm_takes_few_submissions_and_ranks_the_settings(slurm):
    done = run(*slurm, *SLEEPS, "tune=true", "max_jobs=9")
    # Two fresh repeats on a busy machine may be too few to make the winner a clear one.
    assert "+kernel.seconds=0.01" in done.stdout.splitlines()[-1].split()
    assert "The best is kernel.seconds=0.01." in done.stdout
    assert len(rows()) <= 9 and len(submissions()) <= 3


def test_without_waiting_each_command_queues_the_next_round(slurm):
    args = *slurm, *custom("compiling"), *QUICK, "backend=cpu", "repeats=1", "settle=5%"
    args = *args, "max_jobs=3", "hydra.launcher.wait=false"
    for jobs in (1, 3):
        assert "starts the next round" in run(*args).stderr
        until(lambda: not queue())
        assert [row.status for row in rows()] == ["ok"] * jobs
    assert "max_jobs=3 ended the rounds" in run(*args).stdout
    assert len(submissions()) == 2 and Path("hits").exists()


@pytest.mark.usefixtures("slurm")
def test_settle_runs_its_rounds_in_an_allocation():
    held = "hydra/launcher=allocation", "backend=cpu", "out=out"
    args = *held, *QUICK, "repeats=1", "settle=5%", "max_jobs=2"
    subprocess.run(["salloc", "--quiet", *RUNNER, *args], check=True)
    assert {row.status for row in rows()} == {"ok"}
    assert len({row.slurm_job_id for row in rows()}) == 1


def test_dry_run_on_slurm_gives_the_most_node_hours(slurm, plan):
    args = "backend=gloo", "devices=8", "repeats=2", "hydra.launcher.timeout_min=30"
    done = plan(*slurm, *QUICK, *args, "timeout=60", "settle=5%", "dry_run=true")
    assert "most 20 jobs" in done.stdout and "most 20.0 node-hours" in done.stdout


def test_tune_keeps_settings_that_do_not_fit_from_running(workdir):
    args = *custom("faulty"), *QUICK, "+kernel.fault=huge,none", "tune=true", "max_jobs=6"
    done = run(*args, "preflight=true", "out=out")
    assert "Only one setting runs." in done.stdout and "+kernel.fault=none" in done.stdout
    assert [row.status for row in rows() if "huge" in row.options] == ["skipped"]
