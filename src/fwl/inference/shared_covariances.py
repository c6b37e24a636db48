"""The robust covariances of several regressions on the same swept columns, from as few passes as memory allows."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fwl.estimation.solve import Estimate
from fwl.inference.covariance.cluster_sums import ClusterTotals
from fwl.inference.covariance.clustered import Clustered, cluster_levels, counted_parameters, signed_overlaps
from fwl.inference.covariance.estimator import Covariance, Estimator
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.scores import Scores
from fwl.inference.shared_sums import Siblings, comes_in_order, shared_totals
from fwl.projection.sweep import Swept
from fwl.sample.partition import Levels

K = TypeVar("K")

# On fewer rows in memory, a pass for each model takes less time than loading the kernel.
FEWEST_ROWS = 50_000
# The most values in the tables of cluster sums that one thread fills in a pass.
_MOST_VALUES = 1 << 24
# Rows in order need no table, but the sums at the ends of their blocks count as one of this many clusters.
_FEWEST_TABLED = 4096


class Placed(NamedTuple):
    """A regression, and where its design's columns are among the shared ones."""

    estimate: Estimate
    places: list[int]

    def widened(self, combinations: np.ndarray, width: int) -> np.ndarray:
        """Combinations of the regression's own columns, as combinations of the shared ones."""
        wide = np.zeros((width, *combinations.shape[1:]))
        np.add.at(wide, self.places, combinations)
        return wide

    @property
    def regressors(self) -> Hashable:
        """What is equal for regressions that differ only in their outcome."""
        estimate = self.estimate
        parts = (estimate.regressors, estimate.reported, estimate.instruments or ())
        return tuple(tuple(self.places[column] for column in part) for part in parts)


@dataclass(frozen=True)
class Precomputed(Estimator):
    """An estimator whose covariance of one regression is known. It is for `covariance_of`, which asks only this."""

    estimator: Estimator
    covariance: Covariance

    @property
    def ways(self) -> tuple[Estimator, ...]:
        return self.estimator.ways

    def compute(self, scores: Scores) -> Covariance:
        return self.covariance


def shared_covariances(swept: Swept, models: Mapping[K, Placed], estimator: Estimator) -> dict[K, Covariance]:
    """What `estimator.compute` would give for some regressions; for none if sharing a pass would gain nothing."""
    sample = swept.sample
    models = {key: model for key, model in models.items() if model.estimate.reported}
    if len(models) < 2 or (sample.size < FEWEST_ROWS and not sample.streamed):
        return {}
    # Without clusters nearly all the work is each model's own, so only the reading of streamed rows is saved.
    if isinstance(estimator, Hetero) and estimator is estimator.without_leverage and sample.streamed:
        totals = _totals_by_model(swept, models, [None], repeats=True)
        return {
            key: estimator.from_meat(own[None].meat, nobs=sample.nobs, df_resid=models[key].estimate.df_resid)
            for key, own in totals.items()
        }
    if not isinstance(estimator, Clustered):
        return {}
    clusters = cluster_levels(sample, estimator.keys)
    signed = signed_overlaps(sample, clusters)
    groupings = list(dict.fromkeys([*clusters, *(levels for _, levels in signed)]))
    found = {}
    for key, own in _totals_by_model(swept, models, groupings, repeats=False).items():
        overlaps = [sign * own[levels].meat for sign, levels in signed]
        found[key] = estimator.from_totals(
            [own[levels] for levels in clusters],
            np.sum(overlaps, axis=0) if overlaps else None,
            sizes=[levels.size for levels in clusters],
            nobs=sample.nobs,
            parameters=counted_parameters(Scores.of(models[key].estimate), clusters) if estimator.kind == "cr1" else 0,
        )
    return found


def _totals_by_model(
    swept: Swept, models: Mapping[K, Placed], groupings: Sequence[Levels | None], *, repeats: bool
) -> dict[K, dict[Levels | None, ClusterTotals]]:
    tabled = sum(levels.size for levels in groupings if levels and not comes_in_order(swept, levels))
    found: dict[K, dict[Levels | None, ClusterTotals]] = {key: {} for key in models}
    for key_sets in _passes(models, _MOST_VALUES // max(tabled, _FEWEST_TABLED)):
        sibling_sets = [_siblings([models[key] for key in keys], len(swept.reader.columns)) for keys in key_sets]
        for levels, totals in zip(
            groupings, shared_totals(swept, sibling_sets, groupings, repeats=repeats), strict=True
        ):
            for keys, own in zip(key_sets, totals, strict=True):
                for key, one in zip(keys, own, strict=True):
                    found[key][levels] = one
    return found


def _passes(models: Mapping[K, Placed], most_values: int) -> Iterator[list[list[K]]]:
    """For each pass its models, in sets of siblings, so that a cluster has about `most_values` sums at most."""
    sibling_sets: dict[Hashable, list[K]] = {}
    values = 0
    for key, model in models.items():
        width = len(model.estimate.reported) + 1
        if sibling_sets and values + width > most_values:
            yield list(sibling_sets.values())
            sibling_sets, values = {}, 0
        siblings = sibling_sets.setdefault(model.regressors, [])
        values += width if siblings else 2 * width
        siblings.append(key)
    yield list(sibling_sets.values())


def _siblings(models: Sequence[Placed], width: int) -> Siblings:
    first = models[0]
    return Siblings(
        influence=first.widened(first.estimate.influence, width),
        residuals=np.column_stack([model.widened(model.estimate.residual, width) for model in models]),
        variances=first.estimate.bread.diagonal(),
    )
