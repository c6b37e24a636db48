"""A screen sums each signal's scores by cluster as it projects, and finds what a fit of that signal would."""

import numpy as np
import oracle
import pandas as pd
import panels
import pytest
import sources

import fwl
from fwl.inference.covariance import cancelling
from fwl.models.screen import clusters as screen_clusters
from fwl.models.screen.pooled_slope import Pooler

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
TWO_WAYS = ["date", "stock"]
CLUSTERS = [TWO_WAYS, "stock", ["stock", "week"], ["date", "stock", "batch"], ["batch", "date^sector"], "sector"]
MODELS = [
    {},
    {"controls": "a + b", "absorb": "sector"},
    {"controls": "a + C(sector)"},
    {"controls": "0 + C(sector)"},
]


def draw(seed, dates=16, **options):
    frame = panels.draw(seed, dates=dates, **options)
    frame["week"], frame["batch"] = frame.date // 2, np.random.default_rng(seed).integers(0, 25, len(frame))
    # One date has a single row, and one signal is constant on another.
    frame = frame[(frame.date != 20200105) | (frame.groupby("date").cumcount() == 0)].reset_index(drop=True)
    frame.loc[frame.date == 20200107, "s2"] = 1.5
    return frame


@pytest.fixture
def fitted(monkeypatch):
    """The names of the signals that have been given a fit of their own."""
    names, fit = [], Pooler._fitted

    def noted(self, signal, **options):
        names.append(signal.name)
        return fit(self, signal, **options)

    monkeypatch.setattr(Pooler, "_fitted", noted)
    return names


def assert_same_table(ours, theirs):
    pd.testing.assert_frame_equal(sources.to_pandas(ours), theirs, rtol=1e-8, atol=0)


@pytest.mark.parametrize("by", ["date", None])
@pytest.mark.parametrize("m", range(len(MODELS)))
@pytest.mark.parametrize("c", range(len(CLUSTERS)))
def test_it_agrees_with_a_fit_of_each_signal(c, m, by, fitted, general_path, small_blocks):
    frame = draw(4 * c + m, order=["shuffled", "date", "stock"][(c + m) % 3])
    options = MODELS[m] | {"by": by, "cluster": CLUSTERS[c], "weights": "w" if (c + m) % 2 else None}
    options |= {"min_size": 20 if c % 3 == 1 else None, "vcov": "cr0" if c == 2 and m == 1 else None}
    if (c + m // 2) % 2:
        small_blocks([3000, 30_000][c % 2])
    fast = fwl.screen(frame, "y", panels.SIGNALS, threads=3, **options)
    assert len(fitted) < len(panels.SIGNALS)
    general_path()
    assert_same_table(fast, fwl.screen(frame, "y", panels.SIGNALS, **options))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("clusters", [TWO_WAYS, ["stock"], ["stock", "week"]])
def test_it_agrees_with_every_dummy_written_out(clusters, weights, either_way):
    frame = draw(1, dates=9)
    slopes = panels.dummies(frame.date).mul(frame.a, axis=0).add_prefix("a")
    options = {"controls": "a", "absorb": "sector", "by": "date", "weights": weights}
    table = fwl.screen(frame, "y", panels.SIGNALS, cluster=clusters, **options)
    for j, signal in enumerate(panels.SIGNALS):
        model = {"controls": list(slopes), "absorb": ["date^sector"], "weights": weights}
        ref = oracle.fit(frame.join(slopes), "y", [signal], **model)
        expected = ref.cr1(*clusters)
        found = table.iloc[j]
        assert found.nobs == ref.nobs
        assert found.std_error == pytest.approx(expected.se[0], rel=1e-9)
        assert found.p_value == pytest.approx(expected.pvalue(ref.coef)[0], rel=1e-7)


@pytest.mark.parametrize("order", ["date", "shuffled"])
@pytest.mark.parametrize("clusters", [TWO_WAYS, ["stock", "batch"]])
@pytest.mark.parametrize("kind", ["parquet", "dask"])
def test_streamed_data(kind, clusters, order, tmp_path, monkeypatch, fitted, general_path):
    frame = draw(2, order=order)
    options = MODELS[1] | {"by": "date", "cluster": clusters, "weights": "w"}
    streamed = fwl.screen(sources.build(kind, frame, tmp_path, monkeypatch), "y", panels.SIGNALS, **options)
    assert not fitted
    general_path()
    assert_same_table(streamed, fwl.screen(frame, "y", panels.SIGNALS, **options))


@pytest.mark.parametrize("merged", [False, True])
def test_only_a_signal_that_needs_it_gets_a_fit(merged, fitted, general_path, small_blocks, monkeypatch):
    if merged:
        small_blocks()
    frame = draw(3, holes=False)
    frame["one_date"] = frame.s0.where(frame.date == 20200102)
    frame["cancels"] = frame.s0 * (frame.date == 20200102)
    frame["in_doubt"] = frame.s0.where(frame.date != 20200103, 3 * frame.a + 1e-7 * frame.s0)
    frame["tiny"], frame["huge"] = frame.s0 * 1e-90, frame.s0 * 1e90
    odd = ["one_date", "cancels", "in_doubt", "tiny", "huge"]
    options = MODELS[1] | {"by": "date", "cluster": TWO_WAYS}
    monkeypatch.setattr("fwl.projection.grouped.scores._MOST_VALUES", 400)
    fast = fwl.screen(frame, "y", ["s1", *odd, "s0"], **options)
    assert fitted == odd
    assert list(fast.status == "ok") == [True, False, False, True, True, True, True]
    general_path()
    assert_same_table(fast, fwl.screen(frame, "y", ["s1", *odd, "s0"], **options))


def test_an_effect_that_is_nested_only_in_one_signals_rows(fitted, general_path):
    frame = draw(4, holes=False)
    strays = frame.index % 9 == 0
    frame["desk"] = frame.groupby(["date", "sector"]).ngroup().mask(strays, frame.batch) % 25
    frame["nested"] = frame.s0.mask(strays)
    options = MODELS[1] | {"by": "date", "cluster": "desk"}
    fast = fwl.screen(frame, "y", ["s0", "nested"], **options)
    assert fitted == ["nested"]
    general_path()
    assert_same_table(fast, fwl.screen(frame, "y", ["s0", "nested"], **options))


def test_every_variance_that_a_fit_would_probe_gets_a_fit():
    assert screen_clusters.SUSPECT_SHARE > cancelling._LEAST_SHOWN
