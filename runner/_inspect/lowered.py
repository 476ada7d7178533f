"""A lowered program: its text, its constants, and the hash that tells it from another."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir

from runner._unstable.jax_internals import hoisted_constants

# The text leaves out the values of a constant with more elements.
_MOST_ELEMENTS_SHOWN = 256
# `custom_partitioning` names its Python functions by their address in this process.
_ADDRESS = re.compile(r'backend_config = "\d{9,}"')
_TYPES_WITH_A_BUFFER = ("f32", "f64", "i32", "i64", "ui32")
_CONSTANT = re.compile(r"stablehlo\.constant .* : tensor<((?:\d+x)+)")


def lowered_text(lowered: jax.stages.Lowered) -> str:
    """Return the text without source locations, and without the values of large constants."""
    module: Any = lowered.compiler_ir()
    return module.operation.get_asm(large_elements_limit=_MOST_ELEMENTS_SHOWN)


def program_hash(lowered: jax.stages.Lowered) -> str:
    """Hash the operations, the shapes and the constants. Each process finds the same."""
    if (constants := hoisted_constants(lowered)) is None:
        return ""
    text = lowered_text(lowered)
    digest = hashlib.sha256(_ADDRESS.sub("", text).encode())
    if "__elided__" in text:
        for operation in _large_constants(lowered.compiler_ir()):
            digest.update(_bytes_of_constant(operation))
    for constant in constants:
        for part in map(_without_broadcasts, _local_parts(constant)):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:12]


def joint_hash(hashes: Iterable[str]) -> str:
    """Make one hash of a call's programs. Their order and counts may depend on the data."""
    first, *others = sorted(set(hashes))
    # An empty hash is an unknown program, which makes the whole unknown.
    if not others or not first:
        return first
    return hashlib.sha256("".join([first, *others]).encode()).hexdigest()[:12]


def _large_constants(module: Any) -> list[Any]:
    found = []

    # An exception in here would abort the process.
    def visit(operation: Any) -> Any:
        if operation.name in ("stablehlo.constant", "sdy.constant"):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return [each for each in found if math.prod(each.result.type.shape) > _MOST_ELEMENTS_SHOWN]


def _bytes_of_constant(operation: Any) -> Any:
    """The text takes several times the memory, but asking some types for their buffer aborts."""
    if str(operation.result.type.element_type) in _TYPES_WITH_A_BUFFER:
        values = operation.attributes["value"]
        if not values.is_splat:
            return memoryview(values)
    return operation.get_asm(use_local_scope=True, assume_verified=True).encode()


def _local_parts(constant: Any) -> Iterator[np.ndarray]:
    if not isinstance(constant, jax.Array):
        yield np.asarray(constant)
    elif jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
        yield from _local_parts(jax.random.key_data(constant))
    else:
        yield from (np.asarray(shard.data) for shard in constant.addressable_shards)


def _without_broadcasts(array: np.ndarray) -> np.ndarray:
    """Keep one element along each broadcast axis, since a whole copy may not fit in memory."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def constant_shapes(lowered: jax.stages.Lowered) -> list[tuple[int, ...]]:
    """Return the shape of each array that the program closes over."""
    written = [
        tuple(map(int, dims.split("x")[:-1])) for dims in _CONSTANT.findall(lowered_text(lowered))
    ]
    return [*written, *(tuple(each.shape) for each in hoisted_constants(lowered) or [])]


def hoisted_bytes(lowered: jax.stages.Lowered) -> int:
    """Return one device's part of the constants that the compiler counts among the arguments."""

    def on_one_device(constant: Any) -> int:
        sharding = getattr(constant, "sharding", None)
        shape = sharding.shard_shape(constant.shape) if sharding else constant.shape
        return math.prod(shape) * constant.dtype.itemsize

    return sum(map(on_one_device, hoisted_constants(lowered) or []))
