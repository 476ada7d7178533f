"""Finds a kernel's source file without importing it: a login node may be unable to."""

import ast
import functools
import hashlib
import importlib.util
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from runner._errors import Refused


def is_built_in(target: object) -> bool:
    return isinstance(target, str) and target.startswith("kernels._")


@functools.cache
def source_hash(target: str) -> str:
    # Git on Windows changes line ends, not the kernel.
    return hashlib.sha256(_defining_file(target).read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]


def _defining_file(target: str, depth: int = 0) -> Path:
    """Follows `from module import name`, so that a package's __init__.py does not stand in for the kernel."""
    parts = target.split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts) or parts[-1] == "py":
        raise Refused(f"kernel._target_ '{target}' is malformed: write module.function, as in heat.heat.")
    spec, name = _locate(parts)
    path = Path(spec.origin or "")
    if not path.is_file():
        raise Refused(f"kernel {target} was not found: {spec.name} has no module {name}.")
    if path.suffix != ".py":
        return path
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes(), path)))
    except (SyntaxError, ValueError) as error:
        raise Refused(f"{path} is not valid Python: {error}.") from None

    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if name in defined:
        return path
    imports = [(node, alias) for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names]
    for node, alias in imports:
        if (alias.asname or alias.name) in (name, "*") and depth < 8:
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
            try:
                return _defining_file(f"{module}.{name if alias.name == '*' else alias.name}", depth + 1)
            except Refused:
                if alias.name != "*":
                    return path
    if "__getattr__" in defined or any(isinstance(node, ast.Name) and node.id == "globals" for node in nodes):
        return path
    raise Refused(f"kernel {target} was not found: {path} does not define {name}.")


def _locate(parts: list[str]) -> tuple[ModuleSpec, str]:
    """The innermost module of a dotted name, and the name that follows it."""
    spec = importlib.util.find_spec(parts[0])
    if spec is None:
        raise Refused(
            f"kernel {'.'.join(parts)} was not found: put {parts[0]}.py in the working directory, or install it."
        )
    for part in parts[1:-1]:
        # By its last name alone, because a namespace package would look for its parent among the imported ones.
        inner = PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
        if inner is None:
            return spec, part
        inner.name = f"{spec.name}.{part}"
        spec = inner
    return spec, parts[-1]
