"""The weights on the effects of a treatment of 0 and 1, some of which may be negative.

The count, the sum and the least spread are those of de Chaisemartin and D'Haultfoeuille (2020).
"""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fwl.analysis.implied import ZERO_RESIDUAL, RowWeights, TermWeights
from fwl.analysis.names import Names, levels_named
from fwl.data.raw import kind_of
from fwl.errors import FwlError, IncompleteIds
from fwl.models.regress import Regression
from fwl.sample.partition import Levels, SamplePartition

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Names of times. One that is all of an id's name counts for more than one inside it, as in "candidate".
_NAMES_TIME = re.compile(r"^t$|year|yr$|quarter|qtr|month|week|day$|date|time|period|wave", re.IGNORECASE)


@dataclass(frozen=True)
class CellIds:
    """The ids of the cells."""

    units: Levels
    times: Levels


@dataclass(frozen=True)
class NegativeWeights:
    """How a coefficient weighs the effects in the treated cells, or in the treated rows if there is no panel."""

    of: str  # "cells" or "rows"
    treated: int
    positive: int
    count: int  # of those with a negative weight
    sum: float  # of the negative weights
    # The least standard deviation of the effects at which their mean among the treated could be zero.
    least_spread: float


@dataclass(frozen=True)
class TreatedCells:
    """Arrays have an entry for each cell with a treated row."""

    units: np.ndarray
    times: np.ndarray
    nominal: np.ndarray  # the weight of its treated rows
    residual: np.ndarray  # their weighted sum of rx


class TreatedWeights(TermWeights):
    """The weights of a term, and what they show if it is a treatment of 0 and 1."""

    def __init__(self, regression: Regression, term: str, unit: Names | None = None, time: str | None = None) -> None:
        super().__init__(regression, term)
        self._named = _named_panel(regression, unit, time)
        if self._named is not None and not self.binary:
            raise FwlError(f"unit= and time= make the cells of a treatment of 0 and 1, and '{self.term}' is not one.")

    @cached_property
    def panel(self) -> CellIds | None:
        """The ids of the cells; None if the term is not binary, or nothing suggests any."""
        return (self._named or _suggested_panel(self.regression)) if self.binary else None

    @cached_property
    def cells(self) -> TreatedCells | None:
        """The treated cells of `panel`."""
        return None if self.panel is None else _treated_cells(self, self.panel)

    @cached_property
    def negative(self) -> NegativeWeights | None:
        """The `count` and `sum` of the negative weights on treated cells or rows; None unless the term is binary."""
        return _negative_weights(self, self.cells) if self.binary else None


def _named_panel(regression: Regression, unit: Names | None, time: str | None) -> CellIds | None:
    if unit is None and time is None:
        return None
    if unit is None or time is None:
        raise FwlError("unit= and time= go together: they make the cells whose weights are counted.")
    sample = regression.design.sample
    panel = CellIds(levels_named(sample, unit, "unit"), levels_named(sample, time, "time"))
    if panel.units is panel.times:
        raise FwlError(f"unit= and time= are both '{panel.units.name}'. Name two different columns.")
    return panel


def _suggested_panel(regression: Regression) -> CellIds | None:
    """The fit's own unit and time; else an absorbed id that looks like a time, and the largest other effect."""
    sample, index = regression.design.sample, regression.design.sample.rules.beforehand.index
    if index is not None and index.unit:
        with suppress(IncompleteIds):
            return CellIds(*sample.levels([index.unit, (index.time,)]))
    effects = sample.levels(list(dict.fromkeys(effect.key for effect in regression.design.effects)))
    ids = [pair for levels in effects for pair in zip(levels.key, levels.labels, strict=True)]
    clocks = [one for one, labels in ids if kind_of(labels) == "time" or _NAMES_TIME.fullmatch(one.name)]
    clocks = clocks or [one for one, _ in ids if _NAMES_TIME.search(one.name)]
    if clocks:
        times = max(sample.levels([(clock,) for clock in clocks]), key=lambda levels: levels.size)
        others = [levels for levels in effects if times.key[0] not in levels.key]
        return CellIds(max(others, key=lambda levels: levels.size), times) if others else None
    return CellIds(*effects) if len(effects) == 2 else None


def _treated_cells(weights: TermWeights, panel: CellIds) -> TreatedCells:
    """Sum the treated rows by unit and time."""
    from scipy import sparse

    units, times = panel.units, panel.times

    def summed(partition: SamplePartition, rows: RowWeights) -> csr_array:
        treated = np.flatnonzero(rows.treatment)
        # One complex number holds both sums. Its real part is positive, so no cell is dropped as a zero.
        both = np.ones(len(treated), complex)
        both.imag = rows.rx.take(treated)
        if rows.prior is not None:
            both *= rows.prior.take(treated)
        places = [partition.codes(levels).take(treated).view(np.int32) for levels in (units, times)]
        return sparse.csr_array((both, places), (units.size, times.size))

    first, *later = weights.map(summed, [*units.key, *times.key])
    cells = sum(later, first).tocoo()
    return TreatedCells(cells.row, cells.col, nominal=cells.data.real, residual=cells.data.imag)


def _negative_weights(weights: TermWeights, cells: TreatedCells | None) -> NegativeWeights:
    """Count by cell, or by row if there are no cells."""

    def of_rows(_: SamplePartition, rows: RowWeights) -> np.ndarray:
        treated = np.flatnonzero(rows.treatment)
        return _totals(rows.nominal.take(treated), rows.weighted(rows.rx).take(treated))

    totals = np.sum(weights.map(of_rows), axis=0) if cells is None else _totals(cells.nominal, cells.residual)
    treated, positive, negative, negative_sum, nominal, squares = totals
    # Each effect's weight, over its share of the treated, has a mean of one.
    variance = (squares * nominal / weights.squares**2 - 1) * treated / max(treated - 1, 1)
    return NegativeWeights(
        of="rows" if cells is None else "cells",
        treated=int(treated),
        positive=int(positive),
        count=int(negative),
        sum=float(negative_sum / weights.squares),
        least_spread=abs(weights.estimate) / math.sqrt(variance) if variance > ZERO_RESIDUAL else math.inf,
    )


def _totals(nominal: np.ndarray, residual: np.ndarray) -> np.ndarray:
    means = residual / nominal
    positive, negative = means > ZERO_RESIDUAL, means < -ZERO_RESIDUAL
    counts = [len(means), np.count_nonzero(positive), np.count_nonzero(negative)]
    return np.array([*counts, residual[negative].sum(), nominal.sum(), (means * residual).sum()])
