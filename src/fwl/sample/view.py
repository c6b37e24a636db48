"""One model's view of a sample that several share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fwl.data.needs import Role
from fwl.formula.spec import Key
from fwl.sample.memo import Memo
from fwl.sample.partition import Levels, Selection
from fwl.sample.passes import MemoryPasses
from fwl.sample.sample import Sample
from fwl.sample.scan import PartitionScan, SampleRules


class SampleView(Sample):
    """A sample's rows under narrower rules. It shares all that is derived from them, but pickles only what it used."""

    def __init__(self, shared: Sample, rules: SampleRules, scans: Sequence[PartitionScan]) -> None:
        vars(self).update(vars(shared._on_same_rows(rules, scans)))
        self._memo = Memo(shared=shared._memo)
        self._later_ids: set[str] = set()  # such as the clusters of another covariance

    def levels(self, keys: Sequence[Key], role: Role = Role.ID) -> list[Levels]:
        found = super().levels(keys, role)
        self._later_ids.update(name for key in keys for variable in key for name in variable.columns)
        return found

    def keeping(self, selections: Sequence[Selection], *, reason: str) -> Sample:
        smaller = super().keeping(selections, reason=reason)
        return SampleView(smaller, smaller.rules, smaller.scans)

    def __copy__(self) -> SampleView:
        other = object.__new__(SampleView)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        watched = (name for scan in self.scans for reading in scan.fingerprints for name in reading.variable.columns)
        used = {*self.rules.needs, *self._later_ids, *watched}
        state = vars(self) | {"_levels": self._levels.only(used)}
        if isinstance(self._passes, MemoryPasses):
            source = self._passes.source.only(used)
            state |= {"source": source, "_passes": replace(self._passes, source=source, opened=None)}
        return state
