"""The sums of some periods, with the widest effect swept out."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fwl.kernels.group_layout import LANES
from fwl.kernels.layout import whole_vectors, zeros
from fwl.linalg.arrays import reciprocal
from fwl.projection.cross_sections.design import CrossSections
from fwl.projection.cross_sections.sums import PeriodSums
from fwl.projection.sweep import refuse_overflow


@dataclass(frozen=True, kw_only=True)
class SweptPeriods:
    """Every array's first axis runs over some periods. A column is a regressor or, last, the outcome."""

    periods: np.ndarray  # their codes
    rows: np.ndarray
    level_weights: np.ndarray  # by level
    shares: np.ndarray  # by level: of the period's caps; NaN if they are all zero
    active: np.ndarray  # by regressor: False for a constant, and for the dummy of an empty level or of a base
    origins: np.ndarray  # by column; 0 for a dummy
    means: np.ndarray  # by level of the widest effect and column, about the origins; 0 for an inactive dummy
    squares: np.ndarray  # by column, about the origins
    spreads: np.ndarray  # by column: its length about its mean

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each period."""
        return self.level_weights[:, : self.means.shape[1]].sum(axis=1)

    @cached_property
    def sizes(self) -> np.ndarray:
        """By column: about its length about zero, and never less than that about its origin."""
        return np.hypot(np.sqrt(self.squares), self.origins * np.sqrt(self.weights)[:, None])

    def where(self, chosen: np.ndarray) -> SweptPeriods:
        """Those of the periods for which a mask is true."""
        if chosen.all():
            return self
        return SweptPeriods(**{field.name: getattr(self, field.name)[chosen] for field in fields(self)})


def room_for(design: CrossSections, periods: int) -> tuple[np.ndarray, np.ndarray]:
    """The `means` and `products` of so many periods. One large array is far quicker to come by than many small ones."""
    count = design.regressors + 1
    return np.empty((periods, design.widest, count)), zeros(periods, count, whole_vectors(count, LANES))


@np.errstate(all="ignore")  # overflow is refused, and caps that are all zero give NaN
def sweep_periods(
    design: CrossSections, sums: PeriodSums, periods: np.ndarray, *, means: np.ndarray, products: np.ndarray
) -> SweptPeriods:
    """Some periods. `products` gets their columns' cross products within levels of the widest effect."""
    widest, dummies, count, lane = design.widest, design.dummies, design.regressors + 1, sums.weight_lane
    gram, level_sums, pairs = sums.gram(periods), sums.tables.levels[periods], sums.tables.pairs[periods]
    level_weights = level_sums[:, :, lane].copy()
    in_use = _dummies_in_use(design, level_weights)

    products[:, dummies:, dummies:count] = gram[:, :lane, :lane]
    by_level = level_sums[:, :widest, :lane]
    if dummies:
        _put_dummy_products(products, level_sums[:, widest:, : lane + 1], pairs[:, widest:], in_use)
        by_level = np.concatenate([pairs[:, :widest] * in_use[:, None], by_level], axis=2)
    squares = products.diagonal(axis1=1, axis2=2).copy()
    refuse_overflow(design.columns, squares[:, dummies:].max(axis=0))
    np.multiply(by_level, reciprocal(level_weights[:, :widest, None]), out=means)
    products[:, :, :count] -= by_level.mT @ means

    totals, weights = by_level.sum(axis=1), gram[:, lane, lane, None]
    caps = level_weights if design.cap is None else sums.tables.caps[periods]
    origins = np.zeros((len(periods), count))
    origins[:, dummies:] = sums.tables.origins[periods, :lane]
    return SweptPeriods(
        periods=periods,
        rows=sums.tables.rows[periods],
        level_weights=level_weights,
        shares=caps / caps[:, :widest].sum(axis=1, keepdims=True),
        active=np.concatenate([in_use, squares[:, dummies:-1] > 0], axis=1),
        origins=origins,
        means=means,
        squares=squares,
        spreads=np.sqrt(np.maximum(squares - totals * (totals / weights), 0.0)),
    )


def _dummies_in_use(design: CrossSections, level_weights: np.ndarray) -> np.ndarray:
    """All but those of empty levels and of a base, each effect's heaviest level, which has no bearing on any result."""
    in_use = level_weights > 0
    for levels in design.level_ranges[1:]:
        in_use[np.arange(len(in_use)), levels.start + level_weights[:, levels].argmax(axis=1)] = False
    return in_use[:, design.widest :]


def _put_dummy_products(products: np.ndarray, level_sums: np.ndarray, pairs: np.ndarray, in_use: np.ndarray) -> None:
    """Fill in the rows and columns of the dummies that are in use, from the sums of their levels, weight last."""
    count, dummies, paired = products.shape[1], in_use.shape[1], pairs.shape[1]
    level_sums = level_sums * in_use[:, :, None]
    products[:, :dummies, dummies:count] = level_sums[:, :, :-1]
    products[:, dummies:, :dummies] = level_sums[:, :, :-1].mT
    pairs = pairs * in_use[:, :paired, None] * in_use[:, None]
    products[:, :paired, :dummies] = pairs
    products[:, :dummies, :paired] += pairs.mT
    products[:, range(dummies), range(dummies)] = level_sums[:, :, -1]
