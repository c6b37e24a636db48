"""The fast way to project: sums that add up over any split of the rows, solved by the normal equations.

It serves models with one intercept for each cell, and says where its answer is in doubt; `factors.py` does the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fwl.kernels import groups as kernels
from fwl.kernels import picking
from fwl.kernels.layout import address, empty, zeros
from fwl.projection.grouped.blocks import GroupedBlock, starts_of
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.moments import GroupResults, Moments, no_moments

# Beyond this many shared columns, BLAS forms their cross products faster than the kernel.
_MOST_BY_KERNEL = 30
# The values that one thread works on at a time.
PIECE_VALUES = 1 << 22


def width_of(grouped: GroupedDesign) -> int:
    """The length of a row of sums."""
    return -(-(len(grouped.shared) + 2) // kernels.LANES) * kernels.LANES


def row_values(grouped: GroupedDesign, signals: int) -> int:
    """The values that a row of a piece counts for. The floor keeps a piece of few columns within the cache."""
    return max(128, signals + width_of(grouped))


def piece_rows(grouped: GroupedDesign, signals: int) -> int:
    """The rows in a piece."""
    return max(1, PIECE_VALUES // row_values(grouped, signals))


def table_sizes(grouped: GroupedDesign) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the values held for a complete signal, and those for the shared columns or for its gaps."""
    width = width_of(grouped)
    return 2 * (grouped.cell_counts + width) + len(Moments._fields), (grouped.cell_counts + len(grouped.shared)) * width


def no_origins(grouped: GroupedDesign, groups: np.ndarray, signals: int) -> np.ndarray:
    """A table for `find_origins`: a row for each shared column and each signal, and a column for each cell."""
    return np.full((len(grouped.shared) + signals, int(grouped.cell_counts[groups].sum())), np.nan)


def find_origins(piece: GroupedBlock, columns: np.ndarray, first: np.ndarray, origins: np.ndarray) -> None:
    """Fill in the origins that a piece can supply. `columns` are the addresses of the shared ones and the signals."""
    picking.find_origins(columns, piece.order, piece.cells, piece.runs, first, origins)


def shared_rows(grouped: GroupedDesign, piece: GroupedBlock, columns: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The shared columns, row by row and less their origins."""
    z = empty(len(piece.order), width_of(grouped))
    kernels.share(columns[: len(grouped.shared)], piece.order, piece.cells, origins, z)
    return z


class GroupSums:
    """The sums of some signals in some groups."""

    def __init__(self, grouped: GroupedDesign, groups: np.ndarray, signals: int, gappy: bool = True) -> None:
        self.first = starts_of(grouped.cell_counts[groups])
        count, width, cells = len(grouped.shared), width_of(grouped), int(self.first[-1])
        self.shared = zeros(cells, width)
        self.gram = zeros(len(groups), count, width)
        self.signals = np.zeros((signals, cells))
        self.cross = zeros(len(groups), signals, width)
        self.gaps = np.zeros((len(groups), signals), np.int64)
        # These are valid only where there are gaps, and their memory is otherwise never touched.
        self.lost = empty(signals * gappy, cells, width)
        self.lost_gram = empty(len(groups), signals * gappy, count, width)

    def clear_lost(self) -> GroupSums:
        """Make the sums fit for `merge`."""
        self.lost.fill(0.0)
        self.lost_gram.fill(0.0)
        return self

    def merge(self, other: GroupSums) -> GroupSums:
        """Take in the sums of other rows."""
        for name in ("shared", "gram", "signals", "cross", "gaps", "lost", "lost_gram"):
            with np.errstate(all="ignore"):
                getattr(self, name).__iadd__(getattr(other, name))
        return self

    def add(self, piece: GroupedBlock, columns: np.ndarray, origins: np.ndarray, z: np.ndarray) -> None:
        """Take in a piece."""
        count, weights = self.gram.shape[1], address(piece.weights)
        kernels.add_shared(z, piece.cells, weights, piece.runs, self.shared, self.gram, count <= _MOST_BY_KERNEL)
        for group, start, stop in piece.runs if count > _MOST_BY_KERNEL else ():
            with np.errstate(all="ignore"):
                rows = (
                    z[start:stop] if piece.weights is None else z[start:stop] * piece.weights[start:stop, None] ** 0.5
                )
                self.gram[group] += (rows.T @ rows)[:count]
        tables = (self.signals, self.cross, self.gaps, self.lost, self.lost_gram)
        layout = (piece.order, piece.cells, weights, piece.runs, self.first)
        kernels.add_signals(
            columns[count:], *layout, z, origins[count:], *tables, np.zeros((kernels.BUNDLE + 1, len(z)))
        )

    def solve(
        self, grouped: GroupedDesign, groups: np.ndarray, signals: np.ndarray, origins: np.ndarray, stored: np.ndarray
    ) -> tuple[GroupResults, GroupCoefficients]:
        """The regressions. This uses the sums up. `stored` is from `noise_bounds`."""
        (_, count, width), controls = self.gram.shape, len(grouped.controls)
        slopes, moments = empty(*self.cross.shape), no_moments(len(groups), len(signals))
        tables = (self.shared, self.gram, self.signals, self.cross, self.gaps, self.lost, self.lost_gram)
        scratch = (empty(count, width), empty(int(np.diff(self.first).max()), width), np.empty(count))
        kernels.solve_groups(controls, self.first, origins, stored, *tables, *scratch, slopes, moments)
        known = Moments(*moments)
        if grouped.keep_slopes:
            known.xx[known.control_rank < controls] = np.nan  # which slopes are identified is for `select` to say
        known.xx[known.rows < grouped.model.min_size] = 0.0
        kept = slopes[:, :, :controls].copy() if grouped.keep_slopes else None
        return GroupResults(groups, signals, moments, kept), GroupCoefficients(controls, origins, self.signals, slopes)


@dataclass(frozen=True)
class GroupCoefficients:
    """What turns rows into residuals."""

    controls: int
    origins: np.ndarray
    effects: np.ndarray  # by signal and cell
    slopes: np.ndarray  # by group, signal and lane

    def write(
        self, piece: GroupedBlock, columns: np.ndarray, z: np.ndarray, out: np.ndarray, signals: np.ndarray
    ) -> None:
        """Put a piece's residuals in `out[signals]`, which has a column for each of the partition's rows."""
        count, size = len(self.origins) - len(signals), len(piece.order)
        if piece.picked is None:
            buffer, targets = out, signals * out.shape[1] + piece.start
        else:
            buffer, targets = np.empty((len(signals), size)), np.arange(len(signals)) * size
        tables = (self.origins[count:], self.effects, self.slopes, targets)
        panel = zeros(self.controls + 1, kernels.PANEL_ROWS)
        kernels.write_residuals(
            columns[count:], piece.order, piece.cells, piece.runs, z, *tables, panel, buffer.reshape(-1)
        )
        if piece.picked is not None:
            picking.put_back(buffer, piece.picked, piece.places, signals, address(out), out)
