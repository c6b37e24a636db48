"""`fwl double-ml`."""

from __future__ import annotations

from typing import Annotated

from fwl.cli.options import Force, Format, FormatOption, Formula, Input, Level, ModelOptions, Output, text_option
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Option
from fwl.cli.pictures import check_plot


def command(
    data: Input,
    formula: Formula,
    model: ModelOptions,
    learner: Annotated[str, Option("--learner", metavar="NAME", help="lasso, ridge or ols.")] = "lasso",
    folds: Annotated[
        list[str] | None,
        text_option("N|COLUMN", "How many folds (default 5); or a column of them, once for each repeat.", "--folds"),
    ] = None,
    repeats: Annotated[int, Option("--repeats", metavar="N", help="Draws of the folds, for their median.")] = 1,
    seed: Annotated[int, Option("--seed", metavar="N", help="Of the folds.")] = 0,
    level: Level = 0.95,
    plot: Annotated[
        str | None, text_option("FILE", "Draw the first term's residuals against the outcome's.", "--plot")
    ] = None,
    output: Output = None,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Estimate coefficients net of controls that a cross-fitted lasso or ridge takes out.

    \b
    Examples:
      fwl double-ml savings.csv "assets ~ eligible" --controls "bs(income, df=8) + bs(age, df=5) + C(size)"
      fwl double-ml panel.parquet "y ~ [d ~ z] | firm" --controls "a + b + a:b" --cluster firm --repeats 5

    Here the default of --vcov is hc0, or with absorbed effects hc1. -o writes the input's rows with each one's fold
    and residuals. For other learners, such as forests, call fwl.double_ml in Python.
    """
    import fwl
    from fwl.data.write import check_table_paths, write_beside
    from fwl.present.formats import columns_of
    from fwl.present.plots.canvas import new_figure, save_picture

    check_table_paths(output, force=force)
    check_plot(plot, force=force)
    given = folds or ["5"]
    fit = fwl.double_ml(
        formula,
        data.file,
        learner=learner,
        folds=int(given[0]) if len(given) == 1 and given[0].removeprefix("-").isdecimal() else given,
        repeats=repeats,
        seed=seed,
        **model.arguments(formula),
    )
    about = fit.to_dict(level)
    learnt = [row["column"] for row in about["learners"]]
    if plot is not None:
        term = next(row["term"] for row in about["coefficients"] if row["term"] not in fit.dropped_terms)
        figure = fit.partial(term).plot(new_figure(6.4, 4.4, managed=False).add_subplot(), level=level)
    if output is not None:
        write_beside(data.file, fit.row_batches(), output, force=force, used=learnt)
    if plot is not None:
        save_picture(figure, plot, force)
    if output != "-":
        show(format, about, PrintedTable(columns_of(about["coefficients"]), text=fit.summary(level)))
