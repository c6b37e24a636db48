"""lag(), lead() and diff(): each fit equals that on columns made beforehand, by joining the data to itself."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fwl
from fwl.sample import lags

BY = {"unit": "firm", "time": "t"}


def shifted(frame, values, periods, by=("firm",)):
    """The oracle: look each row's unit and time, less some periods, up among all the rows."""
    values = frame[values] if isinstance(values, str) else values
    known = frame[[*by, "t"]].assign(value=values).dropna(subset=[*by, "t"])
    found = frame[[*by, "t"]].merge(known.assign(t=known.t + periods), how="left")
    return found.value.set_axis(frame.index)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame([(f"f{i}", t) for i in range(30) for t in range(12)], columns=["firm", "t"])
    size = len(frame)
    frame = frame.assign(
        **{name: rng.normal(size=size) for name in ("y", "x", "z", "my x")},
        cap=rng.uniform(1, 5, size),
        kind=rng.choice(["a", "b", "c"], size),
        long_id=2**60 + rng.integers(0, 3, size),
    )
    frame.loc[rng.random(size) < 0.05, "x"] = np.nan
    frame.loc[rng.random(size) < 0.02, "firm"] = None
    return frame.iloc[rng.permutation(size)[:310]]


@pytest.fixture(params=["sorting", "kernels"])
def both_ways(request, monkeypatch):
    if request.param == "kernels":
        monkeypatch.setattr(lags, "_FEWEST_FOR_KERNELS", 0)


def assert_same(fit, expected):
    assert fit.nobs == expected.nobs
    np.testing.assert_allclose(fit.coef(), expected.coef(), rtol=1e-8)
    np.testing.assert_allclose(fit.se(), expected.se(), rtol=1e-8)


TERMS = {
    "lag(x)": lambda d: shifted(d, "x", 1),
    "lead(x, 2)": lambda d: shifted(d, "x", -2),
    "lag(`my x`, k=-1)": lambda d: shifted(d, "my x", -1),
    "diff(x, 2)": lambda d: d.x - shifted(d, "x", 2),
    "lag(diff(x))": lambda d: shifted(d, d.x - shifted(d, "x", 1), 1),
    "diff(np.log(cap))": lambda d: np.log(d.cap / shifted(d, "cap", 1)),
    "np.log(lag(cap))": lambda d: np.log(shifted(d, "cap", 1)),
    "I(z / lag(cap))": lambda d: d.z / shifted(d, "cap", 1),
    "I(lag(x) > 0)": lambda d: np.sign(shifted(d, "x", 1)).clip(lower=0),
    "lag(x > 0)": lambda d: np.sign(shifted(d, "x", 1)).clip(lower=0),
    "diff(x > 0)": lambda d: (np.sign(d.x) - np.sign(shifted(d, "x", 1))) / 2,
    "I(lag(x).fillna(0))": lambda d: shifted(d, "x", 1).fillna(0),
    "lag(scale(x))": lambda d: shifted(d, (d.x - d.x.mean()) / d.x.std(), 1),
    "lag(x / x.std())": lambda d: shifted(d, d.x / d.x.std(), 1),
    "lag(kind)": lambda d: shifted(d, "kind", 1),
    "C(lag(long_id))": lambda d: shifted(d, d.long_id.astype(str), 1).astype("category"),
}


@pytest.mark.parametrize("term", TERMS)
def test_a_term_is_formed_before_any_row_is_dropped(data, term, both_ways):
    made = data.assign(made=TERMS[term](data))
    options = {"where": "t > 3 & cap > 1.5", "cluster": "t"}
    assert_same(fwl.regress(f"y ~ {term} | t", data, **BY, **options), fwl.regress("y ~ made | t", made, **options))


@pytest.fixture(scope="module")
def made(data):
    columns = {f"{name}{k}": shifted(data, name, k) for name in ("x", "y", "cap", "kind") for k in (1, 2)}
    return data.assign(**columns, ahead=shifted(data, "y", -1))


