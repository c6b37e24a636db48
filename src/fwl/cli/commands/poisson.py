"""`fwl poisson`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.likelihood_options import Exponentiate, OffsetOption, Reporting, run
from fwl.cli.options import Format, FormatOption, Formula, Input, Level, ModelOptions, text_option


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    reporting: Reporting,
    offset: OffsetOption = None,
    exposure: Annotated[
        str | None, text_option("COLUMN", "A positive column whose log is added to the linear index.", "--exposure")
    ] = None,
    exponentiate: Exponentiate = False,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit counts, or any outcome that is not negative, by Poisson with absorbed effects.

    The default --vcov is hc1. hc2, hc3, cr2, cr3 and nw are refused.

    \b
    Examples:
      fwl poisson trade.csv "flow ~ agreement | origin^year + dest^year + pair" --cluster pair
      fwl poisson counties.csv "deaths ~ smog | county + year" --exposure pop --exponentiate

    -o writes the input's rows with `fitted`, the expected outcome, and `resid` added.
    """
    run(
        "poisson",
        data,
        formula,
        model,
        reporting,
        level=level,
        format=format,
        offset=offset,
        exponentiate=exponentiate,
        exposure=exposure,
    )
