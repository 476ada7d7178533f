"""Made-up costs and noise, on which `settle` and `tune` are tried where the truth is known."""

import itertools
import math

import numpy as np

SHAPE = 6, 5, 7
SETTINGS = list(itertools.product(*map(range, SHAPE)))

# Each gives errors of a logarithm, of about one unit.
NOISES = {
    "normal": lambda rng, count: rng.normal(size=count),
    "heavy tails": lambda rng, count: rng.standard_t(3, count) / 1.5,
    "slow processes": lambda rng, count: rng.normal(size=count) + 6 * (rng.random(count) < 0.1),
}


def planted_costs(seed):
    """The relative cost of 210 settings, of which the best has 1.

    A number has a best value, a name's values have costs in no order, and a second number's best
    value depends on the first. Each setting also has a few percent of its own.
    """
    rng = np.random.default_rng(seed)
    best_block, best_depth = rng.uniform(0, 5), rng.uniform(1, 5)
    of_layout, slope = rng.permutation([0, 0.08, 0.2, 0.35, 0.6]), rng.choice([-0.5, 0.5])
    logs = {
        (block, layout, depth): 0.12 * abs(block - best_block)
        + of_layout[layout]
        + 0.1 * abs(depth - best_depth - slope * (block - best_block))
        + rng.normal(0, 0.015)
        for block, layout, depth in SETTINGS
    }
    return {setting: math.exp(value - min(logs.values())) for setting, value in logs.items()}
