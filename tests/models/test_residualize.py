"""Residuals against least squares run one group and one signal at a time."""

import pickle

import numpy as np
import pandas as pd
import panels
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_close
from panels import MODELS, SIGNALS

import fwl

pytestmark = [pytest.mark.filterwarnings("ignore:The result is NaN"), pytest.mark.usefixtures("either_way")]
EFFECT = {"controls": ["a", "b"], "absorb": "sector", "by": "date"}


@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_each_signal_is_projected_on_its_own_rows(name, seed, by):
    frame, weights = panels.draw(seed, order=["shuffled", "date", "stock"][seed]), [None, "w", "w"][seed]
    out = fwl.residualize(frame, SIGNALS, by=by, weights=weights, **MODELS[name][0])
    assert out.index.equals(frame.index)
    for signal in SIGNALS:
        assert_close(out[signal], panels.residuals(frame, name, signal, by, weights))


@pytest.mark.parametrize("values", [2000, 20_000])
@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize("name", MODELS)
def test_blocks_and_threads_do_not_matter(name, by, values, small_blocks):
    frame, model = panels.draw(4), MODELS[name][0] | {"by": by, "weights": "w", "standardize": True, "proportion": 0.7}
    expected = fwl.residualize(frame, SIGNALS, threads=1, **model)
    small_blocks(values)
    out = fwl.residualize(frame, SIGNALS, threads=3, **model)
    assert_close(out, expected, 1e-10)
    pd.testing.assert_frame_equal(fwl.residualize(frame, SIGNALS, threads=3, **model), out, check_exact=True)


@pytest.mark.parametrize("count", [14, 15, 40])
def test_many_controls(count):
    rng = np.random.default_rng(count)
    frame = pd.DataFrame(rng.normal(size=(400, count + 1))).rename(columns="c{}".format)
    frame = frame.assign(g=np.arange(400) % 3, w=rng.uniform(1, 2, 400), s=frame.pop("c0").where(rng.random(400) < 0.9))
    controls = [f"c{j + 1}" for j in range(count)]
    out = fwl.residualize(frame, "s", controls=controls, by="g", weights="w").s
    for _, rows in frame.dropna().groupby("g"):
        design = np.column_stack([panels.ones(rows), rows[controls]])
        assert_close(out[rows.index], panels.least_squares(design, rows.s, rows.w)[0])


@pytest.mark.parametrize("name", ["effect", "two effects"])
@pytest.mark.parametrize("proportion", [0.0, 0.4, 1.0])
def test_proportion_and_standardize(name, proportion):
    frame, model = panels.draw(5), MODELS[name][0] | {"by": "date", "weights": "w", "proportion": proportion}
    part = frame.s1 - proportion * (frame.s1 - panels.residuals(frame, name, "s1", "date", "w"))
    assert_close(fwl.residualize(frame, "s1", **model).s1, part)
    out = fwl.residualize(frame, "s1", standardize=True, **model).s1
    for _, rows in frame.assign(part=part).dropna(subset="part").groupby("date"):
        centred = rows.part - np.average(rows.part, weights=rows.w)
        spread = np.sqrt(np.average(centred**2, weights=rows.w) * len(rows) / (len(rows) - 1))
        assert_close(out[rows.index], centred / spread)


@pytest.mark.parametrize("name", ["effect", "two effects"])
def test_min_size_counts_each_signals_own_rows(name):
    frame = panels.draw(6)
    with pytest.warns(fwl.FwlWarning, match="'s3'.*fewer rows than min_size"):
        out = fwl.residualize(frame, ["s0", "s3"], by="date", min_size=21, **MODELS[name][0])
    assert out.s3.notna().any()
    for signal in out:
        assert_close(out[signal], panels.residuals(frame, name, signal, "date", min_size=21))


def test_groups_of_several_columns():
    frame = panels.draw(7)
    expected = panels.residuals(frame, "controls", "s1", ["date", "country"])
    for by in (["date", "country"], "date^country", "date + country"):
        assert_close(fwl.residualize(frame, "s1", controls="a + b", by=by).s1, expected)


def chunked(frame):
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.concat_tables([table.slice(0, 50), table.slice(50, 0), table.slice(50, 101), table.slice(151)])


