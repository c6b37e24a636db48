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
