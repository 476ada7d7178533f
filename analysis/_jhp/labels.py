"""jax-hpc-profiler's label templates."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analysis._points.point import Point
from analysis._points.run import grouped
from analysis._scaling.curves import Scaling
from analysis.records.text import aligned, one_line

_PLACEHOLDERS = {
    ("m", "method_name", "methodname"): "the file's name",
    ("f", "function"): "the function",
    ("pn", "plot_name", "cn", "column_name"): "the plotted column",
    ("pr", "precision"): "the precision",
    ("b", "backend"): "the backend",
    ("p", "decomposition", "pdims"): (
        "the decomposition or pdims; `fastest` where they vary along the curve"
    ),
    ("n", "node"): "the nodes, or their range",
    ("g", "nb_gpu"): "the devices, or their range",
    ("d", "data_size"): "the grid, or its range",
}
_SHORT_NAMES = {name: names[0] for names in _PLACEHOLDERS for name in names}
_PLACEHOLDER = re.compile(f"%({'|'.join(_SHORT_NAMES)})%")


def label_help() -> str:
    """List the placeholders."""
    lines = [
        [" ".join(f"%{name}%" for name in names), meaning]
        for names, meaning in _PLACEHOLDERS.items()
    ]
    return f"A label such as -l '%m% %f% (%pr%)' may hold:\n\n{aligned(lines)}"


def apply_template(scaling: Scaling, template: str | None) -> Scaling:
    """Label the curves. Those that the template would not tell apart keep their usual label too."""
    if not template:
        return scaling
    # What a curve holds fixed is its own. What varies along it is given for the whole series, to
    # keep the legend short.
    fixed = "g" if scaling.view == "size" else "d"
    texts = {}
    for curves in grouped(scaling.curves, lambda curve: curve.label).values():
        shared = _placeholder_values([point for curve in curves for point in curve.points])
        for curve in curves:
            texts[curve] = _fill(
                template, shared | {fixed: _placeholder_values(curve.points)[fixed]}
            )
    series = Counter(text for text, _ in {(text, curve.label) for curve, text in texts.items()})
    return scaling.with_curves(
        replace(
            curve, label=texts[curve] + (f" ({curve.label})" if series[texts[curve]] > 1 else "")
        )
        for curve in scaling.curves
    )


def _fill(template: str, values: dict[str, str]) -> str:
    return one_line(_PLACEHOLDER.sub(lambda match: values[_SHORT_NAMES[match[1]]], template))


def _placeholder_values(points: Sequence[Point]) -> dict[str, str]:
    first = points[0].cells
    pdims = first["pdims"] if len({point.pdims for point in points}) == 1 else "fastest"
    return {
        "m": first["series"] or Path(first["source"]).stem,
        "f": first["function"],
        "pn": first["column"],
        "pr": first["precision"],
        "b": first["backend"].upper(),
        "p": first["decomposition"] or pdims,
        "n": _span(
            [f"{count:.0f}" for count in sorted(each.nodes for each in points if each.nodes > 0)]
        ),
        "g": _span([str(count) for count in sorted(point.devices for point in points)]),
        "d": _span([point.problem for point in sorted(points, key=lambda point: point.volume)]),
    }


def _span(texts: list[str]) -> str:
    if not texts:
        return ""
    return texts[0] if texts[0] == texts[-1] else f"{texts[0]}–{texts[-1]}"
