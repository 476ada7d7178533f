"""Looking at the test cluster, and at a sweep on it."""

import json
import subprocess
from pathlib import Path

from commands import QUICK, by_fault, custom, until

GATED = *custom("faulty"), *QUICK, "backend=cpu"


def queue(states="pending,running,completing"):
    listing = subprocess.run(
        ["squeue", "-h", "-r", "-t", states, "-o", "%i"], capture_output=True, text=True, check=True
    )
    return listing.stdout.split()


def submissions():
    return [
        json.loads(path.read_text())["id"]
        for path in sorted(Path("out/slurm").glob("*/submitted.json"))
    ]


def at_gate(count=1):
    until(lambda: len(list(Path().glob("waiting-*"))) >= count)


def statuses():
    return {fault: row.status for fault, row in by_fault().items()}
