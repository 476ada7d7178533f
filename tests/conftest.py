import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MPLBACKEND"] = "agg"
# The tests start Python some hundred times, and each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import jax
import pytest

# Its import closes all log handlers, and absl's would then close the stream that pytest captures.
import submitit  # noqa: F401
from commands import RUNNER, SUPPORT, required_program

jax.config.update("jax_num_cpu_devices", 8)

# Most tests of these run whole sweeps, or compile a real application, or simulate many studies.
SLOW_MODULES = (
    *("applications", "estimates", "identity", "interruptions", "preflight", "python_sweep"),
    *("ranks", "rerun", "revisions", "rounds", "transformer", "tune", "two_hosts", "variables"),
    *("inputs", "meant_work", "secrets", "field_units", "scripts", "third_party", "mpiexec"),
    *("steps", "gpu_paths", "files_kept", "any_layout", "library_jit", "executables"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW_MODULES or "_cluster" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """A user's working directory, with their kernels in it."""
    shutil.copy(SUPPORT / "user_kernels.py", tmp_path / "mine.py")
    shutil.copy(SUPPORT / "step_kernels.py", tmp_path / "steps.py")
    shutil.copy(SUPPORT / "misleading_kernels.py", tmp_path / "misleading.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def scripts(workdir):
    """The same directory, with the user's scripts too."""
    return shutil.copytree(SUPPORT / "scripts", workdir, dirs_exist_ok=True)


@pytest.fixture
def plan(workdir, monkeypatch, capsys):
    """The runner's command line inside this process, for requests that start no job."""
    from runner._command.cli import main
    from runner._source import files

    def call(*args):
        # A real command is a process of its own, and so sees the files as they are now.
        files.defining_file.cache_clear()
        files.file_hash.cache_clear()
        files.variables_set_first.cache_clear()
        monkeypatch.setattr(sys, "argv", ["runner", *args])
        handler = signal.getsignal(signal.SIGTERM)
        try:
            status = main()
        except SystemExit as ending:
            # Hydra ends the process after some of its own flags.
            status = ending.code
        finally:
            signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(args, status, *capsys.readouterr())

    return call


@pytest.fixture
def pretend(monkeypatch):
    """Has the jobs of `plan` measure what the test says, without a process."""
    from pretending import PretendedJobs

    return PretendedJobs(monkeypatch)


@pytest.fixture
def analyse(capsys):
    """`python -m analysis`, inside this process."""
    from analysis._commands.cli import main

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
        command = [*RUNNER, *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A shell script's `make test &` ignores Ctrl-C, and a child inherits that unless there is a
        # handler.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(command, **pipes, start_new_session=True))
        signal.signal(signal.SIGINT, handler)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def _free_ports(count):
    """The first of some consecutive ports, below those that the system hands out."""
    # Each of pytest's processes may start a cluster at the same moment.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for first in range(16817 + 100 * worker, 30000, count):
        try:
            for port in range(first, first + count):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        return first


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = required_program("chromium")
    flags = ["headless", "no-first-run", f"user-data-dir={tmp_path_factory.mktemp('browser')}"]
    unwanted = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags += [f"disable-{feature}" for feature in unwanted]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(required_program("chromedriver"))
    ) as driver:
        yield driver


@pytest.fixture(scope="session")
def _cluster():
    required_program("slurmctld")
    sandbox = SUPPORT / "slurm-sandbox"
    # Not under tmp_path, whose name is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp") as folder:
        subprocess.run(
            [sandbox, "up", folder],
            check=True,
            env=os.environ | {"SANDBOX_PORT": str(_free_ports(5))},
        )
        yield f"{folder}/slurm.conf"
        subprocess.run([sandbox, "down", folder], check=True)


@pytest.fixture
def slurm(_cluster, workdir, monkeypatch):
    """A real Slurm of four nodes, each with 8 cores of two threads, and 4 GPUs.

    Gives the arguments that select it.
    """
    monkeypatch.setenv("SLURM_CONF", _cluster)
    launcher = (
        "hydra/launcher=slurm",
        "hydra.launcher.devices_per_node=4",
        "hydra.launcher.coordinator_host=127.0.0.1",
    )
    yield *launcher, "out=out"
    subprocess.run(["scancel", "--partition=sandbox"], check=True)


@pytest.fixture
def wrap(workdir, monkeypatch):
    """Puts shell lines in front of one of Slurm's commands."""

    def install(command, lines):
        path = workdir / "bin" / command
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\nreal={shutil.which(command)}\n{lines}\nexec $real "$@"\n')
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")

    return install
