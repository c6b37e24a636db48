"""`fwl did`."""

from __future__ import annotations

from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

from fwl.cli.options import (
    Controls,
    Force,
    Format,
    FormatOption,
    Input,
    Level,
    Threads,
    Weights,
    WhereOption,
    clusters,
    refuse_without,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Argument, Option
from fwl.cli.pictures import check_plot, save_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fwl.api.did import DiD


class View(StrEnum):
    """What is printed."""

    OVERALL = "overall"
    EVENT = "event"
    COHORT = "cohort"
    PRETREND = "pretrend"
    BACON = "bacon"


Study = Annotated[
    str, Argument(metavar="FORMULA", help='"outcome ~ treatment | unit + time"; or cohort(COLUMN) as the treatment.')
]
Groups = Annotated[list[str] | None, text_option("COLUMN", "Groups of units. Default: the unit.", "--cluster")]


def command(
    data: Input,
    formula: Study,
    method: Annotated[str | None, text_option("NAME", "imputation (default) or sun-abraham.", "--method")] = None,
    view: Annotated[View, Option("--show", help="The average, its parts, the test or the two-way's.")] = View.OVERALL,
    leads: Annotated[int | None, text_option("N", "Periods before adoption to show or test.", "--leads")] = None,
    lags: Annotated[int | None, text_option("N", "The last event time to show.", "--lags")] = None,
    controls: Controls = None,
    where: WhereOption = None,
    weights: Weights = None,
    weight_kind: Annotated[str, Option("--weight-kind", metavar="KIND", help="analytic or frequency.")] = "analytic",
    cluster: Groups = None,
    vcov: Annotated[str | None, text_option("KIND", "cr0 or cr1, the textbook formulas.", "--vcov")] = None,
    unit: Annotated[str | None, text_option("COLUMN", "The unit, if not the first effect.", "--unit")] = None,
    time: Annotated[str | None, text_option("COLUMN", "The time, if not the second effect.", "--time")] = None,
    time_step: Annotated[
        str | None, text_option("STEP", "One period, if times are uneven: 1, month, observed...", "--time-step")
    ] = None,
    threads: Threads = None,
    level: Level = 0.95,
    plot: Annotated[
        str | None, text_option("FILE", "Draw the event study, or --show cohort or bacon, to .png or .pdf.", "--plot")
    ] = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Estimate the effect of a treatment that units adopt at different times.

    \b
    Examples:
      fwl did panel.csv "y ~ treated | state + year" --plot events.png
      fwl did panel.csv "y ~ cohort(first_year) | state + year" --method sun-abraham --show event
      fwl did panel.csv "y ~ treated | state + year" --show bacon --format csv
    """
    import fwl

    if view is not View.EVENT and (plot is None or view in (View.COHORT, View.BACON)):
        refuse_without("--show event, or the event study's --plot", lags=lags)
        if view is not View.PRETREND:
            refuse_without("--show event or pretrend, or the event study's --plot", leads=leads)
    check_plot(plot, force=force)
    result = fwl.did(
        formula,
        data.file,
        method=method,
        controls=controls,
        where=where,
        unit=unit,
        time=time,
        time_step=time_step,
        weights=weights,
        weight_kind=weight_kind,
        vcov=vcov,
        cluster=clusters(cluster),
        threads=threads,
    )
    if plot is not None:
        from fwl.present.plots.staggered import INCHES

        width, height = INCHES
        draw = partial(_draw, result, view, leads=leads, lags=lags, level=level)
        save_plot(draw, plot, force=force, width=width, height=height)
    _print(result, view, format, leads=leads, lags=lags, level=level)


def _draw(result: DiD, view: View, ax: Axes, *, leads: int | None, lags: int | None, level: float) -> None:
    if view is View.BACON:
        result.bacon().plot(ax)
    elif view is View.COHORT:
        result.by_cohort().plot(ax=ax, level=level)
    else:
        result.plot(ax, leads=leads, lags=lags, level=level)


def _print(result: DiD, view: View, format: Format, *, leads: int | None, lags: int | None, level: float) -> None:
    from fwl.present.formats import columns_of

    if view is View.PRETREND:
        test = result.pretrend() if leads is None else result.pretrend(leads)
        about = {"statistic": test.statistic, "df_num": test.df_num, "df_den": test.df_den, "p_value": test.pvalue}
        show(format, about | {"null": test.null}, PrintedTable(columns_of([about]), text=repr(test)))
    elif view is View.BACON:
        bacon = result.bacon()
        parts = bacon.to_dict()
        show(format, parts, PrintedTable(columns_of(parts["comparisons"]), text=bacon.summary()))
    else:
        by = {View.EVENT: lambda: result.by_event(leads=leads, lags=lags), View.COHORT: result.by_cohort}
        shown = by[view]() if view in by else result
        parts = shown.to_dict(level)
        show(format, parts, PrintedTable(columns_of(parts["coefficients"]), text=shown.summary(level)))
