"""`regress`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from fwl.api.fit import Fit
from fwl.api.keywords import knowing_other_names
from fwl.inference.covariance.named import Cluster, Vcov, choose_estimator
from fwl.models.model_sample import SampleOptions
from fwl.models.regress import fit_regression
from fwl.sample.row_filter import Where


@knowing_other_names
def regress(
    formula: str,
    data: Any,
    *,
    controls: str | Iterable[str] | None = None,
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
) -> Fit:
    """Estimate coefficients net of controls and absorbed effects, exactly as the full regression would.

    Args:
        formula: `outcome ~ terms | absorbed effects`. Terms are written as in formulaic, and transforms run as
            Python. Right of the bar, `a^b` are cells and `g[t]` is an intercept and a slope per level.
            Instruments: `y ~ x + [d ~ z] | g` or `y ~ x | g | d ~ z`.
        data: A pandas, polars, Arrow or Dask frame, a dict of arrays, a DuckDB relation, a path or a `File`.
        controls: Terms to partial out and not report: a formula string, or a list of literal column names.
        where: The rows to use: a condition such as `"year > 2003 and state in ['CA', 'NY']"`, or a truth value for
            each row. A row in which a missing value leaves it undecided is dropped.
        unit, time: The columns by which `lag(x)`, `lead(x)` and `diff(x)` go. `time` alone is one series.
        time_step: What one period is, where the times leave it open: a number, `"month"` and the like, or `"observed"`.
        weights: The column of weights, or code such as `"1 / variance"`. Rows with weight zero are dropped.
        weight_kind: `"analytic"`, or `"frequency"`, which equals repeating rows.
        vcov: `"iid"` (default) or `"hc0"` to `"hc3"`; with `cluster`, `"cr0"` to `"cr3"`;
            or a `NeweyWest` or `DriscollKraay`.
        cluster: A column, cells `"a^b"`, or a list of these for multiway clustering. On its own it gives CR1's standard
            errors, and each test has the degrees of freedom of the clusters that carry it.
        singletons: `"drop"` or `"keep"` the rows that are alone in a level of an absorbed effect.
        connected: `"largest"` keeps the largest connected set of the two largest effects, such as workers and firms.
            `"leave-out"` also drops singletons and each worker who alone links a firm, until there are none.
        threads: How many threads to use; by default one per core.

    Raises:
        FwlError: With the column or term at fault, the cause and the way out.
    """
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
    return Fit(fit_regression(formula, data, choose_estimator(vcov, cluster, data), options, controls=controls))
