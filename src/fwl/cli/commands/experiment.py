"""`fwl experiment`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, cast

from fwl.cli.fit_tests import TestOptions, printed_tests
from fwl.cli.options import (
    Force,
    Format,
    FormatOption,
    Input,
    Level,
    Threads,
    Weights,
    WhereOption,
    text_option,
)
from fwl.cli.output import PrintedTable, show
from fwl.cli.parameters import Argument, Option
from fwl.cli.plot_options import PlotOptions

if TYPE_CHECKING:
    from fwl.api.fit import Fit

Comparison = Annotated[
    str, Argument(metavar="FORMULA", help='"outcome ~ treatment", or "outcome ~ treatment + covariates | strata".')
]


def command(
    data: Input,
    formula: Comparison,
    plot: PlotOptions,
    covariates: Annotated[
        str | None, text_option("TERMS", 'What was fixed before assignment, as in "age + C(region)".', "--covariates")
    ] = None,
    strata: Annotated[
        list[str] | None, text_option("COLUMN", "Blocks or pairs. Repeat it for cells of columns.", "--strata")
    ] = None,
    cluster: Annotated[str | None, text_option("COLUMN", "Groups that were assigned together.", "--cluster")] = None,
    control: Annotated[str | None, text_option("LABEL", "The control arm.", "--control")] = None,
    controls: Annotated[str | None, text_option("TERMS", "The same as --covariates.", "--controls")] = None,
    where: WhereOption = None,
    weights: Weights = None,
    weight_kind: Annotated[str, Option("--weight-kind", metavar="KIND", help="analytic or frequency.")] = "analytic",
    vcov: Annotated[
        str | None, text_option("KIND", "hc0 to hc3 (default hc2); with --cluster cr0 to cr2 (default).", "--vcov")
    ] = None,
    test: Annotated[
        list[str] | None, text_option("NULL", 'Test restrictions, as in "arm[T.b] = arm[T.c]".', "--test")
    ] = None,
    combine: Annotated[
        list[str] | None, text_option("EXPRESSION", 'Estimate a contrast, as in "arm[T.c] - arm[T.b]".', "--combine")
    ] = None,
    threads: Threads = None,
    level: Level = 0.95,
    force: Force = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Estimate the effect of each arm of a randomised experiment or A/B test.

    \b
    Examples:
      fwl experiment users.parquet "spend ~ variant" --covariates "spend_before + country"
      fwl experiment pupils.csv "score ~ treated" --strata district --cluster school --format json
    """
    import fwl
    from fwl.present.formats import columns_of

    plot.check(force=force)
    result = fwl.experiment(
        formula,
        data.file,
        covariates=covariates,
        strata=strata or None,
        cluster=cluster,
        control=control,
        controls=controls,
        where=where,
        weights=weights,
        weight_kind=weight_kind,
        vcov=vcov,
        threads=threads,
    )
    parts, tested = result.to_dict(level), TestOptions(test=test, combine=combine).run(cast("Fit", result), level)
    plot.write(plot.draw([result], labels={}, level=level, seed=0), force=force)
    main = PrintedTable(columns_of(parts["coefficients"]), text=result.summary(level))
    show(format, parts | tested, main, *printed_tests(tested))
