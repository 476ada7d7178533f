"""Whether a watched script reads as it does by its own clock, and a planted stall is found."""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import Result, sweep

from runner._job import CPU
from runner._variables import xla_flags_for

ROUNDS, STALL = 5, 20
CASES = {
    "no loading": ("--wait", "no"),
    "loading between the steps": ("--wait", "yes", "--load", STALL),
    "loading that the device hides": ("--wait", "no", "--load", 8),
    "overlapped loading that is slower than the device": ("--wait", "no", "--load", 25),
    "a thread that loads ahead": ("--wait", "yes", "--load", 25, "--loader", "thread"),
    "loading in bursts of four": ("--wait", "yes", "--load", STALL, "--loader", "bursts"),
    "steps of under a millisecond": ("--wait", "no", "--work", 192),
}


def results():
    shutil.copy(Path(__file__).parent.parent / "support/scripts/planted.py", ".")
    for devices in (1, 2):
        for number, (case, words) in enumerate(CASES.items()):
            script = ["planted.py", "--work", "640", *map(str, words)]
            ratios, stalls = [], []
            for turn in range(ROUNDS):
                out = f"{devices}-{number}-{turn}"
                job = sweep(out, "backend=cpu", f"devices={devices}", as_key(script), repeats=1)
                # The script then times a whole number of bursts.
                steps = int(3000 / job["median_time"].item()) // 8 * 8 + 1
                ratios.append(job["median_time"].item() / own_time(script, devices, steps))
                stalls.append(job["host_time"].item() / STALL)
            yield judged(f"A step over the script's own time, on {devices}: {case}", ratios, 0.05)
            if STALL in words:
                yield judged(f"`host_time` over a planted stall, on {devices}: {case}", stalls, 0.1)


def as_key(script):
    return f"script={' '.join(script)}"


def own_time(script, devices, steps):
    """The script by itself, with a job's cores, threads, flags and allocator."""
    variables = {
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XLA_FLAGS": xla_flags_for(CPU, {}),
        "PJRT_NPROC": str(3 * devices if devices > 1 else 1),
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
        "MALLOC_ARENA_MAX": "1",
    }
    cores = sorted(os.sched_getaffinity(0))[:devices]
    subprocess.run(
        [sys.executable, *script, "--steps", str(steps), "--report", "own.txt"],
        env=os.environ | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        check=True,
    )
    return float(Path("own.txt").read_text())


def judged(measure, ratios, tolerance):
    detail = f"single jobs: {min(ratios):.2f} to {max(ratios):.2f}"
    return Result(measure, statistics.median(ratios), 1 - tolerance, 1 + tolerance, detail)
