"""Average marginal effects against statsmodels, and against the delta method on written-out dummies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from choices import OUTCOMES, choice_panel, written_out
from numpy.testing import assert_allclose
from separated import plain_fit

import fwl
from fwl.errors import NotEstimable

PANEL = choice_panel()
PANEL["d"], PANEL["even"] = 1 * (PANEL.w > 1.2), PANEL.unit % 2


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("effects", [[], ["unit", "half"]])
@pytest.mark.parametrize("errors", ["iid", "hc0"])
def test_against_get_margeff(family, effects, errors):
    formula = f"{OUTCOMES[family]} ~ x + np.log(t) + d"
    dummies = "".join(f" + C({name})" for name in effects)
    theirs = getattr(smf, family)(formula + dummies, PANEL).fit(
        disp=0, tol=1e-12, cov_type={"iid": "nonrobust", "hc0": "HC0"}[errors]
    )
    expected = theirs.get_margeff(dummy=True).summary_frame().loc[["x", "np.log(t)", "d"]]
    found = plain_fit(family, formula + (" | unit + half" if effects else ""), PANEL, vcov=errors).marginal_effects()
    assert found.coef().index.tolist() == expected.index.tolist()
    assert_allclose(found.coef(), expected.iloc[:, 0], rtol=1e-6)
    assert_allclose(found.se(), expected.iloc[:, 1], rtol=1e-6)


def by_delta_method(fit, frame, high, low, scale, weights=None):
    """The mean difference of two predictions over `scale`, and its standard error."""
    link, stacked = (
        fit.model.family.link,
        pd.concat([frame, frame.assign(**high), frame.assign(**low)], ignore_index=True),
    )
    _, high, low = np.split(smf.ols(fit.model.formula, stacked).exog, 3)
    slopes = [link.inverse_deriv(matrix @ fit.params.values)[:, None] * matrix for matrix in (high, low)]
    gradient = np.average(slopes[0] - slopes[1], axis=0, weights=weights) / scale
    effect = np.average(link.inverse(high @ fit.params.values) - link.inverse(low @ fit.params.values), weights=weights)
    return effect / scale, np.sqrt(gradient @ fit.cov_params().values @ gradient)


X = ({"x": PANEL.x + 1e-5}, {"x": PANEL.x - 1e-5}, 2e-5)
T = ({"t": PANEL.t + 1e-5}, {"t": PANEL.t - 1e-5}, 2e-5)
D, KIND = ({"d": 1}, {"d": 0}, 1), ({"kind": 2}, {"kind": 0}, 1)


@pytest.mark.parametrize("family", ["poisson", "probit"])
@pytest.mark.parametrize(
    ("terms", "theirs", "changes"),
    [
        ("x + I(x**2) + t + np.log(t):x", None, {"x": X, "t": T}),
        ("x * C(kind) + d * C(kind)", None, {"x": X, "d": D, "C(kind)[T.2]": KIND}),
        ("poly(x, 3) + d + I(d * x)", "x + I(x**2) + I(x**3) + d + d:x", {"x": X, "d": D}),
        ("C(kind, contr.sum) + x", "C(kind) + x", {"kind::2": KIND}),
        ("i(kind, ref=0) + i(kind, d)", "C(kind) + C(kind):d", {"kind::2": KIND, "d": D}),
    ],
)
def test_a_variable_in_several_terms_has_its_whole_effect(family, terms, theirs, changes):
    expected = written_out(family, f"{theirs or terms} + C(unit) + C(unit):z", PANEL, var_weights=PANEL.w)
    found = plain_fit(
        family, f"{OUTCOMES[family]} ~ {terms} | unit[z]", PANEL, weights="w", vcov="iid"
    ).marginal_effects()
    for name, change in changes.items():
        assert_allclose(
            [found.coef()[name], found.se()[name]], by_delta_method(expected, PANEL, *change, PANEL.w), rtol=1e-6
        )


def test_controls_count_and_are_shown_only_if_asked_for():
    whole = fwl.poisson("count ~ x + z + I(x**2) | unit", PANEL).marginal_effects()
    fit = fwl.poisson("count ~ x | unit", PANEL, controls="z + I(x**2)")
    assert fit.marginal_effects().coef().to_dict() == pytest.approx({"x": whole.coef()["x"]})
    assert_allclose(fit.marginal_effects(["z", "x"]).se(), whole.se()[["z", "x"]])


def test_a_spline_has_the_derivative_of_the_polynomial_that_it_is():
    spline, cubic = (
        fwl.poisson(f"count ~ {term} | unit", PANEL).marginal_effects() for term in ("bs(x, df=3)", "poly(x, 3)")
    )
    assert_allclose([spline.coef(), spline.se()], [cubic.coef(), cubic.se()], rtol=1e-6)


def test_clusters_that_hold_no_effect_match_the_delta_method():
    expected = written_out(
        "poisson", "x + C(unit)", PANEL, cov_type="cluster", cov_kwds={"groups": PANEL.period, "use_correction": False}
    )
    found = fwl.poisson("count ~ x | unit", PANEL, cluster="period", vcov="cr0").marginal_effects()
    assert_allclose([found.coef()["x"], found.se()["x"]], by_delta_method(expected, PANEL, *X), rtol=1e-6)


def test_clusters_that_hold_an_effect_still_count_its_noise():
    fit = fwl.poisson("count ~ x | unit", PANEL, cluster="unit")
    # The effect is the slope times the mean count.
    mean, noise = PANEL["count"].mean(), (fit.resid() ** 2).sum() / len(PANEL) / fit.df_resid
    assert_allclose(fit.marginal_effects().se() ** 2, (mean * fit.se()) ** 2 + fit.coef() ** 2 * noise, rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "logit"])
def test_separated_rows_count_as_no_effect(family):
    frame = PANEL.assign(**{OUTCOMES[family]: PANEL[OUTCOMES[family]] * (PANEL.unit > 5)})
    whole, part = (
        plain_fit(family, f"{OUTCOMES[family]} ~ x + d | unit", rows, weights="w").marginal_effects()
        for rows in (frame, frame[frame.unit > 5])
    )
    share = frame.w[frame.unit > 5].sum() / frame.w.sum()
    assert_allclose([whole.coef(), whole.se()], [share * part.coef(), share * part.se()], rtol=1e-7)


@pytest.mark.parametrize(
    ("terms", "name", "reason"),
    [
        ("x + I(x > 0)", "x", "may jump"),
        ("x + C(x > 0)", "x", "a part of the category"),
        ("x + I((x - x.mean()) ** 2)", "x", "reads other rows"),
        ("x + x:even", "even", "collinear with the absorbed effects"),
        ("x * even", "even", "collinear with the absorbed effects"),
        ("d:half", "half", "a part of the absorbed effect 'half'"),
        ("area", "area", "a part of the offset"),
        ("I(d * (count == 0))", "I(d * (count == 0))", "without a finite estimate"),
    ],
)
@pytest.mark.filterwarnings("ignore:Not identified")
def test_what_has_no_whole_effect_is_refused(terms, name, reason):
    fit = fwl.poisson(f"count ~ z + {terms} | unit + half", PANEL, exposure="area")
    with pytest.warns(fwl.FwlWarning, match=reason):
        effects = fit.marginal_effects()
    assert list(effects.dropped_terms) == [name] == effects.coef().index[effects.coef().isna()].tolist()
    with pytest.raises(NotEstimable, match=reason):
        fit.marginal_effects(name)


def test_a_lag_is_a_variable_of_its_own():
    frame = PANEL.assign(before=PANEL.groupby("unit").x.shift())
    expected = fwl.poisson("count ~ before + x + I(x**2) | unit", frame).marginal_effects().coef()
    fit = fwl.poisson("count ~ lag(x) + x + I(x**2) | unit", frame, unit="unit", time="period")
    assert_allclose(fit.marginal_effects().coef(), expected)


@pytest.mark.filterwarnings("ignore::fwl.errors.FwlWarning")
def test_a_variable_that_is_only_in_a_separated_term_has_no_effect():
    frame = PANEL.assign(rare=(PANEL["count"] == 0) & (PANEL.period == 3))
    assert list(fwl.poisson("count ~ x + rare:t | unit", frame).marginal_effects().dropped_terms) == ["rare", "t"]


def test_summary_table_and_combinations():
    fit = fwl.logit("chose ~ x + d + C(kind) | unit", PANEL)
    effects = fit.marginal_effects()
    assert all(words in effects.summary() for words in ("derivative", "from 0 to 1", "Bias correction: analytic"))
    assert "marginal effects" in fwl.table([fit, effects])
    assert effects.to_dict()["coefficients"] == effects.tidy().to_dict("records")
    assert fit.marginal_effects("C(kind)").coef().index.tolist() == ["C(kind)[T.1]", "C(kind)[T.2]"]
    assert_allclose(effects.combine("x + d").std_error ** 2, effects.vcov().values[:2, :2].sum())
    with pytest.raises(fwl.FwlError, match="nothing"):
        fit.marginal_effects("nothing")
