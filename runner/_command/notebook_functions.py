"""Gives a function that no file holds, such as a notebook's, a module that jobs can import."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.records.secrets import SHORTEST_PART, is_secret
from analysis.records.writing import replacing, write_atomically
from runner._command.fingerprint import fingerprint
from runner._launch.directory import STORE, stored_folder
from runner._messages import Refused
from runner._unstable.jax_pickling import pickle_function

_MODULE = '''"""A kernel that runner.sweep was given. Its fingerprint is {fingerprint}."""

import pickle
from pathlib import Path

globals()["{name}"] = pickle.loads((Path(__file__).parent / "kernel.pickle").read_bytes())
'''


@dataclass(frozen=True)
class Importable:
    """A kernel's dotted name, and the folder that must be on the path for it, if there is one."""

    target: str
    folder: Path | None = None


def make_importable(kernel: Callable[..., Any]) -> Importable:
    """Name the function, and store it unless a module has it.

    The stored module's text changes exactly when the function or something that it uses does, so
    its rows go stale as those of a file do. Jobs that are queued keep their own version.
    """
    if not callable(kernel):
        raise TypeError(f"kernel must be a name or a function, not {type(kernel).__name__}.")
    if target := _name_in_a_module(kernel):
        return Importable(target)
    name = getattr(getattr(kernel, "func", kernel), "__name__", "")
    name = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else "kernel"
    try:
        pickled, mark = pickle_function(kernel), fingerprint(kernel)
    except Exception as error:
        raise Refused(
            f"{name} uses something that cannot be sent to another process ({error}): "
            "make that inside the function."
        ) from None
    _require_no_secret(name, pickled)
    try:
        folder = stored_folder(f"{name}-{mark}")
        with replacing(folder / "kernel.pickle") as draft:
            draft.touch(0o600)
            draft.write_bytes(pickled)
        write_atomically(folder / "cell.py", _MODULE.format(name=name, fingerprint=mark))
    except OSError as error:
        raise Refused(
            f"{name} cannot be stored for its jobs in {Path.cwd() / STORE} ({error.strerror}): "
            "work in a folder that you can write to."
        ) from None
    return Importable(f"cell.{name}", folder)


def _require_no_secret(function: str, pickled: bytes) -> None:
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_PART and is_secret(name, value) and os.fsencode(value) in pickled:
            raise Refused(
                f"{function} holds the value of {name}, which would be written to a file: "
                f'read os.environ["{name}"] inside the function.'
            )


def _name_in_a_module(kernel: Callable[..., Any]) -> str | None:
    module, name = getattr(kernel, "__module__", None), getattr(kernel, "__name__", None)
    if not name or module == "__main__" or not hasattr(sys.modules.get(module or ""), "__file__"):
        return None
    try:
        return f"{module}.{name}" if pkgutil.resolve_name(f"{module}:{name}") is kernel else None
    except (ValueError, AttributeError):
        return None
