"""A secret reaches its job, and nothing that people share."""

import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from commands import QUICK, assert_refused, files_holding, misleading, rows, run

import analysis
from analysis.records.secrets import conceal

pytestmark = pytest.mark.usefixtures("workdir")

KERNEL = *misleading("with_secrets"), *QUICK
SECRETS = (
    "+kernel.hf_token=made-up-value",
    "+kernel.hub={login:'${oc.env:MY_HUB_PASSWORD}',passphrase:4711081}",
    "+kernel.data='https://me:made-up-word@example.org/set'",
    "env.MIRROR='${oc.env:MY_HUB_PASSWORD}'",
    "+kernel.max_tokens=64",
)


@pytest.fixture(autouse=True)
def _password(monkeypatch):
    monkeypatch.setenv("MY_HUB_PASSWORD", "made-up-password")


def assert_reached_the_job_alone(*commands):
    options, mirror = json.loads(Path("given").read_text()[::-1])
    assert mirror == "made-up-password" and options == {
        "hf_token": "made-up-value",
        "hub": {"login": "made-up-password", "passphrase": 4711081},
        "data": "https://me:made-up-word@example.org/set",
        "max_tokens": 64,
    }
    assert not files_holding("made-up") and not files_holding("4711081,")
    assert not any("made-up" in done.stdout + done.stderr for done in commands)


def test_secrets_reach_the_job_and_no_file_even_if_it_raises_them():
    failed = run(*KERNEL, *SECRETS, "+kernel.raises=true", "out=failed", status=1)
    assert "the hub refused" in rows("failed")[0].reason
    assert_reached_the_job_alone(failed, run(*KERNEL, *SECRETS, "preflight=true", "out=out"))
    runs = analysis.load("out")
    assert (runs["kernel.max_tokens"][0], runs["kernel.hf_token"][0]) == (64, "<secret>")


def test_secrets_reach_a_slurm_job_whose_script_only_its_owner_reads(slurm):
    done = run(*slurm, *KERNEL, *SECRETS, "backend=cpu", "hydra.launcher.setup=['export A=1']")
    assert_reached_the_job_alone(done)
    [script] = files_holding("export A=1")
    assert stat.S_IMODE(script.stat().st_mode) == 0o600


def test_new_token_resumes_and_a_sweep_of_tokens_is_refused():
    run(*KERNEL, "+kernel.hf_token=first-value", "out=out")
    assert "1 finished before" in run(*KERNEL, "+kernel.hf_token=second-value", "out=out").stderr
    done = run(*KERNEL, "+kernel.hf_token=first-value,second-value", status=2)
    assert_refused(done, "kernel.hf_token", "cannot be swept")


def test_timers_extra_info_loses_its_secrets():
    script = """
from runner import Timer
timer = Timer(jax_fn=False)
timer.chrono_fun(abs, 1)
timer.report("runs.csv", "abs", 8, extra_info={"api_key": "made-up-value", "max_tokens": 64})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert analysis.load("runs.csv")["kernel.max_tokens"][0] == 64 and not files_holding("made-up")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_tokens", 64), ("tokens", "many"), ("tokenizer", "gpt2"), ("eos_token", "</s>")),
        *(("pad_token_id", 0), ("token_file", "hub.txt"), ("use_auth_token", True), ("key", 42)),
        *(
            ("key", "threefry"),
            ("sort_key", "length"),
            ("num_key_value_heads", 8),
            ("pass", "back"),
            ("n_pass", 2000),
            ("forward_pass", "conv2d"),
            ("low_pass", {"order": 2}),
            ("source", "abfs://container@account.invalid/set"),
            ("source", "https://example.org:8080/set@main"),
        ),
        *(
            ("author", "someone"),
            ("url", "https://example.org/set?split=train"),
            ("task", "sk-learn"),
        ),
    ],
)
def test_ordinary_option_stays_as_it_is(name, value):
    assert conceal({name: value}, "kernel", []) == {name: value}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("token", "abc"), ("wandb_api_key", "abc"), ("apiKey", "abc"), ("db_password", 1234)),
        *(("client_secret", "abc"), ("aws_secret_access_key", "abc"), ("wandb_key", "0f" * 20)),
        *(
            ("model", "hf_" + "aB" * 17),
            ("credentials", {"user": "abc"}),
            ("tokens_url", "x?token=abc"),
            ("db_pass", "abc"),
            ("my_pass", "Abc123"),
            ("api_keys", ["abc"]),
            ("url", "x?api_key=abc"),
            ("server", "Uid=me;Password=abc;"),
            ("url", "postgres://me:p@abc@db.invalid/x"),
            ("url", "postgres://me:p/abc@db.invalid/x"),
        ),
    ],
)
def test_secret_option_is_concealed(name, value):
    concealed = json.dumps(conceal({name: value}, "kernel", []))
    assert "<secret>" in concealed and "abc" not in concealed
