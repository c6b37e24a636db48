"""The pictures of `did`: the effects by event time beside the two-way regression's, and Goodman-Bacon's comparisons."""

from __future__ import annotations

from matplotlib.axes import Axes

from fwl.checks import described
from fwl.errors import FwlError
from fwl.models.staggered.bacon import KINDS, BaconParts
from fwl.models.staggered.did import StaggeredEffect
from fwl.models.staggered.events import EffectPath
from fwl.present.formats import format_value
from fwl.present.plots.canvas import BLUE, GRID, INK, MUTED, ORANGE, SLATE, axes_or_new, dress, literal, set_title
from fwl.present.plots.coefficients import draw_coefficients
from fwl.present.plotted import PlotSource, plotted_series
from fwl.present.staggered import METHOD_NAMES
from fwl.present.term_names import Labeller

INCHES = (7.6, 4.8)
# The colour and the marker of each of `KINDS`. Those that compare with treated units are orange.
_STYLES = ((BLUE, "o"), (SLATE, "s"), (ORANGE, "^"), (ORANGE, "x"))


def axes_for(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if not isinstance(ax, Axes | None):
        raise FwlError(f"This plot takes no terms: its first argument is matplotlib's Axes, not {described(ax)}.")
    return axes_or_new(ax, *INCHES)


def draw_event_study(
    ax: Axes, record: StaggeredEffect, paths: list[EffectPath], *, level: float, simultaneous: bool
) -> None:
    """The method's effects by event time and, if there is a second path, the two-way regression's."""
    names = [METHOD_NAMES[record.method], "Two-way"][: len(paths)]
    sources = [
        PlotSource(
            heading=name, table=path.averages.table, matrix=path.averages.covariance.matrix, level_terms=[path.levels]
        )
        for name, path in zip(names, paths, strict=True)
    ]
    series = plotted_series(sources, terms=None, drop=None, level=level, simultaneous=simultaneous, seed=0)
    outcome = record.whole.study.spec.outcome.name
    draw_coefficients(ax, series, Labeller.of(None), {outcome}, level)
    set_title(ax, f"Effect on {literal(outcome)}")
    ax.set_xlabel("periods since adoption", color=INK)
    handles = [] if (legend := ax.get_legend()) is None else [one for one in legend.legend_handles if one is not None]
    labels = names[: len(handles)]
    overall = [record.overall.estimates[0], *(record.two_way.estimate.coefficients[:1] if len(paths) > 1 else ())]
    for name, estimate, colour in zip(names, overall, (BLUE, ORANGE), strict=False):
        handles += ax.plot([-0.5, max(paths[0].values) + 0.5], [estimate] * 2, color=colour, lw=1, ls="--")
        labels.append(f"{name}, overall: {format_value(estimate)}")
    ax.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False, fontsize=9)


def draw_decomposition(ax: Axes, found: BaconParts, outcome: str) -> None:
    """Each comparison's estimate against its weight."""
    for kind, (name, (colour, marker)) in enumerate(zip(KINDS, _STYLES, strict=True)):
        if (own := found.kinds == kind).any():
            label = f"{name} ({found.weights[own].sum():.0%})"
            ax.plot(found.weights[own], found.estimates[own], marker, color=colour, ms=5, alpha=0.8, label=label)
    ax.axhline(0, color=MUTED, lw=0.8, zorder=1)
    ax.axhline(found.two_way, color=INK, lw=1, ls="--", label=f"two-way estimate: {format_value(found.two_way)}")
    title = f"What makes the two-way estimate for {literal(outcome, 24)}"
    dress(ax, title, "a point for each comparison of two cohorts", "weight", "estimate")
    ax.grid(axis="y", color=GRID)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False, fontsize=9)
