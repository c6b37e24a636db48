"""`experiment` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.api.coefficients import CoefficientResult
from fwl.api.keywords import knowing_other_names
from fwl.inference.combinations import SumSpread, error_from_matrix
from fwl.inference.covariance.named import Cluster, Vcov
from fwl.inference.hypotheses.restrictions import parse_restrictions, restrictions_text
from fwl.models.model_sample import SampleOptions
from fwl.models.randomised.experiment import RandomisedTrial, fit_experiment
from fwl.models.randomised.protocol import parse_protocol
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    import pandas as pd

    from fwl.inference.hypotheses.test import Test
    from fwl.inference.table import CoefficientTable
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn


class Experiment(CoefficientResult):
    """The average effect of each arm against the control. Get one from `experiment`."""

    def __init__(self, trial: RandomisedTrial) -> None:
        self._trial = trial

    @property
    def _table(self) -> CoefficientTable:
        return self._trial.adjusted.table

    @property
    def nobs(self) -> int:
        """The number of observations in all arms."""
        return self._trial.nobs

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason. A missing covariate is never one."""
        return dict(self._trial.dropped_rows)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the effects."""
        return self._by_terms(self._trial.adjusted.variance.matrix)

    def variance_saved(self) -> pd.Series:
        """By effect, the share of the unadjusted variance that the covariates take away. It may be negative."""
        return self._by_term(self._trial.variance_saved, "variance_saved")

    def unadjusted(self) -> Experiment:
        """The difference in means: the same rows, strata and errors, without the covariates."""
        trial = self._trial
        protocol = replace(trial.protocol, covariates=())
        return Experiment(replace(trial, protocol=protocol, adjusted=trial.unadjusted, missing_covariates={}))

    def arms(self) -> pd.DataFrame:
        """Each arm's observations, `nobs`, and plain `mean` outcome. The control comes first."""
        import pandas as pd

        return pd.DataFrame(self._trial.arms).set_index("arm")

    def test(self, restrictions: str | Sequence[str] | None = None) -> Test:
        """The Wald test of restrictions such as `"arm[T.b] = arm[T.c]"`. By default, that no arm has an effect."""
        effects, treatment = self._trial.adjusted, self._trial.protocol.treatment
        groups = dict.fromkeys([treatment.name, treatment.plain.name], effects.terms)
        groups |= {term: [term] for term in effects.terms}
        text = f"`{treatment.plain.name}`" if restrictions is None else restrictions_text(restrictions)
        matrix, values = parse_restrictions(text, groups, self._position, len(effects.terms))
        null = "no arm has an effect" if restrictions is None else text if "=" in text else f"{text} = 0"
        return effects.test(matrix, values, null)

    def summary(self, level: float = 0.95) -> Summary:
        """The effects, the variance saved, the arms and strata, and what was left out and why, as text to print."""
        from fwl.present.experiment import summarise

        return summarise(self._trial, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.experiment import as_dict

        return as_dict(self._trial, level)

    def _table_column(self) -> TableColumn:
        from fwl.present.experiment import table_column

        return table_column(self._trial)

    def _error_of_sum(self, weights: np.ndarray, name: str) -> SumSpread:
        variance = self._trial.adjusted.variance
        spread = error_from_matrix(self._table, variance.matrix, weights)
        return spread._replace(df=variance.df_of(weights[None])) if spread.error > 0 else spread


@knowing_other_names
def experiment(
    formula: str,
    data: Any,
    *,
    covariates: str | Iterable[str] | None = None,
    strata: str | Sequence[str] | None = None,
    cluster: Cluster = None,
    control: Any = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    threads: int | None = None,
) -> Experiment:
    """The average effect of each arm of a randomised experiment, adjusted for covariates as Lin (2013) does.

    Args:
        formula: `outcome ~ treatment`, where the treatment is 0 and 1, or the labels of two or more arms. Further
            terms are covariates, and what follows a bar is the strata, as in `y ~ treated + x | block`.
        data, where, weights, weight_kind, threads: As for `regress`, but the data must fit in memory.
        covariates: What was fixed before assignment and predicts the outcome: a formula string, or a list of literal
            column names. Each gets a slope in each arm. A row that lacks one is kept.
        strata: The blocks or pairs within which arms were assigned: a column, or several whose cells they are.
        cluster: The groups of rows that were assigned together.
        control: The label of the control arm. By default one such as "control" or "placebo", or else the first.
        controls: More covariates, under the name that `regress` has for them.
        vcov: By default `"hc2"`, and with clusters `"cr2"`. Also `"hc0"` to `"hc3"`, `"cr0"` and `"cr1"`.
    """
    protocol = parse_protocol(formula, data, covariates=covariates, controls=controls, strata=strata)
    options = SampleOptions(weights=weights, weight_kind=weight_kind, threads=threads, where=where)
    return Experiment(fit_experiment(protocol, data, options, control=control, vcov=vcov, cluster=cluster))
