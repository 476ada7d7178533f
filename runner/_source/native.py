"""The native libraries that this process has loaded, of those that a `module load` can exchange."""

import contextlib
import functools
import re
from collections import defaultdict
from pathlib import Path

from runner._source.inputs import sampled_hash
from runner._source.libraries import install_folder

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
    """Return a version and a hash for each, by its name. Only Linux says what is loaded."""
    found = defaultdict(set)
    with contextlib.suppress(OSError):
        mappings = Path("/proc/self/maps").read_text(errors="replace")
        for file in set(re.findall(r" (/.*\.so[.\d]*)$", mappings, re.MULTILINE)):
            if name := _name_of(Path(file)):
                found[name].add(_build_of(Path(file)))
    return {name: " + ".join(sorted(builds)) for name, builds in found.items()}


def _name_of(file: Path) -> str | None:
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
