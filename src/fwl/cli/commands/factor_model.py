"""`fwl factor-model`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.options import (
    Controls,
    Force,
    Format,
    FormatOption,
    Formula,
    Input,
    Level,
    Threads,
    TimeStep,
    Unit,
    Weights,
    WhereOption,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.pictures import check_plot, save_plot
from fwl.cli.signal_options import Horizon, Lags, MinSize
from fwl.data.write import check_table_paths, write_beside, write_table
from fwl.errors import FwlError


def command(
    data: Input,
    formula: Formula,
    time: Annotated[str, text_option("COLUMN", "The column of periods.", "--time")],
    controls: Controls = None,
    where: WhereOption = None,
    unit: Unit = None,
    time_step: TimeStep = None,
    weights: Weights = None,
    constrain: Annotated[
        str | None, text_option("COLUMN", "Effects sum to zero under it. Default: the weights.", "--constrain")
    ] = None,
    lags: Lags = None,
    horizon: Horizon = None,
    min_size: MinSize = None,
    threads: Threads = None,
    level: Level = 0.95,
    output: Annotated[
        str | None, text_option("FILE", "Write each period's factor returns to a file.", "-o", "--output")
    ] = None,
    specific: Annotated[
        str | None, text_option("FILE", "Write the input with each row's specific return.", "--specific")
    ] = None,
    portfolio: Annotated[
        list[str] | None,
        text_option("FACTOR", "Add each row's weight in a factor to --specific. May be repeated.", "--portfolio"),
    ] = None,
    covariance: Annotated[str | None, text_option("FILE", "Write the factors' covariance.", "--covariance")] = None,
    specific_variance: Annotated[
        str | None, text_option("FILE", "Write the specific variance of each level of --by.", "--specific-variance")
    ] = None,
    by: Annotated[str | None, text_option("COLUMN", "The column of stocks, for --specific-variance.", "--by")] = None,
    plot: Annotated[
        str | None, text_option("FILE", "Draw the cumulative returns to .png, .svg or .pdf.", "--plot")
    ] = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Find each period's market, style and industry returns.

    \b
    Examples:
      fwl factor-model panel.csv "ret ~ size + value | industry + country" --time date --constrain cap -o returns.csv
      fwl factor-model panel.csv "ret ~ value | industry" --time date --specific rows.parquet --portfolio value
    """
    from fwl.api.factor_model import FactorModel
    from fwl.inference.covariance.long_run import LongRun
    from fwl.models.factors.fit import fit_factor_model
    from fwl.present.factor_exports import covariance_table, returns_table, specific_variance_table
    from fwl.present.formats import columns_of
    from fwl.sample.values import Beforehand

    if portfolio and specific is None:
        raise FwlError("--portfolio adds a column to the rows that --specific writes. Add --specific FILE.")
    if (specific_variance is None) != (by is None):
        raise FwlError("--specific-variance FILE and --by COLUMN, the column of stocks, go together.")
    paths = (output, specific, covariance, specific_variance)
    check_table_paths(*paths, force=force)
    check_plot(plot, force=force)
    record = fit_factor_model(
        formula,
        data.file,
        time=time,
        controls=controls,
        beforehand=Beforehand.of(data.file, where=where, unit=unit, time=time, time_step=time_step),
        weights=weights,
        constrain=constrain,
        long_run=LongRun.of(lags, horizon),
        min_size=min_size,
        threads=threads,
    )
    model = FactorModel(record)
    about = model.to_dict(level)

    # Whatever may still be refused comes before the first file is written.
    tables = {}
    if output is not None:
        tables[output] = returns_table(record)
    if covariance is not None:
        tables[covariance] = covariance_table(record)
    if specific_variance is not None and by is not None:
        tables[specific_variance] = specific_variance_table(record, by)
    if specific is not None:
        write_beside(data.file, model.batches(portfolio or ()), specific, force=force, used=[time])
    for path, table in tables.items():
        write_table([table], path, force=force)
    save_plot(lambda ax: model.plot(ax=ax), plot, force=force, width=8.0)
    if "-" not in paths:
        show(format, about, PrintedTable(columns_of(about["coefficients"]), text=model.summary(level)))
