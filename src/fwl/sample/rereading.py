"""Opening a streamed partition again, for a pass after the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fwl.data.changes import changed
from fwl.data.ids import cross
from fwl.data.needs import NeededColumns
from fwl.data.table import Table
from fwl.errors import IncompleteIds
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.sample.fingerprints import Fingerprints, Reading, verify
from fwl.sample.gaps import ids_of
from fwl.sample.partition import Levels, SamplePartition, tally
from fwl.sample.scan import PartitionScan, SampleRules
from fwl.sample.values import Values


@dataclass(frozen=True)
class PartitionOpener:
    """Verifies a partition that was read again, and finds its sample rows. It is small enough to send to a worker."""

    rules: SampleRules
    scans: Sequence[PartitionScan]
    needs: NeededColumns
    guarded: bool  # whether the source has a stamp, which makes fingerprints needless
    advice: str  # for the refusal of changed data
    held: Mapping[Key, Sequence[np.ndarray]]  # each partition's codes; empty unless passes run in this process

    def __call__(self, position: int, table: Table) -> SamplePartition:
        if position >= len(self.scans):
            raise changed("The data", how="it has more rows")
        values = self.rules.values(table, position)
        scan = self.scans[position]
        verify(values, self._fingerprints_to_check(scan), rows=scan.rows, threads=1, advice=self.advice)
        return StreamedPartition(values, position, self)

    def _fingerprints_to_check(self, scan: PartitionScan) -> Fingerprints:
        if self.guarded:
            return {}
        return {
            Reading(variable, as_ids): fingerprint
            for (variable, as_ids), fingerprint in scan.fingerprints.items()
            if variable.columns[0] in self.needs
        }


class StreamedPartition(SamplePartition):
    """A partition whose levels are known from an earlier pass, so that its ids go to codes in a single look-up."""

    def __init__(self, values: Values, position: int, opener: PartitionOpener) -> None:
        super().__init__(values, position, opener.scans[position].mask(), opener.rules.weight)
        self._held = opener.held
        # A kernel counts faster than numpy, but is worth loading only if the fit runs kernels anyway.
        self._uses_kernels = bool(opener.rules.effects)

    def _find_codes(self, levels: Levels) -> np.ndarray:
        if levels.key in self._held:
            return self._held[levels.key][self.position]
        assert levels.renumbering is not None
        if not self.size:
            return np.empty(0, np.uint32)
        for variable in levels.key:
            require_complete(self, variable)
        ids = cross([ids_of(self.values, variable).at(self.rows) for variable in levels.key])
        # The code of each id that is in use, in the ids' own order.
        known = levels.renumbering[self.position].view(np.uint32)
        if len(known) == ids.size:
            return known.take(ids.codes)
        own_codes = ids.codes.view(np.uint32)
        sizes = tally(own_codes, ids.size).sizes if self._uses_kernels else np.bincount(own_codes)
        in_use = np.flatnonzero(sizes)
        if len(in_use) != len(known):
            raise changed("The data", how=f"'{levels.name}' has other values")
        renumbering = np.zeros(ids.size, np.uint32)
        renumbering[in_use] = known
        return renumbering.take(own_codes)


def require_complete(partition: SamplePartition, variable: Variable) -> None:
    """Refuse an id that is missing in a row of the sample."""
    ids = ids_of(partition.values, variable)
    if not ids.complete and (ids.at(partition.rows).codes < 0).any():
        raise IncompleteIds(
            f"'{variable.name}' is missing in some rows that the fit uses, so the fit itself would change. "
            "Pass it to regress, which drops those rows at every stage."
        )
