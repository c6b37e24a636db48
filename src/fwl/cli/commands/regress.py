"""`fwl regress`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

from fwl.cli.fit_tests import TestOptions, printed_tests
from fwl.cli.many_options import ManyModelOptions, notices_of_dropped
from fwl.cli.options import Format, FormatOption, Input, Level, ModelOptions, refuse_without
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Argument
from fwl.cli.plot_options import PlotOptions
from fwl.cli.row_outputs import OutputOptions
from fwl.cli.table_options import SideBySideOptions
from fwl.errors import FwlError

if TYPE_CHECKING:
    from fwl.api.coefficients import Results

Formulas = Annotated[
    list[str],
    Argument(metavar="FORMULA", help='"outcome ~ terms | absorbed effects". Several, or a stepwise one, make a table.'),
]
_DATA_FORMATS = (Format.JSON, Format.CSV)


def command(
    data: Input,
    formulas: Formulas,
    model: ModelOptions,
    many: ManyModelOptions,
    tests: TestOptions,
    table: SideBySideOptions,
    plot: PlotOptions,
    outputs: OutputOptions,
    level: Level = 0.95,
    format: FormatOption = Format.TABLE,
) -> None:
    """Fit a regression or several, net of controls and absorbed effects.

    \b
    Examples:
      fwl regress panel.csv "ret ~ score | sector + date" --controls "size + beta" --cluster date
      fwl regress panel.csv "ret ~ score | stock" --vcov dk --time date --format json
      fwl regress plots.csv "crop ~ rain" --vcov conley --lat lat --lon lon --cutoff-km 100
      fwl regress wages.dta "np.log(wage) ~ age + [school ~ distance] | state" --vcov hc1 --first-stage
      fwl regress panel.csv "ret ~ score | sector" -o with_residuals.parquet
      fwl regress wages.dta "wage ~ school + csw0(age, union) | state" --split sex --save-table wages.tex
      fwl regress trial.csv "income + savings + debt ~ treated" --cluster village --adjust romano-wolf
      fwl regress states.csv "y ~ i(rel, ref=-1) | state + year" --cluster state --plot event.png --simultaneous

    -o writes the input's rows with the columns `fitted` and `resid` added.

    y1 + y2 are several outcomes. sw(a, b) is a model with each, csw(a, b) adds them one by one, and sw0 and csw0 start
    with neither. Several models print side by side; as CSV, with a row for each model and term.
    """
    from fwl.formula.stepwise import stands_for_several
    from fwl.present.formats import columns_of

    _refuse_stray_words(formulas)
    several = len(formulas) > 1 or stands_for_several(formulas[0], model.controls)
    many.check(several=several)
    _refuse_idle_options(many, tests, table, plot, format)
    if several or many.split is not None:
        outputs.refuse_for_several()
    outputs.check(data)
    table.check(force=outputs.force)
    plot.check(force=outputs.force)
    _refuse_one_file_twice(outputs.output, outputs.fixef, table.save_table, plot.plot)

    results: Results
    if several or many.split is not None or many.adjust is not None:
        fits = many.fit(formulas, data, model, tests.draws)
        results, by_label, about = fits, dict(fits), fits.to_dict(level)
        tested = tests.run_on_each(fits, level)
        main = PrintedTable(fits._columns(level))
    else:
        fit = model.fit(formulas[0], data)
        results, by_label, about = [fit], {fit.formula: fit}, fit.to_dict(level)
        tested = tests.run(fit, level)
        main = PrintedTable(columns_of(about["coefficients"]), text=fit.summary(level))
    if main.text is None or table.asked_for:
        laid_out = table.text(results, Format.TABLE if format in _DATA_FORMATS else format)
        if format not in _DATA_FORMATS:
            notices_of_dropped(by_label)
            main = PrintedTable({}, laid_out=laid_out)
    figure = plot.draw(results, labels=table.labels_by_name, level=level, seed=tests.seed)

    # Whatever may still be refused has come before the first file is written.
    outputs.write(next(iter(by_label.values())), data)
    table.write(results, force=outputs.force)
    plot.write(figure, force=outputs.force)
    if "-" not in (outputs.rows_path, outputs.fixef):
        show(format, about | tested, main, *printed_tests(tested))


def _refuse_stray_words(formulas: list[str]) -> None:
    if len(formulas) > 1 and (stray := [word for word in formulas if "~" not in word]):
        raise FwlError(f"'{stray[0]}' is no formula. Give one file, and put each formula in quotes, as in \"y ~ x\".")


def _refuse_idle_options(
    many: ManyModelOptions, tests: TestOptions, table: SideBySideOptions, plot: PlotOptions, format: Format
) -> None:
    """Refuse an option that nothing else in the call would use."""
    draws = many.draws
    if not tests.bootstrap:
        refuse_without("--bootstrap", bootstrap_weights=tests.bootstrap_weights)
        refuse_without(" or ".join(tests.drawing), reps=None if draws else tests.reps)
        if not draws and not plot.simultaneous:
            refuse_without(f"{', '.join(tests.drawing)} or --simultaneous", seed=tests.seed)
    if format in _DATA_FORMATS and table.save_table is None:
        unused = vars(table) | {"labels": None, "label": None if plot.plot else table.labels}
        refuse_without(f"--save-table, since --format {format} prints every number in full", **unused)


def _refuse_one_file_twice(*paths: str | None) -> None:
    files = [os.path.realpath(path) for path in paths if path is not None and path != "-"]
    if len(set(files)) < len(files):
        raise FwlError(f"Two outputs would go to '{max(files, key=files.count)}'. Give each a file of its own.")
