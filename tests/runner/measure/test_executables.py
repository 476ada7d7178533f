"""The repeats that a sweep adds load an earlier repeat's executable."""

from pathlib import Path

import pytest
from commands import QUICK, custom, run

import analysis

COMPILE_COLUMNS = ["jit_time", "trace_time", "lower_time", "compile_time"]


@pytest.mark.parametrize(("backend", "devices"), [("cpu", 1), ("gloo", 2)])
def test_added_repeats_load_the_executable_and_have_no_compile_times(workdir, backend, devices):
    args = *custom("compiling"), *QUICK, f"backend={backend}", f"devices={devices}", "out=out"
    run(*args, "repeats=2", "settle=50%", "max_jobs=4")
    runs = analysis.load("out").set_index("repeat").sort_index()
    assert set(runs["status"]) == {"ok"} and len(runs) >= 3
    assert runs.loc[:1, COMPILE_COLUMNS].notna().all(axis=None)
    assert runs.loc[2:, COMPILE_COLUMNS].isna().all(axis=None)
    assert runs["argument_size"].nunique(dropna=False) == 1
    assert set(Path("hits").read_text().split()) == {str(rank) for rank in range(devices)}
    assert not list(Path("out").glob(".scalesweep-executables"))
