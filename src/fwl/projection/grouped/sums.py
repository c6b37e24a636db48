"""The fast way to project: sums that add up over any split of the rows, solved by the normal equations.

It serves models with one intercept for each cell, and says where its answer is in doubt; `qr` does the rest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fwl.kernels import group_columns, group_sums, picking
from fwl.kernels.group_layout import COUNT_LANE, EXTRA_LANES, LANES, SumTables
from fwl.kernels.group_residuals import TILE_ROWS, SignalFits, write_residuals
from fwl.kernels.group_solve import Moments, OutcomeFits, SummedColumns, Workspace, solve_groups
from fwl.kernels.layout import address, empty, zeros
from fwl.projection.grouped.blocks import GroupedBlock, starts_of
from fwl.projection.grouped.category import CategoryCells, CellEffects
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.results import GroupResults
from fwl.projection.grouped.scores import ScoredFits
from fwl.projection.grouped.signal import Signal
from fwl.projection.precision import noise_bounds

# The values that one thread works on at a time.
BLOCK_VALUES = 1 << 22
# A row counts for at least so many values, which keeps a block of few columns within the cache.
_LEAST_ROW_VALUES = 128
# Beyond this many shared columns, BLAS forms their cross products faster than the kernel.
_MOST_BY_KERNEL = 30
# Up to so many signals are summed column by column, in groups that have on average at least so many rows.
_MOST_BY_COLUMNS, _LEAST_ROWS_BY_COLUMNS = 4, 100
# A block that is not laid out row by row can be so many times as long.
LONGER_BY_COLUMNS = 4


def _width(shared_columns: int) -> int:
    """The length of a row of sums."""
    return math.ceil((shared_columns + EXTRA_LANES) / LANES) * LANES


def _row_values(grouped: GroupedDesign, signals: int) -> int:
    return max(_LEAST_ROW_VALUES, signals + _width(len(grouped.summed_shared)))


def block_rows(grouped: GroupedDesign, signals: int) -> int:
    """The rows in a block."""
    return max(1, BLOCK_VALUES // _row_values(grouped, signals))


def signal_table_values(grouped: GroupedDesign) -> np.ndarray:
    """By group: the values that are held for a signal without gaps."""
    return 2 * (grouped.cell_counts + _width(len(grouped.summed_shared))) + len(Moments._fields)


def shared_table_values(grouped: GroupedDesign) -> np.ndarray:
    """By group: the values that are held for the shared columns, and again for the gaps of each signal."""
    return (grouped.cell_counts + len(grouped.summed_shared)) * _width(len(grouped.summed_shared))


def group_values(grouped: GroupedDesign, signals: int) -> np.ndarray:
    """By group: the values in its rows and in all its tables."""
    shared = shared_table_values(grouped)
    tables = shared + signals * (signal_table_values(grouped) + shared)
    return grouped.sizes * _row_values(grouped, signals) + tables


def goes_by_columns(grouped: GroupedDesign, signals: int) -> bool:
    """Whether whole groups are quicker to sum column by column, without their `shared_rows`."""
    is_narrow = signals <= _MOST_BY_COLUMNS and len(grouped.summed_shared) <= _MOST_BY_KERNEL
    return is_narrow and grouped.cells_are_groups and bool(grouped.sizes.mean() >= _LEAST_ROWS_BY_COLUMNS)


def _column_space(block: GroupedBlock) -> group_columns.ColumnSpace:
    count = 1 + len(block.addresses) + group_columns.PARTNERS
    all_rows = np.arange(block.size, dtype=np.uint32)
    return group_columns.ColumnSpace(
        zeros(count, TILE_ROWS), np.empty((count, count)), all_rows, np.empty_like(all_rows)
    )


def no_origins(grouped: GroupedDesign, groups: np.ndarray, signals: int) -> np.ndarray:
    """A table for `find_origins`: a row for each shared column and each signal, and a column for each cell."""
    return np.full((len(grouped.summed_shared) + signals, int(grouped.cell_counts[groups].sum())), np.nan)


def shared_rows(block: GroupedBlock, origins: np.ndarray) -> np.ndarray:
    """A block's shared columns, row by row and less their origins."""
    shared = empty(block.size, _width(len(block.shared_addresses)))
    group_sums.gather_shared(block.shared_addresses, block.rows, origins, shared)
    return shared


