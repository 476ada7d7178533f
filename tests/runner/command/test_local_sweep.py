"""Whole sweeps on this machine, in real processes."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from commands import QUICK, ROOT, assert_refused, by_fault, custom, ended, rows, run, until

import analysis
from analysis.records.directory import read_row, write_row
from analysis.records.schema import Row
from runner import _machine

JHP_COLUMNS = (
    "function,precision,x,y,z,px,py,backend,nodes,jit_time,min_time,max_time,mean_time,std_time,last_time,"
    "generated_code,argument_size,output_size,temp_size,flops,"
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("study") / "it's a $weep, é"
    args = (
        "+sweep=strong",
        "kernel=fft3d",
        "grid=16",
        "devices=1,2,3",
        "repeats=2",
        "precision=float64",
    )
    return out, run(*args, f"out={out}")


def test_every_job_leaves_one_row(study):
    out, _ = study
    assert (out / "results.csv").read_text().startswith(JHP_COLUMNS)
    results = pd.read_csv(out / "results.csv")
    assert sorted(zip(results["px"], results["repeat"], results["status"], strict=True)) == [
        *((px, repeat, "ok") for px in (1, 2) for repeat in (0, 1)),
        *((3, repeat, "skipped") for repeat in (0, 1)),
    ]
    assert (
        results[results["px"] == 3][["median_time", "jit_time", "temp_size"]].isna().all(axis=None)
    )


def test_row_follows_from_its_samples_and_records_what_ran(study):
    [folder] = study[0].glob("jobs/*-2x1-*-r0")
    row, samples = read_row(folder), pd.read_csv(folder / "samples.csv")["time"]
    assert row.samples == len(samples) >= 10
    assert row.median_time == pytest.approx(samples.median(), abs=1e-6)
    stages = [row.trace_time, row.lower_time, row.compile_time, row.first_call_time]
    assert min(stages) > 0
    assert row.jit_time == pytest.approx(sum(stages))
    assert (row.dtypes, row.devices, row.processes, row.device_kind) == (
        "complex128",
        2,
        1,
        "cpu",
    )
    assert (row.argument_size, row.model_flops) == (16**3 * 16 / 2, 5 * 16**3 * 12)
    report = (folder / "report.md").read_text()
    assert report.count("| Run ") == len(samples)
    assert all(
        part in report
        for part in (
            "32 KiB",
            "one device holds 0:8",
            "| all-to-all | 1 | 2 |",
        )
    )
    listings = {
        "jaxpr.txt": "shard_map",
        "lowered.mlir": "stablehlo.fft",
        "compiled.hlo": "HloModule",
    }
    for name, part in listings.items():
        assert name in report and part in (folder / name).read_text() and part not in report


def test_sweep_ends_with_a_table_and_figures(study):
    out, done = study
    assert "baseline: 1 device" in done.stdout
    assert "multiple of 3" in done.stderr
    assert {"strong.pdf", "strong.png", "memory.png"} <= {
        path.name for path in (out / "plots").iterdir()
    }
    assert "Findings" in (out / "report.html").read_text()


def test_moved_sweep_loads_without_its_results_file(study, tmp_path):
    moved = shutil.copytree(study[0], tmp_path / "moved")
    (moved / "results.csv").unlink()
    same = [
        analysis.load(path).drop(columns="source") for path in (moved, study[0] / "results.csv")
    ]
    pd.testing.assert_frame_equal(*same)


@pytest.mark.slow
def test_each_fault_costs_only_its_own_row(workdir):
    expected = {
        "raise": ("error", " while building the workload: =the planted mistake"),
        "wrong": ("wrong", "failed the kernel's check"),
        "segfault": ("crashed", "SIGSEGV"),
        "SIGKILL": ("crashed", "SIGKILL"),
        "exit": ("crashed", "exited with status 0"),
        "hang": ("timeout", "still building the workload after timeout=8 s"),
        "memory": ("oom", "MemoryError"),
        "huge": ("oom", "memory"),
        "unsupported": ("skipped", "not on a Tuesday"),
        "forgetful": ("error", "must return a kernels.Workload"),
        "no_verdict": ("error", "check must return True or False"),
        "one_device": ("error", "the kernel ran on 1"),
        "half": ("error", "the kernel's data is float16"),
        "constant": ("ok", ""),
        "none": ("ok", ""),
    }
    faults = f"+kernel.fault={','.join(expected)}"
    done = run(*custom("faulty"), faults, *QUICK, "devices=2", "timeout=8", "out=out", status=1)
    found = by_fault()
    for fault, (status, reason) in expected.items():
        assert found[fault].status == status, found[fault]
        assert reason in found[fault].reason
        assert (found[fault].median_time is None) == (status != "ok")
    assert {"unchecked", "constant_inputs"} <= set(found["constant"].warnings.split())
    assert "SIGSEGV" in done.stderr and "skipped: not on a Tuesday" in done.stderr
    line = int(re.search(r"ValueError at mine.py:(\d+) ", found["raise"].reason)[1])
    assert "=the planted" in Path("mine.py").read_text().splitlines()[line - 1]
    assert "in _misbehave" in Path("out/jobs", found["hang"].job, "rank0.log").read_text()


def test_donated_static_and_numpy_arguments(workdir):
    run(*custom("donating"), *QUICK, "out=out")
    [row] = rows()
    assert row.alias_size == 8**3 * 4


def test_samples_cover_the_call_and_not_the_warm_up(workdir):
    run(*custom("sleepy"), "+kernel.first=2", *QUICK, "out=out")
    [row] = rows()
    assert 20 <= row.min_time <= row.max_time < 2000 < row.first_call_time


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes to cores")
def test_jobs_get_fresh_processes_and_a_core_for_each_device(workdir):
    too_many = len(_machine.cores()) + 1
    run(
        *custom("spy"), *QUICK, f"grid={too_many}", f"devices=1,{too_many}", "pdims=slab", "out=out"
    )
    one, many = sorted(rows(), key=lambda row: row.devices)
    texts = [Path("out/jobs", row.job, "rank0.log").read_text() for row in (one, many)]
    # JAX's CUDA plugin, where it is installed, logs before the kernel does.
    logs = [text.partition("pid ")[2].split() for text in texts]
    assert logs[0][0] != logs[1][0]
    assert [log[2] for log in logs] == ["1", str(too_many - 1)]
    assert ["oversubscribed" in row.warnings for row in (one, many)] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes to cores")
@pytest.mark.slow
def test_program_that_takes_a_jobs_core_gets_it_flagged(workdir):
    hog = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        os.sched_setaffinity(hog.pid, _machine.cores()[:1])
        run("kernel=fft3d", "grid=128", "timing.samples=30", "out=out")
    finally:
        hog.kill()
        hog.wait()
    assert "busy_cores" in rows()[0].warnings


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts each core's time")
def test_own_work_and_other_cores_do_not_count_as_another_programs(monkeypatch):
    cpus = [
        SimpleNamespace(user=1, nice=0.25, system=0.5),
        SimpleNamespace(user=7, nice=0, system=0),
    ]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: cpus)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda process: [0])
    monkeypatch.setattr(_machine.time, "process_time", lambda: 1.25)
    assert _machine.others_cpu_seconds() == 0.5


@pytest.mark.slow
def test_resuming_draws_the_report_again_only_if_the_rows_have_changed(workdir):
    args = *QUICK, "backend=cpu", "out=out"
    page = Path("out/report.html")
    run(*args, "repeats=1")
    written = page.stat().st_mtime_ns
    run(*args, "repeats=1")
    assert page.stat().st_mtime_ns == written
    run(*args, "repeats=2")
    assert page.stat().st_mtime_ns > written


@pytest.mark.slow
def test_resuming_keeps_retries_and_adds_but_refuses_stale_rows(workdir, plan):
    args = *custom("faulty"), *QUICK, "out=out"
    run(*args, "+kernel.fault=none,hang", "timeout=4", status=1)
    [kept] = [row for row in rows() if row.status == "ok"]
    again = run(*args, "+kernel.fault=hang,none,unsupported", "timeout=3", status=1)
    assert "2 to run, 1 finished before" in again.stderr
    assert kept in rows()
    assert any("timeout=3" in row.reason for row in rows())

    args = *args, "+kernel.fault=none"
    for column, words in (("jax_version", "other JAX version"), ("cpu_model", "other hardware")):
        write_row(Path("out/jobs", kept.job), kept | Row(**{column: "older"}))
        assert_refused(plan(*args), words, "rerun=true")
    write_row(Path("out/jobs", kept.job), kept)
    with Path("mine.py").open("a") as source:
        source.write("# edited\n")
    assert_refused(run(*args, status=2), "other kernel source")
    assert kept in rows()
    run(*args, "rerun=true")
    assert read_row(Path("out/jobs", kept.job)).code != kept.code


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL", "cancel"])
@pytest.mark.slow
def test_ended_launcher_leaves_no_process_and_loses_no_row(workdir, background, plan, ending):
    args = *custom("faulty"), "+kernel.fault=none,gate,constant", *QUICK, "out=out"
    launcher = background(*args)
    until(lambda: list(workdir.glob("waiting-*")))
    family = psutil.Process(launcher.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    assert_refused(plan(*args), "another launcher", str(launcher.pid))
    [finished] = [row for row in rows() if row.status == "ok"]

    if ending == "cancel":
        assert plan("cancel=true", "out=out").returncode == 0
    else:
        os.killpg(launcher.pid, getattr(signal, ending))
    assert "Traceback" not in launcher.communicate(timeout=60)[0]
    until(lambda: all(map(ended, family)), 30)
    left = {
        "SIGINT": ["cancelled", "pending"],
        "SIGKILL": ["pending"] * 2,
        "cancel": ["cancelled"] * 2,
    }[ending]
    assert sorted(row.status for row in rows() if row != finished) == left

    if ending == "SIGKILL":
        (workdir / "open").touch()
        run(*args)
        assert finished in rows()
        with Path("out/results.csv").open() as results:
            assert [row["status"] for row in csv.DictReader(results)] == ["ok"] * 3


def test_wheel_runs_from_any_folder(workdir):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", workdir],
        cwd=ROOT,
        check=True,
    )
    [wheel] = workdir.glob("scalesweep-*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    environment = os.environ | {"PYTHONPATH": str(workdir / "site")}
    assert str(workdir / "site" / "conf") in run("--info", "searchpath", env=environment).stdout
    run("kernel=triad", *QUICK, env=environment)
    [out] = workdir.glob("outputs/*/*")
    assert [row.status for row in rows(out)] == ["ok"]


@pytest.mark.slow
def test_strong_sweep_of_two_probes_keeps_its_scaling_table(workdir):
    done = run("+sweep=strong", "kernel=saxpy,fma", *QUICK, "devices=1,2", "repeats=1", "out=out")
    assert done.stdout.count("baseline: 1 device") == 2
    assert {row.kind for row in rows()} == {"bandwidth_probe", "flops_probe"}
    assert Path("out/plots/strong.png").exists()
