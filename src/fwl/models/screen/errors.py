"""Which standard errors a screen's arguments ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fwl.checks import described, whole_number
from fwl.errors import FwlError, listing, unknown
from fwl.formula.spec import Key, key_name
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Estimator, Iid
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.inference.covariance.serial import DriscollKraay
from fwl.projection.grouped.partialling import Partialling

# The periods that every outcome spans, or those of some outcomes by name.
Horizons = int | Mapping[str, int | None] | None


@dataclass(frozen=True, kw_only=True)
class ScreenErrors:
    """How a screen finds its standard errors."""

    estimator: Estimator  # of the pooled slopes
    long_run: LongRun  # of means over the groups
    by_default: bool  # whether the user left the estimator open, so that overlapping slopes override it

    def clusters_only_by(self, groups: Key) -> bool:
        """Whether the estimator has one way of clustering, and that by these ids."""
        estimator = self.estimator
        return isinstance(estimator, Clustered) and [set(key) for key in estimator.clusters] == [set(groups)]

    def label(self, overlapping: int) -> str:
        """How they are named under a table in which so many signals' slopes overlap."""
        estimator = self.estimator
        if self.long_run.overlaps:
            return f"equal-weighted cosine (horizon {self.long_run.horizon})"
        if isinstance(estimator, DriscollKraay):
            return "Driscoll-Kraay" if estimator.lags is None else f"Driscoll-Kraay, {estimator.lags} lags"
        label = _name_of(estimator)
        if overlapping:
            label += f"; equal-weighted cosine for {overlapping:,} whose slopes persist"
        return label


def _name_of(estimator: Estimator) -> str:
    if isinstance(estimator, Iid):
        return "iid"
    name = estimator.kind.upper() if hasattr(estimator, "kind") else type(estimator).__name__
    if isinstance(estimator.without_leverage, Clustered):
        return f"{name} clustered by {' and '.join(map(key_name, estimator.keys))}"
    return name


def label_errors(errors: Mapping[str, ScreenErrors], overlapping: Mapping[str, int]) -> str:
    """How all outcomes' errors are named, given how many signals' slopes overlap under each."""
    outcomes_by_kind: dict[str, list[str]] = {}
    for outcome, own in errors.items():
        outcomes_by_kind.setdefault(own.label(overlapping=0), []).append(outcome)
    labels = []
    for outcomes in outcomes_by_kind.values():
        label = errors[outcomes[0]].label(sum(overlapping[outcome] for outcome in outcomes))
        labels.append(label if len(outcomes_by_kind) == 1 else f"{listing(outcomes, 4)}: {label}")
    return ". ".join(labels)


def errors_by_outcome(
    data: Any,
    model: Partialling,
    outcomes: Sequence[str],
    *,
    vcov: Vcov,
    cluster: Cluster,
    horizon: Horizons,
    lags: int | None,
) -> dict[str, ScreenErrors]:
    """Each outcome's errors for the public arguments."""
    return {
        outcome: choose_errors(data, model, vcov=vcov, cluster=cluster, long_run=LongRun.of(lags, own))
        for outcome, own in horizons_by_outcome(horizon, outcomes).items()
    }


def horizons_by_outcome(horizon: Horizons, outcomes: Sequence[str]) -> dict[str, int | None]:
    """The periods that each outcome spans; None where the user did not say."""
    if isinstance(horizon, list | tuple) or getattr(horizon, "ndim", 0) > 0:
        raise FwlError(
            f"horizon must be a whole number or a dict by outcome, such as {{{outcomes[-1]!r}: 21}}, "
            f"not {described(horizon)}."
        )
    if not isinstance(horizon, Mapping):
        return dict.fromkeys(outcomes, None if horizon is None else whole_number(horizon, "horizon", least=1))
    horizons: dict[str, int | None] = dict.fromkeys(outcomes)
    for key, periods in horizon.items():
        if str(key) not in horizons:
            raise FwlError(f"The names in horizon must be among those of y. {unknown('outcome', key, outcomes)}")
        if periods is not None:
            horizons[str(key)] = whole_number(periods, f"The horizon of '{key}'", least=1)
    return horizons


def choose_errors(data: Any, model: Partialling, *, vcov: Vcov, cluster: Cluster, long_run: LongRun) -> ScreenErrors:
    """The errors for some public arguments. It refuses those that contradict each other."""
    by_default = vcov is None and cluster is None
    if not model.by:
        if long_run.overlaps or long_run.lags is not None:
            raise FwlError("horizon= and lags= count periods. Name the column of dates with by=.")
        estimator = choose_estimator(vcov, cluster, data)
    elif not by_default:
        estimator = choose_estimator(vcov, cluster, data, default_clusters=(model.by,))
        _check_within_groups(estimator, vcov, long_run)
    elif long_run.lags and len(model.by) == 1:
        estimator = DriscollKraay(model.by[0].name, long_run.lags)
    else:
        estimator = Clustered("cr1", (model.by,), effective=True)
    return ScreenErrors(estimator=estimator, long_run=long_run, by_default=by_default)


def _check_within_groups(estimator: Estimator, vcov: Vcov, long_run: LongRun) -> None:
    """Refuse an estimator that the user chose and that a screen with `by` cannot honour."""
    if long_run.overlaps:
        raise FwlError(f"horizon={long_run.horizon} sets the covariance. Leave out vcov= and cluster=.")
    if long_run.lags and not estimator.times:
        raise FwlError(f"lags={long_run.lags} sets the covariance. Leave out vcov= and cluster=.")
    if estimator.without_leverage != estimator:
        raise FwlError(
            f"vcov={vcov!r} needs the leverage of each group's controls, which a screen with by= does not have. "
            "Use 'cr1' or 'hc1', or test the signal with regress."
        )
