"""The `vcov` and `cluster` arguments to an estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from fwl.checks import described
from fwl.data.sources.opening import column_names
from fwl.errors import FwlError, unknown
from fwl.formula.parse import parse_keys
from fwl.formula.spec import Key
from fwl.inference.covariance.bias_reduced import BiasReduced
from fwl.inference.covariance.clustered import MOST_DIMENSIONS, Clustered
from fwl.inference.covariance.estimator import Estimator, Iid
from fwl.inference.covariance.hetero import Hetero
from fwl.inference.covariance.jackknife import Jackknife

Vcov = str | Estimator | Mapping[str, str] | None
Cluster = str | Sequence[str] | None

_KINDS = ("iid", "hc0", "hc1", "hc2", "hc3", "cr0", "cr1", "cr2", "cr3")
_ALIASES = {"hetero": "hc1", "robust": "hc1"} | {f"crv{i}": f"cr{i}" for i in range(4)}


def choose_estimator(
    vcov: Vcov, cluster: Cluster, data: Any = None, default_clusters: tuple[Key, ...] = ()
) -> Estimator:
    """The estimator that the arguments name. The data tells a column called `a + b` from two clusters.

    `default_clusters` serve a kind of covariance that needs clusters if `cluster` names none.
    """
    if _asks_for_conley(vcov):
        raise FwlError(
            "Write Conley errors as vcov=fwl.Conley('lat', 'lon', cutoff_km=100), with your own columns and cutoff. "
            "For fixest's weights add kernel='uniform'."
        )
    if isinstance(vcov, Estimator | Mapping) and cluster is not None:
        raise FwlError(f"vcov={vcov!r} already says how rows are grouped. Leave out cluster=.")
    if isinstance(vcov, Estimator):
        return vcov
    if isinstance(vcov, Mapping) and len(vcov) == 1:
        ((vcov, cluster),) = vcov.items()
    if not isinstance(vcov, str | None):
        raise FwlError(f"vcov must name a covariance, as 'hc1' or {{'CRV1': 'firm'}} do, not be {described(vcov)}.")
    kind = vcov.lower() if vcov is not None else "iid" if cluster is None else "cluster"
    kind = _ALIASES.get(kind, kind)
    if kind in ("nw", "dk"):
        raise FwlError(f"Write vcov={vcov!r} as fwl.NeweyWest(time, unit) or fwl.DriscollKraay(time).")
    if kind not in (*_KINDS, "cluster"):
        raise unknown("covariance", vcov, _KINDS)
    if kind.startswith("c"):
        return _clustered(kind, _cluster_keys(cluster, data) or default_clusters)
    if cluster is not None:
        raise FwlError(f"vcov='{vcov}' does not cluster. With cluster=, leave it out or use 'cr0' to 'cr3'.")
    return Iid() if kind == "iid" else Hetero(kind)


def _asks_for_conley(vcov: object) -> bool:
    """Whether this is another program's way, such as "conley(100) ~ lat + lon" or a dict of the settings."""
    if isinstance(vcov, Mapping):
        return any(_asks_for_conley(key) or key in ("lat", "lon", "cutoff") for key in vcov)
    name = vcov.__name__ if isinstance(vcov, type) else vcov
    return isinstance(name, str) and any(word in name.lower() for word in ("conley", "spatial"))


def _cluster_keys(cluster: Cluster, data: Any) -> tuple[Key, ...]:
    if cluster is None or (isinstance(cluster, str) and not cluster):
        return ()
    return parse_keys(cluster, lambda: () if data is None else column_names(data, {}), argument="cluster")


def _clustered(kind: str, keys: tuple[Key, ...]) -> Estimator:
    if not keys:
        raise FwlError(f"vcov='{kind}' needs cluster=: the name of a column, 'a^b', or a list of them.")
    if len(keys) > MOST_DIMENSIONS:
        raise FwlError(f"cluster= has {len(keys)} dimensions, and the limit is {MOST_DIMENSIONS}.")
    if kind == "cluster":
        return Clustered("cr1", keys, effective=True)
    if kind in ("cr0", "cr1"):
        return Clustered(kind, keys)
    if len(keys) > 1:
        raise FwlError(f"vcov='{kind}' takes one cluster. For multiway clustering leave it out.")
    return (BiasReduced if kind == "cr2" else Jackknife)(keys[0])
