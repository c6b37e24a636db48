"""Residuals of many columns on the same controls and effects, within groups or in rolling windows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fwl.checks import described, flag, name_list
from fwl.columns.column import variables_of
from fwl.data.needs import Role
from fwl.errors import FwlError
from fwl.formula.spec import key_name
from fwl.formula.variable import Variable
from fwl.kernels.group_solve import Moments
from fwl.models import universe
from fwl.models.panel import build_panel_sample, open_panel
from fwl.models.signal_losses import describe_losses, status_table, warn_of_losses, warn_of_unidentified
from fwl.models.signal_transform import transform_signals, transformed_at_once
from fwl.models.signal_values import given_signals, named_signals
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.engine import Projected, project
from fwl.projection.grouped.outside import OutsideProjector
from fwl.projection.grouped.outside_rows import OutsideRows
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.rescaling import GroupRescaler, Rescaling
from fwl.projection.grouped.results import in_sets, signals_at_once
from fwl.projection.grouped.signal import Signal
from fwl.sample.cross_section import CrossSectional
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules

if TYPE_CHECKING:
    import pandas as pd

    from fwl.projection.grouped.windows import WindowRule, Windows


def parse_rescaling(*, proportion: float, standardize: bool) -> Rescaling:
    """What the public arguments ask to be done to the residuals."""
    if not isinstance(proportion, Real) or not 0 <= proportion <= 1:
        raise FwlError(
            f"proportion is the share of the projection to subtract, from 0 to 1, not {described(proportion)}."
        )
    return Rescaling(kept=1 - float(proportion), standardize=flag(standardize, "standardize"))


@dataclass(frozen=True)
class PreparedPanel:
    """The rows and the design on which any signals can be projected."""

    sample: Sample
    grouped: GroupedDesign
    windows: Windows | None
    outside: OutsideRows | None  # if there is a universe

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The rows that get NaN for every signal, by reason."""
        return self.sample.dropped_rows if self.outside is None else universe.dropped_rows(self.sample, self.outside)

    def describe(self) -> str:
        """Its size and what is partialled out, in one line."""
        model = self.grouped.model
        arguments = {
            "controls": " + ".join(term.name for term in model.terms),
            "absorb": " + ".join(effect.name for effect in model.effects),
            "by": key_name(model.by),
            "fit_on": model.universe and model.universe.name,
        }
        groups = f" in {len(self.grouped.sizes):,} groups" if model.by else ""
        listed = "".join(f", {name}={text!r}" for name, text in arguments.items() if text)
        return f"{self.sample.size:,} rows{groups}{listed}"


def prepare_panel(
    data: Any, model: Partialling, *, window: WindowRule | None, columns: Sequence[str] | None, threads: int | None
) -> PreparedPanel:
    """Open the data with `columns` in mind, fix the sample and build the design."""
    rules = model.rules(SampleRules(times=() if window is None else (window.time,)))
    universe.check_universe(rules, rolling=window is not None)
    names = () if columns is None else name_list(columns, "columns", allow_empty=True)
    sample = build_panel_sample(open_panel(data, rules, names), rules, threads)
    grouped = build_grouped_design(sample, model, residuals_only=window is None, rolling=window is not None)
    windows = None
    if window is not None:
        from fwl.projection.grouped.windows import Windows

        windows = Windows(sample, grouped, window)
    return PreparedPanel(sample, grouped, windows, OutsideRows.of(sample, grouped))


def residualize_columns(
    panel: PreparedPanel, columns: Any, rescaling: Rescaling, transform: CrossSectional | None
) -> Any:
    """The residuals of named columns as a frame of the data's type, or of given values in their own form."""
    signals, restore = given_signals(panel.sample, columns)
    with panel.sample.checked():
        sample, sets, variables = _prepare_last_pass(panel, signals, rescaling, transform)
        if restore is None:
            names = [signal.name for signal in signals]
            return sample.frame(lambda partition, _: _by_name(names, sets, partition), names, variables)
        by_partition = sample.batches(lambda partition, _: _joined([one(partition) for one in sets], 0), variables)
        return restore(_joined(list(by_partition), 1))


def residual_batches(
    panel: PreparedPanel, columns: str | Iterable[str], rescaling: Rescaling, transform: CrossSectional | None
) -> Iterator[dict[str, np.ndarray]]:
    """The residuals of named columns, a partition at a time."""
    names = name_list(columns, "columns")
    signals = named_signals(panel.sample, names)
    with panel.sample.checked():
        sample, sets, variables = _prepare_last_pass(panel, signals, rescaling, transform)
        return sample.batches(lambda partition, _: _by_name(names, sets, partition), variables)


