"""From residuals to what the user asked for: a share of the projection, and a standard deviation of one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.kernels.group_solve import Moments
from fwl.kernels.layout import address
from fwl.kernels.picking import rescale
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.partition import SamplePartition
from fwl.threads import map_threads


@dataclass(frozen=True, kw_only=True)
class Rescaling:
    """What is done to the residuals."""

    kept: float  # the share of the projection that stays in the result
    standardize: bool

    def scales(self, *, rows: np.ndarray, weight: np.ndarray, total: np.ndarray, left: np.ndarray) -> np.ndarray:
        """What the result is multiplied by; NaN where nothing is left.

        `total` and `left` are the signal's sums of squares before and after the projection.
        """
        if not self.standardize:
            return np.where(left > 0, 1.0, np.nan)
        with np.errstate(all="ignore"):
            squares = self.kept**2 * total + (1 - self.kept**2) * left
            variance = squares / weight * rows / (rows - 1)
            return np.where((left > 0) & (rows > 1), variance**-0.5, np.nan)


class GroupRescaler:
    """Rescales some signals' residuals, group by group. It is small enough to send to a worker."""

    def __init__(
        self, rescaling: Rescaling, grouped: GroupedDesign, signals: Sequence[Signal], moments: Moments
    ) -> None:
        self._grouped, self._signals, self._kept = grouped, signals, rescaling.kept
        left = np.where(moments.rows < grouped.model.min_size, 0.0, moments.xx)
        scales = rescaling.scales(rows=moments.rows, weight=moments.weight, total=moments.total, left=left)
        # Both are by signal and group.
        self._scales = np.ascontiguousarray(scales.T)
        self._centres = np.ascontiguousarray(moments.mean.T * rescaling.standardize)
        scaled = ((scales != 1) & (moments.rows > 0)).any(axis=0)
        self._changed = np.flatnonzero(scaled | (rescaling.kept != 0)).tolist()

    def apply(
        self, partition: SamplePartition, residuals: np.ndarray, threads: int, outside: SamplePartition | None = None
    ) -> np.ndarray:
        """Rescale, in place, an array with a row for each signal and a column for each of a partition's rows.

        `outside` holds further rows of the partition that have residuals.
        """
        filled = [rows for rows in (partition, outside) if rows is not None and rows.size]
        if not self._changed or not filled:
            return residuals
        groups = filled[0].spread(self._grouped.groups(filled[0]), 0)
        for rows in filled[1:]:
            groups[rows.rows] = self._grouped.groups(rows)

        def rescale_signal(j: int) -> None:
            values = self._signals[j].window(partition, 0, residuals.shape[1]) if self._kept else None
            rescale(residuals[j], groups, address(values), self._kept, self._centres[j], self._scales[j])

        map_threads(rescale_signal, self._changed, threads)
        return residuals
