"""The report's chapters on who carries a coefficient and what overturns it, within a budget that keeps it quick."""

from __future__ import annotations

from fwl.analysis.effective_sample import group_shares
from fwl.analysis.influence import LeaveOneOut
from fwl.analysis.names import Names
from fwl.analysis.overturn import GOALS, MOST_SHARE, Overturning
from fwl.analysis.treated_cells import TreatedWeights
from fwl.errors import TooLarge
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Iid
from fwl.inference.covariance.hetero import Hetero
from fwl.models.regress import Regression
from fwl.present import drivers as words
from fwl.present.plots import drivers as plots
from fwl.present.report.page import Chapter, figures, folded, image, joined, tables, unless_impossible

# Influence is left out beyond so many values in the design, or so many levels outside the largest effect.
_MOST_VALUES, _MOST_FURTHER_LEVELS = 25_000_000, 1000
# The search refits some dozens of times, so it is left out sooner; and sooner still under a costly covariance.
_MOST_VALUES_TO_SEARCH, _MOST_VALUES_IF_COSTLY = 500_000, 30_000
_SHOWN_ROWS = 8
_WIDTH = 5.4  # of a picture that may have another beside it


def default_groups(regression: Regression) -> Names | None:
    """The columns of the first clusters, or else of the absorbed effect with the most levels."""
    keys = list(regression.estimator.clusters_within[:1]) or [effect.key for effect in regression.design.effects]
    if not keys:
        return None
    levels = max(regression.design.sample.levels(keys), key=lambda levels: levels.size)
    return [variable.name for variable in levels.key] if levels.size > 1 else None


def carriers(regression: Regression, term: str, by: Names | None) -> Chapter:
    """The effective sample, and any negative weights."""
    weights = TreatedWeights(regression, term)
    pictures = [image("The weights", lambda ax: plots.draw_weights(ax, weights), _WIDTH, plots.WEIGHTS_HEIGHT)]
    findings, sections = [words.concentration_sentence(weights)], words.weights_sections(weights)
    if by is not None:
        shares = group_shares(weights, by, None)
        height = min(plots.shares_height(shares), plots.WEIGHTS_HEIGHT)
        pictures.append(image("Shares by group", lambda ax: plots.draw_shares(ax, term, shares), _WIDTH, height))
        findings.append(words.shares_sentence(shares))
        sections.insert(0, words.shares_section(term, shares, _SHOWN_ROWS))
    if weights.negative is not None:
        findings.append(words.negative_sentence(weights))
    *first, concentration = sections
    rest = folded("How unevenly the rows count", tables([concentration])) if first else tables([concentration])
    return Chapter(figures(*pictures) + tables(first) + rest, findings)


def overturners(regression: Regression, term: str, by: Names | None, label: str | None, level: float) -> Chapter:
    """What the groups do if there are any, and beneath them what single rows do."""
    by_row = unless_impossible(lambda: _removals(regression, term, None, label, level))
    if by is None:
        return by_row
    by_group = unless_impossible(lambda: _removals(regression, term, by, None, level))
    return by_row if by_group == by_row else joined(by_group, by_row._replace(html=folded("Single rows", by_row.html)))


def _removals(regression: Regression, term: str, by: Names | None, label: str | None, level: float) -> Chapter:
    """The coefficient without each row or group, and the sets that overturn it."""
    design, effects = regression.design, regression.design.swept.effects
    further = sum(effect.width for effect in effects.effects[1:]) if effects else 0
    is_dense = by is not None and (regression.spec.instruments or (effects and effects.effects[0].slopes))
    values = design.sample.size * len(design.columns)
    too_many = values + design.sample.size * further * bool(is_dense) > _MOST_VALUES
    if not design.sample.streamed and (too_many or further > _MOST_FURTHER_LEVELS):
        raise TooLarge(
            "Influence is left out to keep this page quick. Ask for it with fit.influence() or fwl influence."
        )
    found = LeaveOneOut(regression, term, by, label)
    height = plots.influence_height(found)
    picture = image("Influence", lambda ax: plots.draw_influence(ax, found, level), 6.4, height)
    influence = Chapter(
        figures(picture) + tables(words.influence_sections(found, _SHOWN_ROWS)), words.influence_sentences(found)
    )
    return joined(influence, unless_impossible(lambda: _search(found, values, level)))


def _search(found: LeaveOneOut, values: int, level: float) -> Chapter:
    estimator = found.regression.estimator
    cheap = isinstance(estimator, Iid | Hetero | Clustered) and not estimator.unstreamable
    if values > (_MOST_VALUES_TO_SEARCH if cheap else _MOST_VALUES_IF_COSTLY):
        raise TooLarge(
            "The search for sets that overturn it is left out to keep this page quick. Ask for it with "
            "fit.influence().overturn() or fwl influence --overturn."
        )
    search = Overturning(found, None, round(1 - level, 12), MOST_SHARE)
    findings = [words.overturn_sentence(search, goal, with_names=False) for goal in reversed(GOALS)]
    return Chapter(tables(words.overturn_sections(search)), findings)
