"""The printed output of nccl-tests, as runs of our own collectives."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._read.cells import Problems
from analysis._warn import Unreadable, warn
from analysis.records.dims import grid_text
from analysis.records.errors import InputError
from analysis.records.identity import to_json
from analysis.records.schema import Kind, Row, Status

BACKEND = "nccl-tests"

_HEADER = re.compile(r"\bsize\s+count\s+type\b.*\balgbw\s+busbw\b.*")
_RANK = re.compile(r"\bRank +(\d+) +(?:Group +(\d+) +)?Pid +\d+ +on +(\S+) +device .*?\] *(.*)")
_PROGRAM = re.compile(r"\b([a-z_]+?)_perf(?:_mpi)?\b")
_VERSION = re.compile(r"NCCL version (\d+\.\d+\.\d+)")
# What mpirun --tag-output and srun --label put in front of a line.
_LABEL = re.compile(r"^(\[\d+,\d+\]<stdout>:| *\d+: )")
# NCCL's own log may break into a line, whose rest then follows on the next.
_LOG = re.compile(r"\S+:\d+:\d+ \[\d+\] (\S+ )?NCCL (INFO|WARN).*")
_KINDS = {
    "allreduce": Kind.ALL_REDUCE,
    "allgather": Kind.ALL_GATHER,
    "reducescatter": Kind.REDUCE_SCATTER,
    "alltoall": Kind.ALL_TO_ALL,
    "sendrecv": Kind.PPERMUTE,
}
_DTYPES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "f8e4m3": "float8_e4m3",
    "f8e5m2": "float8_e5m2",
}
# Below this many GB/s, two decimals are too few to show the ratio of two bandwidths.
_TELLING_GBPS = 1


@dataclass(frozen=True)
class _Test:
    """One run of one of its programs."""

    # All that was printed between the last table and this one.
    preamble: str
    names: list[str]
    # The cells of each line of the table, by its number.
    lines: dict[int, list[str]]


def is_nccl_tests(text: str) -> bool:
    """Say whether the text has one of its tables."""
    return "busbw" in text and bool(_HEADER.search(text))


def parse_nccl_tests(text: str, path: Path) -> tuple[pd.DataFrame, Problems]:
    """Return a row for each message, with its out-of-place time, and the lines left out."""
    rows: dict[int, dict[str, Any]] = {}
    problems: Problems = {}
    failures = []
    tests = _split_tests(text)
    for line, test in tests.items():
        messages = {}
        for number, cells in test.lines.items():
            try:
                messages[number] = _read_message(test.names, cells)
            except ValueError:
                problems[number] = "it is cut short, or other output broke into it"
        messages = {number: each for number, each in messages.items() if each["size"]}
        try:
            shared = _describe_test(test, list(messages.values()), path.stem, len(tests))
        except ValueError as error:
            failures.append(f"{path}, line {line}: {error}.")
        else:
            rows |= {n: (shared | _row_of(each)).known_cells() for n, each in messages.items()}
    if failures and not rows:
        raise InputError(failures[0])
    for failure in failures:
        warn(f"{failure} It is left out.", Unreadable)
    return pd.DataFrame.from_dict(rows, orient="index"), problems


def _split_tests(text: str) -> dict[int, _Test]:
    tests: dict[int, _Test] = {}
    preamble: list[str] = []
    table: dict[int, list[str]] | None = None
    begun = ""
    for number, line in enumerate(text.split("\n"), 1):
        line, breaks = _LOG.subn("", _LABEL.sub("", line))
        line, begun = begun + line, ""
        if breaks:
            begun = line
        elif header := _HEADER.search(line):
            table = {}
            tests[number] = _Test("\n".join(preamble), header[0].split(), table)
            preamble = []
        elif table is not None and re.match(r"\s*\d+\s+\d+\s+[a-z]", line):
            table[number] = line.split()
        elif "concluded" not in line:
            preamble.append(line)
    return tests


def _read_message(names: list[str], cells: list[str]) -> dict[str, Any]:
    """Read a line. Of two columns with one name, the first is the out-of-place one."""
    needed = [name for name in names if name != "timestamp"]
    if len(cells) < len(needed):
        raise ValueError
    message: dict[str, Any] = dict(reversed(list(zip(needed, cells, strict=False))))
    errors = [cell for name, cell in zip(needed, cells, strict=False) if name == "#wrong"]
    numbers = [name for name in ("size", "count", "time", "algbw", "busbw") if name in message]
    message |= {name: float(message[name]) for name in numbers}
    return message | {"is_wrong": any(cell != "N/A" and float(cell) > 0 for cell in errors)}


def _describe_test(test: _Test, messages: list[dict[str, Any]], stem: str, tests: int) -> Row:
    """Return what all of a test's rows share. The ValueError says why it cannot be used."""
    if "time" not in test.names:
        raise ValueError("its times are the host's, so run nccl-tests without -C 1")
    ranks = _RANK.findall(test.preamble)
    # With NCCL_TESTS_SPLIT, each group has a collective of its own.
    ranks = [rank for rank in ranks if rank[1] == ranks[0][1]]
    devices = len({rank[0] for rank in ranks})
    if devices < 2:
        raise ValueError("a collective needs two ranks, and `Using devices` must list them all")
    kind = _kind(test.preamble, stem if tests == 1 else "", messages, devices)
    if not _has_factor(messages, Kind(kind).bus_factor(devices)):
        raise ValueError(
            f"its bus bandwidths are not those of {kind} on the {devices} listed ranks"
        )
    version = _VERSION.search(test.preamble)
    return Row(
        function=str(kind),
        kind=kind,
        backend=BACKEND,
        px=devices,
        py=1,
        nodes=len({rank[2] for rank in ranks}),
        device_kind=", ".join(sorted({rank[3].strip() for rank in ranks})),
        nccl_version=version[1] if version else "",
    )


