"""A category among the controls is summed as cells, and gives the results of its dummies."""

import numpy as np
import oracle
import pandas as pd
import panels
import pytest
import sources
from checks import assert_close

import fwl
from fwl.projection.grouped import engine

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
FORMULAS = [
    ("y ~ s0 + C(sector)", "a + b"),
    ("y ~ s1", "a + C(sector) + b"),
    ("y ~ sector", None),
    ("y ~ 0 + C(sector) + s3", "b"),
    ("y ~ s0 + C(sector, Treatment('C'))", "a"),
    ("y ~ s0 + C(country)", "C(sector)"),
    ("y ~ C(sector) + C(sector):a", None),
    ("y ~ s0 + C(sector) + by_sector", None),
    ("y ~ s0 + C(sector, Sum)", None),
    ("y ~ s0 + C(date)", None),
    ("by_sector ~ s0 + C(sector)", None),
]
CONTROLS = ["a + C(sector)", "0 + C(sector) + b", "C(country) + sector", "C(sector) + by_sector + macro", "C(a > 0)"]


def ragged(seed, **options):
    """Some dates lack the base sector or others, and the last ones have one sector, three rows and one row."""
    frame = panels.draw(seed, dates=12, **options)
    frame["by_sector"] = frame.sector.map(ord) * 0.1
    day, place = frame.date - frame.date.min(), frame.groupby("date").cumcount()
    frame.loc[(day < 3) & (place < 2), "sector"] = "A"
    lacks_sector = day.isin([3, 4]) & (frame.sector == "A") | day.isin([4, 5]) & frame.sector.isin(["C", "F"])
    too_many = (day == 9) & (frame.sector != "B") | (day == 10) & (place > 2) | (day == 11) & (place > 0)
    return frame[~lacks_sector & ~too_many].reset_index(drop=True)


def assert_same_table(ours, theirs):
    pd.testing.assert_frame_equal(sources.to_pandas(ours), theirs, rtol=1e-8, atol=1e-10)


def assert_same_periods(ours, theirs):
    assert_same_table(ours.by_period(statistics=True), theirs.by_period(statistics=True))
    assert ours.skipped == theirs.skipped


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("formula", "controls"), FORMULAS)
def test_fama_macbeth_agrees_with_the_general_way(formula, controls, seed, general_path, small_blocks):
    frame = ragged(seed, order=["shuffled", "date", "stock"][seed])
    options = {"controls": controls, "weights": "w" if seed else None, "min_size": 18 if seed == 2 else None}
    if seed == 1:
        small_blocks()
    fast = fwl.fama_macbeth(formula, frame, time="date", lags=0, **options)
    general_path()
    assert_same_periods(fast, fwl.fama_macbeth(formula, frame, time="date", lags=0, **options))


def test_a_base_that_occurs_only_in_a_skipped_period(general_path):
    frame = ragged(0)
    frame.loc[frame.date == frame.date.max(), "sector"] = "0"
    fast = fwl.fama_macbeth("y ~ s0 + C(sector)", frame, time="date")
    general_path()
    assert_same_periods(fast, fwl.fama_macbeth("y ~ s0 + C(sector)", frame, time="date"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_each_level_is_measured_from_the_base(weights, either_way):
    frame = ragged(1).query("date < 20200110")
    found = fwl.fama_macbeth("y ~ s1 + C(sector)", frame, time="date", controls="a", weights=weights).by_period()
    for date, rows in frame.groupby("date"):
        rows = rows.iloc[oracle.fit(rows, "y", ["s1", "a"], weights=weights).rows]
        dummies = panels.dummies(rows.sector).add_prefix("C(sector)[T.").add_suffix("]").iloc[:, 1:]
        expected = oracle.fit(rows.join(dummies), "y", ["s1", *dummies], controls=["a"], weights=weights).coef
        known = expected if "A" in set(rows.sector) else expected[["s1"]]
        assert list(found.loc[date].dropna().index) == list(known.index)
        assert_close(found.loc[date].dropna(), known)


def test_differences_between_levels_keep_their_digits_beside_large_offsets():
    frame = ragged(2).query("date < 20200104")
    frame[["y", "s0"]] = (frame[["y", "s0"]] * 1024).round() / 1024
    moved = frame.assign(y=frame.y + 2.0**30, s0=frame.s0 - 2.0**30)
    plain, offset = (fwl.fama_macbeth("y ~ s0 + C(sector)", one, time="date").by_period() for one in (frame, moved))
    assert_close(offset.iloc[:, 1:], plain.iloc[:, 1:], 1e-12)


@pytest.mark.parametrize("by", ["date", None])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("controls", CONTROLS)
def test_signals_agree_with_the_general_way(controls, seed, by, general_path):
    frame, signals = ragged(seed), [*panels.SIGNALS, "by_sector", "macro"]
    model = {"controls": controls, "by": by, "weights": "w" if seed else None}

    def answers():
        return [
            fwl.residualize(frame, signals, standardize=True, proportion=0.8, **model),
            fwl.Projection(frame, **model).diagnose(signals),
            fwl.screen(frame, "y", signals, **model),
            fwl.screen(frame, "y", signals, vcov="iid", **model),
        ]

    fast = answers()
    general_path()
    for ours, theirs in zip(fast, answers(), strict=True):
        assert_same_table(ours, theirs)


@pytest.mark.parametrize("order", ["date", "shuffled"])
@pytest.mark.parametrize("kind", ["parquet", "dask"])
def test_streamed_data(kind, order, tmp_path, monkeypatch, general_path):
    frame, model = ragged(3, order=order), {"controls": "a + C(sector)", "by": "date", "weights": "w"}
    data = sources.build(kind, frame, tmp_path, monkeypatch)
    periods = fwl.fama_macbeth("y ~ s1 + C(sector)", data, time="date", weights="w")
    residuals = sources.to_pandas(fwl.residualize(data, panels.SIGNALS, **model))
    general_path()
    assert_same_periods(periods, fwl.fama_macbeth("y ~ s1 + C(sector)", frame, time="date", weights="w"))
    assert_close(residuals, fwl.residualize(frame, panels.SIGNALS, **model))


def test_missing_levels_do_not_need_the_general_way(monkeypatch):
    frame = ragged(0).query("date < 20200110")
    monkeypatch.setattr(engine, "_by_factors", None)
    slopes = fwl.fama_macbeth("y ~ s0 + C(sector)", frame, time="date").by_period()
    assert 0 < np.isnan(slopes.Intercept).sum() < len(slopes)
    assert set(fwl.screen(frame, "y", panels.SIGNALS, controls="C(sector)", by="date").status) == {"ok"}
