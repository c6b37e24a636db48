"""fwl, and the oracle that the other tests rely on, against values frozen from R by freeze.py."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import oracle
import pytest
from checks import assert_close, assert_covariance, assert_matrix
from reference.cases import CASES, load

import fwl

FROZEN = json.loads(Path(__file__).with_name("frozen.json").read_text())["cases"]
REQUESTS = [(name, request) for name, case in CASES.items() for request in case.covariances]
FOR_ORACLE = [name for name, case in CASES.items() if case.small and not case.r_terms]
INSTRUMENTED = [name for name, case in CASES.items() if case.endogenous]
# Where scores persist within units, the default reaches further than fixest's rule of thumb, whose lags are these.
PERSISTENT = {"union_premium": 1}


def fit_case(name, request="iid"):
    case = CASES[name]
    kind, *columns = request.split()
    if kind == "nw":
        options = {"vcov": fwl.NeweyWest(*columns, lags=PERSISTENT.get(name, case.lags))}
    elif kind == "dk":
        options = {"vcov": fwl.DriscollKraay(*columns, lags=case.lags)}
    else:
        options = {"vcov": kind, "cluster": columns or None}
    model = {"controls": case.controls or None, "weights": case.weights, "weight_kind": case.weight_kind}
    return fwl.regress(case.formula, load(case.data), **model, **options)


@cache
def reference(name):
    return CASES[name].reference()


def frozen_terms(name):
    """The frozen terms in their order, under the names that they have here."""
    ours = {theirs: term for term, theirs in CASES[name].renamed.items()} | {"(Intercept)": "Intercept"}
    return [ours.get(term, term) for term in FROZEN[name]["terms"]]


def frozen_covariance(name, request, terms):
    frozen = FROZEN[name]["covariances"][request]
    order = [frozen_terms(name).index(term) for term in terms]
    df = np.broadcast_to(frozen["df"], len(order))[order]
    return oracle.Covariance(np.array(frozen["matrix"])[np.ix_(order, order)], df)


@pytest.mark.parametrize("name", CASES)
def test_estimates(name):
    fit, frozen = fit_case(name), FROZEN[name]
    assert sorted(fit.coef().index) == sorted(frozen_terms(name))
    np.testing.assert_allclose(fit.coef()[frozen_terms(name)], frozen["coef"], rtol=1e-8)
    assert (fit.nobs, fit.df_resid) == (frozen["nobs"], frozen["df_resid"])
    for statistic in {"rss", "r2", "r2_within"} & set(frozen):
        assert_close(getattr(fit, statistic), frozen[statistic])


@pytest.mark.parametrize(("name", "request_"), REQUESTS)
def test_covariance(name, request_):
    fit = fit_case(name, request_)
    assert_covariance(fit, frozen_covariance(name, request_, fit.coef().index))


def test_persistent_scores_have_the_errors_clustered_by_unit():
    case = CASES["union_premium"]
    fit = fwl.regress(case.formula, load(case.data), vcov=fwl.NeweyWest("year", "nr"))
    ruled, clustered = (frozen_covariance("union_premium", how, fit.coef().index) for how in ("nw year nr", "cr1 nr"))
    persists = fit.df() != ruled.df
    assert persists["married"]
    assert_close(fit.se() ** 2, np.where(persists, clustered.matrix.diagonal(), ruled.matrix.diagonal()))


@pytest.mark.parametrize("name", INSTRUMENTED)
def test_instrument_diagnostics(name):
    fit, frozen = fit_case(name), FROZEN[name]
    assert fit.first_stage().f.to_dict() == pytest.approx(frozen["first_stage_f"], rel=1e-8)
    if "sargan" in frozen:
        test = fit.overid()
        # fixest multiplies the R² by N, and fwl by N less the absorbed rank.
        absorbed = fit.nobs - fit.df_resid - len(fit.coef())
        assert test.statistic * fit.nobs / (fit.nobs - absorbed) == pytest.approx(frozen["sargan"]["stat"], rel=1e-8)
        assert test.df_num == frozen["sargan"]["df"]
        assert absorbed or test.pvalue == pytest.approx(frozen["sargan"]["p"], rel=1e-8)


@pytest.mark.parametrize("name", FOR_ORACLE)
def test_oracle_estimates(name):
    ref, frozen = reference(name), FROZEN[name]
    np.testing.assert_allclose(ref.coef[frozen_terms(name)], frozen["coef"], rtol=1e-8)
    assert (ref.nobs, ref.df_resid) == (frozen["nobs"], frozen["df_resid"])
    for statistic in {"rss", "r2", "r2_within"} & set(frozen):
        assert_close(getattr(ref, statistic), frozen[statistic])
    if "sargan" in frozen:
        assert_close(ref.nobs * ref.instrument_r2, frozen["sargan"]["stat"])


@pytest.mark.parametrize(("name", "request_"), [pair for pair in REQUESTS if pair[0] in FOR_ORACLE])
def test_oracle_covariance(name, request_):
    ref = reference(name)
    kind, *columns = request_.split()
    if kind in ("nw", "dk"):
        lags = CASES[name].lags or int(ref.sample[columns[0]].nunique() ** 0.25)
        actual = (ref.newey_west if kind == "nw" else ref.driscoll_kraay)(*columns, lags=lags)
    else:
        actual = ref.covariance(kind, columns)
    expected = frozen_covariance(name, request_, ref.terms)
    assert_matrix(actual.matrix, expected.matrix)
    np.testing.assert_allclose(actual.df, expected.df, rtol=1e-8)
