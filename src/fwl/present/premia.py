"""A Fama-MacBeth regression as a summary, as plain data and as a picture."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.errors import listing
from fwl.models.fama_macbeth import FamaMacBethRecord
from fwl.present.formats import format_value
from fwl.present.plots.canvas import BLUE, GRID, MUTED, ORANGE, SLATE, dress, literal
from fwl.present.summary import Summary, coefficient_records, dropped_rows_line, headed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (BLUE, ORANGE, "#2a8f6b", "#8a56ac", SLATE, "#b8860b", "#c2417f", "#1aa3b8", "#7a4b2a", "#111111")
MOST_LINES = len(_COLOURS)


def _label(label: Any) -> str:
    midnight = isinstance(label, datetime.datetime) and label.time() == datetime.time()
    return str(label.date() if midnight else label)


def summarise(premia: FamaMacBethRecord, level: float) -> Summary:
    """The table, the standard errors used, and what was left out."""
    columns, count, spec = headed(premia.table, level), len(premia.periods.labels), premia.spec
    uneven = (premia.counts != count).any()
    if uneven:
        columns["periods"] = premia.counts.tolist()
    df = "each term over its own periods" if uneven else f"t({premia.table.df[0]:,.0f})"
    if len(set(filter(None, premia.covariances))) > 1:
        columns["df"] = [None if np.isnan(count) else int(count) for count in premia.table.df]
        df = "each term on its own degrees of freedom"
    first, last = (_label(premia.periods.labels[end]) for end in (0, -1))
    lines = [
        f"Standard errors: {premia.covariance}; {df}",
        f"Periods: {count:,} of {premia.time}, {first} to {last}",
        f"Observations: {premia.periods.rows.sum():,}; mean R²: {format_value(premia.mean_r2) or 'none'}",
    ]
    for name, parts in (("Controls", spec.controls), ("Absorbed", spec.effects)):
        if parts:
            lines.append(f"{name} in each period: {listing(part.name for part in parts)}")
    if premia.weights:
        lines.append(f"Weights: {premia.weights}")
    lines += dropped_rows_line(premia.dropped_rows)
    for reason in dict.fromkeys(premia.periods.skipped.values()):
        labels = [_label(label) for label, own in premia.periods.skipped.items() if own == reason]
        lines.append(f"Skipped {len(labels):,} period{'s' * (len(labels) > 1)}, {reason}: {listing(labels, 4)}")
    return Summary.of(columns, f"Fama-MacBeth: {spec.formula}", lines)


def as_dict(premia: FamaMacBethRecord, level: float) -> dict[str, Any]:
    """The result as plain Python data."""
    table = premia.table.columns(level) | {"df": premia.table.df, "periods": premia.counts}
    return {
        "formula": premia.spec.formula,
        "coefficients": coefficient_records(table),
        "nobs": int(premia.periods.rows.sum()),
        "periods": len(premia.periods.labels),
        "r2": premia.mean_r2,
        "vcov": premia.covariance,
        "level": level,
        "skipped": {_label(label): reason for label, reason in premia.periods.skipped.items()},
        "dropped_rows": dict(premia.dropped_rows),
    }


def draw_cumulative(ax: Axes, premia: FamaMacBethRecord, terms: Sequence[str]) -> None:
    """A line for each term, flat where it is not identified."""
    times, statistics = _time_axis(ax, premia.periods.labels), premia.table.statistics
    ax.axhline(0, color=MUTED, linewidth=0.8)
    lines, names = [], []
    for term, colour in zip(terms, _COLOURS, strict=False):
        j = premia.table.terms.index(term)
        lines += ax.plot(times, np.nancumsum(premia.periods.slopes[:, j]), color=colour, linewidth=1.6)
        t = "" if np.isnan(statistics[j]) else f", t {statistics[j]:.1f}"
        about = "not identified" if np.isnan(premia.table.estimates[j]) else f"mean {premia.table.estimates[j]:.3g}{t}"
        names.append(f"{literal(term, 28)}\n{about}" if len(terms) <= 6 else literal(term, 24) + t)
    ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, labelspacing=0.8)
    ax.grid(axis="y", color=GRID)
    ax.margins(x=0)
    title = f"Cumulative slopes of {literal(premia.spec.outcome.name)}"
    subtitle = f"{len(premia.periods.labels):,} periods. A steady premium is a straight line."
    dress(ax, title, subtitle, literal(premia.time), "sum of slopes so far")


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
