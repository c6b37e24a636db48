"""The part of `Fit` that shows where a coefficient comes from."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fwl.checks import flag
from fwl.fit.maketables import Maketables

if TYPE_CHECKING:
    from fwl.analysis.names import Names
    from fwl.analysis.sensitivity import Benchmarks, Multiples
    from fwl.data.files import PathLike
    from fwl.fit.views import Explanation, NestedTest, OmittedBias, Partial, Sensitivity


class Understanding(Maketables):
    """The theorem's routes, nested tests, omitted-variable bias and sensitivity.

    Each uses exactly the fit's rows and weights, and refuses a fit with instruments.
    """

    def partial(self, terms: Names) -> Partial:
        """The outcome and a term, a control or a block of them, net of everything else in the model.

        It has `rx`, `ry`, `slope`, `surviving`, `vif`, `vif_within`, `partial_r2`, `influential()` and `plot()`.
        """
        from fwl.fit.views import Partial

        return Partial(self._result, terms)

    def explain(self, term: str) -> Explanation:
        """Reach one coefficient by each route that the theorem allows, and by the usual wrong ones."""
        from fwl.fit.views import Explanation

        with self._result.design.sample.checked():
            return Explanation(self._result, term)

    def f_test(self, block: Names, alpha: float = 0.05) -> NestedTest:
        """The test of dropping terms, controls or absorbed effects, as in `"z + firm"`, under the fit's covariance.

        It prints its decision at size `alpha`, and what leaving the block out or in costs the other terms.
        """
        from fwl.analysis.names import groups_of
        from fwl.analysis.nested import dropping_test
        from fwl.fit.views import NestedTest

        return NestedTest.of(dropping_test(self._result, groups_of(self._result.design, block), alpha))

    def omitted_bias(self, term: str, omit: Names | Mapping[str, Names] | None = None) -> OmittedBias:
        """How far a coefficient would move if part of this model were left out, and each part's share in that.

        Args:
            term: The term or control whose coefficient is at stake.
            omit: Terms, controls and absorbed effects, as in `"z + firm"`, each with a share of its own; or named
                groups, as in `{"skills": "school + iq", "place": "state"}`. By default, everything else.
        """
        from fwl.fit.views import OmittedBias

        with self._result.design.sample.checked():
            return OmittedBias(self._result, term, omit)

    def sensitivity(
        self,
        term: str,
        benchmark: Benchmarks = None,
        multiples: Multiples = (1, 2, 3),
        *,
        outcome_multiples: Multiples | None = None,
        q: float = 1.0,
        alpha: float = 0.05,
    ) -> Sensitivity:
        """How strong an unobserved confounder must be to overturn a coefficient (Cinelli and Hazlett, 2020).

        Args:
            term: The term or control whose coefficient is at stake.
            benchmark: What to measure a confounder against: a term, control or absorbed effect; several jointly,
                as in `"a + b"`; or a list or dict of these, each taken on its own.
            multiples: How many times as strong as the benchmark the confounder is.
            outcome_multiples: The same for its tie to the outcome, if that differs.
            q: The share of the estimate that the confounder has to remove.
            alpha: The size of the test behind `robustness_value_alpha` and the intervals.
        """
        from fwl.fit.views import Sensitivity

        return Sensitivity(self._result, term, benchmark, multiples, outcome_multiples, q, alpha)

    def report(
        self,
        term: str,
        path: PathLike,
        *,
        omit: Names | Mapping[str, Names] | None = None,
        benchmark: Benchmarks = None,
        multiples: Multiples = (1, 2, 3),
        level: float = 0.95,
        label: str | None = None,
        force: bool = False,
    ) -> Path:
        """Write all of these analyses of one coefficient as one self-contained HTML page, and return its path.

        `omit`, `benchmark` and `multiples` are those of `omitted_bias` and `sensitivity`; the default benchmark is
        the term with the largest share of the bias. `label` names rows in the plots. `force` replaces a file.
        """
        from fwl.present.report import Choices, write_report

        with self._result.design.sample.checked():
            choices = Choices(omit, benchmark, multiples, level, label)
            return write_report(self._result, term, choices, path, flag(force, "force"))
