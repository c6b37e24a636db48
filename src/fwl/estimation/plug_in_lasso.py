"""The lasso whose penalty comes from theory (Belloni, Chen, Chernozhukov and Hansen, 2012).

A candidate enters only if its product with the residual is too many standard errors from zero to be chance. Those
errors, the loadings, need the residual. So the lasso and least squares on its choice take turns until that settles.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fwl.estimation.net_columns import NetColumns
from fwl.estimation.penalized import lasso
from fwl.sample.partition import Levels

# The constants are those of R's hdm (Chernozhukov, Hansen and Spindler, 2016).
_SLACK = 1.1
_CHANCE = 0.1  # over the log of the observations, it is the chance that any useless candidate is chosen
_FIRST_GUESSES = 5
_MOST_ROUNDS = 15

# Cross products cannot tell this share of a sum of squares, or of a length, from nothing.
_NO_SQUARES, _NO_LENGTH = 1e-12, 1e-9
# A lasso is solved on a few candidates, and at most so many more join them at a time.
_MOST_JOINING = 200
# So many rows of the cross products are compared at a time.
_ROWS_IN_CACHE = 32

# Positions among the columns, in rising order.
Choice = tuple[int, ...]


def choose(
    net: NetColumns, candidates: Sequence[int], targets: Sequence[int], clusters: Sequence[Levels]
) -> list[Choice]:
    """The candidates that the lasso of each target chooses. The lassos share their passes over the rows."""
    places = np.array(candidates, int)
    observations = min((levels.size for levels in clusters), default=net.swept.sample.nobs)
    choices: dict[int, Choice] = dict.fromkeys(targets, ())
    unsettled = [target for target in targets if net.varies[target] and len(places)]
    # What each target's residual is taken on: its last choice, or the strongest part of that.
    fitted_on = {target: _most_correlated(net.gram, places, target) for target in unsettled}
    choices |= fitted_on
    # A choice so large that it could fit noise shrinks the loadings, which lets in more, until nothing is left.
    too_many, safe = _most_within(net.df, len(places)) + 1, _most_within(net.df / 2, len(places))
    overfitting: set[int] = set()
    # A choice may come round again, and its loadings then need no pass.
    loadings: dict[tuple[int, Choice], np.ndarray] = {}

    for round_ in range(_MOST_ROUNDS):
        residuals = {target: _residual(net.gram, target, fitted_on[target]) for target in unsettled}
        # An exact fit cannot be bettered, and has no loadings.
        unsettled = [
            one for one, left in residuals.items() if _squares(net.gram, left) > _NO_SQUARES * net.gram[one, one]
        ]
        if not unsettled:
            break
        if new := [target for target in unsettled if (target, fitted_on[target]) not in loadings]:
            errors = net.score_errors(np.array([residuals[target] for target in new]), clusters)
            loadings |= {(target, fitted_on[target]): own for target, own in zip(new, errors, strict=True)}
        # The first guesses leave signal in the residual, which inflates the loadings.
        level = _penalty_level(observations, len(places)) * (1.0 if round_ else 0.5)
        for target in list(unsettled):
            before = fitted_on[target]
            ranked = _lasso_choice(net.gram, places, target, level * loadings[target, before])
            if round_ and len(ranked) >= too_many:
                overfitting.add(target)
            choices[target] = tuple(sorted(ranked))
            fitted_on[target] = tuple(sorted(ranked[:safe])) if target in overfitting else choices[target]
            if not ranked or (round_ and fitted_on[target] == before):
                unsettled.remove(target)
    return [choices[target] for target in targets]


def _most_within(budget: float, candidates: int) -> int:
    """The largest choice for which the log of the ways to make it is within a budget; at least the first guesses."""
    sizes = np.arange(1, candidates + 1)
    log_ways = sizes * (1 + np.log(candidates / sizes))
    return max(_FIRST_GUESSES, int(np.count_nonzero(log_ways <= budget)))


def _penalty_level(observations: int, candidates: int) -> float:
    """How many standard errors from zero a candidate's product with the residual must be."""
    return -_SLACK * NormalDist().inv_cdf(_CHANCE / np.log(observations) / (2 * candidates))


def twins(gram: np.ndarray, candidates: Sequence[int]) -> list[tuple[int, int]]:
    """Each candidate that is a multiple of an earlier one, after the first such. Only rounding could choose one."""
    places = np.array(candidates, int)
    units = np.zeros(len(gram))
    units[places] = 1 / np.sqrt(gram.diagonal()[places])
    least = (1 - _NO_SQUARES) * np.sqrt(gram.diagonal())
    firsts: list[int] = []
    for start in range(0, len(gram), _ROWS_IN_CACHE):
        stop = start + _ROWS_IN_CACHE
        alike = np.abs(gram[start:stop, :stop]) * units[:stop] > least[start:stop, None]
        firsts += alike.argmax(axis=1).tolist()
    return [(firsts[place], place) for place in candidates if firsts[place] < place]


def _most_correlated(gram: np.ndarray, candidates: np.ndarray, target: int) -> Choice:
    lengths = np.sqrt(gram.diagonal())
    correlations = np.abs(gram[target, candidates]) / lengths[candidates] / lengths[target]
    order = np.argsort(-correlations.round(10), kind="stable")  # rounding error must not break a tie
    return tuple(sorted(candidates[order[:_FIRST_GUESSES]].tolist()))


def _residual(gram: np.ndarray, target: int, choice: Choice) -> np.ndarray:
    """The combination of columns that is the target's residual on some others, by least squares."""
    chosen = list(choice)
    lengths = np.sqrt(gram.diagonal()[chosen])
    correlations = gram[np.ix_(chosen, chosen)] / np.outer(lengths, lengths)
    slopes = np.linalg.lstsq(correlations, gram[target, chosen] / lengths, rcond=_NO_SQUARES)[0]
    combination = np.zeros(len(gram))
    combination[target], combination[chosen] = 1.0, -slopes / lengths
    return combination


def _squares(gram: np.ndarray, combination: np.ndarray) -> float:
    """The sum of squares of a combination of a few of the columns."""
    used = np.flatnonzero(combination)
    return float(combination[used] @ gram[np.ix_(used, used)] @ combination[used])


def _lasso_choice(gram: np.ndarray, candidates: np.ndarray, target: int, penalties: np.ndarray) -> list[int]:
    """The candidates to which the lasso gives a coefficient, the strongest first. `penalties` is by column.

    It is solved on a working set, which grows until no other candidate would enter.
    """
    lengths, total = np.sqrt(gram.diagonal()[candidates]), gram[target, target]
    cross, least = gram[target, candidates], _NO_LENGTH * np.sqrt(total)
    # A candidate that lives only in rows that are fitted exactly has no loading.
    penalties = np.maximum(penalties[candidates], least * lengths)
    working, coefficients = np.empty(0, int), np.empty(0)
    while True:
        pull = np.abs(cross - (coefficients @ gram[candidates[working]])[candidates]) / penalties
        pull[working] = 0.0
        strongest = np.argsort(-pull)[:_MOST_JOINING]
        joining = strongest[pull[strongest] > 1]
        if not len(joining):
            strengths = np.abs(coefficients) * lengths[working]
            order = np.argsort(-strengths)
            return candidates[working[order[strengths[order] > least]]].tolist()
        working = np.union1d(working, joining)
        places = candidates[working]
        coefficients = lasso(gram[np.ix_(places, places)], cross[working], total, penalties[working])
