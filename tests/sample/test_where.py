"""`where=` and weights as code: each fit equals that of the rows, or the column, made beforehand."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fwl


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    size = 400
    frame = pd.DataFrame(
        {
            "y": rng.normal(size=size),
            "x": rng.normal(size=size),
            "cap": rng.uniform(1, 9, size),
            "year": rng.integers(2000, 2010, size),
            "state": rng.choice(["CA", "NY", "A&B", "TX"], size),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, size), "D"),
            "gappy": rng.choice([1.0, 2.0, np.inf, np.nan], size),
            "flag": rng.random(size) < 0.6,
            "single": rng.choice([0.1, 0.2], size).astype(np.float32),
        }
    )
    frame["us_date"] = frame.date.dt.strftime("%m/%d/%Y")
    frame["quarter"] = "Q" + frame.date.dt.quarter.astype(str) + " " + frame.date.dt.year.astype(str)
    frame["tenths"] = [Decimal(int(year) - 2000) / 10 for year in frame.year]
    frame["ages"] = rng.choice(["10-20", "3-5"], size)
    frame["rating"] = pd.Categorical(rng.choice(["low", "mid", "high"], size), ["low", "mid", "high"], ordered=True)
    return frame.assign(**{"in sample": frame.flag})


def assert_same(fit, expected):
    assert fit.nobs == expected.nobs
    np.testing.assert_allclose(fit.coef(), expected.coef(), rtol=1e-9)
    np.testing.assert_allclose(fit.se(), expected.se(), rtol=1e-9)


CONDITIONS = {
    "year > 2003": lambda d: d.year > 2003,
    "year > 2003 & x < 1 | state == 'CA'": lambda d: (d.year > 2003) & (d.x < 1) | (d.state == "CA"),
    "year > 2003 and not flag": lambda d: (d.year > 2003) & ~d.flag,
    'if state=="A&B" || !(year>=2002)': lambda d: (d.state == "A&B") | (d.year < 2002),
    "2002 <= year < 2007": lambda d: d.year.between(2002, 2006),
    "state in ['CA', 'NY']": lambda d: d.state.isin(["CA", "NY"]),
    "state != ['CA', 'NY']": lambda d: ~d.state.isin(["CA", "NY"]),
    "!state %in% c('CA', 'NY')": lambda d: ~d.state.isin(["CA", "NY"]),
    "year %in% 2002:2005": lambda d: d.year.between(2002, 2005),
    "inlist(year, 2001, 2004) | inrange(x, 0, 1)": lambda d: d.year.isin([2001, 2004]) | d.x.between(0, 1),
    "~state.isin(['TX']) & year ~= 2001": lambda d: (d.state != "TX") & (d.year != 2001),
    "state.str.startswith('C')": lambda d: d.state == "CA",
    "date >= '2020-07-01'": lambda d: d.date >= "2020-07-01",
    "date < '2021'": lambda d: d.date < "2021",
    "date <= as.Date('2020-09-30')": lambda d: d.date <= "2020-09-30",
    "date.dt.year == 2021": lambda d: d.date >= "2021",
    "us_date.dt.month > 3": lambda d: d.date.dt.month > 3,
    "us_date > '2020-10-15'": lambda d: d.date > "2020-10-15",
    "quarter > '2020Q3'": lambda d: d.date >= "2020-10-01",
    "tenths <= 0.3": lambda d: d.year <= 2003,
    "ages == '3-5'": lambda d: d.ages == "3-5",
    "gappy > 1": lambda d: d.gappy > 1,
    "gappy != 1": lambda d: d.gappy > 1,
    "not gappy in [1]": lambda d: d.gappy > 1,
    "gappy == 1 or year > 2005": lambda d: (d.gappy == 1) | (d.year > 2005),
    "!is.na(gappy)": lambda d: d.gappy.notna(),
    "gappy < .": lambda d: d.gappy.notna(),
    "missing(gappy) | gappy == 2": lambda d: d.gappy.isna() | (d.gappy == 2),
    "gappy.notna()": lambda d: d.gappy.notna(),
    "not np.log(x) > 0": lambda d: d.x.between(0, 1),
    "flag == TRUE": lambda d: d.flag,
    "in sample": lambda d: d.flag,
    "`in sample` & x < cap / 4": lambda d: d.flag & (d.x < d.cap / 4),
    "single == 0.1": lambda d: d.single < 0.15,
    "year == '2003' | year > 2000 + 5": lambda d: (d.year == 2003) | (d.year > 2005),
    "rating >= 'mid'": lambda d: d.rating >= "mid",
    "cap > cap.median()": lambda d: d.cap > d.cap.median(),
    "date < date.max()": lambda d: d.date < d.date.max(),
    "center(cap) > 0": lambda d: d.cap > d.cap.mean(),
    "np.where(flag & x > 0, 1, 0) == 1": lambda d: d.flag & (d.x > 0),
}


@pytest.mark.parametrize("where", CONDITIONS)
def test_a_condition_keeps_the_rows_that_its_author_means(data, where):
    keep = CONDITIONS[where](data)
    fit = fwl.regress("y ~ x", data, where=where)
    assert_same(fit, fwl.regress("y ~ x", data[keep]))
    assert sum(fit.dropped_rows.values()) == (~keep).sum()


def test_rows_are_counted_by_reason(data):
    fit = fwl.regress("y ~ x", data.assign(x=data.x.where(data.year != 2001)), where="gappy > 1")
    assert fit.dropped_rows == {
        "outside where": (data.gappy == 1).sum(),
        "missing a value that where needs": data.gappy.isna().sum(),
        "missing or infinite": ((data.gappy > 1) & (data.year == 2001)).sum(),
    }
    assert "Where: gappy > 1" in str(fit.summary())
    assert fit.resid().notna().sum() == fit.nobs


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "rank(x)", "I(x / x.std())", "C(year)", "np.log(cap)"])
def test_rows_outside_change_nothing(data, term):
    keep = data.year > 2003
    spoilt = data.assign(x=data.x.where(keep, 1e9), cap=data.cap.where(keep, -1))
    fit = fwl.regress(f"y ~ {term} | state", spoilt, where="year > 2003", weights="cap")
    assert_same(fit, fwl.regress(f"y ~ {term} | state", data[keep], weights="cap"))


def test_every_source_agrees(data, tmp_path):
    where = "year > 2002 & date >= '2020-04-01' & state != 'TX' & flag & center(cap) < 3"
    options = {"where": where, "weights": "1 / cap", "cluster": "year"}
    keep = (data.year > 2002) & (data.date >= "2020-04-01") & (data.state != "TX") & data.flag
    kept = data[keep & (data.cap - data.cap.mean() < 3)]
    expected = fwl.regress("y ~ scale(x) | state", kept.assign(w=1 / kept.cap), weights="w", cluster="year")
    data.to_csv(tmp_path / "d.csv", index=False)
    (tmp_path / "parts").mkdir()
    for year, part in data.groupby("year"):
        part.to_parquet(tmp_path / "parts" / f"{year}.parquet")
    for source in (data, pl.from_pandas(data), tmp_path / "d.csv", fwl.File(tmp_path / "parts", stream=True)):
        assert_same(fwl.regress("y ~ scale(x) | state", source, **options), expected)


def test_truth_values_may_be_given(data):
    keep = data.year > 2003
    for where in (keep, keep.to_numpy(), keep.tolist(), pl.Series(keep), keep.astype("boolean").where(keep)):
        assert_same(fwl.regress("y ~ x", data, where=where), fwl.regress("y ~ x", data[keep]))
    for wrong, message in [(keep[::-1], "another index"), (keep[1:], "399 values"), (data.year, "it is 20")]:
        with pytest.raises(fwl.FwlError, match=message):
            fwl.regress("y ~ x", data, where=wrong)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("year = 2003", "write == and not a single ="),
        ("year > @start", "Put the value into the text"),
        ("date > 2020-01-01", "Put a date in quotes"),
        ("date > 2020", "compared with a number"),
        ("date <= '2020-06'", "against '2020-06-01' or '2020-07-01'"),
        ("~year > 2003", "ambiguous"),
        ("yaer > 2003", "Did you mean 'year'"),
        ("state in [CA, NY]", "text in quotes"),
        ("state > 3", "holds text"),
        ("year", "true and false"),
        ("'year' > 2003", "compares two values"),
        ("year > 2050", "true in none of 400"),
        (True, "must be text"),
    ],
)
def test_a_slip_gets_its_cause(data, where, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.regress("y ~ x", data, where=where)


@pytest.mark.parametrize("weights", ["np.sqrt(cap)", "cap ** 0.5", "~root", "`root`", "1/cap"])
def test_weights_may_be_code_unless_a_column_has_that_name(data, weights):
    data = data.assign(root=np.sqrt(data.cap), **{"1/cap": np.sqrt(data.cap)})
    assert_same(fwl.regress("y ~ x | state", data, weights=weights), fwl.regress("y ~ x | state", data, weights="root"))


def test_a_transform_in_the_weights_is_learnt_on_the_kept_rows(data):
    kept = data[data.flag]
    expected = fwl.regress("y ~ x", kept.assign(w=np.exp(kept.cap - kept.cap.mean())), weights="w")
    assert_same(fwl.regress("y ~ x", data, weights="np.exp(center(cap))", where="flag"), expected)