class GroupSums:
    """The sums of some signals in some groups, both given by their numbers. Unless `gappy`, no value may be missing."""

    def __init__(self, grouped: GroupedDesign, *, groups: np.ndarray, signals: np.ndarray, gappy: bool = True) -> None:
        self.groups, self.signals = groups, signals
        first_cells = starts_of(grouped.cell_counts[groups])
        count, cells = len(grouped.summed_shared), int(first_cells[-1])
        width, with_gaps = _width(count), len(signals) if gappy else 0
        self.tables = SumTables(
            first_cells=first_cells,
            shared=zeros(cells, width),
            gram=zeros(len(groups), count, width),
            signals=np.zeros((len(signals), cells)),
            cross=zeros(len(groups), len(signals), width),
            gaps=np.zeros((len(groups), len(signals)), np.int64),
            # The kernel clears these at the first gap, so their memory is otherwise never touched.
            lost_shared=empty(with_gaps, cells, width),
            lost_gram=empty(len(groups), with_gaps, count, width),
        )

    def clear_lost(self) -> None:
        """Make new sums fit for `merge`."""
        self.tables.lost_shared.fill(0.0)
        self.tables.lost_gram.fill(0.0)

    def merge(self, other: GroupSums) -> GroupSums:
        """Take in the sums of other rows."""
        with np.errstate(all="ignore"):
            for own, theirs in zip(self.tables, other.tables, strict=True):
                if own is not self.tables.first_cells:
                    own += theirs
        return self

    def add(self, block: GroupedBlock, shared: np.ndarray | None, origins: np.ndarray) -> None:
        """Take in a block, whose `shared_rows` are `shared`. Without them it `goes_by_columns`, and is the only one."""
        if shared is None:
            group_columns.add_columns(block.addresses, origins, block.rows, _column_space(block), self.tables)
            return
        count = len(block.shared_addresses)
        by_kernel = count <= _MOST_BY_KERNEL
        group_sums.add_shared(shared, block.rows, self.tables, by_kernel)
        if not by_kernel:
            self._add_gram_by_blas(block, shared)
        scratch = np.zeros((group_sums.BUNDLE + 1, block.size))
        group_sums.add_signals(block.signal_addresses, origins[count:], shared, block.rows, self.tables, scratch)

    @np.errstate(all="ignore")
    def _add_gram_by_blas(self, block: GroupedBlock, shared: np.ndarray) -> None:
        for group, start, stop in block.rows.extents:
            rows = shared[start:stop]
            if block.weights is not None:
                rows = rows * np.sqrt(block.weights[start:stop, None])
            self.tables.gram[group] += (rows.T @ rows)[: len(block.shared_addresses)]

    def solve(
        self, grouped: GroupedDesign, signals: Sequence[Signal], origins: np.ndarray, *, scored: bool
    ) -> tuple[GroupResults, GroupCoefficients]:
        """The regressions, with what scores need if `scored`. This uses the sums up."""
        tables, controls = self.tables, len(grouped.summed_controls)
        _, count, width = tables.gram.shape
        columns = SummedColumns(
            controls=controls, origins=origins, noise=noise_bounds([*grouped.summed_shared, *signals])
        )
        most_cells = int(np.diff(tables.first_cells).max())
        work = Workspace(matrix=empty(count, width), means=empty(most_cells, width), floors=np.empty(count))
        slopes, moments = empty(*tables.cross.shape), Moments.zeros(len(self.groups), len(signals))
        fitted = len(signals) if scored else 0
        outcome = OutcomeFits(
            effects=np.empty((fitted, len(tables.shared))), slopes=np.empty((len(self.groups), fitted, controls))
        )
        solve_groups(tables, columns, work, slopes, moments, outcome)

        results = GroupResults(groups=self.groups, signals=self.signals, moments=moments)
        full_rank = moments.control_rank == controls
        if grouped.keep_slopes:
            results.slopes = slopes[:, :, :controls].copy()
            moments.xx[moments.control_rank < controls] = np.nan  # which slopes are identified is for `select` to say
        if grouped.category is not None:
            self._restore_dummies(grouped.category, results, origins)
        moments.xx[moments.rows < grouped.model.min_size] = 0.0
        fits = SignalFits(origins=origins[count:], effects=tables.signals, slopes=slopes)
        scored_fits = None
        if scored:
            observed = fits._replace(effects=np.where(self._observed_cells(grouped, moments), fits.effects, np.nan))
            scored_fits = ScoredFits(observed, outcome, gaps=tables.gaps, cells_are_levels=grouped.category is None)
        coefficients = GroupCoefficients(
            signals=self.signals, control_origins=origins[:controls], fits=fits, scored=scored_fits, full_rank=full_rank
        )
        if grouped.keep_fits:
            results.fits.append((self.groups, coefficients))
        return results, coefficients

    @property
    def _cell_groups(self) -> np.ndarray:
        """By cell: its group's position in the tables."""
        return np.repeat(np.arange(len(self.groups)), np.diff(self.tables.first_cells))

    def _observed_cells(self, grouped: GroupedDesign, moments: Moments) -> np.ndarray:
        """By signal and cell: whether its rows count, as they are no singletons and their group is large enough."""
        tables, groups = self.tables, self._cell_groups
        observed = ((moments.rows >= grouped.model.min_size) & (moments.rows > moments.singletons)).T[:, groups]
        if grouped.category is not None:
            return observed
        lane = tables.gram.shape[1] + COUNT_LANE
        rows = tables.shared[:, lane]
        if tables.gaps.any():
            rows = rows - np.where(tables.gaps.T[:, groups] > 0, tables.lost_shared[:, :, lane], 0.0)
        return observed & (rows > 1)

    @np.errstate(all="ignore")  # a group that is in doubt may hold anything
    def _restore_dummies(self, category: CategoryCells, results: GroupResults, origins: np.ndarray) -> None:
        """Turn solved results into those of the model in which the category has dummies."""
        category.count_as_controls(results.moments)
        if results.slopes is None:
            return
        # In an exact fit, only the general way tells a coefficient of zero from noise.
        results.moments.xx[results.moments.xx == 0] = np.nan
        groups = self._cell_groups
        control_origins, signal_origins = origins[: len(category.others)], origins[-len(self.signals) :]
        found = [
            CellEffects(groups=groups, control_origins=control_origins, origins=own, effects=effects)
            for own, effects in zip(signal_origins, self.tables.signals, strict=True)
        ]
        category.put_slopes(results, found)


@dataclass(frozen=True, kw_only=True)
class GroupCoefficients:
    """What turns a block's rows into the residuals of some signals."""

    signals: np.ndarray  # their numbers
    control_origins: np.ndarray
    fits: SignalFits
    scored: ScoredFits | None
    full_rank: np.ndarray  # by group and signal: whether the cells and the other controls clearly span no control

    def write(self, block: GroupedBlock, shared: np.ndarray | None, out: np.ndarray) -> None:
        """Put a block's residuals in `out[signals]`, which has a column for each of the partition's rows."""
        if block.picked is None:
            target, starts = out, self.signals * out.shape[1] + block.start
        else:
            target, starts = np.empty((len(self.signals), block.size)), np.arange(len(self.signals)) * block.size
        origins, signals, flat = self.control_origins, block.signal_addresses, target.reshape(-1)
        if shared is None:
            controls, space = block.shared_addresses[: len(origins)], _column_space(block)
            group_columns.write_columns(controls, origins, signals, block.rows, self.fits, space, starts, flat)
        else:
            write_residuals(signals, shared, block.rows, self.fits, zeros(len(origins) + 1, TILE_ROWS), starts, flat)
        if block.picked is not None:
            picking.put_back(target, block.picked, block.places, self.signals, address(out), out)
