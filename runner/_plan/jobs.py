"""From combinations to points. All that can be refused is refused here, before any writing."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import MISSING

from analysis.records.dims import Dims, dims_text, weak_shape
from analysis.records.identity import Point, Timing, to_json
from analysis.records.schema import Kind
from kernels._catalogue import DECLARATIONS, Declaration
from kernels._rules import Unsupported
from runner._job import Backend, Job
from runner._messages import Refused, unknown, whole_number
from runner._plan.axes import MAX_JOBS, too_many_jobs
from runner._plan.blocks import Combination, Settings, read_backend
from runner._plan.revision import advice_on_revisions, kernel_file, read_revision, with_source
from runner._plan.shapes import (
    NAMED_PDIMS,
    device_counts,
    explicit_pdims,
    named_pdims,
    read_axes,
    read_grid,
    read_grow,
)
from runner._plan.site import Site
from runner._plan.variables import hand_over, read_env, read_xla
from runner._python_path import OUR_PACKAGES
from runner._source.files import is_built_in, variables_set_on_import
from runner._variables import is_read_at_start, too_late_advice

_PRECISIONS = ("float32", "float64", "float16", "bfloat16")


@dataclass(frozen=True)
class PlannedPoint:
    """A point's first job, and the number of repeats that were asked for."""

    job: Job
    repeats: int


def plan(combinations: Iterable[Combination], site: Site) -> list[PlannedPoint]:
    """Return every point once, in the order of the sweep."""
    points: dict[str, PlannedPoint] = {}
    total = 0
    asked_devices: Collection[Any] = ()
    for combination in combinations:
        repeats = whole_number("repeats", combination.settings["repeats"])
        asked_devices = combination.asked_devices
        for job in first_jobs(combination, site):
            earlier = points.get(job.name, PlannedPoint(job, 0))
            points[job.name] = PlannedPoint(earlier.job, max(repeats, earlier.repeats))
            total += max(0, repeats - earlier.repeats)
            if total > MAX_JOBS:
                raise too_many_jobs()
    require_devices_met(asked_devices, [point.job for point in points.values()])
    planned = [replace(point, job=placed(point.job, site)) for point in points.values()]
    if all(point.job.skip for point in planned):
        raise Refused(f"no job can run: {planned[0].job.skip}")
    return planned


def require_devices_met(asked: Collection[Any], jobs: Iterable[Job]) -> None:
    """Refuse a device count of the command line that no job has."""
    if unmet := {count for count in asked if type(count) is int} - {job.devices for job in jobs}:
        raise Refused(
            f"none of the pdims makes {min(unmet)} devices: "
            "add one that does, or leave out devices."
        )


def placed(job: Job, site: Site) -> Job:
    """Return the job with the reason why it cannot run, if there is one."""
    return replace(job, skip=_apply_kernel_rule(job.point) or site.obstacle(job))


def advice_on(jobs: list[Job]) -> list[str]:
    """Return the warnings that the kernels' files deserve, before any time is spent on them."""
    kernels = {(job.point.target, job.point.revision): job for job in jobs}
    files = dict.fromkeys(map(kernel_file, kernels.values()))
    names = dict.fromkeys(name for file in files for name in variables_set_on_import(file))
    late = [too_late_advice(name) for name in names if is_read_at_start(name)]
    return late + advice_on_revisions(jobs)


