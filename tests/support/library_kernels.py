"""Kernels that Equinox or Flax has jitted. The tests copy this file to `models.py`."""

import jax
import jax.numpy as jnp

from kernels import Workload


def with_equinox(problem):
    import equinox as eqx

    net, x = eqx.nn.MLP(8, 8, 8, 1, key=jax.random.key(0)), problem.random((8, 8), spec=jax.P("x"))
    expected = jax.vmap(net)(x)
    run = eqx.filter_jit(lambda net, x: {"y": jax.vmap(net)(x)}, donate="all-except-first")
    return Workload(
        run, args=(net, x), check=lambda out: jnp.allclose(out["y"], expected, atol=1e-5)
    )


def with_nnx(problem):
    """A training step that changes its model in place, and returns only the loss."""
    from flax import nnx

    net, x = nnx.Linear(64, 64, rngs=nnx.Rngs(0)), problem.random((8, 64), spec=jax.P("x"))
    expected = (net(x) ** 2).mean()

    @nnx.jit(static_argnums=2)
    def step(net, x, rate):
        loss, gradients = nnx.value_and_grad(lambda net: (net(x) ** 2).mean())(net)
        nnx.update(net, jax.tree.map(lambda p, g: p - rate * g, nnx.state(net), gradients))
        return loss

    return Workload(
        step, args=(net, x, 0.1), check=lambda loss: jnp.allclose(loss, expected, atol=1e-5)
    )
