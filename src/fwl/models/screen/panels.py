"""What a screen finds in each group, before anything is pooled: each outcome's sample and each signal's moments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fwl.checks import flag, name_list
from fwl.data.sources.opening import column_names
from fwl.data.sources.source import Source
from fwl.errors import BadValues
from fwl.formula.expression import expression
from fwl.formula.lag_call import mentions_lags
from fwl.formula.terms import listed_lags
from fwl.formula.variable import Lag, column
from fwl.kernels.group_solve import Moments
from fwl.models.panel import build_panel_sample, open_panel
from fwl.models.screen.clusters import SignalScores
from fwl.models.screen.ranks import RankCorrelator, can_rank, columns_at_once
from fwl.models.signal_transform import parse_transform, transform_signals
from fwl.projection.grouped.design import GroupedDesign, build_grouped_design
from fwl.projection.grouped.engine import project
from fwl.projection.grouped.partialling import Partialling
from fwl.projection.grouped.results import in_sets, signals_at_once
from fwl.projection.grouped.scores import Groupings
from fwl.projection.grouped.signal import Signal, named_signal
from fwl.sample.cross_section import CrossSectional, Ranking
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules


@dataclass(frozen=True, kw_only=True)
class ScreenSpec:
    """Which signals are screened against which outcomes, before any data is read."""

    outcomes: list[str]
    signals: list[str]
    model: Partialling
    transform: CrossSectional | None
    rank_ic: bool

    @classmethod
    def of(
        cls,
        y: str | Iterable[str],
        signals: str | Iterable[str],
        model: Partialling,
        *,
        transform: str | None,
        rank_ic: bool,
    ) -> ScreenSpec:
        """From the user's arguments."""
        return cls(
            outcomes=_with_lags_listed(name_list(y, "y"), model),
            signals=_with_lags_listed(name_list(signals, "signals"), model),
            model=model,
            transform=parse_transform(transform),
            rank_ic=flag(rank_ic, "rank_ic"),
        )


def _with_lags_listed(names: list[str], model: Partialling) -> list[str]:
    """The names, with one for each period of those such as `lag(x, [1, 2])`."""
    if model.beforehand.index is None:
        return names
    return list(dict.fromkeys(one for name in names for one in listed_lags(name) or [name]))


class OutcomePanel(NamedTuple):
    """The rows that have one outcome and all that is partialled out."""

    outcome: str
    sample: Sample
    grouped: GroupedDesign


class ProjectedSignal(NamedTuple):
    """One signal's results by group, or the refusal that it alone causes."""

    signal: Signal
    moments: Moments
    by_cluster: SignalScores | None = None
    rank_ics: np.ndarray | None = None  # if they were asked for and can be found
    refusal: str = ""

    def of_groups(self, groups: np.ndarray) -> ProjectedSignal:
        """The results in some groups, in their order."""
        rank_ics = None if self.rank_ics is None else self.rank_ics[groups]
        return self._replace(moments=self.moments.of_groups(groups), rank_ics=rank_ics)


def outcome_panels(data: Any, spec: ScreenSpec, also: SampleRules, threads: int | None) -> Iterator[OutcomePanel]:
    """Each outcome's sample and design in turn. `also` holds the ids of a covariance."""
    calls = [name for name in (*spec.outcomes, *spec.signals) if mentions_lags(name)]
    columns = column_names(data, {}) if calls else []
    lags = {name: expression(name) for name in calls if name not in columns}
    rules = spec.model.rules(replace(also, numbers=tuple(lags.get(name) or column(name) for name in spec.outcomes)))
    # As a lag of no periods, a signal is formed on all the rows and has gaps of its own.
    signals = tuple(Lag(lags[name], 0).variable for name in spec.signals if name in lags)
    rules = replace(rules, beforehand=replace(rules.beforehand, signals=signals))
    source = _open(data, rules, [name for name in spec.signals if name not in lags])
    for name, outcome in zip(spec.outcomes, rules.numbers, strict=True):
        sample = build_panel_sample(source, replace(rules, numbers=(outcome,)), threads)
        yield OutcomePanel(name, sample, build_grouped_design(sample, spec.model, outcome=outcome))


def _open(data: Any, rules: SampleRules, signals: list[str]) -> Source:
    """The data with all the signals read ahead, unless one is bad: then each is read when it is needed."""
    try:
        return open_panel(data, rules, signals)
    except BadValues as error:
        if error.column not in signals:
            raise
    return open_panel(data, rules)


def project_signals(
    panel: OutcomePanel, spec: ScreenSpec, scores_by: Groupings | None = None
) -> Iterator[list[ProjectedSignal]]:
    """The signals in their order, in sets that take little memory."""
    sample, grouped = panel.sample, panel.grouped
    correlator = RankCorrelator(sample, grouped) if spec.rank_ic and can_rank(grouped) else None
    at_once = signals_at_once(len(grouped.sizes))
    if scores_by:
        at_once = min(at_once, scores_by.signals_at_once)
    if spec.transform:
        at_once = min(at_once, columns_at_once(sample, grouped))

    def project_together(signals: Sequence[Signal]) -> list[ProjectedSignal]:
        signals = transform_signals(sample, grouped, signals, spec.transform)
        projected = project(sample, grouped, signals, scores_by=scores_by)
        moments, rank_ics = projected.results.moments, None
        if correlator:
            rank_ics = correlator.correlations(signals, moments, are_ranks=spec.transform == Ranking())
        return [
            ProjectedSignal(
                signal,
                moments.of_signal(j),
                by_cluster=SignalScores.of(projected.scores, j),
                rank_ics=None if rank_ics is None else rank_ics[:, j],
            )
            for j, signal in enumerate(signals)
        ]

    def project_each(signals: Sequence[Signal]) -> list[ProjectedSignal]:
        """If one of the signals is refused, halve them until it stands alone."""
        try:
            return project_together(signals)
        except BadValues as error:
            if error.column not in [signal.name for signal in signals]:
                raise
            if len(signals) == 1:
                no_rows = Moments.zeros(len(grouped.sizes), 1).of_signal(0)
                return [ProjectedSignal(signals[0], no_rows, refusal=str(error))]
        half = len(signals) // 2
        return project_each(signals[:half]) + project_each(signals[half:])

    lags = {variable.name: variable for variable in sample.rules.beforehand.signals}
    return map(project_each, in_sets([named_signal(name, lags.get(name)) for name in spec.signals], at_once))


def slopes_of(moments: Moments) -> np.ndarray:
    """The outcome's slope on the signal in each group; NaN where nothing of the signal is left."""
    return moments.xy / np.where(moments.xx > 0, moments.xx, np.nan)
