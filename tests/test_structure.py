"""The rules of the structure that `make lint` cannot see."""

import subprocess
import sys
import typing
from pathlib import Path

import pytest

from analysis.records import schema
from kernels import _catalogue

ROOT = Path(__file__).parent.parent


def test_records_need_only_the_standard_library():
    names = [path.stem for path in (ROOT / "analysis/records").glob("[a-z]*.py")]
    code = f"""
import sys, types
sys.modules["analysis"] = package = types.ModuleType("analysis")
package.__path__ = [{str(ROOT / "analysis")!r}]
from analysis.records import {", ".join(names)}
"""
    # With -S, Python finds no installed package.
    subprocess.run([sys.executable, "-I", "-S", "-c", code], check=True)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from runner import Timer", ["hydra", "pandas", "matplotlib"]),
        ("import runner._command.cli", ["jax", "pandas", "matplotlib"]),
    ],
)
def test_entry_points_load_only_what_they_need(statement, unwanted):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(unwanted) & set(loaded)


def test_plan_of_built_in_kernels_does_not_wait_for_jax(tmp_path):
    code = """
import sys
from runner._command.cli import main
sys.argv[1:] = ["+sweep=roofline", "backend=cpu", "dry_run=true"]
try:
    main()
finally:
    print("JAX was", "imported" if "jax" in sys.modules else "left alone")
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert "fft3d" in said and "JAX was left alone" in said


def test_kernels_and_the_schema_know_the_same_kinds():
    assert list(typing.get_args(_catalogue.Kind)) == list(schema.Kind)


def test_row_refuses_a_column_that_is_not_declared():
    with pytest.raises(TypeError, match="medain_time"):
        schema.Row(medain_time=1.0)
