"""Running the product as a user does."""

import json
import os
import pkgutil
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml

from analysis.records.directory import read_rows
from runner._plan.config import CONF

ROOT = Path(__file__).parents[2]
SUPPORT = Path(__file__).parent
FEW_CALLS = ("timing.samples=3", "timing.warmup=1")
QUICK = ("grid=8", *FEW_CALLS)
RUNNER = sys.executable, "-m", "runner"


def run(*args, status=0, **options):
    done = subprocess.run(
        [*RUNNER, *args],
        capture_output=True,
        text=True,
        timeout=400,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def custom(name):
    return "kernel=custom", f"kernel._target_=mine.{name}"


def step(name):
    return "kernel=custom", f"kernel._target_=steps.{name}"


def misleading(name):
    return "kernel=custom", f"kernel._target_=misleading.{name}"


def require_flax():
    """Flax uses JAX's private names, so a new JAX can break it until its own next release."""
    pytest.importorskip("flax.nnx", exc_type=ImportError)


def rows(out="out"):
    return list(read_rows(Path(out)).values())


def verdicts(out="out"):
    return pd.read_csv(Path(out, "preflight.csv"))


def files_holding(text):
    """Those of the working directory that have the text in them, or in their names."""
    files = (path for path in Path().rglob("*") if path.is_file())
    return [path for path in files if text in str(path) or text.encode() in path.read_bytes()]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result


def ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_refused(done, *words):
    assert done.returncode == 2, done.stdout + done.stderr
    assert len(done.stderr.strip().splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


def by_fault(out="out"):
    return {json.loads(row.options)["fault"]: row for row in rows(out)}


def built_in(name):
    """The function that `kernel=NAME` runs."""
    return pkgutil.resolve_name(
        yaml.safe_load((CONF / "kernel" / f"{name}.yaml").read_text())["_target_"]
    )


def required_program(name):
    """Its path. Without it the test is skipped, but never in CI."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(
        f"{name} is not installed; see .ci/run"
    )
