"""Made-up clusters whose times follow known laws, most of which are not the model's own."""

import math

import numpy as np
from synthetic import load, row

import analysis

COUNTS = (2, 4, 8, 16, 32)


def _network(volume, devices):
    return volume / devices * (1 - 1 / max(1, devices // 4))


# Each gives the milliseconds of V grid points on p devices, beyond a latency that all share.
LAWS = {
    "linear": lambda v, p: 2e-6 * v / p + 1e-6 * _network(v, p),
    "fft": lambda v, p: 1e-7 * v * math.log2(v) / p + 2e-6 * _network(v, p),
    "halo": lambda v, p: 2e-6 * v / p + 1e-4 * (v / p) ** (2 / 3),
    "iterative": lambda v, p: 2e-8 * v ** (4 / 3) / p,
    "all pairs": lambda v, p: 1e-11 * v**2 / p + 1e-7 * v,
}


def true_time(law, volume, devices):
    return 0.3 + 0.05 * math.log2(devices) + LAWS[law](volume, devices)


def measure(law, edges, random, noise=0.03):
    """Rows with noise, and with each device count's own luck with the network."""
    luck = {devices: random.lognormal(0, noise) for devices in COUNTS}
    return [
        row(
            true_time(law, edge**3, devices) * luck[devices] * random.lognormal(0, noise),
            devices,
            edge,
            nodes=max(1, devices // 4),
        )
        for edge in edges
        for devices in COUNTS
    ]


def trials(law, edges, target, count, noise=0.03):
    """Predict `target` on 64 devices in so many seeded worlds. A refused one is left out."""
    random = np.random.default_rng(0)
    worlds = [
        each | {"function": f"world{n}"}
        for n in range(count)
        for each in measure(law, edges, random, noise)
    ]
    found = analysis.predict(load(worlds), 64, grid=target)
    truth = true_time(law, target**3, 64) * random.lognormal(0, noise * math.sqrt(2), len(found))
    return found.assign(covered=(found["time_low"] < truth) & (truth < found["time_high"]))
