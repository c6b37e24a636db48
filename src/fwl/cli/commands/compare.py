"""`fwl compare`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.analysis_options import fit_of, show_sections
from fwl.cli.options import Format, FormatOption, Input, ModelOptions, text_option
from fwl.cli.parameters import Argument, Option
from fwl.errors import FwlError


def command(
    data: Input,
    formula: Annotated[str, Argument(metavar="FORMULA", help='One model, as in "y ~ x".')],
    model: ModelOptions,
    other: Annotated[str | None, Argument(metavar="OTHER", help="A model that spans it, or that it spans.")] = None,
    drop: Annotated[
        str | None, text_option("TERMS", 'Instead of OTHER: terms and effects to drop, as in "z + firm".', "--drop")
    ] = None,
    alpha: Annotated[float, Option("--alpha", metavar="P", help="The size of the test.")] = 0.05,
    format: FormatOption = Format.TABLE,
) -> None:
    """Test a smaller model against a bigger one, and show what each mistake would cost.

    \b
    Examples:
      fwl compare data.csv "y ~ x" "y ~ x + z"
      fwl compare panel.csv "y ~ x + z | firm" --drop "z + firm"

    Two models must use the same rows. --drop sees to that, by testing on the rows of FORMULA.
    """
    import fwl

    if (other is None) == (drop is None):
        raise FwlError("Give either a second formula, or --drop with the terms and effects to test.")
    fit = fit_of(model, formula, data)
    test = fwl.compare(fit, fit_of(model, other, data), alpha) if other is not None else fit.f_test(str(drop), alpha)
    show_sections(format, test.to_dict(), [test])
