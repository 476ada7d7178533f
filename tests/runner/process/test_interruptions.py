"""Processes that die or stay, and sweeps that are ended at random moments."""

import contextlib
import json
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil
import pytest
from commands import QUICK, by_fault, custom, ended, rows, run, until

import analysis
from runner._process.attempt import RESULT


def fork_server(launcher):
    children = psutil.Process(launcher.pid).children()
    return next((each for each in children if "forkserver" in " ".join(each.cmdline())), None)


def test_killed_fork_server_costs_no_row(workdir, background):
    launcher = background(*custom("faulty"), "+kernel.fault=gate,none,constant", *QUICK, "out=out")
    until(lambda: list(workdir.glob("waiting-*")))
    fork_server(launcher).kill()
    Path("open").touch()
    assert "Traceback" not in launcher.communicate(timeout=120)[0]
    assert [row.status for row in by_fault().values()] == ["ok"] * 3


def test_fork_server_that_is_killed_while_it_starts_costs_no_row(workdir, background):
    launcher = background(*custom("faulty"), "+kernel.fault=none,constant", *QUICK, "out=out")
    until(lambda: fork_server(launcher)).kill()
    assert "Traceback" not in launcher.communicate(timeout=120)[0]
    assert [row.status for row in rows()] == ["ok"] * 2


def test_kernel_may_use_multiprocessing_and_its_children_end_with_it(workdir):
    run(*custom("parent"), "+kernel.method=null,fork,spawn,forkserver", *QUICK, "out=out")
    assert [row.status for row in rows()] == ["ok"] * 4
    children = Path("children").read_text().split()
    assert len(children) == 8
    assert not any(psutil.pid_exists(int(pid)) for pid in children)


def starts():
    """The `number` of each job that has begun, in order."""
    return Path("starts").read_text().split() if Path("starts").exists() else []


def results():
    return {str(json.loads(row.options)["number"]): row for row in rows() if row.status == "ok"}


def unstored_results():
    """The jobs that had finished measuring when their launcher was killed."""
    names = {path.relative_to("out/jobs").parts[0] for path in Path("out").glob(f"**/{RESULT}")}
    return {str(json.loads(row.options)["number"]) for row in rows() if row.job in names}


def end_at_a_random_moment(launcher, dice, endings):
    """Let some jobs begin and a moment pass. Then end the command, and wait for all it started."""
    wanted = len(starts()) + dice.choice([0, 1, 1, 2, 2, 3])
    first_line = launcher.stdout.readline()
    until(lambda: len(starts()) >= wanted or launcher.poll() is not None)
    time.sleep(dice.uniform(0, 0.3))
    ending, family = dice.choice(endings), []
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
        family = psutil.Process(launcher.pid).children(recursive=True)
        os.killpg(launcher.pid, signal.SIGKILL if ending == "power cut" else ending)
    for process in family if ending == "power cut" else ():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    said = first_line + launcher.communicate(timeout=60)[0]
    until(lambda: all(map(ended, family)), 30)
    assert "5 jobs" in first_line or "rerun" in first_line
    assert "error:" not in said


@pytest.mark.parametrize("seed", [0, 1])
def test_no_result_is_lost_and_no_job_runs_twice_whenever_a_sweep_is_ended(background, seed):
    dice = random.Random(seed)
    sweep = *custom("counted"), "+kernel.number=range(5)", *QUICK, "out=out"
    endings = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "power cut"]
    # The jobs that have finished since the last rerun began, and those that ever have.
    finished, ever_finished = set(), set()
    for _ in range(12):
        before, started_before = results(), len(starts())
        is_rerun = dice.random() < 0.4
        if is_rerun and not Path("out/rerun.json").exists():
            finished = set()
        end_at_a_random_moment(background(*sweep, f"rerun={is_rerun}"), dice, endings)

        started, after = starts()[started_before:], results()
        assert len(started) == len(set(started)) and not finished & set(started)
        assert ever_finished <= after.keys()
        finished |= {number for number in started if after.get(number) != before.get(number)}
        finished |= unstored_results() & set(started)
        ever_finished |= after.keys()

    started_before = len(starts())
    run(*sweep)
    assert not finished & set(starts()[started_before:])
    assert list(analysis.load("out/results.csv")["status"]) == ["ok"] * 5
    assert len(starts()) > 5, "the reruns never got to measure anything"
    for row in rows():
        samples = pd.read_csv(Path("out/jobs", row.job, "samples.csv"))["time"]
        assert row.median_time == pytest.approx(samples.median(), abs=1e-6)


def test_slurm_runs_each_job_once_for_each_rerun_whenever_the_submitter_is_ended(slurm, background):
    dice = random.Random(0)
    sweep = *slurm, *custom("counted"), "+kernel.number=0,1,2", *QUICK, "backend=cpu"
    for rerun in (False, True):
        for _ in range(3):
            launcher = background(*sweep, f"rerun={rerun}", "hydra.launcher.wait=false")
            launcher.stdout.readline()
            time.sleep(dice.uniform(0, 0.4))
            os.killpg(launcher.pid, dice.choice([signal.SIGINT, signal.SIGKILL]))
            launcher.wait()
            assert len(results()) == 3 or not rerun
        run(*sweep, f"rerun={rerun}")
        assert Counter(starts()) == dict.fromkeys("012", 1 + rerun)
