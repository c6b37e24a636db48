"""What transforms have learnt, in forms that hold no rows and go by the projection's own groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from fwl.columns.column import variables_of
from fwl.data.ids import locate
from fwl.data.needs import Role
from fwl.errors import FwlError
from fwl.formula.variable import Variable
from fwl.projection.grouped.design import GroupedDesign
from fwl.projection.grouped.signal import Signal
from fwl.sample.cross_section import CrossSectional, Winsorizing, ZScoring
from fwl.sample.evaluation import Transform
from fwl.sample.extremes import Extremes
from fwl.sample.learnt import Clipping, GroupSplines, OrthogonalPolynomials, Powers, Scaling
from fwl.sample.learnt_ranks import AgainstKnown, WithinPartitions
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

_RANKS = ("rank", "normal_scores")
_WHY_NO_RANKS = (
    "places a value among all those that it was fitted on, and a fitted projection holds no rows. Use winsorize or "
    "scale; or rank within each date beforehand, with residualize(..., by='date', transform='rank', proportion=0)."
)


def refuse_what_needs_rows(variables: Iterable[Variable], transform: CrossSectional | None) -> None:
    """Refuse the variables and the transform that could not be worked out for a new row without the old ones."""
    if transform is not None and not isinstance(transform, Winsorizing | ZScoring):
        raise FwlError(f"This transform= {_WHY_NO_RANKS}")
    for variable in variables:
        if any(call.function in _RANKS for call in variable.calls):
            raise FwlError(f"'{variable.name}' {_WHY_NO_RANKS}")
        if any(periods for _, periods in variable.dated_columns):
            raise FwlError(
                f"'{variable.name}' reads another period, which new rows may not hold, so this projection cannot be "
                "kept or applied to them. Compute the lag beforehand, as a column."
            )
        if not variable.row_wise:
            raise FwlError(
                f"'{variable.name}' may depend on other rows, so on new data it would not mean what it did in the "
                "fit. Use center(), scale(), winsorize() or poly(), or compute the column beforehand."
            )


def kept_states(
    sample: Sample, grouped: GroupedDesign, variables: Iterable[Variable]
) -> dict[Variable, tuple[Transform, ...]]:
    """The learnt forms of the calls in some variables."""
    stateful = [variable for variable in dict.fromkeys(variables) if variable.calls]
    groups, order, count = sample.rules.groups, np.zeros(1, np.intp), 1
    if stateful and groups is not None and groups.labels is not None:
        own = grouped.levels[grouped.model.by]
        order, count = locate(own.labels, groups.labels, own.name), len(groups.labels[0])

    def kept(variable: Variable, position: int) -> Transform:
        match state := sample.rules.states[variable][position]:
            case Scaling():
                return Scaling(state.centres[order], state.units[order])
            case OrthogonalPolynomials():
                return OrthogonalPolynomials([one[order] for one in state.means], [one[order] for one in state.norms])
            case GroupSplines():
                by_group = {new: state.by_group[old] for new, old in enumerate(order.tolist()) if old in state.by_group}
                return GroupSplines(by_group, state.keys)
            case AgainstKnown(Winsorizing() as shares) | WithinPartitions(Winsorizing() as shares):
                floors, ceilings = clipping_bounds(shares, _extremes_of_call(sample, variable, position, count))
                return Clipping(floors[order], ceilings[order])
        assert isinstance(state, Powers)
        return state

    return {one: tuple(kept(one, position) for position in range(len(one.calls))) for one in stateful}


def clipping_bounds(shares: Winsorizing, clipped: Extremes) -> tuple[np.ndarray, np.ndarray]:
    """The floors and the ceilings, which are the extremes of the values that they have clipped."""
    unbounded = np.full(len(clipped.lows), np.inf)
    return clipped.lows if shares.lower else -unbounded, clipped.highs if shares.upper else unbounded


def signal_extremes(sample: Sample, grouped: GroupedDesign, signals: Sequence[Signal]) -> list[Extremes]:
    """Each signal's extremes in each group."""

    def read(partition: SamplePartition) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for signal in signals:
            values = signal.window(partition, 0, partition.values.table.size)
            yield grouped.groups(partition), values if partition.rows is None else values[partition.rows]

    return _extremes(sample, read, [*grouped.model.by, *variables_of(signals)], len(signals), len(grouped.sizes))


def _extremes_of_call(sample: Sample, variable: Variable, position: int, groups: int) -> Extremes:
    """Those of one call's results, in all the rows: it may have been learnt on some that then left the sample."""
    code = f"_learnt({position}, {variable.calls[position].argument}, '')"

    def read(partition: SamplePartition) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        values = partition.values
        codes = np.zeros(values.table.size, np.intp) if values.groups is None else values.group_codes()
        yield codes, np.asarray(values.evaluate(variable, code), float)

    return _extremes(sample, read, [variable], 1, groups)[0]


def _extremes(
    sample: Sample,
    read: Callable[[SamplePartition], Iterator[tuple[np.ndarray, np.ndarray]]],
    variables: Sequence[Variable],
    columns: int,
    groups: int,
) -> list[Extremes]:
    """By group, those of the finite values in each column that `read` gives with its groups."""

    def gather(partitions: Iterator[SamplePartition]) -> list[Extremes]:
        found = [Extremes(groups) for _ in range(columns)]
        for partition in partitions:
            for extremes, (codes, values) in zip(found, read(partition) if partition.size else (), strict=False):
                finite = np.isfinite(values)
                extremes.add(codes[finite], values[finite])
        return found

    return sample.fold(gather, lambda own, later: list(map(Extremes.merge, own, later)), variables, Role.NUMBER)
