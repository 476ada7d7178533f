"""Compiled HLO text as computations of instructions. The text is no stable interface, so any surprise raises."""

import math
import re
from dataclasses import dataclass

_COMPUTATION = re.compile(r"(ENTRY )?%?([\w.\-]+) (?:\(.*\) -> .* )?\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.\-]+) = (.+?) ([a-z][a-z0-9\-]*)\((.*)")
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+)\w*)\[([^\]]*)\]")


class Unreadable(ValueError):
    """The text has a form that this parser does not know."""


@dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    # Everything after the opcode's opening bracket.
    rest: str

    @property
    def operands(self) -> list[str]:
        depth = 1
        for bracket in re.finditer("[()]", self.rest):
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                return re.findall(r"%([\w.\-]+)", self.rest[: bracket.start()])
        raise Unreadable(f"the operands of {self.name} do not end")

    def attribute(self, pattern: str) -> str | None:
        match = re.search(pattern, self.rest)
        return match[1] if match else None

    def called(self, *keys: str) -> list[str]:
        """The computations that these attributes name."""
        values = re.findall(rf", (?:{'|'.join(keys)})=(\{{[^}}]*\}}|%?[\w.\-]+)", self.rest)
        return [name for value in values for name in re.findall(r"[\w.\-]+", value)]


@dataclass(frozen=True)
class Module:
    computations: dict[str, dict[str, Instruction]]
    entry: str
    partitions: int | None


def parse(text: str) -> Module:
    computations: dict[str, dict[str, Instruction]] = {}
    current, entry = None, None
    for line in text.splitlines():
        if current is None:
            if start := _COMPUTATION.match(line):
                current = computations[start[2]] = {}
                entry = start[2] if start[1] else entry
        elif line.startswith("}"):
            current = None
        elif match := _INSTRUCTION.match(line):
            current[match[1]] = Instruction(*match.groups())
        elif " = " in line:
            raise Unreadable(f"cannot read the instruction {line.strip()[:80]!r}")
    if entry is None or current is not None:
        raise Unreadable("the text has no whole ENTRY computation")
    partitions = re.search(r"\bnum_partitions=(\d+)", text)
    return Module(computations, entry, int(partitions[1]) if partitions else None)


def _arrays(shape: str) -> list[tuple[int, int]]:
    """The elements, and the bits of one, of each array in a shape or a tuple of them."""
    found = _ARRAY.findall(shape)
    if not found or not all(re.fullmatch(r"[\d,]*", dims) for _, _, dims in found):
        raise Unreadable(f"cannot read the shape {shape[:80]!r}")
    return [(math.prod(map(int, filter(None, dims.split(",")))), int(bits or 8)) for _, bits, dims in found]


def size(shape: str) -> int:
    """In bytes."""
    return sum(math.ceil(count * bits / 8) for count, bits in _arrays(shape))


def elements(shape: str) -> int:
    """Of the largest array."""
    return max(count for count, _ in _arrays(shape))
