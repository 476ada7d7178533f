"""What a job finds on a GPU node, as far as that can be shown without a GPU."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, rows, run
from synthetic import load, row

import analysis
from analysis.records.schema import Row
from runner._command import smoke
from runner._inspect import nccl
from runner._process import diagnosis, placement
from runner._process.attempt import Attempt
from runner._process.placement import Placement, fewest_cores
from runner._process.spawned import Spawned

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def view(workdir, monkeypatch):
    """Gives the GPUs that a rank with these variables and device files sees."""

    def of(files, **variables):
        devices = workdir / f"dev{len(list(workdir.glob('dev*')))}"
        for name in files.split():
            (devices / name).parent.mkdir(parents=True, exist_ok=True)
            (devices / name).touch()
        monkeypatch.setattr(placement, "_DEVICES", devices)
        named = {f"{name}_VISIBLE_DEVICES": value for name, value in variables.items()}
        monkeypatch.setattr(os, "environ", named)
        return placement.visible_gpus()

    return of


def choices(views):
    return [placement.choose_gpu(views[: rank + 1]) for rank in range(len(views))]


@pytest.mark.parametrize(("files", "variable"), [("nvidiactl", "CUDA"), ("kfd", "ROCR")])
@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (["0,1,2,3"] * 4, [0, 1, 2, 3]),
        (["0", "1", "2", "3"], [0, 0, 0, 0]),
        (["0,1", "0,1", "2,3", "2,3"], [0, 1, 0, 1]),
        (["0,1", "2,3", "0,1", "2,3"], [0, 0, 1, 1]),
        (["0,1", "2,3", "4,5", "6,7"], [0, 0, 0, 0]),
        ([None] * 3, [0, 1, 2]),
    ],
)
def test_each_rank_takes_a_gpu_of_its_own(view, files, variable, shown, expected):
    views = [view(files, **{variable: each} if each else {}) for each in shown]
    assert choices(views) == expected


def test_cgroups_that_call_every_gpu_0_are_told_apart(view):
    assert choices([view(f"nvidiactl nvidia{n}", CUDA="0") for n in range(4)]) == [0] * 4
    with pytest.raises(placement.SharedGpu, match="GPU for each rank"):
        choices([view("nvidiactl nvidia2", CUDA="0")] * 2)


def test_amd_does_not_choose_twice(view):
    assert view("kfd", ROCR="2,3", CUDA="2,3") == ["2", "3"]
    assert "CUDA_VISIBLE_DEVICES" not in os.environ
    assert view("kfd", ROCR="4,5,6", HIP="2") == ["6"]
    assert view("nvidiactl", ROCR="2,3", CUDA="2,3") == ["2", "3"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2,3"


@pytest.mark.parametrize(
    ("keys", "visible"),
    [
        (("hydra.launcher.gpus_per_task=1",), [0, 1]),
        (
            (
                "hydra.launcher.gpus_per_task=2",
                "hydra.launcher.srun_args=['--gpu-bind=per_task:2']",
            ),
            [0, 0],
        ),
    ],
)
def test_ranks_under_slurm_agree_on_their_gpus_and_never_run_on_the_cpu(slurm, keys, visible):
    # A rank that fails at once would end the other before it has chosen.
    patient = 'hydra.launcher.python=sh -c \'trap "" TERM; "$0" "$@"; sleep 3\' ' + sys.executable
    run(*slurm, *QUICK, "backend=nccl", "devices=2", patient, *keys, status=1)
    logs = [path.read_text() for path in sorted(Path("out").glob("jobs/*/rank?.log"))]
    taken = [re.search(r"takes GPU (\d), number (\d)", log).groups() for log in logs]
    assert len({gpu for gpu, _ in taken}) == 2 and [int(index) for _, index in taken] == visible
    assert "fell back" in rows()[0].reason and "CUDA module" in rows()[0].reason


def test_inherited_rank_of_an_outer_mpi_reaches_none_of_ours(workdir):
    outer = os.environ | {"PMI_RANK": "0", "OMPI_COMM_WORLD_RANK": "0", "SLURM_PROCID": "0"}
    run(*QUICK, "backend=gloo", "devices=2", "out=out", env=outer)
    attempt = Attempt(None, workdir, 0, True, None)
    Spawned(["sh", "-c", "env"], [], attempt, outer).wait(30)
    seen = Path("launch.log").read_text()
    assert "PATH=" in seen and "_RANK=" not in seen


@pytest.mark.slow
def test_plugin_that_fails_to_load_is_named_with_its_error(workdir):
    plugin = workdir / "plugins/jax_plugins/broken/__init__.py"
    plugin.parent.mkdir(parents=True)
    plugin.write_text("def initialize():\n    raise RuntimeError('nvJitLink is too old')\n")
    environment = os.environ | {"PYTHONPATH": str(workdir / "plugins"), "JAX_PLATFORMS": ""}
    said = run("dry_run=true", env=environment).stderr
    assert "backend=auto runs on the CPU" in said and "nvJitLink is too old" in said
    assert_refused(run("backend=nccl", status=2, env=environment), "too old", "no CUDA module")
    assert not run("dry_run=true", "backend=cpu", env=environment).stderr
    # Whoever keeps JAX on the CPU and still asks for GPUs gets the real cause.
    environment["JAX_PLATFORMS"] = "cpu"
    assert not run("dry_run=true", env=environment).stderr
    assert_refused(run("backend=nccl", status=2, env=environment), "too old")


def test_login_nodes_choice_of_the_cpu_does_not_reach_a_gpu_job(slurm, workdir, monkeypatch):
    plugin = workdir / "plugins/jax_plugins/spy/__init__.py"
    plugin.parent.mkdir(parents=True)
    plugin.write_text(
        "import jax, os\n"
        "def initialize():\n"
        "    print('platforms:', [jax.config.jax_platforms, os.environ.get('JAX_PLATFORMS')])\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(workdir / "plugins"))
    assert os.environ["JAX_PLATFORMS"] == "cpu"
    run(*slurm, *QUICK, "backend=nccl", status=1)
    [log] = Path("out").glob("jobs/*/rank0.log")
    assert "platforms: ['', None]" in log.read_text()


def test_cuffts_lack_of_memory_is_oom():
    error = RuntimeError("INTERNAL: Failed to create cuFFT batched plan with scratch allocator")
    assert diagnosis.describe_exception(error, "compiling", "a.b")[0] == "oom"


@pytest.mark.parametrize(
    ("lines", "transport", "is_slow"),
    [
        (["Using network IB"], "IB", False),
        (["NET/IB : No device found.", "Using network Socket"], "Socket", True),
        (["NET/OFI Selected provider is cxi", "Using network Libfabric"], "Libfabric (cxi)", False),
        (["NET/OFI Selected Provider is tcp", "Using network OFI"], "OFI (tcp)", True),
        (["Using network Socket", "nRanks 8 nNodes 1 localRanks 8 MNNVL 1"], "NVLink", False),
    ],
)
def test_transport_is_read_from_nccls_log(workdir, monkeypatch, lines, transport, is_slow):
    monkeypatch.setattr(os, "environ", {"NCCL_DEBUG": "WARN"})
    folder = workdir / "100%p"
    folder.mkdir()
    log = nccl.start_log(folder)
    assert log == folder / "nccl.log" and os.environ["NCCL_DEBUG"] == "INFO"
    assert os.environ["NCCL_DEBUG_FILE"].endswith("100%%p/nccl.log")
    lines = ["NCCL version 2.26.2+cuda12.8", *lines]
    log.write_text("".join(f"gpu1:7:9 [0] NCCL INFO {line}\n" for line in lines))
    flags = "slow_transport" if is_slow else ""
    assert nccl.findings(log, 2) == Row(nccl_version="2.26.2", transport=transport, warnings=flags)
    assert nccl.findings(log, 1) == Row(nccl_version="2.26.2")


def test_one_gpu_and_one_node_stay_on_the_curve_and_two_transports_do_not():
    version = {"nccl_version": "2.26.2"}
    lines = [row(8), row(2, 4, **version), row(1, 8, nodes=2, transport="IB", **version)]
    assert list(analysis.scaling_table(load(lines))["baseline_devices"]) == [1, 1, 1]
    slow = row(9, 8, nodes=2, transport="Socket", **version)
    table = analysis.scaling_table(load([*lines, slow]))
    assert sorted(table["time"][table["devices"] == 8]) == [1, 9]


def ranks(cores, visible=("0", "1"), quota=None):
    return [
        Placement("n1", "n1", list(own), quota, str(n), list(visible or [str(n)]))
        for n, own in enumerate(cores)
    ]


@pytest.mark.parametrize(
    ("placed", "fewest"),
    [(ranks(["a", "b"]), 1), (ranks(["abcd"] * 2), 2), (ranks(["abcd", "efgh"], quota=2), 1)],
)
def test_cores_that_ranks_share_are_split(placed, fewest):
    assert fewest_cores(placed) == fewest


def test_smoke_test_tells_a_sound_gpu_site_from_a_broken_one():
    gpu = Row(status="ok", device_kind="NVIDIA H100 80GB HBM3", hosts="n1", nodes=1, devices=1)
    exchange = replace(gpu, kind="all_reduce", function="all_reduce", comm_bytes=2**28, devices=2)

    def states(slowness, flags, placed):
        found = [
            replace(gpu, kind="bandwidth_probe", model_bytes=3e9, median_time=slowness),
            replace(exchange, median_time=slowness),
            replace(exchange, median_time=10 * slowness, nodes=2, transport="IB", warnings=flags),
        ]
        return [each.state.value for each in smoke.examine(found, [placed])]

    assert states(1, "", ranks(["ab", "cd"])) == ["right"] * 6 + ["measured"]
    broken = states(20, "slow_transport few_cores", ranks(["a", "b"], visible=None))
    assert broken == ["right"] + ["WRONG"] * 6


@pytest.mark.parametrize(
    ("kind", "state"), [("AMD Instinct MI250X/MI250", "right"), ("NVIDIA X1000", "not checked")]
)
def test_smoke_test_checks_a_cards_memory_or_says_that_it_cannot(kind, state):
    probe = Row(status="ok", device_kind=kind, kind="bandwidth_probe", devices=1, nodes=1)
    found = smoke.examine([replace(probe, model_bytes=1.3e9, median_time=1)], [])
    assert [each.state.value for each in found if each.subject == "memory bandwidth"] == [state]
