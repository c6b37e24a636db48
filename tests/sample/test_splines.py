"""Spline bases, against scipy's and formulaic's. formulaic leaves its knots in a private argument, pinned here."""

import numpy as np
import pytest
from formulaic.transforms import TRANSFORMS
from scipy.interpolate import BSpline, CubicSpline

from fwl.sample.splines import SplineRequest

VALUES = np.random.default_rng(0).normal(size=200)


def as_matrix(columns):
    return np.column_stack(list(columns.values()))


def test_a_learnt_basis_is_scipys_on_the_quantiles():
    spline = SplineRequest.of("bs", (5,), {}).learn(VALUES)
    knots = [*[VALUES.min()] * 4, *np.quantile(VALUES, [1 / 3, 2 / 3]), *[VALUES.max()] * 4]
    np.testing.assert_allclose(spline.basis.knots, knots[3:-3], rtol=1e-12)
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


@pytest.mark.parametrize("extrapolation", ["extend", "clip", "na", "zero"])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("bs", {"df": 3}),
        ("bs", {"df": 8, "degree": 2, "include_intercept": True}),
        ("bs", {"df": 6, "degree": 1}),
        ("bs", {"knots": [-0.5, 0, 0, 1], "degree": 4}),
        ("cr", {"df": 3}),
        ("cr", {"df": 5, "constraints": "center"}),
        ("cs", {"knots": [0.1, 0.7], "constraints": [[1, 2, 3, 4], [0, 1, 0, 1]]}),
        ("cc", {"df": 3}),
        ("cc", {"df": 5, "constraints": "center"}),
    ],
    ids=str,
)
def test_the_bases_are_formulaics(function, options, extrapolation):
    options = options | {"extrapolation": extrapolation}
    new = np.append(VALUES[:30], [-7, -1, 0, 1, 1.5, 9])
    for values in (VALUES, np.clip(VALUES, -1, 1)):  # ties put knots on the bounds
        spline = SplineRequest.of(function, (), options).learn(values)
        TRANSFORMS[function](values, **options, _state=(state := {}))
        expected, found = TRANSFORMS[function](new, **options, _state=state), spline(new)
        assert list(found) == list(expected)
        expected = as_matrix(expected)
        expected[np.isnan(expected).any(axis=1)] = np.nan
        np.testing.assert_allclose(as_matrix(found), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("df", [1, 2, 4])
def test_a_cyclic_basis_of_any_size_is_scipys(df):
    spline, new = SplineRequest.of("cc", (df,), {}).learn(VALUES), np.linspace(-9, 9, 41)
    expected = CubicSpline(spline.basis.knots, np.eye(df)[[*range(df), 0]], bc_type="periodic")(new)
    np.testing.assert_allclose(as_matrix(spline(new)), expected, atol=1e-12)


def test_values_beyond_the_bounds_are_refused_on_request():
    spline = SplineRequest.of("bs", (5,), {"extrapolation": "raise"}).learn(VALUES)
    assert np.isnan(as_matrix(spline(np.array([np.nan, np.inf])))).all()
    with pytest.raises(ValueError, match="9 lies beyond the bounds"):
        spline(np.array([0.0, 9.0]))
