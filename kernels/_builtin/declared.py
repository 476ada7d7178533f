"""Joins a built-in kernel to its declaration in the catalogue."""

import functools
from collections.abc import Callable
from typing import Any

from kernels._catalogue import DECLARATIONS
from kernels._problem import Problem
from kernels._workload import Workload


def declared(build: Callable[..., Workload]) -> Callable[..., Workload]:
    """Have the kernel apply its rule before it builds anything."""
    declaration = DECLARATIONS[build.__name__]

    @functools.wraps(build)
    def kernel(problem: Problem, **options: Any) -> Workload:
        declaration.apply_rule(problem.shape, problem.mesh.shape, problem.dtype.name, options)
        return build(problem, **options)

    return kernel
