"""Pictures of who drives a coefficient: the effective sample, the weights by unit and time, and influence."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.analysis.cloud import MOST_POINTS
from fwl.analysis.effective_sample import GroupShares
from fwl.analysis.implied import ZERO_RESIDUAL
from fwl.analysis.influence import LeaveOneOut
from fwl.analysis.treated_cells import TreatedWeights
from fwl.data.ids import label_order
from fwl.errors import FwlError
from fwl.present.plots.canvas import BLUE, GRID, INK, MUTED, ORANGE, SLATE, dress, literal
from fwl.present.sections import number, percent
from fwl.sample.partition import Levels
from fwl.sample.periods import time_ranks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WEIGHTS_HEIGHT = 5.0
# Up to this many groups get a line each.
_MOST_LINES = 20
# Beyond this many units or periods, neighbours share a stripe of the picture.
_MOST_STRIPES = 250
# Very many points are thinned to one in each square of a grid with this many along a side.
_SPOTS = 80
_MOST_UNIT_TICKS, _MOST_TIME_TICKS = 30, 8
_LONGEST_LEVEL_TICK = 5  # longer labels are slanted
_PALE_BLUE, _PALE_ORANGE, _PALE_GREY = "#cfe1f1", "#f6c9ae", "#c3cad1"


def shares_height(shares: GroupShares) -> float:
    """The height in inches that `draw_shares` needs."""
    return _height_of(len(shares.largest(_MOST_LINES)))


def influence_height(found: LeaveOneOut) -> float:
    """The height in inches that `draw_influence` needs."""
    return _height_of(found.cases.count) if _has_lines(found) else 4.4


def _height_of(lines: int) -> float:
    return max(3.0, 1.7 + 0.21 * lines)


def draw_weights(ax: Axes, weights: TreatedWeights) -> None:
    """The treated cells if there are any, and otherwise how unevenly the rows count."""
    (_draw_concentration if weights.cells is None else _draw_cells)(ax, weights)


def _draw_concentration(ax: Axes, weights: TreatedWeights) -> None:
    """The effective share against the nominal one, with those rows first that count most."""
    nominal = np.linspace(0, 1, 401) ** 2
    ax.plot([0, 1], [0, 1], color=MUTED, lw=1, ls=(0, (4, 3)), label="if all rows counted alike")
    ax.plot(nominal, np.interp(nominal, *weights.concentration), color=BLUE, lw=2)
    half = weights.share_holding(0.5)
    ax.plot([half, half, 0], [0, 0.5, 0.5], color=ORANGE, lw=1)
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    _in_percent(ax.xaxis, ax.yaxis)
    title, subtitle = (
        f"The effective sample of {literal(weights.term, 28)}",
        f"Half lies in {percent(half)} of the sample",
    )
    dress(ax, title, subtitle, "share of the sample, those first that count most", "share of the effective sample")
    ax.legend(loc="lower right", frameon=False, fontsize=8.5, labelcolor=MUTED)


def draw_shares(ax: Axes, term: str, shares: GroupShares) -> None:
    """Two bars for each group."""
    rows, count = shares.largest(_MOST_LINES), len(shares.figures["nobs"])
    places = np.arange(len(rows))
    ax.barh(places - 0.19, shares.figures["nominal"][rows], 0.36, color=_PALE_GREY, label="nominal")
    ax.barh(places + 0.19, shares.figures["effective"][rows], 0.36, color=BLUE, label="effective")
    _name_lines(ax, shares.names(rows))
    _in_percent(ax.xaxis)
    subtitle = (
        f"The {len(rows)} of {count:,} groups that count most" if len(rows) < count else "Each group's two shares"
    )
    dress(ax, f"The effective sample of {literal(term, 24)}", subtitle, "share", literal(shares.name))
    ax.set_ylim(top=-1.7)  # room for the legend
    ax.legend(loc="upper left", ncols=2, frameon=False, fontsize=8.5, labelcolor=MUTED, borderaxespad=0.1)


def _draw_cells(ax: Axes, weights: TreatedWeights) -> None:
    """The weight of each treated cell, with the units in the order of their first treatment."""
    panel, cells, negative = weights.panel, weights.cells, weights.negative
    assert panel is not None and cells is not None and negative is not None
    time_order = _in_time_order(panel.times, weights.sample.source.dayfirst)
    times = np.argsort(time_order).take(cells.times)
    first = np.full(panel.units.size, panel.times.size)
    np.minimum.at(first, cells.units, times)
    treated_periods = np.bincount(cells.units, minlength=panel.units.size)
    unit_order = np.lexsort([np.argsort(label_order(panel.units.labels)), -treated_periods, first])
    ever_treated = int(np.count_nonzero(treated_periods))
    values = np.where(np.abs(cells.residual) > ZERO_RESIDUAL * cells.nominal, cells.residual / weights.squares, 0.0)
    grid = _mean_grid(np.argsort(unit_order).take(cells.units), times, values, (ever_treated, panel.times.size))
    _draw_grid(ax, grid, extent=(-0.5, panel.times.size - 0.5, ever_treated - 0.5, -0.5))

    time_names, ticks = panel.times.names(), range(0, panel.times.size, -(-panel.times.size // _MOST_TIME_TICKS))
    texts = [literal(time_names[time_order[tick]], 14) for tick in ticks]
    slanted = max(map(len, texts)) > _LONGEST_LEVEL_TICK
    ax.set_xticks(ticks, texts, rotation=30 * slanted, ha="right" if slanted else "center")
    if ever_treated <= _MOST_UNIT_TICKS:
        unit_names = panel.units.names()
        _name_lines(ax, [unit_names[unit] for unit in unit_order[:ever_treated]])
    else:
        ax.set_yticks([])
    total = f", adding up to {number(negative.sum)}" * bool(negative.count)
    subtitle = f"{negative.count:,} of {negative.treated:,} treated cells are negative{total}"
    units = f"{literal(panel.units.name, 20)}: the {ever_treated:,} ever treated"
    dress(ax, f"Weights on the effects of {literal(weights.term, 20)}", subtitle, literal(panel.times.name), units)


def _in_time_order(times: Levels, dayfirst: bool | None) -> np.ndarray:
    if len(times.labels) == 1:
        with suppress(FwlError):  # the labels may be no times
            return np.argsort(time_ranks(times.labels[0], times.name, dayfirst))
    return label_order(times.labels)


def _mean_grid(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The values in their places, averaged where stripes are shared; NaN where there is none."""
    height, width = (min(size, _MOST_STRIPES) for size in shape)
    places = rows * height // shape[0] * width + columns * width // shape[1]
    sums, counts = (np.bincount(places, one, height * width) for one in (values, None))
    return (sums / np.where(counts > 0, counts, np.nan)).reshape(height, width)