@pytest.mark.parametrize(
    ("formula", "options", "beforehand", "its_options"),
    [
        ("lead(y) ~ lag(x, 0:2):z", {}, "ahead ~ x:z + x1:z + x2:z", {}),
        ("y ~ scale(lag(x))", {"controls": "lag(y, [1, 2])"}, "y ~ scale(x1)", {"controls": "y1 + y2"}),
        ("y ~ z | lag(kind) + t[lag(x)]", {}, "y ~ z | kind1 + t[x1]", {}),
        ("y ~ i(lag(kind), lag(x))", {}, "y ~ i(kind1, x1, missing='drop')", {}),
        ("y ~ lag(y) + [x ~ lag(x, 2)]", {}, "y ~ y1 + [x ~ x2]", {}),
        ("diff(y) ~ [lag(diff(y)) ~ lag(y, 2)]", {}, "I(y - y1) ~ [I(y1 - y2) ~ y2]", {}),
        ("y ~ z", {"where": "lag(x) > 0", "weights": "lag(cap)"}, "y ~ z", {"where": "x1 > 0", "weights": "cap1"}),
        ("y ~ z", {"where": "kind != lag(kind)"}, "y ~ z", {"where": "kind != kind1"}),
    ],
)
def test_lags_serve_in_every_place(data, made, formula, options, beforehand, its_options):
    assert_same(fwl.regress(formula, data, **BY, **options), fwl.regress(beforehand, made, **its_options))


def test_a_list_gives_a_term_for_each_period(data):
    fit = fwl.regress("y ~ lag(x, [0, 1, 2]) + lead(`my x`, range(1, 3)) | firm", data, **BY)
    assert list(fit.coef().index) == ["x", "lag(x, 1)", "lag(x, 2)", "lead(`my x`, 1)", "lead(`my x`, 2)"]
    assert fit.test("lag(x, 1) + lag(x, 2) = 0").pvalue == pytest.approx(fit.test("lag(x, 1) = -lag(x, 2)").pvalue)
    assert "Lags: by t within firm, in steps of 1" in str(fit.summary())


def test_the_same_period_of_an_endogenous_term_is_still_refused(data):
    for formula in ("y ~ diff(y) + [x ~ z]", "y ~ [lag(x) ~ I(lead(lag(x, 2)) * z)]"):
        with pytest.raises(fwl.FwlError, match="endogenous as well"):
            fwl.regress(formula, data, **BY)


def test_every_source_in_memory_agrees_and_a_stream_is_refused(data, made, tmp_path):
    expected = fwl.regress("y ~ x1 | firm", made)
    data.to_csv(tmp_path / "d.csv", index=False)
    data.to_parquet(tmp_path / "d.parquet")
    ordered = data.sort_values(["firm", "t"]).set_index(["firm", "t"])
    for source in (ordered, pl.from_pandas(data), tmp_path / "d.csv", tmp_path / "d.parquet"):
        assert_same(fwl.regress("y ~ lag(x) | firm", source, **BY), expected)
    with pytest.raises(fwl.FwlError, match=r"need all rows in memory.*stream=False"):
        fwl.regress("y ~ lag(x)", fwl.File(tmp_path / "d.parquet", stream=True), **BY)


def test_a_unit_may_be_cells_and_time_alone_is_one_series(data, both_ways):
    cells = data.dropna(subset="firm").assign(a=lambda d: d.firm.str[:2], b=lambda d: d.firm.str[2:])
    assert_same(fwl.regress("y ~ lag(z)", cells, unit="a^b", time="t"), fwl.regress("y ~ lag(z)", cells, **BY))
    series = data.assign(t=np.random.default_rng(0).permutation(400)[: len(data)])
    expected = fwl.regress("y ~ made", series.assign(made=shifted(series, "y", 1, by=())))
    assert_same(fwl.regress("y ~ lag(y)", series, time="t", time_step=1), expected)


def test_a_repeated_unit_and_time_is_named(data, both_ways):
    twice = pd.concat([data, data[(data.firm == "f7") & (data.t == 5)]])
    with pytest.raises(fwl.FwlError, match="Several rows of 'firm' f7 have 't' 5, so"):
        fwl.regress("y ~ lag(x)", twice, **BY)
    with pytest.raises(fwl.FwlError, match="For a panel, pass unit="):
        fwl.regress("y ~ lag(x)", data, time="t")


