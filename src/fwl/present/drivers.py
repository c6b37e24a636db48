"""What the analyses of who drives a coefficient say, as titled tables with sentences beneath."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fwl.analysis.effective_sample import GroupShares, told_apart
from fwl.analysis.influence import LeaveOneOut
from fwl.analysis.overturn import Overturning
from fwl.analysis.treated_cells import TreatedWeights
from fwl.columns.level_values import shown
from fwl.present.sections import Section, number, percent

SHOWN_ROWS = 12
_MOST_NAMED = 6
_LEAST_PVALUE = 1e-16
_SAMPLE_SHARES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75)


def _named(labels: Sequence[object], count: int) -> str:
    more = f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""
    return "; ".join(map(shown, labels[:_MOST_NAMED])) + more


def with_pvalue(estimate: float, pvalue: float) -> str:
    """An estimate in a sentence, and its p-value if it has one."""
    if math.isnan(pvalue):
        return number(estimate)
    return f"{number(estimate)}, p {f'= {pvalue:.4g}' if pvalue >= _LEAST_PVALUE else f'< {_LEAST_PVALUE:g}'}"


def concentration_columns(weights: TreatedWeights) -> dict[str, list[float]]:
    """Some shares of the sample, and the most of the effective sample that they hold."""
    return {"nominal": list(_SAMPLE_SHARES), "effective": np.interp(_SAMPLE_SHARES, *weights.concentration).tolist()}


def concentration_sentence(weights: TreatedWeights) -> str:
    """How few rows hold how much."""
    return (
        f"Half of the effective sample lies in {percent(weights.share_holding(0.5))} of the nominal one, and nine "
        f"tenths in {percent(weights.share_holding(0.9))}."
    )


def negative_sentence(weights: TreatedWeights) -> str:
    """The count and the sum of the negative weights of a binary term."""
    negative, panel = weights.negative, weights.panel
    assert negative is not None
    treated = "rows" if panel is None else f"cells ({panel.units.name} by {panel.times.name})"
    if not negative.count:
        return f"None of the {negative.treated:,} treated {treated} has a negative weight."
    verb = "has a negative weight, of" if negative.count == 1 else "have negative weights, which add up to"
    return f"{negative.count:,} of the {negative.treated:,} treated {treated} {verb} {number(negative.sum)}."


def weights_sections(weights: TreatedWeights) -> list[Section]:
    """The negative weights of a binary term, and how unevenly the rows count."""
    term, negative = weights.term, weights.negative
    notes = [
        concentration_sentence(weights),
        f"A row counts by the square of what the rest of the model leaves of {term}. Each line takes the rows that "
        "count most, up to that share of the sample.",
    ]
    concentration = Section(f"The effective sample of {term}", concentration_columns(weights), notes)
    if negative is None:
        return [concentration]
    columns: dict[str, list[Any]] = {
        "weight": ["positive", "zero", "negative"],
        f"treated_{negative.of}": [
            negative.positive,
            negative.treated - negative.positive - negative.count,
            negative.count,
        ],
        "sum": [1 - negative.sum, 0.0, negative.sum],
    }
    notes = [
        negative_sentence(weights),
        f"If the model is right for untreated outcomes, the coefficient, {number(weights.estimate)}, estimates the "
        f"sum of these {negative.of}' own effects under these weights.",
    ]
    if negative.count:
        notes.append("So its sign could differ from that of every effect.")
    if math.isfinite(negative.least_spread):
        notes.append(
            f"Effects with a standard deviation of {number(negative.least_spread)} could give this coefficient and "
            "still average zero among the treated."
        )
    return [Section(f"Weights on the effects of {term}", columns, notes), concentration]


def shares_sentence(shares: GroupShares) -> str:
    """The group that counts most."""
    top = int(shares.figures["effective"].argmax())
    nominal, effective = (percent(shares.figures[name][top]) for name in ("nominal", "effective"))
    (label,) = shares.names(np.array([top]))
    return f"By {shares.name}, the most is held by {shown(label)}: {effective}, from {nominal} of the nominal sample."


def shares_section(term: str, shares: GroupShares, most: int | None) -> Section:
    """The `most` groups that count most, or all."""
    count = len(shares.figures["nobs"])
    rows = shares.largest(most or count)
    columns = {"group": list(map(shown, shares.names(rows)))}
    columns |= {name: values[rows].tolist() for name, values in shares.figures.items()}
    notes = [
        shares_sentence(shares),
        "ratio: the effective share over the nominal one. weight: the sum of the weights on the rows' own effects."
        + " negative: the sum of those below zero." * ("negative" in columns),
    ]
    if len(rows) < count:
        notes.append(f"These are the {len(rows)} of {count:,} groups with the largest effective shares.")
    return Section(f"The effective sample of {term} by {shares.name}", columns, notes)


def means_section(term: str, means: dict[str, list[Any]]) -> Section:
    """The means of some columns in the two samples."""
    return Section(f"Means in the nominal and the effective sample of {term}", means)


def influence_sentences(found: LeaveOneOut) -> list[str]:
    """The cases that the term rests on, and the range of the coefficient without each of the others."""
    cases, changes, sentences = found.cases, found.changes, []
    lost = np.flatnonzero(np.isnan(changes))
    if len(lost):
        which = f"this {cases.name}" if len(lost) == 1 else f"any one of these {cases.counted(len(lost))}"
        names = _named(cases.labels(lost[:_MOST_NAMED]), len(lost))
        sentences.append(f"{found.term} is not identified without {which}: {names}.")
    if len(lost) < cases.count:
        ends = np.array([np.nanargmin(changes), np.nanargmax(changes)])
        low, high = told_apart(found.without[ends])
        lowest, highest = map(shown, cases.labels(ends))
        sentences.append(
            f"Without {'one other' if len(lost) else 'one'} {cases.name} at a time, the coefficient runs from {low} "
            f"(without {lowest}) to {high} (without {highest})."
        )
    return sentences


def influence_sections(found: LeaveOneOut, most: int = SHOWN_ROWS) -> list[Section]:
    """The cases that move the coefficient most."""
    cases, strongest = found.cases, found.strongest(most)
    columns = {"without": list(map(shown, cases.labels(strongest)))}
    columns |= {name: values.tolist() for name, values in found.figures(strongest).items()}
    if all(columns["identified"]):
        del columns["identified"]
    if set(columns["nobs"]) == {1}:
        del columns["nobs"]
    notes = [
        f"With all {cases.counted(cases.count)}, the coefficient is {number(found.estimate)} (standard error "
        f"{number(found.std_error)}).",
        *influence_sentences(found),
        "Each figure is exact: the other coefficients and the absorbed effects are estimated again.",
    ]
    if len(strongest) < cases.count:
        notes.append(f"These are the {len(strongest)} that move it most.")
    return [Section(f"The coefficient of {found.term} without each {cases.name}", columns, notes)]


def overturn_columns(search: Overturning) -> dict[str, list[Any]]:
    """A row for each goal."""
    removals = search.removals.values()
    return {
        "goal": list(search.removals),
        "found": [one.found for one in removals],
        "removed": [len(one.cases) for one in removals],
        "share": [len(one.cases) / search.cases.count for one in removals],
        "estimate": [one.estimate for one in removals],
        "std_error": [one.std_error for one in removals],
        "p_value": [one.pvalue for one in removals],
        "nobs": [one.nobs for one in removals],
    }


def overturn_sentence(search: Overturning, goal: str, *, with_names: bool = True) -> str:
    """What the search for one goal found."""
    removal, cases, level = search.removals[goal], search.cases, f"at {100 * search.alpha:g}%"
    if goal == "significance" and math.isnan(search.whole.pvalue):
        return f"The fit gives {search.term} no test, so it has no significance to change."
    change = "changes the sign"
    if goal == "significance":
        change = f"ends its significance {level}" if search.significant else f"makes it significant {level}"
        if removal.found and search.significant and removal.pvalue < search.alpha:
            change = f"makes it significant {level} with the other sign"
    figures = with_pvalue(removal.estimate, removal.pvalue)
    count = len(removal.cases)
    if not removal.found:
        nearest = f" The nearest, of {count:,}, leaves {figures}." if count and with_names else ""
        return f"No set of up to {cases.counted(search.most)} was found whose removal {change}.{nearest}"
    names = f": {_named(cases.labels(removal.cases[:_MOST_NAMED]), count)}" if with_names else ""
    return f"Removing {count:,} of the {cases.counted(cases.count)} {change} ({figures}){names}."


def overturn_sections(search: Overturning) -> list[Section]:
    """What was found for each goal, and what that does not show."""
    whole, errors = search.whole, search.leave_one_out.regression.covariance.label
    notes = [
        f"The fit gives {with_pvalue(whole.estimate, whole.pvalue)}. Standard errors: {errors}.",
        *(overturn_sentence(search, goal) for goal in search.removals),
        "Each line is a refit. The search is greedy: a smaller set may exist, or one where it found none.",
    ]
    title = f"What overturns the coefficient of {search.term}, by {search.cases.name}"
    return [Section(title, overturn_columns(search), notes)]
