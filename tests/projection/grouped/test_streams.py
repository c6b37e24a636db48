"""Streamed data gives what the same rows give in memory, however they are partitioned."""

import numpy as np
import pandas as pd
import panels
import pytest
import sources
from checks import assert_close
from panels import MODELS

import fwl

pytestmark = pytest.mark.filterwarnings("ignore:The result is NaN")
SIGNALS = ["s0", "s1", "s3", "near", "single"]
CASES = [(kind, order, "effect", "date") for kind in sources.KINDS for order in ("date", "shuffled")]
CASES += [("parquet", order, name, "date") for name in MODELS for order in ("date", "stock") if name != "effect"]
CASES += [("parquet", "stock", name, None) for name in ("constant", "effect", "two effects", "categories")]
CASES += [("dask", "date", "categories", "date"), ("dask", "shuffled", "two effects", "date")]


def draw(order):
    frame = panels.draw(1, order=order)
    return frame.assign(near=frame.a + 1e-4 * frame.s2, single=(frame.a / 3).astype("float32"))


@pytest.mark.parametrize(("kind", "order", "name", "by"), CASES)
def test_every_source(kind, order, name, by, tmp_path, monkeypatch):
    frame, model = draw(order), MODELS[name][0] | {"weights": "w"}
    data = sources.build(kind, frame, tmp_path, monkeypatch)
    options = model | {"by": by, "standardize": True}
    out = sources.to_pandas(fwl.residualize(data, SIGNALS, **options))
    assert_close(out, fwl.residualize(frame, SIGNALS, **options), 1e-10)
    assert kind != "dask" or out.index.equals(frame.index)
    pd.testing.assert_frame_equal(*(fwl.screen(d, "y2", SIGNALS, by=by, **model) for d in (data, frame)), rtol=1e-9)
    formula = "y ~ s0 + s3" + (f" | {model.pop('absorb')}" if "absorb" in model else "")
    streamed, loaded = (fwl.fama_macbeth(formula, d, time="date", **model) for d in (data, frame))
    assert_close(streamed.by_period(statistics=True), loaded.by_period(statistics=True), 1e-10)
    assert streamed.skipped == loaded.skipped


@pytest.mark.parametrize("by", [None, "date"])
@pytest.mark.parametrize(("kind", "order"), [("parquet", "date"), ("dask", "shuffled")])
def test_other_covariances(kind, order, by, tmp_path, monkeypatch):
    frame, model = draw(order), MODELS["categories"][0] | {"by": by, "cluster": "stock"}
    data = sources.build(kind, frame, tmp_path, monkeypatch)
    pd.testing.assert_frame_equal(*(fwl.screen(d, "y2", "s3", **model) for d in (data, frame)), rtol=1e-9)


def test_signals_in_several_sets_and_arrays(tmp_path, monkeypatch, small_blocks):
    frame, model = draw("shuffled"), MODELS["effect"][0] | {"by": "date"}
    expected = fwl.residualize(frame, SIGNALS, **model)
    small_blocks(1000)
    projection = fwl.Projection(sources.build("parquet", frame, tmp_path, monkeypatch), **model)
    assert_close(pd.concat(map(pd.DataFrame, projection.batches(SIGNALS))), expected, 1e-10)
    assert_close(projection.residualize(frame[SIGNALS[:4]].to_numpy()), expected[SIGNALS[:4]], 1e-10)


def test_a_signal_that_changes_between_passes_is_an_error(tmp_path, monkeypatch):
    data = sources.build("dask", draw("shuffled"), tmp_path, monkeypatch)
    unsteady = data.map_partitions(lambda part: part.assign(s0=np.random.default_rng().random(len(part))))
    with pytest.raises(fwl.FwlError, match="'s0' has changed"):
        fwl.residualize(unsteady, "s0", by="date").compute()


def test_windows_need_the_rows_in_memory(tmp_path, monkeypatch):
    data = sources.build("parquet", draw("date"), tmp_path, monkeypatch)
    with pytest.raises(fwl.FwlError, match="window= needs all rows in memory"):
        fwl.residualize(data, "s0", by="stock", time="date", window=3)


def test_a_signal_whose_only_gap_is_in_the_last_block(small_blocks):
    frame = panels.draw(1, holes=False)
    frame.loc[frame.index[-1], "s0"] = np.nan
    small_blocks()
    out = fwl.residualize(frame, "s0", controls="a + b", threads=2)
    assert_close(out.s0, panels.residuals(frame, "controls", "s0"))


@pytest.mark.parametrize("order", ["date", "shuffled"])
def test_groups_without_a_spare_row_are_told_from_spanned_ones(order, tmp_path, monkeypatch, either_way):
    frame = panels.draw(3, dates=12, stocks=9, order=order, holes=False).assign(spanned=lambda f: 2 * f.a)
    model = MODELS["two effects"][0] | {"by": "date", "weights": "w"}
    data = sources.build("parquet", frame, tmp_path, monkeypatch)
    streamed, loaded = (fwl.Projection(one, **model).diagnose("spanned").status for one in (data, frame))
    assert set(loaded) == {"too few rows for the controls and effects", "spanned by the controls and effects"}
    assert list(streamed) == list(loaded)
