"""The learnt forms of `rank`, `normal_scores` and `winsorize` in a formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.sample.cross_section import CrossSectional, PartitionGroups
from fwl.sample.evaluation import ByPartition, Result, Transform
from fwl.sample.groups import GroupCodes
from fwl.sample.ranking import Distribution, GroupedRows
from fwl.sample.scan import PartitionScan


@dataclass(frozen=True, eq=False)
class AgainstKnown:
    """A transform that holds the values of every group, and so applies to any rows."""

    transform: CrossSectional
    known: Distribution

    def __call__(self, values: Result, groups: GroupCodes) -> Result:
        x = np.asarray(values, float)
        rows = GroupedRows(np.broadcast_to(groups, x.shape), len(self.known.starts) - 1)
        return _in_form_of(values, self.transform.against(self.known, x, rows))


@dataclass(frozen=True, eq=False)
class WithinPartitions(ByPartition):
    """A transform that holds the values of the groups that straddle partitions, and finds the others' in each."""

    transform: CrossSectional
    gathered: Distribution
    straddles: np.ndarray  # by group
    scans: Sequence[PartitionScan]  # which say the rows that it is learnt on

    def in_partition(self, position: int) -> Transform:
        def transformed(values: Result, groups: GroupCodes) -> Result:
            learnt_on = self.scans[position].mask()
            rows = PartitionGroups(np.asarray(groups), learnt_on=learnt_on, straddles=self.straddles, others=True)
            return _in_form_of(values, rows.transform(self.transform, np.asarray(values, float), self.gathered))

        return transformed


def _in_form_of(values: Result, result: np.ndarray) -> Result:
    """A Series for a Series, so that the code around the call may use its methods."""
    import pandas as pd

    return pd.Series(result, values.index, copy=False) if isinstance(values, pd.Series) else result
