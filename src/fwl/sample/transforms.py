"""Transforms that are learnt from the rows, once, so that every partition and every prediction agrees.

Each is learnt for every group of `by`; without groups, all rows are group 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fwl.errors import FwlError, NotEstimable, warn
from fwl.formula.running import refusing_bad_options, run_code
from fwl.formula.spec import MOST_COLUMNS
from fwl.formula.variable import StatefulCall, Variable
from fwl.formula.vocabulary import CROSS_SECTIONAL, SPLINES
from fwl.sample.evaluation import ByPartition, Transform
from fwl.sample.extremes import Extremes
from fwl.sample.groups import GroupCodes, Groups, label_text
from fwl.sample.learnt import GroupSplines, OrthogonalPolynomials, Powers, Scaling, members_of, polynomials
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample, add
from fwl.sample.splines import MOST_DEGREE, Spline, SplineRequest
from fwl.sample.values import Values

# Observations that frequency weights may stand for, where each must be written out.
_MOST_REPEATED = 10**8
# A polynomial is rounding noise if its squared norm is this small beside that of the one before it, times x².
_NOISE = 1e-26


def refuse_wide_splines(variables: Iterable[Variable]) -> None:
    """Refuse splines that pass the limit on columns, before any is built."""
    count = 0
    for variable in variables:
        with refusing_bad_options(variable):
            for call in variable.calls:
                if call.function in SPLINES:
                    args, keywords = run_code(variable, call.options)
                    count += SplineRequest.of(call.function, args, keywords).width
        if count > MOST_COLUMNS:
            raise FwlError(
                f"With '{variable.name}' the model has {count:,} columns of splines, and the limit is "
                f"{MOST_COLUMNS:,}. Use a smaller df, or fewer knots."
            )


def learn(
    variable: Variable, sample: Sample, groups: Groups | None, empty: Iterable[int] = ()
) -> tuple[Transform | ByPartition, ...]:
    """The fixed form of each stateful call in a variable, innermost first. The groups in `empty` have no rows."""
    learnt: tuple[Transform | ByPartition, ...] = ()
    failures: dict[int, str] = {}
    for call in variable.calls:
        args, keywords = run_code(variable, call.options)
        argument = _ArgumentReader(variable, call, inner=learnt, groups=groups, frequency=sample.rules.frequency)
        training = _TrainingRows(sample, argument, failures)
        with refusing_bad_options(variable):
            if call.function in SPLINES:
                learnt += (_splines(training, SplineRequest.of(call.function, args, keywords)),)
            elif call.function in CROSS_SECTIONAL:
                learnt += (_cross_sectional(training, args, keywords),)
            else:
                learnt += (_LEARNERS[call.function](training, *args, **keywords),)
        if len(failures) == argument.group_count:
            raise NotEstimable(f"Cannot learn '{variable.name}': {failures[min(failures)]}")
    for group in empty:
        failures.pop(group, None)
    if failures and groups is not None and groups.labels is not None:
        group = min(failures)
        warn(
            f"'{variable.name}' cannot be learnt in {len(failures):,} of {len(groups.labels[0]):,} groups, which are "
            f"left out. In {label_text(groups.labels, group)}, {failures[group]}"
        )
    return learnt


@dataclass(frozen=True, eq=False)
class _ArgumentReader:
    """Reads a call's first argument. It is small enough to send to a worker."""

    variable: Variable
    call: StatefulCall
    inner: tuple[Transform | ByPartition, ...]  # the calls inside it, which are learnt already
    groups: Groups | None
    frequency: bool

    @property
    def group_count(self) -> int:
        return 1 if self.groups is None or self.groups.labels is None else len(self.groups.labels[0])

    def __call__(self, partition: SamplePartition) -> tuple[np.ndarray, np.ndarray, GroupCodes]:
        """The finite values in a partition's sample rows, with the observations and the group of each."""
        return partition.remember(self, lambda: self._read(partition))

    def _read(self, partition: SamplePartition) -> tuple[np.ndarray, np.ndarray, GroupCodes]:
        if not partition.size:  # the types of an empty partition's columns mean nothing
            return np.empty(0), np.empty(0), 0 if self.groups is None else np.empty(0, np.int32)
        table, beforehand = partition.values.table, partition.values.beforehand
        values = Values(table, {self.variable: self.inner}, self.groups, partition.position, beforehand)
        rows = slice(None) if partition.rows is None else partition.rows
        x = np.asarray(values.evaluate(self.variable, self.call.argument), float)[rows]
        counts = partition.weights if self.frequency and partition.weights is not None else np.ones(len(x))
        finite = np.isfinite(x)
        return x[finite], counts[finite], 0 if self.groups is None else values.group_codes()[rows][finite]


