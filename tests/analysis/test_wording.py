"""What the analyses of who drives a coefficient say follows from the fit."""

import numpy as np
import pandas as pd
import pytest

import fwl


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    candidate, year = np.divmod(np.arange(120), 6)
    frame = pd.DataFrame({"candidate": candidate, "year": 2000 + year, "w": 1 + rng.random(120)})
    frame["day"], frame["d"] = pd.to_datetime(frame.year.astype(str)), 1.0 * (year > candidate % 7)
    return frame.assign(y=rng.normal(size=120), party=rng.integers(0, 9, 120))


def test_a_name_that_contains_date_is_not_the_time(data):
    found = fwl.regress("y ~ d | candidate + party + year", data).implied_weights("d").to_dict()
    assert (found["unit"], found["time"]) == ("candidate", "year")


def test_a_day_is_named_without_its_midnight(data):
    found = fwl.regress("y ~ d | candidate + day", data).influence("d", "day")
    ticks = [label.get_text() for label in found.plot().axes[0].get_yticklabels()]
    assert "2003-01-01" in ticks and "2003-01-01" in str(found) and "00:00" not in str(found)


def test_the_report_opens_with_the_rows_and_weights(data, tmp_path):
    fit = fwl.regress("y ~ d | candidate + year", data, where="party != 3", weights="w")
    heading = fit.report("d", tmp_path / "d.html").read_text("utf-8").partition("</header>")[0]
    assert "Where: party != 3" in heading and "Weights: w (analytic)" in heading


def test_a_negative_variance_has_no_correlation(data):
    found = fwl.regress("y ~ 1 | candidate + party", data.assign(y=data.y - data.groupby("party").y.transform("mean")))
    assert "undefined corrected" in str(found.variance_components())


@pytest.mark.parametrize("model", [fwl.regress, fwl.poisson, fwl.logit])
def test_a_plot_points_to_influence_only_where_the_fit_has_it(data, model):
    fit = model("d ~ y | party", data)
    legend = [text.get_text() for text in fit.partial("y").plot().axes[0].get_legend().get_texts()]
    (entry,) = (text for text in legend if "most pull" in text)
    assert ("influence()" in entry) == hasattr(fit, "influence")


def test_the_report_says_once_what_instruments_rule_out(data, tmp_path):
    fit = fwl.regress("y ~ w + [d ~ year] | candidate", data)
    head, _, body = fit.report("d", tmp_path / "d.html").read_text("utf-8").partition("</header>")
    assert head.count("not valid") == body.count("not valid") == body.count('class="absent"') == 1
    assert "What overturns it" in body


@pytest.mark.parametrize(
    ("options", "heading"),
    [
        ({}, "t"),
        ({"family": "poisson", "vcov": "iid"}, "z"),
        ({"family": "logit"}, "z"),
        ({"family": "logit", "cluster": "party"}, "t"),
    ],
)
def test_several_fits_head_their_statistics_as_each_does(data, options, heading):
    with pytest.warns(fwl.FwlWarning, match="collinear"):
        fits = fwl.regress_many("d ~ csw(y, w, I(2 * w))", data, **options)
    for summary in (fits.summary(), fits[2].summary()):
        assert f" error {heading} p " in " ".join(summary.split())
