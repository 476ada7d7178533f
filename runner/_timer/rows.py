"""The columns of a Timer's row that are not times, and whether its labels agree with what ran."""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from analysis.records.dims import dims_text
from analysis.records.identity import Imports, to_json
from analysis.records.schema import FORMAT, Row, Status
from analysis.records.secrets import conceal, secrets_of
from analysis.records.text import counted, one_line
from runner._source.files import file_hash
from runner._source.imports import find_sources
from runner._source.libraries import loaded_libraries
from runner._source.revisions import working_commit
from runner._variables import inherited_variables

_STARTED = time.time()


def described_row(
    function: object,
    precision: Any,
    backend: object,
    counts: Mapping[str, Any],
    extra_info: Mapping[str, Any],
) -> Row:
    """Check the arguments of `report`. The counts are x, y, z, px, py and nodes."""
    whole: dict[str, Any] = {name: _whole_number(name, value) for name, value in counts.items()}
    name = one_line(str(function))
    if not name:
        raise ValueError("report needs a name for the function.")
    given = {str(key): value for key, value in extra_info.items()}
    options = conceal(given, "extra_info", secrets_of(os.environ))
    return Row(
        **whole,
        function=name,
        precision=one_line(precision) if isinstance(precision, str) else np.dtype(precision).name,
        backend=one_line(str(backend)),
        options=json.dumps(options, default=_to_json_value, sort_keys=True),
        devices=whole["px"] * whole["py"],
        grid=dims_text(whole[axis] for axis in "xyz"),
    )


def _whole_number(name: str, value: Any) -> int:
    try:
        if float(value) >= 1 and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"report's {name} must be a whole number of 1 or more, not {value!r}.")


def _to_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def circumstances(modules: Collection[str]) -> Row:
    """Return the Source and the variables of a row whose functions are from these modules.

    The script itself is not hashed, since people edit its sizes from run to run.
    """
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    own_file = Path(script).parent.resolve() / Path(script).name if script else None
    sources = find_sources(modules, own_file, own_package="")
    hashes = {name: _hash_as_imported(path) for name, path in sources.files.items()}
    return Row(
        format=FORMAT,
        status=Status.OK,
        env=to_json(inherited_variables(None)),
        imports=str(Imports(hashes, sources.versions, loaded_libraries())),
        git_commit=working_commit(),
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _hash_as_imported(path: Path) -> str:
    """A file that was edited while the script ran is no longer the code that it imported."""
    return file_hash(path) + ("-edited" if path.stat().st_mtime > _STARTED else "")


_PLATFORM_OF_BACKEND = {"nccl": "gpu", "cuda": "gpu", "gpu": "gpu", "gloo": "cpu", "cpu": "cpu"}
_NAMED_PRECISION = re.compile(r"b?float16|float(32|64)|complex(64|128)")


class SeenArrays:
    """The types and the devices of the timed calls' inputs and outputs."""

    def __init__(self) -> None:
        self.dtypes: dict[str, Any] = {}
        self._devices: set[Any] = set()

    def add(self, *trees: Any) -> None:
        """Look at the arrays in these values."""
        # They may be anything, and their timing stands without this.
        with contextlib.suppress(Exception):
            for leaf in jax.tree.leaves(trees):
                if isinstance(leaf, jax.Array | np.ndarray):
                    self.dtypes[str(leaf.dtype)] = leaf.dtype
                if isinstance(leaf, jax.Array):
                    self._devices |= leaf.sharding.device_set

    def contradictions(self, labels: Row, observed: Row) -> str:
        """Say where the labels contradict what ran. The text is empty if they do not."""
        found = [*self._check_precision(labels.precision), *self._check_place(labels, observed)]
        return "; ".join(found) + "." if found else ""

    def _check_precision(self, label: str) -> Iterator[str]:
        inexact = [dtype for dtype in self.dtypes.values() if jnp.issubdtype(dtype, jnp.inexact)]
        found = {jnp.finfo(dtype).dtype.name for dtype in inexact}
        is_checkable = found and _NAMED_PRECISION.fullmatch(label.lower())
        if is_checkable and jnp.finfo(label.lower()).dtype.name not in found:
            yield f"precision is {label}, and the data was {' and '.join(sorted(found))}"

    def _check_place(self, labels: Row, observed: Row) -> Iterator[str]:
        backend = labels.backend.lower()
        # Under mpi4jax, JAX does not know of the other processes.
        if not self._devices or "mpi" in backend:
            return
        platforms = {device.platform for device in self._devices}
        if backend in _PLATFORM_OF_BACKEND and _PLATFORM_OF_BACKEND[backend] not in platforms:
            where = " and ".join(sorted(platforms)).upper()
            yield f"backend is {labels.backend}, and the arrays were on {where}"
        count = len(self._devices)
        # Each process may have had arrays of its own.
        if labels.devices not in (count, count * (observed.processes or 1)):
            devices = counted(count, "device")
            yield f"px times py is {labels.devices}, and the arrays were on {devices}"
        if observed.nodes and labels.nodes != observed.nodes:
            yield f"nodes is {labels.nodes}, and it ran on {observed.nodes}"
