"""How each signal's information coefficient changes with the horizon of the outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.errors import FwlError, unknown
from fwl.present.plots.canvas import GRID, LINE_COLOURS, MUTED, dress, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURES = {"ic": "IC", "rank_ic": "rank IC"}

_FAINT = "#c3cad2"
# Of more signals than there are colours, so many are named.
_STRONGEST = 5
# Horizons that differ by this factor lie on a logarithmic axis.
_LOG_RATIO = 10
# Neighbouring signals' points lie so far apart, in points, so that their intervals do not hide each other.
_DODGE = 3.5
# More ticks than this would run into each other.
_MOST_TICKS = 12


@dataclass(frozen=True, kw_only=True)
class DecayCurves:
    """One measure of a screen. The arrays are by signal and outcome, with NaN where the table has no value."""

    measure: str
    signals: list[str]
    outcomes: list[str]
    horizons: list[int] | None  # rising; None unless every outcome has a horizon of its own
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


def decay_of(
    table: Mapping[str, Any], measure: str, *, signals: Sequence[str] | None, horizons: Mapping[str, int | None]
) -> DecayCurves:
    """The decay of some signals, or of all, from the columns of a screen. `horizons` override the table's."""
    terms, outcomes = list(table["term"]), list(table["outcome"])
    if measure not in table:
        raise FwlError(f"The table has no column '{measure}'. Keep all of screen's columns, and leave rank_ic on.")
    if len(set(zip(terms, outcomes, strict=True))) < len(terms):
        raise FwlError("The table has several rows for one signal and outcome. Pass the result of one call of screen.")
    known = dict.fromkeys(terms)
    for name in signals or ():
        if name not in known:
            raise unknown("signal", name, known)

    spans = dict(zip(outcomes, _numbers(table, "horizon", len(terms)), strict=True))
    spans |= {outcome: periods for outcome, periods in horizons.items() if periods is not None}
    are_distinct = len({periods for periods in spans.values() if periods > 0}) == len(spans)
    in_order = sorted(spans, key=spans.__getitem__) if are_distinct else list(spans)
    shown = list(signals or known)
    row_of = {pair: row for row, pair in enumerate(zip(terms, outcomes, strict=True))}
    rows = np.array([[row_of.get((signal, outcome), -1) for outcome in in_order] for signal in shown])

    def grid(name: str) -> np.ndarray:
        return np.append(_numbers(table, name, len(terms)), np.nan)[rows]

    return DecayCurves(
        measure=measure,
        signals=shown,
        outcomes=in_order,
        horizons=[int(spans[outcome]) for outcome in in_order] if are_distinct else None,
        values=grid(measure),
        low=grid(f"{measure}_low"),
        high=grid(f"{measure}_high"),
    )


def _numbers(table: Mapping[str, Any], name: str, rows: int) -> np.ndarray:
    """A column, or NaN if the table lacks it."""
    return np.asarray(table[name], float) if name in table else np.full(rows, np.nan)


def draw_decay(ax: Axes, decay: DecayCurves) -> None:
    """A line for each signal. Of many, the strongest have colours and intervals, and the others are grey."""
    from matplotlib.transforms import ScaledTranslation

    places, named = _outcome_axis(ax, decay), _named(decay)
    others = np.delete(decay.values, named, axis=0)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    handles: list[Any] = []
    for position, (j, colour) in enumerate(zip(named, LINE_COLOURS, strict=False)):
        inches = _DODGE * (position - (len(named) - 1) / 2) / 72
        aside = ax.transData + ScaledTranslation(inches, 0, ax.figure.dpi_scale_trans)
        handles += ax.plot(places, decay.values[j], "o-", color=colour, linewidth=1.6, markersize=4, transform=aside)
        ax.vlines(places, decay.low[j], decay.high[j], color=colour, linewidth=1.1, alpha=0.7, transform=aside)
    labels = [literal(decay.signals[j], 28) for j in named]
    if len(others):
        handles += ax.plot(places, others.T, ".-", color=_FAINT, linewidth=0.6, markersize=2, zorder=1)[:1]
        labels.append(f"{len(others):,} others")
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)
    _show_all(ax, places, decay)
    ax.grid(axis="y", color=GRID)

    measure = MEASURES[decay.measure]
    remarks = [f"The {len(named)} strongest of {len(decay.signals):,} signals are named."] if len(others) else []
    if not np.isnan(decay.low).all():
        remarks.append("Bars are confidence intervals.")
    xlabel = "outcome" if decay.horizons is None else "horizon, in periods"
    dress(ax, f"Decay of the {measure}", " ".join(remarks), xlabel, measure)


def _named(decay: DecayCurves) -> list[int]:
    """The signals that get a colour: all of a few, or else those that lie most intervals from zero at some horizon."""
    if len(decay.signals) <= len(LINE_COLOURS):
        return list(range(len(decay.signals)))
    widths = decay.high - decay.low
    strengths = np.abs(decay.values)
    if (widths > 0).any():
        strengths = strengths / np.where(widths > 0, widths, np.nan)
    return np.argsort(-np.nan_to_num(strengths).max(axis=1), kind="stable")[:_STRONGEST].tolist()


def _outcome_axis(ax: Axes, decay: DecayCurves) -> np.ndarray:
    """Where each outcome lies: at its horizon, or else one step from the last, under its name."""
    step = -(-len(decay.outcomes) // _MOST_TICKS)
    if decay.horizons is None:
        places = np.arange(len(decay.outcomes))
        names = [literal(outcome, 16) for outcome in decay.outcomes]
        ax.set_xticks(places[::step], names[::step], rotation=30, ha="right", rotation_mode="anchor")
        return places
    places = np.array(decay.horizons)
    if step == 1:
        if places[-1] >= _LOG_RATIO * places[0]:
            ax.set_xscale("log")
            ax.minorticks_off()
        ax.set_xticks(places, [str(periods) for periods in decay.horizons])
    return places


def _show_all(ax: Axes, places: np.ndarray, decay: DecayCurves) -> None:
    """Set the limits, which matplotlib does not find for what is drawn aside."""
    heights = np.concatenate([decay.values, decay.low, decay.high], axis=None)
    heights = np.append(heights[np.isfinite(heights)], 0.0)
    ax.update_datalim([(places[0], heights.min()), (places[-1], heights.max())])
    ax.margins(x=0.07)
    ax.autoscale_view()
