"""Estimates, errors and fit statistics against statsmodels with every dummy written out."""

import numpy as np
import pytest
from choices import FAMILIES, PANEL, close, fit, written_out

TERMS = ["x", "z"]
# Each model as fwl and as statsmodels take it.
MODELS = {
    "x + z": "x + z",
    "0 + x + z": "0 + x + z",
    "x + z | unit": "x + z + C(unit)",
    "x + z | unit + half": "x + z + C(unit) + C(half)",
    "x + z | unit + half + kind": "x + z + C(unit) + C(half) + C(kind)",
    "x + z | half[t] + unit": "x + z + C(half) * t + C(unit)",
    "x + z | kind[[t]]": "x + z + C(kind):t",
    "x + z + i(period, ref=0) | unit": "x + z + C(period) + C(unit)",
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def assert_same(ours, theirs, factor=1.0):
    close(ours.coef()[TERMS], theirs.params[TERMS])
    close(ours.se()[TERMS], theirs.bse[TERMS] * factor**0.5)


@every_family
@pytest.mark.parametrize("formula", MODELS)
def test_models(family, formula):
    ours, theirs = fit(family, formula, vcov="iid"), written_out(family, MODELS[formula], PANEL)
    assert_same(ours, theirs)
    close([ours.loglik, ours.deviance, ours.df_resid], [theirs.llf, theirs.deviance, theirs.df_resid])
    close(ours.fitted(), theirs.mu)
    close(ours.predict(PANEL), theirs.mu)


@every_family
def test_robust_and_clustered_errors(family):
    formula = "x + z | unit + half"
    ours = fit(family, formula, vcov="hc0")
    robust = written_out(family, MODELS[formula], PANEL, cov_type="HC0")
    assert_same(ours, robust)
    assert_same(ours.with_vcov("hc1"), robust, ours.nobs / ours.df_resid)
    for cluster in (["period"], ["unit", "period"]):
        groups = {"groups": PANEL[cluster].to_numpy().squeeze(), "use_correction": False}
        theirs = written_out(family, MODELS[formula], PANEL, cov_type="cluster", cov_kwds=groups)
        assert_same(ours.with_vcov("cr0", cluster), theirs)


@every_family
def test_weights_offset_and_controls(family):
    ours = fit(family, "x + z | unit + half", weights="w", offset="off", controls="t + C(kind)", vcov="hc0")
    formula = "x + z + t + C(kind) + C(unit) + C(half)"
    theirs = written_out(family, formula, PANEL, var_weights=PANEL.w, offset=PANEL.off, cov_type="HC0")
    assert_same(ours, theirs)
    close([ours.deviance, ours.null_deviance], [theirs.deviance, theirs.null_deviance])
    close(ours.predict(PANEL), theirs.mu)


@every_family
@pytest.mark.parametrize("errors", [{"vcov": "iid"}, {"vcov": "hc1"}, {"cluster": "unit"}], ids=str)
def test_frequency_weights_equal_repeated_rows(family, errors):
    weighted = fit(family, "x + z | unit + half", weights="times", weight_kind="frequency", **errors)
    repeated = fit(family, "x + z | unit + half", PANEL.loc[PANEL.index.repeat(PANEL.times)], **errors)
    close(weighted.tidy().iloc[:, 1:], repeated.tidy().iloc[:, 1:], rtol=1e-6)
    close([weighted.nobs, weighted.loglik, weighted.pseudo_r2], [repeated.nobs, repeated.loglik, repeated.pseudo_r2])


def test_exposure_is_an_offset_in_logs():
    ours = fit("poisson", "x + z | unit", exposure="area", offset="off", vcov="iid")
    theirs = written_out("poisson", "x + z + C(unit)", PANEL, exposure=PANEL.area, offset=PANEL.off)
    assert_same(ours, theirs)
    close(fit("poisson", "x + z | unit", offset="log(area) + off").coef(), ours.coef())
    close(ours.predict(PANEL.assign(area=2 * PANEL.area)), 2 * theirs.mu)
    close(ours.predict(PANEL, scale="link"), np.log(theirs.mu))


@every_family
def test_residuals_and_pseudo_r2(family):
    ours, theirs = fit(family, "x + z | unit"), written_out(family, "x + z + C(unit)", PANEL)
    for kind in ("response", "pearson", "deviance", "working"):
        close(ours.resid(kind), getattr(theirs, f"resid_{kind}"), atol=1e-8)
    close(ours.pseudo_r2, theirs.pseudo_rsquared("mcf"))
