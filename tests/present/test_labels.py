"""Labels keep apart and inside the axes."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text

from fwl.present.plots.canvas import new_figure
from fwl.present.plots.labels import place_labels


@pytest.mark.parametrize("corner", [(0, 0), (1, 1), (0.5, 0.5), (1, 0)])
def test_crowded_labels_keep_apart_and_inside(corner):
    figure = new_figure(5, 4, managed=False)
    ax = figure.add_subplot()
    x, y = np.clip(corner + np.random.default_rng(0).normal(0, 0.01, (8, 2)), 0, 1).T
    other = ax.text(0.55, 0.5, "already here")
    labels = place_labels(ax, x, y, [f"General Motors, {1935 + i}" for i in range(8)])
    ax.set(xlim=(0, 1), ylim=(0, 1))  # after the labels were asked for
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in (*labels, other)]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_a_label_steps_off_a_line():
    figure = new_figure(5, 4, managed=False)
    ax = figure.add_subplot(xlim=(0, 1), ylim=(0, 1))
    (line,) = ax.plot([0, 1], [0.5, 0.5], lw=2)
    (label,) = place_labels(ax, [0.5], [0.5], ["on the line"])
    figure.draw_without_rendering()
    assert not Text.get_window_extent(label).overlaps(line.get_window_extent())
