"""What became of several models, and what is to be said of them together."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fwl.errors import listing
from fwl.models.many.labels import ModelName
from fwl.models.many.samples import grouped

_MOST_FAILURE_NOTES = 5


@dataclass(frozen=True)
class ManyModels:
    """The models that were fitted, in order, and those that were not."""

    names: list[ModelName]
    results: list[Any]
    failed: dict[str, str]  # by label, why a model has no result
    split_notes: list[str]

    def only(self, places: Sequence[int]) -> ManyModels:
        """Some of the fitted models."""
        names, results = ([own[place] for place in places] for own in (self.names, self.results))
        return replace(self, names=names, results=results, failed={})

    @property
    def notes(self) -> list[str]:
        """All that a summary says."""
        return [*self.failure_notes, *self.split_notes, *self.differing_rows(lambda name: name.sample)]

    @property
    def failure_notes(self) -> list[str]:
        """A sentence for each reason for which models were not fitted."""
        alike = grouped(self.failed, self.failed.get)
        notes = [f"Not fitted: {listing(own, 3)}. {self.failed[own[0]]}" for own in alike[:_MOST_FAILURE_NOTES]]
        if others := [label for own in alike[_MOST_FAILURE_NOTES:] for label in own]:
            notes.append(f"Not fitted either: {listing(others, 3)}. The reasons are under 'failed'.")
        return notes

    def differing_rows(self, within: Callable[[ModelName], Hashable]) -> list[str]:
        """A sentence on the first models that are equal in `within` and have different rows; none if none do."""
        for alike in grouped(self.names, within):
            if len({name.rows for name in alike}) > 1:
                counts, sample = sorted(name.nobs for name in alike), alike[0].sample
                sizes = f"{counts[0]:,} to {counts[-1]:,}" if counts[0] < counts[-1] else f"each has {counts[0]:,}"
                return [
                    f"The models use different rows ({sizes} observations{f' in {sample}' if sample else ''}). "
                    "To fit all on the same rows, use common_sample=True or --common-sample."
                ]
        return []
