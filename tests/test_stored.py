"""A sweep as the first release stored it. Every later version must open it whole, so it is never regenerated."""

import csv
import shutil
from pathlib import Path

import pytest

import analysis
from analysis._rows import COLUMNS
from runner._launch import store

STORED = Path(__file__).parent / "data/format-1"


@pytest.mark.parametrize("path", [STORED, STORED / "results.csv"], ids=["directory", "CSV"])
def test_every_stored_value_loads(path):
    runs = analysis.load(path).set_index("job", drop=False)
    with (STORED / "results.csv").open(encoding="utf-8") as file:
        stored = list(csv.DictReader(file))
    assert len(runs) == len(stored) == 6
    for row in stored:
        for name, text in row.items():
            value = runs.loc[row["job"], name]
            if COLUMNS[name] in (int, float):
                assert value == pytest.approx(float(text or "nan"), nan_ok=True)
            else:
                assert (str(value).lower() if COLUMNS[name] is bool else value) == text.removeprefix("'")


def test_stored_jobs_keep_their_identity_and_give_a_report(workdir, plan, analyse):
    shutil.copytree(STORED, "out")
    args = "+sweep=strong", "kernel=stencil", "grid=64", "devices=1,2,3", "repeats=2", "out=out", "dry_run=true"
    names = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "unfinished", lambda out, jobs, *rest: names.extend(job.name for job in jobs) or [])
        assert plan(*args).returncode == 0
    assert sorted(names) == sorted(path.name for path in Path("out/jobs").iterdir())
    assert analyse("report", "out").returncode == 0
    assert Path("out/plots/strong.png").exists()
