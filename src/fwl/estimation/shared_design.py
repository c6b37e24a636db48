"""The designs of several models on the same rows and effects, from one sweep and one matrix of cross products.

By the theorem, a column net of the effects is the same in every model that has it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from fwl.columns.column import Column
from fwl.estimation.design import Design, some_of, swept_of
from fwl.formula.spec import Absorbed
from fwl.projection.factor import factorise
from fwl.sample.sample import Sample

K = TypeVar("K")

# Cross products grow with the square of the columns, so beyond this many a further sweep may be the cheaper way.
_MOST_SHARED_COLUMNS = 64
# However wide the models, they share a sweep while it has no more than this many times the columns of the widest.
_MOST_WIDENING = 2


class SharedDesign:
    """The swept columns of several models, which must agree on whether they have the intercept."""

    def __init__(self, sample: Sample, models: Sequence[Sequence[Column]], effects: Sequence[Absorbed]) -> None:
        distinct: dict[Hashable, Column] = {}
        for columns in models:
            for column in columns:
                distinct.setdefault(_identity(column), column)
        self._places = {identity: place for place, identity in enumerate(distinct)}
        self._effects = tuple(effects)
        self._swept_alike: set[Design] = set()
        self.swept = swept_of(sample, list(distinct.values()), effects)
        if self.swept.gram is None:
            self.swept = replace(self.swept, gram=self.swept.cross_products())

    def places(self, columns: Sequence[Column]) -> list[int]:
        """Where a model's columns are among the shared ones."""
        return [self._places[_identity(column)] for column in columns]

    def design(self, columns: Sequence[Column], sample: Sample) -> Design:
        """One model's design on its own view of the rows, which are read only if its columns are nearly collinear."""
        own = replace(some_of(self.swept, self.places(columns), columns), sample=sample)
        design = Design(factorise(own), self._effects)
        if design.swept is own:
            self._swept_alike.add(design)
        return design

    def serves(self, design: Design) -> bool:
        """Whether a design's swept columns are still these. One that needed a second sweep has its own."""
        return design in self._swept_alike


def in_batches(models: dict[K, Sequence[Column]]) -> Iterator[list[K]]:
    """The keys of some models, in runs that are worth sweeping together."""
    batch: list[K] = []
    held: set[Hashable] = set()
    widest = 0
    for key, columns in models.items():
        own = set(map(_identity, columns))
        if len(held | own) > max(_MOST_SHARED_COLUMNS, _MOST_WIDENING * max(widest, len(own))):
            yield batch
            batch, held, widest = [], set(), 0
        batch.append(key)
        held |= own
        widest = max(widest, len(own))
    yield batch


def _identity(column: Column) -> Hashable:
    """What is equal for columns of one sample that have equal values, whichever term or coding gave them."""
    lookups = tuple(
        (levels.key, contrast if isinstance(contrast, int) else contrast.tobytes())
        for levels, contrast in column.lookups
    )
    return type(column), column.name, column.numbers, lookups
