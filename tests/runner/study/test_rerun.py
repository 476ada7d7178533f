"""Measuring again. A result stays until a new one has finished."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, by_fault, custom, misleading, rows, run, until

import analysis
from analysis.records.directory import read_row, write_row

SWEEP = *custom("faulty"), "+kernel.fault=none,gate,constant", *QUICK, "out=out"


@pytest.fixture
def first(workdir):
    """The rows of a finished sweep, whose second job will wait if it runs again."""
    Path("open").touch()
    run(*SWEEP)
    Path("open").unlink()
    return by_fault()


def edit_kernel(line):
    with Path("mine.py").open("a") as source:
        source.write(f"{line}\n")


def test_interrupted_rerun_keeps_every_result_and_goes_on_where_it_stopped(first, background):
    launcher = background(*SWEEP, "rerun=true")
    until(lambda: list(Path().glob("waiting-*")))
    os.killpg(launcher.pid, signal.SIGINT)
    launcher.communicate(timeout=60)
    between = by_fault()
    assert [between[fault] == first[fault] for fault in ("none", "gate", "constant")] == [0, 1, 1]
    assert list(analysis.load("out/results.csv")["status"]) == ["ok"] * 3

    Path("open").touch()
    assert "2 to run, 1 finished before" in run(*SWEEP, "rerun=true").stderr
    last = by_fault()
    assert [last[fault] == between[fault] for fault in ("none", "gate", "constant")] == [1, 0, 0]
    assert not list(Path("out").glob("**/rerun*"))
    assert "3 to run" in run(*SWEEP, "rerun=true", "dry_run=true").stdout


def test_typo_in_a_rerun_leaves_the_results_marked_as_old_until_new_ones_come(first, analyse):
    sound = Path("mine.py").read_text()
    edit_kernel("import no_such_module")
    done = run(*SWEEP, "rerun=true", status=1)
    assert "no_such_module" in done.stderr and "earlier result stays for 3 jobs" in done.stderr
    for fault, row in by_fault().items():
        assert "old_result" in row.warnings.split()
        assert replace(row, warnings="") == replace(first[fault], warnings="")
    assert "old_result: its code" in analyse("table", "out").stdout

    Path("mine.py").write_text(sound + "# mended\n")
    Path("open").touch()
    run(*SWEEP)
    for fault, row in by_fault().items():
        assert (row.code != first[fault].code, "old_result" in row.warnings) == (True, False)


def test_result_is_no_longer_old_once_the_edit_is_undone(first):
    sound = Path("mine.py").read_text()
    edit_kernel("import no_such_module")
    run(*SWEEP, "rerun=true", status=1)
    Path("mine.py").write_text(sound)
    assert "3 finished before" in run(*SWEEP).stderr
    assert [set(row.warnings.split()) for row in rows()] == [
        set(row.warnings.split()) for row in first.values()
    ]


def test_rerun_of_a_flag_measures_only_the_jobs_that_have_it(first, plan, analyse):
    for fault, row in first.items():
        flags = "busy_cores" if fault == "constant" else ""
        write_row(Path("out/jobs", row.job), replace(row, warnings=flags))
    assert "add rerun=busy_cores" in analyse("table", "out").stdout
    assert_refused(plan(*SWEEP, "rerun=busy_core"), "did you mean busy_cores")
    assert "1 to run, 2 finished before" in run(*SWEEP, "rerun=busy_cores").stderr
    changed = [fault for fault, row in by_fault().items() if row.jit_time != first[fault].jit_time]
    assert changed == ["constant"]


def test_kernel_that_was_unsupported_runs_once_what_it_lacked_is_there(workdir):
    args = *custom("needy"), *QUICK, "out=out"
    assert "install extra" in run(*args).stderr
    assert [row.status for row in rows()] == ["skipped"]
    Path("extra.py").touch()
    run(*args)
    assert [row.status for row in rows()] == ["ok"]


def test_rerun_that_fails_its_check_takes_the_place_of_the_old_result(workdir):
    args = *misleading("setting"), *QUICK, "out=out"
    run(*args)
    [old] = rows()
    Path("bad").touch()
    run(*args, "rerun=true", status=1)
    assert list(analysis.load("out")["status"]) == ["wrong"]
    assert read_row(Path("out/jobs", old.job, "earlier")) == old
    Path("bad").unlink()
    run(*args)
    assert list(analysis.load("out")["status"]) == ["ok"]


def test_failure_flags_only_the_results_of_the_same_code(workdir):
    args = *misleading("setting"), *QUICK
    Path("misleading.py").write_text("import helper\n" + Path("misleading.py").read_text())
    Path("helper.py").write_text("1 / 0\n")
    run(*args, "repeats=2", "out=out", status=1)
    Path("helper.py").write_text("")
    run(*args, "out=out")
    assert sorted(each.status for each in rows()) == ["error", "ok"]

    def flags():
        with pytest.warns(UserWarning, match="left out"):
            return analysis.scaling_table(analysis.load("out"))["warnings"][0]

    assert "repeat_failed" not in flags()
    Path("flaky").touch()
    run(*args, "repeats=2", "out=out", status=1)
    assert "repeat_failed" in flags()
