"""sharding_info and its companions."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import QUICK, custom, rows, run
from jax.experimental import checkify
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from analysis.records.text import size
from runner import live_arrays, memory_stats, sharding_facts, sharding_info, sharding_vis


def sharded(spec=("x", "y"), kind=AxisType.Auto, shape=(8, 12, 2)):
    mesh = jax.make_mesh((2, 4), ("x", "y"), axis_types=(kind,) * 2)
    return jax.device_put(np.ones(shape, np.float32), NamedSharding(mesh, P(*spec)))


def test_facts_of_a_sharded_array_and_its_panel(capsys):
    u = sharded((None, "y"))
    expected = {
        "nbytes": 768,
        "shard_nbytes": 192,
        "shard_shape": (8, 3, 2),
        "spec": (None, "y"),
        "replicas": 2,
    }
    expected |= {
        "splits": [{"axis": 1, "over": "y", "parts": 4, "slice": (0, 3)}],
        "fully_addressable": True,
        "traced": False,
    }
    assert expected.items() <= sharding_facts(u).items()
    sharding_info(u, "[red]u")
    said = capsys.readouterr().out
    assert all(
        part in said
        for part in ("[red]u", "(8, 12, 2)", "192 B", "P(None, 'y')", "holds 0:3", "2 copies")
    )


def test_pytrees_numpy_scalars_and_keys():
    facts = sharding_facts(
        {"host": np.ones(3), "more": [jnp.float32(1), jax.random.key(0), jnp.ones((0, 2))]}, "state"
    )
    assert (facts["host"]["name"], facts["host"]["nbytes"], facts["host"]["devices"]) == (
        "state['host']",
        24,
        0,
    )
    assert [(each["shape"], each["devices"]) for each in facts["more"]] == [
        ((), 1),
        ((), 1),
        ((0, 2), 1),
    ]


@pytest.mark.parametrize(
    ("value", "words"),
    [("text", "got str"), (None, "got NoneType"), ({"a": object()}, r"at \['a'\]")],
)
def test_anything_else_is_refused(value, words):
    with pytest.raises(TypeError, match=words):
        sharding_info(value)


TRANSFORMS = {
    "jit": jax.jit,
    "grad": jax.grad,
    "jit of grad": lambda f: jax.jit(jax.grad(f)),
    "vmap": jax.vmap,
    "jit of vmap": lambda f: jax.jit(jax.vmap(f)),
    "vmap of jit": lambda f: jax.vmap(jax.jit(f)),
}


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_inside_transformations(transform, kind, capsys):
    seen = []

    def function(u):
        seen.append(sharding_facts(u))
        sharding_info(u, "inner")
        return u.sum()

    u = sharded(kind=kind)
    with jax.set_mesh(u.sharding.mesh):
        TRANSFORMS[transform](function)(u)
    [facts] = seen
    assert (facts["traced"], facts["shard_shape"], facts["batch_axes"]) == (
        True,
        (4, 3, 2),
        int("vmap" in transform),
    )
    assert capsys.readouterr().out.count("4 parts") == 1


def test_vmap_over_a_later_axis_does_not_mix_up_the_axes():
    seen = []
    jax.jit(jax.vmap(lambda u: seen.append(sharding_facts(u)) or u, in_axes=1))(sharded())
    assert (seen[0]["shape"], seen[0]["shard_shape"]) == ((12, 8, 2), (3, 4, 2))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_inside_shard_map_the_block_is_shown_and_not_called_replicated(kind, capsys):
    u = sharded(("x",), kind)
    jax.jit(
        jax.shard_map(
            lambda u: sharding_info(u) or u, mesh=u.sharding.mesh, in_specs=P("x"), out_specs=P("x")
        )
    )(u)
    said = capsys.readouterr().out
    assert (
        "(4, 12, 2), the block of one device" in said
        and "varies over  x " in said
        and "copies" not in said
    )


def test_across_processes(workdir):
    Path("shown.py").write_text(
        "from kernels import Workload\nfrom runner import sharding_info\n"
        "def kernel(problem):\n    u = problem.random()\n    sharding_info(u)\n    return "
        "Workload(abs, args=(u,))\n"
    )
    run(
        custom("")[0],
        "kernel._target_=shown.kernel",
        *QUICK,
        "backend=gloo",
        "devices=2",
        "out=out",
    )
    said = Path("out/jobs", rows()[0].job, "rank1.log").read_text()
    assert "holds 4:8" in said and "not fully addressable" in said


def cells(text):
    return [
        [cell.strip() for cell in line.split("│")[2:-1]]
        for line in text.splitlines()
        if line.startswith("│ axis")
    ]


def test_drawing_names_the_holders_of_each_part(capsys):
    sharding_vis(sharded(("y", None, "x")))
    assert cells(capsys.readouterr().out) == [["0", "4"], ["1", "5"], ["2", "6"], ["3", "7"]]
    sharding_vis(sharded(("x",), shape=(4,)))
    assert cells(capsys.readouterr().out) == [["0, 1, 2, 3"], ["4, 5, 6, 7"]]
    mesh = jax.make_mesh((2, 2, 2), ("a", "b", "c"), axis_types=(AxisType.Auto,) * 3)
    sharding_vis(jax.device_put(np.ones((2, 2, 3, 2)), NamedSharding(mesh, P("a", "b", None, "c"))))
    assert cells(capsys.readouterr().out) == [["0", "1"], ["2", "3"], ["4", "5"], ["6", "7"]]


def test_memory_is_counted_once_however_often_it_is_looked_at():
    before = memory_stats()
    u = sharded(shape=(8, 12, 101))
    for _ in range(2):
        assert [array["bytes"] for array in live_arrays() if array["shape"][-1:] == (101,)] == [
            dict.fromkeys(range(8), 4848)
        ]
    after = memory_stats()
    assert (after[7]["live_bytes"] - before[7]["live_bytes"], after[7]["bytes_limit"]) == (
        u.nbytes // 8,
        None,
    )


def test_what_varies_is_unknown_without_check_vma(capsys):
    u, specs = sharded(("x",)), {"in_specs": P("x"), "out_specs": P("x"), "check_vma": False}
    jax.shard_map(lambda u: sharding_info(u) or u, mesh=u.sharding.mesh, **specs)(u)
    assert "varies over  unknown" in capsys.readouterr().out


def test_block_of_some_of_the_axes_is_not_called_one_devices(capsys):
    u, specs = sharded(), {"in_specs": P("x"), "out_specs": P("x"), "axis_names": {"x"}}
    jax.jit(jax.shard_map(lambda u: sharding_info(u) or u, mesh=u.sharding.mesh, **specs))(u)
    assert "(4, 12, 2), the block" in capsys.readouterr().out


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_mesh_keeps_its_type_inside_jit(kind, capsys):
    u = sharded(kind=kind)
    with jax.set_mesh(u.sharding.mesh):
        jax.jit(lambda u: sharding_info(u) or 2 * u)(u)
    assert f"on an {kind.name} mesh" in capsys.readouterr().out


def test_devices_are_named(capsys):
    sharding_info(jax.device_put(jnp.ones(2), jax.devices()[2]))
    assert "on device 2 " in capsys.readouterr().out


def test_planned_arrays_refs_and_a_state_with_other_leaves(capsys):
    planned = jax.ShapeDtypeStruct((4096, 4096), jnp.float32, sharding=sharded().sharding)
    state = {"planned": planned, "ref": jax.new_ref(sharded()), "step": 0, "name": "run"}
    facts = sharding_facts(state | {"bare": jax.ShapeDtypeStruct((2,), jnp.float32)})
    assert (facts["planned"]["shard_nbytes"], facts["ref"]["shard_shape"]) == (2**23, (4, 3, 2))
    assert (facts["step"], facts["bare"]["kind"]) == (None, "none given, of a planned array")
    sharding_info(state)
    jax.jit(lambda ref: sharding_info(ref))(state["ref"])
    assert capsys.readouterr().out.count("float32") == 3


def test_under_checkify(capsys):
    checkify.checkify(lambda: sharding_info(jnp.array([[1.0, 2.0]])), checkify.float_checks)()
    assert "(1, 2)" in capsys.readouterr().out


def test_live_arrays_end_with_their_total(capsys):
    held = sharded(shape=(8, 12, 101)), jnp.ones(1000)
    total = sum(sum(array["bytes"].values()) for array in live_arrays())
    [line] = [line for line in capsys.readouterr().out.splitlines() if "total" in line]
    assert size(total) in line and total >= sum(array.nbytes for array in held)
