"""Which function marks the steps, for loops of several shapes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from runner._script.finding import StepFinder
from runner._unstable.jit_wrappers import Function


class Loop:
    """Jits functions, and keeps the answer after each of their calls."""

    def __init__(self):
        self.finder, self.answers = StepFinder(), []

    def jit(self, name, plain):
        jitted = jax.jit(plain)

        def call(*args):
            output = jitted(*args)
            self.finder.note(Function(name), jitted, (args, {}), output)
            self.answers.append(self.finder.step and self.finder.step.name)
            return output

        return call

    def settled(self, calls=100):
        return set(self.answers[-calls:])


@pytest.fixture
def loop():
    return Loop()


WEIGHTS = jnp.ones((32, 32))


@pytest.mark.parametrize(("every", "batches"), [(2, 1), (3, 1), (10, 5), (10, 20), (40, 15)])
def test_evaluation_is_no_step_even_if_it_hands_the_model_back(loop, every, batches):
    train = loop.jit("train", lambda weights, seen: (weights * 1.0001, seen + 1))
    evaluate = loop.jit("evaluate", lambda weights, seen: (weights, seen + 1))
    state = WEIGHTS, jnp.zeros(())
    for step in range(1, 300):
        state = train(*state)
        for _ in range(batches if step % every == 0 else 0):
            state = evaluate(*state)
    assert loop.settled() == {"train"}


@pytest.mark.parametrize("inner", [2, 4, 16])
def test_step_holds_the_whole_of_an_inner_loop(loop, inner):
    accumulate = loop.jit("accumulate", lambda weights, total: total + weights)
    update = loop.jit("update", lambda weights, total: weights - total / 100)
    weights = WEIGHTS
    for _ in range(60):
        total = WEIGHTS
        for _ in range(inner):
            total = accumulate(weights, total)
        weights = update(weights, total)
    assert loop.settled() == {"update"}


def test_function_that_is_called_most_is_no_step_beside_a_larger_one(loop):
    augment, train = loop.jit("augment", jnp.sin), loop.jit("train", lambda w, batch: w + batch)
    weights = WEIGHTS
    for _ in range(30):
        weights = train(weights, np.stack([augment(np.ones(4)) for _ in range(16)]).sum())
    assert loop.settled() == {"train"}


def test_loop_of_the_set_up_gives_way_to_the_next_within_a_few_steps(loop):
    relax, step = loop.jit("relax", lambda u: u / 2), loop.jit("step", lambda u: u[:4] + 1)
    state = WEIGHTS
    for _ in range(1100):
        state = relax(state)
    assert loop.settled() == {"relax"}
    for _ in range(16):
        state = step(state)
    assert loop.settled(3) == {"step"}


@pytest.mark.parametrize("batch", [2, 4096])
def test_name_does_not_depend_on_the_size_of_the_problem(loop, batch):
    prepare, train = loop.jit("prepare", jnp.sin), loop.jit("train", lambda w, n: w + n)
    weights = WEIGHTS
    for _ in range(80):
        weights = train(weights, prepare(np.ones((batch, 8))).sum())
    assert loop.settled() == {"train"}