@dataclass(frozen=True)
class _TrainingRows:
    """The rows from which one call is learnt, and why some groups fail."""

    sample: Sample
    argument: _ArgumentReader
    failures: dict[int, str]

    def fail(self, failed: np.ndarray, cause: str) -> None:
        """Record a cause for the groups in a mask, unless they have one."""
        for group in np.flatnonzero(failed).tolist():
            self.failures.setdefault(group, cause)

    def recurrence(self, degree: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The means and squared norms that define orthogonal polynomials. They are sums, so that they stream."""
        means: list[np.ndarray] = []
        norms: list[np.ndarray] = []
        for k in range(degree + 1):
            norm, moment = self._sums(list(means), list(norms))
            noise = _NOISE * norms[-1] * means[-1] ** 2 if k else 0
            failed = ~(norm > noise)  # also where it is NaN
            self.fail(failed, f"it needs more than {k} distinct value{'s' * (k != 1)} in the rows used.")
            norms.append(np.where(failed, np.nan, norm))
            means.append(moment / norms[-1])
            if failed.all():
                break
        return means, norms

    def _sums(self, means: list[np.ndarray], norms: list[np.ndarray]) -> np.ndarray:
        """By group, the sum of the next polynomial's squares, and of those times x."""
        argument = self.argument

        def sums(partition: SamplePartition) -> np.ndarray:
            x, counts, groups = argument(partition)
            squares = counts * polynomials(x, groups, means, norms)[-1] ** 2
            if isinstance(groups, int):
                return np.array([[squares.sum()], [(squares * x).sum()]])
            return np.array([np.bincount(groups, one, argument.group_count) for one in (squares, squares * x)], float)

        return self.sample.fold(lambda partitions: reduce(add, map(sums, partitions)), add, [argument.variable])

    def extremes(self) -> list[np.ndarray]:
        """Each group's smallest and largest value; nothing for a group that has none."""
        argument = self.argument

        def gather(partitions: Iterator[SamplePartition]) -> Extremes:
            extremes = Extremes(argument.group_count)
            for x, _, groups in map(argument, partitions):
                extremes.add(np.broadcast_to(groups, x.shape), x)
            return extremes

        found = self.sample.fold(gather, Extremes.merge, [argument.variable])
        return [pair[np.isfinite(pair)] for pair in np.column_stack([found.lows, found.highs])]

    def observations(self) -> list[np.ndarray]:
        """Each group's values, repeated as often as frequency weights say."""
        name = self.argument.variable.name
        if self.sample.streamed:
            raise FwlError(
                f"'{name}' needs all rows in memory, but this data is streamed. Use bs() with knots=[...] "
                f"instead of df=, or poly(). {self.sample.source.how_to_load} to keep it as it is."
            )
        x, counts, groups = self.argument(self.sample.partition())
        if counts.sum() > max(_MOST_REPEATED, len(counts)):
            raise FwlError(
                f"'{name}' takes its knots from every observation, and the frequency weights count "
                f"{counts.sum():,.0f}, above the limit of {_MOST_REPEATED:,}. Use bs() with knots=[...], or poly()."
            )
        found = [np.empty(0)] * self.argument.group_count
        for group, rows in members_of(groups):
            found[group] = np.repeat(x[rows], counts[rows].astype(np.intp))
        return found


def _cross_sectional(
    training: _TrainingRows, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Transform | ByPartition:
    """Gather the values of every group or, of streamed groups, of those that straddle partitions."""
    from fwl.sample.cross_section import cross_sectional, refuse_to_gather
    from fwl.sample.learnt_ranks import AgainstKnown, WithinPartitions
    from fwl.sample.ranking import Distribution, GroupedRows
    from fwl.sample.straddling import straddling

    sample, argument = training.sample, training.argument
    transform = cross_sectional(argument.call.function, *args, **keywords)
    gathered = np.ones(argument.group_count, bool)
    if sample.streamed:
        count = sample.size
        if argument.groups is not None and not argument.frequency:
            gathered, count = sample.remember(argument.groups, lambda: straddling(sample, argument.groups))
        advice = f"Sort the data by its groups, if it has any. {sample.source.how_to_load} to keep it as it is."
        refuse_to_gather(count, f"'{argument.variable.name}'", advice)

    def pick(partition: SamplePartition) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, counts, groups = argument(partition)
        codes = np.broadcast_to(np.int32(groups), x.shape)
        picked = slice(None) if gathered.all() else gathered[codes]
        return x[picked], counts[picked] if argument.frequency else np.empty(0), codes[picked]

    x, counts, groups = map(np.concatenate, zip(*sample.map(pick, [argument.variable]), strict=True))
    known = Distribution.of(x, GroupedRows(groups, argument.group_count), counts if argument.frequency else None)
    if gathered.all():
        return AgainstKnown(transform, known)
    return WithinPartitions(transform, known, straddles=gathered, scans=sample.scans)


def _splines(training: _TrainingRows, request: SplineRequest) -> Transform:
    by_group: dict[int, Spline] = {}
    keys: tuple[int, ...] = ()
    for group, values in enumerate(training.extremes() if request.needs_range_only else training.observations()):
        try:
            by_group[group] = request.learn(values)
        except ValueError as error:
            training.failures.setdefault(group, str(error))
        else:
            keys = keys or tuple(by_group[group].basis.columns)
    return GroupSplines(by_group, keys)


def _scale(
    training: _TrainingRows, center: bool | float = True, scale: bool | float = True, ddof: float = 1
) -> Transform:
    ones = np.ones(training.argument.group_count)
    if scale is not True:
        if center is True:
            (centres,), _ = training.recurrence(0)
        else:
            centres = float(center) * ones
        return Scaling(centres, units=float(scale or 1) * ones)
    means, norms = training.recurrence(1)
    centres = means[0] if center is True else float(center) * ones
    counts = norms[0]
    squares_about_centre = norms[-1] + counts * (means[0] - centres) ** 2
    return Scaling(centres, units=np.sqrt(squares_about_centre / (counts - float(ddof))))


def _center(training: _TrainingRows) -> Transform:
    return _scale(training, scale=False)


def _standardize(training: _TrainingRows, center: bool = True, rescale: bool = True, ddof: float = 0) -> Transform:
    return _scale(training, center=center, scale=rescale, ddof=ddof)


def _poly(training: _TrainingRows, degree: int = 1, raw: bool = False) -> Transform:
    if degree not in range(1, MOST_DEGREE + 1):
        raise ValueError(f"the degree must be a whole number between 1 and {MOST_DEGREE}.")
    return Powers(int(degree)) if raw else OrthogonalPolynomials(*training.recurrence(int(degree)))


_LEARNERS: dict[str, Callable[..., Transform]] = {
    "center": _center,
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
}
