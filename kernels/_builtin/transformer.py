"""One training step of a small decoder-only transformer, split by the mesh's named axes.

`data` splits the batch. `fsdp` splits the batch and the weights, which are gathered as they are
used. `model` splits the heads and the hidden layer.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from kernels._builtin.declared import declared
from kernels._fields import noise
from kernels._problem import Problem
from kernels._transformer_sizes import Sizes
from kernels._workload import Workload

_LEARNING_RATE = 0.05
# The check holds a whole model, with its gradient, on one device.
_MOST_WEIGHTS_CHECKED = 2**27

Weights = dict[str, jax.Array]
# Gets an activation, and the mesh axis or None for each of its axes after the batch.
# With `whole=True`, every device gets all of it.
Constrain = Callable[..., jax.Array]


@declared
def transformer(problem: Problem, **options: int) -> Workload:
    """Take a step of gradient descent. In half precision the weights stay float32."""
    sizes = Sizes(**options)
    weights, tokens = _make_inputs(sizes, problem.mesh, problem.dtype)
    step = jax.jit(
        functools.partial(_step, sizes, problem.dtype, _constrainer(problem.mesh)),
        donate_argnums=0,
        out_shardings=({name: each.sharding for name, each in weights.items()}, None),
    )
    can_check = sum(each.size for each in weights.values()) <= _MOST_WEIGHTS_CHECKED
    return Workload(
        step,
        args=(weights, tokens),
        next_args=lambda args, output: (output[0], args[1]),
        items=sizes.batch * sizes.seq,
        unit="tokens",
        flops=sizes.flops,
        check=functools.partial(_agrees_with_one_device, sizes, problem.dtype)
        if can_check
        else None,
    )


def _sharding(mesh: Mesh, *axes: str | tuple[str, ...] | None) -> NamedSharding:
    """Split over these axes, as far as the mesh has them."""
    groups = [axis if isinstance(axis, tuple) else (axis,) for axis in axes]
    known = (tuple(name for name in group if name in mesh.axis_names) for group in groups)
    return NamedSharding(mesh, PartitionSpec(*(names or None for names in known)))


def _constrainer(mesh: Mesh) -> Constrain:
    def constrain(x: jax.Array, *axes: str | None, whole: bool = False) -> jax.Array:
        batch = None if whole else ("data", "fsdp")
        return jax.lax.with_sharding_constraint(x, _sharding(mesh, batch, *axes))

    return constrain


def _make_inputs(sizes: Sizes, mesh: Mesh, dtype: np.dtype) -> tuple[Weights, jax.Array]:
    """Return weights and tokens whose values do not depend on the mesh."""
    stored = jnp.promote_types(dtype, jnp.float32)
    weights = {
        name: noise(seed, shape, stored, _sharding(mesh, *axes)).array(stored) / math.sqrt(shape[0])
        for seed, (name, (shape, axes)) in enumerate(sizes.layout().items(), 1)
    }
    whole, split = np.dtype(np.int32), _sharding(mesh, ("data", "fsdp"), None)
    tokens = noise(0, (sizes.batch, sizes.seq + 1), whole, split).array(whole)
    return weights, tokens % sizes.vocab


def _step(
    sizes: Sizes, dtype: np.dtype, constrain: Constrain, weights: Weights, tokens: jax.Array
) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(_loss)(weights, tokens, sizes, dtype, constrain)
    with jax.named_scope("update"):
        return jax.tree.map(lambda w, g: w - _LEARNING_RATE * g, weights, gradients), loss


def _loss(
    weights: Weights, tokens: jax.Array, sizes: Sizes, dtype: np.dtype, constrain: Constrain
) -> jax.Array:
    def times(x: jax.Array, name: str) -> jax.Array:
        return x @ weights[name].astype(dtype)

    with jax.named_scope("embedding"):
        # Left to itself, the partitioner would gather the whole batch in place of the table.
        x = constrain(constrain(weights["embedding"].astype(dtype), whole=True)[tokens[:, :-1]])
    for n in range(sizes.layers):
        with jax.named_scope("attention"):
            normal, by_head = _normalise(x), (*x.shape[:2], sizes.heads, -1)
            query, key, value = (
                constrain(times(normal, f"{name}{n}").reshape(by_head), None, "model")
                for name in ("query", "key", "value")
            )
            x = constrain(x + times(_attend(query, key, value).reshape(x.shape), f"mix{n}"))
        with jax.named_scope("mlp"):
            hidden = constrain(times(_normalise(x), f"up{n}"), None, "model")
            x = constrain(x + times(jax.nn.gelu(hidden), f"down{n}"))
    with jax.named_scope("loss"):
        logits = constrain(times(_normalise(x), "head")).astype(weights["head"].dtype)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[:, 1:, None], -1).mean()


def _normalise(x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return (wide * jax.lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def _attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(query.shape[-1])
    is_visible = jnp.tri(query.shape[1], dtype=bool)
    shares = jax.nn.softmax(jnp.where(is_visible, scores, jnp.finfo(scores.dtype).min))
    return jnp.einsum("bhqk,bkhd->bqhd", shares, value)


def _agrees_with_one_device(sizes: Sizes, dtype: np.dtype, output: Any) -> bool:
    """Compare the loss, and the change of each weight that this process holds."""
    alone = Mesh(np.array(jax.local_devices()[:1]), ("one",), axis_types=(AxisType.Auto,))
    weights, tokens = _make_inputs(sizes, alone, dtype)
    loss, gradients = jax.jit(functools.partial(_by_sequence, sizes, dtype))(weights, tokens)
    # This allows for TF32. A gradient that lacks one device's part is wrong by far more.
    tolerance = 0.02 if dtype.itemsize >= 4 else 0.1
    for name, updated in output[0].items():
        before, change = np.asarray(weights[name]), -_LEARNING_RATE * np.asarray(gradients[name])
        for shard in updated.addressable_shards:
            error = np.asarray(shard.data) - before[shard.index] - change[shard.index]
            if not np.linalg.norm(error) <= tolerance * np.linalg.norm(change[shard.index]):
                return False
    return bool(
        abs(np.asarray(output[1].addressable_data(0)) / np.asarray(loss) - 1) < tolerance / 10
    )


def _unconstrained(x: jax.Array, *axes: str | None, whole: bool = False) -> jax.Array:
    return x


def _by_sequence(sizes: Sizes, dtype: np.dtype, weights: Weights, tokens: jax.Array) -> Any:
    """Return the loss and its gradient, from one sequence at a time, so that any batch fits."""

    def add(totals: Any, sequence: jax.Array) -> tuple[Any, None]:
        found = jax.value_and_grad(_loss)(weights, sequence[None], sizes, dtype, _unconstrained)
        return jax.tree.map(lambda total, part: total + part / len(tokens), totals, found), None

    zeros = jnp.zeros((), weights["head"].dtype), jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(add, zeros, tokens)[0]
