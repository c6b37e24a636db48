"""Sentences, plots and tables say what the fit says."""

import causaldata
import designs
import matplotlib.pyplot as plt
import numpy as np
import pytest
from checks import assert_close

import fwl


def test_sensitivity_follows_the_fits_covariance(tmp_path):
    fit = fwl.regress("l_homicide ~ post | sid + year", causaldata.castle.load_pandas().data, cluster="sid")
    assert fit.pvalue()["post"] > 0.2 and fit.with_vcov("iid").pvalue()["post"] < 0.05
    found, classical = fit.sensitivity("post"), fit.with_vcov("iid").sensitivity("post")
    assert found.robustness_value_alpha == 0 < classical.robustness_value_alpha
    assert (found.std_error, found.robustness_value) == (fit.se()["post"], classical.robustness_value)
    assert "with no confounder at all" in fit.report("post", tmp_path / "post.html").read_text("utf-8")


def test_a_confounder_of_the_robustness_value_just_loses_significance():
    found = designs.draw(0).fit(cluster="cl2").sensitivity("x0")
    estimate, error = found.adjusted(found.robustness_value_alpha, found.robustness_value_alpha)
    assert found.robustness_value_alpha > 0
    assert_close(abs(estimate) / error, found.critical_value)


def test_the_waterfall_has_the_signs_of_the_table():
    bias = designs.draw(0).but(controls=("c0", "c1")).fit().omitted_bias("x0", "c0 + c1")
    (ax,) = bias.plot().axes
    assert [text.get_text() for text in ax.texts[1:3]] == [f"{share:+.4g}" for share in bias.table().share]
    assert_close([bar.get_width() for bar in ax.patches[2:]], bias.table().share)
    plt.close("all")


def test_an_effect_with_slopes_has_its_intercepts_in_a_table():
    frame = designs.draw(0).frame
    fits = [fwl.regress(f"y ~ x0 | {effects}", frame) for effects in ("c + a^d", "c[t] + d^a")]
    rows = [line.split()[1:] for line in fwl.table(fits).splitlines() if line.startswith("Absorbed")]
    assert rows == [["c", "yes", "yes"], ["a^d", "yes", "yes"], ["c[t]", "yes"]]


def test_stars_at_any_levels():
    fit = fwl.regress("y ~ x | z", {"x": [0, 1, 2, 3], "z": [0, 1, 0, 1], "y": [1, 4, 3, 10]})  # p = 0.295
    text = fwl.table(fit, stars=[0.01, 0.5, 0.3])
    assert "2.0000**\n" in text and "* p < 0.5, ** p < 0.3, *** p < 0.01" in text
    for wrong in ("yes", [10, 5, 1], {"*": 0.1}):
        with pytest.raises(fwl.FwlError, match="stars"):
            fwl.table(fit, stars=wrong)


def test_one_instrument_for_each_group():
    frame = designs.draw(0, missing=False).frame.assign(k=lambda d: d.d % 2)
    row = fwl.regress("y ~ C(k) + [d0:C(k) ~ z0:C(k)]", frame, vcov="hc0").first_stage().iloc[0]
    own = fwl.regress("d0 ~ z0", frame[frame.k == 0], vcov="hc0").tstat()["z0"] ** 2
    assert_close([row.effective_f, row.robust_f], [own, own / 2])


def test_an_endogenous_column_that_is_empty_costs_only_itself():
    frame = designs.draw(0, missing=False).frame.assign(none=0.0)
    with pytest.warns(fwl.FwlWarning, match="'none' is collinear"):
        fit = fwl.regress("y ~ x0 + [none + d0 ~ z0 + z1] | a", frame, cluster="cl")
    without = fwl.regress("y ~ x0 + [d0 ~ z0 + z1] | a", frame, cluster="cl")
    assert np.isnan(fit.coef()["none"]) and "First stage for d0" in fit.summary()
    assert_close(fit.tidy().dropna().iloc[:, 1:], without.tidy().iloc[:, 1:])


def test_terminal_codes_in_a_name_are_shown_and_not_obeyed():
    name = "\x1b[31mR"
    fit = fwl.regress(f"y ~ `{name}`", designs.draw(0).frame.rename(columns={"x0": name}), cluster="cl")
    assert "\x1b" not in f"{fit.test(f'`{name}`')}{fit.wild_bootstrap(name, 99)}"
