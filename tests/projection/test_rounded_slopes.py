"""A slope that other effects span but for its rounding gives the result of the exact slope."""

from functools import cache

import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close

import fwl

ROUNDINGS = {
    "float32": lambda age: age.astype("f4"),
    "widened": lambda age: age.astype("f4").astype("f8"),
    "5 decimals": lambda age: age.round(5),
    "6 decimals": lambda age: age.round(6),
    "8 decimals": lambda age: age.round(8),
}
# People and months that reach the dense inverse and conjugate gradients, and one whose months are eliminated.
SIZES = [(30, 24), (64, 104), (8, 60)]


def ageing(people, months):
    rng = np.random.default_rng(people)
    person, month = np.divmod(np.flatnonzero(rng.random(people * months) < 0.9), months)
    frame = pd.DataFrame({"person": person, "month": month, "age": rng.uniform(20, 60, people)[person] + month / 12})
    frame["x"], frame["y"] = rng.normal(size=(2, len(frame))) + month / months
    return frame


@cache
def solved(size):
    frame = ageing(*size)
    ref = oracle.fit(frame, "y", ["x"], absorb=["person[age]", "month"])
    return frame, ref, ref.cr2("person").se


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_age_trends_with_month_effects(size, rounding):
    exact, ref, expected_cr2 = solved(size)
    rounded = exact.assign(age=ROUNDINGS[rounding](exact.age))
    fit = fwl.regress("y ~ x | person[age] + month", rounded, vcov="hc2")
    assert fit.df_resid == ref.df_resid
    np.testing.assert_allclose(fit.coef(), ref.coef, rtol=0, atol=1e-6)
    assert_close(fit.se(), ref.hc(2).se, 1e-5)
    assert_close(fit.resid(), ref.resid, 1e-5)
    assert_close(fit.leverage(), ref.leverage, 1e-4)
    assert_close(fit.predict(rounded), fit.fitted())
    assert_close(fit.with_vcov("cr2", "person").se(), expected_cr2, 1e-5)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("absorbed", ["person[age]", "person[age] + month"])
def test_a_trend_gets_no_coefficient_from_the_rounding(absorbed, size, rounding):
    frame = ageing(*size)
    frame = frame.assign(age=ROUNDINGS[rounding](frame.age), trend=frame.month)
    with pytest.warns(fwl.FwlWarning, match="'trend'"):
        assert fwl.regress(f"y ~ x + trend | {absorbed}", frame).coef().isna().tolist() == [False, True]
    assert list(fwl.screen(frame, "y", ["x", "trend"], absorb=absorbed).status == "ok") == [True, False]


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_groups_are_solved_together(size):
    exact = ageing(*size).assign(half=lambda frame: frame.person % 2)
    model = {"absorb": "person[age] + month", "by": "half"}
    out = fwl.residualize(exact.astype({"age": "f4"}), "y", **model)
    assert_close(out, fwl.residualize(exact, "y", **model), 1e-5)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_slope_that_really_differs_keeps_its_degree_of_freedom(size):
    frame = ageing(*size)
    frame["age"] = (frame.age + 0.01 * np.random.default_rng(0).normal(size=len(frame))).astype("f4")
    fit = fwl.regress("y ~ x | person[age] + month", frame)
    ref = oracle.fit(frame, "y", ["x"], absorb=["person[age]", "month"])
    assert fit.df_resid == ref.df_resid
    assert_close(fit.resid(), ref.resid)


@pytest.mark.parametrize("unit", [1e-4, 1e-7])
def test_few_steps_of_a_tiny_unit_are_not_rounded_values(unit):
    frame = ageing(8, 60).assign(dose=lambda rows: rows.month % 4)
    frame["near"] = frame.x + frame.dose + 1e-4 * np.random.default_rng(0).normal(size=len(frame))
    formula = "y ~ x + near | person[dose]"
    assert_close(
        fwl.regress(formula, frame.assign(dose=frame.dose * unit)).coef(), fwl.regress(formula, frame).coef(), 1e-6
    )
