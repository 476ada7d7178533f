"""The hashes of the files and variables that a kernel reads, and whether they have changed."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from analysis.records.secrets import could_be_secret

# These stand in place of a hash, for what a kernel has looked for in vain.
MISSING, UNSET = "missing", "unset"
# In a submitter's record, for a variable that the launcher sets anew for each job.
BY_JOB = "job"

# After `FOLDER/*.SUFFIX`, this says that only the names of those files count.
NAMES = " (names)"

# Of a larger file, only so many blocks are read.
_WHOLE_BYTES = 2**24
_BLOCKS, _BLOCK_BYTES = 16, 2**16


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def content_hash(data: bytes) -> str:
    """Hash the bytes of a module or of a small file."""
    # Git on Windows changes the line ends, and not the program.
    return _digest(data.replace(b"\r\n", b"\n"))


def sampled_hash(path: Path, also: object = "") -> str:
    """Hash a large file by its size and a few blocks, from its start to its end."""
    size = path.stat().st_size
    blocks = [f"{size} {also}".encode()]
    with path.open("rb") as file:
        for block in range(_BLOCKS):
            file.seek(max(0, size - _BLOCK_BYTES) * block // (_BLOCKS - 1))
            blocks.append(file.read(_BLOCK_BYTES))
    return _digest(b"".join(blocks))


def input_name(path: Path, here: Path) -> str:
    """Name a file so that a project may be moved, and a row shows no home directory."""
    if path.is_relative_to(here):
        return str(path.relative_to(here))
    home = Path.home()
    return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)


def input_hash(name: str, here: Path) -> str:
    """Hash what `input_name` has named. `FOLDER/*.SUFFIX` stands for all such files."""
    path = here / (Path(name).expanduser() if name.startswith("~/") else name)
    try:
        if path.name.endswith(NAMES):
            found = path.parent.glob(path.name.removesuffix(NAMES))
            return _digest(repr(sorted(each.name for each in found)).encode())
        if path.name.startswith("*"):
            files = sorted(path.parent.glob(path.name))
            facts = [(each.name, each.stat().st_size, _edited(each, here)) for each in files]
            return _digest(repr(facts).encode()) if files else MISSING
        if path.stat().st_size > _WHOLE_BYTES:
            return sampled_hash(path, _edited(path, here))
        return content_hash(path.read_bytes())
    except OSError:
        return MISSING


def _edited(path: Path, here: Path) -> int:
    """Return when a file was last written, unless it lies where each job gets a new copy of it."""
    staging = (tempfile.gettempdir(), "/tmp", "/dev/shm")
    is_staged = any(map(path.is_relative_to, staging)) and not path.is_relative_to(here)
    return 0 if is_staged else path.stat().st_mtime_ns


def variable_hash(value: str | None) -> str:
    """Hash a variable's value, which is None if it is not set."""
    return UNSET if value is None else _digest(os.fsencode(value))


def hash_environment(environment: Mapping[str, str], by_job: Collection[str] = ()) -> str:
    """Record an environment so that `recorded_hash` can be asked for a name, and none is shown."""
    return " ".join(
        f"{variable_hash(name)}={BY_JOB if name in by_job else variable_hash(value)}"
        for name, value in sorted(environment.items())
        if not could_be_secret(name, value)
    )


def recorded_hash(record: str, name: str) -> str:
    """Return a variable's hash in a record from `hash_environment`."""
    return record.partition(f"{variable_hash(name)}=")[2].partition(" ")[0] or UNSET