def _kind(preamble: str, stem: str, messages: list[dict[str, Any]], devices: int) -> Kind:
    """Go by the program's name in the output, then by the file's name, and then by the numbers."""
    if programs := _PROGRAM.findall(preamble):
        if kind := _KINDS.get(programs[-1].replace("_", "")):
            return kind
        raise ValueError(f"scalesweep has no collective like {programs[-1]}")
    named = [kind for name, kind in _KINDS.items() if name in re.sub(r"[\W_]", "", stem.lower())]
    if len(named) == 1:
        return named[0]
    if messages and messages[0].get("redop", "none") != "none":
        message = messages[-1]
        if message["size"] == message["count"] * devices * _item_size(message):
            return Kind.REDUCE_SCATTER
        # On two ranks, sendrecv prints the same.
        is_telling = any(each["algbw"] > _TELLING_GBPS for each in messages)
        if is_telling and not _has_factor(messages, 1):
            return Kind.ALL_REDUCE
    raise ValueError(
        "the output does not say which collective it timed, so save it in a file of its own with "
        "all_reduce, all_gather, reduce_scatter, alltoall or sendrecv in its name"
    )


def _has_factor(messages: list[dict[str, Any]], factor: float) -> bool:
    return all(
        math.isclose(each["busbw"], each["algbw"] * factor, rel_tol=0.002, abs_tol=0.016)
        for each in messages
        if _TELLING_GBPS < each["algbw"] < 1000
    )


def _dtype(message: dict[str, Any]) -> str:
    return _DTYPES.get(message["type"], message["type"])


def _item_size(message: dict[str, Any]) -> int:
    bits = re.search(r"\d+", _dtype(message))
    return int(bits[0]) // 8 if bits else 1


def _row_of(message: dict[str, Any]) -> Row:
    elements = int(message["size"]) // _item_size(message)
    operation = message.get("redop", "none")
    row = Row(
        precision=_dtype(message),
        x=elements,
        y=1,
        z=1,
        grid=grid_text((elements,)),
        options=to_json({} if operation in ("sum", "none") else {"redop": operation}),
    )
    if message["is_wrong"]:
        return row | Row(status=Status.WRONG, reason="nccl-tests counted wrong elements")
    # It times many calls together, and so gives their mean.
    return row | Row(status=Status.OK, mean_time=message["time"] / 1e3)
