"""What a model that is fitted from a formula offers, however it was estimated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fwl.api.coefficients import CoefficientResult
from fwl.errors import FwlError
from fwl.inference.hypotheses.test import Test
from fwl.inference.scores import Scores
from fwl.inference.table import CoefficientTable
from fwl.models.regress import Regression

if TYPE_CHECKING:
    import pandas as pd


class FormulaResult(CoefficientResult):
    """Terms and absorbed effects fitted on one sample. Nothing here needs the model to be linear."""

    def __init__(self, regression: Regression) -> None:
        self._regression = regression

    @property
    def _table(self) -> CoefficientTable:
        return self._regression.table

    @property
    def _least_squares(self) -> Regression:
        return self._regression

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients. `with_vcov` gives another kind."""
        return self._by_terms(self._regression.by_term(self._regression.covariance.matrix))

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._regression.spec.formula

    @property
    def nobs(self) -> int:
        """The number of observations used: rows, or the sum of frequency weights."""
        return self._regression.estimate.nobs

    @property
    def df_resid(self) -> int:
        """`nobs` less the rank of the whole design, absorbed effects included."""
        return self._regression.estimate.df_resid

    @property
    def dropped_terms(self) -> dict[str, str]:
        """The terms, controls and instruments that were left out, with the reason."""
        return dict(self._regression.model.dropped)

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return self._regression.design.sample.dropped_rows

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald F test of linear restrictions such as `"x = 0, z = 2*w"`, under the fit's covariance.

        A name alone means that it is zero, and a categorical term such as `C(g)` stands for all its columns.
        """
        return self._regression.test(restrictions)

    def fixef(self) -> dict[str, Any]:
        """The absorbed effects by name: a Series by level, or a DataFrame for an effect with slopes.

        The first effect carries the constant. Each later one is zero at its first level in each connected block, and
        one that a finer effect spans is zero throughout.
        """
        from fwl.present.effects import effect_frames

        return effect_frames(self._regression.estimate)

    def fixef_rows(self) -> Any:
        """The effects of `fixef()` by input row: a frame like the data, with a column for each effect.

        A column holds what the effect, with its slopes, adds to the row. It is NaN in every row that was dropped.
        """
        from fwl.estimation.absorbed import effect_rows

        return effect_rows(self._regression.estimate)

    def _scores(self, terms: Sequence[str]) -> Scores:
        regression = self._regression
        return Scores.of(regression.estimate.only([regression.position(term) for term in terms]))

    def _as_ratios(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows of `tidy()` with the exponentials of the coefficients."""
        raise FwlError("exponentiate gives the ratios of Poisson and logit models, and this is least squares.")

    # The package maketables reads a fit through these.

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        from fwl.present.maketables import coefficient_table

        return coefficient_table(self._regression)

    def __maketables_stat__(self, key: str) -> Any:
        from fwl.present.maketables import statistic

        return statistic(self._regression, key)

    @property
    def __maketables_depvar__(self) -> str:
        return self._regression.spec.outcome.name

    @property
    def __maketables_fixef_string__(self) -> str | None:
        from fwl.present.maketables import effects_text

        return effects_text(self._regression)

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        from fwl.present.maketables import covariance_info

        return covariance_info(self._regression)
