"""What a kernel can run, in a form that a plan can ask without a device."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernels._problem import Problem, Workload

Kernel = Callable[..., "Workload"]
Shape = tuple[int, ...]


class Unsupported(Exception):
    """Raised by a kernel that cannot run this problem. The job is skipped, with the message as its reason."""


def requires(rule: Callable[..., None]) -> Callable[[Kernel], Kernel]:
    """Give a kernel a `rule(shape, pdims, precision, **options)`.

    The rule raises `Unsupported` for a problem that cannot run and `ValueError` for a bad option.
    The plan applies it too, so no allocation is spent on a job that would be skipped.
    """

    def decorate(kernel: Kernel) -> Kernel:
        @functools.wraps(kernel)
        def guarded(problem: "Problem", **options: Any) -> "Workload":
            rule(problem.shape, problem.pdims, problem.dtype.name, **options)
            return kernel(problem, **options)

        guarded.rule = rule  # type: ignore[attr-defined]
        return guarded

    return decorate


def require_split(shape: Shape, pdims: Shape, parts: Sequence[int], names: Sequence[str] = "xyz") -> None:
    """Refuse a shape whose leading axes are not multiples of `parts`."""
    for name, size, part in zip(names, shape, parts, strict=False):
        if size % part:
            below = size - size % part
            nearest = f"{below} or {below + part}" if below else str(part)
            raise Unsupported(
                f"grid {'x'.join(map(str, shape))} does not split over pdims {pdims[0]}x{pdims[1]}: "
                f"{name} must be a multiple of {part} ({nearest} would do)."
            )


def require_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(f"kernel.{name} must be a whole number of 1 or more, not {value!r}.")
