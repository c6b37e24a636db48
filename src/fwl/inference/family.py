"""Some terms of several models as one family of tests."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.checks import whole_number
from fwl.errors import FwlError, NotEstimable, listing
from fwl.inference.covariance.estimator import Estimator
from fwl.inference.dependence import score_correlations
from fwl.inference.multiple_testing import METHODS_WITH_SCORES, ROMANO_WOLF, adjusted, adjustment, romano_wolf
from fwl.inference.scores import Scores
from fwl.inference.table import CoefficientTable

# Romano-Wolf's limits. Its time grows with the draws times the square of the tests.
MOST_TESTS = 2000
MOST_DRAWS = 1_000_000
_FEWEST_DRAWS = 99
# Chosen by simulation: with none, six clusters give a 5% family a size of about 8.5%.
_DF_LOST = 2


@dataclass(frozen=True)
class AdjustedFamily:
    """p-values that allow for the other tests of a family."""

    method: str
    pvalues: list[dict[str, float]]  # for each model, by term
    described: str  # the method and the family

    @property
    def note(self) -> str:
        """The summary's line."""
        return f"Adjusted p-values: {self.described}."


def adjust_family(
    tables: Sequence[CoefficientTable],
    terms: Collection[str],
    method: str,
    *,
    estimator: Estimator,
    scores_of: Callable[[int, Sequence[str]], Scores],
    reps: int,
    seed: int | None,
) -> AdjustedFamily:
    """Adjust the tests that `terms` have in some models. `scores_of` gives those of a model, by position, and terms."""
    method = adjustment(method, METHODS_WITH_SCORES)
    reps = whole_number(reps, "reps", least=_FEWEST_DRAWS)
    seed = None if seed is None else whole_number(seed, "seed", least=0)
    chosen = set(terms)
    tests = [
        {term: p for term, p in zip(table.terms, table.pvalues, strict=True) if term in chosen and not np.isnan(p)}
        for table in tables
    ]
    pvalues = np.array([p for own in tests for p in own.values()])
    if not len(pvalues):
        raise NotEstimable(f"There is nothing to adjust: no model has a p-value for {listing(terms, 3)}.")
    title = METHODS_WITH_SCORES[method]
    if method == ROMANO_WOLF:
        _refuse_beyond_limits(len(pvalues), reps)
        scores = [scores_of(place, list(own)) for place, own in enumerate(tests) if own]
        df = np.concatenate([table.select(list(own)).df for table, own in zip(tables, tests, strict=True)])
        found = romano_wolf(pvalues, _shrunk(score_correlations(scores, estimator), df), reps=reps, seed=seed)
        title += f" with {reps:,} draws"
    else:
        found = adjusted(pvalues, method)
    remaining = iter(found.tolist())
    family = f"{len(pvalues):,} test{'s' * (len(pvalues) > 1)} of {listing(terms, 3)}"
    return AdjustedFamily(method, [{term: next(remaining) for term in own} for own in tests], f"{title}, over {family}")


def _shrunk(correlations: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Correlations moved towards zero, the more so the fewer degrees of freedom their tests have.

    Among a few clusters even independent estimates seem correlated, which would pass for fewer tests than there are.
    """
    kept = np.sqrt(np.maximum(1 - _DF_LOST / df, 0.0))
    shrunk = correlations * kept * kept[:, None]
    np.fill_diagonal(shrunk, 1.0)
    return shrunk


def _refuse_beyond_limits(tests: int, reps: int) -> None:
    if tests > MOST_TESTS:
        raise FwlError(
            f"The family has {tests:,} tests, and Romano-Wolf's limit is {MOST_TESTS:,}. Name the terms that matter, "
            "or use 'holm'."
        )
    if reps > MOST_DRAWS:
        raise FwlError(f"reps is {reps:,}, and the limit is {MOST_DRAWS:,}.")
