"""XLA's real CUDA compiler, with no GPU. `make test-cuda` installs it and runs these."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from commands import FEW_CALLS, ROOT, SUPPORT, rows, run, step, verdicts

from analysis.records.cards import cards
from analysis.records.schema import COLLECTIVE_KINDS
from runner import _stored
from runner._plan.config import CONF
from runner._preflight.worker_output import FINDINGS, Findings

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("workdir")]

A100 = "card=A100 80GB SXM"
GIB = 2**30
N = 32
LOOPED = {*map(str, COLLECTIVE_KINDS), "triad", "saxpy", "fma"}


def by_hand(px, py, item):
    """Each kernel's collective, the bytes of one device, and those of them along x."""
    whole, block, plane = item * N**3, item * N**3 / px / py, item * N**2
    return {
        **dict.fromkeys(["fft3d", "ifft3d", "jaxdecomp"], ("all-to-all", 4 * block, 2 * block)),
        "transpose": ("all-to-all", 2 * block, block),
        "stencil": ("collective-permute", 2 * plane / py + 2 * plane / px, 2 * plane / py),
        "matmul": ("all-gather", 2 * plane / px / py, plane / px / py),
        "all_reduce": ("all-reduce", whole, whole),
        "reduce_scatter": ("reduce-scatter", whole, whole),
        "all_to_all": ("all-to-all", whole, whole),
        "ppermute": ("collective-permute", whole, whole),
        "all_gather": ("all-gather", block, block),
        **dict.fromkeys(["triad", "saxpy", "fma", "top_k"], (None, 0, 0)),
    }


