"""Comparisons shared by the tests. Tolerances are relative to the size of what is compared, so units never matter."""

import numpy as np

TOLERANCE = 1e-8


def assert_close(actual, expected, tolerance=TOLERANCE):
    """Equal to `tolerance` times the largest expected value, with NaN in the same places."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected), initial=0))


def assert_matrix(actual, expected, tolerance=TOLERANCE):
    """Covariance matrices, compared on the scale of correlations."""
    expected = np.asarray(expected)
    scale = np.sqrt(np.abs(np.outer(np.diag(expected), np.diag(expected))))
    assert_close(np.asarray(actual) / scale, expected / scale, tolerance)


def assert_covariance(fit, expected, terms=None):
    """The covariance of a fit and all that follows from it. `terms` is the order of `expected`, if not the fit's."""
    terms = list(fit.coef().index if terms is None else terms)
    coef = fit.coef()[terms].to_numpy()
    assert_matrix(fit.vcov().loc[terms, terms], expected.matrix)
    np.testing.assert_allclose(fit.se()[terms], expected.se, rtol=TOLERANCE)
    np.testing.assert_allclose(fit.tstat()[terms], coef / expected.se, rtol=TOLERANCE)
    np.testing.assert_allclose(fit.pvalue()[terms], expected.pvalue(coef), rtol=0, atol=TOLERANCE)
    low, high = fit.confint(level=0.9).loc[terms].to_numpy().T
    np.testing.assert_allclose([coef - low, high - coef], [expected.half_width(0.9)] * 2, rtol=TOLERANCE)


def assert_estimates(fit, ref):
    """Coefficients, residuals and counts of a fit against the oracle's."""
    assert sorted(fit.coef().index) == sorted(ref.terms)
    assert (fit.nobs, fit.df_resid) == (ref.nobs, ref.df_resid)
    assert_close(fit.coef()[ref.terms], ref.coef)
    assert_close(fit.resid(), ref.resid)
    assert_close(fit.rss, ref.rss)


def assert_same_fit(fit, other, tolerance=1e-10):
    """Two fits of one model that were reached in different ways."""
    assert (fit.nobs, fit.df_resid) == (other.nobs, other.df_resid)
    assert_close(fit.coef(), other.coef(), tolerance)
    assert_matrix(fit.vcov(), other.vcov(), tolerance)
