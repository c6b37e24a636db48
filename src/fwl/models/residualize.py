"""`Projection` and `residualize`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.checks import column_name, described, flag, name_list
from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.data.raw import kind_of
from fwl.data.sources.source import MemorySource
from fwl.errors import BadValues, DataChanged, FwlError
from fwl.formula.variable import column
from fwl.models.signal_values import names_in, unpack
from fwl.projection.grouped.design import build_grouped_design, build_panel_sample, open_panel, parse_partialling, whole
from fwl.projection.grouped.moments import signal_batches
from fwl.projection.grouped.rescaling import Rescaling, group_table, losses, warn_of_losses
from fwl.projection.grouped.signal import Signal, named_signal
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules

if TYPE_CHECKING:
    import pandas as pd

    from fwl.projection.grouped.engine import Projected


class Projection:
    """The projection on controls and absorbed effects, built once and applied to any columns.

    Args:
        data: As for `regress`.
        controls: A formula string, or a list of literal column names. There is a constant unless it says `0 +`.
        absorb: Absorbed effects, as right of a formula's bar, or a list of literal column names.
        weights: The column of weights. Rows with weight zero get NaN.
        by: A column, or several: each of its groups, such as each date, gets a projection of its own.
        min_size: A column gets NaN in a group, or a window, where it has fewer usable rows than this.
        window: Project each row on the last so many usable rows of its group, itself included. It needs `time`.
        time: The column that puts each group's rows in order.
        lag: End each window this many usable rows earlier. With 1, a row has no part in its own coefficients.
        columns: Columns that will be residualized later, so that a file or query is read once and in the right parts.
        threads: How many threads to use; by default one per core.
    """

    def __init__(
        self,
        data: Any,
        *,
        controls: str | Iterable[str] | None = None,
        absorb: str | Iterable[str] | None = None,
        weights: str | None = None,
        by: str | Sequence[str] | None = None,
        min_size: int | None = None,
        window: int | None = None,
        time: str | None = None,
        lag: int = 0,
        columns: Sequence[str] = (),
        threads: int | None = None,
    ) -> None:
        model, self._window = parse_partialling(data, controls, absorb, weights, by, min_size), None
        lag = whole(lag, "lag", 0)
        if window is None and (time is not None or lag):
            raise FwlError("time= and lag= have no effect without window=. For a projection per date, use by=.")
        if window is not None and time is None:
            raise FwlError("window= needs time=, the column that puts the rows in order.")
        rules = model.rules(SampleRules(times=() if time is None else (column(column_name(time, "time")),)))
        names = () if columns is None else name_list(columns, "columns", allow_empty=True)
        self._sample = build_panel_sample(open_panel(data, rules, names), rules, threads)
        self._grouped = build_grouped_design(self._sample, model, residuals_only=window is None)
        if window is not None:
            from fwl.projection.grouped.windows import Windows

            length = whole(window, "window", 2)
            self._window = Windows(self._sample, self._grouped, length, min_size or length, lag)
        self._sample.exposed = True

    def __repr__(self) -> str:
        model = self._grouped.model
        parts = {
            "controls": " + ".join(term.name for term in model.terms),
            "absorb": " + ".join(effect.name for effect in model.effects),
            "by": "^".join(variable.name for variable in model.by),
        }
        groups = f" in {len(self._grouped.sizes):,} groups" if model.by else ""
        listed = "".join(f", {name}={text!r}" for name, text in parts.items() if text)
        return f"Projection({self._sample.size:,} rows{groups}{listed})"

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that get NaN in every column, by reason."""
        return self._sample.dropped_rows

    def residualize(self, columns: Any, *, proportion: float = 1.0, standardize: bool = False) -> Any:
        """Columns less their projections, each found on that column's own non-missing rows.

        Args:
            columns: A name or a list of names, which gives a frame of the data's type with the same rows and index.
                Or an array, Series or frame with one row per input row, which gives the same kind back.
            proportion: The share of the projection to subtract.
            standardize: Give the result mean 0 and standard deviation 1 in each group.

        A column is NaN in a group where nothing of it is left, with a warning; `diagnose` has the reasons.
        """
        finish = _finish(proportion, standardize)
        signals, restore = self._signals(columns)
        with self._sample.checked():
            sample, compute, variables = self._computer(signals, finish)
            if restore is not None:
                parts = list(sample.batches(lambda partition, _: _joined(compute(partition), 0), variables))
                return restore(_joined(parts, 1))
            names = [signal.name for signal in signals]
            return sample.frame(
                lambda partition, _: dict(zip(names, chain(*compute(partition)), strict=True)), names, variables
            )

    def batches(
        self, columns: str | Iterable[str], *, proportion: float = 1.0, standardize: bool = False
    ) -> Iterator[dict[str, np.ndarray]]:
        """What `residualize` gives for named columns, as consecutive batches of rows. Only a few are held at a time."""
        finish, names = _finish(proportion, standardize), name_list(columns, "columns")
        self._catch_up(names)
        with self._sample.checked():
            sample, compute, variables = self._computer([named_signal(name) for name in names], finish)
            return sample.batches(
                lambda partition, _: dict(zip(names, chain(*compute(partition)), strict=True)), variables
            )

    def diagnose(self, columns: Any) -> pd.DataFrame:
        """A row per column and group: `nobs`, the `surviving_share` of its variance, and a `status`."""
        from fwl.projection.grouped.engine import project

        if self._window is not None:
            raise FwlError("diagnose describes groups, and with window= every row has a window of its own.")
        signals = self._signals(columns)[0]
        with self._sample.checked():
            return group_table(
                self._grouped, [s.name for s in signals], project(self._sample, self._grouped, signals).moments
            )

    def _computer(
        self, signals: list[Signal], finish: Rescaling
    ) -> tuple[Sample, Callable[[SamplePartition], list[np.ndarray]], list]:
        """The sample to pass over, what gives a partition's results in lots of signals, and what that reads."""
        from fwl.projection.grouped.engine import project

        sample, grouped = self._sample, self._grouped
        if self._window is not None:
            partition = sample.partition(needs=sample.needs(variables_of(signals), Role.NUMBER))
            rolled = self._window.residuals([signal.tied(partition) for signal in signals], finish)
            return sample, lambda _: [rolled], []
        lots, causes = [], []
        for some in signal_batches(signals, len(grouped.sizes)):
            projected = project(sample, grouped, some, residuals=True)
            sample = projected.sample
            causes += losses(grouped, [signal.name for signal in some], projected.moments)
            lots.append(_finisher(projected, finish))
        warn_of_losses(causes, sample)
        sample.needs(variables_of(signals), Role.NUMBER)  # settles how the last pass reads them
        return sample, lambda partition: [lot(partition) for lot in lots], [*grouped.variables, *variables_of(signals)]

    def _catch_up(self, names: list[str]) -> None:
        """Take in columns that the caller's frame has gained, and refuse where its changes would go unnoticed."""
        source = self._sample.source
        if not isinstance(source, MemorySource):
            return
        table = source.table({})
        edited = [name for name in names if table.edited(name)]
        for name in set(edited).intersection(table.names):
            raise DataChanged(
                f"Column '{name}' has changed since this Projection first saw it. Pass its values, as in "
                f"residualize(data['{name}']), or build the Projection again."
            )
        # Values from outside the snapshot must still line up with its rows.
        if edited or not names:
            own = self._sample.needs(self._sample.rules.roles())
            if changed := next((f"column '{name}'" for name in own if table.edited(name)), "rows" * table.reordered()):
                raise DataChanged(f"The data's {changed} changed after this Projection was built. Build it again.")
        for name in edited:
            table.refresh(name)

    def _signals(self, columns: Any) -> tuple[list[Signal], Callable[[np.ndarray], Any] | None]:
        """The signals, and for values that the caller holds, what gives the results the same form."""
        names = names_in(columns)
        self._catch_up(names)
        if names:
            return [named_signal(name) for name in names], None
        raws, index, restore = unpack(columns)
        sample = self._sample
        bounds = np.cumsum([0, *(part.rows for part in sample.scans)]).tolist()
        own_index = None if sample.streamed else sample.partition().values.table.index
        if index is not None and own_index is not None and not index.equals(own_index):
            raise FwlError("The values have another index than the data. Reindex them, or pass a plain array.")
        for name, raw in raws.items():
            if len(raw) != bounds[-1]:
                raise FwlError(
                    f"The values have {len(raw):,} rows, but the data has {bounds[-1]:,}. Pass one for each."
                )
            if kind_of(raw) != "number":
                raise BadValues(f"'{name}' must be numeric to be residualized. Convert it to numbers.", column=name)

        def signal(name: str, raw: Any) -> Signal:
            return Signal(name, read=lambda partition: raw[bounds[partition.position] : bounds[partition.position + 1]])

        return [signal(name, raw) for name, raw in raws.items()], restore


