"""`fwl double-selection`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from fwl.cli.fit_tests import TestOptions, printed_tests
from fwl.cli.options import Format, FormatOption, Formula, Input, Level, ModelOptions, refuse_without, text_option
from fwl.cli.output import PrintedTable, show
from fwl.cli.row_outputs import OutputOptions


@dataclass(frozen=True)
class SelectionOptions(ModelOptions):
    """What `fwl.double_selection` takes beside the formula and the data."""

    controls: Annotated[
        str | None, text_option("TERMS", 'The candidates, as in "(age + school + C(region))**2".', "--controls")
    ] = None
    keep: Annotated[str | None, text_option("TERMS", "Controls that are always in the model.", "--keep")] = None
    vcov: Annotated[
        str | None,
        text_option("KIND", "Any that `fwl regress` takes. By default hc1, widened for selection.", "--vcov"),
    ] = None


def command(
    data: Input,
    formula: Formula,
    model: SelectionOptions,
    tests: TestOptions,
    outputs: OutputOptions,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit a regression on the controls that the lasso chooses among many.

    \b
    Examples:
      fwl double-selection jobs.csv "earnings ~ trained" --controls "(age + school + married + C(region))**2"
      fwl double-selection states.csv "crime ~ law | state + year" --controls "police + prisons + beer" --cluster state

    One lasso chooses the candidates that predict the outcome, and one those that predict each term or instrument. The
    model has all that any of them chose. It needs scikit-learn: pip install 'fwl[ml]'.

    -o writes the input's rows with the columns `fitted` and `resid` added.
    """
    import fwl
    from fwl.present.formats import columns_of

    if not tests.bootstrap:
        refuse_without("--bootstrap", bootstrap_weights=tests.bootstrap_weights, **tests.draws)
    outputs.check(data)
    fit = fwl.double_selection(formula, data.file, keep=model.keep, **model.arguments(f"{formula} {model.keep or ''}"))
    about, tested = fit.to_dict(level), tests.run(fit, level)
    outputs.write(fit, data)
    if "-" not in (outputs.rows_path, outputs.fixef):
        main = PrintedTable(columns_of(about["coefficients"]), text=fit.summary(level))
        show(format, about | tested, main, *printed_tests(tested))
