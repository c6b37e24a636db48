"""What a likelihood fit offers, and what it refuses."""

import numpy as np
import pytest
from choices import PANEL, close, fit, written_out

import fwl


@pytest.fixture(scope="module")
def counts():
    return fit("poisson", "x + z | unit + half", offset="off", weights="w")


def test_default_covariances(counts):
    assert fit("poisson", "x").to_dict()["vcov"] == fit("logit", "x", weights="w").to_dict()["vcov"] == "HC1"
    close(fit("logit", "x + z").pvalue(), written_out("logit", "x + z", PANEL).pvalues, rtol=1e-6)


def test_ratios(counts):
    plain, ratios = counts.tidy(), counts.tidy(exponentiate=True)
    close(ratios[["estimate", "conf_low", "conf_high"]], np.exp(plain[["estimate", "conf_low", "conf_high"]]))
    close(ratios.std_error, counts.combine(["exp(x)", "exp(z)"]).std_error, rtol=1e-6)
    close(ratios.p_value, plain.p_value)
    with pytest.raises(fwl.FwlError, match="no ratio"):
        fit("probit", "x").tidy(exponentiate=True)


def test_effects_and_coefficients_add_up_to_the_index(counts):
    effects = counts.fixef()
    index = PANEL[["x", "z"]] @ counts.coef() + PANEL.off + sum(PANEL[name].map(effects[name]) for name in effects)
    close(counts.fitted("link"), index, atol=1e-10)


def test_tests_and_the_working_regression(counts):
    distance = counts.coef().to_numpy()
    close(counts.test("x, z").statistic, distance @ np.linalg.solve(counts.vcov(), distance) / 2)
    close([counts.partial("x").slope, counts.partial("x").std_error], [counts.coef()["x"], counts.se()["x"]])


def test_driscoll_kraay_and_conley():
    places = PANEL.assign(lat=PANEL.unit * 2.0 + PANEL.period / 1000, lon=0.0)
    counts = fit("poisson", "x + z | unit", places)
    theirs = written_out(
        "poisson",
        "x + z + C(unit)",
        places,
        cov_type="hac-groupsum",
        cov_kwds={"time": places.period.to_numpy(), "maxlags": 2, "use_correction": False},
    )
    # Each has a small-sample factor, which is the same for every term.
    for errors, expected in [
        (counts.with_vcov(fwl.DriscollKraay("period", lags=2)).se(), theirs.bse[["x", "z"]]),
        (
            counts.with_vcov(fwl.Conley("lat", "lon", cutoff_km=50, kernel="uniform")).se(),
            counts.with_vcov("cr0", "unit").se(),
        ),
    ]:
        factors = errors / expected
        close(factors["x"], factors["z"])
        assert 1 - 1e-9 < factors["x"] < 1.1


def test_summary_table_and_plot(counts):
    summary = counts.summary()
    assert all(words in summary for words in ("Poisson: count", "Offset: off", "Weights: w (", "pseudo R²"))
    table = str(fwl.table([counts, fwl.regress("count ~ x | unit", PANEL)]))
    assert "Pseudo R²" in table and "Poisson" in table and "working" not in table
    assert len(fit("poisson", "i(half, ref=0) | unit").plot().axes) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fwl.poisson("x ~ z", PANEL), "cannot be negative, but 'x' is -"),
        (lambda: fwl.logit("count ~ z | unit", PANEL), "must be 0 or 1, but 'count' is"),
        (lambda: fit("poisson", "x", exposure="kind"), "exposure must be positive, but 'kind' is 0"),
        (lambda: fit("poisson", "x", exposure="area").predict(PANEL.assign(area=-1)), "but 'area' is -1"),
        (lambda: fit("poisson", "x", exposure="area").predict(PANEL[["x"]]), "no column 'area'"),
        (lambda: fit("poisson", "x", offset=PANEL.off), "offset must name a column"),
        (lambda: fit("poisson", "x", PANEL.assign(count=0)), "'count'"),
        (lambda: fit("poisson", "z + [x ~ t]"), "takes no instruments"),
        (lambda: fit("poisson", "x", vcov="hc2"), "leverage of least squares"),
        (lambda: fit("logit", "x").with_vcov("cr3", "unit"), "leverage of least squares"),
        (lambda: fit("logit", "x", vcov=fwl.NeweyWest("period", "unit")), "only for least squares"),
        (lambda: fit("logit", "x + z").omitted_bias("x"), "only for least squares"),
        (lambda: fit("logit", "x").predict(PANEL, scale="odds"), "scale must be"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(fwl.FwlError, match=cause):
        call()


def test_an_offset_in_new_rows_follows_the_rules_of_a_term():
    lagged = fit("poisson", "x | unit", exposure="lag(area)", unit="unit", time="period")
    close(lagged.predict(PANEL[::-1])[::-1], lagged.fitted())
    with pytest.raises(fwl.FwlError, match="may depend on other rows"):
        fit("poisson", "x", offset="off - off.mean()").predict(PANEL.head(2))
    with pytest.raises(fwl.FwlError, match="offset='log"):
        fit("poisson", "x + offset(log(area))")


def test_a_table_names_the_family_and_the_offset():
    lines = [line.split() for line in fwl.table([fit("poisson", "x", exposure="area")]).splitlines()]
    assert ["Method", "Poisson"] in lines and ["Offset", "log(area)"] in lines
