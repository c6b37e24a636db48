"""Fitting named columns on a panel, and keeping nothing of it but coefficients, levels and learnt transforms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fwl.data.ids import factorize, label_order
from fwl.data.raw import Raw, concatenate, decoded, take
from fwl.errors import FwlError
from fwl.formula.spec import Key
from fwl.formula.variable import Variable
from fwl.kernels.group_solve import Moments
from fwl.models.fitted.input_types import input_types
from fwl.models.fitted.record import Check, FittedSignal, ProjectionRecord
from fwl.models.fitted.states import clipping_bounds, kept_states, refuse_what_needs_rows, signal_extremes
from fwl.models.fitted.tables import FactoredTables, PartsLayout
from fwl.models.residualize import PreparedPanel, signal_sets
from fwl.models.signal_losses import describe_losses, warn_of_losses
from fwl.models.signal_transform import transform_signals
from fwl.models.signal_values import named_signals, names_in
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.outside_rows import levels_to_know
from fwl.projection.grouped.outside_writer import OutsideWriter
from fwl.projection.grouped.rescaling import Rescaling
from fwl.projection.grouped.signal import Signal
from fwl.sample.cross_section import CrossSectional, Winsorizing
from fwl.sample.partition import Levels
from fwl.sample.sample import Sample


def fit_projection(
    panel: PreparedPanel, columns: Any, rescaling: Rescaling, transform: CrossSectional | None
) -> ProjectionRecord:
    """What gives `residualize_columns` of named columns in the panel's rows, and their like in any others."""
    names = names_in(columns)
    if not names:
        raise FwlError(
            "fit takes the names of columns, by which it finds them in new data. Add the values to the data."
        )
    if panel.windows is not None:
        raise FwlError(
            "With window= or halflife= every row has a fit of its own, so there is none to keep. To keep the latest, "
            "build a Projection on those rows alone, with where=."
        )
    sample, grouped = panel.sample, replace(panel.grouped, keep_fits=True)
    refuse_what_needs_rows(replace(sample.rules, weight=None).roles, transform)
    layout, levels = PartsLayout(grouped), levels_to_know(sample, grouped)
    signals: list[FittedSignal] = []
    checks: list[tuple[Check, ...]] = []
    losses: list[str] = []
    all_signals = named_signals(sample, names)
    with sample.checked():
        for given in signal_sets(panel, all_signals, transform):
            some = transform_signals(sample, grouped, given, transform)
            solved = _solve(sample, layout, some)
            losses += describe_losses(grouped, [signal.name for signal in some], solved.moments)
            scales = _rescale(layout, solved, rescaling)
            bounds = _undo_transform(sample, layout, transform, given, some, solved.table, scales)
            signals += [
                FittedSignal(
                    name=signal.name,
                    fitted=layout.as_sum(solved.table[j], every_number=True),
                    scales=scales[j],
                    bounds=bounds[j],
                    checks=len(checks) + solved.check_lists[j],
                )
                for j, signal in enumerate(some)
            ]
            checks += solved.checks
        numbers = [variable for part in layout.parts for variable, _ in part.numbers]
        variables = [*numbers, *(variable for one in levels for variable in one.key)]
        states, types = kept_states(sample, grouped, variables), input_types(sample, variables)
    warn_of_losses(losses, sample)
    labels, positions = _labels_and_positions(levels)
    return ProjectionRecord(
        description=panel.describe(),
        by=grouped.model.by,
        labels=labels,
        levels=positions,
        states=states,
        types=types,
        parts=layout.parts,
        checks=tuple(checks),
        signals=tuple(signals),
    )


class _SolvedSignals(NamedTuple):
    """The fits of some signals."""

    table: np.ndarray  # of their fitted values
    moments: Moments
    checks: list[tuple[Check, ...]]
    check_lists: list[int]  # by signal: the position of its own among `checks`


class _GroupChecks(NamedTuple):
    """The checks of a fit by factors, in the columns of a table that belong to its groups."""

    columns: np.ndarray
    tables: list[np.ndarray]


