"""Imported once by the fork server, so that no job pays for it. Nothing here may start a JAX backend."""

import gc

import numpy.fft
import numpy.random  # noqa: F401

from runner import _machine
from runner._measure import (
    guard,  # noqa: F401
    worker,  # noqa: F401
)

_machine.versions()
# A collection in a fork would write to, and so copy, every page that holds one of these objects.
gc.freeze()
