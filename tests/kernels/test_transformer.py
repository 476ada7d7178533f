"""The built-in training step."""

import jax
import pytest
from commands import FEW_CALLS, assert_refused, built_in, rows, run

from kernels import Problem

SMALL = {"batch": 8, "seq": 16, "width": 64, "layers": 2, "heads": 4, "vocab": 128}
OPTIONS = [f"kernel.{name}={value}" for name, value in SMALL.items()]
AXES = ("data", "fsdp", "model")


def workload(pdims, precision="float32", **options):
    return built_in("transformer")(Problem((), precision, pdims, AXES), **SMALL | options)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("pdims", [(4, 1, 1), (1, 4, 1), (1, 1, 4), (2, 2, 2)], ids=str)
def test_every_parallelism_agrees_with_one_device(pdims, precision):
    work = workload(pdims, precision)
    held = work.args[0]["up0"]
    assert held.addressable_data(0).size == held.size / pdims[1] / pdims[2]
    assert work.check(work.run(*work.args))


def test_check_fails_for_a_gradient_of_half_the_batch_and_for_no_update():
    work = workload((2, 1, 1))
    weights, tokens = work.args
    untouched = jax.tree.map(jax.numpy.copy, weights)
    _, loss = work.run(jax.tree.map(jax.numpy.copy, weights), tokens)
    partial, _ = work.run(weights, tokens.at[4:].set(tokens[:4]))
    assert not work.check((partial, loss)) and not work.check((untouched, loss))


def test_tokens_are_counted_and_the_flops_are_near_the_compilers():
    work = workload((1, 1, 1), width=256)
    counted = work.run.lower(*work.args).compile().cost_analysis()["flops"]
    assert (work.items, work.unit) == (8 * 16, "tokens")
    assert 0.9 * counted < work.flops <= counted


def test_no_parallelism_is_flagged_across_processes(workdir):
    mesh = "axes=[data,fsdp,model]", "devices=2", "pdims=all", "backend=gloo"
    run("kernel=transformer", *OPTIONS, *FEW_CALLS, *mesh, "precision=bfloat16", "out=out")
    assert len(rows()) == 3
    for each in rows():
        assert each.comm_bytes > 0 and each.alias_size > 0 and each.rate > 0
        assert not {"hidden_gather", "work_dropped", "unchecked"} & set(each.warnings.split())


@pytest.mark.parametrize(
    ("argument", "words"),
    [("grid=64", "leave grid at null"), ("axes=[a,b]", "a is not"), ("kernel.heads=7", "multiple")],
)
def test_problem_that_it_cannot_have_is_refused(plan, argument, words):
    assert_refused(plan("kernel=transformer", argument, "out=out"), words)
