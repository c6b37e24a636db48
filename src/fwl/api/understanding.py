"""The questions that can be asked of a least-squares coefficient. `Fit` has each of these functions as a method.

They use exactly the fit's rows and weights. Each imports its analysis when called, so that a plain fit loads none.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fwl.checks import flag

if TYPE_CHECKING:
    from fwl.analysis.binned.cuts import Bins
    from fwl.analysis.names import Names
    from fwl.analysis.sensitivity import Benchmarks, Multiples
    from fwl.api.analyses import Binscatter, Explanation, NestedTest, OmittedBias, Partial, Sensitivity
    from fwl.api.drivers import ImpliedWeights, Influence
    from fwl.api.fit import Fit
    from fwl.data.read import PathLike


def partial(fit: Fit, terms: Names) -> Partial:
    """The outcome and a term, a control or a block of them, net of everything else in the model.

    It has `rx`, `ry`, `slope`, `surviving`, `vif`, `vif_within`, `partial_r2`, `influential()`, `bins()` and `plot()`.
    With instruments it is about the second stage, so its slope is the fit's coefficient.
    """
    from fwl.api.analyses import Partial

    return Partial(fit._regression, terms)


def binscatter(fit: Fit, term: str, bins: Bins = 20, *, level: float = 0.95) -> Binscatter:
    """The outcome by bins of a variable, estimated jointly with the rest of the model and shown at its means.

    The bins take the place of every term that is a function of the variable. It has `table()` and `plot()`.

    Args:
        term: A numeric term or control, or a column of the data that some are made from.
        bins: How many bins of equal counts, or their edges. With no more values than bins, each value is a bin.
        level: Coverage of each bin's interval.
    """
    from fwl.api.analyses import Binscatter

    with fit._regression.design.sample.checked():
        return Binscatter(fit._regression, term, bins, level)


def implied_weights(fit: Fit, term: str, *, unit: Names | None = None, time: str | None = None) -> ImpliedWeights:
    """Whose effects a coefficient averages: the effective sample, and for a treatment of 0 and 1, negative weights.

    It has `rows`, `effective`, `negative`, `table(by=)`, `means()` and `plot()`.

    Args:
        term: A term or control.
        unit, time: The cells in which a binary term's weights are counted. By default the fit's own `unit` and `time`,
            or else two of its absorbed ids; failing those, rows are counted.
    """
    from fwl.api.drivers import ImpliedWeights

    with fit._regression.design.sample.checked():
        return ImpliedWeights(fit._regression, term, unit, time)


def influence(fit: Fit, term: str, by: Names | None = None, *, label: Names | None = None) -> Influence:
    """The exact coefficient without each row or each group, with the rest of the model estimated again.

    It has `table()`, `plot()` and `overturn()`. Columns keep the values that they have in the fit.

    Args:
        term: A term or control.
        by: A column whose groups are left out one at a time, or several as in `"state + year"`. By default, rows are.
        label: Columns that name the rows. By default the index or position.
    """
    from fwl.api.drivers import Influence

    with fit._regression.design.sample.checked():
        return Influence(fit._regression, term, by, label)


def explain(fit: Fit, term: str) -> Explanation:
    """Reach one coefficient by each route that the theorem allows, and by the usual wrong ones."""
    from fwl.api.analyses import Explanation

    with fit._regression.design.sample.checked():
        return Explanation(fit._regression, term)


def f_test(fit: Fit, block: Names, alpha: float = 0.05) -> NestedTest:
    """The test of dropping terms, controls or absorbed effects, as in `"z + firm"`, under the fit's covariance.

    It prints its decision at size `alpha`, and what leaving the block out or in costs the other terms.
    """
    from fwl.analysis.names import groups_of
    from fwl.analysis.nested import dropping_test
    from fwl.api.analyses import NestedTest

    return NestedTest.of(dropping_test(fit._regression, groups_of(fit._regression, block), alpha))


def omitted_bias(fit: Fit, term: str, omit: Names | Mapping[str, Names] | None = None) -> OmittedBias:
    """How far a coefficient would move if part of this model were left out, and each part's share in that.

    Args:
        term: The term or control whose coefficient is at stake.
        omit: Terms, controls and absorbed effects, as in `"z + firm"`, each with a share of its own; or named
            groups, as in `{"skills": "school + iq", "place": "state"}`. By default, everything else.
    """
    from fwl.api.analyses import OmittedBias

    with fit._regression.design.sample.checked():
        return OmittedBias(fit._regression, term, omit)


def sensitivity(
    fit: Fit,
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
    from fwl.api.analyses import Sensitivity

    return Sensitivity(fit._regression, term, benchmark, multiples, outcome_multiples, q, alpha)


def report(
    fit: Fit,
    term: str,
    path: PathLike,
    *,
    omit: Names | Mapping[str, Names] | None = None,
    benchmark: Benchmarks = None,
    multiples: Multiples = (1, 2, 3),
    level: float = 0.95,
    by: Names | None = None,
    label: str | None = None,
    force: bool = False,
) -> Path:
    """Write all of these analyses of one coefficient as one self-contained HTML page, and return its path.

    `omit`, `benchmark` and `multiples` are those of `omitted_bias` and `sensitivity`; the default benchmark is
    the term with the largest share of the bias. `by` gives the groups for weights and influence: by default the
    clusters, or else the largest absorbed effect. `label` names rows. `force` replaces a file.
    """
    from fwl.present.report.write import ReportOptions, write_report

    with fit._regression.design.sample.checked():
        choices = ReportOptions(omit, benchmark, multiples, level, by, label)
        return write_report(fit._regression, term, choices, path, flag(force, "force"))
