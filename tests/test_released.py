"""What the first release offered still works: its interface, and the sweeps that it left behind."""

import csv
import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

import interface
import pytest
import yaml
from commands import QUICK, assert_refused, rows, run, until

import analysis
from runner import _machine
from runner._backend import CPU
from runner._variables import xla_flags_for

DATA = Path(__file__).parent / "data"
STORED = DATA / "format-1"
WITH_ADDED_COLUMNS = DATA / "format-1-added-columns"
RELEASED = yaml.safe_load((DATA / "released/interface.yaml").read_text())
HEAT = (
    "kernel=custom",
    "kernel._target_=heat.heat",
    *QUICK,
    "backend=cpu",
    "devices=1,2",
    "repeats=2",
)


def as_changed(name, default):
    """The default of `calls` means one call, or one iteration of a kernel that has inner_loops."""
    return "None" if name == "calls" else default


def test_released_signatures_only_gain_optional_parameters():
    now = interface.signatures()
    for name, released in RELEASED["signatures"].items():
        released = [[each, kind, as_changed(each, default)] for each, kind, default in released]
        assert now[name][: len(released)] == released, name
        assert all(default != "required" for *_, default in now[name][len(released) :]), name


def test_released_flags_keep_their_values_and_defaults():
    now = interface.command_flags()
    for flag, (name, count, default, choices) in RELEASED["command_flags"].items():
        assert now[flag][:-1] == [name, count, as_changed(name, default)], flag
        assert set(choices) <= set(now[flag][-1]), flag


def test_released_keys_keep_their_defaults():
    now = interface.keys()
    assert {key: now[key] for key in RELEASED["keys"]} == RELEASED["keys"]


def test_jobs_keep_their_released_names():
    assert interface.job_names() == RELEASED["job_names"]


def test_released_columns_keep_their_order_and_types():
    now = interface.columns()
    for table, released in RELEASED["columns"].items():
        assert [column for column in now[table] if column in released] == released, table


@pytest.mark.parametrize("part", ["", "results.csv"], ids=["directory", "CSV"])
@pytest.mark.parametrize(("sweep", "jobs"), [(STORED, 6), (WITH_ADDED_COLUMNS, 4)], ids=["1", "1+"])
def test_every_stored_value_loads(sweep, jobs, part):
    runs = analysis.load(sweep / part).set_index("job", drop=False)
    with (sweep / "results.csv").open(encoding="utf-8") as file:
        stored = list(csv.DictReader(file))
    assert len(runs) == len(stored) == jobs
    for row in stored:
        for name, text in row.items():
            value = runs.loc[row["job"], name]
            if runs[name].dtype == bool:
                assert str(value).lower() == text
            elif runs[name].dtype == "str":
                assert value == text.removeprefix("'")
            else:
                assert value == pytest.approx(float(text or "nan"), nan_ok=True)


def test_stored_sweep_with_the_added_columns_keeps_its_meaning():
    last = analysis.scaling_table(analysis.load(WITH_ADDED_COLUMNS), "weak").iloc[-1]
    assert last[["problem", "mesh", "unit", "repeats"]].tolist() == [
        *("batch 8192", "data=2", "samples", 2)
    ]
    figures = last[["efficiency", "load_balance", "communication_efficiency"]]
    assert list(figures) == pytest.approx([0.77, 0.93, 0.84], abs=0.005)
    assert last["rate"] == pytest.approx(236_700, rel=1e-3) and last["phase.update"] > 0


def copy_as_if_measured_here(sweep, **changes):
    """Copies a stored sweep to `out`, and gives its results this machine's hardware and JAX."""
    shutil.copytree(sweep, "out")
    here = {f"{name}_version": importlib.metadata.version(name) for name in ("jax", "jaxlib")}
    here |= {"cpu_model": _machine.cpu_model(), "xla_flags": xla_flags_for(CPU, {})}
    for path in Path("out/jobs").glob("*/row.csv"):
        [row] = csv.DictReader(path.read_text().splitlines())
        if row["status"] == "ok":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([row.keys(), (row | here | changes).values()])


def test_finished_stored_sweep_gives_a_report_and_resumes_only_with_its_own_source(plan, analyse):
    args = "+sweep=strong", "kernel=stencil", "grid=64", "devices=1,2,3", "repeats=2", "out=out"
    copy_as_if_measured_here(STORED, code="0123456789ab")
    assert analyse("report", "out").returncode == 0
    assert Path("out/plots/strong.png").exists()
    assert_refused(plan(*args), "other kernel source for stencil")

    run("kernel=stencil", *QUICK, "out=today")
    shutil.rmtree("out")
    copy_as_if_measured_here(STORED, code=rows("today")[0].code)
    assert "6 jobs (4 finished before, 2 skipped)" in plan(*args, "dry_run=true").stdout


@pytest.fixture
def released_result(workdir):
    """The one finished row of a sweep that the release left in `out`."""
    shutil.copy(DATA / "released/heat.py", workdir)
    copy_as_if_measured_here(DATA / "released/queued")
    [finished] = [row for row in rows() if row.status == "ok"]
    return finished


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize("more", [[], ["settle=5%"], ["rerun=noisy"]], ids=str)
def test_unfinished_sweep_of_a_release_opens_and_is_refused_untouched(released_result, plan, more):
    before = contents("out")
    assert_refused(plan(*HEAT, *more, "out=out"), "earlier release", "rerun=true", "another out")
    assert contents("out") == before
    assert sorted(analysis.load("out")["status"]) == ["ok", "pending", "pending", "pending"]


def test_rerun_replaces_the_results_of_a_release_and_then_resumes(released_result):
    # Without its arrays, it is what an interrupted local sweep leaves.
    shutil.rmtree("out/slurm")
    run(*HEAT, "rerun=true", "out=out")
    assert {each.scalesweep_version for each in rows()} == {
        importlib.metadata.version("scalesweep")
    }
    assert released_result.scalesweep_version != rows()[0].scalesweep_version
    assert "2 to run, 4 finished before" in run(*HEAT[:-1], "repeats=3", "out=out").stderr
    assert list(analysis.scaling_table(analysis.load("out"))["repeats"]) == [3, 3]


def test_jobs_that_a_release_queued_still_run(slurm, released_result):
    ids = []
    for script in Path("out").resolve().glob("slurm/*/submit.sh"):
        text = script.read_text().replace("@PYTHON@", sys.executable)
        script.write_text(text.replace("@OUT@", str(Path("out").resolve())))
        ids.append(subprocess.check_output(["sbatch", "--parsable", script], text=True).strip())
        receipt = {"id": ids[-1], "folder": str(script.parent)}
        script.with_name("submitted.json").write_text(json.dumps(receipt))
    subprocess.run(["scontrol", "release", ",".join(ids)], check=True)
    until(lambda: all(each.status == "ok" for each in rows()))
    assert released_result in rows()
    table = analysis.scaling_table(analysis.load("out"))
    assert table[["devices", "repeats"]].to_numpy().tolist() == [[1, 2], [2, 2]]
