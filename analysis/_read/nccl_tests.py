"""The printed output of nccl-tests, as runs of our own collectives."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from analysis._read.cells import Problems
from analysis._warn import Unreadable, warn
from analysis.records.dims import grid_text
from analysis.records.errors import InputError
from analysis.records.identity import to_json
from analysis.records.schema import Kind, Row, Status
from analysis.records.variables import speed_variables

BACKEND = "nccl-tests"

# Every repetition in these is bounded or anchored, so that time is linear in a line's length.
_HEADER = re.compile(r"\bsize\s+count\s+type\s.{0,99}\balgbw\s+busbw\b.*")
_RANK = re.compile(r"\bRank +(\d+) +(?:Group +(\d+) +)?Pid +\d+ +on +(\S+) +device .{0,40}?\](.*)")
_PROGRAM = re.compile(r"\b([a-z_]{1,30}?)_perf(?:_mpi)?\b")
_VERSION = re.compile(r"NCCL version (\d+\.\d+\.\d+)|nccl-library=(\d)(\d{1,2})(\d\d)\b")
_VARIABLE = re.compile(r"\b(NCCL_\w{1,60})=(\S{1,200})")
# mpirun --tag-output marks each piece of a line, and srun --label and mpiexec -l its start.
_TAG = re.compile(r"\[(\w{1,40},){1,2}\d+\]<std(out|err)>:|^ *(\d+:|\[\d+\]) ")
# NCCL's own log may break into a line, whose rest then follows on the next.
_LOG = re.compile(r"(?<!\S)\S+:\d{1,9}:\d{1,9} \[\d+\] (\S{1,99} )?NCCL (INFO|WARN).*")
_OTHER_COLLECTIVES = re.compile(
    "broadcast|bcast|hypercube|(?<!all)(gather|reduce(?!scatter))|scatter"
)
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
_LONGEST_LINE = 4096


@dataclass(frozen=True)
class _Test:
    """One run of one of its programs."""

    # All that was printed between the last table and this one.
    preamble: str
    names: list[str]
    # The cells of each line of the table, by its number.
    lines: dict[int, list[str]] = field(default_factory=dict)
    # The lines under the table that judge it.
    verdicts: list[str] = field(default_factory=list)


def is_nccl_tests(text: str) -> bool:
    """Say whether the text has one of its tables."""
    return "busbw" in text and bool(_HEADER.search(text))


def parse_nccl_tests(text: str, path: Path) -> tuple[pd.DataFrame, Problems]:
    """Return a row for each message, with its out-of-place time, and the lines left out."""
    problems: Problems = {}
    failures, runs = [], []
    tests = _split_tests(text)
    for line, test in tests.items():
        messages = {}
        for number, cells in test.lines.items():
            try:
                messages[number] = _read_message(test.names, cells)
            except (ValueError, IndexError):
                problems[number] = "it is cut short, or other output broke into it"
        messages = {number: each for number, each in messages.items() if each["size"]}
        # Older versions do not say which of the messages failed.
        if test.verdicts and not any(each["is_wrong"] for each in messages.values()):
            messages = {number: each | {"is_wrong": True} for number, each in messages.items()}
        try:
            shared = _describe_test(test, list(messages.values()), path.stem * (len(tests) == 1))
        except ValueError as error:
            failures.append(f"{path}, line {line}: {error}.")
        else:
            runs.append({number: shared | _row_of(each) for number, each in messages.items()})
    if failures and not runs:
        raise InputError(failures[0])
    for failure in failures:
        warn(f"{failure} It is left out.", Unreadable)
    return pd.DataFrame.from_dict(_kept_apart(runs), orient="index"), problems


def _kept_apart(runs: list[dict[int, Row]]) -> dict[int, dict[str, Any]]:
    """Number the runs that nothing else tells apart. Whatever was changed is not in the log."""
    points = [
        {to_json(replace(row, mean_time=None).known_cells()) for row in run.values()}
        for run in runs
    ]
    uses, rows = Counter(point for of_run in points for point in of_run), {}
    for number, (run, own) in enumerate(zip(runs, points, strict=True), 1):
        extra = {"run": number} if any(uses[point] > 1 for point in own) else {}
        for line, row in run.items():
            rows[line] = row.known_cells() | {"options": to_json(json.loads(row.options) | extra)}
    return rows


def _split_tests(text: str) -> dict[int, _Test]:
    tests: dict[int, _Test] = {}
    preamble: list[str] = []
    test, begun = None, ""
    for number, line in enumerate(text.split("\n"), 1):
        line = _TAG.sub("", line[:_LONGEST_LINE])
        line, breaks = _LOG.subn("", line) if " NCCL " in line else (line, 0)
        line, begun = begun + line, ""
        if breaks:
            begun = line[:_LONGEST_LINE]
        elif header := _HEADER.search(line):
            test = tests[number] = _Test("\n".join(preamble), header[0].split())
            preamble = []
        elif test and re.match(r"\s*\d+\s+\d+\s+[a-z]", line):
            test.lines[number] = line.split()
        elif test and "Out of bounds values" in line and "FAILED" in line:
            test.verdicts.append(line)
        elif "concluded" not in line:
            preamble.append(line)
    return tests


def _read_message(names: list[str], cells: list[str]) -> dict[str, Any]:
    """Read a line. Of two columns with one name, the first is the out-of-place one."""
    # An older alltoall leaves its redop blank.
    is_blank = "redop" in names and not cells[3].isalpha()
    needed = [name for name in names if name not in ("timestamp", "redop" * is_blank)]
    pairs = list(zip(needed, cells[: len(needed)], strict=True))
    message: dict[str, Any] = dict(reversed(pairs))
    errors = [cell for name, cell in pairs if name == "#wrong"]
    numbers = [name for name in ("size", "count", "time", "algbw", "busbw") if name in message]
    message |= {name: float(message[name]) for name in numbers}
    return message | {"is_wrong": any(cell != "N/A" and float(cell) > 0 for cell in errors)}


def _describe_test(test: _Test, messages: list[dict[str, Any]], stem: str) -> Row:
    """Return what all of a test's rows share. The ValueError says why it cannot be used."""
    if "time" not in test.names:
        raise ValueError("its times are the host's, so run nccl-tests without -C 1")
    ranks = _RANK.findall(test.preamble)
    # With NCCL_TESTS_SPLIT, each group has a collective of its own.
    ranks = [rank for rank in ranks if rank[1] == ranks[0][1]]
    devices = len({rank[0] for rank in ranks})
    if devices < 2:
        raise ValueError("a collective needs two ranks, and `Using devices` must list them all")
    kind = _kind(test.preamble, stem, messages, devices)
    if not _has_factor(messages, Kind(kind).bus_factor(devices)):
        raise ValueError(
            f"its bus bandwidths are not those of {kind} on the {devices} listed ranks"
        )
    version, *code = found.groups() if (found := _VERSION.search(test.preamble)) else [""]
    return Row(
        function=str(kind),
        kind=kind,
        backend=BACKEND,
        px=devices,
        py=1,
        nodes=len({rank[2] for rank in ranks}),
        device_kind=", ".join(sorted({rank[3].strip() for rank in ranks})),
        nccl_version=version or ".".join(str(int(part)) for part in code),
        env=to_json(variables) if (variables := _variables(test.preamble)) else "",
    )


