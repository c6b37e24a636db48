"""`transform=`, against numpy on one date and signal at a time."""

import numpy as np
import panels
import pytest
import sources

import fwl

pytestmark = pytest.mark.filterwarnings("ignore:The result is NaN")
SIGNALS = ["s0", "s1", "s3"]


def tied_panel(seed, **options):
    return panels.draw(seed, **options).round({"s1": 0, "s3": 1})


def expected(frame, model, transform, by="date"):
    columns = []
    for signal in SIGNALS:
        own = panels.transformed(frame, signal, transform, panels.usable(frame, model, [signal], "w"), by)
        columns.append(panels.residuals(frame.assign(own=own), model, "own", by, "w"))
    return np.column_stack(columns)


def residualize(data, model, transform, by="date"):
    return fwl.residualize(data, SIGNALS, **panels.MODELS[model][0], weights="w", by=by, transform=transform)


@pytest.mark.parametrize("by", ["date", None])
@pytest.mark.parametrize("transform", panels.TRANSFORMS)
def test_each_signal_is_transformed_on_its_own_usable_rows(transform, by, monkeypatch):
    monkeypatch.setattr("fwl.models.signal_transform._MOST_VALUES", 600)
    frame = tied_panel(0)
    found = residualize(frame, "effect", transform, by)
    np.testing.assert_allclose(found, expected(frame, "effect", transform, by), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "order", "model", "transform"),
    [
        ("parquet", "date", "effect", "rank"),
        ("parquet", "date", "slopes", "normal_scores"),
        ("polars", "shuffled", "slopes", "winsorize(0.1, 0.2)"),
        ("duckdb", "date", "controls", "scale"),
        ("dask", "date", "effect", "rank"),
    ],
)
def test_streams_with_dates_that_straddle_partitions(kind, order, model, transform, tmp_path, monkeypatch):
    frame = tied_panel(1, order=order)
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 100, 1, 90, 0])
    found = sources.to_pandas(residualize(data, model, transform))
    np.testing.assert_allclose(found, expected(frame, model, transform), atol=1e-9)


def test_too_much_to_gather_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fwl.sample.cross_section.MOST_GATHERED", 300)
    in_order = sources.build("parquet", tied_panel(1, order="date"), tmp_path, monkeypatch, sizes=[140])
    assert residualize(in_order, "controls", "rank").s0.notna().any()
    shuffled = sources.build("parquet", tied_panel(1), tmp_path, monkeypatch, sizes=[140])
    with pytest.raises(fwl.FwlError, match="limit is 300"):
        residualize(shuffled, "controls", "rank")


def test_a_projection_transforms_names_values_batches_and_diagnoses():
    frame = tied_panel(2).assign(cubed=lambda rows: rows.b**3)
    projection = fwl.Projection(frame, controls="a + b", weights="w", by="date")
    ranked = expected(frame, "controls", "rank")
    np.testing.assert_allclose(projection.residualize(frame[SIGNALS].to_numpy(), transform="rank"), ranked, atol=1e-9)
    (batch,) = projection.batches("s0", transform="rank")
    np.testing.assert_allclose(batch["s0"], ranked[:, 0], atol=1e-9)
    table = projection.diagnose(["b", "cubed"], transform="rank")
    np.testing.assert_array_equal(*table.surviving_share.to_numpy().reshape(2, -1))
    assert set(table.status) == {"ok"}


def test_scaling_leaves_no_noise_of_a_constant_or_spanned_signal():
    frame = tied_panel(3).assign(flat=0.1, single=lambda rows: (rows.a + rows.b).astype(np.float32))
    table = fwl.Projection(frame, controls="a + b", by="date").diagnose(["flat", "single"], transform="scale")
    assert list(table.status.unique()) == ["constant", "spanned by the controls and effects"]


@pytest.mark.parametrize(
    "transform", ["ranks", "rank(s0)", "rank(1)", "winsorize(5)", "winsorize(0.01, 0.99)", "", "1 +", True, np.log]
)
def test_a_wrong_transform_is_refused(transform):
    with pytest.raises(fwl.FwlError, match=r"each tail|no options"):
        residualize(tied_panel(0), "controls", transform)


def test_a_window_takes_no_transform():
    with pytest.raises(fwl.FwlError, match="later ones"):
        fwl.residualize(tied_panel(0), "s0", by="stock", window=3, time="date", transform="rank")


@pytest.mark.parametrize("kind", ["parquet", "dask"])
def test_ranks_in_a_design_are_those_of_their_own_partition(kind, tmp_path, monkeypatch):
    """The factors work on subsets of a partition, which must still know which partition they are of."""
    frame = tied_panel(4, order="date")
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=frame.groupby("date").size())
    found = fwl.residualize(data, "s1", controls="rank(a)", absorb="country[b]", weights="w", by="date")
    ranked = frame.assign(a=panels.transformed(frame, "a", "rank", frame[frame.w > 0]))
    expected = panels.residuals(ranked, "slopes", "s1", "date", "w")
    np.testing.assert_allclose(sources.to_pandas(found).s1, expected, atol=1e-9)
