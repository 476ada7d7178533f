"""Puts a short label beside each point, clear of the other labels and of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from analysis._render.style import ink, plain

NOTE_SIZE = 7.5
_DIRECTIONS = np.array([(0, 1), (1, 1), (0, -1), (-1, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)])
# The cost of a place, in points of distance from the marker.
_COLLISION, _CROSSING = 1000, 40


@dataclass(frozen=True)
class Note:
    """A label, and the point in data coordinates that it belongs to."""

    x: float
    y: float
    text: str
    colour: Any


def annotate(ax: Axes, notes: Sequence[Note], reach: int = 1) -> bool:
    """Place the labels, and say whether each found a free place. Lay the figure out first.

    With more `reach`, a label may move further away, and a thin line leads to it.
    """
    if not notes:
        return True
    pixels_a_point = ax.figure.dpi / 72
    markers = ax.transData.transform([(note.x, note.y) for note in notes]) / pixels_a_point
    frame = np.array(ax.bbox.extents) / pixels_a_point
    strokes = _stroke_pixels(ax) / pixels_a_point
    taken = np.hstack([markers - 3.2, markers + 3.2])
    directions = np.tile(_DIRECTIONS, (reach, 1))
    distances = np.repeat(4.0 + 9 * np.arange(reach), len(_DIRECTIONS))
    is_diagonal = abs(directions).sum(axis=1) == 2
    gaps = (np.where(is_diagonal, 0.75, 1) * distances)[:, None]
    all_free = True
    for note, marker in zip(notes, markers, strict=True):
        label = ax.annotate(plain(note.text), (note.x, note.y), (0, 0), textcoords="offset points")
        label.set(ha="center", va="center", fontsize=NOTE_SIZE, color=ink(note.colour, ax))
        label.set(in_layout=False, zorder=5)
        half = np.array(label.get_window_extent().size) / pixels_a_point / 2 + 0.4
        offsets = directions * (half + gaps)
        boxes = np.hstack([marker + offsets - half, marker + offsets + half])
        costs = _costs(boxes, frame, taken, strokes)
        best = int(np.argmin(costs + distances))
        label.xyann = tuple(offsets[best])
        if best >= len(_DIRECTIONS):
            _draw_leader(ax, note, tuple(offsets[best] - directions[best] * half))
        taken = np.vstack([taken, boxes[best]])
        all_free &= bool(costs[best] < _COLLISION)
    return all_free


def _draw_leader(ax: Axes, note: Note, start: tuple[float, float]) -> None:
    line = {"arrowstyle": "-", "color": note.colour, "linewidth": 0.5, "shrinkA": 0}
    ax.annotate("", (note.x, note.y), start, textcoords="offset points", arrowprops=line)


def _costs(
    boxes: np.ndarray, frame: np.ndarray, taken: np.ndarray, strokes: np.ndarray
) -> np.ndarray:
    """Return how badly each box (left, bottom, right, top) would cover something."""
    outside = (boxes[:, :2] < frame[:2]).any(axis=1) | (boxes[:, 2:] > frame[2:]).any(axis=1)
    crossed = _overlaps(boxes, np.hstack([strokes, strokes]))
    return _COLLISION * (_overlaps(boxes, taken) + outside) + _CROSSING * (crossed > 0) + crossed


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Count, for each box, the others that it touches."""
    apart = (boxes[:, None, :2] > others[None, :, 2:]) | (boxes[:, None, 2:] < others[None, :, :2])
    return (~apart.any(axis=2)).sum(axis=1)


def _stroke_pixels(ax: Axes) -> np.ndarray:
    """Return pixels along every line and error bar."""
    lines = [line for line in ax.lines if line.get_linestyle() != "None"]
    paths = [line.get_transform().transform(line.get_xydata()) for line in lines]
    for bars in ax.collections:
        if isinstance(bars, LineCollection):
            paths += [ax.transData.transform(bar) for bar in bars.get_segments()]
    pieces = [
        np.linspace(path[:-1], path[1:], 40 if len(path) > 2 else 120).reshape(-1, 2)
        for path in paths
        if len(path) > 1
    ]
    pixels = np.vstack([np.empty((0, 2)), *pieces])
    return pixels[np.isfinite(pixels).all(axis=1)]
