"""Problems of any shape: `grid`, `axes` and `grow`, from the command line to the words."""

import json
from pathlib import Path

import pytest
from commands import FEW_CALLS, assert_refused, rows, run, step
from synthetic import load, row, save

import analysis
from analysis._points.run import runs_of
from analysis._report.answers import make_study
from analysis._report.methods import methods
from kernels import Problem
from runner._plan.shapes import named_pdims


def given():
    """The grid, the mesh and the batch that each job's kernel got."""
    return sorted(map(json.loads, Path("given").read_text().splitlines()), key=str)


def test_named_pdims_have_a_factor_for_each_axis():
    assert named_pdims("slab", 12, 3) == [(12, 1, 1)]
    assert named_pdims("pencil", 12, 3) == [(3, 2, 2)]
    assert named_pdims("all", 4, 1) == [(4,)]
    assert set(named_pdims("all", 4, 3)) == {
        *((4, 1, 1), (1, 4, 1), (1, 1, 4), (2, 2, 1), (2, 1, 2), (1, 2, 2))
    }


@pytest.mark.parametrize(
    ("shape", "shard"), [((16,), (2,)), ((8, 8), (4, 2)), ((8, 8, 8), (4, 4, 4))]
)
def test_grid_of_any_rank_is_split_over_every_device(shape, shard):
    u = Problem(shape, "float32", (2, 2, 2), ("a", "b", "c")).random()
    assert u.sharding.shard_shape(shape) == shard


@pytest.mark.slow
def test_kernel_gets_its_grid_and_mesh_and_the_row_has_both(workdir):
    mesh = "axes=[data,seq,model]", "pdims=2x1x2"
    run(*step("shaped"), *FEW_CALLS, *mesh, "grid=[64],8x16", "out=out")
    axes = {"data": 2, "seq": 1, "model": 2}
    assert given() == [[[64], axes, 1], [[8, 16], axes, 1]]
    found = {(each.x, each.y, each.z, each.px, each.py, each.mesh) for each in rows()}
    assert found == {(*sizes, 2, 2, "data=2 seq=1 model=2") for sizes in ((64, 1, 1), (8, 16, 1))}


@pytest.mark.slow
def test_weak_scaling_multiplies_only_the_size_that_grow_names(workdir):
    run(*step("shaped"), *FEW_CALLS, "scaling=weak", "grid=8x4", "grow=x", "devices=1,4", "out=out")
    assert [grid for grid, _, _ in given()] == [[32, 4], [8, 4]]
    assert list(analysis.scaling_table(analysis.load("out"), "weak")["devices"]) == [1, 4]


@pytest.mark.slow
def test_kernels_file_carries_its_shape_and_an_option_grows(workdir):
    lines = "_target_: steps.shaped", "batch: 8", "grid: null", "axes: [data]", "grow: kernel.batch"
    save("site/kernel/model.yaml", "\n".join(lines))
    arguments = "--config-dir", "site", "+sweep=weak", "kernel=model", "devices=1,2", "repeats=1"
    done = run(*arguments, *FEW_CALLS, "out=out")
    assert given() == [[[], {"data": 1}, 8], [[], {"data": 2}, 16]]
    assert {(each.options, each.items, each.unit) for each in rows()} == {
        ('{"batch": 8}', 32, "cells"),
        ('{"batch": 8}', 64, "cells"),
    }
    for text in (done.stdout, Path("out/report.html").read_text()):
        assert "batch 8 per device" in text and "data=2" in text and "cells/s" in text
        assert "³" not in text


@pytest.mark.slow
def test_mesh_of_the_kernels_own_is_labelled_as_it_is(workdir):
    done = run(*step("own_mesh"), *FEW_CALLS, "grid=8", "devices=8", "out=out")
    [found] = rows()
    assert (found.mesh, found.px, found.py) == ("a=2 b=2 c=2", 2, 4)
    assert "a=2 b=2 c=2" in done.stdout and "4x2" not in done.stdout


@pytest.mark.slow
def test_option_with_the_name_of_a_key_is_given_on_the_command_line(workdir):
    run(*step("transform"), "+kernel.axes=[1,2]", *FEW_CALLS, "grid=8", "out=out")
    [found] = rows()
    assert (found.options, found.output_size) == ('{"axes": [1, 2]}', 8 * 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("axes=[data,seq,model] pdims=2x2", "2 factors, and axes has 3"),
        ("pdims=2x2x2", "3 factors, and axes has 2"),
        ("axes=[data,data]", "different names"),
        ("axes=[]", "different names"),
        ("scaling=weak grid=8x8 grow=z", "grow=z names no size"),
        ("scaling=weak grow=kernel.seq", "grow=kernel.seq names no size"),
        ("scaling=weak +kernel.batch=big grow=kernel.batch", "no whole number"),
        ("scaling=weak grid=null", "needs an option to multiply"),
        ("grid=8x8x8x8", "malformed"),
    ],
)
def test_shape_that_cannot_be_is_refused_before_anything_runs(plan, arguments, words):
    assert_refused(plan(*step("shaped"), *arguments.split(), "out=out"), words)
    assert not Path("out").exists()


@pytest.mark.parametrize("arguments", ["grid=8x8", "grid=null", "axes=[a,b,c]"])
def test_built_in_kernel_refuses_a_shape_that_it_does_not_have(plan, arguments):
    assert_refused(plan("kernel=fft3d", arguments, "out=out"), "fft3d")


def training_rows(counts=(1, 2, 4, 8, 16, 32)):
    """Weak scaling of a batch, where leaving the node costs 2 ms."""
    shape = {"scaling": "weak", "grow": "kernel.batch", "axes": "data model", "unit": "tokens"}
    return [
        row(
            10 + 2 * (1 - 1 / max(1, count // 4)),
            count,
            grid=1,
            function="train",
            options='{"batch": 8, "seq": 512}',
            mesh=f"data={count} model=1",
            nodes=max(1, count // 4),
            items=8 * 512 * count,
            **shape,
        )
        | {"grid": "none"}
        for count in counts
    ]


def test_figure_and_methods_describe_a_grown_option_in_its_own_terms(workdir):
    runs = load(training_rows((1, 2)))
    figure = analysis.plot_weak(runs)
    texts = [each.get_text() for each in figure.findobj(lambda each: hasattr(each, "get_text"))]
    assert any("batch 8 per device" in text for text in texts)
    assert not any("³" in text for text in texts)
    paragraph = methods(make_study(runs, "median_time", []), runs_of(runs))
    assert "batch 8 per device, seq 512" in paragraph and "data=2 model=1" in paragraph


def test_prediction_grows_the_option_with_the_devices(workdir, analyse):
    [found] = analysis.predict(load(training_rows()), 128).to_dict("records")
    time = 10 + 2 * (1 - 1 / 32)
    assert found["time"] == pytest.approx(time, rel=0.01)
    assert found["rate"] == pytest.approx(8 * 512 * 128 / time * 1e3, rel=0.01)
    printed = analyse("predict", "runs.csv", "--devices", 128).stdout
    assert "batch 8 per device" in printed and "tokens/s" in printed
