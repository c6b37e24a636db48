"""Everything about one coefficient, on one self-contained page."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fwl.analysis.names import Names, levels_named, regressor_of
from fwl.analysis.nested import dropping_test
from fwl.analysis.omitted import Omission
from fwl.analysis.partial import PartialRegression
from fwl.analysis.routes import Routes
from fwl.analysis.sensitivity import Benchmarks, Confounding, Multiples
from fwl.data.read import PathLike
from fwl.data.write import check_writable
from fwl.data.write.atomic import atomic_file
from fwl.errors import DataChanged, FwlError, TooLarge, listing
from fwl.inference.distributions import check_share
from fwl.models.regress import Regression
from fwl.present import sections as words
from fwl.present.drivers import with_pvalue
from fwl.present.plots.bias import draw_contours, draw_waterfall, waterfall_height
from fwl.present.plots.scatter import draw_one_sided, draw_partial, draw_two_sided
from fwl.present.report.drivers import carriers, default_groups, overturners
from fwl.present.report.page import Card, Chapter, figures, folded, image, page, refusal, tables, unless_impossible
from fwl.present.sections import Section, number, percent
from fwl.present.summary import describe

_USUAL_MULTIPLES = [1, 2, 3]
# The lines of the summary that the cards stand for. The others, such as where= and weights=, head the page.
_ON_CARDS = ("Standard errors:", "Observations:")
_NOT_WITH_INSTRUMENTS = (
    "Implied weights, omitted-variable bias, sensitivity and the routes to the coefficient rest on least squares, and "
    "are not valid for a fit with instruments. The reports of fit.stage() and fit.reduced_form() have them."
)


@dataclass(frozen=True)
class ReportOptions:
    """What the user may settle about a report."""

    omit: Names | Mapping[str, Names] | None
    benchmark: Benchmarks
    multiples: Multiples
    level: float
    by: Names | None
    label: str | None


def write_report(regression: Regression, term: str, choices: ReportOptions, path: PathLike, force: bool) -> Path:
    """Write the page whole or not at all."""
    check_report_path(path, force)
    html = _report(regression, term, choices)
    with atomic_file(path, force) as stream:
        stream.write(html.encode("utf-8", "xmlcharrefreplace"))
    return Path(path).expanduser()


def check_report_path(path: PathLike, force: bool) -> None:
    """Refuse, before any long work, a page that could not be written."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).lower().endswith((".html", ".htm")):
        raise FwlError(f"Cannot write the report to '{path}'. Give a file name that ends with .html.")
    check_writable(path, force)


def _report(regression: Regression, term: str, choices: ReportOptions) -> str:
    """The page as HTML. An analysis that the model or the data do not allow is replaced by the reason."""
    level, label, sample = check_share("level", choices.level), choices.label, regression.design.sample
    term = regression.design.columns[regressor_of(regression, term)].name
    partial = PartialRegression(regression, term)
    by = default_groups(regression) if choices.by is None else choices.by
    if choices.by is not None:
        levels_named(sample, choices.by, "by")  # a mistake in it is the user's to mend
    omission = _or_refusal(lambda: Omission(regression, term, choices.omit), asked=choices.omit is not None)
    benchmark = _strongest(omission) if choices.benchmark is None else choices.benchmark
    multiples: Any = choices.multiples
    confounding = _or_refusal(
        lambda: Confounding(regression, term, benchmark, multiples, None, 1.0, 1 - level),
        asked=choices.benchmark is not None or np.ravel(multiples).tolist() != _USUAL_MULTIPLES,
    )
    estimate = {"The estimate": _estimate(partial, level, label)}
    overturning = {"What overturns it": overturners(regression, term, by, label, level)}
    if regression.spec.instruments:
        chapters, routes = estimate | overturning | {"What is left out": refusal(FwlError(_NOT_WITH_INSTRUMENTS))}, ""
    else:
        chapters = {
            **estimate,
            "Who carries it": unless_impossible(lambda: carriers(regression, term, by)),
            **overturning,
            "What the controls did": unless_impossible(lambda: _omission(omission, level)),
            "What was not observed": unless_impossible(lambda: _confounding(confounding)),
        }
        routes = folded("Routes to the coefficient", unless_impossible(lambda: _routes(regression, term, label)).html)
    about = describe(regression)
    model = Section("", {name: list(one) for name, one in regression.table.columns(level).items()}, about)
    appendix = folded("The full model", tables([model])) + routes
    heading = [regression.spec.formula, *(line for line in about if not line.startswith(_ON_CARDS))]
    return page(term, heading, _cards(partial, confounding, level), chapters, appendix)


