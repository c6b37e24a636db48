"""What a factor model gives by input row, and the variances that follow from its specific returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fwl.checks import column_name, described
from fwl.data.ids import label_order
from fwl.errors import FwlError, unknown
from fwl.formula.variable import column
from fwl.models.factor_model import FactorModelRecord
from fwl.projection.cross_sections.factors import RowRule, portfolio_rule, residual_rule
from fwl.sample.partition import SamplePartition


def specific_rule(record: FactorModelRecord) -> RowRule:
    """The rule for each row's specific return."""
    wanted = np.zeros(record.design.sections.periods.size, bool)
    wanted[record.period_codes] = True
    return residual_rule(record.design.sections, record.fits, wanted)


def weight_rule(record: FactorModelRecord, factor: str) -> RowRule:
    """The rule for each row's weight in the return of the factor with some name."""
    names = record.means.periods.terms
    if not isinstance(factor, str):
        raise FwlError(f"portfolio takes the name of one factor, such as '{names[-1]}', not {described(factor)}.")
    if factor not in names:
        meant = [name for name in names if name.endswith(f"::{factor}")] or [
            name for name in names if name.startswith(f"{factor}::")
        ]
        if meant:
            raise FwlError(f"There is no factor '{factor}'. Name an effect with its level, as in '{meant[0]}'.")
        raise unknown("factor", factor, names)
    position = names.index(factor)
    wanted = np.zeros(record.design.sections.periods.size, bool)
    wanted[record.period_codes] = ~np.isnan(record.means.periods.slopes[:, position])
    return portfolio_rule(record.design.sections, record.fits, wanted, int(record.design.reported[position]))


def by_input_row(record: FactorModelRecord, rule: RowRule, name: str) -> Any:
    """A rule's values as the caller would hold a column, with NaN for the rows that were left out."""
    return record.sample.per_row(lambda partition, _: _spread(rule, partition), name, rule.design.variables)


def row_batches(record: FactorModelRecord, rules: Mapping[str, RowRule]) -> Iterator[dict[str, np.ndarray]]:
    """The values of some rules by name, a partition at a time."""
    return record.sample.batches(
        lambda partition, _: {name: _spread(rule, partition) for name, rule in rules.items()},
        record.design.sections.variables,
    )


def _spread(rule: RowRule, partition: SamplePartition) -> np.ndarray:
    return partition.spread(rule.values(partition))


class SpecificVariances(NamedTuple):
    """By level of some id, in the order of the labels."""

    labels: list[Any]
    variances: np.ndarray


def specific_variances(record: FactorModelRecord, by: str) -> SpecificVariances:
    """The sample variance of the specific returns in each level of a column; NaN where there are under two."""
    sample, rule, key = record.sample, specific_rule(record), (column(column_name(by, "by")),)
    (levels,) = sample.levels([key])

    def add_up(partitions: Iterator[SamplePartition]) -> _Spreads:
        total = _Spreads(*np.zeros((3, levels.size)))
        for partition in partitions:
            if partition.size:
                total = total.merge(_Spreads.of(rule.values(partition), partition.codes(levels), levels.size))
        return total

    total = sample.fold(add_up, _Spreads.merge, [*rule.design.variables, *key])
    variances = total.squares / np.where(total.counts > 1, total.counts - 1, np.nan)
    labels, order = levels.names(), label_order(levels.labels)
    return SpecificVariances([labels[code] for code in order], variances[order])


class _Spreads(NamedTuple):
    """By level: the count of some values, their mean, and their sum of squares about it."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, codes: np.ndarray, levels: int) -> _Spreads:
        known = ~np.isnan(values)
        values, codes = values[known], codes[known]
        counts = np.bincount(codes, minlength=levels)
        means = np.bincount(codes, values, levels) / np.maximum(counts, 1)
        return cls(counts, means, np.bincount(codes, (values - means[codes]) ** 2, levels))

    def merge(self, later: _Spreads) -> _Spreads:
        counts, step = self.counts + later.counts, later.means - self.means
        later_share = later.counts / np.maximum(counts, 1)
        squares = self.squares + later.squares + step**2 * self.counts * later_share
        return _Spreads(counts, self.means + step * later_share, squares)
