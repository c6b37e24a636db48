"""The added-variable plot, and the one-sided picture beside it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.cloud import MOST_LABELLED, Cloud, Points
from fwl.analysis.partial import PartialRegression
from fwl.analysis.routes import Routes
from fwl.present.plots.canvas import BLUE, GRID, MUTED, ORANGE, SLATE, dress, literal
from fwl.present.sections import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_partial(
    ax: Axes,
    partial: PartialRegression,
    term: str,
    level: float = 0.95,
    mark: int = 3,
    label: str | None = None,
    bins: int | None = None,
) -> None:
    """Residuals against residuals, with the slope, its interval and the rows that move it most."""
    cloud, row = partial.cloud(term, mark, label, bins), partial.terms.index(term)
    margin = float(partial.coefficients.margins(level)[row])
    slope = cloud.line.slope
    ends = _draw_cloud(ax, cloud, BLUE, has_influence=partial.has_influence)
    limits = ax.get_ylim()
    subtitle = f"Slope {number(slope)}"
    if np.isfinite(margin):
        x = np.array([ends[0], 0.0, ends[1]])
        band = f"{100 * level:g}% interval"
        ax.fill_between(x, (slope - margin) * x, (slope + margin) * x, color=BLUE, alpha=0.13, lw=0, label=band)
        ax.set_ylim(limits)  # a wide interval must not squash the points
        subtitle += f", {band} {number(slope - margin)} to {number(slope + margin)}"
    x_name, y_name = literal(term, 28), literal(partial.outcome, 28)
    x_label = f"{x_name}{' as the instruments predict it' if partial.is_instrumented(term) else ''}, residual"
    dress(ax, f"{y_name} on {x_name}, net of the rest", subtitle, x_label, f"{y_name}, residual")
    _legend(ax)


def draw_one_sided(ax: Axes, routes: Routes, label: str | None = None) -> None:
    """The outcome's residuals against the regressor as it is, with the right slope for comparison."""
    cloud, right = routes.cloud("outcome_only", label), routes.routes["full"].slope
    ends = _draw_cloud(ax, cloud, ORANGE)
    if not routes.routes["outcome_only"].same_slope:
        limits, heights = ax.get_ylim(), right * (ends - cloud.line.x_mean)
        ax.plot(ends, heights, color=BLUE, ls=(0, (4, 3)), lw=1.3, label=f"the right slope, {number(right)}")
        ax.set_ylim(limits)
    verdict = "the same here" if routes.routes["outcome_only"].same_slope else "not the full model's"
    subtitle, y_name = f"Slope {number(cloud.line.slope)}: {verdict}", literal(routes.partial.outcome)
    dress(ax, "Outcome alone residualised", subtitle, literal(routes.term), f"{y_name}, residual")
    _legend(ax)


def draw_two_sided(ax: Axes, routes: Routes, label: str | None = None) -> None:
    """The outcome's residuals against the regressor's."""
    cloud = routes.cloud("both", label)
    _draw_cloud(ax, cloud, BLUE)
    subtitle, y_name = f"Slope {number(cloud.line.slope)}: the full model's", literal(routes.partial.outcome)
    dress(ax, "Both sides residualised", subtitle, f"{literal(routes.term)}, residual", f"{y_name}, residual")
    _legend(ax)


def _draw_cloud(ax: Axes, cloud: Cloud, colour: str, *, has_influence: bool = True) -> np.ndarray:
    """Draw the points, the line and the marked rows. Returns the ends of the line."""
    points, line, few = cloud.points, cloud.line, not cloud.binned and len(cloud.points.x) <= MOST_LABELLED
    typical = 42 if few or cloud.binned else float(np.clip(4000 / len(points.x), 9, 28))
    sizes = typical * np.clip(points.weights / points.weights.mean(), 0.15, 8)
    name = f"weighted means of {len(points.x)} bins" if cloud.binned else None
    ax.scatter(points.x, points.y, sizes, SLATE, alpha=0.9 if few or cloud.binned else 0.45, lw=0, zorder=3, label=name)
    movers = _within_reach(_named(cloud.movers), points) if cloud.binned else _named(cloud.movers)
    if len(movers.x):
        name = f"row{'s' * (len(movers.x) > 1)} with the most pull" + "; influence() is exact" * has_influence
        ax.scatter(movers.x, movers.y, 120, facecolors="none", edgecolors=ORANGE, lw=1.4, zorder=4, label=name)
    shown = np.concatenate([points.x, movers.x])
    ends = np.array([shown.min(), shown.max()])
    ends += np.array([-0.04, 0.04]) * np.ptp(ends)
    ax.plot(ends, line.slope * (ends - line.x_mean), color=colour, lw=2, zorder=3.5)
    ax.axhline(0, color=GRID, lw=1, zorder=1)
    ax.axvline(line.x_mean, color=GRID, lw=1, zorder=1)
    ax.margins(0.07, 0.1)
    _name_points(ax, _named(points) if few else movers)
    return ends


def _named(points: Points) -> Points:
    return replace(points, labels=[literal(label, 26) for label in points.labels])


def _within_reach(movers: Points, bins: Points) -> Points:
    """Far-out rows would squash the bins. They are drawn at the edge, with their true place in the label."""
    reach = [2 * np.abs(values).max() or np.inf for values in (bins.x, bins.y)]
    x, y = np.clip(movers.x, -reach[0], reach[0]), np.clip(movers.y, -reach[1], reach[1])
    rows = zip(movers.labels, movers.x, movers.y, (x != movers.x) | (y != movers.y), strict=True)
    labels: list[object] = [f"{name}, out at ({number(a)}, {number(b)})" if out else name for name, a, b, out in rows]
    return replace(movers, x=x, y=y, labels=labels)


def _name_points(ax: Axes, points: Points) -> None:
    from fwl.present.plots.labels import place_labels

    place_labels(ax, points.x, points.y, map(str, points.labels))


def _legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", frameon=False, fontsize=8.5, labelcolor=MUTED)
