"""Rolling residuals against a regression for every row."""

import numpy as np
import pandas as pd
import panels
import pytest
from checks import assert_close

import fwl

ROLLING = {"by": "stock", "time": "date", "window": 9}


def by_hand(frame, name, signal, weights=None, min_size=9, lag=0, proportion=1.0, standardize=False):
    out = pd.Series(np.nan, frame.index)
    for rows in panels.groups_of(panels.usable(frame, name, [signal], weights).sort_values("date"), "stock"):
        design, values = np.column_stack(panels.MODELS[name][1](rows)), rows[signal].to_numpy()
        w = rows[weights].to_numpy() if weights else panels.ones(rows)
        for i in range(min_size + lag - 1, len(rows)):
            window = slice(max(0, i + 1 - lag - 9), i + 1 - lag)
            part = values - proportion * design @ panels.least_squares(design[window], values[window], w[window])[1]
            if standardize:
                part -= np.average(part[window], weights=w[window])
                count = len(part[window])
                part /= np.sqrt(np.average(part[window] ** 2, weights=w[window]) * count / (count - 1))
            out[rows.index[i]] = part[i]
    return out


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "lag": 1},
        {"min_size": 5, "lag": 3},
        {"weights": "w", "proportion": 0.5, "standardize": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["constant", "controls", "no constant"])
def test_each_row_has_its_own_regression(name, options, monkeypatch):
    if name == "no constant":
        options = options | {"standardize": False}
    monkeypatch.setattr("fwl.projection.grouped.windows._BLOCK_VALUES", 200)
    monkeypatch.setattr("fwl.projection.grouped.window_fits._STACK_VALUES", 0)
    monkeypatch.setattr("fwl.projection.grouped.window_fits._FEWEST_WINDOWS", 8)
    frame = panels.draw(0, dates=40, stocks=4)
    out = fwl.residualize(frame, panels.SIGNALS, **ROLLING, **panels.MODELS[name][0], **options)
    for signal in out:
        assert_close(out[signal], by_hand(frame, name, signal, **options))


def test_no_future_row_matters():
    frame = panels.draw(1, dates=40, stocks=4)
    early = frame.date < 20200125
    out = fwl.residualize(frame, "s1", controls="a + b", **ROLLING)
    assert_close(fwl.residualize(frame[early], "s1", controls="a + b", **ROLLING), out[early], 1e-13)


def test_an_outlier_leaves_no_trace_once_it_has_passed():
    frame = panels.draw(2, dates=40, stocks=2, holes=False)
    spiked, late = frame.copy(), frame.date > 20200128
    spiked.loc[spiked.date == 20200112, ["s0", "a"]] = 1e14
    out = fwl.residualize(spiked, "s0", controls="a + b", **ROLLING)
    assert_close(out[late], fwl.residualize(frame, "s0", controls="a + b", **ROLLING)[late], 1e-12)


@pytest.mark.parametrize("controls", ["a + event", "a + I(a + event)"])
def test_a_control_that_never_moved_in_the_window_predicts_nothing(controls):
    frame = panels.draw(3, dates=30, stocks=1, order="date", holes=False).reset_index(drop=True)
    frame["event"] = frame.index == 20
    out = fwl.residualize(frame, "s0", controls=controls, lag=1, **ROLLING).s0
    assert_close(out[:20], fwl.residualize(frame, "s0", controls="a", lag=1, **ROLLING).s0[:20])
    assert np.isnan(out[20]) and out[21:].notna().all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["constant", "controls", "no constant"])
@pytest.mark.parametrize("proportion", [1.0, 0.5])
def test_a_crash_after_a_window_of_stale_prices(name, proportion):
    frame = panels.draw(4, dates=30, stocks=1, order="date", holes=False).reset_index(drop=True)
    frame["ret"] = np.where(frame.index == 15, -0.4, 0.0)
    out = fwl.residualize(frame, "ret", lag=1, proportion=proportion, **ROLLING, **panels.MODELS[name][0]).ret
    assert list(out[9:16]) == [0, 0, 0, 0, 0, 0, -0.4]
    assert_close(out, by_hand(frame, name, "ret", lag=1, proportion=proportion))


def test_a_peg_that_breaks():
    frame = panels.draw(5, dates=30, stocks=1, order="date", holes=False).reset_index(drop=True)
    frame["pegged"] = 0.1 + 0.3 * frame.a - 0.4 * (frame.index == 15)
    out = fwl.residualize(frame, "pegged", controls="a", lag=1, **ROLLING).pegged
    assert (out[9:15] == 0).all() and out[15] == pytest.approx(-0.4, rel=1e-10)
    assert np.isnan(fwl.residualize(frame, "pegged", controls="a", lag=1, standardize=True, **ROLLING).pegged[15])
    with pytest.warns(fwl.FwlWarning, match="0 throughout for 'pegged'"):
        fwl.residualize(frame[:15], "pegged", controls="a", lag=1, **ROLLING)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "more than once.*by="),
        ({"time": None}, "needs time="),
        ({"absorb": "sector"}, "cannot absorb"),
        ({"window": 3, "controls": "a + b"}, "no residual"),
        ({"controls": "bs(a, df=4)"}, "later ones included"),
        ({"min_size": 10}, "more than window"),
        ({"lag": -1}, "lag must be a whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.residualize(panels.draw(0), "s0", **ROLLING | options)
