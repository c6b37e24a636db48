"""Labels for points that stay inside the axes and clear of one another.

This imports matplotlib, so import it inside the function that draws.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.path import Path
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from fwl.present.plots.canvas import INK, MUTED

# Lengths are in points. A label is tried at each of these distances from its point, in each direction.
_DISTANCES = (8, 16, 26, 38, 52, 70, 95, 125)
_DIRECTIONS = np.radians([0, 180, 40, 140, -40, -140, 90, -90, 20, 160, -20, -160, 65, 115, -65, -115])
_LEADER_BEYOND = 12  # a label that is further away is joined to its point by a line
_PADDING = 1.5
_MARKER_RADIUS = 4
# What a square point of overlap costs, where each point of distance costs one.
_OVER_TEXT, _OVER_MARKER = 100.0, 1.0
# Crossing a line costs less than the step to the next distance. Thinner lines than this are grids or contours.
_OVER_LINE, _THINNEST_LINE = 7.0, 1.2


def place_labels(ax: Axes, x: Iterable[float], y: Iterable[float], texts: Iterable[str]) -> list[Annotation]:
    """Name some points, given in data coordinates. Earlier ones get the better places.

    The labels also keep clear of the axes' other texts, legend and thick lines. Their places are chosen whenever the
    figure is drawn, so the limits and the layout may still change. Users' names must have passed through `literal`.
    """
    labels = []
    for across, up, text in zip(x, y, texts, strict=True):
        label = ax.annotate(
            text,
            (across, up),
            (0, 0),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "color": MUTED, "lw": 0.6, "shrinkA": 0, "shrinkB": _MARKER_RADIUS},
            ha="center",
            va="center",
            color=INK,
            fontsize=8.5,
            zorder=6,
        )
        label.set_in_layout(False)
        labels.append(label)
    if labels:
        ax.add_artist(_LabelPlacer(ax, labels))
    return labels


class _LabelPlacer(Artist):
    """Draws nothing itself. Its turn comes just before the labels', when the size of the axes is settled."""

    zorder = 0

    def __init__(self, ax: Axes, labels: Sequence[Annotation]) -> None:
        super().__init__()
        self._ax = ax
        self._labels = labels
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        ax = self._ax
        pixels = np.asarray(renderer.points_to_pixels(1.0))
        frame = ax.bbox.extents / pixels
        points = ax.transData.transform([label.xy for label in self._labels]) / pixels
        markers = np.hstack([points - _MARKER_RADIUS, points + _MARKER_RADIUS])
        others = [text for text in (*ax.texts, ax.get_legend()) if text is not None and text not in self._labels]
        taken = np.reshape([other.get_window_extent(renderer).extents / pixels for other in others], (-1, 4))
        thick = [line for line in ax.lines if line.get_linestyle() != "None" and line.get_linewidth() >= _THINNEST_LINE]
        lines = [Path(line.get_transform().transform(line.get_xydata()) / pixels) for line in thick]
        for label, point in zip(self._labels, points, strict=True):
            # An annotation's own extent would include its leader.
            half = Text.get_window_extent(label, renderer).size / pixels / 2 + _PADDING
            boxes = _candidates(point, half, frame)
            gaps = np.linalg.norm(np.clip(point, boxes[:, :2], boxes[:, 2:]) - point, axis=1)
            costs = gaps + _OVER_TEXT * _overlap(boxes, taken) + _OVER_MARKER * _overlap(boxes, markers)
            costs += _OVER_LINE * _is_crossed(boxes, lines)
            best = int(np.argmin(costs.round(3)))  # among equals, the first direction
            across, up = boxes[best, :2] + half - point
            label.set_position((across, up))
            assert label.arrow_patch is not None
            label.arrow_patch.set_visible(gaps[best] > _LEADER_BEYOND)
            taken = np.vstack([taken, boxes[best]])


def _candidates(point: np.ndarray, half: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Boxes around a point, as rows of left, bottom, right and top, each pushed back inside the frame."""
    directions = np.column_stack([np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)])
    sides = np.sign(directions.round(6))
    centres = np.vstack([point + distance * directions + sides * half for distance in _DISTANCES])
    centres = np.clip(centres, frame[:2] + half, frame[2:] - half)
    return np.hstack([centres - half, centres + half])


def _is_crossed(boxes: np.ndarray, lines: Sequence[Path]) -> np.ndarray:
    """Which boxes some line runs through."""
    frames = (Bbox.from_extents(*box) for box in boxes)
    return np.array([any(line.intersects_bbox(frame, filled=False) for line in lines) for frame in frames])


def _overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each box shares with the others."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return np.nansum(np.maximum(sides, 0).prod(axis=2), axis=1)