def test_predictions_take_lags_from_the_new_rows_by_the_step_of_the_fit(data, made):
    fit = pickle.loads(pickle.dumps(fwl.regress("y ~ lag(center(x)) + z", data, **BY, where="t < 8")))
    expected = fwl.regress("y ~ x1 + z", made, where="t < 8").predict(made)
    pd.testing.assert_series_equal(fit.predict(data.drop(columns="y")), expected)
    assert fit.predict(data[:0]).empty
    for step in (None, "observed"):
        assert fwl.regress("y ~ lag(x)", data, **BY, time_step=step).predict(data[data.t % 2 == 0]).isna().all()


def test_the_analyses_take_a_lag_as_any_term(data, made):
    fit, expected = fwl.regress("y ~ lag(x) + z | t", data, **BY), fwl.regress("y ~ x1 + z | t", made)
    assert_same(fit.with_vcov("hc1"), expected.with_vcov("hc1"))
    assert fit.f_test("lag(x)").statistic == pytest.approx(expected.f_test("x1").statistic)
    np.testing.assert_allclose(fit.binscatter("lag(x)", bins=4).table(), expected.binscatter("x1", bins=4).table())


TRADING_DAYS = pd.bdate_range("2021-01-11", periods=13).delete(5)
EVEN = {
    "five-yearly": np.arange(1950, 2010, 5),
    "fractional": np.round(2001 + np.arange(12) / 12, 3),
    "month ends": pd.date_range("2019-08-31", periods=12, freq="ME"),
    "last business days": pd.date_range("2019-08-30", periods=12, freq="BME"),
    "quarters": pd.period_range("2019Q3", periods=12, freq="Q"),
    "quarters as text": pd.period_range("2019Q3", periods=12, freq="Q").astype(str),
    "years": pd.date_range("2000-06-30", periods=12, freq="12ME").date,
    "weeks with a holiday": pd.date_range("2021-03-05", periods=12, freq="7D") - pd.to_timedelta(np.eye(12)[4], "D"),
    "weekdays": pd.bdate_range("2021-01-06", periods=12),
    "days as text": pd.date_range("2020-12-25", periods=12).strftime("%m/%d/%Y"),
    "days over a change of the clocks": pd.date_range("2021-03-22", periods=12, tz="Europe/London"),
    "hours over a change of the clocks": pd.date_range("2021-10-30 20:00", periods=12, freq="h", tz="Europe/London"),
    "durations": pd.to_timedelta(np.arange(12), "D"),
}
MONTHS = pd.period_range("2019-08", periods=12, freq="M")
# With the step that the refusal must offer, and the one that gives consecutive periods.
UNEVEN = {
    "waves": (np.array([1990, 1995, *range(1996, 2006)]), "1 ", "observed"),
    "yyyymm": (MONTHS.year * 100 + MONTHS.month, "'month'", "month"),
    "yyyyq": (np.array([10 * year + q for year in (2001, 2002, 2003) for q in (1, 2, 3, 4)]), "'quarter'", "Q"),
    "yyyymmdd": (MONTHS.year * 10_000 + MONTHS.month * 100 + MONTHS.days_in_month, "'month'", "1 month"),
    "trading days": (TRADING_DAYS, "'weekday'", "observed"),
}


@pytest.mark.parametrize("times", EVEN.values(), ids=EVEN)
def test_evenly_spaced_times_need_no_step(data, times):
    fit = fwl.regress("y ~ lag(z, 2)", data.assign(t=times[data.t]), **BY)
    assert_same(fit, fwl.regress("y ~ lag(z, 2)", data, **BY))


@pytest.mark.parametrize(("times", "offered", "step"), UNEVEN.values(), ids=UNEVEN)
def test_unevenly_spaced_times_need_a_step(data, times, offered, step):
    dated = data.assign(t=times[data.t])
    with pytest.raises(fwl.FwlError, match=f"unevenly spaced.*time_step={offered}"):
        fwl.regress("y ~ lag(z)", dated, **BY)
    assert_same(fwl.regress("y ~ lag(z)", dated, **BY, time_step=step), fwl.regress("y ~ lag(z)", data, **BY))


