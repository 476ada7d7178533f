"""How much work a compiled program does, through its loops."""

import re
from collections import Counter
from collections.abc import Mapping

from runner._inspect.audit import KINDS, trip_count
from runner._inspect.hlo import Module

_FOLLOWS_THE_DATA = re.compile(
    r' while\((?!.*known_trip_count)| conditional\(|custom_call_target="[^"]*python'
)


def most_flops(module: Module, costs: Mapping[str, float]) -> float | None:
    """Return a bound for one device, or None if the program has a part that is not counted.

    The compiler leaves out libraries' calls, counts a loop's body once, and takes complex
    arithmetic for real.
    """
    instructions = [each for inner in module.computations.values() for each in inner.values()]
    if any(each.opcode == "custom-call" for each in instructions):
        return None
    repeats = _most_repeats(module, module.entry)
    if repeats is None:
        return None
    is_complex = any(each.shape.startswith(("c64", "c128")) for each in instructions)
    # People count an exponential or a square root as several operations.
    counted = costs.get("flops", 0) + 20 * costs.get("transcendentals", 0)
    return counted * repeats * (6 if is_complex else 1)


def _most_repeats(module: Module, name: str) -> int | None:
    """Return how often the innermost body of a computation's loops runs, if that is known."""
    keys = ("body", "calls", "to_apply", "branch_computations", "true_computation")
    most = 1
    for instruction in module.computations[name].values():
        trips = trip_count(instruction) if instruction.opcode == "while" else 1
        for callee in instruction.called(*keys, "false_computation"):
            inner = _most_repeats(module, callee)
            if trips is None or inner is None:
                return None
            most = max(most, trips * inner)
    return most


def keeps_every_iteration(single: Module, loop: Module, iterations: int) -> bool:
    """Say whether a loop runs each collective and multiplication of a program in each iteration."""
    once, looped = _executions(single, single.entry), _executions(loop, loop.entry)
    return bool(once) and all(looped[name] >= iterations * count for name, count in once.items())


def _executions(module: Module, name: str) -> Counter[str]:
    """Count them. Those in a loop of unknown length are not known to run at all."""
    counts: Counter[str] = Counter()
    for instruction in module.computations[name].values():
        opcode = instruction.opcode.removesuffix("-start")
        is_product = opcode == "multiply" and instruction.shape.startswith(("f", "bf"))
        if opcode in KINDS or is_product:
            counts[opcode] += 1
        elif not opcode.endswith(("-done", "-update")):
            trips = (trip_count(instruction) or 0) if opcode == "while" else 1
            for callee in instruction.called("body", "calls", "to_apply"):
                for inner, count in _executions(module, callee).items():
                    counts[inner] += trips * count
    return counts


def work_follows_the_data(text: str) -> bool:
    """Say whether a compiled program has a loop of unknown length, a branch or a host callback."""
    return bool(_FOLLOWS_THE_DATA.search(text))
