"""`double_ml` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.api.coefficients import CoefficientResult
from fwl.api.fit import Fit
from fwl.api.keywords import knowing_other_names
from fwl.checks import name_list, whole_number
from fwl.errors import FwlError
from fwl.formula.parse import parse_model
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.double_ml.model import CrossFitting, DoubleMLRecord, fit_double_ml
from fwl.models.double_ml.rows import row_batches, row_frame
from fwl.models.model_sample import SampleOptions
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    import pandas as pd

    from fwl.analysis.names import Names
    from fwl.api.analyses import Partial
    from fwl.columns.level_terms import LevelTerm
    from fwl.inference.hypotheses.instruments import AndersonRubin
    from fwl.inference.hypotheses.test import Test
    from fwl.inference.table import CoefficientTable
    from fwl.models.regress import Regression
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn


@knowing_other_names
def double_ml(
    formula: str,
    data: Any,
    *,
    controls: str | Iterable[str] | None = None,
    learner: Any = "lasso",
    folds: int | str | Sequence[str] = 5,
    repeats: int = 1,
    seed: int | None = 0,
    where: Where = None,
    unit: str | Sequence[str] | None = None,
    time: str | None = None,
    time_step: float | str | None = None,
    weights: str | None = None,
    weight_kind: str = "analytic",
    vcov: Vcov = None,
    cluster: Cluster = None,
    singletons: str = "drop",
    connected: str | None = None,
    threads: int | None = None,
) -> DoubleMLFit:
    """Estimate coefficients net of a function of the controls that a learner finds on other rows.

    The outcome, each term and each instrument are predicted from the controls, out of fold. The estimate is the
    regression among their residuals. The arguments that are not listed here are those of `regress`.

    Args:
        formula: `outcome ~ terms | absorbed effects`, with instruments as in `y ~ [d ~ z]`.
        controls: What the learners predict from. Transforms such as `rank(x)` are learnt on the training rows alone.
        learner: A relaxed `"lasso"` or a `"ridge"`, tuned within the training rows, or `"ols"`: these stream. Or any
            scikit-learn estimator, in memory. A dict gives one for each of the outcome, terms and instruments.
        folds: How many folds to draw, which keep clusters whole; or a column of folds, or one for each repeat.
        repeats: How many times to draw the folds. The result is the median.
        seed: Of the folds, and of any estimator whose `random_state` is None. The order of the rows plays no part.
        vcov: By default HC0, or with absorbed effects HC1, which counts them.
    """
    fitting = CrossFitting.of(learner, folds, repeats, seed)
    if vcov is None and cluster is None:
        vcov = "hc1" if parse_model(formula).effects else "hc0"
    options = SampleOptions(
        weights=weights,
        weight_kind=weight_kind,
        singletons=singletons,
        connected=connected,
        threads=threads,
        where=where,
        unit=unit,
        time=time,
        time_step=time_step,
    )
    estimator = choose_estimator(vcov, cluster, data)
    return DoubleMLFit(fit_double_ml(formula, data, estimator, options, fitting, controls=controls))


class DoubleMLFit(CoefficientResult):
    """A partially linear model with learnt controls. Get one from `double_ml`.

    With repeats, what needs rows takes `repeat`, counted from 0. By default that is the split of the median estimate.
    """

    def __init__(self, record: DoubleMLRecord) -> None:
        self._record = record
        self._on_residuals = Fit(record.regression)

    @property
    def _table(self) -> CoefficientTable:
        return self._record.regression.table

    @property
    def _least_squares(self) -> Regression:
        return self._record.regression

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._on_residuals.formula

    @property
    def nobs(self) -> int:
        """The number of observations used."""
        return self._on_residuals.nobs

    @property
    def dropped_rows(self) -> dict[str, int]:
        """The number of input rows that were left out, by reason."""
        return self._on_residuals.dropped_rows

    @property
    def dropped_terms(self) -> dict[str, str]:
        """The terms and instruments that were left out, with the reason."""
        return self._on_residuals.dropped_terms

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        return self._on_residuals.vcov()

    def test(self, restrictions: str | Sequence[str]) -> Test:
        """The Wald test of linear restrictions such as `"a = b"`, as in `Fit.test`."""
        return self._on_residuals.test(restrictions)

    def summary(self, level: float = 0.95) -> Summary:
        """The table, the covariance, the folds and each learner's out-of-fold R², as text to print."""
        from fwl.present.double_ml import summarise

        return summarise(self._record, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        from fwl.present.double_ml import as_dict

        return as_dict(self._record, level)

    def learners(self) -> pd.DataFrame:
        """The `learner` of each `column`, and its out-of-fold `r2`: with absorbed effects, of what they leave."""
        import pandas as pd

        from fwl.present.double_ml import learner_columns

        return pd.DataFrame(learner_columns(self._record)).set_index("column")

    def by_repeat(self) -> pd.DataFrame:
        """Each split's own result: `repeat, term, estimate, std_error`."""
        import pandas as pd

        from fwl.present.double_ml import repeat_columns

        return pd.DataFrame(repeat_columns(self._record))

    def rows(self, repeat: int | None = None) -> Any:
        """A frame like the data: each row's `fold`, from 0, and a residual such as `y_resid` for each learnt column."""
        return row_frame(self._record, self._repeat(repeat))

    def row_batches(self, repeat: int | None = None) -> Iterator[dict[str, np.ndarray]]:
        """The columns of `rows()` for consecutive runs of input rows, for data too large to hold them all."""
        return row_batches(self._record, self._repeat(repeat))

    def partial(self, terms: Names, repeat: int | None = None) -> Partial:
        """`Fit.partial` of the residuals: `rx`, `ry`, their slope, the share that survives, and `plot()`."""
        from fwl.api.analyses import Partial

        record = self._record
        names = name_list(terms, "terms")
        if controls := [term.name for term in record.regression.spec.controls if term.name in names]:
            raise FwlError(f"'{controls[0]}' is a control, which goes into the learners and has no slope. Name a term.")
        first = Partial(record.regression, terms).terms[0]
        regression = record.by_split[self._repeat(repeat, record.regression.position(first))]
        return Partial(regression, terms, before=record.short.estimate)

    def first_stage(self, repeat: int | None = None) -> pd.DataFrame:
        """The strength of the instruments once the controls are out, as in `Fit.first_stage`."""
        return Fit(self._record.by_split[self._repeat(repeat)]).first_stage()

    def anderson_rubin(
        self, value: float | Sequence[float] = 0.0, level: float = 0.95, repeat: int | None = None
    ) -> AndersonRubin:
        """The test and confidence set that hold however weak the instruments are, as in `Fit.anderson_rubin`."""
        return Fit(self._record.by_split[self._repeat(repeat)]).anderson_rubin(value, level)

    def _repeat(self, repeat: int | None, position: int = 0) -> int:
        from fwl.models.double_ml.repeats import middle_split

        regressions = self._record.by_split
        if repeat is None:
            return middle_split(regressions, position)
        if whole_number(repeat, "repeat", least=0) >= len(regressions):
            raise FwlError(f"There is no repeat {repeat}: this fit has {len(regressions):,}, counted from 0.")
        return repeat

    def _table_column(self) -> TableColumn:
        from fwl.present.double_ml import table_column

        return table_column(self._record)

    def _level_terms(self) -> Sequence[LevelTerm]:
        from fwl.estimation.level_checks import reported_level_terms

        return reported_level_terms(self._record.short)
