"""The large arrays of a compiled program, on one device."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from analysis.records.text import size
from runner._inspect import hlo
from runner._inspect.hlo import Instruction, Module

# These give another name to an array that exists already.
_VIEWS = re.compile(r"bitcast|(get-)?tuple|while$|call$|conditional|opt-barrier|.*-(start|update)$")
_REPLICATING = ("all-gather", "all-reduce")
_CALLS_IN_PLACE = ("body", "condition", "branch_computations", "true_computation")
_SMALLEST_CONSTANT = 1024


@dataclass(frozen=True)
class Buffer:
    """One array that an instruction makes."""

    bytes: int
    shape: str
    origin: str

    def __str__(self) -> str:
        return f"{self.shape} of {size(self.bytes)}, from {self.origin}"


def largest_arrays(module: Module, count: int = 5) -> list[Buffer]:
    """List those that are stored, and not only computed inside a fusion. Equal ones count once."""
    found = {
        Buffer(hlo.size(shape), shape, origin)
        for each, origin in _stored(module, module.entry)
        for shape in re.findall(r"\w+\[[\d,]*\]", each.shape)
        if shape != "token[]"
    }
    return sorted(found, key=lambda each: (-each.bytes, each.origin))[:count]


def largest_fft(module: Module) -> int:
    """Return the bytes of the largest FFT's result."""
    shapes = [each.shape for each, _ in module.instructions() if each.opcode == "fft"]
    return max(map(hlo.size, shapes), default=0)


def constant_bytes(text: str) -> int:
    """Add up the arrays that are written into a compiled program. Scalars and indices are not."""
    sizes = map(hlo.size, re.findall(r" = (\w+\[[\d,]+\])\S* constant\(", text))
    return sum(each for each in sizes if each >= _SMALLEST_CONSTANT)


def _stored(module: Module, name: str) -> Iterator[tuple[Instruction, str]]:
    computation = module.computations[name]
    for each in computation.values():
        keys = ("to_apply",) if each.opcode == "call" else (*_CALLS_IN_PLACE, "false_computation")
        for callee in each.called(*keys):
            yield from _stored(module, callee)
        if each.opcode == "parameter":
            if name == module.entry:
                yield each, "an argument"
        elif not _VIEWS.match(each.opcode):
            source = module.origin(module.speaker(each, computation))
            kind = each.opcode.removesuffix("-done")
            yield (
                each,
                f"an {kind} for {source}" if kind in _REPLICATING and source else source or kind,
            )
