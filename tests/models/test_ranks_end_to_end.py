"""Transformed signals on transformed controls, with and without a universe, from every kind of data."""

import numpy as np
import pandas as pd
import panels
import polars as pl
import pyarrow as pa
import pytest
import sources

import fwl

pytestmark = pytest.mark.filterwarnings("ignore:The result is NaN")
SIGNALS = ["s1", "s3"]
IN_MEMORY = {"pandas": lambda frame: frame, "polars frame": pl.from_pandas, "arrow": pa.Table.from_pandas}
# Each transform as it is written around a control. The exponential keeps the constant from hiding a wrong scale.
CONTROLS = {
    "rank": "np.exp(rank(a))",
    "normal_scores": "np.exp(normal_scores(a))",
    "winsorize": "np.exp(winsorize(a))",
    "winsorize(0.1, 0.2)": "np.exp(winsorize(a, 0.1, 0.2))",
    "scale": "np.exp(scale(a))",
}
# The first is solved by sums, and the second by factors.
EFFECTS = {"controls": {}, "slopes": {"absorb": "country[b]"}}


def draw(seed, order):
    frame = panels.draw(seed, dates=4, stocks=110, order=order).round({"a": 1, "s1": 0})
    return frame.assign(inside=np.random.default_rng(seed).random(len(frame)) < 0.7).reset_index(drop=True)


def by_hand(frame, signal, transform, model, fit_on):
    learnt = (frame.w > 0) & frame.a.notna() & (frame.inside | (fit_on is None))
    frame = frame.assign(
        a=np.exp(panels.transformed(frame, "a", transform, frame[learnt])),
        own=panels.transformed(frame, signal, transform, frame[learnt]),
    )
    applied = learnt | (~frame.inside & (fit_on is not None))
    out = pd.Series(np.nan, frame.index)
    for _, rows in frame[applied].dropna(subset=["a", "own"]).groupby("date"):
        design, fitted = np.column_stack(panels.MODELS[model][1](rows)), learnt[rows.index]
        out[rows.index] = rows.own - design @ panels.least_squares(design[fitted], rows.own[fitted], rows.w[fitted])[1]
    return out


def residualize(data, transform, model, fit_on):
    controls = CONTROLS[transform] + " + b" * (model == "controls")
    options = {"weights": "w", "by": "date", "transform": transform, "fit_on": fit_on}
    return sources.to_pandas(fwl.residualize(data, SIGNALS, controls=controls, **EFFECTS[model], **options))


@pytest.mark.parametrize(
    ("kind", "order", "transform", "model", "fit_on"),
    [
        ("pandas", "shuffled", "scale", "controls", "inside"),
        ("polars frame", "shuffled", "rank", "slopes", None),
        ("polars frame", "stock", "winsorize", "controls", "inside"),
        ("arrow", "shuffled", "normal_scores", "controls", None),
        ("arrow", "date", "winsorize(0.1, 0.2)", "slopes", "inside"),
        ("parquet", "date", "rank", "slopes", "inside"),
        ("parquet", "date", "scale", "slopes", "inside"),
        ("parquet", "date", "winsorize", "controls", None),
        ("parquet", "shuffled", "normal_scores", "controls", "inside"),
        ("dask", "date", "normal_scores", "slopes", "inside"),
        ("dask", "shuffled", "winsorize(0.1, 0.2)", "controls", None),
    ],
)
def test_all_is_as_by_hand_in_each_date(kind, order, transform, model, fit_on, tmp_path, monkeypatch):
    frame = draw(0, order)
    # In date order, two dates straddle partitions, and the third partition holds a whole one.
    data = (
        IN_MEMORY[kind](frame)
        if kind in IN_MEMORY
        else sources.build(kind, frame, tmp_path, monkeypatch, [0, 130, 1, 190])
    )
    found = residualize(data, transform, model, fit_on)
    for signal in SIGNALS:
        np.testing.assert_allclose(found[signal], by_hand(frame, signal, transform, model, fit_on), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("seed", "transform"), list(enumerate(CONTROLS)))
def test_later_dates_change_no_earlier_value_of_streamed_data(seed, transform, tmp_path, monkeypatch):
    frame = draw(seed, "date" if seed % 2 else "shuffled")
    earlier = frame.date < 20200102 + seed % 3
    expected = residualize(frame[earlier], transform, "controls", "inside")
    frame.loc[~earlier, ["a", "s1", "s3"]] *= 3
    found = residualize(sources.build("parquet", frame, tmp_path, monkeypatch, [150]), transform, "controls", "inside")
    np.testing.assert_allclose(found[earlier], expected, rtol=0, atol=1e-11)


def test_a_step_of_a_lazy_query_sees_every_row():
    """The recipe of the docs: what follows the step must not be pushed in front of it."""
    frame = pl.from_pandas(draw(0, "shuffled"))

    def add_neutral(rows):
        return rows.with_columns(neutral=fwl.residualize(rows, "s0", controls="b", by="date", transform="rank")["s0"])

    lazy = frame.lazy().map_batches(
        add_neutral,
        schema={**frame.schema, "neutral": pl.Float64},
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
    for engine in ("in-memory", "streaming"):
        found = lazy.filter("inside").select("neutral").head(50).collect(engine=engine)
        assert found.equals(add_neutral(frame).filter("inside").select("neutral").head(50))
