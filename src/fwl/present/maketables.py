"""A regression in the terms that the package maketables asks for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fwl.inference.cluster import Clustered
from fwl.model.spec import key_name
from fwl.models.regress import Result
from fwl.present.side_by_side import effect_names

if TYPE_CHECKING:
    import pandas as pd


def coefficient_table(result: Result) -> pd.DataFrame:
    """The columns of `tidy()` under maketables' names."""
    import pandas as pd

    table = pd.DataFrame(result.table.columns()).set_index("term").rename_axis("Coefficient")
    return table.set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis="columns")


def statistic(result: Result, key: str) -> Any:
    """One of the figures beneath a table; None if the regression has no such figure."""
    if key == "se_type":
        return result.covariance.label
    estimate = result.estimate
    figures = {
        "N": estimate.nobs,
        "df_resid": estimate.df_resid,
        "rmse": math.sqrt(estimate.rss / estimate.nobs),
        "r2": result.r2,
        "adj_r2": result.r2_adjusted,
        "r2_within": result.r2_within,
    }
    value = figures.get(key, math.nan)
    return None if math.isnan(value) else value


def effects_text(result: Result) -> str | None:
    """The absorbed effects, joined by +."""
    (names,) = effect_names([result.spec])
    return "+".join(names) or None


def covariance_info(result: Result) -> dict[str, Any]:
    """The covariance's name, and its clusters."""
    estimator = result.estimator.without_leverage
    clusters = "+".join(map(key_name, estimator.keys)) if isinstance(estimator, Clustered) else None
    return {"vcov_type": result.covariance.label, "clustervar": clusters}
