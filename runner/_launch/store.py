"""The launcher's side of a sweep directory: choosing it, locking it, and deciding what is left to run."""

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from pathlib import Path

import yaml

from analysis._directory import JOBS, PAGE, PLOTS, RESULTS, ROW, read_rows, write_row
from analysis._rows import Row
from runner import _machine
from runner._errors import Refused
from runner._job import Job

_LOCK = ".lock"


def dated_directory(create: bool) -> Path:
    stem = f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S}"
    for suffix in itertools.chain([""], (f"-{n}" for n in itertools.count(2))):
        path = Path(stem + suffix)
        with writing(path), contextlib.suppress(FileExistsError):
            if create:
                path.mkdir(parents=True)
            break
    return path


@contextlib.contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(f"cannot write to {out} ({error.strerror}): give another out.") from None


@contextlib.contextmanager
def locked(out: Path, launcher: str) -> Iterator[None]:
    """One launcher at a time. The system releases the lock however the launcher ends."""
    for name in () if (out / JOBS).is_dir() else (RESULTS, PAGE, PLOTS):
        if (out / name).is_file() or any((out / name).glob("*")):
            raise Refused(f"{out} is no sweep directory, and its {name} would be overwritten: give another out.")
    with writing(out):
        (out / JOBS).mkdir(parents=True, exist_ok=True)
        file = (out / _LOCK).open("a+")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            owner = lock_owner(out)
            who = f" (process {owner['pid']} on {owner['host']})" if owner else ""
            raise Refused(f"another launcher is using {out}{who}: wait for it, or give another out.") from None
        except OSError:
            # Some parallel file systems are mounted without locks.
            print(f"warning: {out} cannot be locked, so take care to run one launcher on it.", file=sys.stderr)
        with writing(out):
            file.truncate(0)
            json.dump({"pid": os.getpid(), "host": socket.gethostname(), "launcher": launcher}, file)
            file.flush()
        yield


def lock_owner(out: Path) -> dict | None:
    """The launcher that holds the lock now."""
    with contextlib.suppress(OSError, ValueError), (out / _LOCK).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return json.load(file)
    return None


def interrupt_owner(out: Path) -> None:
    """Stop the launcher that is working on this directory, if there is one."""
    owner = lock_owner(out)
    if owner and owner["host"] == socket.gethostname():
        os.kill(owner["pid"], signal.SIGTERM)
        deadline = time.monotonic() + 30
        while lock_owner(out) and time.monotonic() < deadline:
            time.sleep(0.1)
    elif owner and owner["launcher"] == "local":
        raise Refused(f"{out} is being run by process {owner['pid']} on {owner['host']}: cancel it from there.")


def folder_of(out: Path, job: Job) -> Path:
    return out / JOBS / job.name


def unfinished(out: Path, jobs: list[Job], rerun: bool, hardware: Callable[[Row], Row]) -> list[Job]:
    """The jobs that have no result to keep. `hardware` gives what a stored row would record here and now."""
    if rerun:
        return jobs
    rows = read_rows(out)
    planned = {job.name for job in jobs}
    code = {(job.function, job.target): job.code for job in jobs}
    # Rows outside the plan matter when new points are about to be put beside them.
    grows = not planned <= rows.keys()
    for name, row in rows.items():
        if row["status"] == "ok" and (grows or name in planned):
            now = {key: value for key, value in _machine.versions().items() if key.startswith("jax")}
            now["code"] = code.get((row["function"], row["target"]), row["code"])
            _require_same(out, row, now | hardware(row))
    return [job for job in jobs if not _is_final(rows.get(job.name), job)]


def _is_final(row: Row | None, job: Job) -> bool:
    if row is None:
        return False
    # Only a skip that the kernel itself raised has a date. The plan's own are decided anew each time.
    skipped_by_kernel = row["status"] == "skipped" and row["date"] and row["code"] == job.code
    return row["status"] == "ok" or bool(skipped_by_kernel)


def _require_same(out: Path, row: Row, now: Row) -> None:
    what = {"code": f"kernel source for {row['function']}", "jax_version": "JAX version", "jaxlib_version": "jaxlib"}
    for column, value in now.items():
        if row[column] != value:
            raise Refused(
                f"{out} holds results from other {what.get(column, 'hardware')} ({row[column]}, now {value}): "
                "add rerun=true to measure them again, or give another out."
            )


def reset(out: Path, jobs: Collection[Job]) -> None:
    """Give each job a fresh folder with a row that says `pending`, or `skipped`."""
    with writing(out):
        for job in jobs:
            folder = folder_of(out, job)
            folder.mkdir(exist_ok=True)
            write_row(folder, job.row(status="skipped" if job.skip else "pending", reason=job.skip))
            for path in folder.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                elif path.name != ROW:
                    path.unlink()
            config = yaml.safe_dump(job.config(), sort_keys=False, default_flow_style=None, allow_unicode=True)
            (folder / "config.yaml").write_text(config, encoding="utf-8")