def _finisher(projected: Projected, finish: Rescaling) -> Callable[[SamplePartition], np.ndarray]:
    """What gives a partition's results for some signals. It is small enough to send to a worker."""
    job, ready = projected.job, projected.residuals
    apply = finish.of_groups(job.grouped, job.signals, projected.moments)
    if ready is None:
        return lambda partition: apply(partition, job.residuals(partition), 1)
    apply(projected.sample.partition(), ready, projected.sample.threads)
    return lambda _: ready


def _joined(arrays: list[np.ndarray], axis: int) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _finish(proportion: float, standardize: bool) -> Rescaling:
    if not isinstance(proportion, Real) or not math.isfinite(proportion) or not 0 <= proportion <= 1:
        raise FwlError(
            f"proportion is the share of the projection to subtract, from 0 to 1, not {described(proportion)}."
        )
    return Rescaling(1 - float(proportion), flag(standardize, "standardize"))


def residualize(
    data: Any,
    columns: Any,
    *,
    controls: str | Iterable[str] | None = None,
    absorb: str | Iterable[str] | None = None,
    weights: str | None = None,
    by: str | Sequence[str] | None = None,
    proportion: float = 1.0,
    standardize: bool = False,
    min_size: int | None = None,
    window: int | None = None,
    time: str | None = None,
    lag: int = 0,
    threads: int | None = None,
) -> Any:
    """The named columns net of controls and absorbed effects, in the data's frame type, with its rows and index.

    Each column is projected on its own non-missing rows. The arguments are those of `Projection` and of its
    `residualize`.
    """
    _finish(proportion, standardize)
    names = names_in(columns)
    options: dict[str, Any] = {"min_size": min_size, "window": window, "time": time, "lag": lag, "threads": threads}
    projection = Projection(data, controls=controls, absorb=absorb, weights=weights, by=by, columns=names, **options)
    return projection.residualize(names or columns, proportion=proportion, standardize=standardize)
