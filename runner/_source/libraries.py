"""Libraries, which a version stands for: those that pip installs, and the native ones."""

import contextlib
import functools
import importlib.metadata
import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from runner._source.inputs import sampled_hash

_INSTALL_FOLDERS = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class Library:
    """A distribution by the name that pip knows it by, and the folder that it is installed in."""

    name: str
    version: str
    folder: Path


def install_folder(file: Path) -> Path | None:
    """Return the folder of installed packages that a file is in, if it is in one."""
    return next((folder for folder in file.parents if folder.name in _INSTALL_FOLDERS), None)


def library_of(file: Path) -> Library | None:
    """Return the library that a module's file belongs to. A user's own project is none."""
    folder = install_folder(file)
    if folder is None:
        return None
    parts = file.relative_to(folder).parts
    # Several libraries may share a namespace package, which has no __init__.py.
    depth = 1 if (folder / parts[0] / "__init__.py").exists() else 2
    return _library_holding(folder, "/".join(parts[:depth]))


@functools.cache
def _library_holding(folder: Path, package: str) -> Library | None:
    # Most libraries have their package's name, and asking all of them takes a tenth of a second.
    for name in (package, None):
        for distribution in importlib.metadata.distributions(name=name, path=[str(folder)]):
            if _holds(distribution, package):
                if _is_built_from_a_local_project(distribution):
                    return None
                return Library(distribution.name, _version(distribution), folder)
    return None


def _holds(distribution: importlib.metadata.Distribution, package: str) -> bool:
    if files := distribution.read_text("RECORD"):
        return any(f"\n{package}{end}" in f"\n{files}" for end in "/,")
    # A system's package manager may leave the list of files out.
    names = (distribution.read_text("top_level.txt") or distribution.name).split()
    return package.removesuffix(".py") in names


def _origin(distribution: importlib.metadata.Distribution) -> dict:
    """Return pip's record of where a distribution came from, unless that was an index."""
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def _is_built_from_a_local_project(distribution: importlib.metadata.Distribution) -> bool:
    """Say whether `pip install .` made it. People edit and reinstall those under one version."""
    origin = _origin(distribution)
    # conda and Spack build from folders too, but those are gone.
    return "dir_info" in origin and Path(url2pathname(urlparse(origin["url"]).path)).is_dir()


def _version(distribution: importlib.metadata.Distribution) -> str:
    commit = _origin(distribution).get("vcs_info", {}).get("commit_id")
    return f"{distribution.version}@{commit[:12]}" if commit else distribution.version


@functools.cache
def installed_version(name: str, folder: Path | None = None) -> str | None:
    """Return a library's version as `library_of` gives it, from a folder or from sys.path."""
    path = [str(folder)] if folder else sys.path
    return next(map(_version, importlib.metadata.distributions(name=name, path=path)), None)


_OF_ONE_MAKER = re.compile(
    r"lib(cuda|cudart|cublas|cublasLt|cudnn|cufft|cusolver|cusparse|nvJitLink|nvshmem_host|cudecomp"
    r"|nccl|nccl-net|rccl|rccl-net|amdhip64|rocblas|hipblaslt|rocfft|MIOpen|fabric|ucp|ucc"
    r"|mpiwrapper|fftw3f?)(?=\.so)"
)
# Each of these has makers whose files have different names.
_INTERFACES = {
    "BLAS": re.compile(
        r"lib(blas|openblas\w*|flexiblas|mkl_rt|blis|sci_\w+|armpl\w*|nvpl_blas\w*)\b"
    ),
    "LAPACK": re.compile(r"liblapack\b"),
    "MPI": re.compile(r"lib(mpi|mpich|mpi_(cray|gnu|intel|nvidia|amd|ibm)\w*)\b"),
}
_VERSION = re.compile(r"\d+(\.\d+)+")


def loaded_libraries() -> dict[str, str]:
    """Return a version and a hash of each native library that a `module load` can exchange.

    Only Linux says what is loaded.
    """
    found = defaultdict(set)
    with contextlib.suppress(OSError):
        mappings = Path("/proc/self/maps").read_text(errors="replace")
        for file in set(re.findall("/.*", mappings)):
            if name := _name_of(file):
                found[name].add(_build_of(Path(file)))
    return {name: " + ".join(sorted(builds)) for name, builds in found.items()}


@functools.cache
def _name_of(mapped: str) -> str | None:
    file = Path(mapped)
    if not re.search(r"\.so[.\d]*$", file.name):
        return None
    if known := _OF_ONE_MAKER.match(file.name):
        return known[0]
    # A wheel's own copy goes by that library's version, and only some jobs may load it.
    names = (name for name, pattern in _INTERFACES.items() if pattern.match(file.name))
    name = next(names, None)
    return None if name and install_folder(file) else name


@functools.cache
def _build_of(file: Path) -> str:
    """The hash tells two builds of one version apart, and two copies of one build are the same."""
    version = _VERSION.search(file.name)
    return f"{version[0]}@{sampled_hash(file)}" if version else sampled_hash(file)
