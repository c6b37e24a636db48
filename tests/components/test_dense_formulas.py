"""Variance components against the formulas with every dummy written out."""

import numpy as np
import pandas as pd
import pytest
from mobility import careers

import fwl

# The formula, and the columns beside workers and firms that it stands for.
MODELS = {
    "y ~ 1 | worker + firm": lambda data: np.empty((len(data), 0)),
    "y ~ x + z | firm + worker": lambda data: data[["x", "z"]],
    "y ~ x | year + firm + worker": lambda data: data[["x"]].join(pd.get_dummies(data.year).iloc[:, 1:]),
    "y ~ 1 | worker + firm + year[z]": lambda data: np.hstack(
        [pd.get_dummies(data.year).iloc[:, 1:], pd.get_dummies(data.year).mul(data.z, axis=0)]
    ),
}


def dense(data, further, weights, leave_out, borrows):
    """Plug-in and corrected components, with a real refit without each match or row."""
    workers, firms = (pd.get_dummies(data[name]).to_numpy(float) for name in ("worker", "firm"))
    parts = [workers, firms[:, 1:], np.asarray(further, float)]
    x, y, share = np.hstack(parts), data.y.to_numpy(), weights / weights.sum()
    gram, sums = x.T * weights @ x, x.T * weights @ y
    estimator = np.linalg.solve(gram, x.T * weights)
    cuts = np.cumsum([part.shape[1] for part in parts])[:2]
    worker, firm, rest = (part @ own for part, own in zip(parts, np.split(estimator, cuts), strict=True))
    worker, firm = worker - share @ worker, firm - share @ firm
    across = worker.T * share @ firm
    forms = [worker.T * share @ worker, firm.T * share @ firm, (across + across.T) / 2]

    net = y - rest @ y
    net -= share @ net
    match = data.groupby(["worker", "firm"]).ngroup().to_numpy()
    whole = (data.groupby("worker").firm.transform("nunique") > 1).to_numpy() & (leave_out == "match")
    unit = np.where(whole, match, -1 - np.arange(len(y)))
    errors = np.zeros((len(y), len(y)))
    for rows in (np.flatnonzero(unit == one) for one in np.unique(unit)):
        own = x[rows].T * weights[rows]
        without = np.linalg.solve(gram - own @ x[rows], sums - own @ y[rows])
        errors[np.ix_(rows, rows)] = np.outer(net[rows], y[rows] - x[rows] @ without)
    if borrows:
        same = match[:, None] == match
        pairs = np.outer(weights, weights) * (same & whole & ~np.eye(len(y), dtype=bool))
        errors += (same & ~whole) * (pairs * errors).sum() / pairs.sum()
    return np.array([[y @ form @ y, y @ form @ y - (form * errors).sum()] for form in forms])


def leave_out_set(**sizes):
    data = careers(**sizes)
    return data[fwl.regress("y ~ 1 | worker + firm + year", data, connected="leave-out").resid().notna()]


@pytest.fixture(scope="module")
def data():
    return leave_out_set(workers=60, firms=10, years=5)


def figures(components):
    return components.table()[["plug_in", "corrected"]].to_numpy()


@pytest.mark.parametrize("formula", MODELS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("leave_out", "stayers"), [("match", "like-movers"), ("match", "independent"), ("row", None)])
def test_exact_components(data, formula, weights, leave_out, stayers):
    fit = fwl.regress(formula, data, weights=weights)
    found = fit.variance_components(leave_out, stayers=stayers or "like-movers")
    by_row = data.w.to_numpy() if weights else np.ones(len(data))
    expected = dense(data, MODELS[formula](data), by_row, leave_out, borrows=stayers == "like-movers")
    np.testing.assert_allclose(figures(found), expected, rtol=1e-8)


def test_a_graph_that_is_eliminated_in_rounds(monkeypatch):
    monkeypatch.setattr("fwl.projection.inverse._FEW_NODES", 3)
    monkeypatch.setattr("fwl.projection.inverse._DENSE_SHARE", 0.8)
    data = leave_out_set(workers=130, firms=40, years=3, moves=0.5)
    found = fwl.regress("y ~ x | worker + firm", data, weights="w").variance_components()
    np.testing.assert_allclose(figures(found), dense(data, data[["x"]], data.w.to_numpy(), "match", True), rtol=1e-8)


def test_the_worker_can_be_named_if_the_firms_are_more():
    data = careers(workers=12, firms=20, years=20, moves=0.9)
    found = fwl.regress("y ~ x | firm + worker", data).variance_components(worker="worker")
    assert list(found.table().index) == ["var(worker)", "var(firm)", "cov(worker, firm)"]
    np.testing.assert_allclose(figures(found), dense(data, data[["x"]], np.ones(len(data)), "match", True), rtol=1e-8)


@pytest.mark.parametrize("leave_out", ["match", "row"])
def test_frequency_weights_equal_repeated_rows(data, leave_out):
    formula = "y ~ x | worker + firm + year"
    counted = fwl.regress(formula, data, weights="count", weight_kind="frequency").variance_components(leave_out)
    repeated = fwl.regress(formula, data.loc[data.index.repeat(data["count"])]).variance_components(leave_out)
    pd.testing.assert_frame_equal(counted.table(), repeated.table(), rtol=1e-8)
    assert counted.nobs == repeated.nobs