def _draw_grid(ax: Axes, grid: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    """Both signs share a scale, and each starts from a tint that shows, so that a small negative weight is seen."""
    from matplotlib.colors import LinearSegmentedColormap

    reach = np.nanmax(np.abs(grid))
    stops = [(0, "#8f330a"), (0.25, ORANGE), (0.4999, _PALE_ORANGE), (0.5001, _PALE_BLUE), (0.8, BLUE), (1, "#123f66")]
    colours = LinearSegmentedColormap.from_list("signs", stops)
    placed: dict[str, Any] = {"aspect": "auto", "interpolation": "none", "extent": extent}
    image = ax.imshow(grid, colours, vmin=-reach, vmax=reach, **placed)
    greys = LinearSegmentedColormap.from_list("zero", [_PALE_GREY] * 2)
    ax.imshow(np.where(grid == 0, 0.0, np.nan), greys, **placed)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.85, pad=0.02)
    bar.set_label("weight (grey: zero; blank: not treated)", color=INK, fontsize=9)
    bar.ax.tick_params(colors=MUTED, labelsize=8.5)
    bar.ax.spines["outline"].set_visible(False)


def _has_lines(found: LeaveOneOut) -> bool:
    """Whether each case gets a line of its own."""
    return found.cases.count <= _MOST_LINES


