"""Which rows each learner is trained on, and which it predicts.

Rows fall into *parts*. A *fold* is some parts to predict, and the parts that share no cluster with them to train on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fwl.columns.column import Column
from fwl.errors import FwlError, NotEstimable, TooLarge, warn
from fwl.formula.spec import Key
from fwl.inference.covariance.estimator import Estimator
from fwl.models.double_ml.order import level_codes, level_ranks, row_ranks
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample

MOST_FOLDS = 250
# A penalty is tuned by leaving out each of some groups of the training parts.
_FEWEST_GROUPS, _MOST_GROUPS = 3, 5


@dataclass(frozen=True)
class Fold:
    """The parts to predict, and those to train on, in the groups that tuning leaves out in turn."""

    test: tuple[int, ...]
    groups: tuple[tuple[int, ...], ...]

    @property
    def train(self) -> tuple[int, ...]:
        """All the parts to train on."""
        return tuple(sorted(part for group in self.groups for part in group))


@dataclass(frozen=True, eq=False)
class Split:
    """One division of the sample."""

    parts: np.ndarray  # each sample row's
    part_count: int
    folds: list[Fold]
    number: int  # among the repeats

    def fold_of_part(self) -> np.ndarray:
        """The position of the fold that predicts each part."""
        positions = np.zeros(self.part_count, np.uint8)
        for position, fold in enumerate(self.folds):
            positions[list(fold.test)] = position
        return positions


class Splitter:
    """Divides a sample into `folds`, a count or a key for each repeat. `columns` tell apart rows of one outcome."""

    def __init__(
        self,
        sample: Sample,
        estimator: Estimator,
        folds: int | Sequence[Key],
        *,
        seed: int,
        outcome: Column,
        columns: Sequence[Column],
    ) -> None:
        self._sample, self._folds, self._seed, self._outcome, self._columns = sample, folds, seed, outcome, columns
        self._clusters = sample.levels(estimator.without_leverage.clusters_within or estimator.keys)
        # The ids whose levels no fold divides.
        self.whole: list[Levels] = self._clusters or _small_groups(sample, folds if isinstance(folds, int) else 2)
        if sample.rules.frequency and isinstance(folds, int) and not self.whole:
            raise FwlError(
                "A row with a frequency weight stands for observations that belong in different folds. Repeat the "
                "rows, or say which belong together with cluster= or with a column for folds=."
            )

    def split(self, repeat: int) -> Split:
        """The division in one repeat."""
        if isinstance(self._folds, int):
            return self._drawn(self._folds, repeat)
        return self._given(self._folds[repeat], repeat)

    def training_order(self, split: Split) -> np.ndarray:
        """The order in which a learner sees rows: shuffled with clusters together, or under given folds the data's."""
        if not isinstance(self._folds, int):
            return np.arange(self._sample.size)
        rows = self._shuffled(None, split.number)
        return np.lexsort([rows, self._shuffled(0, split.number)]) if self.whole else np.argsort(rows)

    @cached_property
    def _row_ranks(self) -> np.ndarray:
        return row_ranks(self._sample, self._outcome, self._columns)

    @cached_property
    def _level_ranks(self) -> list[np.ndarray]:
        return [level_ranks(levels)[level_codes(self._sample, levels)] for levels in self.whole]

    def _shuffled(self, way: int | None, repeat: int) -> np.ndarray:
        """For each row, the place in a random order of its level in one of `whole`; for None, of the row itself."""
        if way is None:
            return np.random.default_rng([self._seed, repeat]).permutation(self._sample.size)[self._row_ranks]
        random = np.random.default_rng([self._seed, repeat, way + 1])
        return random.permutation(self.whole[way].size)[self._level_ranks[way]]

    def _drawn(self, count: int, repeat: int) -> Split:
        _check_count(count, len(self.whole))
        sizes = {f"clusters in '{levels.name}'": levels.size for levels in self.whole} or {"rows": self._sample.size}
        for what, size in sizes.items():
            if size < count:
                raise NotEstimable(f"There are {size:,} {what}, too few for {count} folds. Ask for fewer with folds=.")
        pieces = count * _pieces_in_fold(count)
        parts = self._shuffled(0 if self.whole else None, repeat) % pieces
        for way in range(1, len(self.whole)):
            parts = parts * count + self._shuffled(way, repeat) % count
        return _split_of(parts, (pieces, *[count] * (len(self.whole) - 1)), count, repeat)

    def _given(self, key: Key, repeat: int) -> Split:
        (levels,) = self._sample.levels([key])
        count = levels.size
        if count < 2:
            raise NotEstimable(f"folds='{levels.name}' has one value in the rows used, and cross-fitting needs two.")
        _check_count(count, 1)
        parts = level_ranks(levels)[level_codes(self._sample, levels)]
        for whole, ranks in zip(self.whole, self._level_ranks, strict=True):
            fold_of_level = np.empty(whole.size, parts.dtype)
            fold_of_level[ranks] = parts
            if (fold_of_level[ranks] != parts).any():
                self._object_to_dividing(levels.name, whole.name)
        pieces = _pieces_in_fold(count)
        if pieces > 1:
            parts = parts + count * (self._shuffled(0 if self.whole else None, repeat) % pieces)
        return _split_of(parts, (count * pieces,), count, repeat)

    def _object_to_dividing(self, folds: str, whole: str) -> None:
        cause = f"folds='{folds}' puts rows of one '{whole}' in different folds"
        advice = "Give a number of folds, which keeps them together."
        if self._clusters:
            raise FwlError(f"{cause}, so a learner would see the cluster that it predicts. {advice}")
        warn(f"{cause}, and the absorbed effects tie such rows to each other. {advice}")


def _small_groups(sample: Sample, folds: int) -> list[Levels]:
    """The levels of the widest effect, if they outnumber the rows in each. Sweeping ties so few rows to each other."""
    effects = sample.levels([effect.key for effect in sample.rules.effects])
    widest = sorted(effects, key=lambda levels: (levels.size, levels.name))[-1:]
    return [levels for levels in widest if levels.size**2 > sample.nobs and levels.size >= folds]


def _pieces_in_fold(count: int) -> int:
    """How many parts each of `count` folds needs, so that the others hold enough groups for tuning."""
    return math.ceil(_FEWEST_GROUPS / (count - 1))


def _check_count(count: int, ways: int) -> None:
    total = count ** max(ways, 1)
    if total > MOST_FOLDS:
        crossed = f" ({count} in each of {ways} ways of clustering)" if ways > 1 else ""
        raise TooLarge(f"That is {total:,} folds{crossed}, and the limit is {MOST_FOLDS}. Ask for fewer with folds=.")


def _split_of(parts: np.ndarray, shape: tuple[int, ...], count: int, repeat: int) -> Split:
    """The folds of parts that are laid out in `shape`. A part's place on an axis, modulo `count`, is its fold there."""
    in_use = np.flatnonzero(np.bincount(parts))
    places = np.column_stack(np.unravel_index(in_use, shape))
    cells = places % count
    folds = []
    for cell in np.unique(cells, axis=0):
        apart = (cells != cell).all(axis=1)
        if not apart.any():
            raise NotEstimable("Every row shares a cluster with one fold, which leaves none to train on. Use one way.")
        group_of = np.unique(places[apart, 0], return_inverse=True)[1] % _MOST_GROUPS
        groups = tuple(tuple(in_use[apart][group_of == group].tolist()) for group in range(group_of.max() + 1))
        folds.append(Fold(tuple(in_use[(cells == cell).all(axis=1)].tolist()), groups))
    return Split(parts.astype(np.uint16), math.prod(shape), folds, repeat)
