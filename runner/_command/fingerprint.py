"""A hash of a function and all that it uses, which is the same in every process.

A pickle will not do: it holds the name of the cell's file, which each run of a cell changes.
"""

import dis
import hashlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
_READS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
# Python and libraries keep these on a class, and they say nothing of what it does.
_BOOKKEEPING = (
    *("__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotate_func__", "__annotations_cache__", "__annotations__"),
)


def fingerprint(value: object) -> str:
    """Hash a value by what it is made of."""
    digest = hashlib.sha256()
    for part in _parts(value, {}):
        digest.update(part if isinstance(part, bytes) else part.encode(errors="backslashreplace"))
        digest.update(b"\0")
    return digest.hexdigest()[:12]


def _parts(value: Any, seen: dict[int, object]) -> Iterator[str | bytes]:
    if isinstance(value, PLAIN):
        yield repr(value)
    elif isinstance(value, types.ModuleType):
        yield f"module {value.__name__}"
        # One that no import finds is pickled with all that it holds.
        if value.__name__ not in sys.modules:
            yield from _parts(
                {name: each for name, each in vars(value).items() if name[:2] != "__"}, seen
            )
    elif name := importable_name(value):
        yield name
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype} {value.shape}", value.tobytes())
    elif id(value) in seen:
        yield "again"
    else:
        # Only what refers back to itself is cut short, so that sharing makes no difference.
        seen[id(value)] = value
        yield type(value).__qualname__
        for member in members(value):
            yield from _parts(member, seen)
        yield "end"
        del seen[id(value)]


def importable_name(value: object) -> str | None:
    """Name what a job imports for itself. The row records the hash or version of its module."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module == "__main__":
        return None
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}.{name}" if found is value or module == "builtins" else None


def members(value: Any) -> list[Any]:
    """Return what a value is made of. That is nothing for one that cannot be pickled."""
    if value is os.environ:
        return []
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, dict | types.MappingProxyType):
        return [each for pair in value.items() for each in pair]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, types.FunctionType):
        names = sorted(_names_in(value.__code__) & value.__globals__.keys() - {"__name__"})
        used = {name: value.__globals__[name] for name in names}
        closure = [each for cell in value.__closure__ or () for each in _contents(cell)]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, closure, used]
        return [*parts, *vars(value).items()]
    if isinstance(value, type):
        own = {name: each for name, each in vars(value).items() if name not in _BOOKKEEPING}
        return [value.__qualname__, value.__bases__, own]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return []
    return [list(each) if isinstance(each, Iterator) else each for each in reduced]


def _contents(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _names_in(code: types.CodeType) -> set[str]:
    """Return the global names that some code reads, inner functions included."""
    read = {each.argval for each in dis.get_instructions(code) if each.opname in _READS_A_GLOBAL}
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return read.union(*map(_names_in, inner))
