"""The binned scatter plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.binned.outcome import BinnedOutcome
from fwl.present.plots.canvas import BLUE, GRID, MUTED, SLATE, dress, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Above this many bins, the dots are drawn smaller.
_FEW_BINS = 50


def draw_binned(ax: Axes, binned: BinnedOutcome, *, intervals: bool, line: bool) -> None:
    """A dot for each bin, with its interval and the fit's own curve."""
    x, low, high = (binned.values(name) for name in ("x_mean", "conf_low", "conf_high"))
    size = 34 if len(x) <= _FEW_BINS else 12
    ax.scatter(x, binned.values("estimate"), size, SLATE, lw=0, zorder=4, label=f"{len(x)} bins")
    if intervals and np.isfinite(low).any():
        ax.vlines(x, low, high, SLATE, lw=1.1, alpha=0.55, zorder=3, label=f"{100 * binned.level:g}% intervals")
    if binned.biased:
        name = "with a slope in each bin"
        ax.scatter(x, binned.values("corrected"), size, "white", edgecolors=SLATE, lw=1, zorder=3.5, label=name)
    if line:
        ax.plot(x, binned.values("fitted"), color=BLUE, lw=2, zorder=2, label="the fit")
    x_name, y_name = literal(binned.term, 28), literal(binned.outcome, 28)
    subtitle = "The rest of the model is held at its means" if binned.adjusted else "Means of each bin"
    dress(ax, f"{y_name} by bins of {x_name}", subtitle, x_name, y_name)
    ax.grid(axis="y", color=GRID)
    # Beneath the axes: matplotlib's best place inside them takes no notice of the intervals.
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=4, frameon=False, fontsize=8.5, labelcolor=MUTED)
