"""Runs the command line in a process of its own, since the caller's may have started JAX."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._commands.load import load
from runner._cli import RECEIPT, REFUSED
from runner._errors import Refused
from runner._python.as_imported import require_as_imported
from runner._python.cells import make_importable

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\] (\d+ done, \d+ failed)")
_BAR_WIDTH = 24


def sweep(*overrides: str, kernel: str | Callable[..., Any] | None = None) -> pd.DataFrame:
    """Run a sweep, and return its rows as `analysis.load` does, failed ones included.

    The overrides are the command line's strings. `kernel` is a kernel's name, or a function, which
    may be from a notebook's cell. A refusal raises ValueError. A dry run returns no rows,
    and `preflight=only` those of preflight.csv.
    """
    if not all(isinstance(each, str) for each in overrides):
        raise TypeError('each override is a string, as in sweep("+sweep=strong", "grid=64").')
    if kernel is not None and any(re.match(r"\+*kernel(\._target_)?=", each) for each in overrides):
        raise Refused("the kernel is named twice: leave it out of the overrides.")
    arguments, folders = list(overrides), [str(Path(each).absolute()) for each in sys.path]
    settings = {}
    if isinstance(kernel, str):
        arguments.append(f"kernel={kernel}")
    elif kernel is not None:
        found = make_importable(kernel)
        settings = require_as_imported(kernel, {"PYTHONPATH": os.pathsep.join(folders)})
        arguments += ["kernel=custom", f"kernel._target_={found.target}"]
        if found.folder:
            folders.insert(0, str(found.folder))
    with tempfile.TemporaryDirectory() as scratch:
        receipt = Path(scratch, "out")
        variables = settings | {RECEIPT: str(receipt), "PYTHONPATH": os.pathsep.join(folders)}
        status, last_line = _run([sys.executable, "-m", "runner", *arguments], variables)
        if status == REFUSED:
            raise Refused(last_line.removeprefix("error: "))
        if status and not receipt.exists():
            raise RuntimeError(f"the sweep ended with status {status}: {last_line}")
        out = os.fsdecode(receipt.read_bytes()) if receipt.exists() else ""
    if not out:
        return pd.DataFrame()
    return load(out) if Path(out).is_dir() else pd.read_csv(out)


def _run(command: list[str], variables: dict[str, str]) -> tuple[int, str]:
    """Return the command's exit status and its last line."""
    # A notebook forces colours on its children, which would hide the progress lines.
    plain = {"FORCE_COLOR": "", "TTY_COMPATIBLE": "0", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command,
        env=os.environ | variables | plain | {"PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # An interrupt is passed on below, and must reach it only once.
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        try:
            last_line = _relay(process.stdout)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGTERM)
            _relay(process.stdout)
            raise
    return process.returncode, last_line


def _relay(lines: Iterable[str]) -> str:
    """Print the command's lines, with its progress as a bar. Return the last of them."""
    last_line, has_bar = "", False
    for line in map(str.rstrip, lines):
        if progress := _PROGRESS.match(line):
            ended, total = int(progress[1]), int(progress[2])
            bar = ("█" * (_BAR_WIDTH * ended // total)).ljust(_BAR_WIDTH, "·")
            print(f"\r{bar} {ended}/{total}: {progress[3]}", end="", flush=True)
        else:
            print("\n" + line if has_bar else line, flush=True)
            last_line = line or last_line
        has_bar = bool(progress)
    return last_line
