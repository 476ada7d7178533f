"""How loading grows with the number of rows and of job folders."""

import time
import tracemalloc
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from measuring import Result
from synthetic import jhp_line, row, save, write

import analysis
from analysis.records.directory import write_row
from analysis.records.schema import Row


def seconds(function, *args, **options):
    start = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - start


def peak(path):
    tracemalloc.start()
    analysis.load(path)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def results():
    times = np.random.default_rng(0).lognormal(2, 1, 100_000).round(6).tolist()
    rows = [
        row(time, 1 + n % 64, options='{"steps": 1, "tf32": false}') for n, time in enumerate(times)
    ]
    files = {
        "our format": (write(Path("ours.csv"), rows), 0),
        "jax-hpc-profiler's": (
            save("jhp.csv", *(jhp_line(time, 1 + n % 64) for n, time in enumerate(times))),
            None,
        ),
    }
    for name, (path, header) in files.items():
        pairs = [
            (seconds(analysis.load, path), seconds(pd.read_csv, path, header=header))
            for _ in range(7)
        ]
        detail = "{:.2f} s against {:.2f} s".format(*map(median, zip(*pairs, strict=True)))
        ratio = median(ours / plain for ours, plain in pairs)
        yield Result(
            f"Loading 100,000 rows in {name}, over `pandas.read_csv`", ratio, high=6, detail=detail
        )

    quarter = write(Path("quarter.csv"), rows[:25_000])
    growth = median(
        seconds(analysis.load, "ours.csv") / seconds(analysis.load, quarter) for _ in range(5)
    )
    yield Result("Time for four times the rows", growth, high=5)
    yield Result("Memory for four times the rows", peak("ours.csv") / peak(quarter), high=5)

    for each in rows[:10_000]:
        folder = Path("sweep/jobs", each["job"])
        folder.mkdir(parents=True)
        write_row(folder, Row(**each))
    yield Result(
        "Loading 10,000 job folders, in s",
        median(seconds(analysis.load, "sweep") for _ in range(5)),
        high=10,
    )
