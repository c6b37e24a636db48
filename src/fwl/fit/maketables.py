"""The attributes by which the package maketables reads a `Fit`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fwl.fit.numbers import Numbers
from fwl.inference.cluster import Clustered
from fwl.model.spec import key_name

if TYPE_CHECKING:
    import pandas as pd


class Maketables(Numbers):
    """Lets `maketables.ETable` take a fit."""

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table = self.tidy().set_index("term").rename_axis("Coefficient")
        return table.set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis="columns")

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            return self._result.covariance.label
        if key == "rmse":
            return math.sqrt(self.rss / self.nobs)
        names = {"N": "nobs", "r2": "r2", "adj_r2": "r2_adjusted", "r2_within": "r2_within", "df_resid": "df_resid"}
        value = getattr(self, names[key]) if key in names else math.nan
        return None if math.isnan(value) else value

    @property
    def __maketables_depvar__(self) -> str:
        return self._result.design.spec.outcome.name

    @property
    def __maketables_fixef_string__(self) -> str | None:
        from fwl.present.side_by_side import effect_names

        (names,) = effect_names([self._result.design.spec])
        return "+".join(names) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        estimator = self._result.estimator.without_leverage
        clusters = "+".join(map(key_name, estimator.keys)) if isinstance(estimator, Clustered) else ""
        return {"vcov_type": self._result.covariance.label, "clustervar": clusters or None}
