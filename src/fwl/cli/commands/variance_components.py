"""`fwl variance-components`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from fwl.cli.failures import notice_of_dropped
from fwl.cli.options import (
    Controls,
    Format,
    FormatOption,
    Formula,
    Input,
    ModelOptions,
    Threads,
    TimeStep,
    Unit,
    Weights,
    WhereOption,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Option

LeaveOut = Annotated[str, Option("--leave-out", metavar="match|row", help="Within what errors may be correlated.")]
Worker = Annotated[str | None, text_option("EFFECT", "Default: the effect with the most levels.", "--worker")]
Firm = Annotated[str | None, text_option("EFFECT", "Default: the next largest effect.", "--firm")]
Stayers = Annotated[
    str, Option("--stayers", metavar="KIND", help="A stayer's errors are like-movers, or independent of one another.")
]
Draws = Annotated[int | None, text_option("N", "Random projections. Default: exact, or 200 past its limit.", "--draws")]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed of the random projections.")]
Time = Annotated[str | None, text_option("COLUMN", "The time, for lag(), lead() and diff().", "--time")]
WeightKind = Annotated[str, Option("--weight-kind", metavar="KIND", help="analytic, or frequency.")]


def command(
    data: Input,
    formula: Formula,
    controls: Controls = None,
    where: WhereOption = None,
    weights: Weights = None,
    weight_kind: WeightKind = "analytic",
    unit: Unit = None,
    time: Time = None,
    time_step: TimeStep = None,
    leave_out: LeaveOut = "match",
    worker: Worker = None,
    firm: Firm = None,
    stayers: Stayers = "like-movers",
    draws: Draws = None,
    seed: Seed = 0,
    threads: Threads = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Split an outcome's variance between workers and firms, with the leave-out correction.

    \b
    Examples:
      fwl variance-components pay.csv "log(wage) ~ 1 | worker + firm + year"
      fwl variance-components pay.parquet "y ~ tenure | id + plant" --draws 200 --format json
    """
    from fwl.present.formats import columns_of

    # connected= goes by the two largest effects. For others, the library finds their own set and fits again.
    connected = "leave-out" if worker is None and firm is None else None
    model = ModelOptions(
        controls=controls,
        where=where,
        weights=weights,
        weight_kind=weight_kind,
        unit=unit,
        time=time,
        time_step=time_step,
        connected=connected,
        threads=threads,
    )
    if data.stream is None and data.scheduler is None:
        data = replace(data, stream=False)  # however large the file, the correction needs all its rows
    components = model.fit(formula, data).variance_components(
        leave_out, worker=worker, firm=firm, stayers=stayers, draws=draws, seed=seed
    )
    figures, (section,) = components.to_dict(), components.sections()
    table = section.columns
    if format == Format.CSV:  # it has no notes, and its headings are for programs
        notice_of_dropped(components.dropped_rows, "Rows dropped")
        table = columns_of(figures["components"])
    show(format, figures, PrintedTable(table, section.title, section.notes, components.summary()))
