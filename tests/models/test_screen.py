"""`screen` against `regress`, and against the full regression with each date's controls written out."""

import numpy as np
import pandas as pd
import panels
import pytest
from checks import assert_close
from panels import MODELS, SIGNALS
from statsmodels.stats.multitest import multipletests

import fwl
from fwl.inference.covariance.long_run import LongRun
from fwl.models.panel import parse_partialling
from fwl.models.screen.errors import choose_errors

TIDY = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
COVARIANCES = [
    {},
    {"vcov": "iid"},
    {"vcov": "hc1"},
    {"cluster": "stock"},
    {"cluster": ["stock", "date"]},
    {"vcov": "cr0", "cluster": "date"},
    {"vcov": fwl.DriscollKraay("date", lags=1)},
]
pytestmark = pytest.mark.filterwarnings("ignore:Multiway clustering")


def assert_row(row, fit, term):
    np.testing.assert_allclose(row[TIDY].to_numpy(float), fit.tidy().set_index("term").loc[term, TIDY], rtol=1e-8)
    assert (row.nobs, row.status) == (fit.nobs, "ok")


@pytest.mark.parametrize(
    "covariance", [*COVARIANCES[1:], {"vcov": "hc3"}, {"vcov": "cr2", "cluster": "stock"}], ids=str
)
@pytest.mark.parametrize("name", ["constant", "no constant", "effect", "two effects", "slopes", "categories"])
def test_without_groups_it_equals_regress(name, covariance):
    frame, model = panels.draw(1), MODELS[name][0]
    frame.loc[frame.index[:2], "sector"] = ["Y", "Z"]  # singletons
    table = fwl.screen(frame, ["y", "y2"], ["s0", "s3"], weights="w", **model, **covariance)
    assert list(table.outcome) == ["y", "y", "y2", "y2"]
    for _, row in table.iterrows():
        formula = f"{row.outcome} ~ {row.term}" + (f" | {model['absorb']}" if "absorb" in model else "")
        assert_row(
            row, fwl.regress(formula, frame, controls=model.get("controls"), weights="w", **covariance), row.term
        )


@pytest.mark.parametrize("covariance", COVARIANCES, ids=str)
@pytest.mark.parametrize(
    ("name", "controls", "effects"),
    [
        ("constant", None, "| date"),
        ("controls", "C(date):a + C(date):b", "| date"),
        ("no constant", "0 + C(date):a + C(date):b", ""),
        ("effect", "C(date):a + C(date):b", "| date^sector"),
        ("two effects", "C(date):a", "| date^sector + date^country"),
        ("slopes", "C(date):a", "| date^country[b]"),
    ],
)
def test_with_groups_it_is_the_regression_with_controls_per_date(name, controls, effects, covariance):
    frame = panels.draw(2)
    table = fwl.screen(frame, "y2", SIGNALS[::3], by="date", weights="w", **MODELS[name][0], **covariance)
    for _, row in table.iterrows():
        options = {"controls": controls, "weights": "w", **(covariance or {"cluster": "date"})}
        assert_row(row, fwl.regress(f"y2 ~ {row.term} {effects}", frame, **options), row.term)


@pytest.mark.parametrize("absorb", ["sector", "sector + country"])
def test_singletons_add_no_weight_to_their_date(absorb):
    frame = panels.draw(2)
    frame.loc[frame.index[::17], "sector"] = [f"alone {i}" for i in range(len(frame.index[::17]))]
    row = fwl.screen(frame, "y2", "s0", by="date", weights="w", absorb=absorb).iloc[0]
    effects = " + ".join(f"date^{name}" for name in absorb.split(" + "))
    fit = fwl.regress(f"y2 ~ s0 | {effects}", frame, weights="w", cluster="date")
    assert fit.dropped_rows["singleton"] > 5
    assert_row(row, fit, "s0")


@pytest.mark.parametrize("name", ["effect", "two effects", "redundant"])
def test_diagnostics(name):
    frame, model = panels.draw(3, dates=12, stocks=70), MODELS[name][0]
    table = fwl.screen(frame, "y2", SIGNALS, by="date", weights="w", **model).set_index("term")
    for signal, row in table.iterrows():
        rows = panels.usable(frame, name, [signal, "y2"], "w")
        rx, ry = (panels.residuals(rows, name, column, "date", "w") for column in (signal, "y2"))
        means = (rows.w * rows[signal]).groupby(rows.date).transform("sum") / rows.w.groupby(rows.date).transform("sum")
        products = pd.DataFrame({"xx": rx**2, "xy": rx * ry, "yy": ry**2, "total": (rows[signal] - means) ** 2})
        sums = products.mul(rows.w, axis=0).groupby(rows.date).sum()
        ic = sums.xy / np.sqrt(sums.xx * sums.yy)
        expected = [
            ic.mean(),
            ic.mean() / ic.std(),
            sums.xx.sum() / sums.total.sum(),
            (sums.xy / sums.xx).mean(),
            len(ic),
        ]
        np.testing.assert_allclose(
            list(row[["ic", "ic_ratio", "surviving_share", "fm_estimate", "periods"]]), expected, 1e-8
        )
        own = fwl.fama_macbeth(
            f"y2 ~ {signal} | {model['absorb']}", frame, time="date", controls=model["controls"], weights="w"
        )
        assert_close(row.fm_statistic, own.tstat()[signal])


