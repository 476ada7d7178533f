import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import built_in
from jax.sharding import PartitionSpec as P

from kernels import Problem, Unsupported, Workload, _fields
from kernels._builtin.fft import spectrum_layout

PDIMS = [(1, 1), (1, 4), (4, 1), (2, 4)]
BRICK = (16, 24, 8)


def diffuse(u, steps):
    for _ in range(steps):
        u = u + (sum(np.roll(u, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * u) / 8
    return u


REFERENCES = {
    "fft3d": lambda pdims, u: np.fft.fftn(u).transpose(spectrum_layout(pdims)[0]),
    "ifft3d": lambda pdims, u: np.fft.ifftn(u.transpose(np.argsort(spectrum_layout(pdims)[0]))),
    "transpose": lambda pdims, u: u.transpose(1, 2, 0),
    "stencil": lambda pdims, u: diffuse(u, 3),
    "matmul": lambda pdims, a, b: a @ b,
    "triad": lambda pdims, b, c: b + 3 * c,
    "saxpy": lambda pdims, x, y: 2 * x + y,
    "fma": lambda pdims, u: (u / 512 + 0.25) * u * u + 0.25 * u + 0.25,
    "fftn_auto": lambda pdims, u: np.fft.fftn(u),
}
OPTIONS = {"stencil": {"steps": 3}, "fma": {"flops_per_element": 6}}


def build(name, shape=BRICK, precision="float32", pdims=(2, 4), **options):
    return built_in(name)(Problem(shape, precision, pdims), **OPTIONS.get(name, {}) | options)


def result(workload):
    return jax.jit(lambda *args: workload.run(*args))(*workload.args)


@pytest.mark.parametrize(
    ("shape", "pdims"), [*((BRICK, pdims) for pdims in PDIMS), ((8, 8, 8), (2, 4))]
)
@pytest.mark.parametrize("name", REFERENCES)
def test_kernel_agrees_with_numpy(name, shape, pdims):
    workload = build(name, shape, pdims=pdims)
    output = result(workload)
    expected = REFERENCES[name](pdims, *map(np.asarray, workload.args))
    np.testing.assert_allclose(output, expected, rtol=0, atol=2e-6 * abs(expected).max())
    assert len(output.sharding.device_set) == pdims[0] * pdims[1]
    assert workload.check(output)


@pytest.mark.parametrize("limit", [0, 2**22], ids=["on devices", "on the host"])
@pytest.mark.parametrize("name", REFERENCES)
def test_check_notices_one_wrong_element(name, limit, monkeypatch):
    monkeypatch.setattr(_fields, "_HOST_LIMIT", limit)
    workload = build(name)
    output = result(workload)
    assert workload.check(output)
    for error in (1e-3 * abs(np.asarray(output)).max(), np.nan):
        damaged = np.array(output)
        damaged.flat[-3] += error
        assert not workload.check(jax.device_put(damaged, output.sharding))


@pytest.mark.parametrize("precision", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", REFERENCES)
def test_check_works_in_every_precision(name, precision):
    with jax.enable_x64(precision == "float64"):
        if "fft" in name and precision != "float64":
            with pytest.raises(Unsupported, match="no complex type"):
                build(name, precision=precision)
            return
        workload = build(name, precision=precision, pdims=(2, 1))
        output = result(workload)
        assert jnp.finfo(output.dtype).dtype.name == precision
        assert workload.check(output)
        assert not workload.check(jnp.zeros_like(output))


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 7, 2), (2, 2, 20011)])
@pytest.mark.parametrize("name", REFERENCES)
def test_check_works_at_odd_sizes(name, shape):
    workload = build(name, shape, pdims=(1, 1))
    output = result(workload)
    assert workload.check(output)
    assert not workload.check(-output)


@pytest.mark.parametrize("steps", [1, 2, 4, 5])
def test_stencil_takes_as_many_steps_as_asked_with_no_copy_of_the_grid(steps):
    workload = build("stencil", (8, 8, 8), steps=steps)
    np.testing.assert_allclose(result(workload), diffuse(workload.args[0], steps), atol=1e-5)
    text = jax.jit(workload.run).lower(*workload.args).compile().as_text()
    assert not re.search(r"f32\[8,8,8\]\S* copy\(", text)


def test_stencil_check_notices_a_missing_halo_exchange(monkeypatch):
    monkeypatch.setattr(jax.lax, "ppermute", lambda block, *where: block)
    workload = build("stencil", (32, 32, 8), pdims=(2, 1))
    assert not workload.check(result(workload))


