"""Designs on which rounding, a loose solver or a miscounted rank gives a plausible wrong number."""

from itertools import permutations

import designs
import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close, assert_covariance, assert_estimates

import fwl


def chain(firms):
    """Firms in one line: two workers stay at each, and one moves on to the next."""
    rng = np.random.default_rng(firms)
    firm = (np.arange(firms)[:, None] + [0, 0, 0, 0, 0, 1]).ravel()[:-2]
    frame = pd.DataFrame({"worker": np.arange(len(firm)) // 2, "firm": firm})
    frame["parts"] = rng.normal(size=len(firm))[frame.worker] + rng.normal(size=firms).cumsum()[firm]
    frame["x"] = rng.normal(size=len(firm)) + frame.parts
    return frame.assign(y=frame.x + 3 * frame.parts + rng.normal(size=len(firm)))


@pytest.fixture
def frame():
    return designs.draw(0, shape="crossed", missing=False).frame


def fit_dropping(term, formula, data, **options):
    """Fit, and check that `term` alone is reported as not identified."""
    with pytest.warns(fwl.FwlWarning, match=f"'{term}'"):
        fit = fwl.regress(formula, data, **options)
    assert list(fit.dropped_terms) == [term]
    assert fit.dropped_terms[term]
    for values in (fit.coef(), fit.se(), fit.pvalue()):
        assert list(values.index[values.isna()]) == [term]
    assert term in str(fit.summary())
    return fit


def assert_term(fit, ref, term):
    assert fit.df_resid == ref.df_resid
    assert_close(fit.coef()[term], ref.coef[term])
    assert_close(fit.se()[term], ref.iid().se[ref.terms.index(term)])


@pytest.mark.parametrize("firms", [40, 3000])
def test_a_worker_part_plus_a_firm_part_is_not_identified(firms):
    frame = chain(firms)
    fit = fit_dropping("parts", "y ~ parts + x | worker + firm", frame)
    assert_close(fit.coef()["x"], fwl.regress("y ~ x | worker + firm", frame).coef()["x"])
    with pytest.raises(fwl.FwlError, match="parts"):
        fwl.regress("y ~ parts | worker + firm", frame)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", ["chain", "mobility", "mixed"])
def test_a_term_that_is_constant_for_each_worker(shape):
    frame = designs.draw(7, shape=shape, rows=3600, effects=2, missing=False).frame
    fit = fit_dropping("schooling", "y ~ x0 + schooling | a + b", frame.assign(schooling=frame.a % 9))
    assert_close(fit.coef()["x0"], fwl.regress("y ~ x0 | a + b", frame).coef()["x0"])
    fit_dropping("one", "y ~ x0 + one | a + b", frame.assign(one=1.0))


@pytest.mark.parametrize("firms", [600, 6000])
def test_firms_in_one_line(firms):
    # A mover is the only link between two firms and is fitted exactly; the stayers are simply demeaned.
    frame = chain(firms)
    stays = frame.groupby("worker").firm.transform("nunique") == 1
    x, y = ((frame[name] - frame.groupby("worker")[name].transform("mean")) * stays for name in "xy")
    slope = x @ y / (x @ x)
    fit = fwl.regress("y ~ x | worker + firm", frame)
    assert_close(fit.coef()["x"], slope)
    np.testing.assert_allclose(fit.resid(), y - slope * x, rtol=0, atol=1e-8)
    assert fit.df_resid == 2 * firms - 1


@pytest.mark.parametrize("terms", ["x0 + x1", "x1 + x0"])
@pytest.mark.parametrize("controls", ["c0 + q", "q + c0"])
def test_a_term_that_the_controls_span(frame, terms, controls):
    frame["q"] = frame.x0 + frame.c0
    fit = fit_dropping("x0", f"y ~ {terms}", frame, controls=controls)
    assert_term(fit, oracle.fit(frame, "y", ["x1"], controls=["c0", "q"]), "x1")


@pytest.mark.filterwarnings("error")
def test_redundant_controls_are_harmless(frame):
    frame = frame.assign(q=frame.c0 - 2 * frame.c1, one=1.0, zero=0.0)
    fit = fwl.regress("y ~ x0 | b", frame, controls="c0 + q + c1 + one + zero + b")
    assert_term(fit, oracle.fit(frame, "y", ["x0"], controls=["c0", "c1"], absorb=["b"]), "x0")


@pytest.mark.parametrize("effects", ["a", "a + b", "b + c + a"])
def test_a_large_group_constant(frame, effects):
    frame["big"] = 1e12 + np.random.default_rng(1).normal(size=len(frame))[frame.a] * 1e3
    fit = fit_dropping("big", f"y ~ big + x0 | {effects}", frame, weights="w")
    assert_term(fit, oracle.fit(frame, "y", ["x0"], absorb=effects.split(" + "), weights="w"), "x0")


@pytest.mark.parametrize("effects", ["", " | a + b"])
@pytest.mark.parametrize("order", list(permutations(["p", "q", "total"]))[::2], ids="+".join)
def test_a_large_total_beside_its_parts(frame, order, effects):
    frame = frame.assign(p=1e6 + frame.x0, q=1e6 + frame.x1)
    frame["total"] = frame.p + frame.q
    fit_dropping(order[-1], f"y ~ {' + '.join(order)}{effects}", frame)


def test_a_nearly_collinear_term_is_kept(frame):
    frame["near"] = frame.x0 + 1e-5 * frame.x1
    fit, ref = fwl.regress("y ~ x0 + near | a + b", frame), oracle.fit(frame, "y", ["x0", "x1"], absorb=["a", "b"])
    assert_close(fit.coef()["near"] * 1e-5, ref.coef["x1"])
    assert_close(fit.se()["near"] * 1e-5, ref.iid().se[1])


@pytest.mark.parametrize("options", [{}, {"vcov": "hc1"}, {"cluster": "cl"}], ids=str)
@pytest.mark.parametrize(
    ("shape", "rows", "effects"), [("crossed", 240, 0), ("crossed", 240, 3), ("mobility", 12_000, 3)]
)
def test_units_do_not_matter(shape, rows, effects, options):
    design = designs.draw(0, shape=shape, rows=rows, effects=effects, weighting="analytic").but(controls=("c0",))
    f = design.frame
    rescaled = f.assign(x0=f.x0 * 1e-7, x1=f.x1 * 1e9, c0=f.c0 * 1e-11, y=f.y * 1e-8, w=f.w * 1e-12)
    np.testing.assert_allclose(design.fit(rescaled, **options).tstat(), design.fit(**options).tstat(), rtol=1e-8)


@pytest.mark.parametrize("absorb", [[], ["a"], ["a", "b"]], ids=str)
def test_epoch_seconds_over_ten_minutes(frame, absorb):
    frame["since"] = np.random.default_rng(1).integers(0, 600, len(frame))
    frame["epoch"] = 1_700_000_000 + frame.since
    fit = fwl.regress("y ~ epoch + x0" + (" | " + " + ".join(absorb) if absorb else ""), frame, vcov="hc1")
    ref = oracle.fit(frame, "y", ["since", "x0"], absorb=absorb)
    np.testing.assert_allclose(fit.coef()[-2:], ref.coef[-2:], rtol=1e-8)
    np.testing.assert_allclose(fit.se()[-2:], ref.hc(1).se[-2:], rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}], ids=str)
def test_an_outcome_that_the_effects_explain(options):
    with pytest.warns(fwl.FwlWarning, match="parts"):
        fit = fwl.regress("parts ~ x | worker + firm", chain(40), **options)
    assert fit.tstat().isna().all()
    assert fit.pvalue().isna().all()


def test_thirty_disconnected_blocks(frame):
    block = np.arange(len(frame)) // 8
    frame = frame.assign(a=block * 2 + np.arange(len(frame)) % 2, b=np.arange(len(frame)) // 2)
    fit = fwl.regress("y ~ x0 | a + b", frame)
    assert fit.df_resid == 240 - 1 - (60 + 120 - 30)
    assert_term(fit, oracle.fit(frame, "y", ["x0"], absorb=["a", "b"]), "x0")


@pytest.mark.parametrize("absorb", list(permutations(["unit", "time", "industry^time"])), ids="+".join)
def test_firm_year_and_industry_year(absorb):
    design = designs.panel(0, units=20, periods=6, absorb=absorb)
    design.frame["industry"] = design.frame.unit % 4
    fit, ref = design.fit(), design.reference()
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.iid())
    assert_covariance(design.fit(cluster="unit"), ref.cr1("unit"))
