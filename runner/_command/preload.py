"""What the fork server imports, so that no job pays for it. Nothing here may start a backend."""

import contextlib
import gc
import importlib
import os

from runner import _machine
from runner._process.fork_server import SAFE_PATH

_MODULES = (
    "numpy.fft",
    "numpy.random",
    "runner._process.forked",
    "runner._measure.worker",
    "runner._preflight.worker",
)

os.environ.pop(SAFE_PATH, None)
gc.disable()
# As JAX is imported, its CUDA plugin asks for a driver, and prints that there is none.
_errors, _nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
os.dup2(_nowhere, 2)
for _module in _MODULES:
    # A job that needs the module will say what is wrong with it.
    with contextlib.suppress(Exception):
        importlib.import_module(_module)
os.dup2(_errors, 2)
os.close(_errors)
os.close(_nowhere)
_machine.versions()
# A collection in a fork would write to, and so copy, every page that holds one of these objects.
gc.freeze()
gc.enable()