def _variables(preamble: str) -> dict[str, str]:
    return speed_variables(dict(_VARIABLE.findall(preamble)))


def _kind(preamble: str, stem: str, messages: list[dict[str, Any]], devices: int) -> Kind:
    """Go by the program's name in the output, then by the file's name, and then by the numbers."""
    if programs := _PROGRAM.findall(preamble):
        if kind := _KINDS.get(programs[-1].replace("_", "")):
            return kind
        raise ValueError(f"scalesweep has no collective like {programs[-1]}")
    name = re.sub(r"[\W_]", "", stem.lower())
    named = [kind for word, kind in _KINDS.items() if word in name]
    # Some versions print a root of 0 for a collective that has none, but not without a redop.
    roots = [each for each in messages if each.get("root", "-1") != "-1"]
    if not named and (other := _OTHER_COLLECTIVES.search(name)):
        raise ValueError(f"scalesweep has no collective like {other[0]}")
    if roots and ("redop" not in roots[0] or not named):
        raise ValueError("it has a root, and scalesweep has no collective like broadcast or reduce")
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
        return row | Row(status=Status.WRONG, reason="it failed nccl-tests' validation")
    # It times many calls together, and so gives their mean.
    return row | Row(status=Status.OK, mean_time=message["time"] / 1e3)