def first_jobs(combination: Combination, site: Site) -> Iterator[Job]:
    """Yield a job for each of the combination's process grids, or refuse."""
    settings = combination.settings
    target, options = _target_and_options(combination)
    grid, axes = read_grid(settings["grid"]), read_axes(settings["axes"])
    scaling = _choice(settings, "scaling", ("strong", "weak"))
    grow = read_grow(settings["grow"], grid, options, is_weak=scaling == "weak")
    backend = read_backend(settings["backend"], site)
    timeout = settings["timeout"]
    if type(timeout) not in (int, float) or not 0 < timeout < 1e8:
        raise Refused(f"timeout must be a positive number of seconds, not {timeout!r}.")
    for pdims in _process_grids(combination, axes, backend, site):
        point = Point(
            function=target if combination.kernel == "custom" else combination.kernel,
            target=target,
            # A job on a cluster gets them through JSON, and one here must get the same.
            options=json.loads(to_json(options)),
            shape=weak_shape(grid, math.prod(pdims), grow) if scaling == "weak" else grid,
            scaling=scaling,
            pdims=pdims,
            precision=_choice(settings, "precision", _PRECISIONS),
            backend=backend.name,
            timing=_timing(settings["timing"]),
            profile=_switch(settings, "profile"),
            pgle=_switch(settings, "pgle"),
            env=read_env(settings["env"]),
            xla=read_xla(settings["xla"]),
            axes=axes,
            grow=grow,
            revision=read_revision(settings["revision"]),
        )
        kind = _built_in(target).kind if is_built_in(target) else str(Kind.GENERAL)
        yield with_source(Job(point, 0, grid, float(timeout), site.submitter, kind))


def _target_and_options(combination: Combination) -> tuple[str, dict[str, Any]]:
    options = dict(combination.settings["kernel"])
    target = options.pop("_target_")
    if target == MISSING:
        raise Refused("kernel=custom needs your function, as in kernel._target_=heat.heat.")
    if missing := [name for name, value in options.items() if value == MISSING]:
        raise Refused(f"kernel {combination.kernel} needs a value for kernel.{missing[0]}.")
    if str(target).partition(".")[0] in OUR_PACKAGES and not is_built_in(target):
        raise Refused(
            f"the module of kernel {target} has the name of one of scalesweep's: rename it."
        )
    return str(target), hand_over(options, "kernel")


def _choice(settings: Settings, key: str, known: tuple[str, ...]) -> str:
    if settings[key] not in known:
        raise unknown(key, settings[key], known)
    return settings[key]


def _switch(settings: Settings, key: str) -> bool:
    if not isinstance(settings[key], bool):
        raise Refused(f"{key} must be true or false, not {settings[key]!r}.")
    return settings[key]


def _timing(counts: object) -> Timing:
    if not isinstance(counts, dict) or counts.keys() != {"samples", "warmup"}:
        raise Refused("timing has two keys: set timing.samples or timing.warmup.")
    samples, warmup = counts["samples"], counts["warmup"]
    return Timing(
        samples=None if samples is None else whole_number("timing.samples", samples),
        warmup=None if warmup is None else whole_number("timing.warmup", warmup, least=0),
    )


def _process_grids(
    combination: Combination, axes: tuple[str, ...], backend: Backend, site: Site
) -> list[Dims]:
    value, devices = combination.settings["pdims"], combination.settings["devices"]
    if value in NAMED_PDIMS:
        if devices == "auto":
            counts = site.auto_device_counts(backend)
            counts = [count for count in counts if count >= combination.least_devices] or counts
        else:
            counts = device_counts(devices)
        return [pdims for count in counts for pdims in named_pdims(value, count, len(axes))]
    pdims = explicit_pdims(value, axes)
    [count] = device_counts(math.prod(pdims))
    asked = combination.asked_devices
    if asked and "auto" not in asked and not any(count in device_counts(each) for each in asked):
        raise Refused(
            f"pdims {dims_text(pdims)} makes {count} devices, not {' or '.join(map(str, asked))}: "
            "leave out devices."
        )
    return [pdims]


def _built_in(target: str) -> Declaration:
    name = target.rpartition(".")[2]
    if name not in DECLARATIONS:
        raise unknown("built-in kernel", name, DECLARATIONS)
    return DECLARATIONS[name]


def _apply_kernel_rule(point: Point) -> str | None:
    """Say why a built-in kernel cannot run the point. A user's own says so in its worker."""
    if not is_built_in(point.target):
        return None
    kernel = _built_in(point.target)
    try:
        kernel.apply_rule(point.shape, point.mesh, point.precision, point.kernel_options)
    except Unsupported as reason:
        return str(reason)
    except (ValueError, TypeError) as error:
        cause = str(error).removeprefix(f"{kernel.rule.__name__}() ")
        raise Refused(f"kernel {point.function}: {cause}") from None
    return None
