"""The residuals of rows outside the universe by the factors, with NaN wherever the universe does not identify one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fwl.projection.free_effects import BROKEN_OVER_NOISE, FreeEffects
from fwl.projection.grouped.group_fits import GroupFits
from fwl.projection.grouped.qr_writer import SubsetWriter
from fwl.projection.grouped.subsets import Subset
from fwl.projection.reader import Reader
from fwl.sample.partition import SamplePartition


class _Relations(NamedTuple):
    """The combinations of the swept controls that vanish in each of the panel's groups, padded with zeros."""

    combinations: np.ndarray  # by relation, group and control
    slack: np.ndarray  # by relation and group: how far from zero a row may be


class OutsideWriter(SubsetWriter):
    """A `SubsetWriter` for other rows than the subset's, which must have been fitted with its singletons."""

    def __init__(self, subset: Subset, signals: np.ndarray, fits: GroupFits, slopes: np.ndarray) -> None:
        super().__init__(subset, signals, fits.swept.reader, slopes)
        self.free_effects = FreeEffects(fits.swept.effects)
        self.relations = _relations_of(fits, len(subset.counts))

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put in `out` the residuals of the partition's sample rows in the subset's groups, or else NaN."""
        assert self.reader is not None
        groups = self._rows.grouped.groups(partition)
        chosen = self._rows.groups[groups]
        block = np.ix_(self._signals, partition.positions(np.flatnonzero(chosen)))
        out[block] = np.nan
        for recoding in self.recodings:
            chosen &= recoding.codes.take(partition.codes(recoding.levels)) >= 0
        if chosen.any():
            rows = self._recoded(partition, partition.spread(chosen, False))
            unidentified = self.free_effects.unidentified(self.reader, rows)
            unidentified |= self._breaks_relations(self.reader, rows, groups[chosen])
            chosen[chosen] = ~unidentified
        if chosen.any():
            self._write_fitted(self.reader, partition, partition.spread(chosen, False), out, threads)
            written = out[block]
            out[block] = np.where(np.isfinite(written), written, np.nan)

    def _breaks_relations(self, reader: Reader, rows: SamplePartition, groups: np.ndarray) -> np.ndarray:
        """Which rows have controls that are not collinear as those of their group's fit are."""
        broken = np.zeros(rows.size, bool)
        if len(self.relations.slack):
            for block in reader.blocks(rows.block_ranges(reader.block_rows), weighted=False):
                here = slice(block.range.start, block.range.stop)
                for combinations, slack in zip(*self.relations, strict=True):
                    parts = block.values[:, : combinations.shape[1]] * combinations[groups[here]]
                    broken[here] |= np.abs(parts.sum(axis=1)) > slack[groups[here]]
        return broken


def _relations_of(fits: GroupFits, group_count: int) -> _Relations:
    """A relation for each control that a group leaves out."""
    kept, gathered = fits.regressions.kept, fits.gathered
    controls, most = kept.shape[1], int((~kept).sum(axis=1).max())
    relations = _Relations(np.zeros((most, group_count, controls)), np.zeros((most, group_count)))
    for g, spanned in fits.regressions.dependent().items():
        triangle, group = gathered.factors[g, :controls, :controls], gathered.groups[g]
        typical_noise = fits.noise[g, :controls] / np.sqrt(gathered.spreads.weights[g])
        for relation, (control, parts) in enumerate(spanned.items()):
            combination = relations.combinations[relation, group]
            combination[control] = 1.0
            if parts:
                lengths = np.linalg.norm(triangle[:, parts], axis=0)
                combination[parts] = -np.linalg.lstsq(triangle[:, parts] / lengths, triangle[:, control])[0] / lengths
            relations.slack[relation, group] = BROKEN_OVER_NOISE * typical_noise @ np.abs(combination)
    return relations
