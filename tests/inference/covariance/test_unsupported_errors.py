"""Standard errors that a covariance cannot give: scores that cancel, and multiway matrices that are indefinite."""

import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.inference.covariance import cancelling


def panel(units, periods, seed=0):
    rows = np.arange(units * periods)
    frame = pd.DataFrame({"g": rows // periods, "t": rows % periods})
    frame[["y", "x", "a", "b"]] = np.random.default_rng(seed).normal(size=(len(rows), 4))
    return frame.assign(treat=frame.g % 2, w=1 + frame.g % 5)


COVARIANCES = [
    {"cluster": "t"},
    {"cluster": ["g", "t"]},
    {"vcov": "cr1", "cluster": "t", "weights": "w"},
    {"vcov": "cr1", "cluster": "t", "weights": "w", "weight_kind": "frequency"},
    {"vcov": "cr2", "cluster": "t"},
    {"vcov": fwl.DriscollKraay("t")},
]


@pytest.mark.parametrize("options", COVARIANCES, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_scores_that_cancel_give_no_error_even_beside_a_control(options, seed):
    with pytest.warns(fwl.FwlWarning) as notices:
        fit = fwl.regress("y ~ x + C(t)*treat | g + t", panel(30, 12, seed), **options)
    interactions = fit.coef().notna() & fit.coef().index.str.endswith(":treat")
    assert interactions.sum() == 11 and fit.se()[interactions].isna().all() and fit.se()["x"] > 0
    assert any("scores cancel" in str(notice.message) for notice in notices)


@pytest.mark.parametrize("vcov", ["hc0", "hc1", fwl.NeweyWest("t", "g")])
def test_the_dummy_of_one_row_has_no_robust_error(vcov):
    with pytest.warns(fwl.FwlWarning, match="'one': the scores cancel"):
        fit = fwl.regress("y ~ x + one", panel(30, 12).assign(one=lambda d: d.index == 7), vcov=vcov)
    assert list(fit.se().isna()) == [False, False, True]


@pytest.mark.parametrize("options", [{"vcov": "hc1"}, {"cluster": "g"}, {"vcov": fwl.DriscollKraay("t")}], ids=str)
def test_an_error_that_is_really_small_stays(options):
    frame = panel(30, 12).assign(x=lambda d: d.x * d.treat, y=lambda d: d.y * np.where(d.treat, 0.01, 1))
    fit = fwl.regress("y ~ x | g", frame, **options)
    assert 0 < fit.se()["x"] < 0.05 * fit.with_vcov("iid").se()["x"]


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
def test_which_errors_are_withheld_does_not_depend_on_the_order_of_rows():
    """Effects with few rows each leave the clusters' dummies about as much variance as the bar asks for."""
    frame = panel(30, 20).assign(f=np.random.default_rng(0).integers(45, size=600))
    withheld = [
        fwl.regress("y ~ C(t) | f", frame.sample(frac=1, random_state=seed), cluster="t").se().isna()
        for seed in range(4)
    ]
    assert 0 < withheld[0].sum() < 19 and all(one.equals(withheld[0]) for one in withheld)


def test_a_rare_binary_outcome_keeps_a_small_error():
    frame = panel(100, 20).assign(y=lambda d: 1.0 * np.where(d.treat, d.index % 401 == 21, d.y > 0))
    fit = fwl.regress("y ~ 0 + C(treat)", frame, vcov="hc1")
    assert 0 < fit.se().iloc[1] < 0.2 * fit.with_vcov("iid").se().iloc[1]


def test_a_combination_whose_scores_cancel_has_no_test():
    frame = panel(30, 12).assign(first=lambda d: d.x * (d.t == 0), second=lambda d: d.x * (d.t == 1))
    fit = fwl.regress("y ~ first + second + a", frame, vcov="cr1", cluster="t")
    with pytest.raises(fwl.FwlError, match="cancel"):
        fit.test("first = second")


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("seed", range(5))
def test_a_multiway_error_or_test_rests_on_its_own_scores(seed):
    frame = panel(30, 10, seed)
    shown = fwl.regress("y ~ x + a + C(t)", frame, cluster=["g", "t"])
    hidden = fwl.regress("y ~ x + a", frame, controls="C(t)", cluster=["g", "t"])
    assert_close(shown.tidy().iloc[1:3, 1:], hidden.tidy().iloc[1:3, 1:])
    assert_close(shown.test("x, a").pvalue, hidden.test("x, a").pvalue)
    assert_close(shown.f_test("x + a").pvalue, hidden.test("x, a").pvalue)


def test_an_indefinite_matrix_is_said_and_no_test_is_built_on_it():
    terms, tested = ["x", "a", "b"], 0
    for seed in range(20):
        frame = panel(25, 6, seed)
        ref = oracle.fit(frame, "y", terms)
        at = np.ix_(*[[ref.terms.index(term) for term in terms]] * 2)
        matrix = ref.cr0("g", "t").matrix[at]
        if np.linalg.eigvalsh(matrix)[0] < 0 < matrix.diagonal().min():
            with pytest.warns(fwl.FwlWarning) as notices:
                test = fwl.regress("y ~ x + a + b", frame, vcov="cr0", cluster=["g", "t"]).test(terms)
            assert any("indefinite" in str(notice.message) for notice in notices) and "indefinite" in test.notes[0]
            coef, summed = ref.coef[terms], (ref.cr0("g").matrix + ref.cr0("t").matrix)[at]
            assert test.statistic == pytest.approx(coef @ np.linalg.solve(summed, coef) / 3)
            tested += 1
    assert tested >= 3


@pytest.mark.parametrize("vcov", ["hc2", "hc3"])
def test_a_term_that_rests_partly_on_a_row_of_leverage_one(vcov):
    frame = panel(20, 5).assign(one=lambda frame: 1.0 * (frame.index == 0))
    frame.loc[0, "x"] = 30.0
    with pytest.warns(fwl.FwlWarning, match="leverage one"):
        errors = fwl.regress("y ~ x + one", frame, vcov=vcov).se()
    assert errors.isna().to_dict() == {"Intercept": False, "x": False, "one": True}


def test_driscoll_kraay_tests_fewer_restrictions_than_periods():
    fit = fwl.regress("y ~ x + a + b", panel(40, 3), vcov=fwl.DriscollKraay("t", lags=0))
    assert fit.test("x, a").df_num == 2
    with pytest.raises(fwl.FwlError, match="supports at most 2"):
        fit.test("x, a, b")


@pytest.mark.parametrize("spare_bits", [24, 3], ids=["positions fit", "positions do not"])
def test_equal_outcomes_are_numbered_in_the_order_of_their_rows(spare_bits, monkeypatch):
    monkeypatch.setattr(cancelling, "_IGNORED_BITS", spare_bits)
    leading = np.random.default_rng(0).integers(2**40 - 30, 2**40, 200).astype(np.uint64)
    expected = [np.count_nonzero(leading[:row] == value) for row, value in enumerate(leading)]
    assert cancelling._earlier_equals(leading).tolist() == expected
