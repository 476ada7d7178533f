"""A row's identity is what its job was seen to import, read, load and compile."""

import json
import os
import py_compile
import subprocess
import textwrap
from pathlib import Path

import h5py
import pytest
from commands import QUICK, assert_refused, files_holding, misleading, required_program, rows, run
from synthetic import save

import analysis
from analysis.records.identity import Imports, InputHashes
from runner._source.inputs import content_hash, input_hash

pytestmark = pytest.mark.usefixtures("workdir")

OWN = "kernel=custom", "kernel._target_=own.kernel", *QUICK, "out=out"


def kernel_that_does(lines):
    body = textwrap.indent(textwrap.dedent(lines), "    ")
    head = "import os, subprocess, jax, numpy as np\nfrom pathlib import Path\n"
    end = "\n    return Workload(abs, args=(problem.random(),))\n"
    save(
        "own.py", head, "from kernels import Workload\ndef kernel(problem, **options):\n", body, end
    )


def repeats(*paths):
    return sorted(analysis.scaling_table(analysis.load(*paths))["repeats"])


def inputs(out="out"):
    return [InputHashes.parse(each.inputs) for each in rows(out)]


def test_changed_file_is_refused_by_name_and_gets_a_curve_of_its_own(plan, analyse):
    args = *misleading("reads_a_file"), *QUICK
    save("params.json", '{"steps": 5}\n')
    run(*args, "out=out")
    Path("params.json").write_bytes(b'{"steps": 5}\r\n')
    assert plan(*args, "repeats=2", "out=out", "dry_run=true").returncode == 0
    save("params.json", '{"steps": 50}')
    assert_refused(plan(*args, "repeats=2", "out=out"), "params.json")
    run(*args, "devices=2", "out=more")
    assert analyse("table", "out", "more").stdout.count("params.json=") == 2
    Path("params.json").unlink()
    assert_refused(plan(*args, "repeats=2", "out=out"), "params.json", "missing")


def test_changed_variable_is_refused_by_name(plan, monkeypatch):
    args = *misleading("reads_a_variable"), *QUICK, "devices=1,2"
    run(*args, "out=unset")
    monkeypatch.setenv("SIM_STEPS", "5")
    assert_refused(plan(*args, "out=unset"), "SIM_STEPS")
    run(*args, "out=out")
    assert plan(*args, "repeats=2", "out=out", "dry_run=true").returncode == 0
    monkeypatch.setenv("SIM_STEPS", "50")
    assert_refused(plan(*args, "out=out"), "SIM_STEPS")


def test_reads_are_seen_however_the_kernel_makes_them(monkeypatch):
    save("in.yaml", "steps: ${oc.env:SIM_IN_YAML,1}")
    save("mesh.txt", "1 2")
    save("by_path.py", "")
    save("in_a_thread.txt", "1")
    save("option.nc", "")
    with h5py.File("initial.h5", "w") as file:
        file["u"] = [1.0]
    monkeypatch.setenv("SIM_BY_PREFIX", "1")
    kernel_that_does("""
        import concurrent.futures, h5py, runpy
        from omegaconf import OmegaConf
        OmegaConf.load("in.yaml").steps, np.loadtxt("mesh.txt"), runpy.run_path("by_path.py")
        h5py.File("initial.h5").close()
        concurrent.futures.ThreadPoolExecutor().submit(np.loadtxt, "in_a_thread.txt").result()
        try:
            open("optional.json")
        except OSError:
            pass
        os.getenv("SIM_GOT"), "SIM_ASKED" in os.environ
        settings = {name: text for name, text in os.environ.items() if name.startswith("SIM_")}
    """)
    run(*OWN, "+kernel.start=option.nc")
    [found] = inputs()
    assert set(found.variables) == {"SIM_IN_YAML", "SIM_GOT", "SIM_ASKED", "SIM_BY_PREFIX"}
    assert set(found.files) == {
        *("in.yaml", "mesh.txt", "by_path.py", "in_a_thread.txt", "initial.h5", "option.nc"),
        "optional.json",
    }


BY_JOB_OR_SECRET = """
    import h5py
    rank, devices = jax.process_index(), problem.mesh.size
    os.environ.get("SLURM_JOB_ID"), os.environ.get("LOCAL_RANK"), os.environ.get("RUN_DIR")
    os.environ["HF_TOKEN"], Path("credentials.json").read_text()
    Path("/proc/self/stat").read_text()
    os.environ["SET_HERE"] = str(os.getpid())
    os.environ["SET_HERE"], os.environ.copy()

    counter = Path(f"counter{rank}")
    counter.write_text(counter.read_text() + "." if counter.exists() else ".")
    cache = Path(f"cache{rank}")
    if not cache.exists() or cache.read_text() != str(devices):
        Path(f"draft{rank}").write_text(str(devices))
        Path(f"draft{rank}").replace(cache)
    subprocess.run(f"date +%N > made{rank}", shell=True)
    Path(f"made{rank}").read_text()
    with h5py.File(f"log{rank}.h5", "a") as log:
        log[str(os.getpid())] = 1
"""


