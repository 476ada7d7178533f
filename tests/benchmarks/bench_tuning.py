"""How close `tune` gets to the best of many settings, beside a random search.

The searches run on real jobs, and then on simulated ones, which show what the host's noise costs.
"""

import random
import re
import statistics

import numpy as np
from landscapes import SETTINGS, SHAPE, planted_costs
from measuring import BRIEF, Result, python, sweep
from references import rounds_of
from searching import simulated_search

TRIALS, SIMULATED_TRIALS, JOBS = 10, 60, len(SETTINGS) // 3
SMALL = *BRIEF, "grid=64x32x32"


def results():
    yield from on_real_jobs()
    for noise in (0.04, 0.15, 0.25):
        yield on_simulated_jobs(noise)


def on_real_jobs():
    ours, blind, noises = [], [], []
    for seed in range(TRIALS):
        ours.append(excess(tuned(seed), seed))
        times = sampled(seed)
        blind.append(excess(min(times, key=times.get), seed))
        noises.append(np.std([np.log(ms / rounds_of(each, seed)) for each, ms in times.items()]))
    for name, excesses, least in (("`tune`", ours, 9), ("A random search", blind, 0)):
        yield Result(
            f"{name}, {JOBS} jobs among {len(SETTINGS)} settings: of {TRIALS}, those within 5%",
            sum(each <= 0.05 for each in excesses),
            least,
            detail=f"median {statistics.median(excesses):.0%} over, worst {max(excesses):.0%}",
        )
    yield Result(
        "The spread of the random search's times around their planted costs",
        statistics.median(noises),
        detail=f"{min(noises):.2f} to {max(noises):.2f}",
    )


def on_simulated_jobs(noise):
    ours = blind = 0
    for seed in range(SIMULATED_TRIALS):
        costs = planted_costs(seed)
        ours += costs[simulated_search(costs, "normal", noise, seed).run(JOBS).winner] <= 1.05
        rng = np.random.default_rng(seed)
        times = {each: costs[each] * rng.lognormal(0, noise) for each in random_settings(seed)}
        blind += costs[min(times, key=times.get)] <= 1.05
    return Result(
        f"`tune` under simulated noise of {noise:.0%}: of {SIMULATED_TRIALS}, those within 5%",
        ours,
        detail=f"a random search: {blind}",
    )


def excess(setting, seed):
    return rounds_of(setting, seed) / min(rounds_of(each, seed) for each in SETTINGS) - 1


def tuned(seed):
    blocks, _, depths = (",".join(map(str, range(count))) for count in SHAPE)
    swept = f"+kernel.block={blocks}", "+kernel.layout=a,b,c,d,e", f"+kernel.depth={depths}"
    args = *SMALL, "kernel._target_=references.landscape", f"+kernel.seed={seed}", *swept
    said, _ = python("-m", "runner", *args, "tune=true", f"max_jobs={JOBS}", f"out=tuned-{seed}")
    winner = dict(re.findall(r"\+kernel\.(\w+)=(\w+)", said.splitlines()[-1]))
    return int(winner["block"]), "abcde".index(winner["layout"]), int(winner["depth"])


def random_settings(seed):
    return random.Random(seed).sample(SETTINGS, JOBS)


def sampled(seed):
    """The times of as many random settings as `tune` has jobs, from one run of each."""
    numbers = ",".join(str(SETTINGS.index(each)) for each in random_settings(seed))
    args = *SMALL, "kernel._target_=references.numbered_landscape", f"+kernel.seed={seed}"
    runs = sweep(f"sampled-{seed}", *args, f"+kernel.number={numbers}", repeats=1)
    times = runs.set_index("kernel.number")["median_time"]
    return {SETTINGS[int(number)]: ms for number, ms in times.items()}
