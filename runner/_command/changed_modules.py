"""Holds the modules that a function uses against a new import of them, which is what a job gets."""

import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from analysis.records.variables import speed_variables
from runner._command.fingerprint import PLAIN, fingerprint, importable_name, members
from runner._messages import Refused
from runner._python_path import module_arguments, put_working_directory_first
from runner._source.imports import imported_file, is_users_module

# A module's name, and that of one of its attributes.
Attribute = tuple[str, str]

_ABSENT = "absent"


@dataclass(frozen=True)
class _State:
    """JAX's config, and each attribute's fingerprint, or None if its module is not there."""

    marks: list[str | None]
    config: dict[str, str]


def require_as_imported(kernel: object, variables: Mapping[str, str]) -> dict[str, str]:
    """Refuse a kernel that uses what only this process has. `variables` are those of its jobs.

    Return further variables, by which the jobs get this process's changes to `jax.config`.
    """
    attributes = _attributes_used(kernel)
    here, fresh = _state(attributes), _state_of_a_new_process(attributes, variables)
    changed = [n for n, mark in enumerate(fresh.marks) if mark not in (None, here.marks[n])]
    if changed:
        # A value such as the time of the import differs in every process, and is no change.
        again = _state_of_a_new_process(attributes, variables)
        changed = [n for n in changed if again.marks[n] == fresh.marks[n]]
    if changed:
        # A function differs along with any value that it reads, so that value is named first.
        module, name = min(
            (attributes[n] for n in changed), key=lambda each: callable(_value(each))
        )
        raise Refused(
            f"{module}.{name} has changed since {module} was imported, and a job would import it "
            "anew: change it inside the kernel or pass it as an option, and reload the module."
        )
    return {name: value for name, value in here.config.items() if fresh.config.get(name) != value}


def _attributes_used(kernel: object) -> list[Attribute]:
    """Find those of any module that the kernel leads to, whose names any of its code mentions."""
    names: set[str] = set()
    modules: set[str] = set()
    seen: dict[int, object] = {}
    found: set[Attribute] = set()
    waiting = [kernel]
    while waiting:
        _follow(waiting, seen, names, modules)
        # An import inside a function leaves only the module's name.
        modules |= names & sys.modules.keys()
        for module in list(modules):
            own = (
                vars(sys.modules[module])
                if imported_file(module) or _is_a_namespace(module)
                else {}
            )
            for name in names & own.keys():
                if isinstance(own[name], types.ModuleType):
                    waiting += [] if id(own[name]) in seen else [own[name]]
                elif _counts((module, name)) and (module, name) not in found:
                    found.add((module, name))
                    waiting.append(own[name])
    return sorted(found | set(_patches({module.partition(".")[0] for module in modules})))


def _follow(
    waiting: list[Any], seen: dict[int, object], names: set[str], modules: set[str]
) -> None:
    """Collect the names and the modules in these values, and in all that they are made of."""
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            names.add(value)
        elif not isinstance(value, (*PLAIN, np.ndarray, jax.Array)) and id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, types.ModuleType):
                modules |= {value.__name__} & sys.modules.keys()
                continue
            if importable_name(value):
                modules.add(value.__module__)
                names.add(value.__qualname__.partition(".")[0])
                if not _is_users(value.__module__):
                    continue
                value = _unwrapped(value)
            waiting += members(value)


def _is_a_namespace(module: str) -> bool:
    return hasattr(sys.modules[module], "__path__") and not getattr(
        sys.modules[module], "__file__", None
    )


def _is_users(module: str) -> bool:
    file = imported_file(module)
    return file is not None and is_users_module(module, str(file), "")


def _counts(attribute: Attribute) -> bool:
    """A library has caches and registries that change as it is used, so only its settings count."""
    module, name = attribute
    if name.startswith("__") or module == "__main__":
        return False
    return _is_users(module) or (isinstance(_value(attribute), PLAIN) and not name.startswith("_"))


def _patches(packages: set[str]) -> Iterator[Attribute]:
    """Find the functions of a cell or a script that have been put into these packages."""
    # A script's own hooks, such as `sys.excepthook`, are no part of a kernel.
    libraries = packages - {"__main__", *sys.stdlib_module_names}
    for name, module in list(sys.modules.items()):
        # A lazy module is of another type, and would load if it were asked for its attributes.
        if name.partition(".")[0] in libraries and type(module) is types.ModuleType:
            for attribute, value in list(vars(module).items()):
                if (
                    type(value) is types.FunctionType
                    and value.__globals__.get("__name__") == "__main__"
                ):
                    yield name, attribute


def _value(attribute: Attribute) -> Any:
    return vars(sys.modules[attribute[0]]).get(attribute[1], _ABSENT)


def _unwrapped(value: Any) -> Any:
    """A jitted or a cached function holds what it has been called with."""
    is_wrapper = callable(value) and not isinstance(value, type | types.FunctionType)
    return inspect.unwrap(value) if is_wrapper else value


def _state(attributes: list[Attribute]) -> _State:
    def mark(attribute: Attribute) -> str | None:
        if attribute[0] not in sys.modules:
            return None
        value = _unwrapped(_value(attribute))
        is_its_own = importable_name(value) and value.__module__ == attribute[0]
        return fingerprint(members(value) if is_its_own else value)

    # The precision sets this one.
    config = {
        name.upper(): str(value)
        for name, value in jax.config.values.items()
        if isinstance(value, str | int) and name != "jax_enable_x64"
    }
    return _State(list(map(mark, attributes)), speed_variables(config))


def _state_of_a_new_process(attributes: list[Attribute], variables: Mapping[str, str]) -> _State:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "state.json")
        file.write_text(json.dumps(attributes))
        # A module may start JAX, which would take most of a GPU.
        environment = {**os.environ, **variables, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        command = [sys.executable, "-B", *module_arguments(__name__), str(file)]
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        # If a module cannot be imported, each job will say why.
        return (
            _State(**json.loads(file.read_text())) if done.returncode == 0 else _state(attributes)
        )


def _write_state(file: Path) -> None:
    attributes = [(module, name) for module, name in json.loads(file.read_text())]
    for module in dict(attributes):
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    file.write_text(json.dumps(vars(_state(attributes))))


if __name__ == "__main__":
    put_working_directory_first()
    _write_state(Path(sys.argv[1]))