def diagnose_columns(panel: PreparedPanel, columns: Any, transform: CrossSectional | None) -> pd.DataFrame:
    """What is left of each column in each group."""
    if panel.windows is not None:
        raise FwlError("diagnose describes groups, and with window= every row has a window of its own.")
    signals, _ = given_signals(panel.sample, columns)
    sample, grouped = panel.sample, panel.grouped
    with sample.checked():
        by_set = [
            project(sample, grouped, transform_signals(sample, grouped, some, transform)).results.moments
            for some in signal_sets(panel, signals, transform)
        ]
    moments = Moments(*map(np.hstack, zip(*by_set, strict=True)))
    return status_table(sample.source, panel.grouped, [signal.name for signal in signals], moments)


# Gives a partition's results for a set of signals, by signal and row. It may run in another process.
_SetResults = Callable[[SamplePartition], np.ndarray]


class _LastPass(NamedTuple):
    """The pass that hands over the results."""

    sample: Sample
    sets: list[_SetResults]  # in the order of the signals
    variables: list[Variable]  # what they read


def _prepare_last_pass(
    panel: PreparedPanel, signals: list[Signal], rescaling: Rescaling, transform: CrossSectional | None
) -> _LastPass:
    """Do all that must come before any result is known, and warn of signals of which nothing is left."""
    sample, grouped = panel.sample, panel.grouped
    if panel.windows is not None:
        if transform is not None:
            raise FwlError(
                "transform= reads all the rows of a group, and a rolling window must not read later ones. Transform "
                "the columns within dates first, with residualize(..., by='date', transform=..., proportion=0)."
            )
        rolled = panel.windows.residuals(signals, rescaling)
        return _LastPass(sample, sets=[lambda _: rolled], variables=[])
    sets, losses, variables = [], [], list(grouped.variables)
    unidentified: dict[str, int] = {}
    if panel.outside is not None:
        variables += panel.outside.variables
    for given in signal_sets(panel, signals, transform):
        some = transform_signals(sample, grouped, given, transform)
        variables += variables_of(some)
        projected = project(sample, grouped, some, residuals=True)
        sample = projected.sample
        losses += describe_losses(grouped, [signal.name for signal in some], projected.results.moments)
        sets.append(_rescaled(projected, rescaling, panel.outside))
        if panel.outside is not None:
            unidentified |= universe.count_unidentified(sample, panel.outside, given, sets[-1], variables)
    warn_of_losses(losses, sample)
    warn_of_unidentified(unidentified)
    sample.needs(variables_of(signals), Role.NUMBER)  # settles how the last pass reads them
    return _LastPass(sample, sets=sets, variables=variables)


def signal_sets(
    panel: PreparedPanel, signals: list[Signal], transform: CrossSectional | None
) -> list[Sequence[Signal]]:
    """The signals in sets that take little memory."""
    at_once = signals_at_once(len(panel.grouped.sizes))
    return in_sets(signals, at_once if transform is None else min(at_once, transformed_at_once(panel.sample)))


def _rescaled(projected: Projected, rescaling: Rescaling, outside: OutsideRows | None) -> _SetResults:
    projector, ready = projected.projector, projected.residuals
    rescaler = GroupRescaler(rescaling, projector.grouped, projector.signals, projected.results.moments)
    extension = None if outside is None else OutsideProjector(projected, outside)

    def finish(partition: SamplePartition, residuals: np.ndarray, threads: int) -> np.ndarray:
        if extension is None:
            return rescaler.apply(partition, residuals, threads)
        extension.write(partition, residuals, threads)
        return rescaler.apply(partition, residuals, threads, extension.rows.in_partition(partition).known)

    if ready is None:
        return lambda partition: finish(partition, projector.residuals(partition), threads=1)
    finish(projected.sample.partition(), ready, projected.sample.threads)
    return lambda _: ready


def _by_name(names: list[str], sets: list[_SetResults], partition: SamplePartition) -> dict[str, np.ndarray]:
    return dict(zip(names, chain.from_iterable(one(partition) for one in sets), strict=True))


def _joined(arrays: list[np.ndarray], axis: int) -> np.ndarray:
    """Arrays end to end, without a copy if there is only one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)
