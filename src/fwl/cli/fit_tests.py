"""The tests and further estimates that `fwl regress` adds to a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from fwl.cli.options import text_option
from fwl.cli.output import PrintedTable
from fwl.cli.parameters import Option
from fwl.errors import DataChanged, FwlError, listing, warn

if TYPE_CHECKING:
    from fwl.api.fit import Fit
    from fwl.inference.hypotheses.test import Test

Rows = list[dict[str, Any]]

_TITLES = {
    "tests": "Wald tests",
    "combinations": "Functions of the coefficients",
    "stages": "First stages",
    "reduced_form": "Reduced form",
    "endogeneity": "Endogeneity",
    "underid": "Underidentification",
    "overid": "Overidentification",
    "anderson_rubin": "Anderson-Rubin",
    "bootstrap": "Wild cluster bootstrap",
}


@dataclass(frozen=True)
class TestOptions:
    """Tests to run on the fit."""

    drawing: ClassVar[tuple[str, ...]] = ("--bootstrap", "--adjust romano-wolf")  # the options that take --reps
    test: Annotated[
        list[str] | None, text_option("NULL", 'Wald test, as in "x = 0, z = 2*w". May be repeated.', "--test")
    ] = None
    combine: Annotated[
        list[str] | None,
        text_option("EXPR", 'Estimate a function of coefficients, as in "a / (1 - b)". May be repeated.', "--combine"),
    ] = None
    first_stage: Annotated[bool, Option("--first-stage", help="Print the first stage of each endogenous term.")] = False
    reduced_form: Annotated[bool, Option("--reduced-form", help="Print the outcome on the instruments.")] = False
    endogeneity: Annotated[bool, Option("--endogeneity", help="Test that the endogenous terms are exogenous.")] = False
    underid: Annotated[bool, Option("--underid", help="Test that the instruments do not identify the model.")] = False
    overid: Annotated[bool, Option("--overid", help="Test the overidentifying instruments.")] = False
    anderson_rubin: Annotated[
        bool, Option("--anderson-rubin", help="Test and confidence set that hold with weak instruments.")
    ] = False
    bootstrap: Annotated[
        list[str] | None, text_option("TERM", "Wild cluster bootstrap of a term. May be repeated.", "--bootstrap")
    ] = None
    reps: Annotated[int | None, text_option("N", "Draws of --bootstrap and Romano-Wolf. Default: 9999.", "--reps")] = (
        None
    )
    seed: Annotated[int | None, text_option("N", "Seed of all draws. Default: 0.", "--seed")] = None
    bootstrap_weights: Annotated[
        str | None, text_option("KIND", "rademacher (default) or webb.", "--bootstrap-weights")
    ] = None

    @property
    def draws(self) -> dict[str, Any]:
        """The number of draws and their seed, where they were given."""
        return {name: value for name, value in (("reps", self.reps), ("seed", self.seed)) if value is not None}

    def run(self, fit: Fit, level: float) -> dict[str, Rows]:
        """The rows of each kind of test that was asked for."""
        results: dict[str, Rows] = {}
        for kind, ask in self._questions(level):
            results.setdefault(kind, []).extend(ask(fit))
        return results

    def run_on_each(self, fits: Mapping[str, Fit], level: float) -> dict[str, Rows]:
        """The same, with a column for the model. One that cannot answer, for want of a term say, gets a notice."""
        results: dict[str, Rows] = {}
        for kind, ask in self._questions(level):
            refused: dict[str, FwlError] = {}
            for label, fit in fits.items():
                try:
                    results.setdefault(kind, []).extend({"model": label} | row for row in ask(fit))
                except DataChanged:
                    raise
                except FwlError as error:
                    refused[label] = error
            if len(refused) == len(fits):
                raise refused.popitem()[1]
            if refused:
                warn(f"Left out of '{_TITLES[kind]}': {listing(refused, 3)}. {next(iter(refused.values()))}")
        return results

    def _questions(self, level: float) -> Iterator[tuple[str, Callable[[Fit], Rows]]]:
        """Each thing that was asked for, under its kind, in the order of `_TITLES`."""
        for null in self.test or ():
            yield "tests", partial(_wald_rows, null=null)
        for expression in self.combine or ():
            yield "combinations", partial(_combination_rows, expression=expression, level=level)
        if self.first_stage:
            yield "stages", partial(_stage_rows, level=level)
        if self.reduced_form:
            yield "reduced_form", lambda fit: fit.reduced_form().to_dict(level)["coefficients"]
        if self.endogeneity:
            yield "endogeneity", lambda fit: [_test_row(fit.endogeneity())]
        if self.underid:
            yield "underid", lambda fit: [_test_row(fit.underid())]
        if self.overid:
            yield "overid", lambda fit: [_test_row(fit.overid())]
        if self.anderson_rubin:
            yield "anderson_rubin", partial(_anderson_rubin_rows, level=level)
        settings = self.draws
        if self.bootstrap_weights is not None:
            settings["weights"] = self.bootstrap_weights
        for term in self.bootstrap or ():
            yield "bootstrap", partial(_bootstrap_rows, term=term, level=level, **settings)


def printed_tests(results: Mapping[str, Rows]) -> Iterator[PrintedTable]:
    """A table for each kind of test."""
    from fwl.present.formats import columns_of

    for kind, rows in results.items():
        columns = columns_of(rows)
        notes = [*columns.pop("method", ()), *chain.from_iterable(columns.pop("notes", ()))]
        columns.pop("conf_set", None)  # the notes spell it out
        yield PrintedTable(columns, _TITLES[kind], list(dict.fromkeys(notes)))


def _test_row(test: Test) -> dict[str, Any]:
    figures = {"statistic": test.statistic, "df_num": test.df_num, "df_den": test.df_den, "p_value": test.pvalue}
    return {"null": test.null, **figures, "method": test.method, "notes": test.notes}


def _wald_rows(fit: Fit, null: str) -> Rows:
    return [_test_row(fit.test(null))]


def _combination_rows(fit: Fit, expression: str, level: float) -> Rows:
    return list(fit.combine(expression, level).to_dict("records"))


def _stage_rows(fit: Fit, level: float) -> Rows:
    terms = [row["term"] for row in fit._regression.stages.strength]
    return [{"endogenous": term} | row for term in terms for row in fit.stage(term).to_dict(level)["coefficients"]]


def _anderson_rubin_rows(fit: Fit, level: float) -> Rows:
    test = fit.anderson_rubin(level=level)
    return [_test_row(test) | {"conf_set": test.conf_set}]


def _bootstrap_rows(fit: Fit, term: str, level: float, **settings: Any) -> Rows:
    drawn = fit.wild_bootstrap(term, level=level, **settings)
    low, high = drawn.conf_int
    return [{"term": term, "p_value": drawn.pvalue, "conf_low": low, "conf_high": high}]