def _or_refusal(analyse: Callable[[], Any], asked: bool) -> Any:
    """The analysis or its refusal. The refusal is raised if it may be about the user's own choice."""
    try:
        return analyse()
    except FwlError as error:
        if isinstance(error, DataChanged) or (asked and not isinstance(error, TooLarge)):
            raise
        return error


def _strongest(omission: Omission | FwlError) -> Benchmarks:
    """The observed term with the largest share of the bias."""
    if isinstance(omission, FwlError):
        return None
    design = omission.regression.design
    redundant = {part for column, parts in omission.regression.estimate.dependent.items() for part in (column, *parts)}
    for g in np.argsort(-np.abs(omission.shares)):
        group = omission.groups[g]
        if not group.effects and not redundant.intersection(group.columns):
            return {group.name: [design.columns[column].name for column in group.columns]}
    return None


def _estimate(partial: PartialRegression, level: float, label: str | None) -> Chapter:
    (term,), (pvalue,) = partial.terms, partial.coefficients.pvalues
    picture = image("Added-variable plot", lambda ax: draw_partial(ax, partial, term, level, 3, label))
    source = "the instruments explain" if partial.is_instrumented(term) else "the rest of the model leaves"
    finding = (
        f"The coefficient is {with_pvalue(partial.coefficients.estimates[0], pvalue)}. It rests on the "
        f"{percent(partial.surviving)} of the variation in {term} that {source}."
    )
    return Chapter(figures(picture) + tables(words.partial_sections(partial)), [finding])


def _omission(omission: Omission | FwlError, level: float) -> Chapter:
    if isinstance(omission, FwlError):
        return refusal(omission)
    height, regression = waterfall_height(omission), omission.regression
    picture = image("Waterfall of the bias", lambda ax: draw_waterfall(ax, omission, level), 6.4, height)
    test = unless_impossible(
        lambda: Chapter(tables(words.nested_sections(dropping_test(regression, omission.groups, 1 - level))))
    )
    names = listing((group.name for group in omission.groups), 4)
    findings = [f"With {names} left out, it is {number(omission.short)}."]
    if len(omission.groups) > 1:
        top = int(np.argmax(np.abs(omission.shares)))
        offset = ". The others together pull the opposite way" * bool(abs(omission.shares[top]) > abs(omission.bias))
        findings.append(
            f"Of the difference, {number(omission.bias)}, the largest share is that of "
            f"'{omission.groups[top].name}': {number(omission.shares[top])}{offset}."
        )
    html = figures(picture) + tables(words.omission_sections(omission)) + folded("Could they be dropped?", test.html)
    return Chapter(html, findings)


def _confounding(confounding: Confounding | FwlError) -> Chapter:
    if isinstance(confounding, FwlError):
        return refusal(confounding)
    picture = image("Contours of the adjusted estimate", lambda ax: draw_contours(ax, confounding), 6.4, 4.8)
    sections = words.confounding_sections(confounding)
    return Chapter(figures(picture) + tables(sections), sections[0].notes[:1])


def _routes(regression: Regression, term: str, label: str | None) -> Chapter:
    routes = Routes(regression, term)
    pictures = figures(
        image("Outcome alone residualised", lambda ax: draw_one_sided(ax, routes, label), 5.0, 4.0),
        image("Both sides residualised", lambda ax: draw_two_sided(ax, routes, label), 5.0, 4.0),
    )
    return Chapter(pictures + tables(words.route_sections(routes)))


def _cards(partial: PartialRegression, confounding: Confounding | FwlError, level: float) -> list[Card]:
    regression, slope = partial.regression, float(partial.coefficients.estimates[0])
    margin = float(partial.coefficients.margins(level)[0])
    interval = f"{100 * level:g}%: {number(slope - margin)} to {number(slope + margin)}"
    cards = [
        Card("Coefficient", number(slope), interval if math.isfinite(margin) else "no interval"),
        Card("Standard error", number(partial.std_error), regression.covariance.label),
        Card("Variation left", percent(partial.surviving), f"variance inflation {number(partial.vif)}"),
    ]
    if not isinstance(confounding, FwlError):
        strength = f"partial R² {percent(confounding.partial_r2)}"
        cards.append(Card("Robustness value", percent(confounding.robustness_value), strength))
    estimate = regression.estimate
    return [*cards, Card("Observations", f"{estimate.nobs:,}", f"degrees of freedom {estimate.df_resid:,}")]