def test_what_differs_by_job_or_is_written_or_secret_refuses_and_splits_nothing(monkeypatch):
    kernel_that_does(BY_JOB_OR_SECRET)
    for count in (2, 3):
        save("credentials.json", f"{count}")
        for name in ("SLURM_JOB_ID", "LOCAL_RANK", "HF_TOKEN", "NOT_ASKED_FOR"):
            monkeypatch.setenv(name, f"{name.lower()}-{count}")
        run(*OWN, "backend=gloo", "devices=1,2", f"repeats={count}")
    assert repeats("out") == [3, 3]
    assert not files_holding("hf_token-")
    assert {name for each in inputs() for name in each.variables} == {"RUN_DIR"}


def test_file_that_appears_where_the_kernel_has_looked_is_a_change(plan):
    kernel_that_does("""
        max(Path("snapshots").glob("*.txt")).read_text()
        os.path.exists("local.json"), Path("local.yaml").is_file()
        if not Path("made").exists():
            os.mkdir("made"), subprocess.run(["touch", "made/table"])
        if not os.path.exists("cache"):
            os.link("own.py", "cache")
    """)
    save("snapshots/1.txt", "1")
    run(*OWN)
    save("snapshots/notes.md", "")
    for name, word in (("snapshots/2.txt", "snapshots"), ("local.json",) * 2, ("local.yaml",) * 2):
        assert plan(*OWN, "repeats=2", "dry_run=true").returncode == 0
        save(name, "")
        assert_refused(plan(*OWN, "repeats=2"), word)
        Path(name).unlink()


def test_file_that_an_option_names_counts_in_a_hidden_folder_too(plan, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    kernel_that_does("pass")
    table = save("home/.cache/table", "1").resolve()
    run(*OWN, f"+kernel.path='{table}'")
    table.write_text("2")
    assert_refused(plan(*OWN, f"+kernel.path='{table}'", "repeats=2"), ".cache/table")


def test_setups_variables_count_unless_they_differ_by_job(slurm, plan):
    kernel_that_does("[os.environ[name] for name in ('SIM_STEPS', 'SIZE', 'RUN_DIR', 'SOURCED')]")
    save("site.sh", "export RUN_DIR=/scratch/$SLURM_JOB_ID SOURCED=1\n")

    def setup(steps):
        lines = [f"export SIM_STEPS={steps} SIZE=$SLURM_NTASKS", "source site.sh"]
        return *slurm, *OWN, "backend=gloo", "devices=1,2", f"hydra.launcher.setup={lines}"

    run(*setup(5))
    assert [set(each.variables) for each in inputs()] == [{"SIM_STEPS", "SOURCED"}] * 2
    assert list(analysis.scaling_table(analysis.load("out"))["baseline_devices"]) == [1, 1]
    assert plan(*setup(5), "repeats=2", "dry_run=true").returncode == 0
    assert_refused(plan(*setup(50)), "SIM_STEPS")


def test_huge_file_is_not_read_whole_and_an_edit_in_it_is_seen(plan):
    with Path("data.bin").open("wb") as file:
        file.truncate(2**40)
    kernel_that_does("np.memmap('data.bin', shape=8).sum()")
    run(*OWN, "timeout=60")
    assert plan(*OWN, "repeats=2", "dry_run=true").returncode == 0
    with Path("data.bin").open("r+b") as file:
        file.seek(2**30)
        file.write(b"x")
    assert_refused(plan(*OWN, "repeats=2"), "data.bin")
    Path("data.bin").unlink()


def test_data_set_of_many_files_makes_a_short_cell_and_an_edit_of_any_is_seen(plan):
    for number in range(500):
        save(f"data/{number:03}.txt", "1")
    kernel_that_does("[path.read_text() for path in sorted(Path('data').iterdir())]")
    run(*OWN)
    assert len(inputs()[0].files) < 40
    save("data/499.txt", "22")
    assert_refused(plan(*OWN, "repeats=2"), "data/*.txt")


def test_large_file_that_each_job_stages_anew_keeps_its_hash(tmp_path):
    staged, project = tmp_path / "data.bin", tmp_path / "project"
    staged.write_bytes(bytes(2**25))
    before = input_hash(str(staged), project)
    os.utime(staged, (1, 1))
    assert input_hash(str(staged), project) == before


def test_rows_of_one_point_with_different_programs_do_not_pool(analyse):
    for steps, count in ((5, 2), (50, 3)):
        save("steps", str(steps))
        run(*misleading("asks_a_command"), *QUICK, f"repeats={count}", "out=out")
    with pytest.warns(UserWarning, match="different programs"):
        assert repeats("out") == [1, 2]
    assert analyse("table", "out").stdout.count("program=") == 2


def test_program_has_its_large_constants_and_not_its_lines():
    programs = []
    for element, blank_lines in ((1, 0), (1, 5), (2, 0)):
        save("element", str(element))
        Path("misleading.py").write_text("\n" * blank_lines + Path("misleading.py").read_text())
        types = "+kernel.dtype=float32,bfloat16,complex64"
        run(*misleading("closes_over_a_table"), types, *QUICK, f"out=out{len(programs)}")
        programs.append({each.program for each in rows(f"out{len(programs)}")})
    assert programs[0] == programs[1] and len(programs[0] | programs[2]) == 6


def test_constants_from_numpys_global_generator_are_the_same_in_every_job():
    for count in (1, 2):
        run(*misleading("unseeded"), *QUICK, f"repeats={count}", "out=out")
    assert repeats("out") == [2]


@pytest.mark.parametrize("name", ["libnccl.so.2", "libblas.so.3", "libmpi.so.12"])
def test_another_build_of_a_native_library_keeps_rows_apart(monkeypatch, analyse, name):
    def load_module(folder, version, out):
        source = save(f"{folder}/library.c", f"int version = {version};")
        command = [required_program("gcc"), "-shared", "-s", "-o", f"{folder}/{name}", source]
        subprocess.run(command, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(folder).resolve()))
        run(*misleading("loads_a_library"), f"+kernel.name={name}", *QUICK, f"out={out}")

    load_module("old", 1, "a")
    load_module("copy", 1, "b")
    load_module("new", 2, "c")
    assert repeats("a", "b", "c") == [1, 2]
    assert "differ in" in analyse("compare", "a", "c").stderr


