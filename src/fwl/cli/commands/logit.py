"""`fwl logit`."""

from __future__ import annotations

from fwl.cli.commands.regress import Formulas
from fwl.cli.likelihood_options import Exponentiate, LogitOptions, Reporting
from fwl.cli.options import Input


def command(
    data: Input, formulas: Formulas, model: LogitOptions, reporting: Reporting, exponentiate: Exponentiate = False
) -> None:
    """Fit an outcome of 0 and 1 by logit with absorbed effects.

    \b
    Examples:
      fwl logit wages.dta "union ~ married + age | person + year" --cluster person --exponentiate
      fwl logit loans.csv "default ~ score | branch" -o with_probabilities.parquet

    Several models are written and printed as in `fwl regress`.
    """
    reporting.run(data, formulas, model, exponentiate=exponentiate)
