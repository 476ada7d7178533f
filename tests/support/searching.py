"""`tune`'s search on simulated jobs."""

import numpy as np
from landscapes import NOISES, SHAPE

from runner._study.tune.sampling import Space
from runner._study.tune.search import Search


def simulated_search(costs, noise, size, seed):
    """A job takes its setting's cost, with an error of this size from one of the `NOISES`."""
    rng = np.random.default_rng(seed)

    def measure(trials):
        errors = size * NOISES[noise](rng, len(trials))
        return list(np.log([costs[setting] for setting, _ in trials]) + errors)

    places = [np.linspace(0, 1, SHAPE[0]), None, np.linspace(0, 1, SHAPE[2])]
    space = Space([tuple(tuple(range(count)) for count in SHAPE)], places, lambda setting: True)
    return Search(space, measure, 5, None, seed)
