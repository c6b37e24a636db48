"""Every kind of table, and every type of column, gives the same fit."""

import designs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_close, assert_covariance, assert_estimates, assert_same_fit
from frames import KINDS

import fwl
from fwl.data.table import Table


@pytest.fixture
def design():
    return designs.draw(0, shape="crossed", effects=2, weighting="analytic", missing=False).but(controls=("c0",))


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_table(kind, tmp_path):
    design = designs.draw(3, shape="sparse", effects=3, weighting="analytic", missing=True)
    design.frame["a"] = "id " + design.frame.a.astype(str)
    table = pa.Table.from_pandas(design.frame, preserve_index=False)
    fit, ref = design.fit(KINDS[kind](table, tmp_path), cluster="cl"), design.reference()
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.cr1("cl"))


ID_TYPES = {
    "int8": lambda ids: (ids * 6 - 120).astype("int8"),
    "uint64": lambda ids: np.uint64(2**64 - 1) - ids.astype("uint64"),
    "sparse": lambda ids: (ids - 20) * 2**57,
    "whole_floats": lambda ids: ids.astype(float),
    "fractions": lambda ids: ids / 8,
    "text": lambda ids: ids.map("é{}".format),
    "objects": lambda ids: ids.astype(str).astype(object),
    "unused_categories": lambda ids: pd.Categorical(ids, categories=range(99, -5, -1)),
    "datetimes": lambda ids: pd.to_datetime(ids, unit="D"),
    "zoned": lambda ids: pd.to_datetime(ids, unit="h", utc=True),
    "dates": lambda ids: pd.to_datetime(ids, unit="D").dt.date,
    "periods": lambda ids: pd.to_datetime(ids, unit="D").dt.to_period("D"),
}


@pytest.mark.parametrize("id_type", ID_TYPES)
def test_types_of_id(design, id_type):
    recoded = design.frame.assign(a=ID_TYPES[id_type](design.frame.a))
    assert_same_fit(design.fit(recoded, cluster="a"), design.fit(cluster="a"))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint16", "int32", "int64", "bool", "Int64", "boolean"])
def test_types_of_number(design, dtype):
    values = (design.frame.x0 > design.frame.x0.mean()) if "bool" in dtype else design.frame.x0.abs().mul(20).round()
    values = values.clip(upper=120) if dtype == "int8" else values
    fit = design.fit(design.frame.assign(x0=values.astype(dtype)))
    assert_same_fit(fit, design.fit(design.frame.assign(x0=values.astype(float))))


def test_strided_and_read_only_arrays(design):
    matrix = design.frame.to_numpy(float).copy(order="C")
    matrix.flags.writeable = False
    assert_same_fit(design.fit(dict(zip(design.frame, matrix.T, strict=True))), design.fit())


def test_the_input_is_left_alone():
    design = designs.draw(3, missing=True)
    before = design.frame.copy(deep=True)
    design.fit(cluster="cl").resid()
    pd.testing.assert_frame_equal(design.frame, before, check_exact=True)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_residualize_returns_the_callers_type(design, convert):
    data = convert({name: values.to_numpy() for name, values in design.frame.items()})
    out = fwl.residualize(data, ["y"], controls="c0", absorb="a + b", weights="w")
    assert type(out) is type(data)
    assert out.shape == (len(design.frame), 1)
    assert_close(out["y"], design.but(terms=()).reference().resid)


def test_a_gap_in_a_polars_result_is_null():
    frame = pl.DataFrame({"s": [1.0, None, 4.0, 2.0, 7.0], "x": [0.0, 1.0, 2.0, 4.0, 3.0]})
    assert fwl.residualize(frame, ["s"], controls="x")["s"].is_null().to_list() == [False, True, False, False, False]


def test_a_table_keeps_the_columns_that_it_was_given():
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    table = Table(frame)
    frame["x"] = [3.0, 4.0]
    assert table.column("x").tolist() == [1.0, 2.0]
    assert table.edited("x")


def test_series_in_a_dict_must_share_an_index():
    y = pd.Series([1.0, 3.0, 2.0, 5.0])
    with pytest.raises(fwl.FwlError, match="'x' has another index"):
        fwl.regress("y ~ x", {"y": y, "x": y[::-1]})


def test_plain_numbers_are_shared_and_cannot_be_written_to():
    for frame in (pd.DataFrame({"x": [1.0, 2.0], "g": [3, 4]}), pl.DataFrame({"x": [1.0, 2.0], "g": [3, 4]})):
        for name in ("x", "g"):
            column = Table(frame).column(name)
            assert np.shares_memory(column, frame[name].to_numpy())
            assert not column.flags.writeable
