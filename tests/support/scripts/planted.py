"""A loop with planted faults, and with loaders whose times are known."""

import argparse
import queue
import sys
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--work", type=int, default=8, help="the side of a matrix")
parser.add_argument("--load", type=float, default=0, help="milliseconds for a batch")
parser.add_argument("--loader", default="inline", choices=["inline", "busy", "thread", "bursts"])
parser.add_argument("--wait", default="no", help="whether each step's result is awaited")
parser.add_argument("--steps", type=int, default=1_000_000)
parser.add_argument("--fault", default="")
parser.add_argument("--report", help="a file for the loop's own milliseconds a step")
args = parser.parse_args()

devices = jax.devices()[:1] if args.fault == "one_device" else jax.devices()
mesh = jax.sharding.Mesh(np.array(devices), ("data",))
sharding = jax.NamedSharding(mesh, jax.P("data"))
if args.fault == "one_device":
    sharding = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])


@jax.jit
def update(state, batch):
    with jax.named_scope("mix"):
        mixed = jnp.tanh(state @ state.T @ state + batch)
    return state * 100 if args.fault == "overflows" else mixed


def load(number):
    seconds = args.load / 1e3
    if args.loader == "busy":
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
    elif args.loader == "bursts":
        time.sleep(0 if number % 4 else 4 * seconds)
    elif seconds:
        time.sleep(seconds)
    return np.float32(1)


def batches():
    if args.loader != "thread":
        yield from map(load, range(args.steps))
        return
    ready = queue.Queue(maxsize=4)
    threading.Thread(
        target=lambda: [ready.put(load(n)) for n in range(args.steps)], daemon=True
    ).start()
    yield from (ready.get() for _ in range(args.steps))


if args.fault == "raises":
    raise FileNotFoundError("no data set")
if args.fault == "exits":
    sys.exit(3)
if args.fault == "no_jax":
    sys.exit()
state = jax.make_array_from_callback(
    (args.work, args.work), sharding, lambda index: np.ones((args.work, args.work), "f4")[index]
)
# The clock is read twice at the same place in the loop, so it spans as many loads as steps.
first, last, moments = args.steps // 2, args.steps - 1, []
try:
    for number, batch in enumerate(batches()):
        if number in (first, last):
            state.block_until_ready()
            moments.append(time.perf_counter())
        state = update(state, batch)
        if args.wait == "yes":
            state.block_until_ready()
    state.block_until_ready()
    if args.report:
        start, end = moments
        Path(args.report).write_text(str((end - start) / (last - first) * 1e3))
finally:
    Path("checkpoint").touch()
