"""`runner.sweep`, with functions from modules, scripts and the cells of a real notebook."""

import importlib
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import jax
import nbclient
import nbformat
import pytest
from commands import QUICK, ROOT, files_holding, require_flax, rows
from synthetic import save

import runner
from kernels import Problem

pytestmark = pytest.mark.usefixtures("workdir")

CELL = """
import jax.numpy as jnp
from kernels import Workload

COUNT = {count}

def helper(u):
    return jnp.sin(u)

def wave(problem):
    return Workload(helper, args=(problem.random(),), items=COUNT)
"""


def from_cell(text, name="wave"):
    """Define a function as a notebook does: in `__main__`, with no file."""
    namespace = {"__name__": "__main__"}
    exec(compile(textwrap.dedent(text), f"<cell {id(namespace)}>", "exec"), namespace)
    return namespace[name]


def test_rows_come_back_in_a_process_that_has_used_jax_and_a_bar_is_drawn(capsys):
    jax.numpy.ones(3).block_until_ready()
    runs = runner.sweep(*QUICK, "devices=1,2", kernel="stencil")
    assert sorted(runs["devices"]) == [1, 2] and set(runs["function"]) == {"stencil"}
    assert f"\r{'█' * 24} 2/2" in capsys.readouterr().out
    assert runner.sweep(*QUICK, "dry_run=true").empty


def test_function_of_a_module_keeps_its_name_and_a_failure_is_a_row(monkeypatch):
    monkeypatch.delitem(sys.modules, "steps", raising=False)
    import steps

    runs = runner.sweep(*QUICK, "+kernel.mistake=none,bare", "out=out", kernel=steps.carried)
    assert set(runs["target"]) == {"steps.carried"} and set(runs["status"]) == {"ok", "error"}
    assert not Path(".scalesweep").exists()


def test_refusal_is_a_value_error_with_the_sentence():
    with pytest.raises(ValueError, match=r"^pdims 2x2x2 has 3 factors"):
        runner.sweep("pdims=2x2x2")
    with pytest.raises(ValueError, match="named twice"):
        runner.sweep("kernel=fft3d", kernel="stencil")
    holds_a_lock = from_cell("def wave(problem): return lock")
    holds_a_lock.__globals__["lock"] = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent"):
        runner.sweep(kernel=holds_a_lock)


def test_notebook_resumes_a_cell_that_was_run_again_and_refuses_one_that_was_edited():
    call = f"runner.sweep(*{QUICK}, 'out=out', kernel=wave)"
    cells = [
        "import jax, runner; jax.numpy.ones(3)",
        CELL.format(count=5),
        f"first = {call}",
        CELL.format(count=5),
        f"assert {call}.equals(first)",
        "def helper(u): return jnp.cos(u)",
        call,
        "COUNT = 7; " + call.replace("'out=out'", "'out=out', 'rerun=true'"),
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, kernel_name="python3", allow_errors=True).execute()
    errors = {
        index: output.evalue
        for index, cell in enumerate(notebook.cells)
        for output in cell.outputs
        if output.output_type == "error"
    }
    assert list(errors) == [6] and "rerun=true" in errors[6]
    assert [each.items for each in rows()] == [7]


def test_script_resumes_in_another_process():
    script = CELL.format(count="len({'a', 'b', 'c'})") + textwrap.dedent(f"""
        import dataclasses, functools, jax, numpy, runner

        @dataclasses.dataclass(frozen=True)
        class Settings:
            names: frozenset = frozenset("abcdef")

        TABLE, SETTINGS = jnp.arange(3.0), Settings()

        @jax.jit
        def helper(u):
            return u * TABLE[1] * len(SETTINGS.names)

        runner.sweep(*{QUICK}, "out=out", kernel=wave)
    """)
    Path("script.py").write_text(script)
    first, second = (
        subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
        for _ in range(2)
    )
    assert "1 ok" in first.stdout, first.stdout + first.stderr
    assert "1 finished before" in second.stdout, second.stdout + second.stderr


def test_cell_runs_on_slurm_on_several_processes(slurm):
    kernel = from_cell(CELL.format(count=5))
    runs = runner.sweep(*slurm, *QUICK, "backend=gloo", "devices=2", kernel=kernel)
    assert runs[["status", "processes", "items"]].to_numpy().tolist() == [["ok", 2, 5]]
    assert runs["slurm_job_id"][0]


