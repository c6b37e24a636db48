"""`fwl probit`."""

from __future__ import annotations

from fwl.cli.commands.regress import Formulas
from fwl.cli.likelihood_options import ProbitOptions, Reporting
from fwl.cli.options import Input


def command(data: Input, formulas: Formulas, model: ProbitOptions, reporting: Reporting) -> None:
    """Fit an outcome of 0 and 1 by probit with absorbed effects.

    \b
    Example:
      fwl probit wages.dta "union ~ married + age | person + year" --cluster person

    Several models are written and printed as in `fwl regress`.
    """
    reporting.run(data, formulas, model)
