"""What each analysis says, as titled tables with sentences beneath. Summaries, commands and the report share them."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fwl.analysis.binned.outcome import BinnedOutcome
from fwl.analysis.nested import NestedF
from fwl.analysis.omitted import Omission
from fwl.analysis.partial import PartialRegression
from fwl.analysis.routes import Routes
from fwl.analysis.sensitivity import Confounding
from fwl.errors import listing
from fwl.inference.hypotheses.test import Test
from fwl.present.formats import Columns, render
from fwl.present.summary import Summary

# Above these, a summary leaves out HC2 and HC3, whose leverage may take far longer than the fit.
_MOST_ROWS_FOR_LEVERAGE, _MOST_FURTHER_LEVELS = 100_000, 500
_MOST_SHARES = 30

_ROUTES = {
    "full": "The whole model, with everything in it.",
    "both": "Residuals of {y} on residuals of {x}, with the whole model's corrections: the same slope, residuals "
    "and standard error. This is the theorem.",
    "both_naive_df": "The same regression taken at its word. It does not know that {spent} went into making the "
    "residuals, and so claims too many degrees of freedom.",
    "outcome_only": "Residuals of {y} on {x} as it is. The slope is multiplied by {surviving}, the share of {x} "
    "that is its own, since the rest of {x} has nothing left to explain.",
    "regressor_only": "{y} as it is on residuals of {x}. The slope is right, but what the rest of the model explains "
    "stays in the residuals and distorts the standard error.",
    "unweighted_partialling": "Both sides residualised without weights, and only the last step weighted. The "
    "residuals are then not orthogonal to the rest under the weights, so the slope need not be the same.",
}


@dataclass(frozen=True)
class Section:
    """A table and the sentences that go with it."""

    title: str
    columns: Columns
    notes: Sequence[str] = ()


def summary_of(sections: Iterable[Section]) -> Summary:
    """Sections one after another, with sentences wrapped for a terminal."""
    texts, pages = [], []
    for section in sections:
        lines = [line for note in section.notes for line in textwrap.wrap(note, 110, subsequent_indent="  ")]
        texts.append(render(section.columns, title=section.title, notes=lines))
        pages.append(render(section.columns, "html", title=section.title, notes=section.notes))
    summary = Summary("\n\n".join(texts))
    summary.html = "\n".join(pages)
    return summary


def number(value: float) -> str:
    """A figure in a sentence."""
    return f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """A share in a sentence."""
    return f"{100 * share:.3g}%" if share < 0.1 else f"{share:.1%}"


def partial_sections(partial: PartialRegression) -> list[Section]:
    """The slopes, and how much of each term is left to find them from."""
    names, columns = ", ".join(partial.terms), partial.columns_of_table()
    notes = [f"Standard errors are the full model's: {partial.regression.covariance.label}."]
    if partial.regression.spec.instruments:
        notes.append("This is the second stage: each endogenous term stands for what the instruments predict of it.")
    if len(partial.terms) == 1:
        notes.append(
            f"{percent(columns['surviving'][0])} of the variation in {names} is left once the rest of the model is "
            "taken out, and the slope rests on that alone."
        )
    if not math.isnan(partial.partial_r2):
        notes.append(f"Partial R²: it explains {percent(partial.partial_r2)} of what is left of {partial.outcome}.")
    if not partial.regression.design.effects:
        del columns["vif_within"]
    return [Section(f"{partial.outcome} on {names}, net of the rest of the model", columns, notes)]


def binned_sections(binned: BinnedOutcome) -> list[Section]:
    """The bins, and what their figures mean."""
    columns, term, outcome = binned.columns_of_table(), binned.term, binned.outcome
    del columns["df"]
    if binned.adjusted:
        notes = [
            f"estimate: {outcome} in the bin, with the rest of the model at its means.",
            f"corrected: the same with a slope on {term} in each bin, so that the rest cannot stand in for it.",
        ]
    else:
        notes = [f"estimate: the mean of {outcome} in the bin."]
        del columns["corrected"]
    notes.append(
        f"Each {100 * binned.level:g}% interval covers the true curve's mean over its own bin, not all bins at once. "
        f"Standard errors: {binned.covariance_label}."
    )
    at_means = f", with what {term} interacts with at its mean" if binned.moderated else ""
    notes.append(f"fitted: the mean in the bin of the fit's own curve, from {listing(binned.curve_terms)}{at_means}.")
    if binned.fewer_than_asked:
        notes.append(f"Equal values of {term} stay together, which leaves {len(columns['bin'])} bins.")
    if binned.biased:
        notes.append("The two estimates differ by more than a standard error. Read corrected, or use more bins.")
    return [Section(f"{outcome} by bins of {term}", columns, [*notes, *binned.notes])]


def route_sections(routes: Routes) -> list[Section]:
    """The routes with a sentence on each, and the robust errors of the full and the short regression."""
    regression, columns = routes.regression, routes.columns_of_table()
    spent = regression.estimate.rank - 1
    words = {
        "x": routes.term,
        "y": routes.partial.outcome,
        "spent": f"{spent:,} parameter{'s' * (spent != 1)}",
        "surviving": number(routes.partial.surviving),
    }
    notes = [f"{route}: {_ROUTES[route].format(**words)}" for route in routes.routes]
    if not spent:
        notes = ["The model holds nothing else to partial out, so every route is the same regression."]
    notes.append(f"Standard errors: {regression.covariance.label}.")
    notes.append("The identity is algebra. It holds for any data, and proves nothing about cause and effect.")
    del columns["intercept"]
    sample, effects = regression.design.sample, regression.design.swept.effects
    further = sum(effect.width for effect in effects.effects[1:]) if effects else 0
    quick = sample.size <= _MOST_ROWS_FOR_LEVERAGE and further <= _MOST_FURTHER_LEVELS and not sample.streamed
    robust = routes.robust_errors(("hc0", "hc1", "hc2", "hc3") if quick else ("hc0", "hc1"))
    lesson = (
        "HC0 needs only the residuals, so the two agree. HC1 needs the rank of the whole design, and HC2 and HC3 "
        "its leverage, which the residuals do not carry."
    )
    return [
        Section(f"Routes to the coefficient of {routes.term}", columns, notes),
        Section("Robust standard errors of the full and the residualised regression", robust, [lesson]),
    ]


def nested_sections(test: NestedF) -> list[Section]:
    """The test, the robust one beside it, and the cost of each mistake."""
    tests: list[Test] = [*([test.robust] if test.robust else []), test.classical]
    verdict = {True: "rejected", False: "not rejected", None: "no decision"}[test.rejects(test.alpha)]
    columns: Columns = {
        "test": [one.distribution + (", iid" if one is test.classical else ", robust Wald") for one in tests],
        "statistic": [one.statistic for one in tests],
        "p_value": [one.pvalue for one in tests],
        "critical_value": [one.critical_value(test.alpha) for one in tests],
        f"at {100 * test.alpha:g}%": [verdict, ""][: len(tests)],
    }
    sums = f"Residual sum of squares: {test.rss_small:.6g} without the block, {test.rss_big:.6g} with it."
    sections = [Section("Test of nested models", columns, [f"Null: {test.null}.", sums, *test.notes])]
    if test.costs["term"]:
        notes = [
            "shift: how far the coefficient moves if the block is left out. It is a bias if the block belongs.",
            "variance_inflation: how many times the block multiplies the coefficient's variance if it is needless "
            "and the errors are iid.",
        ]
        sections.append(Section("The cost of each mistake", test.costs, notes))
    return sections


def omission_sections(omission: Omission) -> list[Section]:
    """The shares, and their signs in words."""
    term, errors, label = omission.term, omission.uncertainty.errors, omission.uncertainty.label
    columns = omission.columns_of_table()
    columns["df"] = [None if math.isnan(df) else f"{df:,.0f}" if df > 100 else f"{df:.1f}" for df in columns["df"]]
    notes = [
        f"Short {number(omission.short)} - long {number(omission.long)} = bias {number(omission.bias)} "
        f"(standard error {number(errors[-1])}; {label})."
    ]
    largest = sorted(zip(omission.groups, omission.shares, strict=True), key=lambda pair: -abs(pair[1]))
    for group, share in largest[:3]:
        slope, coefficient = omission.factors(group)
        size, alone = number(abs(share)), len(largest) == 1
        if abs(share) <= 1e-10 * max(abs(omission.short), abs(omission.long)):
            notes.append(f"{group.name} adds nothing to the bias.")
            continue
        # Among several, a share is not what would happen if that one alone were left out.
        outcome = f"its share of the bias is {number(share)}"
        if alone:
            outcome = f"leaving it out pushes the coefficient of {term} {'up' if share > 0 else 'down'} by {size}"
        if math.isnan(slope):
            notes.append(
                f"Where {term} is higher, what {group.name} adds to {omission.outcome} is "
                f"{'higher' if share > 0 else 'lower'}, so {outcome}."
            )
        else:
            notes.append(
                f"{group.name} {'rises' if slope > 0 else 'falls'} with {term} (slope {number(slope)}), and "
                f"{omission.outcome} {'rises' if coefficient > 0 else 'falls'} with {group.name} (coefficient "
                f"{number(coefficient)}), so {outcome}, their product."
            )
    if len(largest) > 1:
        notes.append(
            "The shares divide the bias from leaving all of these out at once, and do not depend on any order "
            "(Gelbach's decomposition). Leaving out one alone has another effect."
        )
    if len(largest) > _MOST_SHARES:
        rows = sorted(range(len(largest)), key=lambda row: -abs(columns["share"][row]))[:_MOST_SHARES]
        columns = {name: [values[row] for row in rows] for name, values in columns.items()}
        notes.append(f"These are the {_MOST_SHARES} largest of {len(largest):,} shares; table() and JSON hold all.")
    if all(map(math.isnan, columns["coefficient"])):
        del columns["slope_on_term"], columns["coefficient"]
    return [Section(f"Omitted-variable bias in the coefficient of {term}", columns, [*notes, *omission.notes])]


def confounding_sections(confounding: Confounding) -> list[Section]:
    """The robustness values in words, and the bounds."""
    term, outcome = confounding.term, confounding.outcome
    value, significant = confounding.robustness_value, confounding.robustness_value_alpha
    goal = "to zero" if confounding.q == 1 else f"{100 * confounding.q:g}% of the way to zero"
    figures = ("estimate", "std_error", "df", "partial_r2", "robustness_value", "robustness_value_alpha")
    notes = [
        f"To bring the estimate {goal}, a confounder must explain {percent(value)} of what is left of both {term} "
        f"and {outcome}, or more of one if less of the other."
    ]
    level = f"{100 * confounding.alpha:g}%"
    if significant > 0:
        notes.append(f"To bring that value inside the confidence interval at size {level}, {percent(significant)}.")
    elif significant == 0:
        notes.append(f"That value is inside the confidence interval at size {level} with no confounder at all.")
    else:
        notes.append(f"The fit gives {term} no confidence interval, so it has no significance to lose.")
    notes.append(
        f"One that explained all that is left of {outcome} would need {percent(confounding.partial_r2)} of {term} "
        "to remove the estimate."
    )
    columns = {name: [getattr(confounding, name)] for name in figures}
    sections = [Section(f"Sensitivity of {term} to an unobserved confounder", columns, [*notes, *confounding.notes])]
    if confounding.bounds:
        note = "Each row is the worst case for a confounder that many times as strong as the benchmark."
        sections.append(Section("Bounds from observed covariates", confounding.columns_of_table(), [note]))
    return sections