@pytest.mark.parametrize(("name", "step"), [("five-yearly", 5), ("month ends", "month"), ("weekdays", "weekday")])
def test_a_period_without_rows_is_a_gap_under_a_step(data, name, step):
    holed = data[data.t != 4]
    dated = holed.assign(t=EVEN[name][holed.t])
    with pytest.raises(fwl.FwlError, match="unevenly spaced"):
        fwl.regress("y ~ lag(z)", dated, **BY)
    expected = fwl.regress("y ~ made", holed.assign(made=shifted(holed, "z", 1)))
    assert_same(fwl.regress("y ~ lag(z)", dated, **BY, time_step=step), expected)


def test_fiscal_years_that_end_in_different_months_are_not_taken_for_months(data):
    known = data.dropna(subset="firm")
    months = 12 * known.t + known.firm.str[1:].astype(int) % 12
    fiscal = known.assign(t=pd.date_range("2000-01-31", periods=144, freq="ME")[months])
    with pytest.raises(fwl.FwlError, match="time_step="):
        fwl.regress("y ~ lag(z)", fiscal, **BY)
    for step in ("year", "12 months"):
        assert_same(fwl.regress("y ~ lag(z)", fiscal, **BY, time_step=step), fwl.regress("y ~ lag(z)", known, **BY))
    with pytest.raises(fwl.FwlError, match="only 0 of the"):
        fwl.regress("y ~ lag(z)", known.assign(t=2 * known.t + months % 2), **BY)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x)", {}, "Pass time=, and for a panel unit="),
        ("y ~ lag(x)", {"unit": "firm"}, "also need time="),
        ("y ~ lag(x)", BY | {"time_step": "fortnight"}, "time_step must be"),
        ("y ~ lag(x)", BY | {"time_step": "month"}, "needs dates"),
        ("y ~ lag(x, 99)", BY, r"'lag\(x, 99\)' is missing"),
        ("y ~ lag(x, 1.5)", BY, "not a whole number of periods"),
        ("y ~ lag(x, firm)", BY, "The ids go in the arguments"),
        ("y ~ lag(x, fill=0)", BY, "fillna"),
        ("lead(y, [1, 2]) ~ x", BY, "regress_many"),
        ("y ~ I(x.shift())", BY, r"write lag\(x\)"),
        ("y ~ l(x)", BY, r"Write lag\(x\),"),
        ("y ~ l(x, 1:3)", BY, r"Write lag\(x, \[1, 2, 3\]\),"),
        ("f(y, 2) ~ x", BY, r"Write lead\(y, 2\),"),
        ("y ~ d(log(cap))", BY, r"Write diff\(log\(cap\)\),"),
        ("y ~ L(1/3).x", BY, r"as lag\(x, \[1, 2, 3\]\)"),
        ("y ~ x + csw0(z, cap)", {}, "regress_many"),
        ("y ~ x | sw(firm, t)", {}, "regress_many"),
        ("y + z ~ x", {}, "regress_many"),
        ("c(y, z) ~ x", {}, "regress_many"),
        ("y ~ L.x", BY, r"write lag\(x\),"),
        ("F.y ~ x", BY, r"write lead\(y\),"),
        ("y ~ L2D.x", BY, r"write lag\(diff\(x\), 2\),"),
        ("y ~ D2.x", BY, r"write diff\(diff\(x\)\),"),
    ],
)
def test_a_slip_gets_its_cause(data, formula, options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.regress(formula, data, **options)


def test_other_tools_keywords_and_functions(data):
    for keywords, ours in [({"panel.id": "~firm + t"}, "unit='firm'"), ({"subset": "t > 3"}, "where=")]:
        with pytest.raises(TypeError, match=ours):
            fwl.regress("y ~ x", data, **keywords)
    assert_same(fwl.regress("y ~ log1p(cap)", data), fwl.regress("y ~ np.log(1 + cap)", data))


def test_a_step_of_one_is_refused_for_numbers_that_spell_months(data):
    with pytest.raises(fwl.FwlError, match="time_step='month'"):
        fwl.regress("y ~ lag(z)", data.assign(t=UNEVEN["yyyymm"][0][data.t]), **BY, time_step=1)


def test_a_failed_transform_inside_a_lag_is_noticed(data):
    with pytest.warns(fwl.FwlWarning, match=r"'np.log\(z\)' is not a finite number"):
        fwl.regress("y ~ lag(np.log(z))", data, **BY)
