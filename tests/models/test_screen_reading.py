"""What helps to read a screen: horizons, the IC's test, ranks against outliers, and its notices."""

import warnings

import numpy as np
import pandas as pd
import panels
import pytest

import fwl


def balanced(dates, stocks):
    return pd.DataFrame({"date": np.repeat(np.arange(dates), stocks), "stock": np.tile(np.arange(stocks), dates)})


def test_each_outcome_has_its_own_horizon():
    frame = panels.draw(0, dates=30, stocks=20).assign(y3=lambda f: f.y + f.y2)
    table = fwl.screen(frame, ["y", "y2", "y3"], "s0", by="date", horizon={"y3": 5, "y": 1})
    np.testing.assert_array_equal(table.horizon, [1, np.nan, 5])
    for row, horizon in enumerate([1, None, 5]):
        alone = fwl.screen(frame, table.outcome[row], "s0", by="date", horizon=horizon).iloc[0]
        shared = alone.index.difference(["q_value", "horizon"])
        assert table.loc[row, shared].to_dict() == alone[shared].to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": {"y22": 2}}, "Did you mean 'y2'"),
        ({"horizon": {"y": 0}}, "horizon of 'y' must be a whole number"),
        ({"horizon": [1, 2]}, "dict by outcome"),
        ({"horizon": {"y2": 2}, "lags": 1}, "Leave out lags="),
        ({"horizon": {"y2": 2}, "by": None}, "by="),
    ],
)
def test_refused_horizons(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.screen(panels.draw(0), ["y", "y2"], "s0", **{"by": "date"} | options)


@pytest.mark.parametrize("covariance", [{}, {"cluster": "stock"}], ids=str)
def test_without_groups_the_ic_has_the_test_of_the_slope(covariance):
    frame = panels.draw(1)
    frame[["y", "s0"]] /= frame[["y", "s0"]].std()
    row = fwl.screen(frame, "y", "s0", **covariance).iloc[0]
    fit = fwl.regress("y ~ s0", frame, **covariance).tidy().set_index("term").loc["s0"]
    expected = fit[["estimate", "statistic", "conf_low", "conf_high"]].to_numpy(float)
    np.testing.assert_allclose(row[["ic", "ic_statistic", "ic_low", "ic_high"]].to_numpy(float), expected, 1e-9)


@pytest.mark.parametrize(("span", "horizon"), [(1, None), (10, 10), (10, None)])
def test_size_of_the_ics_tests(span, horizon):
    """Signals that never change, so that they pass on all the overlap of the returns."""
    rng, dates, stocks, signals, rejected = np.random.default_rng(span), 200, 30, 25, []
    for _ in range(12):
        returns = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(dates + span - 1, stocks)), span, axis=0)
        values = {f"s{j}": np.tile(rng.normal(size=stocks), dates) for j in range(signals)}
        frame = balanced(dates, stocks).assign(y=returns.sum(axis=2).ravel(), **values)
        table = fwl.screen(frame, "y", list(values), by="date", horizon=horizon)
        rejected += [[table[f"{name}_low"] * table[f"{name}_high"] > 0 for name in ("ic", "rank_ic")]]
    sizes = np.mean(rejected, axis=(0, 2))
    assert ((sizes > 0.015) & (sizes < 0.1)).all()


def test_ranks_restore_a_signal_that_outliers_hide():
    rng, frame = np.random.default_rng(0), balanced(60, 1000)
    frame["clean"] = rng.normal(size=len(frame))
    frame["ret"] = 0.025 * frame.clean + rng.normal(size=len(frame))
    frame["dirty"] = frame.clean.mask(rng.random(len(frame)) < 0.005, 200 * rng.normal(size=len(frame)))
    clean, dirty = fwl.screen(frame, "ret", ["clean", "dirty"], by="date").itertuples()
    (ranked,) = fwl.screen(frame, "ret", "dirty", by="date", transform="rank").itertuples()
    assert clean.statistic > 5 and abs(dirty.statistic) < 2 and ranked.statistic > 0.9 * clean.statistic
    assert dirty.ic < 0.5 * clean.ic and dirty.rank_ic == pytest.approx(clean.rank_ic, rel=0.05)


def test_slopes_of_opposite_signs_are_explained():
    rng, frame = np.random.default_rng(0), balanced(120, 200)
    turbulent = frame.date.isin(rng.choice(120, 20, replace=False))
    frame["x"] = rng.normal(size=len(frame)) * np.where(turbulent, 6, 1)
    frame["y"] = frame.x * np.where(turbulent, 0.05, -0.03) + rng.normal(size=len(frame))
    with pytest.warns(fwl.FwlWarning, match=r"opposite signs for 'x' on 'y' \(t \+.* and -.*read fm_estimate"):
        table = fwl.screen(frame, "y", ["x", "stock"], by="date")
    assert list(table.signs_differ) == [True, False]


def test_slopes_that_are_noise_draw_no_warning():
    rng, frame = np.random.default_rng(1), balanced(100, 30)
    spreads = np.exp(0.6 * rng.normal(size=100))[frame.date]
    noise = pd.DataFrame(rng.normal(size=(len(frame), 300)) * spreads[:, None]).add_prefix("s")
    frame = frame.assign(y=rng.normal(size=len(frame))).join(noise)
    table = fwl.screen(frame, "y", noise.columns, by="date", rank_ic=False)
    assert (table.estimate * table.fm_estimate < 0).sum() > 50 and not table.signs_differ.any()


def test_lost_rows_are_counted_and_a_large_loss_is_a_warning():
    frame = panels.draw(2)
    with warnings.catch_warnings(action="error"):
        table = fwl.screen(frame, ["y", "y2"], "s3", controls="a", weights="w", by="date")
    assert list(table.lost_rows) == [(frame.a.isna() & frame[name].notna()).sum() for name in ("y", "y2")]
    frame.loc[frame.stock % 2 == 0, "b"] = np.nan
    lost = frame[["a", "b"]].isna().any(axis=1).sum()
    for function in (fwl.screen, fwl.screen_periods):
        with pytest.warns(fwl.FwlWarning, match=rf"Left out {lost} of the rows that have 'y' \(5.*%\).* 'b', 'a'"):
            function(frame, "y", "s0", controls="a + b", by="date")
