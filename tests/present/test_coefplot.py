"""Coefficient and event-study plots."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.api.coefplot import coefplot, coefplot_data
from fwl.inference.bands import simultaneous_critical


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"unit": np.arange(60).repeat(12), "year": np.tile(np.arange(2000, 2012), 60)})
    frame = frame.assign(x=random.normal(size=720), z=random.normal(size=720), treat=1.0 * (frame.unit < 40))
    frame = frame.assign(rel=(frame.year - 2005 - frame.unit % 2).where(frame.treat == 1, -1000))
    frame = frame.assign(region=np.array(["north", "south", "west"])[frame.unit % 3])
    return frame.assign(y=frame.x + (frame.rel >= 0) + random.normal(size=720))


@pytest.fixture(scope="module")
def study(frame):
    return fwl.regress("y ~ x + i(rel, ref=[-1, -1000], bin=(-4, 4)) | unit + year", frame, cluster="unit")


def test_the_drawn_numbers_are_those_of_tidy(frame):
    fit = fwl.regress("y ~ x + z", frame)
    expected = fit.tidy(0.9).iloc[1:]
    columns = ["term", "estimate", "std_error", "conf_low", "conf_high"]
    pd.testing.assert_frame_equal(fit.plot_data(level=0.9)[columns], expected[columns].reset_index(drop=True))
    (ax,) = fit.plot(level=0.9, labels={"x": r"$\bad{ $"}).axes
    assert_close(ax.lines[0].get_xdata(), expected.estimate)
    assert_close(np.array(ax.collections[0].get_segments())[:, :, 0], expected[["conf_low", "conf_high"]])
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [r"\$\bad{ \$", "z"]


def test_an_event_study_runs_along_its_levels_with_the_bases_at_zero(study):
    points = study.plot_data()
    assert list(points.term[points.base]) == ["rel::-1000", "rel::-1"] and not points.estimate[points.base].any()
    assert_close(points.estimate[~points.base], study.coef().drop("x"))
    (ax,) = study.plot().axes
    estimates, bases = ax.lines[:2]
    assert list(estimates.get_xdata()) == [-4, -3, -2, 0, 1, 2, 3, 4]
    assert list(bases.get_xdata()) == [-6, -1] and bases.get_markerfacecolor() == "white"
    ticks = [tick.get_text() for tick in ax.get_xticklabels()]
    assert (ticks[1], ticks[-1]) == ("≤-4", "≥4")
    for terms in ("rel", "rel::*", "i(rel, ref=[-1, -1000], bin=(-4, 4))"):
        pd.testing.assert_frame_equal(study.plot_data(terms), points)
    assert "level" not in study.plot_data(["x", "rel::0"])


def test_the_band_covers_what_is_plotted(study):
    terms = ["rel::-3", "rel::-2", "rel::0"]
    points = study.plot_data(terms, simultaneous=True, seed=3).dropna()
    critical = simultaneous_critical(0.95, study.df()[terms].values, study.vcov().loc[terms, terms].values, seed=3)
    assert_close((points.band_high - points.estimate) / points.std_error, critical)
    assert (points.band_low < points.conf_low).all()


def test_several_results_stand_side_by_side(frame, study):
    other = fwl.regress("y ~ i(rel, ref=[-2, -1000], bin=(-4, 4)) | unit + year", frame)
    (ax,) = coefplot({"_first": study, "second": other}).axes
    assert [text.get_text() for text in ax.get_legend().texts] == ["_first", "second"]
    left, right = (line.get_xdata()[0] for line in ax.lines[0:4:2])
    assert -4.5 < left < -4 < right < -3.5
    premia = fwl.fama_macbeth("y ~ x + z", frame, time="year")
    points = coefplot_data([study, premia], "x + z", simultaneous=True)
    assert list(zip(points.model, points.term, strict=True)) == [("(1)", "x"), ("(2)", "x"), ("(2)", "z")]
    assert_close(points.estimate, [study.coef()["x"], *premia.coef()[["x", "z"]]])


def test_a_term_with_several_series(frame):
    fit = fwl.regress("y ~ i(year, region, ref=2004, ref2='north') | unit + year", frame)
    (ax,) = fit.plot(labels={}).axes
    assert [text.get_text() for text in ax.get_legend().texts] == ["region = south", "region = west"]


def test_a_level_that_is_not_identified_is_no_base(frame):
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress(
            "y ~ i(year, treat, ref=2004) | unit + year", frame.assign(treat=frame.treat * (frame.year != 2007))
        )
    lost = fit.plot_data().set_index("level").loc[2007]
    assert np.isnan(lost.estimate) and not lost.base
    assert "not identified: 'year::2007:treat'" in fit.plot().axes[0].texts[0].get_text()


@pytest.mark.parametrize("never, ref", [(np.nan, "nan"), (np.inf, "inf")])
def test_the_never_treated_stand_just_off_the_end(frame, never, ref):
    coded = frame.assign(rel=frame.rel.where(frame.treat == 1, never))
    (ax,) = fwl.regress(f"y ~ i(rel, ref=[-1, {ref}]) | unit + year", coded).plot().axes
    assert sorted(ax.lines[1].get_xdata()) == [-1, frame.rel.max() + 2]


def test_names_of_levels_work_in_tables_and_combinations(study):
    text = fwl.table(study, keep="rel", labels={"rel": "Years"})
    assert "Years ≤ -4" in text and "Years = -2" in text
    coefficients = study.coef()
    row = study.combine("rel::-2-rel::2 + rel::<=-4/2").iloc[0]
    assert_close(row.estimate, coefficients["rel::-2"] - coefficients["rel::2"] + coefficients["rel::<=-4"] / 2)
    with pytest.raises(fwl.FwlError, match="it is a base"):
        study.combine("rel::2 - rel::-1")


def test_refusals(study):
    for call, message in [
        (lambda: study.plot("rell"), "no reported term"),
        (lambda: study.plot(drop="*"), "from 1 to"),
        (lambda: study.plot(level=95), "between 0 and 1"),
        (lambda: study.plot(seed=-1), "seed must"),
        (lambda: study.plot(plt.gca()), "as ax="),
        (lambda: coefplot(study, study), "a list or a dict"),
    ]:
        with pytest.raises(fwl.FwlError, match=message):
            call()


def test_labels_in_the_contour_plot_do_not_overprint(frame):
    fit = fwl.regress("y ~ x + z + treat + year", frame)
    figure = fit.sensitivity("x", ["z", "year", "treat"]).plot()
    figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in figure.axes[0].texts if text.get_bbox_patch()]
    assert len(boxes) == 10
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_an_estimate_with_no_interval_does_not_look_exact(frame):
    alone = frame.assign(policy=(frame.unit == frame.unit.min()) * (frame.year > 2004) * 1.0)
    with pytest.warns(fwl.FwlWarning, match="one cluster"):
        (ax,) = fwl.regress("y ~ policy | unit + year", alone, cluster="unit").plot().axes
    assert "cross: no interval" in ax.texts[0].get_text()
    assert [len(line.get_xdata()) for line in ax.lines if line.get_marker() in "ox"] == [0, 1]
