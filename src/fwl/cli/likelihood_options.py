"""The options of `poisson`, `logit` and `probit`, which run the steps of `regress` with another family."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from fwl.cli.commands import regress
from fwl.cli.fit_tests import Rows, TestOptions
from fwl.cli.many_options import ManyModelOptions
from fwl.cli.options import Format, FormatOption, Input, Level, ModelOptions, text_option
from fwl.cli.parameters import Option
from fwl.cli.plot_options import PlotOptions
from fwl.cli.row_outputs import OutputOptions
from fwl.cli.table_options import SideBySideOptions

Exponentiate = Annotated[bool, Option("--exponentiate", help="Also print the ratios, exp(coefficient).")]
_OTHER_ERRORS = "with --cluster cr0 or cr1 (default); with --time dk (Driscoll-Kraay); with --lat and --lon conley."


@dataclass(frozen=True)
class _LikelihoodModel(ModelOptions):
    """What the function called `family` takes beside the formula and the data."""

    family: ClassVar[str]
    over_time = "dk"
    time: Annotated[str | None, text_option("COLUMN", "The time, for lag(), dk or conley.", "--time")] = None
    unit: Annotated[str | None, text_option("COLUMN", "The panel's unit, for lag() or conley.", "--unit")] = None
    offset: Annotated[
        str | None, text_option("COLUMN", 'Added to the linear index. It may be code, as in "log(pop)".', "--offset")
    ] = None

    def fit(self, formula: str, data: Input) -> Any:
        import fwl

        arguments = self.arguments(formula)
        return getattr(fwl, arguments.pop("family"))(formula, data.file, **arguments)

    def arguments(self, formula: str) -> dict[str, Any]:
        from fwl.api.likelihood import OWN_ARGUMENTS
        from fwl.estimation.likelihood.families import FAMILIES

        own = {name: getattr(self, name) for name in OWN_ARGUMENTS[FAMILIES[self.family]]}
        code = " ".join([formula, *map(str, own.values())])  # an offset may be a lag
        return super().arguments(code) | own | {"family": self.family}


@dataclass(frozen=True)
class PoissonOptions(_LikelihoodModel):
    """Those of `fwl.poisson`."""

    family = "poisson"
    vcov: Annotated[str | None, text_option("KIND", f"hc1 (default), hc0 or iid; {_OTHER_ERRORS}", "--vcov")] = None
    exposure: Annotated[
        str | None, text_option("COLUMN", "A positive column whose log is added to the linear index.", "--exposure")
    ] = None


@dataclass(frozen=True)
class LogitOptions(_LikelihoodModel):
    """Those of `fwl.logit`."""

    family = "logit"
    vcov: Annotated[
        str | None,
        text_option("KIND", f"iid (default), hc0 or hc1 (default under analytic weights); {_OTHER_ERRORS}", "--vcov"),
    ] = None
    correction: Annotated[
        str,
        Option(
            "--correction", metavar="analytic|none", help="Of the bias that estimating the absorbed effects brings."
        ),
    ] = "analytic"
    correction_lags: Annotated[
        int | None, text_option("N", "Earlier outcomes that the regressors may depend on.", "--correction-lags")
    ] = None


class ProbitOptions(LogitOptions):
    """Those of `fwl.probit`."""

    family = "probit"


@dataclass(frozen=True)
class Questions:
    """What may be asked of each fit."""

    test: Annotated[list[str] | None, text_option("NULL", 'Wald test, as in "x = z". May be repeated.', "--test")] = (
        None
    )
    combine: Annotated[
        list[str] | None, text_option("EXPR", 'Estimate a function, as in "a / b". May be repeated.', "--combine")
    ] = None
    margins: Annotated[bool, Option("--margins", help="Also print the average marginal effects.")] = False
    reps: Annotated[int | None, text_option("N", "Draws of Romano-Wolf. Default: 9999.", "--reps")] = None
    seed: Annotated[int | None, text_option("N", "Seed of all draws. Default: 0.", "--seed")] = None


@dataclass(frozen=True)
class _LikelihoodTests(TestOptions):
    """Ratios and marginal effects join the other functions of the coefficients."""

    drawing = ("--adjust romano-wolf",)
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
class _LikelihoodOutputs(OutputOptions):
    """Only least squares has a leverage."""

    leverage: bool = field(default=False, init=False)


@dataclass(frozen=True)
class Reporting:
    """The models' subsamples, and all that is printed or written."""

    many: ManyModelOptions
    questions: Questions
    table: SideBySideOptions
    plot: PlotOptions
    outputs: _LikelihoodOutputs
    level: Level = 0.95
    format: FormatOption = Format.TABLE

    def run(self, data: Input, formulas: list[str], model: ModelOptions, *, exponentiate: bool = False) -> None:
        """Do as `fwl regress` does."""
        tests = _LikelihoodTests(exponentiate=exponentiate, **vars(self.questions))
        shown = self.table, self.plot, self.outputs, self.level, self.format
        regress.command(data, formulas, model, self.many, tests, *shown)
