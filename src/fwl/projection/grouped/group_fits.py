"""A regression in each group of a subset: all groups' effects are swept out at once, and each gets its own R factor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.carrying import carried_over, own_levels
from fwl.columns.column import CONSTANT, Column
from fwl.kernels import givens
from fwl.kernels.layout import address
from fwl.linalg.arrays import reciprocal
from fwl.linalg.regressions import Regressions, regress_factors
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.results import Redundancy
from fwl.projection.grouped.signal import Signal
from fwl.projection.precision import noise_of
from fwl.projection.reader import Block, Reader
from fwl.projection.structure import effects_of
from fwl.projection.sweep import Swept, refuse_overflow, sweep_columns
from fwl.sample.sample import Sample

# The error of any joint solve for several effects is up to this share of all groups' residuals together ...
_JOINT_NOISE = 1e-12
# ... so a group whose spread is less than this share of them is solved apart.
_SMALLEST_SHARE = 1e-4
# The constant is a part of a redundant control if it supplies this many times the noise.
_CONSTANT_OVER_NOISE = 1e3


@dataclass(frozen=True)
class GroupFactors:
    """What a pass gathers. Every array is by group."""

    groups: np.ndarray  # their numbers in the panel
    factors: np.ndarray  # of the swept columns; see `kernels.givens`
    spreads: givens.Spreads  # of the columns less their centres, before the sweep

    def merge(self, other: GroupFactors) -> GroupFactors:
        """What was gathered of these rows and of others. These factors are used up."""
        givens.merge_factors(self.factors, other.factors, np.empty(self.factors.shape[2]))
        own, theirs = self.spreads, other.spreads
        weights = own.weights + theirs.weights
        their_share = (theirs.weights / np.where(weights > 0, weights, 1.0))[:, None]
        with np.errstate(all="ignore"):
            step = theirs.means - own.means
            means = own.means + step * their_share
            squares = own.squares + theirs.squares + step**2 * (their_share * own.weights[:, None])
        spreads = givens.Spreads(rows=own.rows + theirs.rows, weights=weights, means=means, squares=squares)
        return replace(self, spreads=spreads)


def row_major(block: Block) -> np.ndarray:
    """A block's values as the kernels take them, perhaps with padding after each row."""
    return np.ascontiguousarray(block.values) if block.padded is None else block.padded


def factor_groups(grouped: GroupedDesign, sample: Sample, swept: Swept, *, triangular: int) -> GroupFactors:
    """One pass that factors some columns in each of a subset's groups, with so many in the triangle."""
    by, width = grouped.model.by, len(swept.reader.columns)
    levels, groups = own_levels(sample, grouped.levels[by]) if by else (None, np.zeros(1, np.int64))
    unswept, count = Reader(swept.reader.columns, swept.reader.centres[:width]), len(groups)

    def work(blocks: Iterator[Block]) -> GroupFactors:
        factors = np.zeros((count, triangular + 1, width))
        spreads = givens.Spreads(
            rows=np.zeros(count),
            weights=np.zeros(count),
            means=np.zeros((count, width)),
            squares=np.zeros((count, width)),
        )
        for block in blocks:
            codes = block.range.codes(levels) if levels else np.zeros(len(block.values), np.uint32)
            givens.add_rows(row_major(block), codes, factors, np.empty(width))
            (plain,) = unswept.blocks([block.range], weighted=False)
            givens.add_spreads(np.ascontiguousarray(plain.values), codes, address(block.range.weights), spreads)
        return GroupFactors(groups, factors, spreads)

    rows_per_group = triangular + 3  # those of a factor, the means and the squares
    return swept.reduce(work, merge=GroupFactors.merge, also=by, levels=count * rows_per_group)