def test_changed_attribute_of_a_module_is_refused_by_name(monkeypatch):
    save("settings.py", "import time\nSTEPS = 1\nSTARTED = time.time()\n")
    save("solver.py", "import settings\ndef steps():\n    return settings.STEPS\n")
    for name in ("settings", "solver"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    cells = {
        "directly": "import settings\n" + CELL.format(count=0).replace("=COUNT", "=settings.STEPS"),
        "by a helper": "import solver\n"
        + CELL.format(count=0).replace("=COUNT", "=solver.steps()"),
    }
    kernels = [from_cell(text) for text in cells.values()]
    sys.modules["settings"].STEPS = 100
    for kernel in kernels:
        with pytest.raises(ValueError, match=r"settings\.STEPS"):
            runner.sweep(*QUICK, kernel=kernel)
    sys.modules["settings"].STEPS = 1
    # The time of the import differs in every process, and is no reason to refuse.
    timed = from_cell(cells["directly"].replace("STEPS", "STEPS * bool(settings.STARTED)"))
    assert list(runner.sweep(*QUICK, kernel=timed)["items"]) == [1]


def test_module_that_was_edited_or_patched_since_its_import_is_refused(monkeypatch):
    monkeypatch.delitem(sys.modules, "steps", raising=False)
    import steps

    with monkeypatch.context() as patched:
        patched.setattr(jax.numpy, "sin", from_cell("def wave(u): return u"))
        with pytest.raises(ValueError, match=r"jax\.numpy\.sin"):
            runner.sweep(*QUICK, kernel=steps.hungry)
    Path("steps.py").write_text(Path("steps.py").read_text().replace("jnp.sin", "jnp.tanh"))
    with pytest.raises(ValueError, match=r"steps\.hungry.*reload"):
        runner.sweep(*QUICK, kernel=steps.hungry)


def test_environ_is_the_jobs_own_and_is_not_written_to_disk(monkeypatch):
    monkeypatch.setenv("MY_API_TOKEN", "made-up-value")
    monkeypatch.setenv("MY_PLAIN", "ordinary-value")
    text = CELL.format(count=0).replace("=COUNT", "=int(environ.get('SIM_STEPS', 1))")
    runs = runner.sweep(
        *QUICK, "env.SIM_STEPS=3,7", kernel=from_cell(f"from os import environ{text}")
    )
    assert sorted(runs["items"]) == [3, 7]
    copying = from_cell(f"import os\nenviron = dict(os.environ){text}")
    with pytest.raises(ValueError, match="MY_API_TOKEN"):
        runner.sweep(*QUICK, kernel=copying)
    assert not files_holding("made-up-value") and not files_holding("ordinary-value")


def test_changed_attribute_of_the_function_makes_its_rows_stale():
    kernel = from_cell(CELL.format(count=0).replace("=COUNT", "=wave.steps"))
    kernel.steps = 1
    assert list(runner.sweep(*QUICK, "out=out", kernel=kernel)["items"]) == [1]
    kernel.steps = 9
    with pytest.raises(ValueError, match="rerun=true"):
        runner.sweep(*QUICK, "out=out", kernel=kernel)


def test_function_with_a_custom_vjp_runs():
    kernel = from_cell("""
import jax
from kernels import Workload
double = jax.custom_vjp(lambda u: 2 * u)
double.defvjp(lambda u: (double(u), None), lambda _, g: (3 * g,))
def wave(problem):
    gradient = jax.grad(lambda u: double(u).sum())
    return Workload(gradient, args=(problem.random(),), check=lambda g: (g == 3).all())
""")
    assert list(runner.sweep(*QUICK, kernel=kernel)["status"]) == ["ok"]


def test_jaxs_config_reaches_the_jobs():
    kernel = from_cell(CELL.format(count=5))
    with jax.default_matmul_precision("highest"):
        runs = runner.sweep(*QUICK, kernel=kernel)
    assert list(runs["env.JAX_DEFAULT_MATMUL_PRECISION"]) == ["highest"]


@pytest.mark.parametrize("name", ["flax_step", "equinox_step"])
def test_librarys_kernel_that_was_tried_in_this_process_is_not_refused(monkeypatch, name):
    require_flax()
    shutil.copy(ROOT / "docs/applications.py", ".")
    monkeypatch.delitem(sys.modules, "applications", raising=False)
    kernel = getattr(importlib.import_module("applications"), name)
    tried = kernel(Problem((), "float32", (1,), ("data",)))
    tried.run(*tried.args)
    assert runner.sweep("grid=null", "axes=[data]", "dry_run=true", kernel=kernel).empty


def test_folder_that_cannot_be_written_is_refused():
    Path(".scalesweep").touch()
    with pytest.raises(ValueError, match="cannot be stored"):
        runner.sweep(*QUICK, kernel=from_cell(CELL.format(count=5)))
