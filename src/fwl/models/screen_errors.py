"""Which standard errors a screen's arguments ask for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fwl.errors import FwlError
from fwl.formula.spec import Key, key_name
from fwl.inference.covariance.clustered import Clustered
from fwl.inference.covariance.estimator import Estimator, Iid
from fwl.inference.covariance.long_run import LongRun
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.inference.covariance.serial import DriscollKraay
from fwl.projection.grouped.partialling import Partialling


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
            label += f"; equal-weighted cosine for {overlapping:,} whose slopes overlap"
        return label


def _name_of(estimator: Estimator) -> str:
    if isinstance(estimator, Iid):
        return "iid"
    name = estimator.kind.upper() if hasattr(estimator, "kind") else type(estimator).__name__
    if isinstance(estimator.without_leverage, Clustered):
        return f"{name} clustered by {' and '.join(map(key_name, estimator.keys))}"
    return name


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
