"""The jaxDecomp library's 3-D FFT, to stand beside ours. It needs the `jaxdecomp` extra."""

from jax.sharding import PartitionSpec as P

from kernels._builtin.declared import declared
from kernels._builtin.fft import checked_transform
from kernels._problem import Problem
from kernels._workload import Workload


@declared
def jaxdecomp(problem: Problem) -> Workload:
    from jaxdecomp import pfft3d

    # The library leaves the spectrum as (y, z, x). The check moves it to this sharding, whichever
    # it has.
    return checked_transform(problem, pfft3d, (1, 2, 0), P("x", "y"), inverse=False)
