"""Whether the measured roofs are the machine's, and how near the kernels come to them."""

import ctypes
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from measuring import Result, python

import analysis
from analysis._hardware.exhibits import roofline_exhibit
from analysis._hardware.roofline import roofline

STEPS = 1, 2, 9


def results():
    seconds = {
        name: python("-m", "runner", f"+sweep={name}", f"out={name}")[1]
        for name in ("roofline", "collectives")
    }
    for name, value in seconds.items():
        yield Result(f"`+sweep={name}`, in s", value, high=120)
    table = roofline_exhibit(roofline(analysis.load("roofline"))).to_frame()
    roofs = table.groupby("devices")[["peak_gbps", "peak_gflops"]].max().to_numpy()
    detail = "; ".join(
        f"{gbps:.0f} GB/s and {gflops:.0f} GFLOP/s on {n + 1}"
        for n, (gbps, gflops) in enumerate(roofs)
    )
    yield Result(
        "Highest point of that sweep, over its roof",
        table["roof_fraction"].max(),
        high=1.1,
        detail=detail,
    )
    for kernel, least in (("triad", {"low": 0.9}), ("stencil", {}), ("transpose", {})):
        for point in table[table["function"] == kernel].to_dict("records"):
            yield Result(
                f"`{kernel}` on {point['devices']}, share of the bandwidth roof",
                point["bandwidth_fraction"],
                **least,
            )

    subprocess.run(
        [
            "cc",
            "-O3",
            "-march=native",
            "-shared",
            "-fPIC",
            Path(__file__).with_name("triad.c"),
            "-o",
            "triad.so",
        ],
        check=True,
    )
    runs = [json.loads(python(__file__)[0]) for _ in range(5)]
    for name, ours, theirs, unit, least in (
        *(
            (f"`stencil` with steps={steps} over `2 * u`", f"steps {steps}", "scale", "GB/s", 0.8)
            for steps in STEPS
        ),
        ("`2 * u` over the roof", "scale", "stream", "GB/s", -math.inf),
        ("Bandwidth roof over a C triad on the same buffers", "stream", "c", "GB/s", 0.9),
        ("Flop roof over NumPy's best matmul", "peak", "numpy", "GFLOP/s", 0.85),
        ("`matmul` at 1024 over NumPy's", "matmul 1024", "numpy 1024", "GFLOP/s", 0.9),
    ):
        rates = [median(run[name] for run in runs) for name in (ours, theirs)]
        detail = f"{rates[0]:.1f} against {rates[1]:.1f} {unit}"
        yield Result(
            f"{name}, one core",
            median(run[ours] / run[theirs] for run in runs),
            least,
            detail=detail,
        )


def one_core():
    """Prints each contender's median rate, from alternating calls."""
    import jax
    import numpy as np
    from commands import built_in

    from kernels import Problem
    from runner._process import heap

    heap.keep_freed_memory()
    contenders = {}

    def ours(name, shape, **options):
        workload = built_in(name)(Problem(shape, "float32"), **options)
        run = jax.jit(workload.run)
        return workload, lambda: run(*workload.args).block_until_ready()

    # The donated buffer is handed on from call to call, so C and XLA work on the very same memory.
    stream = built_in("triad")(Problem((512, 256, 256), "float32"))
    held = list(stream.args)
    library = ctypes.CDLL(str(Path("triad.so").resolve()))

    def in_xla():
        held[0] = stream.run(*held).block_until_ready()

    def in_c():
        b, c = (ctypes.c_void_p(array.unsafe_buffer_pointer()) for array in held)
        library.triad(b, b, c, ctypes.c_size_t(held[0].size))

    contenders |= {"stream": (stream.bytes, in_xla), "c": (stream.bytes, in_c)}
    for steps in STEPS:
        workload, call = ours("stencil", (256,) * 3, steps=steps)
        contenders[f"steps {steps}"] = workload.bytes, call
    # No kernel that writes a second array can be faster than this.
    scale, [grid] = jax.jit(lambda u: 2 * u), workload.args
    contenders["scale"] = 2 * grid.nbytes, lambda: scale(grid).block_until_ready()
    workload, call = ours("fma", (128,) * 3, flops_per_element=1024)
    contenders["fma"] = workload.flops, call
    for size in (1024, 1536):
        workload, call = ours("matmul", (size,) * 3)
        a, b = map(np.asarray, workload.args)
        contenders |= {
            f"matmul {size}": (workload.flops, call),
            f"numpy {size}": (workload.flops, lambda a=a, b=b: a @ b),
        }

    rates = {name: [] for name in contenders}
    for _ in range(12):
        for name, (count, call) in contenders.items():
            # Otherwise NumPy would find in the cache the matrices that our kernel has just had to
            # fetch.
            call()
            start = time.perf_counter()
            call()
            rates[name].append(count / (time.perf_counter() - start) / 1e9)
    best = {name: median(values[3:]) for name, values in rates.items()}
    best["peak"] = max(best["fma"], best["matmul 1024"], best["matmul 1536"])
    print(json.dumps(best | {"numpy": max(best["numpy 1024"], best["numpy 1536"])}))


if __name__ == "__main__":
    # NumPy's BLAS counts the cores when it is imported, so this process starts again once it is
    # confined.
    if len(os.sched_getaffinity(0)) > 1:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.execv(sys.executable, [sys.executable, __file__])
    one_core()
