"""`double_selection`, and the fit that it returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fwl.api.fit import Fit
from fwl.api.keywords import knowing_other_names
from fwl.checks import require_extra
from fwl.inference.covariance.after_selection import after_selection
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.double_selection import Lassos, select_and_fit
from fwl.models.model_sample import SampleOptions
from fwl.models.regress import Regression
from fwl.sample.row_filter import Where

if TYPE_CHECKING:
    from fwl.present.summary import Summary
    from fwl.present.tables.column import TableColumn


class DoubleSelection(Fit):
    """A `Fit` on the controls that any of the lassos chose. Get one from `double_selection`."""

    def __init__(self, regression: Regression, lassos: Lassos) -> None:
        super().__init__(regression)
        self._lassos = lassos

    @property
    def selected(self) -> list[str]:
        """The candidate columns that any lasso chose, in the order in which they were offered."""
        return list(self._lassos.selected)

    @property
    def selected_for(self) -> dict[str, list[str]]:
        """The choice of each lasso: that of the outcome, of each term and of each instrument."""
        return {target: list(names) for target, names in self._lassos.chosen.items()}

    def summary(self, level: float = 0.95) -> Summary:
        """The summary of any fit, and which lasso chose what."""
        from fwl.present.double_selection import summarise_selection

        return summarise_selection(self._regression, self._lassos, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain Python data; `coefficients` holds the rows of `tidy()`."""
        lassos = self._lassos
        return super().to_dict(level) | {
            "selected": self.selected,
            "selected_for": self.selected_for,
            "kept": list(lassos.kept),
            "candidates": lassos.candidates,
            "redundant_candidates": list(lassos.redundant),
        }

    def with_vcov(self, vcov: Vcov = None, cluster: Cluster = None) -> DoubleSelection:
        """The same controls under another covariance. For the penalty to allow for other clusters, select again."""
        if vcov is None and cluster is not None:
            model, sample = self._regression.model, self._regression.design.sample
            with sample.checked():
                clustered = choose_estimator(None, cluster, sample.source)
                vcov, cluster = after_selection(clustered, model, len(self._lassos.selected)), None
        return DoubleSelection(super().with_vcov(vcov, cluster)._regression, self._lassos)

    def _table_column(self) -> TableColumn:
        from fwl.present.double_selection import selection_column

        return selection_column(self._regression, self._lassos)


@knowing_other_names
def double_selection(
    formula: str,
    data: Any,
    *,
    controls: str | Iterable[str] | None = None,
    keep: str | Iterable[str] | None = None,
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
) -> DoubleSelection:
    """Estimate coefficients net of the controls that matter, chosen among many by the lasso.

    One lasso chooses the candidates that predict the outcome, and one those that predict each term or instrument. The
    model is fitted with all that any of them chose (Belloni, Chernozhukov and Hansen, 2014). Nothing is random, and
    there is nothing to tune. It needs `fwl[ml]`. The arguments that are not described here are those of `regress`.

    Args:
        formula: `outcome ~ terms | absorbed effects`, perhaps with instruments, all of which are used.
        controls: The candidates: a formula string, or a list of literal column names. They may outnumber the rows.
            Each column is chosen on its own, and a category offers all its levels.
        keep: Controls that are always in the model and in every lasso, with no penalty. They may be among `controls`.
        vcov: By default HC1, or CR1 with `cluster`, widened for the number of controls that were chosen. Any that is
            named is that of `regress`, and takes the choice as given.
        cluster: As in `regress`. The penalty allows for the clusters too.

    Raises:
        FwlError: With the column or term at fault, the cause and the way out.
    """
    require_extra("ml", needed_by="Double selection")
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
    estimator = choose_estimator("hc1" if vcov is None and cluster is None else vcov, cluster, data)
    return DoubleSelection(
        *select_and_fit(formula, data, estimator, options, controls=controls, keep=keep, widen=vcov is None)
    )
