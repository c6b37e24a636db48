"""`fwl logit`."""

from __future__ import annotations

from fwl.cli.likelihood_options import Correction, CorrectionLags, Exponentiate, OffsetOption, Reporting, run
from fwl.cli.options import Format, FormatOption, Formula, Input, Level, ModelOptions


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    reporting: Reporting,
    offset: OffsetOption = None,
    correction: Correction = "analytic",
    correction_lags: CorrectionLags = None,
    exponentiate: Exponentiate = False,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit an outcome of 0 and 1 by logit with absorbed effects.

    The default --vcov is iid, the inverse information, and under analytic weights hc1.
    hc2, hc3, cr2, cr3 and nw are refused.

    \b
    Examples:
      fwl logit wages.dta "union ~ married + age | person + year" --cluster person --exponentiate
      fwl logit loans.csv "default ~ score | branch" -o with_probabilities.parquet
    """
    run(
        "logit",
        data,
        formula,
        model,
        reporting,
        level=level,
        format=format,
        offset=offset,
        exponentiate=exponentiate,
        correction=correction,
        correction_lags=correction_lags,
    )
