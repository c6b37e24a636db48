"""The general way to project: the core sweeps out all groups' effects at once, and each group gets its own R factor.

It takes any effects and any conditioning, and signals that are missing in the same rows share the work.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import CONSTANT, Column
from fwl.kernels import givens
from fwl.kernels.layout import address
from fwl.linalg.arrays import reciprocal
from fwl.linalg.regressions import Regressions, regress_factors
from fwl.projection.effects import Unsolvable
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.moments import GroupResults, Moments, no_moments
from fwl.projection.grouped.signal import Signal
from fwl.projection.grouped.subsets import Scope, SignalRows, drop_singletons, places, profile, restrict, translated
from fwl.projection.precision import noise_of
from fwl.projection.reader import Block, Reader
from fwl.projection.structure import effects_of
from fwl.projection.sweep import Swept, refuse_overflow, sweep_columns
from fwl.sample.partition import Levels, SamplePartition
from fwl.sample.sample import Sample
from fwl.threads import map_threads, split, useful_threads

_MOST_SIGNALS = 32  # in one sweep
# An iterative solve's error is this share of all groups' residuals together, so a much smaller group is solved apart.
_ITERATED, _SMALLEST_SHARE = 1e-12, 1e-4


@dataclass(frozen=True)
class Residualiser:
    """Turns rows into residuals. It is small enough to send to a worker."""

    choice: SignalRows
    signals: np.ndarray
    singletons: Sequence[np.ndarray | None]  # positions in each partition
    reader: Reader | None = None  # None if every row is a singleton
    levels: Sequence[tuple[Levels, np.ndarray]] = ()  # the panel's, and the code of each in the subset
    slopes: np.ndarray | None = None  # by the panel's group, control and signal

    def write(self, partition: SamplePartition, out: np.ndarray, threads: int) -> None:
        """Put the residuals in `out[signals]`, which has a column for each of the partition's rows."""
        grouped, position = self.choice.grouped, partition.position if len(self.singletons) > 1 else 0
        keep = partition.spread(self.choice.rows(partition), False)
        if (alone := self.singletons[position]) is not None:
            out[np.ix_(self.signals, alone[keep[alone]])] = 0.0
            keep[alone] = False
        reader, slopes = self.reader, self.slopes
        if reader is None or slopes is None or not keep.any():
            return
        subset = SamplePartition(partition.values, partition.position, keep, grouped.rules.weight)
        kept, rows = keep if partition.rows is None else keep[partition.rows], np.flatnonzero(keep)
        for levels, codes in self.levels:
            subset.set_codes(levels, codes.take(partition.codes(levels)[kept]))
        groups = grouped.groups(partition)[kept]
        if reader.layout is not None:
            reader.layout.dummies(subset)  # made once, before the threads take its addresses

        def fill(run: tuple[int, int]) -> None:
            for block in reader.blocks(subset.block_ranges(reader.block_rows, *run), weighted=False):
                here, values = slice(block.range.start, block.range.stop), block.values
                residuals = np.empty((len(self.signals), len(values)))
                givens.subtract_fitted(_row_major(block), values.shape[1], groups[here], slopes, residuals)
                out[np.ix_(self.signals, rows[here])] = residuals

        runs = useful_threads(threads, subset.size * len(reader.columns))
        map_threads(fill, split(subset.size, runs), runs)


def _row_major(block: Block) -> np.ndarray:
    return np.ascontiguousarray(block.values) if block.padded is None else block.padded


