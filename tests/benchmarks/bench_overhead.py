"""What the harness itself costs: for each job, and inside the clock."""

from pathlib import Path
from statistics import median

from measuring import PROCESSES, Result, python, sweep

# The script that a shell loop would run once for each job.
PEER_SCRIPT = """
import jax, jax.numpy as jnp
from jax_hpc_profiler import Timer
timer, fft = Timer(), jax.jit(jnp.fft.fftn)
u = jax.random.normal(jax.random.key(0), (32, 32, 32), jnp.complex64)
timer.chrono_jit(fft, u)
for _ in range(10):
    timer.chrono_fun(fft, u)
timer.report("peer.csv", function="fft", x=32)
"""


def results():
    Path("peer.py").write_text(PEER_SCRIPT)
    ours, peers = [], []
    for trial in range(5):
        few, many = (
            python("-m", "runner", "grid=32", f"repeats={n}", f"out=cost-{trial}-{n}")[1]
            for n in (1, 21)
        )
        ours.append((many - few) / 20)
        peers.append(median(python("peer.py")[1] for _ in range(3)))
    detail = f"{median(ours):.2f} s against {median(peers):.2f} s"
    yield Result(
        "One more 32³ FFT job, over a jax-hpc-profiler script",
        median(ours) / median(peers),
        high=1 / 15,
        detail=detail,
    )

    pairs = [tuple(map(float, python(__file__)[0].split())) for _ in range(PROCESSES)]
    detail = "{:.1f} µs against {:.1f} µs".format(*map(median, zip(*pairs, strict=True)))
    yield Result(
        "Timed region over a bare call and block",
        median(a / b for a, b in pairs),
        high=1.1,
        detail=detail,
    )

    runs = sweep("known", "kernel=custom", "kernel._target_=references.known_duration", "grid=2")
    yield Result("A kernel of 100 ms reads, in ms", runs["median_time"].median(), 98, 102)


def trivial_call():
    """Prints the timing core's median and a bare loop's, in µs, from alternating rounds."""
    from time import perf_counter_ns

    import jax
    import jax.numpy as jnp

    from analysis.records.identity import Timing
    from kernels import Workload
    from runner._measure import timing
    from runner._measure.calls import Calls
    from runner._process.ranks import Ranks

    function, u = jax.jit(lambda u: u + 1), jnp.ones(8)
    calls, wait = Calls.prepare(Workload(function, args=(u,))), timing.waiter(function(u))
    ours, bare = [], []
    for _ in range(100):
        ours += list(
            timing.sample(calls.call, calls.inputs.fresh, wait, Ranks(), Timing(200, 0))[0] * 1e3
        )
        for _ in range(200):
            start = perf_counter_ns()
            function(u).block_until_ready()
            bare.append((perf_counter_ns() - start) / 1e3)
    print(median(ours), median(bare))


if __name__ == "__main__":
    trivial_call()
