"""What this machine has, found without starting a JAX backend in this process."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import math
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def cores() -> list[int]:
    """One CPU of each physical core that this process may use. Two threads of a core are not two cores."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))
    return sorted({core_of(cpu): cpu for cpu in sorted(os.sched_getaffinity(0), reverse=True)}.values())


def core_of(cpu: int) -> str:
    return _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").strip() or str(cpu)


def last_caches(cpus: Iterable[int]) -> dict[str, int]:
    """The size of each last-level cache that these CPUs use, by the CPUs that share it."""
    caches = {}
    for cpu in cpus:
        levels = sorted(Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*"))
        if levels and (size := re.match(r"(\d+)K", _read(f"{levels[-1]}/size"))):
            caches[_read(f"{levels[-1]}/shared_cpu_list").strip()] = 1024 * int(size[1])
    return caches


def cpu_quota() -> float:
    """How many cores' time a container is allowed, which may be fewer than it sees."""
    match = re.match(r"(\d+) (\d+)", _read("/sys/fs/cgroup/cpu.max"))
    return max(1, int(match[1]) // int(match[2])) if match else math.inf


@functools.cache
def cpu_model() -> str:
    match = re.search(r"^model name\s*: (.+)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return match[1].strip() if match else platform.processor() or platform.machine()


def others_cpu_seconds() -> float:
    """A clock of the time that other processes spend on this one's CPUs. It stands still where that is unknown."""
    ticks = re.findall(r"^cpu(\d+) (\d+) (\d+) (\d+)", _read("/proc/stat"), re.MULTILINE)
    if not ticks:
        return 0.0
    own = os.sched_getaffinity(0)
    busy = sum(int(count) for cpu, *counts in ticks if int(cpu) in own for count in counts)
    return busy / os.sysconf("SC_CLK_TCK") - time.process_time()


def oom_kills() -> int:
    """How many processes the operating system has killed for lack of memory."""
    match = re.search(r"^oom_kill (\d+)", _read("/proc/vmstat"), re.MULTILINE)
    return int(match[1]) if match else 0


@functools.cache
def gpus() -> list[str]:
    """The kind of each GPU that JAX can use."""
    has_plugin = importlib.metadata.entry_points(group="jax_plugins") or importlib.util.find_spec("jax_plugins")
    if not has_plugin or os.environ.get("JAX_PLATFORMS") == "cpu":
        return []
    probe = "import jax, json; print(json.dumps([d.device_kind for d in jax.devices() if d.platform == 'gpu']))"
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    answer = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, env=environment)
    return json.loads(answer.stdout.splitlines()[-1]) if answer.returncode == 0 else []


@functools.cache
def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"python_version": platform.python_version()}
    for package in ("jax", "jaxlib", "scalesweep"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[f"{package}_version"] = importlib.metadata.version(package)
    return found


@functools.cache
def git_commit() -> str | None:
    """The commit of the working directory's repository, with `-dirty` if it has changes."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
