"""Absorbed effects and predictions."""

import designs
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from checks import assert_close
from events import event_panel

import fwl


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("seed", [seed for seed in range(25) if seed % 5])
def test_effects_add_up_to_the_fitted_values(seed):
    design = designs.draw(seed, missing=False).but(controls=())
    fit, frame = design.fit(singletons="keep"), design.frame
    total = frame[list(design.terms)] @ fit.coef() + sum(frame[name].map(one) for name, one in fit.fixef().items())
    assert_close(total, frame.y - design.reference().resid)


def test_effects_are_those_of_the_dummy_regression():
    frame = designs.draw(0, shape="crossed", missing=False).frame
    expected = smf.ols("y ~ 0 + C(d) + C(b) + x0", frame).fit().params
    effects = fwl.regress("y ~ x0 | d + b", frame).fixef()
    assert_close(effects["d"], expected.filter(like="C(d)"))
    assert_close(effects["b"], [0, *expected.filter(like="C(b)")])


def test_slopes_and_cells():
    frame = designs.draw(0, shape="crossed", missing=False).frame.assign(t=lambda d: d.t + 2000)
    fit = fwl.regress("y ~ x0 | b[t, c0] + c^d", frame)
    slopes, cells = (
        fit.fixef()["b[t, c0]"].loc[frame.b],
        fit.fixef()["c^d"].loc[list(zip(frame.c, frame.d, strict=True))],
    )
    own = (slopes.to_numpy() * frame.assign(one=1)[["one", "t", "c0"]].to_numpy()).sum(axis=1)
    assert_close(own + cells.to_numpy() + fit.coef()["x0"] * frame.x0, fit.fitted())


@pytest.mark.parametrize("absorb", ["", "a", "a + b", "a + b + c", "a[t] + c", "b + c^d + c"])
@pytest.mark.parametrize("shape", [*designs.SMALL, "mobility"])
def test_a_prediction_exists_exactly_where_the_dummy_regression_identifies_it(shape, absorb):
    frame = designs.draw(4, shape=shape, rows=1200 if shape == "mobility" else 240, missing=False).frame
    effects, random = absorb.split(" + ") if absorb else [], np.random.default_rng(0)
    new = frame.assign(x0=frame.x0 + 1, t=frame.t * (frame.d > 0) + 1 * (frame.d == 0))
    for name in "abc":
        new[name] = new[name].mask(random.random(len(new)) < 0.2, random.permutation(new[name]))
    both = pd.concat([frame, new])
    matrix = np.column_stack([both.x0, np.ones(len(both)), *([oracle.dummies(both, effects)] if effects else [])])
    old, fresh = np.split(matrix, 2)
    inverse = np.linalg.pinv(old, rcond=1e-10)
    identified = np.abs(fresh - fresh @ inverse @ old).max(axis=1) < 1e-8
    fit = fwl.regress("y ~ x0" + (f" | {absorb}" if absorb else ""), frame, singletons="keep")
    assert_close(fit.predict(new.drop(columns="y")), np.where(identified, fresh @ inverse @ frame.y, np.nan))


def test_transforms_keep_what_they_learnt():
    frame = designs.draw(0, missing=False).frame.assign(kind=lambda d: np.array(list("pqrs"))[d.d])
    fit = fwl.regress("y ~ scale(x0) + poly(x1, 3) + bs(c0, df=4) + kind + [d0 ~ z0] | c", frame)
    assert_close(fit.predict(frame.head(7).drop(columns=["y", "z0"])), fit.fitted().head(7))
    assert_close(fit.predict(pl.from_pandas(frame.head(7))), fit.fitted().head(7))
    odd = frame.head(3).assign(kind=["new", "p", "p"], x0=[1, np.nan, 1])
    assert list(fit.predict(odd).isna()) == [True, True, False]
    assert fit.predict(odd).index.equals(odd.index)
    assert fit.predict(frame.head(2).assign(c=99)).isna().all()
    assert len(fit.predict(frame.head(0))) == 0


def test_a_dropped_term_that_stops_being_collinear():
    frame = designs.draw(0, missing=False).frame.assign(total=lambda d: d.x0 + d.x1 + d.c)
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress("y ~ x0 + x1 + total | c", frame)
    new = frame.head(2).assign(total=lambda d: d.total + np.array([0, 0.01]))
    assert_close(fit.predict(new), [fit.fitted().iloc[0], np.nan])


def test_refusals():
    frame = designs.draw(0, missing=False).frame
    with pytest.raises(fwl.FwlError, match="absorbs no effects"):
        fwl.regress("y ~ x0", frame).fixef()
    with pytest.raises(fwl.FwlError, match="'c' has another type"):
        fwl.regress("y ~ x0 | c", frame).predict(frame.assign(c=pd.Timestamp("2020-01-01")))


def test_a_spline_goes_on_beyond_the_range_that_it_learnt():
    frame = designs.draw(0, missing=False).frame
    fit = fwl.regress("y ~ bs(x0, df=5)", frame)
    for edge, outwards in ((frame.x0.min(), -1), (frame.x0.max(), 1)):
        inside, outside = edge - outwards * np.linspace(0, 0.3, 4), edge + outwards * np.array([1e-9, 0.2])
        end_piece = np.polynomial.Polynomial.fit(inside, fit.predict({"x0": inside}), 3)
        assert_close(fit.predict({"x0": outside}), end_piece(outside))


@pytest.mark.parametrize("term", ["np.log(w)", "bs(w, df=4, lower_bound=0)", "bs(w * (abs(w) >= 1), df=9)"])
@pytest.mark.filterwarnings("ignore:Not identified")
def test_a_row_that_a_transform_cannot_take_is_said(term):
    frame = pd.DataFrame({"y": np.sin(np.arange(50)), "w": np.linspace(0.1, 2, 50)})
    fit = fwl.regress(f"y ~ {term}", frame)
    with pytest.warns(fwl.FwlWarning, match="1 rows, whose predictions are NaN"):
        assert list(np.isnan(fit.predict({"w": [1.5, -1.0]}))) == [False, True]


@pytest.mark.parametrize(
    ("terms", "predicted"),
    [
        ("i(rel, ref=[-1, -1000], bin=(-3, 3))", [-999, -9, 3.5, 40]),
        ("i(rel, ref=[-3, -1000], bin=(-3, None))", [-999, -9]),
        ("i(rel, i.region, ref=[-1, -1000], bin=(-3, 3))", [-999, -9, 3.5, 40]),
        ("i(rel, ref=[-1, -1000], bin=(-3, 3)) + i(rel, x, ref=-1, bin=(-2, 4))", [-999, -9, 40]),
        ("i(rel, ref=[-1, -1000], bin=(-3, 3)) + i(rel, x, ref=-1)", []),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_new_level_beyond_a_binned_end_is_in_the_bin(terms, predicted, as_file, tmp_path):
    frame = event_panel(units=120)
    frame.to_csv(tmp_path / "panel.csv", index=False)
    fit = fwl.regress(f"y ~ {terms} | state + year", tmp_path / "panel.csv" if as_file else frame)
    new = frame.iloc[:7].assign(rel=[-999, -9, 3.5, 40, 0.5, np.nan, np.inf])
    seen = new.assign(rel=new.rel.map({-999: -6, -9: -6, 3.5: 3, 40: 4}))
    inside = new.rel.isin(predicted)
    assert fit.predict(new).notna().tolist() == inside.tolist()
    np.testing.assert_allclose(fit.predict(new)[inside], fit.predict(seen)[inside])
