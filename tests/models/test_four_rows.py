"""One small example, worked by hand, reached by each way of partialling out z."""

import numpy as np
import pytest
from checks import assert_close

import fwl

ROUTES = {
    "term": ("y ~ x + z", None),
    "control": ("y ~ x", "z"),
    "listed": ("y ~ x", ["z"]),
    "absorbed": ("y ~ x | z", None),
}


@pytest.fixture(params=ROUTES)
def fit(request, four_rows):
    formula, controls = ROUTES[request.param]
    return fwl.regress(formula, four_rows, controls=controls)


def test_slope_and_residuals(fit):
    assert_close([fit.coef()["x"], fit.se()["x"], fit.tstat()["x"]], [2, 1, 2])
    assert (fit.nobs, fit.df_resid) == (4, 1)
    assert_close(fit.resid(), [1, -1, -1, 1])
    assert_close(fit.fitted(), [0, 5, 4, 9])
    assert_close([fit.rss, fit.r2], [4, 41 / 45])


def test_one_degree_of_freedom_gives_cauchy_tails(fit):
    assert_close(fit.pvalue()["x"], 1 - 2 * np.arctan(2) / np.pi)
    assert_close(fit.confint(level=0.5).loc["x"], [1, 3])


@pytest.mark.parametrize(("vcov", "se"), [("hc0", 0.5), ("hc1", 1), ("hc2", 1), ("hc3", 2)])
def test_robust_errors(fit, vcov, se):
    assert_close(fit.with_vcov(vcov=vcov).se()["x"], se)


def test_leverage(fit):
    assert_close(fit.leverage(), [0.75] * 4)


def test_what_is_reported(four_rows):
    assert list(fwl.regress("y ~ x + z", four_rows).coef().index) == ["Intercept", "x", "z"]
    assert list(fwl.regress("y ~ x", four_rows, controls="z").coef().index) == ["Intercept", "x"]
    assert list(fwl.regress("y ~ x | z", four_rows).coef().index) == ["x"]
    assert list(fwl.regress("y ~ 0 + x", four_rows).coef().index) == ["x"]


def test_residualize(four_rows):
    for partialled in ({"controls": "z"}, {"absorb": "z"}):
        out = fwl.residualize(four_rows, ["x", "y"], **partialled)
        assert_close(out.T, [[-1, -1, 1, 1], [-1, -3, 1, 3]])
