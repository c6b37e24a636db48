"""The running sums of a Fama-MacBeth regression's slopes."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.models.fama_macbeth import FamaMacBethRecord
from fwl.present.plots.canvas import BLUE, GRID, MUTED, ORANGE, SLATE, dress, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (BLUE, ORANGE, "#2a8f6b", "#8a56ac", SLATE, "#b8860b", "#c2417f", "#1aa3b8", "#7a4b2a", "#111111")
MOST_LINES = len(_COLOURS)


def draw_cumulative(ax: Axes, record: FamaMacBethRecord, terms: Sequence[str]) -> None:
    """A line for each term, flat where it is not identified."""
    times, statistics = _time_axis(ax, record.periods.labels), record.table.statistics
    ax.axhline(0, color=MUTED, linewidth=0.8)
    lines, names = [], []
    for term, colour in zip(terms, _COLOURS, strict=False):
        j = record.table.terms.index(term)
        lines += ax.plot(times, np.nancumsum(record.periods.slopes[:, j]), color=colour, linewidth=1.6)
        t = "" if np.isnan(statistics[j]) else f", t {statistics[j]:.1f}"
        about = "not identified" if np.isnan(record.table.estimates[j]) else f"mean {record.table.estimates[j]:.3g}{t}"
        names.append(f"{literal(term, 28)}\n{about}" if len(terms) <= 6 else literal(term, 24) + t)
    ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, labelspacing=0.8)
    ax.grid(axis="y", color=GRID)
    ax.margins(x=0)
    title = f"Cumulative slopes of {literal(record.spec.outcome.name)}"
    subtitle = f"{len(record.periods.labels):,} periods. A steady premium is a straight line."
    dress(ax, title, subtitle, literal(record.time), "sum of slopes so far")


def _time_axis(ax: Axes, labels: list[Any]) -> Sequence[Any]:
    """Dates lie on a calendar. Other periods, such as yyyymm codes, lie one step apart under their own labels."""
    from matplotlib import dates, ticker

    if isinstance(labels[0], datetime.date):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return labels
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8 if isinstance(labels[0], Real) else 5, integer=True))
    ax.xaxis.set_major_formatter(lambda at, _: literal(labels[int(at)], 12) if 0 <= at < len(labels) else "")
    return range(len(labels))