@pytest.mark.parametrize(("ours", "theirs"), [("bh", "fdr_bh"), ("BY", "fdr_by"), ("holm",) * 2, ("bonferroni",) * 2])
def test_adjustments(ours, theirs):
    frame = panels.draw(4).assign(flat=1.0)
    table = fwl.screen(frame, ["y", "y2"], [*SIGNALS, "flat", "b"], absorb="sector", by="date", adjust=ours)
    tested = table.status == "ok"
    assert tested.sum() == 10 and table.q_value[~tested].isna().all()
    np.testing.assert_allclose(table.q_value[tested], multipletests(table.p_value[tested], method=theirs)[1], 1e-12)


@pytest.mark.parametrize("by", [None, "date"])
def test_a_bad_signal_never_stops_the_rest(by):
    frame = panels.draw(5)
    frame = frame.assign(none=np.nan, huge=frame.s0 * 1e200, twin=2 * frame.y, few=frame.s0.iloc[:2])
    model, bad = (
        {"controls": "a + b", "absorb": "sector", "by": by},
        ["country", "none", "huge", "a", "twin", "y", "few"],
    )
    table = fwl.screen(frame, "y", [*bad, "s1"], **model)
    reasons = ["must be numeric", "no usable rows", "too large", "spanned", "exact", "exact", "too few rows", "ok"]
    assert [reason in status for reason, status in zip(reasons, table.status, strict=True)] == [True] * 8
    assert table.p_value[:-1].isna().all()
    assert_close(
        table.loc[7, [*TIDY, "q_value"]], fwl.screen(frame, "y", "s1", **model).loc[0, [*TIDY, "q_value"]], 1e-12
    )


@pytest.mark.parametrize("name", ["rating", "rating has changed", "too few", "Column 'x'"])
def test_the_name_of_a_bad_signal_does_not_matter(name):
    table = fwl.screen(panels.draw(0).rename(columns={"country": name}), "y", ["s0", name], by="date")
    assert table.status[0] == "ok" and "must be numeric" in table.status[1]


def test_a_signal_that_is_almost_the_outcome():
    frame = panels.draw(6).assign(near=lambda f: f.y + 1e-5 * f.s0)
    row = fwl.screen(frame, "y", "near", absorb="sector", by="date").loc[0]
    assert_row(row, fwl.regress("y ~ near | date^sector", frame, cluster="date"), "near")


@pytest.mark.parametrize("covariance", [{}, {"cluster": "stock"}], ids=str)
def test_min_size_is_as_if_small_dates_were_deleted(covariance):
    frame, model = panels.draw(7), {"absorb": "sector", "controls": "b", "by": "date", **covariance}
    large = frame[frame.s3.groupby(frame.date).transform("count") >= 21]
    assert 1 < large.date.nunique() < 6
    table, expected = (
        fwl.screen(frame, "y", "s3", min_size=21, lags=0, **model),
        fwl.screen(large, "y", "s3", lags=0, **model),
    )
    pd.testing.assert_frame_equal(table, expected, rtol=1e-10)


def test_groups_that_are_not_times():
    with pytest.warns(fwl.FwlWarning, match="independent"):
        table = fwl.screen(panels.draw(8), "y", "s0", by="country")
    pd.testing.assert_frame_equal(
        table, fwl.screen(panels.draw(8), "y", "s0", by="country", lags=0), rtol=1e-10, atol=1e-12
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signals": ["s0", "s11"]}, "Did you mean 's1'"),
        ({"adjust": "holms"}, "Did you mean 'holm'"),
        ({"by": None, "horizon": 5}, "by="),
        ({"horizon": 5}, "7 usable periods.*at least 10"),
        ({"horizon": 2, "lags": 1}, "Leave out lags="),
        ({"horizon": 2, "cluster": "stock"}, "sets the covariance"),
        ({"vcov": "hc3"}, "leverage"),
        ({"y": "sector"}, "'sector' must be numeric"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.screen(panels.draw(0), **{"y": "y", "signals": "s0", "by": "date"} | options)


def test_blocks_and_threads_do_not_matter(small_blocks):
    frame, model = panels.draw(9), MODELS["effect"][0] | {"by": "date", "weights": "w"}
    expected = fwl.screen(frame, "y", SIGNALS, **model)
    small_blocks()
    pd.testing.assert_frame_equal(fwl.screen(frame, "y", SIGNALS, threads=3, **model), expected, rtol=1e-10)


@pytest.mark.parametrize("options", [{"lags": 2}, {"horizon": 2}])
def test_dates_typed_as_text_are_put_in_time_order(options):
    frame = panels.draw(4, dates=30, stocks=15)
    days = pd.Timestamp("2019-12-15") + pd.to_timedelta(frame.date - frame.date.min(), "D")
    as_text = fwl.screen(frame.assign(date=days.dt.strftime("%m/%d/%Y")), "y", "s0", by="date", **options)
    pd.testing.assert_frame_equal(as_text, fwl.screen(frame, "y", "s0", by="date", **options), rtol=1e-10, atol=1e-12)


def test_the_label_counts_the_signals_whose_slopes_overlap():
    model = parse_partialling(panels.draw(0), controls=None, absorb=None, weights=None, by="date", min_size=None)
    errors = choose_errors(panels.draw(0), model, vcov=None, cluster=None, long_run=LongRun.of(None, None))
    assert errors.label(overlapping=0) == "CR1 clustered by date"
    assert errors.label(overlapping=2) == "CR1 clustered by date; equal-weighted cosine for 2 whose slopes persist"
