"""Separation by two effects jointly, which is a question about a directed graph of their levels.

Write a combination as a[g] - b[h]. A zero needs a[g] <= b[h], a one the reverse, and a positive count both: these are
the arcs. Along a cycle all must be equalities, so the rows that can move are those that join two strongly connected
components.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.formula.variable import Variable
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class StrongComponents:
    """The component of each level of two effects."""

    levels: Sequence[Levels]
    labels: Sequence[np.ndarray]

    def crossing(self, partition: SamplePartition) -> np.ndarray:
        """Which of a partition's sample rows join two components."""
        first, second = (own.take(partition.codes(one)) for one, own in zip(self.levels, self.labels, strict=True))
        return first != second


def strong_components(
    sample: Sample, first: Levels, second: Levels, outcome: Variable, *, binary: bool
) -> StrongComponents:
    """The components of two effects' graph. Of streamed data it holds each partition's distinct arcs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    streamed = sample.streamed

    def arcs(partition: SamplePartition) -> tuple[np.ndarray, ...]:
        if not partition.size:
            return np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0, bool)
        parts = partition.codes(first), partition.codes(second), partition.number(outcome) > 0
        if not streamed:
            return parts
        _, distinct = np.unique(2 * (parts[0] * np.int64(second.size) + parts[1]) + parts[2], return_index=True)
        return tuple(part[distinct] for part in parts)

    by_partition = sample.map(arcs, [outcome, *first.key, *second.key])
    codes, others, positive = (np.concatenate(parts) for parts in zip(*by_partition, strict=True))
    count = first.size + second.size
    if binary:
        nodes = np.arange(count, dtype=np.int32)
    else:
        nodes = _joined(codes[positive], others[positive], first.size, second.size)
    tails, heads = nodes.take(codes), nodes[first.size :].take(others)
    apart = np.flatnonzero(tails != heads)
    tails, heads, backwards = tails[apart], heads[apart], positive[apart]
    ends = np.where(backwards, heads, tails), np.where(backwards, tails, heads)
    _, labels = connected_components(coo_array((np.ones(len(apart), bool), ends), (count, count)), connection="strong")
    return StrongComponents((first, second), np.split(labels[nodes], [first.size]))


def _joined(codes: np.ndarray, others: np.ndarray, size: int, other_size: int) -> np.ndarray:
    """A node for each level of two effects, which all the levels share that some rows link."""
    from fwl.projection.rank import Forest  # imports numba

    forest = Forest(codes, others, (size, other_size), all_anchors=True)
    anchors, roots = forest.anchors, forest.roots()
    nodes = np.concatenate([other_size + np.arange(size), roots]).astype(np.int32)
    linked = np.flatnonzero(anchors >= 0)
    nodes[linked] = roots[others[anchors[linked]]]
    return nodes
