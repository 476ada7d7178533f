"""Other people's files are left alone, and a full disk costs no result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, RUNNER, assert_refused, custom, rows, run
from synthetic import row, save, write

from analysis.records.writing import write_atomically
from runner._process.capped_log import BYTES_AT_EACH_END

pytestmark = pytest.mark.usefixtures("workdir")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "own",
    [
        ["jobs/train.sbatch", "results.csv", "report.html", "plots/strong.png"],
        ["jobs/first/row.csv", "results.csv"],
        ["plots/weak.pdf"],
        ["report.html"],
    ],
)
def test_folder_with_the_users_own_files_is_no_sweep(plan, own):
    for name in own:
        save(Path("project", name), "my,own\n1,2\n")
    before = contents("project")
    assert_refused(plan(*QUICK, "out=project"), "no sweep directory", "give another out")
    assert_refused(plan("cancel=true", "out=project"), "sweep directory")
    assert contents("project") == before


def test_report_of_a_folder_with_its_own_jobs_writes_nothing_there(analyse):
    save("project/jobs/train.sbatch", "#!/bin/sh\n")
    write(Path("project/results.csv"), [row(10), row(6, 2)])
    before = contents("project")
    assert analyse("report", "project").returncode == 0
    assert contents("project") == before


@pytest.mark.parametrize("own", ["report.html", "plots/strong.png", "plots/strong.pdf"])
def test_report_overwrites_no_file_that_it_did_not_write(analyse, own):
    path = save(Path("paper", own), "mine")
    done = analyse("report", write(Path("runs.csv"), [row(10), row(6, 2)]), "-o", "paper")
    assert_refused(done, str(path), "-o")
    assert contents("paper") == {path: b"mine"}


def test_report_removes_its_own_stale_figures_and_no_others(analyse):
    sizes = write(Path("sizes.csv"), [row(10), row(80, grid=128), row(6, 2)])
    assert analyse("report", sizes, "-o", "paper").returncode == 0
    assert Path("paper/plots/size.png").exists()
    own = [save(f"paper/plots/{name}", "mine") for name in ("weak.png", "weak.pdf", "notes.png")]
    done = analyse("report", write(Path("runs.csv"), [row(10), row(6, 2)]), "-o", "paper")
    assert done.returncode == 0
    assert not list(Path("paper/plots").glob("size.*"))
    assert [path.read_text() for path in own] == ["mine"] * 3


def test_log_keeps_both_of_its_ends():
    run(*custom("chatty"), *QUICK, "out=out")
    log = Path("out/jobs", rows()[0].job, "rank0.log").read_text()
    assert "first words\n" in log[:2000] and log.endswith("last words\n")
    assert "left out 19" in log and len(log) < 2 * BYTES_AT_EACH_END + 100


def test_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    def fail(*arguments):
        raise OSError("Disk quota exceeded")

    path = save("folder/row.csv", "old")
    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(OSError, match="quota"):
        write_atomically(path, "new")
    assert contents("folder") == {path: b"old"}


@pytest.fixture
def small_disk(workdir):
    """A folder on a real file system of 4 MiB. It is reached through the process that holds it."""
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=4m none disk && echo mounted && exec cat"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    if sys.platform != "linux" or not shutil.which("unshare"):
        pytest.skip("this system has no mount namespaces")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("a file system may not be mounted here")
        yield holder.pid


def test_full_disk_gets_one_sentence_and_the_sweep_resumes(small_disk):
    def inside(*command):
        enter = ["nsenter", f"--target={small_disk}", "--user", "--mount", f"--wd={Path.cwd()}"]
        return subprocess.run(
            [*enter, "--preserve-credentials", *command], capture_output=True, text=True
        )

    disk = Path(f"/proc/{small_disk}/root{Path.cwd()}/disk")
    sweep = *RUNNER, *custom("hoarding"), "+kernel.fills=false,true,null"
    sweep = *sweep, *QUICK, f"out={Path.cwd()}/disk/out"
    for _ in range(2):
        done = inside(*sweep)
        assert done.returncode == 2 and "Traceback" not in done.stderr
        assert "no room left" in done.stderr.splitlines()[-1]
        assert not list(disk.glob("**/*.draft"))
    [finished] = [row for row in rows(disk / "out") if row.status == "ok"]
    os.truncate(disk / "hoard", 0)
    assert inside(*sweep).returncode == 0
    assert finished in rows(disk / "out")
    assert [row.status for row in rows(disk / "out")] == ["ok"] * 3
