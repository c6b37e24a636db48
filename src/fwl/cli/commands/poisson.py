"""`fwl poisson`."""

from __future__ import annotations

from fwl.cli.commands.regress import Formulas
from fwl.cli.likelihood_options import Exponentiate, PoissonOptions, Reporting
from fwl.cli.options import Input


def command(
    data: Input, formulas: Formulas, model: PoissonOptions, reporting: Reporting, exponentiate: Exponentiate = False
) -> None:
    """Fit counts, or any outcome that is not negative, by Poisson with absorbed effects.

    \b
    Examples:
      fwl poisson trade.csv "flow ~ agreement | origin^year + dest^year + pair" --cluster pair
      fwl poisson counties.csv "deaths ~ smog | county + year" --exposure pop --exponentiate
      fwl poisson counties.csv "deaths + births ~ smog | csw(county, year)" --split region --save-table counts.tex

    -o writes the input's rows with `fitted`, the expected outcome, and `resid` added.

    Several models are written and printed as in `fwl regress`.
    """
    reporting.run(data, formulas, model, exponentiate=exponentiate)