@pytest.mark.parametrize("order", ["date", "shuffled"])
@pytest.mark.parametrize("name", ["effect", "categories", "two effects"])
@pytest.mark.parametrize("convert", [pl.from_pandas, chunked, pd.DataFrame.convert_dtypes, lambda f: f.to_dict("list")])
def test_every_frame_type_and_its_nulls(convert, name, order, small_blocks):
    frame = panels.draw(8, order=order).replace(np.inf, np.nan).assign(count=lambda f: np.arange(len(f)) % 7)
    frame["count"] = frame["count"].astype("Int64").where(frame.s1.notna())
    frame["single"], frame["flag"] = (
        frame.s3.astype("float32"),
        frame.s0 > frame.s0.groupby(frame.date).transform("mean"),
    )
    columns, plain = (
        [*SIGNALS, "count", "single", "flag"],
        frame.astype({"count": float, "single": float, "flag": float}),
    )
    small_blocks(16_000)
    data = convert(frame)
    out = fwl.residualize(data, columns, by="date", **MODELS[name][0])
    assert type(out) is type(data)
    for column in columns:
        values = pd.Series(out[column].to_numpy() if hasattr(out[column], "to_numpy") else out[column])
        assert_close(values, panels.residuals(plain, name, column, "date"))


def test_arrays_come_back_as_they_were_given():
    frame = panels.draw(9)
    projection = fwl.Projection(frame, **EFFECT)
    expected = projection.residualize(SIGNALS)
    assert_close(projection.residualize(frame[SIGNALS].to_numpy()), expected, 1e-13)
    assert_close(projection.residualize(frame.s1.to_numpy()), expected.s1, 1e-13)
    assert_close(projection.residualize(frame.s0.tolist()), expected.s0, 1e-13)
    pd.testing.assert_series_equal(projection.residualize(frame.s1), expected.s1, rtol=1e-10, atol=1e-12)
    pd.testing.assert_frame_equal(projection.residualize(frame[SIGNALS]), expected, rtol=1e-10, atol=1e-12)
    pd.testing.assert_frame_equal(projection.residualize(frame[SIGNALS].columns), expected, rtol=1e-10, atol=1e-12)
    with pytest.raises(fwl.FwlError, match="another index"):
        projection.residualize(frame.s1.sort_index())
    with pytest.raises(fwl.FwlError, match="have 5 rows"):
        projection.residualize(np.ones(5))


def test_a_built_projection_does_not_change_silently():
    frame = panels.draw(10)
    data = {name: values.to_numpy().copy() for name, values in frame.items()}
    projection = fwl.Projection(data, **EFFECT)
    before = projection.residualize("s0")["s0"]
    data["date"][:], data["sector"][:], data["a"] = 1, "A", np.zeros(len(frame))
    np.testing.assert_array_equal(projection.residualize("s0")["s0"], before)
    data["b"][3] += 1
    with pytest.raises(fwl.FwlError, match="'b' has changed"):
        projection.residualize("s0")


def test_the_input_is_left_alone_and_a_projection_pickles():
    frame = panels.draw(11)
    before, projection = frame.copy(), fwl.Projection(frame, **EFFECT)
    out = projection.residualize(SIGNALS, proportion=0.5, standardize=True)
    pd.testing.assert_frame_equal(frame, before, check_exact=True)
    again = pickle.loads(pickle.dumps(projection))
    assert_close(again.residualize(frame[SIGNALS], proportion=0.5, standardize=True), out, 1e-13)


def test_a_pandas_index_supplies_the_groups():
    frame = panels.draw(12)
    out = fwl.residualize(frame.set_index(["date", "stock"]), SIGNALS, **EFFECT)
    assert out.index.names == ["date", "stock"]
    assert_close(out, fwl.residualize(frame, SIGNALS, **EFFECT), 1e-13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "s00"}, "Did you mean 's0'"),
        ({"columns": "sector"}, "'sector' must be numeric"),
        ({"columns": []}, "columns is empty"),
        ({"by": "dat"}, "Did you mean 'date'"),
        ({"by": 3}, "by must be a column name"),
        ({"proportion": 50}, "from 0 to 1"),
        ({"min_size": 0}, "min_size must be a whole number"),
        ({"time": "date"}, "without window="),
        ({"absorb": "b"}, "controls='b'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.residualize(panels.draw(0), **{"columns": "s0", "by": "date"} | options)


@pytest.mark.parametrize("seed", range(4))
def test_a_group_of_zeros_gets_no_rounding_error_from_the_others(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.integers(0, 4, 300) for name in ("t", "g", "h", "date")})
    data["s"] = rng.normal(size=300) * (data.date != 1)
    with pytest.warns(fwl.FwlWarning, match="in 1 of 4 groups"):
        found = fwl.residualize(data, "s", absorb="g^t + h[t]", by="date", standardize=True)
    assert found.s.isna().equals(data.date == 1)