def draw_influence(ax: Axes, found: LeaveOneOut, level: float = 0.95, mark: int = 5) -> None:
    """The coefficient without each case: a line for each of a few, and otherwise against their partial leverage."""
    margin, name = float(found.coefficient.margins(level)[0]), literal(found.cases.name, 20)
    along = f"coefficient without the {name}"
    if _has_lines(found):
        _draw_lines(ax, found)
        labels, line, band, limits, set_limits = (along, name), ax.axvline, ax.axvspan, ax.get_xlim, ax.set_xlim
    else:
        _draw_points(ax, found, mark)
        labels = ("partial leverage", along)
        line, band, limits, set_limits = ax.axhline, ax.axhspan, ax.get_ylim, ax.set_ylim  # type: ignore[assignment]
    ax.locator_params("x", nbins=6)
    ax.ticklabel_format(axis="x" if _has_lines(found) else "y", style="plain", useOffset=False)
    line(found.estimate, color=BLUE, lw=1.5, zorder=2)
    low, high = limits()
    line(0, color=MUTED, lw=0.8, zorder=2)
    subtitle = f"With all: {number(found.estimate)}"
    if np.isfinite(margin):
        band(found.estimate - margin, found.estimate + margin, color=BLUE, alpha=0.08, lw=0)
        subtitle += (
            f", {100 * level:g}% interval {number(found.estimate - margin)} to {number(found.estimate + margin)}"
        )
    set_limits(low, high)  # neither zero nor the interval may squash the points
    if (lost := np.count_nonzero(np.isnan(found.changes))) and not _has_lines(found):
        subtitle += f"; not identified without {lost:,}"
    dress(ax, f"{literal(found.term, 24)} without each {name}", subtitle, *labels)


def _draw_lines(ax: Axes, found: LeaveOneOut) -> None:
    order = np.argsort(found.changes, kind="stable")
    places, without = np.arange(len(order)), found.without[order]
    ax.hlines(places, found.estimate, without, color=_PALE_GREY, lw=1.5)
    ax.scatter(without, places, 36, SLATE, zorder=3)
    for place in places[np.isnan(without)]:
        beside: dict[str, Any] = {"textcoords": "offset points", "va": "center"}
        ax.annotate("not identified", (found.estimate, place), (5, 0), color=ORANGE, fontsize=8.5, **beside)
    _name_lines(ax, found.cases.labels(order))
    ax.grid(axis="y", color=GRID, lw=0.6)


def _draw_points(ax: Axes, found: LeaveOneOut, mark: int) -> None:
    """Each case against its partial leverage, with the strongest named."""
    from fwl.present.plots.labels import place_labels

    x, y = found.partial_leverage, found.without
    drawn = np.flatnonzero(~np.isnan(y))
    if len(drawn) > MOST_POINTS:
        drawn = drawn[_one_per_spot(x[drawn], y[drawn])]
    ax.scatter(x[drawn], y[drawn], float(np.clip(4000 / max(len(drawn), 1), 9, 30)), SLATE, alpha=0.5, lw=0, zorder=3)
    marked = found.strongest(mark + int(np.isnan(y).sum()))
    marked = marked[~np.isnan(y[marked])]
    ax.scatter(x[marked], y[marked], 110, facecolors="none", edgecolors=ORANGE, lw=1.4, zorder=4)
    ax.margins(0.07, 0.1)
    _in_percent(ax.xaxis)
    place_labels(ax, x[marked], y[marked], [literal(label, 26) for label in found.cases.labels(marked)])


def _one_per_spot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of points that would cover each other, one."""
    across, up = (((one - one.min()) * (_SPOTS / (np.ptp(one) or 1))).astype(np.intp) for one in (x, y))
    spots = np.full((_SPOTS + 1, _SPOTS + 1), -1)
    spots[across, up] = np.arange(len(x))
    return spots[spots >= 0]


def _name_lines(ax: Axes, labels: list[Any]) -> None:
    ax.set_yticks(range(len(labels)), [literal(label, 22) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)


def _in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
