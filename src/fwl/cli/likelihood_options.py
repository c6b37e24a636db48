"""What the commands `poisson`, `logit` and `probit` share: `regress`'s own steps, with another function to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fwl.cli.commands import regress
from fwl.cli.fit_tests import Rows, TestOptions
from fwl.cli.many_options import FamilyOptions
from fwl.cli.options import Format, Input, ModelOptions, text_option
from fwl.cli.parameters import Option
from fwl.cli.plot_options import PlotOptions
from fwl.cli.row_outputs import OutputOptions
from fwl.cli.table_options import SideBySideOptions
from fwl.errors import FwlError

Exponentiate = Annotated[bool, Option("--exponentiate", help="Also print the ratios, exp(coefficient).")]
Correction = Annotated[
    str,
    Option("--correction", metavar="analytic|none", help="Of the bias that estimating the absorbed effects brings."),
]
CorrectionLags = Annotated[
    int | None, text_option("N", "Earlier outcomes that the regressors may depend on.", "--correction-lags")
]
OffsetOption = Annotated[
    str | None, text_option("COLUMN", 'Added to the linear index. It may be code, as in "log(pop)".', "--offset")
]


@dataclass(frozen=True)
class Questions:
    """What may be asked of the fit."""

    test: Annotated[list[str] | None, text_option("NULL", 'Wald test, as in "x = z". May be repeated.', "--test")] = (
        None
    )
    combine: Annotated[
        list[str] | None, text_option("EXPR", 'Estimate a function, as in "a / b". May be repeated.', "--combine")
    ] = None
    margins: Annotated[bool, Option("--margins", help="Also print the average marginal effects.")] = False
    seed: Annotated[int | None, text_option("N", "Seed of --simultaneous. Default: 0.", "--seed")] = None


@dataclass(frozen=True)
class _LikelihoodTests(TestOptions):
    """Ratios and marginal effects join the other functions of the coefficients."""

    exponentiate: bool = False
    margins: bool = False

    def _questions(self, level: float) -> Iterator[tuple[str, Callable[[Any], Rows]]]:
        yield from super()._questions(level)
        if self.exponentiate:
            yield "combinations", lambda fit: _named("exp({})", fit.tidy(level, exponentiate=True))
        if self.margins:
            yield "combinations", lambda fit: _named("effect of {}", fit.marginal_effects().tidy(level))


def _named(pattern: str, table: Any) -> Rows:
    return [row | {"term": pattern.format(row["term"])} for row in table.to_dict("records")]


@dataclass(frozen=True)
class _Fitting(ModelOptions):
    """Model options whose fit is that of a given function."""

    function: Callable[[str, Input], Any] | None = None

    def fit(self, formula: str, data: Input) -> Any:
        assert self.function is not None
        return self.function(formula, data)


@dataclass(frozen=True)
class Reporting:
    """All that is printed or written."""

    questions: Questions
    table: SideBySideOptions
    plot: PlotOptions
    outputs: OutputOptions


def run(
    family: str,
    data: Input,
    formula: str,
    model: ModelOptions,
    reporting: Reporting,
    *,
    level: float,
    format: Format,
    exponentiate: bool = False,
    **own: Any,
) -> None:
    """Fit by the function called `family`, which also takes the keywords `own`, and do all else as `regress` does."""
    import fwl
    from fwl.formula.stepwise import stands_for_several

    if stands_for_several(formula, model.controls):
        raise FwlError(f"fwl {family} fits one model at a time, and this formula stands for several.")

    def fit(formula: str, data: Input) -> Any:
        return getattr(fwl, family)(formula, data.file, **own, **model.arguments(formula))

    tests = _LikelihoodTests(exponentiate=exponentiate, **vars(reporting.questions))
    fitting = _Fitting(function=fit)
    regress.command(
        data,
        [formula],
        fitting,
        FamilyOptions(),
        tests,
        reporting.table,
        reporting.plot,
        reporting.outputs,
        level,
        format,
    )
