"""What a factor model gives by input row, and the variances that follow from its specific returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fwl.checks import column_name, described
from fwl.data.ids import Ids, label_order, unite
from fwl.data.raw import Raw, take
from fwl.errors import FwlError, unknown
from fwl.formula.variable import column
from fwl.models.factors.fit import FactorModelRecord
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
        meant = [name for name in names if factor in name.split("::")]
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

    labels: Raw
    variances: np.ndarray


def specific_variances(record: FactorModelRecord, by: str) -> SpecificVariances:
    """The sample variance of the specific returns in each level of a column; NaN where there are under two."""
    rule, variable = specific_rule(record), column(column_name(by, "by"))

    def of_partition(partition: SamplePartition) -> _IdSpreads:
        values, ids = _spread(rule, partition), partition.values.ids(variable)
        known = ~np.isnan(values) & (ids.codes >= 0)
        return _IdSpreads.of(values[known], Ids(ids.codes[known], ids.labels).compact())

    def add_up(partitions: Iterator[SamplePartition]) -> list[_IdSpreads]:
        total: list[_IdSpreads] = []
        for partition in partitions:
            if partition.size:
                total = _merged(total, [of_partition(partition)])
        return total

    (total,) = record.sample.fold(add_up, _merged, [*rule.design.variables, variable])
    variances = total.squares / np.where(total.counts > 1, total.counts - 1, np.nan)
    order = label_order(total.labels)
    return SpecificVariances(take(total.labels[0], order), variances[order])


class _IdSpreads(NamedTuple):
    """By level of an id: the count of some values, their mean, and their sum of squares about it."""

    labels: tuple[Raw, ...]
    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, ids: Ids, counts: Any = 1.0, squares: Any = 0.0) -> _IdSpreads:
        """Pool by id some single values, or the means of several that have these counts and squares."""

        def totals(values: Any) -> np.ndarray:
            return np.bincount(ids.codes, np.broadcast_to(values, len(means)), ids.size)

        pooled_counts = totals(counts)
        pooled_means = totals(counts * means) / pooled_counts
        between = counts * (means - pooled_means[ids.codes]) ** 2
        return cls(ids.labels, pooled_counts, pooled_means, totals(squares + between))


def _merged(earlier: list[_IdSpreads], later: list[_IdSpreads]) -> list[_IdSpreads]:
    """The spreads of two runs of partitions together. Each list holds one, or none if the run has no sample rows."""
    if not (earlier and later):
        return earlier or later
    (first,), (second,) = earlier, later
    labels, places = unite([first.labels, second.labels])
    counts, means, squares = (np.concatenate(pair) for pair in zip(first[1:], second[1:], strict=True))
    return [_IdSpreads.of(means, Ids(np.concatenate(places), labels), counts, squares)]
