"""Fama-MacBeth against per-date least squares, R's plm and linearmodels."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import panels
import pytest
from checks import assert_close
from panels import MODELS

import fwl

HERE = Path(__file__).parent
FROZEN = json.loads((HERE / "frozen.json").read_text())
GRUNFELD = pd.read_csv(HERE.parents[1] / "examples" / "grunfeld.csv")


@pytest.mark.parametrize("case", FROZEN["cases"], ids=lambda case: f"{case['tool']}, {case['name']}")
def test_against_other_tools(case):
    frame = GRUNFELD.drop(GRUNFELD.index[::7]) if case["unbalanced"] else GRUNFELD
    options = {"lags": case["lags"], "weights": case["weights"]}
    result = fwl.fama_macbeth("invest ~ value + capital", frame.sample(frac=1, random_state=0), time="year", **options)
    np.testing.assert_allclose(result.coef(), case["coef"], rtol=1e-9)
    np.testing.assert_allclose(result.se(), case["se"], rtol=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", MODELS)
def test_each_period_is_least_squares(name, weights):
    frame, model = panels.draw(1), MODELS[name][0]
    formula = "y ~ s0 + s1" + (f" | {model['absorb']}" if "absorb" in model else "")
    result = fwl.fama_macbeth(formula, frame, time="date", controls=model.get("controls"), weights=weights, lags=0)
    slopes, shares, rows = [], [], panels.usable(frame, name, ["s1"], weights)
    for one in panels.groups_of(rows, "date"):
        w = one[weights] if weights else panels.ones(one)
        left, found, _ = panels.least_squares(np.column_stack([one.s0, one.s1, *MODELS[name][1](one)]), one.y, w)
        slopes.append(found[[2, 0, 1] if name in ("constant", "controls") else [0, 1]])
        shares.append(1 - w @ left**2 / (w @ (one.y - np.average(one.y, weights=w) * (name != "no constant")) ** 2))
    assert_close(result.by_period(), slopes)
    assert_close(result.se(), np.std(slopes, axis=0, ddof=1) / np.sqrt(7))
    assert_close(result.by_period(statistics=True).r2, shares)
    assert_close(result.r2, np.mean(shares))
    assert (result.nobs, result.periods, result.skipped) == (len(rows), 7, {})


def test_newey_west_counts_a_missing_period_as_a_gap():
    frame = panels.draw(2, dates=30, stocks=15)
    frame.loc[frame.date == 20200110, "y"] = np.nan
    result = fwl.fama_macbeth("y ~ s0", frame, time="date")
    assert result.skipped == {20200110: "no usable rows"}
    slopes = result.by_period().s0
    kernel = np.maximum(1 - np.abs(np.subtract.outer(*[slopes.index.to_numpy()] * 2)) / 4, 0)
    centred = (slopes - slopes.mean()).to_numpy()
    assert_close(result.se()["s0"], np.sqrt(centred @ kernel @ centred / 29 / 28))
    assert "Newey-West, 3 lags; t(28)" in result.summary()


def test_dates_typed_as_text_are_put_in_time_order():
    frame = panels.draw(3, dates=30, stocks=15)
    days = pd.Timestamp("2020-01-20") + pd.to_timedelta(frame.date - frame.date.min(), "D")
    expected = fwl.fama_macbeth("y ~ s0", frame, time="date").se()
    for typed in (days, days.dt.strftime("%d/%m/%Y")):
        assert_close(fwl.fama_macbeth("y ~ s0", frame.assign(date=typed), time="date").se(), expected, 1e-12)


def test_the_cosine_estimator():
    frame = panels.draw(4, dates=130, stocks=12)
    result = fwl.fama_macbeth("y ~ s0", frame, time="date", horizon=8)
    slopes, terms = result.by_period().s0.to_numpy(), 8
    basis = np.sqrt(2 / 130) * np.cos(np.pi * np.outer(np.arange(1, terms + 1), np.arange(130) + 0.5) / 130)
    assert_close(result.se()["s0"], np.sqrt(np.mean((basis @ slopes) ** 2) / 130))
    assert "8 terms (horizon 8); t(8)" in result.summary()
    row = fwl.screen(frame, "y", "s0", by="date", horizon=8).loc[0]
    assert_close(row.fm_statistic, result.tstat()["s0"])
    rx, ry = (frame[name] - frame[name].groupby(frame.date).transform("mean") for name in ("s0", "y"))
    scores = (rx * (ry - row.estimate * rx)).groupby(frame.date).sum() / (rx @ rx)
    assert_close(row.std_error, np.sqrt(130 * np.mean((basis @ scores) ** 2)))
    assert_close((row.conf_high - row.estimate) / row.std_error, 2.306004135204)  # t(8) at 97.5%


@pytest.mark.parametrize("formula", ["y ~ s0 | sector", "y ~ s0 + C(sector)"])
def test_dates_with_an_empty_sector_stay(formula):
    frame = panels.draw(5, dates=10, stocks=90, holes=False)
    frame = frame[~(frame.date.isin([20200102, 20200103]) & (frame.sector == "C"))]
    frame = frame[~(frame.date.isin([20200105, 20200106]) & (frame.sector == "A"))]
    result = fwl.fama_macbeth(formula, frame, time="date")
    expected = [fwl.regress("y ~ s0 | sector", rows).coef()["s0"] for rows in panels.groups_of(frame, "date")]
    assert_close(result.by_period().s0, expected)
    if "C(" in formula:
        # A difference from the base sector needs both sectors.
        counts = result.by_period().count()
        assert list(counts[["Intercept", "C(sector)[T.B]", "C(sector)[T.C]"]]) == [8, 8, 6]
        assert_close(result.coef(), result.by_period().mean())


def test_degenerate_dates_are_listed_with_their_reasons():
    frame = panels.draw(6, dates=9, holes=False)
    frame = frame[(frame.date != 20200101) | (frame.stock.isin(frame.stock[frame.date == 20200101][:2]))]
    frame = frame.assign(s0=frame.s0.mask(frame.date == 20200103, 1.0).mask(frame.date == 20200104, frame.a))
    with pytest.warns(fwl.FwlWarning, match="Skipped 3 periods"):
        result = fwl.fama_macbeth("y ~ s0", frame, time="date", controls="a + b", lags=0)
    assert result.skipped == {
        20200101: "too few rows for the controls and effects",
        20200103: "no term varies net of the controls and effects",
        20200104: "no term varies net of the controls and effects",
    }
    rest = fwl.fama_macbeth("y ~ s0", frame[~frame.date.isin(result.skipped)], time="date", controls="a + b", lags=0)
    pd.testing.assert_frame_equal(result.tidy(), rest.tidy(), rtol=1e-10, atol=1e-12)
    assert "Skipped 2 periods, no term varies" in result.summary()


def test_an_exact_fit_has_no_t_statistics():
    result = fwl.fama_macbeth("y ~ s0 + b", panels.draw(7).assign(y=lambda f: 2 * f.s0), time="date")
    assert_close(result.coef(), [0, 2, 0])
    assert result.tstat().isna().all()


def test_terms_that_are_redundant_on_every_date():
    frame = panels.draw(7).assign(twice=lambda f: 2 * f.s0, mix=lambda f: f.s0 + f.a)
    expected = fwl.fama_macbeth("y ~ s0", frame, time="date").coef()
    with pytest.warns(fwl.FwlWarning, match="'twice', 'macro'"):
        coef = fwl.fama_macbeth("y ~ s0 + twice + macro", frame, time="date").coef()
    assert_close(coef, [*expected, np.nan, np.nan])
    with pytest.raises(fwl.FwlError, match="No term is identified"):
        fwl.fama_macbeth("y ~ s0", frame, time="date", controls="a + mix")


@pytest.mark.parametrize("dates", [lambda d: d, lambda d: pd.to_datetime(d.astype(str)), lambda d: d.astype(str)])
def test_the_plot_shows_running_sums(dates):
    frame = panels.draw(8).rename(columns={"s1": "_s$1"})
    result = fwl.fama_macbeth("y ~ s0 + `_s$1`", frame.assign(date=dates(frame.date)), time="date")
    figure = result.plot(ax=plt.Figure().add_subplot())
    figure.canvas.draw()
    assert_close([line.get_ydata() for line in figure.axes[0].lines[1:]], result.by_period().cumsum().T[1:])
    assert len(figure.axes[0].get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 7}, "7 usable periods.*at least 8"),
        ({"lags": -1}, "lags must be a whole number"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 4}, "at least 8"),
        ({"min_size": 1000}, "fewer rows than min_size"),
        ({"formula": "y ~ [s0 ~ a]"}, "no instruments"),
        ({"formula": "y ~ 1 | sector"}, "no term to report"),
        ({"time": "dates"}, "Did you mean 'date'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.fama_macbeth(**{"formula": "y ~ s0", "data": panels.draw(0), "time": "date"} | options)


def test_a_forgotten_horizon_is_found():
    rng = np.random.default_rng(0)
    returns = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(209, 20)), 10, axis=0).sum(axis=2)
    panel = {"ret": returns.ravel(), "date": np.repeat(np.arange(200), 20), "s": np.tile(rng.normal(size=20), 200)}
    row = fwl.screen(panel, "ret", "s", by="date").iloc[0]
    assert 7 <= row.overlap <= 30
    told = fwl.screen(panel, "ret", "s", by="date", horizon=row.overlap).iloc[0]
    found = fwl.fama_macbeth("ret ~ 0 + s", panel | {"s": panel["s"] - panel["s"].mean()}, time="date")
    assert [row.p_value, found.pvalue()["s"], row.fm_statistic] == pytest.approx(
        [told.p_value] * 2 + [told.statistic], rel=1e-9
    )
    assert f"persist for about {row.overlap} periods" in found.summary()
    assert fwl.screen(panel, "ret", "s", by="date", horizon=1).overlap[0] == 1


def test_lags_apply_to_every_statistic():
    panel = panels.draw(0)
    table = fwl.screen(panel, "y", "s0", controls="a", by="date", lags=3)
    slow = fwl.screen(panel, "y", "s0", controls="a", by="date", vcov=fwl.DriscollKraay("date", 3), lags=3)
    other = fwl.screen(panel, "y", "s0", controls="a", by="date", vcov=fwl.DriscollKraay("date", 3))
    assert [table.std_error[0], table.p_value[0]] == pytest.approx([other.std_error[0], other.p_value[0]], rel=1e-9)
    assert table.fm_statistic[0] == slow.fm_statistic[0] != other.fm_statistic[0]
    with pytest.raises(fwl.FwlError, match="lags=3 sets the covariance"):
        fwl.screen(panel, "y", "s0", by="date", cluster="date", lags=3)


def test_overlapping_returns_do_not_inflate_rejections():
    """A fixed signal and unrelated 21-day returns. Each of many stocks' own dummy gives an independent test."""
    rng, dates, stocks = np.random.default_rng(0), 500, 100
    rejected = {"horizon": [], "lags": [], "default": []}
    for _ in range(20):
        daily = rng.normal(size=(dates + 20, stocks))
        returns = np.lib.stride_tricks.sliding_window_view(daily, 21, axis=0).sum(axis=2)
        panel = {"ret": returns.ravel(), "date": np.repeat(np.arange(dates), stocks)}
        signals = {f"s{j}": np.tile(np.arange(stocks) == j, dates) * 1.0 for j in range(stocks)}
        table = fwl.screen(panel | signals, "ret", list(signals), by="date", horizon=21)
        rejected["horizon"] += list(table.p_value < 0.05)
        rejected["default"] += list(fwl.screen(panel | signals, "ret", list(signals), by="date").p_value < 0.05)
        rejected["lags"] += list(
            fwl.screen(panel | signals, "ret", list(signals), by="date", lags=20).fm_statistic.abs() > 1.96
        )
    assert 0.04 < np.mean(rejected["horizon"]) <= 0.075 < 0.1 < np.mean(rejected["lags"])
    assert 0.03 < np.mean(rejected["default"]) <= 0.075
