"""Whether the trace accounts for a timed call, and puts planted work where it belongs."""

import shutil
from pathlib import Path

from measuring import Result, sweep

TRACED = "devices=2", "backend=cpu,gloo", "profile=true"


def results():
    runs = sweep("traced", "kernel=fft3d", "grid=128", *TRACED)
    # `other_time` is whatever these two leave, so a sum with it would always come out right.
    shares = (runs["compute_time"] + runs["comm_time"]) / runs["median_time"]
    measure = "Traced compute and collectives over the untraced median, `fft3d` at 128³"
    yield from by_backend(measure, shares, runs)

    shutil.copy(Path(__file__).parent.parent / "support/user_kernels.py", "mine.py")
    late = "kernel=custom", "kernel._target_=mine.uneven", "+kernel.late=0.1", "grid=8"
    runs = sweep("late", *late, "timing.samples=3", *TRACED)
    # One device waits for those 100 ms, and the late one's lost time counts as waiting too.
    yield from by_backend("`wait_time` over a planted wait", runs["wait_time"] / 100, runs)
    yield from planted_phases()


def planted_phases():
    shutil.copy(Path(__file__).parent.parent / "support/step_kernels.py", "steps.py")
    kernel = "kernel=custom", "kernel._target_=steps.planted", "+kernel.by=scope,jit", "grid=null"
    runs = sweep("phases", *kernel, "devices=1,2", "backend=gloo", "profile=true")
    times = runs.filter(like="phase.")
    shares = times.div(times.sum(axis=1), axis=0).groupby([runs["kernel.by"], runs["devices"]])
    truth = {"phase.light": 1 / 7, "phase.middle": 2 / 7, "phase.heavy": 4 / 7}
    for (by, devices), share in shares.median().iterrows():
        error = 100 * max(abs(share[name] - right) for name, right in truth.items())
        detail = ", ".join(f"{share[name]:.0%}" for name in (*truth, "phase.other"))
        measure = f"Worst error of a planted phase's share, in points: by {by}, on {devices}"
        yield Result(measure, error, high=5, detail=detail)
        # A device that ends early is idle, which is time in no phase.
        busy = share[list(truth)] / share[list(truth)].sum()
        error = 100 * max(abs(busy[name] - right) for name, right in truth.items())
        yield Result(f"{measure}, among the three alone", error, high=5)


def by_backend(measure, ratios, runs):
    for backend, each in ratios.groupby(runs["backend"]):
        detail = f"single jobs: {each.min():.2f} to {each.max():.2f}"
        yield Result(f"{measure}, on `{backend}`", each.median(skipna=False), 0.85, 1.15, detail)
