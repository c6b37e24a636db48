"""The waterfall of an omitted-variable bias, and the contours of an unobserved one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fwl.analysis.omitted import Omission
from fwl.analysis.sensitivity import Confounding
from fwl.errors import unknown
from fwl.inference.distributions import t_critical
from fwl.present.plots.canvas import BLUE, GRID, INK, MUTED, ORANGE, SLATE, dress, literal
from fwl.present.sections import number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 12


def waterfall_height(omission: Omission) -> float:
    """Inches for the plot."""
    return 2.3 + 0.42 * min(len(omission.groups), _MOST_BARS)


def draw_waterfall(ax: Axes, omission: Omission, level: float = 0.95) -> None:
    """From the long coefficient to the short one, a step for each group's share."""
    uncertainty = omission.uncertainty
    names, shares = [literal(group.name, 26) for group in omission.groups], omission.shares
    margins = (t_critical(level, uncertainty.df) * uncertainty.errors)[:-1]
    if len(shares) > _MOST_BARS:
        order = np.argsort(-np.abs(shares))
        kept, rest = order[: _MOST_BARS - 1], order[_MOST_BARS - 1 :]
        names = [*(names[i] for i in kept), f"{len(rest)} others"]
        shares, margins = np.append(shares[kept], shares[rest].sum()), np.append(margins[kept], np.nan)
    levels = omission.long + np.concatenate([[0.0], np.cumsum(shares)])
    rows, last = np.arange(1, len(shares) + 1), len(shares) + 1
    ax.barh([0, last], [omission.long, omission.short], 0.6, color=[BLUE, SLATE])
    ax.barh(rows, shares, 0.6, levels[:-1], color=np.where(shares > 0, ORANGE, "#e9b44c").tolist())
    ax.vlines(levels, np.arange(last) + 0.3, np.arange(last) + 0.7, color=MUTED, lw=0.8)
    ax.axvline(0, color=MUTED, lw=0.8)
    ax.errorbar(levels[1:], rows, xerr=margins, fmt="none", ecolor=INK, elinewidth=1, capsize=2.5)
    ax.use_sticky_edges = False
    ax.margins(x=0.04)
    ax.set_yticks(range(last + 1), ["long model", *names, "short model"])
    ax.set_ylim(last + 0.6, -0.6)
    figures = [number(omission.long), *(f"{share + 0.0:+.4g}" for share in shares), number(omission.short)]
    for row, text in enumerate(figures):
        place = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        ax.annotate(text, (1, row), (6, 0), va="center", color=INK, fontsize=9.5, **place)  # type: ignore[arg-type]
    subtitle = f"Bias {number(omission.bias)}; whiskers are each step's {100 * level:g}% interval"
    dress(ax, "From the long model to the short", subtitle, f"coefficient of {literal(omission.term)}", "")
    ax.tick_params(axis="y", length=0, labelcolor=INK, labelsize=9.5)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=GRID)


def draw_contours(ax: Axes, confounding: Confounding, of: str = "estimate") -> None:
    """The adjusted estimate or t statistic for each strength of confounder, with the benchmarks' bounds."""
    from matplotlib.ticker import MaxNLocator

    from fwl.present.plots.labels import place_labels

    if of not in ("estimate", "t"):
        raise unknown("quantity to plot", of, ("estimate", "t"))
    bounds = [bound for bound in confounding.bounds if np.isfinite(bound["r2_term"])]
    target, sign = (1 - confounding.q) * confounding.estimate, np.sign(confounding.estimate)
    strength = confounding.robustness_value
    reach = max(min(2.2 * strength, (1 + strength) / 2), 0.01)
    width, height = (min(max([reach, *(1.25 * b[name] for b in bounds)]), 0.999) for name in ("r2_term", "r2_outcome"))
    # The surface is steepest along the axes, so the grid is finest there.
    x, y = np.meshgrid(*(np.linspace(0, 1, 120) ** 2 * side for side in (width, height)))

    def surface(r2_term: ArrayLike, r2_outcome: ArrayLike) -> np.ndarray:
        estimates, errors = confounding.adjusted(r2_term, r2_outcome)
        with np.errstate(divide="ignore"):
            return estimates if of == "estimate" else (estimates - target) / errors

    values = surface(x, y)
    critical = target if of == "estimate" else sign * confounding.critical_value
    if np.isfinite(values).all() and np.isfinite(critical):
        ticks = np.asarray(MaxNLocator(9).tick_values(*np.sort([values[0, 0], surface(0.9 * width, 0.7 * height)])))
        ticks = ticks[np.abs(ticks - critical) > 0.3 * (ticks[1] - ticks[0])]
        lines = ax.contour(x, y, values, ticks, colors="#9aa5b1", linewidths=0.8, linestyles="solid")
        edge = ax.contour(x, y, values, [critical], colors=ORANGE, linewidths=1.8, linestyles="dashed")
        ax.contourf(x, y, sign * (critical - values), [0, np.inf], colors=ORANGE, alpha=0.06)
        # Labels go where each line crosses a ray, clear of the benchmarks, which crowd the vertical axis.
        ray = np.linspace(0, 1, 400) * np.array([[width], [0.7 * height]])
        along = surface(*ray)
        for contours, levels, colour in ((lines, ticks, MUTED), (edge, [critical], ORANGE)):
            crossed = [level for level in levels if along[20:-20].min() < level < along[20:-20].max()]
            spots = [tuple(ray[:, np.abs(along - level).argmin()]) for level in crossed]
            if spots:
                ax.clabel(contours, manual=spots, fmt="%.3g", fontsize=8, colors=colour)
    marks = [(0.0, 0.0, "as estimated"), *((b["r2_term"], b["r2_outcome"], literal(b["bound"], 26)) for b in bounds)]
    across, up, names = zip(*marks, strict=True)
    ax.plot(across, up, "D", color=BLUE, ms=5.5, clip_on=False, zorder=5)
    texts = [f"{name} ({value:.3g})" for name, value in zip(names, surface(across, up), strict=True)]
    for turn, label in enumerate(place_labels(ax, across, up, texts)):
        # Later labels stand further off, so their leaders pass beneath the earlier ones.
        label.set_zorder(label.get_zorder() + len(texts) - turn)
        label.set_bbox({"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 1})
    ax.set(xlim=(0, width), ylim=(0, height))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    value = confounding.robustness_value if of == "estimate" else confounding.robustness_value_alpha
    term, outcome = literal(confounding.term, 24), literal(confounding.outcome, 24)
    dress(
        ax,
        f"{'Estimate' if of == 'estimate' else 't statistic'} if a confounder were included",
        f"Robustness value {percent(value)}; beyond the dashed line the finding is lost",
        f"confounder's partial R² with {term}",
        f"partial R² with {outcome}",
    )