def _solve(sample: Sample, layout: PartsLayout, signals: Sequence[Signal]) -> _SolvedSignals:
    """By the sums where they show full rank, as every row with known levels is then identified; else by factors."""
    projected = project(sample, layout.grouped, signals)
    results, table = projected.results, layout.from_sums(projected.results.fits, len(signals))
    left = np.isnan(results.moments.xx) | (not projected.projector.summed)
    for groups, found in results.fits:
        where = np.ix_(groups, found.signals)
        left[where] |= ~found.full_rank & (results.moments.xx[where] > 0)

    found_checks: list[_GroupChecks] = []
    sources: list[tuple[int, ...]] = [()] * len(signals)  # by signal: which of those are its own
    if left.any():
        from fwl.projection.grouped.qr import project_by_factors

        own_signals = projected.projector.signals
        for some, writer in project_by_factors(projected.sample, layout.grouped, own_signals, left, for_outside=True):
            results.put(some)
            if isinstance(writer, OutsideWriter):
                tables, columns = FactoredTables(layout, writer), np.flatnonzero(np.isin(layout.owners, some.groups))
                table[np.ix_(some.signals, columns)] = tables.fitted()[:, columns]
                for j in some.signals.tolist():
                    sources[j] += (len(found_checks),)
                # In a group of too few rows to have a result, the checks would be those rows.
                has_result = np.fmax.reduce(results.moments.xx[:, some.signals], axis=1)[layout.owners[columns]] > 0
                own_checks = [np.where(has_result, one[:, columns], 0.0) for one in tables.checks()]
                found_checks.append(_GroupChecks(columns, [one for one in own_checks if one[0].any()]))
    positions = {own: position for position, own in enumerate(dict.fromkeys(sources))}
    checks = [_joined(layout, [found_checks[k] for k in own]) for own in positions]
    return _SolvedSignals(table, results.moments, checks, [positions[own] for own in sources])


def _joined(layout: PartsLayout, found: Sequence[_GroupChecks]) -> tuple[Check, ...]:
    """Checks for all the groups at once. A later fit overrides an earlier one."""
    checks = []
    for position in range(max((len(one.tables) for one in found), default=0)):
        table = layout.zeros(2)
        for one in found:
            table[:, one.columns] = one.tables[position] if position < len(one.tables) else 0.0
        checks.append(Check(*map(layout.as_sum, table)))
    return tuple(checks)


def _rescale(layout: PartsLayout, solved: _SolvedSignals, rescaling: Rescaling) -> np.ndarray:
    """Make the table that of what is subtracted from each signal, and give the scales by signal and group."""
    moments, table = solved.moments, solved.table
    left = np.where(moments.rows < layout.grouped.model.min_size, 0.0, moments.xx)
    scales = rescaling.scales(rows=moments.rows, weight=moments.weight, total=moments.total, left=left).T.copy()
    lost = np.isnan(scales)
    if rescaling.kept:
        table *= 1 - rescaling.kept
        layout.of(table, layout.constant)[:] += rescaling.kept * rescaling.standardize * moments.mean.T
    for j in np.flatnonzero(lost.any(axis=1)).tolist():  # such a fit may be no more than its group's few rows
        table[j, lost[j, layout.owners]] = 0.0
    return scales


@np.errstate(all="ignore")
def _undo_transform(
    sample: Sample,
    layout: PartsLayout,
    transform: CrossSectional | None,
    given: Sequence[Signal],
    transformed: Sequence[Signal],
    table: np.ndarray,
    scales: np.ndarray,
) -> Sequence[tuple[np.ndarray, np.ndarray] | None]:
    """Make a table and scales apply to the signals as they are given, once those lie within the bounds it returns."""
    if transform is None:
        return [None] * len(given)
    after = signal_extremes(sample, layout.grouped, transformed)
    if isinstance(transform, Winsorizing):
        clipped = [clipping_bounds(transform, extremes) for extremes in after]
        return [(np.where(own > 0, low, 0), np.where(own > 0, high, 0)) for own, (low, high) in zip(scales, clipped)]  # noqa: B905
    # Scaling is a straight line in each group, which its two ends settle.
    for j, (old, new) in enumerate(zip(signal_extremes(sample, layout.grouped, given), after, strict=True)):
        has_result = scales[j] > 0
        units = np.where(has_result, (old.highs - old.lows) / (new.highs - new.lows), 1.0)
        table[j] *= units[layout.owners]
        layout.of(table[j], layout.constant)[:] += np.where(has_result, old.lows - new.lows * units, 0.0)
        scales[j] /= units
    return [None] * len(given)


def _labels_and_positions(levels: Sequence[Levels]) -> tuple[dict[Variable, Raw], dict[Key, tuple[np.ndarray, ...]]]:
    """Each id's distinct labels in rising order, and for each key the positions of its levels among those."""
    by_variable: dict[Variable, list[Raw]] = {}
    for one in levels:
        for variable, own in zip(one.key, one.labels, strict=True):
            by_variable.setdefault(variable, []).append(_plain(own))
    labels, places = {}, {}
    for variable, columns in by_variable.items():
        ids = factorize(concatenate(columns)).compact()
        order = label_order(ids.labels)
        labels[variable] = take(ids.labels[0], order)
        codes = np.argsort(order).astype(np.int64).take(ids.codes)
        places[variable] = iter(np.split(codes, np.cumsum([len(own) for own in columns])))
    return labels, {one.key: tuple(next(places[variable]) for variable in one.key) for one in levels}


def _plain(labels: Raw) -> Raw:
    """Labels as a file holds them: floats as doubles, and no category's dictionary, which may hold other values."""
    if isinstance(labels, np.ndarray):
        return labels.astype(np.float64) if labels.dtype.kind == "f" else labels
    return decoded(labels)
