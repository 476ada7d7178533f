"""The columns of a Timer's row that are not times: what the user says, and where it ran."""

import json
import os
import sys
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from analysis.records.dims import dims_text
from analysis.records.identity import Imports, to_json
from analysis.records.schema import FORMAT, Row, Status
from analysis.records.secrets import conceal, secrets_of
from analysis.records.text import one_line
from runner._source.files import file_hash
from runner._source.imports import find_sources
from runner._source.native import loaded_libraries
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