@pytest.mark.parametrize("precision", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize(("card", "px", "py"), [("H100 SXM", 2, 2), ("A100 80GB SXM", 4, 2)])
def test_every_kernel_and_its_check_compile_and_the_audit_equals_the_count(card, px, py, precision):
    script = SUPPORT / "gpu_compiling.py"
    command = [sys.executable, script, card, f"{px}x{py}", precision]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    found, item = json.loads(done.stdout), jax.numpy.dtype(precision).itemsize
    for name, (kind, sent, along_x) in by_hand(px, py, item).items():
        if item == 2 and name in ("fft3d", "ifft3d", "jaxdecomp"):
            assert name not in found
            continue
        # Four devices are one node.
        expected = [kind] if kind else [], sent, along_x if px * py > 4 else 0
        assert tuple(found[name][key] for key in ("roles", "comm_bytes", "across")) == expected, (
            name
        )
    flagged = {name: each["flags"] for name, each in found.items() if each["flags"]}
    assert flagged == ({"fftn_auto": "hidden_gather"} if item > 2 else {})
    unchecked = {name for name, each in found.items() if not each["check"]}
    assert unchecked == {"two_gathers", "two_sums", "top_k", "rounding"}
    assert {name for name, each in found.items() if each["loop"]} == LOOPED
    assert found["rounding"]["rounds"] == (item == 2)
    assert "all-gather" in found["transformer"]["roles"]


def test_verdicts_name_the_fewest_devices_and_the_largest_array():
    arguments = "kernel=fft3d", "grid=4096", "devices=8,32,128", A100, "preflight=only"
    done = run(
        *arguments, "hydra/launcher=slurm", "hydra.launcher.devices_per_node=4", "out=out", status=1
    )
    found = verdicts().set_index("devices").sort_index()
    assert list(found["fits"]) == ["no", "tight", "yes"] and set(found["compiler"]) == {"cuda"}
    assert list(found["nodes"]) == [2, 8, 32]
    assert list(found["argument_size"]) == [64 * GIB, 16 * GIB, 4 * GIB]
    # Of the 4x2 mesh only x leaves the node, of 8x4 too, and of 16x8 both axes do.
    assert list(found["cross_node_bytes"]) == [64 * GIB, 16 * GIB, 8 * GIB]
    assert "128. It may also fit on 32" in done.stdout
    assert "its largest array is c64[" in found["reason"][8]
    assert not list(Path("out/jobs").iterdir())


@pytest.mark.skipif(jax.__version__ != "0.10.2", reason="other versions need fewer temporaries")
def test_pencil_fft_has_the_sizes_that_real_a100s_recorded():
    """These are from Wassim Kabalan's runs on Jean Zay, in ASKabalan/jaxdecomp-benchmarks."""
    run("kernel=ifft3d", "grid=1024", "pdims=2x4", A100, "preflight=only", "out=out")
    sizes = verdicts().loc[0, ["argument_size", "output_size", "temp_size"]]
    assert list(sizes) == pytest.approx([1073741824, 1073741824, 2147484160], rel=0.01)


@pytest.mark.parametrize(
    "capability", sorted({card.capability for card in cards()} - {()}), ids=str
)
def test_each_generation_compiles_for_one_device(capability):
    card = next(card for card in cards() if card.capability == capability)
    run(*step("training"), f"card={card.name}", "preflight=only", "out=out")
    [found] = verdicts().to_dict("records")
    assert (found["compiler"], found["fits"], found["card"]) == ("cuda", "yes", card.name)
    assert found["matmul_precision"] == ("tf32" if capability >= (8,) else "float32")


def test_model_that_is_put_on_its_devices_is_not_taken_for_replicated():
    how = "+kernel.how=device_put,zeros,set_mesh"
    run(*step("placed"), how, "grid=[16384]", "pdims=2x8", A100, "preflight=only", "out=out")
    weights = 2 * 4 * 16384**2 * 4 / 8
    for each in verdicts().to_dict("records"):
        assert each["argument_size"] == pytest.approx(2 * weights, rel=0.001)
        assert each["comm_bytes"] >= weights and each["compiler"] == "cuda"


def test_flax_and_equinox_steps_compile_as_they_are():
    shutil.copy(ROOT / "docs/applications.py", ".")
    kernels = "kernel=custom", "kernel._target_=applications.flax_step,applications.equinox_step"
    run(*kernels, "grid=null", "axes=[data]", "devices=16", A100, "preflight=only", "out=out")
    found = verdicts()
    assert list(found["compiler"]) == ["cuda"] * 2 and found["warnings"].isna().all()
    assert (found["cross_node_bytes"] >= 3 * 256 * 256 * 4).all()


def test_jaxpm_gets_an_answer_with_and_without_its_host_callback():
    guard = "env.EQX_ON_ERROR=raise,nan"
    run(
        *step("cosmology"),
        guard,
        "grid=2048",
        "devices=64",
        A100,
        "preflight=only",
        "out=out",
        status=1,
    )
    found = verdicts()
    is_guarded = found["env"].str.contains('"raise"')
    [guarded], [plain] = (found[each].to_dict("records") for each in (is_guarded, ~is_guarded))
    assert (guarded["fits"], plain["fits"], plain["compiler"]) == ("no", "yes", "cuda")
    assert guarded["compiler"] == "cpu" and "calls back to the host" in guarded["reason"]
    assert "hidden_gather" in guarded["warnings"]
    paths = Path("out/preflight").glob(f"*/{FINDINGS}")
    callbacks = [_stored.read(path, Findings).callback for path in paths]
    assert sorted(callbacks) == [0, pytest.approx(192 * GIB)]


def test_cluster_file_names_its_card_and_slurm_gets_only_what_fits(slurm):
    Path("site/cluster").mkdir(parents=True)
    Path("site/cluster/ours.yaml").write_text("# @package _global_\ncard: V100 16GB SXM2\n")
    site = "--config-dir", "site", "cluster=ours", *slurm, "backend=gloo", "devices=2"
    run(*site, "kernel=triad", "grid=8,2048", *FEW_CALLS, "preflight=true")
    small, large = sorted(rows(), key=lambda row: row.x)
    assert (small.status, large.status, large.slurm_job_id) == ("ok", "skipped", "")
    assert "48 GiB" in large.reason and math.isclose(verdicts()["memory"].max(), 32 * GIB)


@pytest.mark.parametrize("sweep", [path.stem for path in sorted((CONF / "sweep").glob("*.yaml"))])
def test_shipped_sweep_fits_the_smallest_card(sweep):
    """`make benchmarks` compiles them for every card."""
    smallest = min(card.memory for card in cards())
    devices = "devices=2" if sweep in ("collectives", "smoke") else "devices=1"
    largest = ("grid=1024x512x512",) if sweep == "collectives" else ()
    run(f"+sweep={sweep}", devices, *largest, "card=V100 16GB SXM2", "preflight=only", "out=out")
    found = verdicts()
    assert set(found["fits"]) == {"yes"} and found["memory"].max() < 0.6 * smallest


def test_script_is_compiled_for_gpus_that_are_not_there(scripts):
    line = "--", "planted.py", "--work", "1024"
    run("devices=16", "card=H100 SXM", "preflight=only", "out=out", *line)
    [found] = verdicts().itertuples()
    assert (found.compiler, found.fits, found.step) == ("cuda", "yes", "update")
    assert found.argument_size >= 1024**2 * 4 / 16 and found.cross_node_bytes > 0


TWIN = """
import jax, jax.numpy as jnp, pathlib, sys
from analysis.records.cards import card_named
from runner._measure.profiling import WITHOUT_GRAPHS
from runner._unstable.absent_gpus import absent_gpus
from runner._unstable.jax_internals import compile_again_with

def chain(u):
    for _ in range(8):
        u = jnp.tanh(u @ u)
    return u

def has_graphs(name):
    u = jax.ShapeDtypeStruct((512, 512), "f4", sharding=jax.sharding.SingleDeviceSharding(gpu))
    jax.jit(chain).lower(u).compile({"xla_dump_to": name})
    thunks = "".join(each.read_text() for each in pathlib.Path(name).glob("*thunk_sequence*.txt"))
    assert thunks
    return "kCommandBuffer" in thunks

[gpu] = absent_gpus(card_named("H100 SXM"), 1, 1)
assert has_graphs("timed")
compile_again_with(WITHOUT_GRAPHS)
assert not has_graphs("traced")
"""


def test_build_that_is_traced_has_no_cuda_graph():
    done = subprocess.run([sys.executable, "-c", TWIN], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
