"""Streamed data, threads, gaps and pickles give the fit of a plain frame."""

import pickle

import numpy as np
import pytest
import sources
from choices import choice_panel, close, fit

from fwl import progress
from fwl.sample import cells

PANEL = choice_panel()
PANEL.loc[[3, 200, 201], "x"] = np.nan
PANEL.loc[PANEL.unit == 5, ["count", "chose"]] = 0
COUNTED = {"weights": "times", "weight_kind": "frequency"}
MODELS = [
    ("folder", "poisson", "x + z | unit + period", {"exposure": "area", "cluster": "unit"}),
    ("parquet", "logit", "x + z | unit + half", {"vcov": "hc1", **COUNTED}),
    ("dask", "probit", "x + i(kind) | unit + half[t]", {"weights": "w", "offset": "off"}),
    ("duckdb", "poisson", "x + z", COUNTED),
    ("polars", "poisson", "x | unit + period", COUNTED),
]


def assert_same_fit(ours, expected):
    close(ours.tidy().iloc[:, 1:3], expected.tidy().iloc[:, 1:3])
    close([ours.nobs, ours.loglik, ours.null_deviance], [expected.nobs, expected.loglik, expected.null_deviance])
    close(sources.to_pandas(ours.resid("pearson")), expected.resid("pearson"), atol=1e-9)


@pytest.mark.parametrize(("kind", "family", "formula", "options"), MODELS)
def test_streamed(kind, family, formula, options, tmp_path, monkeypatch):
    expected = fit(family, formula, PANEL, **options)
    data = sources.build(kind, PANEL, tmp_path, monkeypatch, sizes=[0, 301])
    ours = fit(family, formula, data, **options)
    assert_same_fit(ours, expected)
    close(sources.to_pandas(ours.predict(data)), expected.predict(PANEL))
    close(np.concatenate([batch["fitted"] for batch in ours.row_batches()]), expected.fitted())


def test_streamed_steps_are_named_and_gather_no_cells(tmp_path, monkeypatch, capsys):
    data, gathered, gather = sources.build("folder", choice_panel(), tmp_path, monkeypatch, [400]), [], cells._gather
    monkeypatch.setattr(cells, "_gather", lambda sample: gathered.append(sample) or gather(sample))
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("FWL_PROGRESS", "1")
    fit("poisson", "x | unit + period", data)
    assert "Poisson, step 2: Pass" in capsys.readouterr().err
    assert len(gathered) == 1


@pytest.mark.parametrize(("family", "formula", "options"), [model[1:] for model in MODELS[:4]])
def test_many_blocks_and_threads_and_a_pickle(family, formula, options, split_finely, monkeypatch):
    expected = fit(family, formula, PANEL, **options)
    split_finely()
    monkeypatch.setattr("fwl.estimation.likelihood.blocks.BLOCK_ROWS", 100)
    monkeypatch.setattr("fwl.estimation.likelihood.small._MOST_VALUES", 0)
    ours = fit(family, formula, PANEL, threads=3, **options)
    assert_same_fit(ours, expected)
    assert_same_fit(pickle.loads(pickle.dumps(ours)), expected)
