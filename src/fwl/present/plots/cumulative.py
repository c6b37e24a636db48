"""The running sums of slopes or of factor returns."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.models.period_means import PeriodMeans
from fwl.present.plots.canvas import GRID, LINE_COLOURS, MUTED, SLATE, dress, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (*LINE_COLOURS, SLATE, "#111111")
MOST_LINES = len(_COLOURS)
# A line is magnified if it is this many times smaller than others, both in its range and in its steps' spread.
_FLAT_RATIO = 4
# With more lines than this, the legend has no room for their means.
_MOST_WITH_MEANS = 6
# Labels of more characters than this get fewer ticks.
_SHORT_LABEL = 6


def draw_cumulative(ax: Axes, record: PeriodMeans, terms: Sequence[str], *, of_returns: bool) -> None:
    """A line for each term, flat where it is not identified. One of small units is magnified, as its legend says."""
    times = _time_axis(ax, record.periods.labels)
    positions = [record.periods.terms.index(term) for term in terms]
    slopes = record.periods.slopes[:, positions]
    sums = np.nancumsum(slopes, axis=0)
    scales = _magnifications(slopes, sums)

    ax.axhline(0, color=MUTED, linewidth=0.8)
    lines, names = [], []
    for position, values, scale, colour in zip(positions, sums.T, scales, _COLOURS, strict=False):
        lines += ax.plot(times, values * scale, color=colour, linewidth=1.6)
        names.append(_legend_entry(record, position, scale, with_mean=len(terms) <= _MOST_WITH_MEANS))
    ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, labelspacing=0.8)
    ax.grid(axis="y", color=GRID)
    ax.margins(x=0)

    summed = "factor returns" if of_returns else "slopes"
    title = f"Cumulative {summed} of {literal(record.spec.outcome.name)}"
    subtitle = f"{len(record.periods.labels):,} periods. A steady premium is a straight line."
    ylabel = f"sum of {summed} so far" + (", scaled as marked" if max(scales) > 1 else "")
    dress(ax, title, subtitle, literal(record.time), ylabel)


def _magnifications(slopes: np.ndarray, sums: np.ndarray) -> list[float]:
    """By term: what brings its line near the widest if its units are small, and else 1.

    A line that is low only because its slopes cancel, though they vary as much as the others', stays low.
    """
    ranges = sums.max(axis=0, initial=0.0) - sums.min(axis=0, initial=0.0)
    spreads = np.ma.masked_invalid(slopes).std(axis=0).filled(0.0)
    small = (ranges > 0) & (_FLAT_RATIO * ranges <= ranges.max()) & (_FLAT_RATIO * spreads <= spreads.max())
    return [_round_down(ranges.max() / own) if magnified else 1.0 for own, magnified in zip(ranges, small, strict=True)]


def _round_down(ratio: float) -> float:
    """The largest of 1, 2, 5, 10, 20, ... that is at most `ratio`."""
    power = 10.0 ** math.floor(math.log10(ratio))
    return power * max((step for step in (2, 5) if step * power <= ratio), default=1)


def _legend_entry(record: PeriodMeans, position: int, scale: float, *, with_mean: bool) -> str:
    """A term's name, its magnification, and the test of its mean, which is in the term's own units."""
    table = record.table
    mean, statistic = table.estimates[position], table.statistics[position]
    name = literal(table.terms[position], 28 if with_mean else 24)
    if scale > 1:
        name += f" \N{MULTIPLICATION SIGN}{scale:,g}"
    t = "" if np.isnan(statistic) else f", t {statistic:.1f}"
    if not with_mean:
        return name + t
    return f"{name}\nnot identified" if np.isnan(mean) else f"{name}\nmean {mean:.3g}{t}"


def _time_axis(ax: Axes, labels: list[Any]) -> Sequence[Any]:
    """Dates lie on a calendar. Other periods, such as yyyymm codes, lie one step apart under their own labels."""
    from matplotlib import dates, ticker

    labels = [getattr(label, "start_time", label) for label in labels]  # of a pandas period
    if isinstance(labels[0], datetime.date):
        zone = getattr(labels[0], "tzinfo", None)  # matplotlib would label the axis in UTC
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        return labels
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8 if len(str(labels[-1])) <= _SHORT_LABEL else 5, integer=True))
    ax.xaxis.set_major_formatter(lambda at, _: literal(labels[int(at)], 12) if 0 <= at < len(labels) else "")
    return range(len(labels))
