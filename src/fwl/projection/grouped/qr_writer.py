"""The residuals that follow from the regressions in the groups of a subset."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.carrying import own_levels, with_lookups
from fwl.kernels import givens
from fwl.projection.grouped.group_fits import row_major
from fwl.projection.grouped.subsets import Subset
from fwl.projection.reader import Reader
from fwl.sample.partition import Levels, SamplePartition
from fwl.threads import map_threads, split, useful_threads


class SubsetWriter:
    """The coefficients of some signals in a subset's rows: a `ResidualWriter`.

    Args:
        subset: The rows.
        signals: The signals' numbers.
        reader: Sweeps the subset's columns, of which the signals are the last. None if every row is a singleton.
        slopes: By the panel's group, control and signal.
    """

    def __init__(self, subset: Subset, signals: np.ndarray, reader: Reader | None, slopes: np.ndarray) -> None:
        self._rows, self._signals, self.slopes = subset.rows, signals, slopes
        self._singletons = [scan.singletons for scan in subset.sample.scans]
        self.reader = None if reader is None else _without_renumbering(reader)
        self.recodings = [] if reader is None else _recodings(subset, reader)

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put the residuals in `out`, which has a row for each signal and a column for each of the partition's rows."""
        fitted = partition.spread(self._rows.mask(partition), False)
        # A subset of one partition has only that partition's scan.
        singletons = self._singletons[partition.position if len(self._singletons) > 1 else 0]
        if singletons is not None:
            out[np.ix_(self._signals, singletons[fitted[singletons]])] = 0.0
            fitted[singletons] = False
        if self.reader is not None and fitted.any():
            self._write_fitted(self.reader, partition, fitted, out, threads)

    def _recoded(self, partition: SamplePartition, chosen: np.ndarray) -> SamplePartition:
        """The sample rows in a mask over all the partition's rows, with the subset's codes and no weights."""
        among_sample = chosen if partition.rows is None else chosen[partition.rows]
        subset = SamplePartition(partition.values, partition.position, chosen, None)
        for recoding in self.recodings:
            subset.set_codes(recoding.levels, recoding.codes.take(partition.codes(recoding.levels)[among_sample]))
        return subset

    def _write_fitted(
        self, reader: Reader, partition: SamplePartition, fitted: np.ndarray, out: np.ndarray, threads: int
    ) -> None:
        """Write the residuals of the rows in a mask over all the partition's rows."""
        subset, rows = self._recoded(partition, fitted), np.flatnonzero(fitted)
        groups = self._rows.grouped.groups(partition)[fitted if partition.rows is None else fitted[partition.rows]]
        if reader.layout is not None:
            reader.layout.dummies(subset)  # made once, before the threads take its addresses

        def fill(run: tuple[int, int]) -> None:
            for block in reader.blocks(subset.block_ranges(reader.block_rows, *run), weighted=False):
                here, (size, width) = slice(block.range.start, block.range.stop), block.values.shape
                residuals = np.empty((len(self._signals), size))
                givens.subtract_fitted(row_major(block), width, groups[here], self.slopes, residuals)
                out[np.ix_(self._signals, rows[here])] = residuals

        runs = useful_threads(threads, subset.size * len(reader.columns))
        map_threads(fill, split(subset.size, runs), runs)


@dataclass(frozen=True)
class _Recoding:
    """The panel's levels of a key, and the code of each in a subset: -1 for one that it lacks."""

    levels: Levels
    codes: np.ndarray


def _recodings(subset: Subset, reader: Reader) -> list[_Recoding]:
    """One for each effect and each category that a reader uses."""
    effects = subset.rows.grouped.rules.effects
    categories = [levels for column in reader.columns for levels, _ in column.lookups]
    recodings = []
    for key in dict.fromkeys([*(effect.key for effect in effects), *(levels.key for levels in categories)]):
        levels = subset.rows.grouped.levels[key]
        own, panel_codes = own_levels(subset.sample, levels)
        codes = np.full(levels.size, -1, np.int32)
        codes[panel_codes] = np.arange(own.size)
        recodings.append(_Recoding(levels, codes))
    return recodings


def _without_renumbering(reader: Reader) -> Reader:
    """A reader whose levels lack each partition's codes, which would be held once for every pattern of gaps."""

    def bare(levels: Levels) -> Levels:
        return replace(levels, renumbering=None)

    columns = tuple(
        with_lookups(column, lambda levels, contrast: (bare(levels), contrast)) for column in reader.columns
    )
    layout = reader.layout and replace(reader.layout, levels=tuple(map(bare, reader.layout.levels)))
    return replace(reader, columns=columns, layout=layout)
