"""`fwl fama-macbeth`."""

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
from fwl.data.write import check_table_paths, write_table


def command(
    data: Input,
    formula: Formula,
    time: Annotated[str, text_option("COLUMN", "The column of periods.", "--time")],
    controls: Controls = None,
    where: WhereOption = None,
    unit: Unit = None,
    time_step: TimeStep = None,
    weights: Weights = None,
    lags: Lags = None,
    horizon: Horizon = None,
    min_size: MinSize = None,
    threads: Threads = None,
    level: Level = 0.95,
    output: Annotated[
        str | None, text_option("FILE", "Write each period's slopes to a file.", "-o", "--output")
    ] = None,
    plot: Annotated[
        str | None, text_option("FILE", "Draw the cumulative slopes to .png, .svg or .pdf.", "--plot")
    ] = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Run a regression in each period and average the slopes.

    \b
    Examples:
      fwl fama-macbeth panel.csv "ret ~ value + momentum | sector" --time date --controls size
      fwl fama-macbeth panel.csv "ret_21d ~ value | sector" --time date --horizon 21 --plot slopes.png
    """
    import fwl
    from fwl.present.formats import columns_of

    check_table_paths(output, force=force)
    check_plot(plot, force=force)
    result = fwl.fama_macbeth(
        formula,
        data.file,
        time=time,
        controls=controls,
        where=where,
        unit=unit,
        time_step=time_step,
        weights=weights,
        lags=lags,
        horizon=horizon,
        min_size=min_size,
        threads=threads,
    )
    about = result.to_dict(level)
    if output is not None:
        from fwl.present.exports import periods_table

        write_table([periods_table(result.by_period(statistics=True), time)], output, force=force)
    save_plot(lambda ax: result.plot(ax=ax), plot, force=force, width=8.0)
    if output != "-":
        show(format, about, PrintedTable(columns_of(about["coefficients"]), text=result.summary(level)))
