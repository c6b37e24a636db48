"""`coefplot` and `coefplot_data`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fwl.api.coefficients import CoefficientResult, Results, named_results
from fwl.api.fits import Fits
from fwl.checks import described, flag, whole_number
from fwl.errors import FwlError
from fwl.present.plots.canvas import axes_or_new, figure_of
from fwl.present.plots.coefficients import draw_coefficients, figure_size
from fwl.present.plotted import PlotSource, PointSeries, plotted_series
from fwl.present.term_names import Choice, Labeller

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def coefplot(
    fits: Results,
    terms: Choice | None = None,
    ax: Axes | None = None,
    *,
    drop: Choice | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    seed: int | None = 0,
) -> Figure:
    """Coefficients with their intervals, side by side for several results; along the levels for an `i()` term.

    Args:
        fits: Any results with coefficients; a dict names each in the legend.
        terms: What to draw, named as for `table`'s `keep`. By default the first `i()` term, and if there is none,
            every term but the intercept.
        ax: The axes to draw on. By default those of a new figure.
        drop: Terms to leave out.
        labels: Text to show for terms, variables, levels and outcomes, as for `table`.
        level: The level of the intervals and the band.
        simultaneous: Add a sup-t band, which holds all of a result's plotted coefficients at once.
        seed: The seed of the draws behind the band.
    """
    from matplotlib.axes import Axes

    if isinstance(terms, Axes):
        raise FwlError("The first argument of a coefficient plot names the terms. Give the axes as ax=.")
    if ax is not None and not isinstance(ax, Axes):
        raise FwlError(f"ax must be one of matplotlib's Axes, not {described(ax)}.")
    results = named_results(fits._for_legend() if isinstance(fits, Fits) else fits, "coefplot", second=terms)
    labeller = Labeller.of(labels)
    series = _series(results, terms, drop, level, simultaneous, seed)
    outcomes = {result._table_column().outcome for _, result in results}
    ax = axes_or_new(ax, *figure_size(series))
    draw_coefficients(ax, series, labeller, outcomes, level)
    return figure_of(ax)


def coefplot_data(
    fits: Results,
    terms: Choice | None = None,
    *,
    drop: Choice | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    seed: int | None = 0,
) -> pd.DataFrame:
    """The numbers that `coefplot` draws with the same arguments, with a row for each point.

    The columns are `model, term, estimate, std_error, conf_low, conf_high`; along levels also `level` and `base`; and
    with `simultaneous` also `band_low` and `band_high`.
    """
    import pandas as pd

    series = _series(named_results(fits, "coefplot_data", second=terms), terms, drop, level, simultaneous, seed)
    return pd.concat([pd.DataFrame(points.columns()) for points in series], ignore_index=True)


def coefplot_size(fits: Results, terms: Choice | None) -> tuple[float, float]:
    """The width and the height in inches of the figure that `coefplot` would make."""
    return figure_size(_series(named_results(fits, "coefplot"), terms, None, 0.95, False, None))


def _series(
    results: list[tuple[str, CoefficientResult]],
    terms: Choice | None,
    drop: Choice | None,
    level: float,
    simultaneous: bool,
    seed: int | None,
) -> list[PointSeries]:
    simultaneous = flag(simultaneous, "simultaneous")
    seed = None if seed is None else whole_number(seed, "seed", least=0)
    sources = [
        PlotSource(
            heading=heading,
            table=result._table,
            matrix=result._covariance_matrix() if simultaneous else None,
            owners=result._table_column().owners,
            level_terms=result._level_terms(),
        )
        for heading, result in results
    ]
    return plotted_series(sources, terms=terms, drop=drop, level=level, simultaneous=simultaneous, seed=seed)
