"""From points to jobs. Everything that can be refused is refused here, before anything is written."""

import json
import math
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from analysis._dims import dims_text, parse_grid, weak_shape
from runner import _machine
from runner._errors import Refused, unknown, whole_number
from runner._job import BACKENDS, PRECISIONS, Job, Timing
from runner._plan.axes import MAX_JOBS, Point, too_many_jobs
from runner._plan.grids import NAMED_PDIMS, explicit_pdims, named_pdims
from runner._plan.source import is_built_in, source_hash

_MAX_DEVICES = 2**20


class Site(Protocol):
    """What a plan needs to know of the place where its jobs will run."""

    def backend(self, asked: str) -> str:
        """The backend to use, or a refusal."""

    def device_counts(self, backend: str) -> list[int]:
        """What `devices=auto` means, or a refusal."""

    def obstacle(self, job: Job) -> str | None:
        """Why this job cannot run here, if it cannot."""


def plan(points: Iterable[Point], site: Site) -> list[Job]:
    """Every job once, in running order."""
    repeats: dict[str, tuple[Job, int]] = {}
    total = 0
    asked: set[int] = set()
    for point in points:
        count = whole_number("repeats", point.settings["repeats"])
        asked |= {devices for devices in point.asked_devices if type(devices) is int}
        for job in _jobs(point, site):
            first, planned = repeats.get(job.name, (job, 0))
            repeats[job.name] = first, max(count, planned)
            total += max(0, count - planned)
            if total > MAX_JOBS:
                raise too_many_jobs()
    for devices in asked - {job.devices for job, _ in repeats.values()}:
        raise Refused(f"none of the pdims makes {devices} devices: add one that does, or leave out devices.")

    firsts = [(replace(job, skip=_cannot_run(job) or site.obstacle(job)), count) for job, count in repeats.values()]
    if all(job.skip for job, _ in firsts):
        raise Refused(f"no job can run: {firsts[0][0].skip}")
    return _in_running_order(firsts)


def _in_running_order(points: list[tuple[Job, int]]) -> list[Job]:
    """Round by round, so that drift reaches all points.

    Settings that may be compared run back to back, and take turns to be first, so that drift cancels in their ratio.
    """
    rivals: dict[tuple, list[tuple[Job, int]]] = {}
    for job, count in points:
        rivals.setdefault((job.shape, job.devices), []).append((job, count))
    jobs = [
        replace(job, repeat=repeat)
        for group in rivals.values()
        for repeat in range(max(count for _, count in group))
        for job, count in (group[::-1] if repeat % 2 else group)
        if repeat < count
    ]
    return sorted(jobs, key=lambda job: job.repeat)


def _jobs(point: Point, site: Site) -> Iterator[Job]:
    settings = point.settings
    options = dict(settings["kernel"])
    target = options.pop("_target_")
    if target == "???":
        raise Refused("kernel=custom needs your function, as in kernel._target_=heat.heat.")
    for name in (name for name, value in options.items() if value == "???"):
        raise Refused(f"kernel {point.kernel} needs a value for kernel.{name}.")
    grid = parse_grid(settings["grid"])
    if grid is None:
        raise Refused(f"grid {settings['grid']!r} is malformed: write 128, 128x128x64 or [128,128,64].")
    scaling = _choice(settings, "scaling", ("strong", "weak"))
    backend = site.backend(_choice(settings, "backend", BACKENDS))
    timeout = settings["timeout"]
    if type(timeout) not in (int, float) or not 0 < timeout < 1e8:
        raise Refused(f"timeout must be a positive number of seconds, not {timeout!r}.")
    for key in ("profile", "pgle"):
        if not isinstance(settings[key], bool):
            raise Refused(f"{key} must be true or false, not {settings[key]!r}.")

    for pdims in _process_grids(point, backend, site):
        yield Job(
            function=str(target) if point.kernel == "custom" else point.kernel,
            target=str(target),
            options=json.dumps(options, sort_keys=True, ensure_ascii=False),
            shape=weak_shape(grid, math.prod(pdims)) if scaling == "weak" else grid,
            scaling=scaling,
            pdims=pdims,
            precision=_choice(settings, "precision", PRECISIONS),
            backend=backend,
            timing=_timing(settings["timing"]),
            profile=settings["profile"],
            pgle=settings["pgle"],
            repeat=0,
            grid=grid,
            timeout=float(timeout),
            code=source_hash(str(target)),
            git_commit=_machine.git_commit(),
        )


def _choice(settings: dict[str, Any], key: str, known: tuple[str, ...]) -> str:
    if settings[key] not in known:
        raise unknown(key, settings[key], known)
    return settings[key]


def _timing(counts: object) -> Timing:
    least = {"samples": 1, "warmup": 0}
    if not isinstance(counts, dict) or counts.keys() != least.keys():
        raise Refused("timing has two keys: set timing.samples or timing.warmup.")
    return Timing(**{key: whole_number(f"timing.{key}", n, least[key]) for key, n in counts.items() if n is not None})


def _process_grids(point: Point, backend: str, site: Site) -> list[tuple[int, int]]:
    value, devices = point.settings["pdims"], point.settings["devices"]
    if value in NAMED_PDIMS:
        counts = site.device_counts(backend) if devices == "auto" else _device_counts(devices)
        if devices == "auto":
            counts = [count for count in counts if count >= point.least_devices] or counts
        return [pdims for count in counts for pdims in named_pdims(value, count)]
    pdims = explicit_pdims(value)
    [count] = _device_counts(math.prod(pdims))
    asked = point.asked_devices
    if asked and "auto" not in asked and not any(count in _device_counts(each) for each in asked):
        raise Refused(
            f"pdims {dims_text(pdims)} makes {count} devices, not {' or '.join(map(str, asked))}: leave out devices."
        )
    return [pdims]


def _device_counts(value: object) -> list[int]:
    """A count, or the several that a cluster's file may list."""
    parts = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else [value]
    counts: list[Any] = [int(part) if isinstance(part, str) and part.strip().isdecimal() else part for part in parts]
    if not counts or not all(type(count) is int and 1 <= count <= _MAX_DEVICES for count in counts):
        raise Refused(f"devices must be auto or a whole number from 1 to {_MAX_DEVICES:,}, not {value!r}.")
    return counts


def _cannot_run(job: Job) -> str | None:
    """Only a built-in kernel can be asked now. A user's own says so in its worker."""
    if not is_built_in(job.target):
        return None
    from kernels import Unsupported

    try:
        pkgutil.resolve_name(job.target).rule(job.shape, job.pdims, job.precision, **json.loads(job.options))
    except Unsupported as reason:
        return str(reason)
    except (ValueError, TypeError) as error:
        raise Refused(f"kernel {job.function}: {str(error).removeprefix('_rule() ')}") from None
    return None
