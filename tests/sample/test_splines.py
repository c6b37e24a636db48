"""formulaic keeps a spline's knots in a private argument, whose behaviour is pinned here."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from fwl.sample.splines import SplineRequest

VALUES = np.random.default_rng(0).normal(size=200)


def as_matrix(columns):
    return np.column_stack(list(columns.values()))


def test_a_learnt_basis_is_scipys_on_the_quantiles():
    spline = SplineRequest.of("bs", (5,), {}).learn(VALUES)
    knots = [*[VALUES.min()] * 4, *np.quantile(VALUES, [1 / 3, 2 / 3]), *[VALUES.max()] * 4]
    np.testing.assert_allclose(spline.knots, knots, rtol=1e-12)
    new = np.linspace(-5, 5, 9)
    expected = BSpline.design_matrix(new, knots, 3, extrapolate=True).toarray()[:, 1:]
    np.testing.assert_allclose(as_matrix(spline(new)), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("function", ["bs", "cr", "cs", "cc"])
def test_other_rows_do_not_move_the_knots(function):
    spline = SplineRequest.of(function, (), {"df": 5}).learn(VALUES)
    np.testing.assert_allclose(as_matrix(spline(VALUES[:20])), as_matrix(spline(VALUES))[:20], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_knot_on_a_bound_ends_the_domain(sign):
    spline = SplineRequest.of("bs", (5,), {}).learn(sign * np.maximum(VALUES, 0))
    beyond, inside = as_matrix(spline(sign * np.array([-1.0, 1.0])))
    assert np.isnan(beyond).all() and np.isfinite(inside).all()
