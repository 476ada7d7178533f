"""What is measured: a kernel is a function from a `Problem` to a `Workload`."""

from kernels._problem import Problem, Workload
from kernels._rules import Unsupported

__all__ = ["Problem", "Unsupported", "Workload"]