@dataclass(frozen=True, kw_only=True)
class GroupFits:
    """The regressions of the outcome, if any, and of some signals on the controls. Arrays are by group and column."""

    swept: Swept
    constants: int  # 1 if the constant is the first column, and 0 if it is absorbed or absent
    gathered: GroupFactors
    means: np.ndarray
    noise: np.ndarray
    regressions: Regressions
    drowned: np.ndarray  # by group: whether it is too small beside the others for their joint solve

    def without_noise(self, slopes: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients with zeros for those of an exact fit that are only noise."""
        controls = slopes.shape[1]
        doubts = np.where(self.regressions.squares > 0, -1.0, self.regressions.noise)
        lengths = np.linalg.norm(self.gathered.factors[:, :controls, :controls], axis=1)
        slopes = np.where(np.abs(slopes) * lengths[:, :, None] <= doubts[:, None], 0.0, slopes)
        constant_lengths = np.sqrt(self.gathered.spreads.weights)[:, None]
        return slopes, np.where(np.abs(intercepts) * constant_lengths > doubts, intercepts, 0.0)

    def redundant(self) -> dict[int, dict[int, Redundancy]]:
        """By the panel's group: the controls that are left out there, and what makes up each."""
        return {
            int(self.gathered.groups[g]): {
                column: Redundancy(parts, self._needs_constant(g, column, parts)) for column, parts in spanned.items()
            }
            for g, spanned in self.regressions.dependent().items()
        }

    def _needs_constant(self, g: int, column: int, parts: list[int]) -> bool:
        """Whether a column differs, in a group, from the combination of its parts by a constant."""
        triangle = self.gathered.factors[g, :-1]
        lengths = np.linalg.norm(triangle[:, parts], axis=0)
        slopes = np.linalg.lstsq(triangle[:, parts] / lengths, triangle[:, column])[0] / lengths
        offset = self.means[g, column] - self.means[g, parts] @ slopes
        noise = self.noise[g, column] + self.noise[g, parts] @ np.abs(slopes)
        return bool(abs(offset) * np.sqrt(self.gathered.spreads.weights[g]) > _CONSTANT_OVER_NOISE * noise)


def fit_groups(grouped: GroupedDesign, sample: Sample, signals: Sequence[Signal]) -> GroupFits:
    """Regress some signals in each group of a subset in which none of them is missing."""
    constants = int(grouped.model.constant and not grouped.rules.effects)
    controls = constants + len(grouped.controls)
    swept = _sweep(grouped, sample, signals)
    gathered = factor_groups(grouped, sample, swept, triangular=constants + len(grouped.shared))

    columns, triangles, beyond = swept.reader.columns, gathered.factors[:, :-1], gathered.factors[:, -1]
    triangle_squares = np.square(triangles).sum(axis=(0, 1))
    refuse_overflow(columns, gathered.spreads.squares.sum(axis=0) + triangle_squares)
    means = gathered.spreads.means + swept.reader.centres[: len(columns)]
    spreads = np.sqrt(gathered.spreads.squares)
    noise = noise_of(
        columns,
        triangles,
        beyond,
        regressors=controls,
        sizes=np.hypot(spreads, means * np.sqrt(gathered.spreads.weights)[:, None]),
        spreads=spreads,
        swept=swept.effects is not None,
        from_effects=_shared_out(swept.slope_noise(), spreads),
    )
    drowned = np.zeros(len(gathered.groups), bool)
    if len(gathered.groups) > 1 and swept.effects is not None and len(swept.effects.effects) > 1:
        together = np.sqrt(triangle_squares + beyond.sum(axis=0))
        drowned = ((spreads > noise) & (spreads < _SMALLEST_SHARE * together)).any(axis=1)
        noise = noise + _JOINT_NOISE * together
    return GroupFits(
        swept=swept,
        constants=constants,
        gathered=gathered,
        means=means,
        noise=noise,
        regressions=regress_factors(gathered.factors, noise, controls),
        drowned=drowned,
    )


def _sweep(grouped: GroupedDesign, sample: Sample, signals: Sequence[Signal]) -> Swept:
    """Any constant that is not absorbed, the shared columns and the signals, less the effects."""
    columns: list[Column] = [*carried_over(grouped.shared, sample), *signals]
    if grouped.model.by:  # one group's typical value would cost another its digits
        columns = [replace(column, centre=0.0) for column in columns]
    if grouped.rules.effects:
        return sweep_columns(sample, columns, effects_of(sample, grouped.rules.effects)).refined()
    return sweep_columns(sample, [CONSTANT, *columns] if grouped.model.constant else columns, None)


def _shared_out(noise: np.ndarray | None, spreads: np.ndarray) -> np.ndarray | None:
    """Each column's noise in all groups together, divided among them in proportion to their spreads."""
    return None if noise is None else noise * spreads * reciprocal(np.linalg.norm(spreads, axis=0))
