"""`fwl screen`."""

from __future__ import annotations

from typing import Annotated, Any

from fwl.cli.options import (
    Cluster,
    Force,
    Format,
    FormatOption,
    Input,
    Level,
    TimeStep,
    Unit,
    clusters,
    refuse_without,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Option
from fwl.cli.pictures import check_plot, save_plot
from fwl.cli.signal_options import Lags, PartiallingOptions
from fwl.data.read import choose_columns
from fwl.data.write import check_table_paths, write_table
from fwl.errors import FwlError


def command(
    data: Input,
    y: Annotated[list[str], text_option("NAMES", "The outcome; several between commas, or a glob.", "--y")],
    signals: Annotated[
        list[str],
        text_option("NAMES", 'Names between commas, or a glob such as "sig_*". May be repeated.', "--signals"),
    ],
    partialling: PartiallingOptions,
    unit: Unit = None,
    time: Annotated[str | None, text_option("COLUMN", "The time, for lag(). Default: --by.", "--time")] = None,
    time_step: TimeStep = None,
    transform: Annotated[
        str | None, text_option("KIND", "rank, winsorize, normal_scores or scale, on each signal.", "--transform")
    ] = None,
    no_rank_ic: Annotated[bool, Option("--no-rank-ic", help="Leave out the rank IC, which takes longest.")] = False,
    vcov: Annotated[
        str | None,
        text_option("KIND", "iid, hc0 to hc3 or cr0 to cr3. Default: clustered by --by, else iid.", "--vcov"),
    ] = None,
    cluster: Cluster = None,
    horizon: Annotated[
        list[str] | None,
        text_option("H", "Periods that each outcome spans, or as in f1=1,f21=21. Default: found.", "--horizon"),
    ] = None,
    lags: Lags = None,
    adjust: Annotated[str, Option("--adjust", metavar="KIND", help="bh, by, holm, bonferroni or none.")] = "bh",
    level: Level = 0.95,
    output: Annotated[str | None, text_option("FILE", "Also write every column to a file.", "-o", "--output")] = None,
    periods: Annotated[
        str | None, text_option("FILE", "Write each period's slopes and ICs to a file.", "--periods")
    ] = None,
    plot: Annotated[
        str | None, text_option("FILE", "Draw the decay over horizons to .png, .svg or .pdf.", "--plot")
    ] = None,
    measure: Annotated[str | None, text_option("KIND", "What --plot draws: ic, or rank_ic.", "--measure")] = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Test many signals, each net of the controls on its own rows.

    \b
    Examples:
      fwl screen panel.parquet --y ret --signals "sig_*" --absorb sector --by date
      fwl screen panel.parquet --y ret_21d --signals "sig_*" --controls "size + beta" --by date --horizon 21
      fwl screen panel.parquet --y f1,f21 --signals "sig_*" --by date --horizon f1=1,f21=21 --plot decay.png

    The table is sorted by p-value. CSV, JSON and -o hold every column, with the signals in the order given.
    """
    from fwl.data.frames import build_frame
    from fwl.models.screen.errors import errors_by_outcome
    from fwl.models.screen.fit import screen_signals
    from fwl.models.screen.panels import ScreenSpec
    from fwl.models.screen.periods import PeriodTable
    from fwl.present.formats import records_of
    from fwl.present.screening import digest

    check_table_paths(output, periods, force=force)
    measure = _plotted_measure(plot, measure, rank_ic=not no_rank_ic, force=force)
    horizons, model = _parse_horizons(horizon), partialling.model(data, unit=unit, time=time, time_step=time_step)
    used = [*model.columns, *(cluster or ())]
    outcomes = choose_columns(data.file, y, beside=used)
    names = choose_columns(data.file, signals, beside=[*used, *outcomes])
    spec = ScreenSpec.of(outcomes, names, model, transform=transform, rank_ic=not no_rank_ic)
    errors = errors_by_outcome(
        data.file, model, spec.outcomes, vcov=vcov, cluster=clusters(cluster), horizon=horizons, lags=lags
    )
    by_period = None if periods is None else PeriodTable(spec)
    screening = screen_signals(
        data.file, spec, errors, adjust=adjust, level=level, threads=partialling.threads, by_period=by_period
    )
    if output is not None:
        write_table([build_frame("pyarrow", screening.table)], output, force=force)
    if periods is not None and by_period is not None:
        write_table([by_period.to_arrow()], periods, force=force)
    if plot is not None:
        _save_decay(screening.table, measure, plot, force=force)
    if "-" not in (output, periods):
        about = {"vcov": screening.covariance, "adjust": screening.adjustment, "level": level}
        shown = PrintedTable(screening.table) if format == Format.CSV else PrintedTable(*digest(screening))
        show(format, {"coefficients": records_of(screening.table), **about}, shown)


def _parse_horizons(given: list[str] | None) -> int | dict[str, int] | None:
    """`--horizon`, as the library takes it."""
    if not given:
        return None
    pieces = [piece for text in given for piece in text.split(",")]
    horizons: dict[str, int] = {}
    for piece in pieces:
        outcome, _, periods = (part.strip() for part in piece.rpartition("="))
        if not periods.isdecimal() or (not outcome and len(pieces) > 1):
            raise FwlError(
                f"--horizon takes one whole number, or one for each outcome as in f1=1,f21=21, not '{','.join(given)}'."
            )
        if not outcome:
            return int(periods)
        if outcome in horizons:
            raise FwlError(f"--horizon names '{outcome}' twice. Give it one horizon.")
        horizons[outcome] = int(periods)
    return horizons


def _plotted_measure(path: str | None, measure: str | None, *, rank_ic: bool, force: bool) -> str:
    """Refuse, before any long work, a plot that could not be made. Returns the measure to draw."""
    if path is None:
        refuse_without("--plot", measure=measure)
        return ""
    from fwl.checks import one_of
    from fwl.present.plots.decay import MEASURES

    check_plot(path, force=force)
    measure = "ic" if measure is None else one_of(measure.replace("-", "_"), "--measure", MEASURES)
    if measure == "rank_ic" and not rank_ic:
        raise FwlError("--measure rank_ic draws what --no-rank-ic leaves out. Give one of them.")
    return measure


def _save_decay(table: dict[str, Any], measure: str, path: str, *, force: bool) -> None:
    from fwl.present.plots.decay import decay_of, draw_decay

    decay = decay_of(table, measure, signals=None, horizons={})
    save_plot(lambda ax: draw_decay(ax, decay), path, force=force, width=8.0)
