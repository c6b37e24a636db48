"""Transforms and categoricals give the fit of the columns that they stand for."""

import designs
import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import fwl


@pytest.fixture
def frame():
    frame = designs.draw(0, shape="crossed", missing=False).frame
    return frame.assign(kind=np.array(list("pqrs"))[frame.d])


def levels(f, template, times=1, names="qrs"):
    return {template.format(name): (f.kind == name) * times for name in names}


TERMS = {
    "np.log(w) + I(x0**2)": lambda f: {"np.log(w)": np.log(f.w), "I(x0 ** 2)": f.x0**2},
    "x0 * x1": lambda f: {"x0": f.x0, "x1": f.x1, "x0:x1": f.x0 * f.x1},
    "x0 + x1 + c0 - x1": lambda f: {"x0": f.x0, "c0": f.c0},
    "center(x0):x1": lambda f: {"center(x0):x1": (f.x0 - f.x0.mean()) * f.x1},
    "scale(x0)": lambda f: {"scale(x0)": (f.x0 - f.x0.mean()) / f.x0.std()},
    "kind": lambda f: levels(f, "kind[T.{}]"),
    "C(d)": lambda f: {f"C(d)[T.{level}]": f.d == level for level in (1, 2, 3)},
    "x0 + x0:kind": lambda f: {"x0": f.x0} | levels(f, "x0:kind[T.{}]", f.x0),
    "x0:kind": lambda f: levels(f, "x0:kind[{}]", f.x0, "pqrs"),
}


@pytest.mark.parametrize("absorb", [[], ["b"]], ids=["alone", "absorbed"])
@pytest.mark.parametrize("terms", TERMS)
def test_terms(frame, terms, absorb, split_finely):
    split_finely()  # levels, means and scales belong to the whole table, not to a block
    columns = TERMS[terms](frame)
    ref = oracle.fit(frame.assign(**columns), "y", list(columns), absorb=absorb)
    fit = fwl.regress(" | ".join([f"y ~ {terms}", *absorb]), frame)
    assert list(fit.coef().index) == ref.terms
    assert_close(fit.coef(), ref.coef)
    assert_close(fit.se(), ref.iid().se)


@pytest.mark.parametrize("terms", TERMS)
def test_controls_equal_terms(frame, terms):
    controlled = fwl.regress("y ~ t | b", frame, controls=terms, vcov="hc1")
    written = fwl.regress(f"y ~ t + {terms} | b", frame, vcov="hc1")
    assert list(controlled.coef().index) == ["t"]
    assert controlled.df_resid == written.df_resid
    assert_close([controlled.coef()["t"], controlled.se()["t"]], [written.coef()["t"], written.se()["t"]])


def test_a_categorical_without_a_constant_keeps_every_level(frame):
    fit = fwl.regress("y ~ 0 + kind", frame)
    assert list(fit.coef().index) == [f"kind[{name}]" for name in "pqrs"]
    assert_close(fit.coef(), frame.groupby("kind").y.mean())


def test_a_constant_alone(frame):
    fit = fwl.regress("y ~ 1", frame)
    assert_close([fit.coef()["Intercept"], fit.se()["Intercept"]], [frame.y.mean(), frame.y.sem()])


@pytest.mark.filterwarnings("ignore")
def test_rows_that_a_transform_cannot_take_are_dropped(frame):
    fit = fwl.regress("y ~ np.log(x0) | c", frame)
    assert_same_fit(fit, fwl.regress("y ~ np.log(x0) | c", frame[frame.x0 > 0]))
    assert sum(fit.dropped_rows.values()) == len(frame) - fit.nobs > 0


def test_powers_of_small_integers_do_not_overflow(frame):
    frame["n"] = (frame.w * 100_000).astype("int32")
    assert_same_fit(fwl.regress("y ~ I(n**2)", frame), fwl.regress("y ~ I(n**2)", frame.astype({"n": float})))


def test_listed_controls_are_names_and_never_code(frame):
    odd = frame.rename(columns={"c0": "1 / 0", "c1": "a`b"})
    assert_same_fit(
        fwl.regress("y ~ x0", odd, controls=["1 / 0", "a`b"]), fwl.regress("y ~ x0", frame, controls="c0 + c1")
    )


def test_tidy_and_summary(frame):
    fit = fwl.regress("y ~ x0 + x1 | a", frame, cluster="cl")
    tidy = fit.tidy()
    assert list(tidy.columns) == ["term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    parts = pd.concat([fit.coef(), fit.se(), fit.tstat(), fit.pvalue(), fit.confint()], axis=1)
    assert list(tidy.term) == list(parts.index)
    np.testing.assert_array_equal(tidy.drop(columns="term"), parts)
    for text in (str(fit.summary()), repr(fit), fit._repr_html_()):
        assert all(word in text for word in ("x0", "x1", "cl"))


@pytest.mark.parametrize(("operator", "total"), [(" + ", np.sum), (" * ", np.prod)])
def test_a_long_sum_or_product(operator, total):
    values = np.random.default_rng(0).uniform(0.9, 1.1, (251, 30))
    data = {f"v{i}": column for i, column in enumerate(values)}
    fit = fwl.regress(f"v250 ~ I({operator.join(list(data)[:250])})", data)
    assert_close(fit.coef(), np.polyfit(total(values[:250], axis=0), values[250], 1)[::-1], 1e-7)
    with pytest.raises(fwl.FwlError, match="limit is 250"):
        fwl.regress(f"v250 ~ I({operator.join(['v0'] * 2000)})", data)


def test_code_round_quoted_names(frame):
    fit = fwl.regress("`y 1`.abs() ~ I(`a b`+`c`*2)", frame.rename(columns={"y": "y 1", "x0": "a b"}))
    assert list(fit.coef().index) == ["Intercept", "I(`a b` + `c` * 2)"]
    assert_close(fit.coef(), np.polyfit(frame.x0 + 2 * frame.c, frame.y.abs(), 1)[::-1])


def test_knots_in_any_order(frame):
    fits = [fwl.regress(f"y ~ bs(x0, knots={knots})", frame) for knots in ([0.5, -0.5], [-0.5, 0.5])]
    assert_close(fits[0].fitted(), fits[1].fitted())


@pytest.mark.parametrize("formula", ["y ~ x0 + [x1:x0 ~ t:x0]", "I(y - x0) ~ [x0 ~ t]", "y ~ [I(x0 - x1) ~ x1]"])
def test_part_of_an_endogenous_term_may_be_exogenous(frame, formula):
    assert fwl.regress(formula, frame).coef().notna().all()
