"""The `vcov` and `cluster` arguments to an estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fwl.data.opening import column_names
from fwl.errors import FwlError, unknown
from fwl.inference.cluster import MOST_DIMENSIONS, Clustered
from fwl.inference.covariance import Estimator, Iid
from fwl.inference.hetero import Hetero
from fwl.inference.jackknife import Jackknife
from fwl.inference.small_clusters import BiasReduced
from fwl.model.formula import parse_keys

Vcov = str | Estimator | Mapping[str, str] | None
Cluster = str | Sequence[str] | None

_KINDS = ("iid", "hc0", "hc1", "hc2", "hc3", "cr0", "cr1", "cr2", "cr3")
_ALIASES = {"hetero": "hc1", "robust": "hc1", "cluster": "cr1"} | {f"crv{i}": f"cr{i}" for i in range(4)}


def choose_estimator(vcov: Vcov, cluster: Cluster, data: Any = None) -> Estimator:
    """The estimator that the arguments name. The data tells a column called `a + b` from two clusters."""
    if isinstance(vcov, Estimator | Mapping) and cluster is not None:
        raise FwlError(f"vcov={vcov!r} already says how rows are grouped. Leave out cluster=.")
    if isinstance(vcov, Estimator):
        return vcov
    if isinstance(vcov, Mapping) and len(vcov) == 1:
        ((vcov, cluster),) = vcov.items()
    kind = str(vcov).lower() if vcov is not None else "iid" if cluster is None else "cr1"
    kind = _ALIASES.get(kind, kind)
    if kind in ("nw", "dk"):
        raise FwlError(f"Write vcov={vcov!r} as fwl.NeweyWest(time, unit) or fwl.DriscollKraay(time).")
    if kind not in _KINDS:
        raise unknown("covariance", vcov, _KINDS)
    if kind.startswith("cr"):
        return _clustered(kind, cluster, data)
    if cluster is not None:
        raise FwlError(
            f"vcov='{vcov}' does not cluster. With cluster=, use 'cr0', 'cr1' (the default), 'cr2' or 'cr3'."
        )
    return Iid() if kind == "iid" else Hetero(kind)


def _clustered(kind: str, cluster: Cluster, data: Any) -> Estimator:
    if not isinstance(cluster, str | list | tuple | None):
        raise FwlError(f"cluster must name a column of the data, not be a {type(cluster).__name__}.")
    if not cluster:
        raise FwlError(f"vcov='{kind}' needs cluster=: the name of a column, 'a^b', or a list of them.")
    keys = parse_keys(cluster, lambda: () if data is None else column_names(data, {}))
    if len(keys) > MOST_DIMENSIONS:
        raise FwlError(f"cluster= has {len(keys)} dimensions, and the limit is {MOST_DIMENSIONS}.")
    if kind in ("cr0", "cr1"):
        return Clustered(kind, keys)
    if len(keys) > 1:
        raise FwlError(f"vcov='{kind}' takes one cluster. For multiway clustering use 'cr1'.")
    return (BiasReduced if kind == "cr2" else Jackknife)(kind, keys)
