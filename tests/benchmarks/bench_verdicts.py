"""How often `compare` is wrong about real runs."""

import warnings

import numpy as np
from measuring import Result, sweep
from scipy import stats

import analysis

BRIEF = "kernel=custom", "timing.samples=10", "timing.warmup=2"


def grids(count):
    return "grid=" + ",".join(f"{100 + n}x32x32" for n in range(count))


def results():
    warnings.simplefilter("ignore")
    yield from identical()
    yield from planted()


def identical():
    # Two sweeps, one after the other, as a user would run them before and after a change.
    sides = [
        sweep(name, *BRIEF, "kernel._target_=references.sines", grids(100), repeats=3) for name in ("before", "after")
    ]
    verdicts = analysis.compare(*sides)["verdict"]
    detail = f"of {len(verdicts)}; {(verdicts == 'unclear').sum()} unclear"
    yield Result(
        "Identical points called faster or slower, in %",
        100 * verdicts.isin(["faster", "slower"]).mean(),
        high=5,
        detail=detail,
    )


def planted():
    runs = sweep("planted", *BRIEF, "kernel._target_=references.planted", "+kernel.rounds=40,60", grids(10), repeats=10)
    found = analysis.compare(runs, by="kernel.rounds")
    detail = f"median ratio {found['ratio'].median():.2f}"
    yield Result(
        "Planted slowdowns of 50% found with 10 repeats, of 10", (found["verdict"] == "slower").sum(), 9, detail=detail
    )

    spread = np.log(runs["median_time"]).groupby([runs["x"], runs["kernel.rounds"]]).std().median()
    effect = np.expm1((stats.t.ppf(0.975, 18) + stats.t.ppf(0.9, 18)) * spread * np.sqrt(2 / 10))
    detail = f"repeats vary by {spread:.0%}"
    yield Result("Smallest effect found 9 times in 10, one point, 10 repeats, in %", 100 * effect, detail=detail)
