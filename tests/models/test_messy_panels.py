"""Panels, and ways of working, that must not give a wrong number in silence."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_close

import fwl

MODEL = {"controls": "size", "absorb": "sector", "by": "date"}


@pytest.fixture
def panel():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 4)), columns=["ret", "size", "a", "b"])
    return frame.assign(sector=random.integers(0, 3, 200), date=[f"2020-01-0{1 + i % 5}" for i in range(200)])


def test_a_signal_that_a_rounded_control_spans(panel):
    panel = panel.assign(a=0.3 * panel["size"], size=panel["size"].astype("f4"))
    with pytest.warns(fwl.FwlWarning, match="spanned"):
        assert fwl.residualize(panel, "a", standardize=True, **MODEL).a.isna().all()
    assert list(fwl.screen(panel, "ret", ["a", "b"], **MODEL).status == "ok") == [False, True]


def test_one_date_in_two_spellings(panel):
    twice = panel.assign(date=panel.date.where(panel.index < 100, panel.date + " 00:00:00"))
    for call in (lambda: fwl.residualize(twice, "a", **MODEL), lambda: fwl.screen(twice, "ret", "a", **MODEL)):
        with pytest.raises(fwl.FwlError, match="spells one time"):
            call()
    codes = panel.assign(date=np.where(panel.index < 100, "01", "001"))
    assert "in 2 groups" in repr(fwl.Projection(codes, **MODEL))


@pytest.mark.parametrize("holder", [pd.DataFrame.copy, lambda frame: {name: frame[name].to_numpy() for name in frame}])
def test_a_projection_notices_changes_to_the_frame(panel, holder):
    data = holder(panel)
    projection = fwl.Projection(data, **MODEL)
    projection.residualize("a")
    data["a"], data["new"] = np.clip(data["a"], -1, 1), data["b"] ** 2
    expected = fwl.residualize(data, ["a", "new"], **MODEL)
    assert_close(projection.residualize("new")["new"], expected["new"])
    assert_close(projection.residualize(data["a"]), expected["a"])
    with pytest.raises(fwl.FwlError, match="Pass its values"):
        projection.residualize("a")
    data["size"] = np.sort(data["size"])
    with pytest.raises(fwl.FwlError, match="column 'size' changed"):
        projection.residualize(np.asarray(data["a"]))


def test_names_that_look_like_formulas(panel):
    odd = panel.rename(columns={"size": "a-b", "sector": "GICS Sector"})
    found = fwl.residualize(odd, "ret", controls="a-b", absorb="GICS Sector", by="date")
    assert_close(found, fwl.residualize(panel, "ret", **MODEL))


def test_other_ways_to_give_the_columns(panel):
    expected = fwl.residualize(panel, ["a", "b"], **MODEL)
    assert_close(fwl.residualize(panel, pd.Series(["a", "b"]), **MODEL), expected)
    assert_close(fwl.residualize(panel, pa.table(panel[["a", "b"]]), **MODEL).to_pandas(), expected)
    series = fwl.residualize(panel, pl.from_pandas(panel.a), **MODEL)
    assert isinstance(series, pl.Series)
    assert_close(series, expected.a)


def test_the_warning_names_the_column_whose_gaps_leave_too_few_rows(panel):
    with pytest.warns(fwl.FwlWarning, match="195 rows are unusable, as they lack 'date'"):
        fwl.residualize(panel.assign(date=panel.date.where(panel.index < 5)), "a", **MODEL)
