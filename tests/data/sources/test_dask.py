"""Dask frames on the local scheduler."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close, assert_same_fit

import fwl

FORMULA = "y ~ x | g + name"


def test_residuals_are_lazy_and_on_the_same_index(frame):
    frame.index = pd.date_range("2020-01-01", periods=600, name="date")
    data, expected = dd.from_pandas(frame, 5), fwl.regress(FORMULA, frame, cluster="date").resid()
    resid = fwl.regress(FORMULA, data, cluster="date").resid()
    assert isinstance(resid, dd.Series) and resid.divisions == data.divisions
    pd.testing.assert_series_equal(resid.compute(), expected, check_freq=False, rtol=1e-10, atol=1e-12)
    assert_close(resid.tail(3), expected.tail(3), 1e-10)
    assert_close(resid.loc["2021-01-01":"2021-02-01"].compute(), expected["2021-01-01":"2021-02-01"], 1e-10)


@pytest.mark.parametrize("columns", [None, ["y", "x", "g", "name", "h"]])
def test_parquet_whose_index_repeats_and_whose_partitions_dask_would_join(columns, frame, tmp_path, monkeypatch):
    wide = frame.assign(**{f"unused{j}": frame.x for j in range(20)})
    data = dd.read_parquet(sources.build("folder", wide, tmp_path, monkeypatch, [50] * 12), columns=columns)
    fit, expected = fwl.regress(FORMULA, data), fwl.regress(FORMULA, frame)
    assert_same_fit(fit.with_vcov(cluster="h"), expected.with_vcov(cluster="h"))
    both = data.assign(resid=fit.resid())[["y", "resid"]].compute()
    assert_close((data.y - fit.resid()).compute(), expected.fitted(), 1e-10)
    assert_close(both, np.column_stack([frame.y, expected.resid()]), 1e-10)


def test_filters_and_categories_that_differ_between_partitions(frame):
    data = dd.from_pandas(frame, 6).astype({"name": "category"})
    kept = frame[(frame.row < 130) | (frame.row > 420)]
    fit = fwl.regress(FORMULA, data[(data.row < 130) | (data.row > 420)], cluster="name")
    assert_same_fit(fit, fwl.regress(FORMULA, kept, cluster="name"))


def test_unordered_categories_have_the_base_of_the_computed_frame(frame):
    data = dd.from_pandas(frame.sort_values("name", ascending=False, ignore_index=True), 6).astype({"name": "category"})
    assert_same_fit(fwl.regress("y ~ name", data), fwl.regress("y ~ name", data.compute()))


def test_the_callers_later_changes_do_not_reach_the_fit(frame):
    data = dd.from_pandas(frame, 3)
    fit = fwl.regress(FORMULA, data)
    data["x"] = 0.0
    assert_close(fit.resid().compute(), fwl.regress(FORMULA, frame).resid(), 1e-10)


@pytest.mark.parametrize(
    "change",
    [
        lambda part, run: part.sample(frac=1, random_state=run),
        lambda part, run: part[run:],
        lambda part, run: part.assign(x=part.x + run * 1e-9),
    ],
)
def test_partitions_that_change_are_an_error_and_persist_is_the_cure(change, frame):
    runs = itertools.count()
    data = dd.from_pandas(frame, 3).map_partitions(lambda part: change(part, next(runs)), meta=frame[:0])
    with pytest.raises(fwl.FwlError, match=r"changed since it was first read.*persist"):
        fwl.regress(FORMULA, data)
    data = data.persist()
    assert_same_fit(fwl.regress(FORMULA, data), fwl.regress(FORMULA, data.compute()))


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ g"])
def test_a_column_of_two_kinds_is_refused(formula, frame):
    pieces = [frame[:300], frame[300:].astype({"g": str})]
    with dask.config.set({"dataframe.convert-string": False}):
        data = dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=frame[:0], verify_meta=False)
    with pytest.raises(fwl.FwlError, match=r"'g' holds number.* in some partitions and text in others"):
        fwl.regress(formula, data)
