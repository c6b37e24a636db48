"""A regression in the terms that the package maketables asks for."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fwl.formula.spec import key_name
from fwl.inference.covariance.clustered import Clustered
from fwl.models.regress import Regression
from fwl.present.tables.column import effect_names

if TYPE_CHECKING:
    import pandas as pd


def coefficient_table(regression: Regression) -> pd.DataFrame:
    """The columns of `tidy()` under maketables' names."""
    import pandas as pd

    table = pd.DataFrame(regression.table.columns()).set_index("term").rename_axis("Coefficient")
    return table.set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis="columns")


def statistic(regression: Regression, key: str) -> Any:
    """One of the figures beneath a table; None if the regression has no such figure."""
    if key == "se_type":
        return regression.covariance.label
    estimate = regression.estimate
    figures = {
        "N": estimate.nobs,
        "df_resid": estimate.df_resid,
        "rmse": math.sqrt(estimate.rss / estimate.nobs),
        "r2": regression.r2,
        "adj_r2": regression.r2_adjusted,
        "r2_within": regression.r2_within,
    }
    value = figures.get(key, math.nan)
    return None if math.isnan(value) else value


def effects_text(regression: Regression) -> str | None:
    """The absorbed effects, joined by +."""
    return "+".join(effect_names(regression.spec)) or None


def covariance_info(regression: Regression) -> dict[str, Any]:
    """The covariance's name, and its clusters."""
    estimator = regression.estimator.without_leverage
    clusters = "+".join(map(key_name, estimator.keys)) if isinstance(estimator, Clustered) else None
    return {"vcov_type": regression.covariance.label, "clustervar": clusters}
