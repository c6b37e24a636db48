"""A partition that is read again for a later pass, back to its chunk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.data.ids import cross
from fwl.data.needs import NeededColumns
from fwl.data.table import Table
from fwl.errors import DataChanged, IncompleteIds
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.sample.partition import Levels, SamplePartition, tally
from fwl.sample.scan import PartitionScan, SampleRules, verify


def changed(how: str) -> DataChanged:
    """The refusal of data that differs between passes."""
    return DataChanged(f"The data has changed since it was first read: {how}. Fit again.")


class StreamedPartition(SamplePartition):
    """A chunk that is read again for each pass, so that its ids go to levels in a single look-up."""

    compiled = False  # whether the fit runs kernels anyway
    held: Mapping[Key, Sequence[np.ndarray]]

    def codes(self, levels: Levels) -> np.ndarray:
        if levels.key in self.held:
            return self.held[levels.key][self.position]
        return self.remember(("codes", levels.key), lambda: self._codes(levels), any_weights=True)

    def _codes(self, levels: Levels) -> np.ndarray:
        assert levels.renumbering is not None
        if not self.size:
            return np.empty(0, np.uint32)
        for variable in levels.key:
            require_complete(self, variable)
        ids = cross([self.values.ids(variable).at(self.rows) for variable in levels.key])
        known = levels.renumbering[self.position].view(np.uint32)
        if len(known) == ids.size:
            return known.take(ids.codes)
        codes, table = ids.codes.view(np.uint32), np.zeros(ids.size, np.uint32)
        used = np.flatnonzero(tally(codes, ids.size).sizes if self.compiled else np.bincount(codes))
        if len(used) != len(known):
            raise changed(f"'{levels.name}' has other values")
        table[used] = known
        return table.take(codes)


@dataclass(frozen=True)
class PartitionOpener:
    """Turns a partition that was read again into its chunk. It is small enough to send to a worker."""

    rules: SampleRules
    parts: Sequence[PartitionScan]
    needs: NeededColumns
    guarded: bool
    advice: str
    held: Mapping[Key, Sequence[np.ndarray]]  # each partition's codes; empty unless passes run in this process

    def __call__(self, position: int, table: Table) -> SamplePartition:
        if position >= len(self.parts):
            raise changed("it has more rows")
        values, part = self.rules.values(table), self.parts[position]
        try:
            verify(values, part, () if self.guarded else self.needs, 1, streamed=True)
        except DataChanged as error:
            raise DataChanged(f"{error} {self.advice}".strip()) from None
        partition = StreamedPartition(values, position, part.mask(), self.rules.weight)
        partition.compiled, partition.held = bool(self.rules.effects), self.held
        return partition


def require_complete(partition: SamplePartition, variable: Variable) -> None:
    """Refuse an id that is missing in a row of the sample."""
    ids = partition.values.ids(variable)
    if not ids.complete and (ids.at(partition.rows).codes < 0).any():
        raise IncompleteIds(
            f"'{variable.name}' is missing in some rows that the fit uses, so the fit itself would change. "
            "Pass it to regress, which drops those rows at every stage."
        )
