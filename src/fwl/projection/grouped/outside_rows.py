"""The rows outside the universe, to which the fit on the universe is applied."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fwl.formula.variable import Variable
from fwl.projection.grouped.design import GroupedDesign
from fwl.sample.build import before_learning
from fwl.sample.gaps import codes_among
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules, in_universe, scan_partition
from fwl.sample.values import Values


class OutsidePartition(NamedTuple):
    """A partition's rows outside the universe."""

    size: int
    complete: np.ndarray  # the positions of those that have every control, effect and group
    known: SamplePartition  # those of them whose every level occurs in the universe, with its codes and no weights


@dataclass(frozen=True, eq=False)
class OutsideRows:
    """Finds them in any partition. It is small enough to send to a worker."""

    universe: Variable
    rules: SampleRules  # what such a row must have
    levels: tuple[Levels, ...]  # the universe's, of every key and category

    @classmethod
    def of(cls, sample: Sample, grouped: GroupedDesign) -> OutsideRows | None:
        """Those of a sample; None if it has no universe."""
        rules = sample.rules
        if rules.universe is None:
            return None
        return cls(rules.universe, replace(rules, weight=None, universe=None), levels_to_know(sample, grouped))

    @property
    def variables(self) -> list[Variable]:
        """What it reads."""
        return [self.universe, *self.rules.variables]

    def in_partition(self, partition: SamplePartition) -> OutsidePartition:
        """The rows beside a partition's sample rows."""
        return partition.remember(self, lambda: self._find(partition.values, partition.position))

    def _find(self, values: Values, position: int) -> OutsidePartition:
        outside = ~in_universe(values, self.universe) if values.table.size else np.zeros(0, bool)
        if outside.any() and (verdict := values.verdict()) is not None:
            outside &= verdict.true
        if not outside.any():
            return OutsidePartition(0, np.flatnonzero(outside), SamplePartition(values, position, outside, None))
        keep = outside & _usable(values, self.rules)
        # A value to which a learnt transform does not reach, as beyond a spline's range, is there but not identified.
        complete = outside & _usable(values, before_learning(self.rules)) if self.rules.states else keep.copy()
        codes = [codes_among(values, levels.key, levels.labels) for levels in self.levels]
        for found in codes:
            keep &= found >= 0
        known = SamplePartition(values, position, keep, None)
        for levels, found in zip(self.levels, codes, strict=True):
            known.set_codes(levels, found[keep])
        return OutsidePartition(int(np.count_nonzero(outside)), np.flatnonzero(complete), known)


def levels_to_know(sample: Sample, grouped: GroupedDesign) -> tuple[Levels, ...]:
    """The sample's levels of every key and category. A fit says nothing of a row that has any other."""
    # A category that has one level in the sample has no column, but its other levels are unknown all the same.
    categories = [(term.plain,) for term in sample.rules.terms if sample.shape(term) is None]
    levels = {one.key: one for one in sample.levels([*sample.rules.id_keys, *categories])} | grouped.levels
    return tuple(levels.values())


def _usable(values: Values, rules: SampleRules) -> np.ndarray | bool:
    mask = scan_partition(values, rules, threads=1, streamed=False).mask()
    return True if mask is None else mask