@pytest.mark.parametrize(
    ("pdims", "exchanges"), [((1, 1), 0), ((4, 1), 1), ((1, 4), 1), ((2, 4), 2)]
)
@pytest.mark.parametrize("name", ["fft3d", "ifft3d"])
def test_fft_has_no_needless_transpose(name, pdims, exchanges):
    workload = build(name, pdims=pdims)
    text = str(jax.make_jaxpr(workload.run)(*workload.args))
    assert text.count("all_to_all[") == text.count("transpose[") == exchanges


def test_counts_follow_the_conventions():
    counts = {name: (w.flops, w.bytes) for name in REFERENCES if (w := build(name, (8, 8, 8)))}
    assert counts == {
        "fftn_auto": (5 * 512 * 9, 8192),
        "fma": (6 * 512, 4096),
        "saxpy": (2 * 512, 6144),
        "fft3d": (5 * 512 * 9, 2 * 512 * 8),
        "ifft3d": (5 * 512 * 9, 2 * 512 * 8),
        "transpose": (0, 2 * 512 * 4),
        "stencil": (3 * 8 * 512, 3 * 2 * 512 * 4),
        "matmul": (2 * 512, 3 * 64 * 4),
        "triad": (2 * 512, 3 * 512 * 4),
    }


def test_grid_that_does_not_split_names_sizes_that_would():
    with pytest.raises(Unsupported, match=r"x .* of 8 .*96 or 104"):
        build("triad", (100, 100, 100), pdims=(8, 1))


def test_random_draws_differ_and_do_not_depend_on_pdims(monkeypatch):
    def draws(pdims):
        problem = Problem(BRICK, "float32", pdims)
        return [
            np.asarray(problem.random()),
            np.asarray(problem.random()),
            np.asarray(problem.random(dtype=complex)),
        ]

    first, second, third = draws((1, 1))
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.1
    assert -1 <= first.min() < -0.99 and 0.99 < first.max() < 1
    assert third.dtype == np.complex64
    np.testing.assert_equal(draws((2, 4)), [first, second, third])
    monkeypatch.setattr(_fields, "_HOST_LIMIT", 0)
    np.testing.assert_equal(draws((4, 1)), [first, second, third])


def test_random_takes_any_shape_dtype_and_spec():
    random = Problem(BRICK, "bfloat16", (2, 4)).random
    particles = random((64, 3), spec=P(("x", "y")))
    assert (particles.dtype, particles.addressable_data(0).shape) == (jnp.bfloat16, (8, 3))
    assert random((6,), jnp.int32).min() >= 0
    assert random(()).shape == ()
    assert random((3, 5), spec=P()).is_fully_replicated
    with pytest.raises(ValueError, match="precision=float64"):
        random(dtype=np.float64)
    with pytest.raises(Unsupported, match=r"axis 1 .* multiple of 4"):
        random((2, 3))


def test_workload_refuses_a_bare_array_as_args():
    make = functools.partial(Workload, jnp.negative)
    with pytest.raises(TypeError, match=r"args=\(u,\)"):
        make(args=jnp.ones(3))
    with pytest.raises(ValueError, match="flops"):
        make(flops=-1)


@pytest.mark.parametrize("pdims", PDIMS)
def test_jaxdecomp_agrees_with_numpy(pdims):
    workload = build("jaxdecomp", pdims=pdims)
    output = result(workload)
    np.testing.assert_allclose(output, np.fft.fftn(workload.args[0]).transpose(1, 2, 0), atol=1e-3)
    assert workload.check(output) and not workload.check(-output)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("flops", [2, 16, 18, 1024])
def test_compiler_folds_none_of_fmas_flops(flops, precision):
    workload = build("fma", precision=precision, pdims=(1, 1), flops_per_element=flops)
    compiled = jax.jit(workload.run).lower(*workload.args).compile()
    assert compiled.as_text().count(" multiply(") == compiled.as_text().count(" add(") == flops // 2
    assert workload.check(compiled(*workload.args))


EXCHANGES = {
    "all_reduce": lambda u: np.broadcast_to(u.sum(axis=0), u.shape),
    "all_gather": lambda u: np.broadcast_to(u, (len(u), *u.shape)),
    "reduce_scatter": lambda u: u.sum(axis=0),
    "all_to_all": lambda u: u.swapaxes(0, 1),
    "ppermute": lambda u: np.roll(u, 1, axis=0),
}


@pytest.mark.parametrize("pdims", [(4, 1), (2, 4)])
@pytest.mark.parametrize("name", EXCHANGES)
def test_collective_agrees_with_numpy_and_its_check_notices_a_lost_sender(name, pdims):
    workload = build(name, pdims=pdims)
    [u], output = workload.args, result(workload)
    np.testing.assert_allclose(output, EXCHANGES[name](np.asarray(u)), rtol=1e-6)
    assert workload.check(output)
    assert not workload.check(jax.jit(workload.run)(u.at[1].set(u[0])))
