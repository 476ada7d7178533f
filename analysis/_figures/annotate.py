"""Puts a short label beside each point, clear of the other labels and of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from analysis._figures.style import ink, plain

_SIZE = 6.5
_DIRECTIONS = np.array([(0, 1), (1, 1), (0, -1), (-1, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)])
# The cost of a place, in points of distance from the marker.
_COLLISION, _CROSSING = 1000, 40


@dataclass(frozen=True)
class Note:
    x: float
    y: float
    text: str
    colour: Any


def annotate(ax: Axes, notes: Sequence[Note], reach: int = 1) -> bool:
    """Whether every label found a free place. The figure must be laid out first.

    With more `reach`, a label may move further away, and a thin line leads to it.
    """
    if not notes:
        return True
    points = ax.figure.dpi / 72
    markers = ax.transData.transform([(note.x, note.y) for note in notes]) / points
    frame = np.array(ax.bbox.extents) / points
    taken = np.hstack([markers - 3.2, markers + 3.2])
    strokes = _strokes(ax) / points
    gaps = np.repeat(4.0 + 9 * np.arange(reach), len(_DIRECTIONS))[:, None]
    directions = np.tile(_DIRECTIONS, (reach, 1))
    clear = True
    for note, marker in zip(notes, markers, strict=True):
        label = ax.annotate(
            plain(note.text), (note.x, note.y), (0, 0), textcoords="offset points", ha="center", va="center"
        )
        label.set(fontsize=_SIZE, color=ink(note.colour, ax), in_layout=False, zorder=5)
        half = np.array(label.get_window_extent().size) / points / 2 + 0.4
        offsets = directions * (half + np.where(abs(directions).sum(axis=1, keepdims=True) == 2, 0.75, 1) * gaps)
        boxes = np.hstack([marker + offsets - half, marker + offsets + half])
        outside = (boxes[:, :2] < frame[:2]).any(axis=1) | (boxes[:, 2:] > frame[2:]).any(axis=1)
        crossed = _overlaps(boxes, np.hstack([strokes, strokes]))
        costs = _COLLISION * (_overlaps(boxes, taken) + outside) + _CROSSING * (crossed > 0) + crossed
        best = int(np.argmin(costs + gaps[:, 0]))
        label.xyann = tuple(offsets[best])
        if best >= len(_DIRECTIONS):
            near = offsets[best] - directions[best] * half
            leader = {"arrowstyle": "-", "color": note.colour, "linewidth": 0.5, "shrinkA": 0}
            ax.annotate("", (note.x, note.y), tuple(near), textcoords="offset points", arrowprops=leader)
        taken = np.vstack([taken, boxes[best]])
        clear &= bool(costs[best] < _COLLISION)
    return clear


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each box (left, bottom, right, top), how many of the others it touches."""
    apart = (boxes[:, None, :2] > others[None, :, 2:]) | (boxes[:, None, 2:] < others[None, :, :2])
    return (~apart.any(axis=2)).sum(axis=1)


def _strokes(ax: Axes) -> np.ndarray:
    """Pixels along every line and error bar."""
    paths = [line.get_transform().transform(line.get_xydata()) for line in ax.lines if line.get_linestyle() != "None"]
    paths += [ax.transData.transform(bar) for bars in ax.collections for bar in getattr(bars, "get_segments", list)()]
    pieces = [
        np.linspace(path[:-1], path[1:], 40 if len(path) > 2 else 120).reshape(-1, 2) for path in paths if len(path) > 1
    ]
    pixels = np.vstack([np.empty((0, 2)), *pieces])
    return pixels[np.isfinite(pixels).all(axis=1)]
