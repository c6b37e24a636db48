"""Coefficients with their intervals: a row for each term, or along the levels of a variable as in an event study."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Sequence
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.columns.level_terms import TermLevel
from fwl.columns.level_values import is_infinite
from fwl.errors import listing
from fwl.present.plots.canvas import BLUE, GRID, INK, MUTED, ORANGE, SLATE, dress, literal
from fwl.present.plotted import PointSeries
from fwl.present.term_names import Labeller

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Markers differ too, so that a page printed in grey still tells the series apart.
_COLOURS = (BLUE, ORANGE, "#2e8b57", "#8356a8", SLATE, "#b8860b", "#c2427f")
_MARKERS = "osD^vP><"
# The share of the distance between neighbouring places that many series take up together.
_SPREAD = 0.75
_MOST_INCHES = 30
# A level with no estimate that lies further from the others than this many times their range is a code, not a place.
_DISTANT = 2
# About this many letters of tick labels fit side by side along the axis.
_LETTERS_ACROSS = 80
_MOST_NAMED_TICKS = 60


def figure_size(series: Sequence[PointSeries]) -> tuple[float, float]:
    """The width and the height in inches."""
    if series[0].path is not None:
        return 7.6, 4.4
    terms = {term for points in series for term in points.table.terms}
    return 6.8, min(1.7 + len(terms) * (0.2 + 0.12 * len(series)), _MOST_INCHES)


def draw_coefficients(
    ax: Axes, series: Sequence[PointSeries], labeller: Labeller, outcomes: set[str], level: float
) -> None:
    """Draw the series side by side. `outcomes` are those of the results."""
    names = _series_names(series, labeller)
    outcome = literal(labeller.variable(next(iter(outcomes)))) if len(outcomes) == 1 else ""
    title = f"Coefficients for {outcome}" if outcome else "Coefficients"
    if series[0].path is None:
        handles = _draw_by_term(ax, series, labeller)
        dress(ax, title, _subtitle(series, level), "estimate", "")
        ax.tick_params(axis="y", length=0, labelcolor=INK, labelsize=9.5)
        ax.spines["left"].set_visible(False)
    else:
        handles = _draw_along_levels(ax, series, labeller)
        variables = dict.fromkeys(labeller.name(points.path.variable) for points in series if points.path)
        dress(ax, title, _subtitle(series, level), literal(", ".join(variables), 70), "estimate")
    if len(series) > 1:
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def _draw_by_term(ax: Axes, series: Sequence[PointSeries], labeller: Labeller) -> list[Any]:
    terms = list(dict.fromkeys(term for points in series for term in points.table.terms))
    row_of = {term: row for row, term in enumerate(terms)}
    handles = []
    for number, (points, offset) in enumerate(zip(series, _offsets(len(series)), strict=True)):
        places = np.array([row_of[term] for term in points.table.terms]) + offset
        handles.append(_draw_points(ax, points, places, number, upright=False))
    ax.axvline(0, color=MUTED, lw=0.8, zorder=1)
    ax.set_yticks(range(len(terms)), [literal(labeller.term(term)) for term in terms])
    ax.set_ylim(len(terms) - 0.4, -0.6)
    ax.grid(axis="x", color=GRID)
    return handles


def _draw_along_levels(ax: Axes, series: Sequence[PointSeries], labeller: Labeller) -> list[Any]:
    paths = [points.path for points in series if points.path is not None]
    levels = [level for path in paths for level in path.levels]
    are_words = any(isinstance(level.value, str) for level in levels)
    if are_words:
        place_of = {label: float(turn) for turn, label in enumerate(dict.fromkeys(level.label for level in levels))}
    else:
        place_of = _places(levels, np.concatenate([points.table.estimates for points in series]))
    step = _least_step(place_of.values())
    handles = []
    ticks: dict[float, dict[str, None]] = {}
    for number, (points, path, offset) in enumerate(zip(series, paths, _offsets(len(series)), strict=True)):
        places = np.array([place_of[level.label] for level in path.levels])
        handles.append(_draw_points(ax, points, places + offset * step, number, upright=True))
        for place, level in zip(places, path.levels, strict=True):
            name = f"{path.variable}::{level.label}"
            plain = "never" if is_infinite(level.value) else level.label.replace("<=", "≤").replace(">=", "≥")
            text = labeller.name(name) if labeller.has(name) else plain
            ticks.setdefault(place, {})[literal(text, 24)] = None
    ax.axhline(0, color=MUTED, lw=0.8, zorder=1)
    # Fits that bin their ends differently may call one place by two names.
    _set_level_ticks(ax, {place: "\n".join(texts) for place, texts in sorted(ticks.items())}, are_words=are_words)
    ax.grid(axis="y", color=GRID)
    return handles


def _places(levels: Sequence[TermLevel], estimates: np.ndarray) -> dict[str, float]:
    """Where each label stands: at its number or date.

    The never treated are coded as missing, as infinite or as a distant base such as -1000. They stand just off an end.
    """
    places = {level.label: _as_number(level.value) for level in levels}
    identified = compress(levels, ~np.isnan(estimates))
    estimated = list(filter(math.isfinite, (places[level.label] for level in identified if not level.is_base)))
    low, high = min(estimated, default=0.0), max(estimated, default=0.0)
    reach = _DISTANT * (high - low) or math.inf
    near = {label: place for label, place in places.items() if low - reach < place < high + reach}
    gap = 2 * _least_step(near.values())
    left, right = min(near.values(), default=0.0), max(near.values(), default=0.0)
    for label in sorted(places.keys() - near.keys()):
        if places[label] < low:
            near[label] = left = left - gap
        else:
            near[label] = right = right + gap
    return near


def _least_step(places: Iterable[float]) -> float:
    steps = np.diff(np.unique(list(places)))
    return float(steps.min()) if len(steps) else 1.0


def _as_number(value: Any) -> float:
    if isinstance(value, datetime.date | np.datetime64):
        from matplotlib.dates import date2num

        return float(date2num(value))
    return float(value) if isinstance(value, Real) else math.nan


def _set_level_ticks(ax: Axes, ticks: dict[float, str], *, are_words: bool) -> None:
    """Name every level if there is room. Otherwise slant names, and thin numbers out but for the two ends."""
    places, texts = np.array(list(ticks)), list(ticks.values())
    letters = np.array([max(map(len, text.split("\n"))) + 1 for text in texts])
    half_widths = np.ptp(places) * letters / _LETTERS_ACROSS / 2
    if (np.diff(places) >= half_widths[:-1] + half_widths[1:]).all():
        ax.set_xticks(places, texts)
        return
    if are_words and len(places) <= _MOST_NAMED_TICKS:
        ax.set_xticks(places, texts, rotation=45, ha="right", rotation_mode="anchor")
        return
    kept, least_gap = [0], 2 * half_widths.max()
    for index in range(1, len(places) - 1):
        if min(places[index] - places[kept[-1]], places[-1] - places[index]) >= least_gap:
            kept.append(index)
    kept.append(len(places) - 1)
    ax.set_xticks(places[kept], [texts[index] for index in kept])
    ax.set_xticks(places, minor=True)


def _offsets(count: int) -> np.ndarray:
    return (np.arange(count) - (count - 1) / 2) * _SPREAD / (count + 1)


def _draw_points(ax: Axes, points: PointSeries, places: np.ndarray, number: int, *, upright: bool) -> Any:
    """One series: bands, intervals, estimates and hollow bases. Returns what stands for it in a legend."""
    colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
    estimates = points.table.estimates
    lines = ax.vlines if upright else ax.hlines
    if points.band_margins is not None:
        lines(places, estimates - points.band_margins, estimates + points.band_margins, color=colour, lw=5, alpha=0.25)
    lines(places, estimates - points.margins, estimates + points.margins, color=colour, lw=1.4)
    bases, bare = _bases(points), _without_interval(points)
    style: dict[str, Any] = {"marker": marker, "color": colour, "ms": 5, "ls": "none", "zorder": 3}
    across, up = (places, estimates) if upright else (estimates, places)
    (handle,) = ax.plot(across[~bases & ~bare], up[~bases & ~bare], **style)
    if bases.any():
        ax.plot(across[bases], up[bases], markerfacecolor="white", **style)
    if bare.any():  # as a dot, it would look exact
        ax.plot(across[bare], up[bare], "x", color=colour, ms=6, zorder=3)
    return handle


def _without_interval(points: PointSeries) -> np.ndarray:
    return np.isnan(points.margins) & ~np.isnan(points.table.estimates) & ~_bases(points)


def _bases(points: PointSeries) -> np.ndarray:
    if points.path is None:
        return np.zeros(len(points.table.terms), bool)
    return np.array([level.is_base for level in points.path.levels])


def _series_names(series: Sequence[PointSeries], labeller: Labeller) -> list[str]:
    """The result's heading, the term, or both: whichever tells the series apart."""
    headings = [labeller.variable(points.heading) for points in series]
    if len(set(headings)) == len(series):
        return [literal(heading, 30) for heading in headings]
    terms = [labeller.term(points.path.name if points.path else "") for points in series]
    if len(set(headings)) == 1:
        return [literal(term, 30) for term in terms]
    return [f"{literal(heading, 20)}: {literal(term, 24)}" for heading, term in zip(headings, terms, strict=True)]


def _subtitle(series: Sequence[PointSeries], level: float) -> str:
    parts = [f"{100 * level:g}% intervals"]
    if series[0].band_margins is not None:
        parts.append("shaded: simultaneous band")
    if any(_bases(points).any() for points in series):
        parts.append("hollow: base")
    if any(_without_interval(points).any() for points in series):
        parts.append("cross: no interval")
    lost = dict.fromkeys(
        term
        for points in series
        for term, estimate in zip(points.table.terms, points.table.estimates, strict=True)
        if np.isnan(estimate)
    )
    if lost:
        parts.append(literal(f"not identified: {listing(lost, 1)}", 50))
    return "; ".join(parts)
