import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MPLBACKEND"] = "agg"

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """A user's working directory, with their kernels in it."""
    shutil.copy(Path(__file__).with_name("user_kernels.py"), tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def plan(workdir, monkeypatch, capsys):
    """The runner's command line inside this process, for requests that start no job."""
    from runner._cli import main

    def call(*args):
        monkeypatch.setattr(sys, "argv", ["runner", *args])
        handler = signal.getsignal(signal.SIGTERM)
        try:
            status = main()
        finally:
            signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(args, status, *capsys.readouterr())

    return call


@pytest.fixture
def analyse(capsys):
    """`python -m analysis`, inside this process."""
    from analysis._cli import main

    def call(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        return subprocess.CompletedProcess(args, status, *capsys.readouterr())

    return call


@pytest.fixture
def background(workdir):
    """Starts `python -m runner`, and ends it after the test if it still runs."""
    started = []

    def start(*args):
        command = [sys.executable, "-m", "runner", *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, **pipes, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
