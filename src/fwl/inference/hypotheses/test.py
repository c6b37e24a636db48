"""The outcome of a test."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fwl.errors import printable
from fwl.inference.distributions import check_share, f_critical, f_pvalue


@dataclass(frozen=True, repr=False)
class Test:
    """An F test; with infinite `df_den`, a chi-squared test on `df_num` degrees of freedom."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    statistic: float
    df_num: int
    df_den: float
    null: str
    method: str
    notes: tuple[str, ...] = ()

    @property
    def _unit(self) -> int:
        return self.df_num if math.isinf(self.df_den) else 1

    @property
    def pvalue(self) -> float:
        """The chance of a statistic this large if the null is true."""
        return f_pvalue(self.statistic / self._unit, self.df_num, self.df_den)

    def critical_value(self, alpha: float = 0.05) -> float:
        """The statistic above which a test of size `alpha` rejects."""
        return f_critical(alpha, self.df_num, self.df_den) * self._unit

    def rejects(self, alpha: float = 0.05) -> bool | None:
        """Whether a test of size `alpha` rejects the null; None if there is no test, which `notes` then explain."""
        alpha = check_share("alpha", alpha)
        return None if math.isnan(self.statistic) else self.pvalue < alpha

    @property
    def distribution(self) -> str:
        """The statistic's distribution under the null, as in `F(2, 97)`."""
        if math.isinf(self.df_den):
            return f"chi²({self.df_num})"
        return f"F({self.df_num}, {self.df_den:.{0 if float(self.df_den).is_integer() else 1}f})"

    def __repr__(self) -> str:
        verdict = "rejected" if self.rejects() else "not rejected"
        figures = (
            f"{self.distribution} = {self.statistic:.4g}, p = {self.pvalue:.4g}; "
            f"{verdict} at 5% (critical value {self.critical_value():.4g})"
        )
        return printable("\n".join([self.method, f"Null: {self.null}", figures, *self.notes]))