def test_hash_is_of_the_code_that_was_imported_whatever_is_edited_or_cached():
    """A .pyc of the same second and size is stale, and the file is edited once it has been read."""
    py_compile.compile(save("solver.py", "STEPS = 1\n"))
    written = Path("solver.py").stat().st_mtime
    os.utime(save("solver.py", "STEPS = 2\n"), (written, written))
    kernel_that_does("""
        import solver
        print("steps", solver.STEPS)
        subprocess.run("echo 'STEPS = 3' > solver.py; echo >> own.py", shell=True)
    """)
    imported = content_hash(Path("own.py").read_bytes())
    run(*OWN)
    [found] = rows()
    assert "steps 2" in Path("out/jobs", found.job, "rank0.log").read_text()
    assert Imports.parse(found.imports).modules == {"solver": content_hash(b"STEPS = 2\n")}
    assert found.code == imported


def test_file_that_is_edited_before_the_import_gets_its_new_hash(monkeypatch):
    kernel_that_does("pass")
    editing = """
        import sys
        def edit(event, args):
            if event == "import" and args[0] == "own" or event == "os.fork":
                open("own.py", "a").write("# edited\\n")
        sys.addaudithook(edit)
    """
    save("hooks/sitecustomize.py", textwrap.dedent(editing))
    monkeypatch.setenv("PYTHONPATH", str(Path("hooks").resolve()))
    run(*OWN)
    assert rows()[0].code == content_hash(Path("own.py").read_bytes())


def test_ranks_that_import_different_versions_fail_the_job():
    save("solver.py", "")
    kernel_that_does("""
        from jax.experimental.multihost_utils import sync_global_devices
        if jax.process_index() == 0:
            import solver
            subprocess.run("echo 'STEPS = 3' > solver.py", shell=True)
        sync_global_devices("edited")
        import solver
    """)
    run(*OWN, "backend=gloo", "devices=2", status=1)
    assert "different versions of solver.py" in rows()[0].reason


def test_tune_stops_when_a_real_job_finds_an_edit():
    save("solver.py", "")
    kernel_that_does("""
        import solver
        if options["n"] == 2:
            subprocess.run("echo 'STEPS = 3' > solver.py", shell=True)
    """)
    done = run(*OWN, "+kernel.n=1,2,3", "tune=true", status=2)
    assert "solver.py changed" in done.stderr and "winner" not in done.stdout
    assert [json.loads(each.options)["n"] for each in rows()].count(1) == 1
