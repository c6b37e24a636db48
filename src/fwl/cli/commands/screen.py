"""`fwl screen`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.options import Cluster, Force, Format, FormatOption, Input, Level, clusters, text_option
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Option
from fwl.cli.signal_options import Horizon, Lags, PartiallingOptions
from fwl.data.read import choose_columns
from fwl.data.write import check_table_paths, write_table


def command(
    data: Input,
    y: Annotated[list[str], text_option("NAMES", "The outcome; several between commas, or a glob.", "--y")],
    signals: Annotated[
        list[str],
        text_option("NAMES", 'Names between commas, or a glob such as "sig_*". May be repeated.', "--signals"),
    ],
    partialling: PartiallingOptions,
    vcov: Annotated[
        str | None,
        text_option("KIND", "iid, hc0 to hc3 or cr0 to cr3. Default: clustered by --by, else iid.", "--vcov"),
    ] = None,
    cluster: Cluster = None,
    horizon: Horizon = None,
    lags: Lags = None,
    adjust: Annotated[str, Option("--adjust", metavar="KIND", help="bh, by, holm, bonferroni or none.")] = "bh",
    level: Level = 0.95,
    output: Annotated[str | None, text_option("FILE", "Also write every column to a file.", "-o", "--output")] = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Test many signals, each net of the controls on its own rows.

    \b
    Examples:
      fwl screen panel.parquet --y ret --signals "sig_*" --absorb sector --by date
      fwl screen panel.parquet --y ret_21d --signals "sig_*" --controls "size + beta" --by date --horizon 21

    The table is sorted by p-value. CSV, JSON and -o hold every column, with the signals in the order given.
    """
    from fwl.data.frames import build_frame
    from fwl.inference.covariance.long_run import LongRun
    from fwl.models.screen import screen_signals
    from fwl.present.formats import records_of
    from fwl.present.screening import digest

    check_table_paths(output, force=force)
    model, long_run = partialling.model(data), LongRun.of(lags, horizon)
    used = [*model.columns, *(cluster or ())]
    outcomes = choose_columns(data.file, y, beside=used)
    names = choose_columns(data.file, signals, beside=[*used, *outcomes])
    screening = screen_signals(
        data.file,
        outcomes,
        names,
        model,
        vcov=vcov,
        cluster=clusters(cluster),
        long_run=long_run,
        adjust=adjust,
        level=level,
        threads=partialling.threads,
    )
    if output is not None:
        write_table([build_frame("pyarrow", screening.table)], output, force=force)
    if output != "-":
        about = {"vcov": screening.covariance, "adjust": screening.adjustment, "level": level}
        shown = PrintedTable(screening.table) if format == Format.CSV else PrintedTable(*digest(screening))
        show(format, {"coefficients": records_of(screening.table), **about}, shown)
