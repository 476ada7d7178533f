"""A preflight's verdicts, as a person reads them."""

from collections.abc import Sequence

from analysis.records.dims import DEFAULT_AXES, dims_text, grid_text, grown_option
from analysis.records.flags import FLAG_MEANINGS, flags_in
from analysis.records.preflight import Fits
from analysis.records.schema import Status
from analysis.records.text import aligned, counted, one_line, size
from runner._job import Job
from runner._preflight.hardware import Hardware
from runner._preflight.verdict import Verdict


def summary(verdicts: Sequence[Verdict], hardware: Hardware) -> str:
    """Show a table for each problem, with the fewest devices that it fits on."""
    problems: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        problems.setdefault(_problem_name(verdict.job), []).append(verdict)
    blocks = [_heading(hardware)]
    for name, points in problems.items():
        points.sort(key=lambda each: each.job.devices)
        lines = [one_line(name), _table(points), *_remarks(points), _conclusion(points)]
        blocks.append("\n".join(filter(None, lines)))
    flags = flags_in([verdict.row.warnings for verdict in verdicts])
    blocks.append("\n".join(f"{flag}: {FLAG_MEANINGS[flag]}." for flag in flags))
    return "\n\n".join(filter(None, blocks))


def _heading(hardware: Hardware) -> str:
    card, devices = hardware.card, "CPU devices"
    if card:
        devices = f"{card.name} ({size(card.memory)}), {hardware.devices_per_node} to a node"
    return f"Preflight for {devices}. Sizes are for one device and one call."


def _problem_name(job: Job) -> str:
    point = job.point
    settings = {**point.options, **point.env, **point.xla}
    parts = [point.function, grid_text(job.grid) if job.grid else "", point.precision]
    if point.axes != DEFAULT_AXES:
        parts.append(f"axes {' '.join(point.axes)}")
    parts += [f"{name}={value}" for name, value in settings.items()]
    if point.scaling == "weak":
        parts.append(
            f"{grown_option(point.grow) or point.grow or 'the grid'} grown with the devices"
        )
    return ", ".join(filter(None, parts))


def _table(points: Sequence[Verdict]) -> str:
    lines = [["devices", "pdims", "memory", "share", "fits", "compiler", "collectives", "flags"]]
    # Points that differ only in how they are timed are one here.
    for each in {point.job.point.pdims: point for point in points}.values():
        capacity = each.hardware.capacity(each.job.devices)
        first, *others = each.findings.collectives.split("; ")
        lines.append(
            [
                str(each.job.devices),
                dims_text(each.job.point.pdims),
                "" if each.memory is None else size(each.memory),
                f"{each.memory / capacity:.0%}" if each.memory and capacity else "",
                "skipped" if each.row.status == Status.SKIPPED else str(each.fits),
                str(each.compiler or ""),
                first,
                each.row.warnings,
            ]
        )
        lines += [[*[""] * 6, kind, ""] for kind in others]
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    return aligned(list(zip(*columns, strict=True)))


def _remarks(points: Sequence[Verdict]) -> list[str]:
    """Give each point's reason, and once why the figures are another compiler's."""
    lines = [
        f"On {dims_text(each.job.point.pdims)}, {one_line(each.row.reason).removesuffix('.')}."
        for each in points
        if each.row.reason
    ]
    lines += [f"Note: {one_line(each.caveat)}." for each in points if each.caveat]
    return list(dict.fromkeys(lines))


def _conclusion(points: Sequence[Verdict]) -> str:
    if points[0].job.point.scaling == "weak":
        return ""
    fewest = {each.fits: each.job.devices for each in reversed(points)}
    if Fits.YES in fewest:
        is_fewer = fewest.get(Fits.TIGHT, fewest[Fits.YES]) < fewest[Fits.YES]
        perhaps = f", and perhaps on {fewest[Fits.TIGHT]}" if is_fewer else ""
        return f"Of these counts, the fewest on which it fits is {fewest[Fits.YES]}{perhaps}."
    if Fits.TIGHT in fewest:
        return f"It may fit on {counted(fewest[Fits.TIGHT], 'device')}, and is safe on none."
    return "It fits on none of these." if set(fewest) == {Fits.NO} else ""