def by_factors(
    grouped: GroupedDesign, scope: Scope, signals: Sequence[Signal], wanted: np.ndarray
) -> Iterator[tuple[GroupResults, Residualiser]]:
    """Project each signal in the groups where `wanted[group, signal]`."""
    needed = np.flatnonzero(wanted.any(axis=0)).tolist()
    patterns: dict[bytes, dict[int, Signal]] = {}
    profiles = profile(scope, [SignalRows(grouped, signals[j], wanted[:, j]) for j in needed])
    for j, (digest, signal) in zip(needed, profiles, strict=True):
        patterns.setdefault(digest, {})[j] = signal
    for alike in patterns.values():
        numbers = np.array(list(alike))
        queue = [wanted[:, numbers[0]]]
        while queue:
            choice = SignalRows(grouped, alike[numbers[0]], queue.pop())
            sample, counts = restrict(scope, choice, [*grouped.shared, *alike.values()])
            choice, apart = replace(choice, groups=counts >= grouped.model.min_size), np.zeros(len(counts), bool)
            subset = _Subset(choice, sample, counts)
            try:
                for start, stop in split(len(numbers), -(-len(numbers) // _MOST_SIGNALS)):
                    some = numbers[start:stop]
                    yield subset.solve(some, [alike[j] for j in some], apart)
            except Unsolvable:
                # The weights of different groups, for one, may be too far apart for a joint solve.
                if choice.groups.sum() <= 1:
                    raise
                apart = choice.groups
            if apart.sum() == choice.groups.sum() > 0:
                first_half = apart & (apart.cumsum() <= apart.sum() // 2)
                queue += [first_half, apart & ~first_half]
            elif apart.any():
                queue.append(apart)


@dataclass
class _Tables:
    """What a pass gathers for each group."""

    factors: np.ndarray
    rows: np.ndarray
    masses: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    def merge(self, other: _Tables) -> _Tables:
        givens.merge_factors(self.factors, other.factors, np.empty(self.factors.shape[2]))
        masses = self.masses + other.masses
        share = (other.masses / np.where(masses > 0, masses, 1.0))[:, None]
        with np.errstate(all="ignore"):
            step = other.means - self.means
            squares = self.squares + other.squares + step**2 * (share * self.masses[:, None])
            return _Tables(self.factors, self.rows + other.rows, masses, self.means + step * share, squares)


class _Subset:
    """The rows that some signals have in common."""

    def __init__(self, choice: SignalRows, with_singletons: Sample, counts: np.ndarray) -> None:
        self.choice, self.grouped, self.counts = choice, choice.grouped, counts
        self.with_singletons, self.sample = with_singletons, drop_singletons(with_singletons)

    def solve(self, numbers: np.ndarray, signals: list[Signal], apart: np.ndarray) -> tuple[GroupResults, Residualiser]:
        """Project some signals. Groups that must be solved again without the others are marked in `apart`."""
        grouped, sample, seen = self.grouped, self.sample, np.flatnonzero(self.counts)
        moments = no_moments(len(self.counts), len(numbers))
        known = Moments(*moments)
        known.rows[:] = known.singletons[:] = self.counts[:, None]
        writer = Residualiser(self.choice, numbers, [part.singletons for part in sample.scans])
        if not sample.size:
            return GroupResults(seen, numbers, moments[:, seen]), writer
        swept, lead = self._swept(signals), int(grouped.model.constant and not grouped.rules.effects)
        columns, controls = swept.reader.columns, lead + len(grouped.controls)
        groups, tables = self._tables(sample, swept, lead + len(grouped.shared))
        refuse_overflow(columns, tables.squares.sum(axis=0) + np.square(tables.factors[:, :-1]).sum(axis=(0, 1)))
        means = tables.means + swept.reader.centres[: len(columns)]
        spreads = np.sqrt(tables.squares)
        sizes = np.hypot(spreads, means * np.sqrt(tables.masses)[:, None])
        noise = noise_of(
            columns,
            tables.factors[:, :-1],
            tables.factors[:, -1],
            regressors=controls,
            sizes=sizes,
            spreads=spreads,
            swept=swept.effects is not None,
            from_effects=_shared_out(swept.slope_noise(), spreads),
        )
        effects = swept.effects
        if effects and len(effects.effects) > 1 and len(groups) > 1 and not effects.solver.direct:
            together = np.sqrt(np.square(tables.factors[:, :-1]).sum(axis=(0, 1)) + tables.factors[:, -1].sum(axis=0))
            apart[groups] |= ((spreads > noise) & (spreads < _SMALLEST_SHARE * together)).any(axis=1)
            noise = noise + _ITERATED * together
        fits = regress_factors(tables.factors, noise, controls)
        own, slopes = slice(-len(numbers), None), fits.slopes[:, :, -len(numbers) :]
        known.singletons[groups] -= tables.rows[:, None]
        known.fitted_weight[groups] = tables.masses[:, None]
        known.absorbed_rank[groups] = self._absorbed_ranks(swept, groups)[:, None]
        known.control_rank[groups] = fits.ranks[:, None] - lead
        known.xx[groups] = fits.squares[:, own]
        if grouped.outcome:
            known.xy[groups], known.yy[groups] = fits.products[:, own], fits.squares[:, :1]
        known.intercept[groups] = means[:, own] - np.einsum("gi,gij->gj", means[:, :controls], slopes)
        self._put_totals(known, signals, groups, tables, means)
        if grouped.keep_slopes:
            known.intercept[groups] = _denoise(fits, known.intercept[groups], tables)
        every = np.zeros((len(self.counts), *slopes.shape[1:]))
        every[groups] = slopes
        found = GroupResults(seen, numbers, moments[:, seen])
        if grouped.keep_slopes:
            found.slopes = every[seen, lead:].transpose(0, 2, 1)
            found.dependent = _dependent(fits, groups, tables, means, noise)
        return found, self._finished(writer, swept.reader, every)

    def _swept(self, signals: list[Signal]) -> Swept:
        grouped, sample = self.grouped, self.sample
        columns: list[Column] = [*translated(grouped.shared, sample), *signals]
        if grouped.model.by:  # one group's typical value would cost another its digits
            columns = [replace(column, centre=0.0) for column in columns]
        if not grouped.rules.effects:
            return sweep_columns(sample, [CONSTANT] * grouped.model.constant + columns, None)
        return sweep_columns(sample, columns, effects_of(sample, grouped.rules.effects)).refined()

    def _tables(self, sample: Sample, swept: Swept, count: int) -> tuple[np.ndarray, _Tables]:
        """The panel's groups that are in a sample, and their tables with `count` triangular columns."""
        by, width = self.grouped.model.by, len(swept.reader.columns)
        levels, groups = places(sample, self.grouped.levels[by]) if by else (None, np.zeros(1, np.int64))
        plain, size = Reader(swept.reader.columns, swept.reader.centres[:width]), len(groups)

        def work(blocks: Iterator[Block]) -> _Tables:
            sums = (np.zeros(size), np.zeros(size), np.zeros((size, width)), np.zeros((size, width)))
            tables = _Tables(np.zeros((size, count + 1, width)), *sums)
            for block in blocks:
                block_range = block.range
                codes = (
                    block_range.codes(levels) if levels else np.zeros(block_range.stop - block_range.start, np.uint32)
                )
                givens.add_rows(_row_major(block), codes, tables.factors, np.empty(width))
                unswept = np.ascontiguousarray(next(plain.blocks([block_range], weighted=False)).values)
                givens.add_spreads(unswept, codes, address(block_range.weights), *sums)
            return tables

        return groups, swept.reduce(work, merge=_Tables.merge, also=by, levels=size * (count + 3))

    def _absorbed_ranks(self, swept: Swept, groups: np.ndarray) -> np.ndarray:
        if swept.effects is None:
            return np.full(len(groups), float(self.grouped.model.constant))
        return np.full(len(groups), np.nan if self.grouped.model.by else swept.effects.rank.value)

    def _put_totals(
        self, known: Moments, signals: list[Signal], groups: np.ndarray, tables: _Tables, means: np.ndarray
    ) -> None:
        """The signals' own moments, in which singletons count."""
        if self.sample.size < self.with_singletons.size:
            plain = sweep_columns(self.with_singletons, signals, None)
            groups, tables = self._tables(self.with_singletons, plain, 0)
            means = tables.means
        own, masses = slice(-len(signals), None), tables.masses[:, None]
        known.weight[groups], known.total[groups] = masses, tables.squares[:, own]
        if self.grouped.model.constant:
            known.mean[groups] = means[:, own]
        else:
            known.total[groups] += masses * means[:, own] ** 2

    def _finished(self, writer: Residualiser, reader: Reader, slopes: np.ndarray) -> Residualiser:
        used = [
            *(reader.layout.levels if reader.layout else ()),
            *(one for c in reader.columns for one, _ in c.lookups),
        ]
        maps = []
        for levels in dict.fromkeys(self.grouped.levels[one.key] for one in used):
            own, where = places(self.sample, levels)
            codes = np.zeros(levels.size, np.uint32)
            codes[where] = np.arange(own.size)
            maps.append((levels, codes))
        return replace(writer, reader=_light(reader), levels=maps, slopes=slopes)


def _shared_out(noise: np.ndarray | None, spreads: np.ndarray) -> np.ndarray | None:
    """Each column's noise in all groups together, divided among them in proportion to their spreads."""
    return None if noise is None else noise * spreads * reciprocal(np.linalg.norm(spreads, axis=0))


def _denoise(fits: Regressions, intercepts: np.ndarray, tables: _Tables) -> np.ndarray:
    """In an exact fit, zero the slopes that are only rounding noise, and give the intercepts likewise."""
    controls = fits.slopes.shape[1]
    doubt = np.where(fits.squares > 0, -1.0, fits.noise)
    lengths = np.linalg.norm(tables.factors[:, :controls, :controls], axis=1)
    fits.slopes[np.abs(fits.slopes) * lengths[:, :, None] <= doubt[:, None]] = 0.0
    return np.where(np.abs(intercepts) * np.sqrt(tables.masses)[:, None] > doubt, intercepts, 0.0)


def _light(reader: Reader) -> Reader:
    """The same without each partition's codes, which would be held once for every pattern of gaps."""

    def light(levels: Levels) -> Levels:
        return replace(levels, renumbering=None)

    columns = tuple(replace(c, lookups=tuple((light(one), x) for one, x in c.lookups)) for c in reader.columns)
    layout = reader.layout and replace(reader.layout, levels=tuple(map(light, reader.layout.levels)))
    return replace(reader, columns=columns, layout=layout)


def _dependent(
    fits: Regressions, groups: np.ndarray, tables: _Tables, means: np.ndarray, noise: np.ndarray
) -> dict[int, dict[int, tuple[list[int], bool]]]:
    """In each group, the controls that are left out, what makes them up, and whether the constant has a part in it."""
    found = {}
    for g, dependent in fits.dependent().items():
        relations = {}
        for column, parts in dependent.items():
            r = tables.factors[g, :-1]
            lengths = np.linalg.norm(r[:, parts], axis=0)
            slopes = np.linalg.lstsq(r[:, parts] / lengths, r[:, column])[0] / lengths
            offset = abs(means[g, column] - means[g, parts] @ slopes) * np.sqrt(tables.masses[g])
            relations[column] = parts, bool(offset > 1e3 * (noise[g, column] + noise[g, parts] @ np.abs(slopes)))
        found[int(groups[g])] = relations
    return found
