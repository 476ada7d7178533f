"""The keys `env.NAME` and `xla.NAME`, and the variables that a row records."""

import json
from pathlib import Path

import pytest
import yaml
from commands import QUICK, assert_refused, custom, rows, run
from synthetic import save

import analysis
from analysis.records.variables import speed_variables

pytestmark = pytest.mark.usefixtures("workdir")

SWEPT = (
    "env.JAX_DEFAULT_MATMUL_PRECISION=null,highest",
    "+xla.xla_cpu_enable_fast_math=false,true",
)


def seen(row, rank=0):
    """What the kernel `variables` printed."""
    return json.loads(Path("out/jobs", row.job, f"rank{rank}.log").read_text().splitlines()[-1])


def assert_swept_keys_took_effect(rank):
    runs = analysis.load("out").set_index("job")
    found = set()
    for row in rows():
        asked, inside = runs.loc[row.job].fillna(""), seen(row, rank)
        precision = asked["env.JAX_DEFAULT_MATMUL_PRECISION"]
        fast_math = asked["xla.xla_cpu_enable_fast_math"]
        assert (inside["matmul_precision"] or "") == precision
        assert f"--xla_cpu_enable_fast_math={fast_math}" in inside["XLA_FLAGS"]
        found.add((precision, fast_math))
    assert len(found) == 4


def test_keys_sweep_and_reach_jax_although_the_fork_server_has_imported_it():
    done = run(*custom("variables"), *QUICK, *SWEPT, "backend=gloo", "devices=2", "out=out")
    assert_swept_keys_took_effect(rank=1)
    assert (
        "xla.xla_cpu_enable_fast_math=true env.JAX_DEFAULT_MATMUL_PRECISION=highest" in done.stdout
    )


def test_keys_sweep_on_slurm(slurm):
    run(
        *slurm,
        *custom("variables"),
        *QUICK,
        *SWEPT,
        "backend=cpu",
        "hydra.launcher.jobs_per_task=4",
    )
    assert_swept_keys_took_effect(rank=0)


def test_xla_obeys_its_flag_and_names_one_that_it_does_not_know():
    run("kernel=triad", *QUICK, "xla.xla_dump_to=dump", "out=dumped")
    assert list(Path("dump").glob("*.txt"))
    run("kernel=triad", *QUICK, "xla.xla_no_such_flag=1", "out=out", status=1)
    [row] = rows()
    assert row.status == "error" and "xla_no_such_flag" in row.reason


def test_env_set_works_and_passes_to_disable_add_up(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_disable_hlo_passes=cse")
    keys = "hydra.job.env_set.MY_MODE=fast", "+env.MY_LEVEL=11.10"
    secret = "hydra.job.env_set.MY_TOKEN=hunter2"
    run(
        *custom("variables"), *QUICK, *keys, secret, "xla.xla_disable_hlo_passes=algsimp", "out=out"
    )
    [row] = rows()
    inside = seen(row)
    assert [inside[f"MY_{name}"] for name in ("MODE", "LEVEL", "TOKEN")] == [
        *("fast", "11.10", "hunter2")
    ]
    assert {"MY_MODE", "MY_LEVEL"} <= json.loads(row.env).keys()
    assert "hunter2" not in Path("out/results.csv").read_text()
    assert "--xla_disable_hlo_passes=cpu-parallel-task-assigner,cse,algsimp" in inside["XLA_FLAGS"]


@pytest.mark.parametrize(
    "line",
    [
        'os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_math=true"',
        'os.environ.update(XLA_FLAGS="--xla_cpu_enable_fast_math=true")',
    ],
    ids=["plainly", "indirectly"],
)
def test_flags_at_the_top_of_a_kernels_file_get_one_warning(line):
    save("mine.py", f"import os\n{line}\n", Path("mine.py").read_text())
    done = run(*custom("variables"), *QUICK, "repeats=2", "out=out")
    assert done.stderr.count("xla.NAME") == 1
    assert not any("fast_math" in row.xla_flags for row in rows())


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("env.HF_TOKEN=abc", "could be a secret"),
        ("env.MIRROR='https://me:pw@example.org'", "could be a secret"),
        ("env.JAX_PLATFORMS=cpu", "no effect"),
        ("xla.xla_force_host_platform_device_count=4", "set devices"),
        ("env.A.B=1", "malformed"),
        ("env=1", "env"),
    ],
)
def test_keys_that_would_leak_or_do_nothing_are_refused(plan, key, words):
    assert_refused(plan(key, "dry_run=true"), words)


def test_printed_config_has_the_keys(plan):
    printed = yaml.safe_load(plan("env.NCCL_ALGO=Ring", "+xla.flag=1", "--cfg", "job").stdout)
    assert (printed["env"], printed["xla"]) == ({"NCCL_ALGO": "Ring"}, {"flag": 1})


def test_only_variables_that_change_speed_are_recorded():
    kept = [
        "NCCL_PROTO",
        "XLA_PYTHON_CLIENT_MEM_FRACTION",
        "UCX_TLS",
        "OMP_PROC_BIND",
        "LD_PRELOAD",
    ]
    dropped = [
        *("NCCL_DEBUG_SUBSYS", "JAX_TRACEBACK_FILTERING", "CUDA_HOME", "HIP_VISIBLE_DEVICES"),
        *("JAX_COORDINATOR_ADDRESS", "TF_VAR_DB_PASSWORD", "NCCL_AUTH_KEY", "SLURM_JOB_ID", "HOME"),
        *("TF_CLI_CONFIG_FILE", "TF_VAR_region"),
    ]
    assert list(speed_variables(dict.fromkeys(kept + dropped, "1"))) == sorted(kept)
