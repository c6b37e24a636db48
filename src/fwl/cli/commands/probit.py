"""`fwl probit`."""

from __future__ import annotations

from fwl.cli.likelihood_options import Correction, CorrectionLags, OffsetOption, Reporting, run
from fwl.cli.options import Format, FormatOption, Formula, Input, Level, ModelOptions


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    reporting: Reporting,
    offset: OffsetOption = None,
    correction: Correction = "analytic",
    correction_lags: CorrectionLags = None,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit an outcome of 0 and 1 by probit with absorbed effects.

    The default --vcov is iid, the inverse information, and under analytic weights hc1.
    hc2, hc3, cr2, cr3 and nw are refused.

    \b
    Example:
      fwl probit wages.dta "union ~ married + age | person + year" --cluster person
    """
    run(
        "probit",
        data,
        formula,
        model,
        reporting,
        level=level,
        format=format,
        offset=offset,
        correction=correction,
        correction_lags=correction_lags,
    )
