"""How a stored result's Source and Environment differ from what a job would have today."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from analysis.records.directory import job_folder
from analysis.records.flags import Flag
from analysis.records.identity import (
    UNSTEADY_PROGRAM,
    Imports,
    InputHashes,
    Point,
    disputed_names,
    files_written,
    json_object,
    module_label,
    point_name_of,
    source_versions,
)
from analysis.records.schema import Row, Status
from analysis.records.text import abbreviated_list
from runner import _machine, _stored
from runner._job import ORIGIN, Job, Origin, Submitter
from runner._launch.launcher import Launcher
from runner._machine import gpus
from runner._messages import Refused
from runner._source.files import is_built_in
from runner._source.imports import changed_imports
from runner._source.inputs import MISSING, input_hash, recorded_hash


@dataclass(frozen=True)
class Change:
    """One thing, with its value when the result was measured and its value today."""

    what: str
    then: str
    now: str

    def __str__(self) -> str:
        return f"other {self.what} ({self.then or 'unset'}, now {self.now or 'unset'})"


def kernel_of(measured: Point | Row) -> tuple[str, str, str]:
    """Return what says whose code a point or a row runs."""
    return measured.function, measured.target, measured.revision


def changes_since(
    out: Path, results: Mapping[str, Row], jobs: Sequence[Job], launcher: Launcher
) -> dict[str, list[Change]]:
    """Return what has changed for each result that could not have been measured now."""
    kernels = {kernel_of(job.point): job for job in jobs}
    submitter = launcher.submitter
    written = files_written(row.inputs for row in results.values())
    # Thousands of rows may name the same file.
    todays_hash = functools.cache(functools.partial(input_hash, here=Path.cwd()))
    found = {}
    for name, row in results.items():
        origin = _stored.read(job_folder(out, name) / ORIGIN, Origin)
        compared: list[Change] = []
        if job := kernels.get(kernel_of(row)):
            compared += _source_changes(row, job, origin, launcher)
            inputs = InputHashes.parse(row.inputs).without_files(written)
            compared += _file_changes(inputs, row, todays_hash)
            compared += _read_variable_changes(inputs, origin, submitter)
        if not launcher.python:
            compared += _software_changes(row)
        compared += _hardware_changes(row, launcher)
        if origin:
            compared += _variable_changes(origin, submitter.variables)
        if changes := [each for each in compared if each.then != each.now]:
            found[name] = changes
    return found


def require_one_source(rows: Iterable[Row], out: Path, may_rerun: bool) -> None:
    """End a study that compares its rows, if they are not all of the same code and inputs."""
    results = [row for row in rows if row.status == Status.OK and not row.has_flag(Flag.OLD_RESULT)]
    written = files_written(row.inputs for row in results)
    versions_of = functools.cache(lambda imports, inputs: source_versions(imports, inputs, written))
    sources, programs = defaultdict(set), defaultdict(set)
    for row in results:
        # Settings may be asked to import from different places.
        path = (json_object(row.env) or {}).get("PYTHONPATH")
        own = (f"the kernel source for {row.function}", row.code)
        sources[kernel_of(row), path].add(versions_of(row.imports, row.inputs) | {own})
        programs[point_name_of(row.job), row.hardware, row.jax_version].add(row.program)
    if names := sorted(
        {name for variants in sources.values() for name in disputed_names(variants)}
    ):
        cause, remedy = f"{abbreviated_list(names)} changed between the jobs of {out}", ""
    elif points := [point for (point, *_), found in programs.items() if len(found - {""}) > 1]:
        cause, remedy = (
            f"the jobs of {points[0]} ran different programs",
            f"{UNSTEADY_PROGRAM}, and ",
        )
    else:
        return
    rerun = "add rerun=true or " if may_rerun else ""
    raise Refused(f"{cause}, so their times cannot be compared: {remedy}{rerun}give another out.")


def _file_changes(
    inputs: InputHashes, row: Row, todays_hash: Callable[[str], str]
) -> Iterator[Change]:
    for name, then in inputs.files.items():
        is_in_project = not name.startswith(("/", "~/"))
        # A revision's own files go by its commit. Others may be on a disk that only nodes have.
        if not (row.revision if is_in_project else todays_hash(name) == MISSING):
            yield Change(f"contents of {name}", then, todays_hash(name))


def _read_variable_changes(
    inputs: InputHashes, origin: Origin | None, submitter: Submitter
) -> Iterator[Change]:
    for name in inputs.variables.keys() & (origin.inherited if origin else ()):
        now = recorded_hash(submitter.environment, name)
        yield Change(f"values of {name}", inputs.variables[name], now)


def _source_changes(
    row: Row, job: Job, origin: Origin | None, launcher: Launcher
) -> Iterator[Change]:
    if row.revision:
        yield Change(f"commits of {row.revision}", row.git_commit[:12], job.git_commit[:12])
    yield Change(f"kernel source for {row.function}", row.code, job.code)
    for change in changed_imports(Imports.parse(row.imports), origin.places if origin else {}):
        if change.is_library and launcher.python:
            continue
        if change.is_library:
            what = f"versions of {change.name}"
        elif is_built_in(change.name):
            what = f"code in scalesweep's {module_label(change.name)}"
        else:
            what = f"code in {module_label(change.name)}"
        yield Change(what, change.then, change.now)


def _software_changes(row: Row) -> Iterator[Change]:
    now = _machine.versions()
    yield Change("JAX version", row.jax_version, now.jax_version)
    yield Change("jaxlib version", row.jaxlib_version, now.jaxlib_version)
    yield Change("Python version", row.python_version, now.python_version)


def _hardware_changes(row: Row, launcher: Launcher) -> Iterator[Change]:
    """A queue does not say what it will give, so only this machine's hardware can be compared."""
    if not launcher.runs_here:
        return
    if row.device_kind == "cpu":
        yield Change("hardware", row.cpu_model, _machine.cpu_model())
    else:
        kinds = dict.fromkeys(gpus().kinds[: row.devices])
        yield Change("hardware", row.device_kind, " + ".join(kinds) or "no GPU")


def _variable_changes(origin: Origin, variables: Mapping[str, str]) -> Iterator[Change]:
    for name in sorted({*origin.variables, *variables} - {*origin.overridden}):
        yield Change(f"values of {name}", origin.variables.get(name, ""), variables.get(name, ""))
