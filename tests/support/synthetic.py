"""Made-up rows with known times, for the tests of tables and figures."""

import itertools
import math
from pathlib import Path

import numpy as np

import analysis
from analysis.records.schema import COLUMNS
from analysis.records.writing import to_csv

_serial = itertools.count()


def row(time, devices=1, grid=64, pdims=None, **columns):
    px, py = pdims or (devices, 1)
    x, y, z = (grid,) * 3 if isinstance(grid, int) else grid
    defaults = {
        "function": "fft3d",
        "precision": "float32",
        "backend": "cpu",
        "nodes": 1,
        "format": 1,
    }
    defaults |= {
        "job": f"job{next(_serial)}-r0",
        "scaling": "strong",
        "status": "ok",
        "options": "{}",
    }
    times = dict.fromkeys(["min_time", "median_time", "mean_time", "max_time"], time)
    return (
        defaults
        | times
        | {"x": x, "y": y, "z": z, "px": px, "py": py, "devices": px * py}
        | columns
    )


def write(path, rows):
    path.write_text(to_csv(rows, list(COLUMNS)), encoding="utf-8")
    return path


def cluster_study(sizes=6, series=8, repeats=3):
    """Strong scaling on 1 to 256 GPUs, four to a node."""
    random = np.random.default_rng(0)
    kinds = list(itertools.product(["fft3d", "ifft3d"], ["float32", "float64"], ["nccl", "mpi"]))[
        :series
    ]
    for (index, kind), edge, power in itertools.product(
        enumerate(kinds), 128 << np.arange(sizes), range(9)
    ):
        devices, nodes = 2**power, max(1, 2**power // 4)
        work = (edge / 256) ** 3 * (1 + 0.3 * index) / devices
        time = work * (1 + 2 * (1 - 1 / nodes)) + 0.02 * math.log2(2 * devices)
        named = dict(zip(["function", "precision", "backend"], kind, strict=True))
        for py, _ in itertools.product({1, 2 ** (power // 2)}, range(repeats)):
            noisy = "noisy" if edge == 128 and power > 6 else ""
            yield row(
                time * (1 + 0.2 * (py > 1) * (5 - power) / 4) * random.lognormal(0, 0.02),
                grid=int(edge),
                pdims=(devices // py, py),
                **named | {"nodes": nodes, "warnings": noisy, "device_kind": "Test GPU"},
            )


def jhp_line(
    time,
    px=1,
    py=1,
    size=64,
    function="FFT",
    backend="NCCL",
    nodes=1,
    slowest=None,
    memory=(10, 20, 30, 4096),
):
    """A row of jax-hpc-profiler's 19 columns, from nine samples of `time` and one of `slowest`."""
    samples = np.array([slowest or time, *[time] * 9])
    times = [900.5, samples.min(), samples.max(), samples.mean(), samples.std(), samples[-1]]
    cells = [
        function,
        "float32",
        size,
        size,
        size,
        px,
        py,
        backend,
        nodes,
        *(f"{ms:.4f}" for ms in times),
        *memory,
    ]
    return ",".join(map(str, cells)) + "\n"


def save(path, *lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def load(rows, name="runs.csv"):
    return analysis.load(write(Path(name), rows))
