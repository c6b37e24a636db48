"""`compare`."""

from __future__ import annotations

from fwl.analysis.comparison import compare_fits
from fwl.api.analyses import NestedTest
from fwl.api.fit import Fit
from fwl.errors import FwlError


def compare(small: Fit, big: Fit, alpha: float = 0.05) -> NestedTest:
    """The test of a model against a bigger one that spans it, under the fits' covariance. They may come in any order.

    The result prints its decision at size `alpha`, and what each mistake costs the terms that both report.

    Raises:
        FwlError: If the models are not nested, or differ in rows, outcome or weights. `Fit.f_test` avoids all these.
    """
    for fit in (small, big):
        if not isinstance(fit, Fit):
            raise FwlError(f"compare takes two fits from fwl.regress, not a {type(fit).__name__}.")
    return NestedTest.of(compare_fits(small._regression, big._regression, alpha))
