"""Each test here names one private part of Python or JAX, and fails when an upgrade changes it."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from synthetic import save

from runner._inspect.lowered import constant_shapes

pytestmark = pytest.mark.usefixtures("workdir")


def printed_with_hooks(code):
    """A hook lasts as long as its process."""
    program = f"import os\nfrom runner._unstable.python_hooks import *\n{code}"
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_audit_hook_tells_of_files_and_processes():
    code = """
on_files(lambda path, flags, caller: print(path, flags & 3), lambda: print("process"))
open("a", "w"), open("a"), os.replace("a", "b"), os.fsencode("c"), os.system("true")
"""
    assert printed_with_hooks(code) == ["a", "1", "a", "0", "b", "1", "c", "2", "process"]


def test_listings_and_tests_for_a_file_are_told_of():
    code = """
on_searches(lambda path, caller: print(path), lambda path, caller: print("no", path))
os.listdir("."), os.scandir("..").close(), os.path.exists("."), os.path.exists("a")
"""
    assert printed_with_hooks(code) == [".", "..", "no", "a"]


def test_class_of_environ_can_be_exchanged():
    code = """
from os import environ
on_variables(lambda name, caller: print(name), lambda caller: print("all"))
environ.get("A"), os.getenv("B"), "C" in environ, next(iter(environ))
"""
    assert printed_with_hooks(code) == ["A", "B", "C", "all"]


def test_imports_go_through_the_loaders_get_code():
    save("plain.py", "X=1")
    code = """
on_modules(lambda name, path: name == "plain", lambda name, path, text: print(name, text.decode()))
import plain
"""
    assert printed_with_hooks(code) == ["plain", "X=1"]


def test_lowered_program_has_its_constants_in_its_text_or_in_const_args():
    table = np.arange(4096, dtype="float32").reshape(64, 64)
    assert (64, 64) in constant_shapes(jax.jit(lambda u: u * table).lower(1.0))
