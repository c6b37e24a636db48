"""Designs large enough to reach each solver, which is chosen from the structure of the effects."""

from functools import cache

import designs
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_covariance, assert_estimates

import fwl
from fwl.kernels.layout import pad
from fwl.kernels.schur import KEPT_CELLS, Csr
from fwl.linalg.cg import Goal, conjugate_gradients
from fwl.projection.laplacian import ApproximateCholesky

GRAPHS = {
    "mixed": {"effects": 3, "weighting": "analytic", "missing": True},
    "chain": {"effects": 2, "weighting": None, "missing": False},
    "mobility": {"effects": 4, "weighting": "analytic", "missing": True},
    "gravity": {"effects": 3, "weighting": None, "missing": True},
}


@cache
def solved(shape):
    design = designs.draw(7, shape=shape, rows=3600, **GRAPHS[shape])
    return design, design.reference()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", GRAPHS)
def test_estimates(shape, threads, split_finely):
    design, ref = solved(shape)
    if threads > 1:
        split_finely()
    fit = design.fit(threads=threads)
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.iid())
    assert_covariance(fit.with_vcov(vcov="hc1"), ref.hc(1))
    assert_covariance(fit.with_vcov(cluster="cl"), ref.cr1("cl"))


@pytest.mark.parametrize("shape", GRAPHS)
def test_leverage(shape):
    design, ref = solved(shape)
    fit = design.fit(vcov="hc3")
    assert_close(fit.leverage(), ref.leverage)
    assert_covariance(fit, ref.hc(3))


@pytest.mark.parametrize("shape", ["mobility", "gravity"])
def test_cr2(shape):
    design, ref = solved(shape)
    assert_covariance(design.fit(vcov="cr2", cluster="cl"), ref.cr2("cl"))


@pytest.mark.parametrize("weighting", [None, "analytic"])
@pytest.mark.parametrize("shape", ["mixed", "mobility"])
def test_the_kernels_for_large_data_serve_small_data_too(shape, weighting, monkeypatch):
    monkeypatch.setattr("fwl.projection.schur._MOST_DENSE_WORK", 0)
    monkeypatch.setattr("fwl.projection.reader._FEW_ROWS", 0)
    design = designs.draw(3, shape=shape, rows=300, effects=3, weighting=weighting)
    fit, ref = design.fit(vcov="hc1"), design.reference()
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.hc(1))


def test_levels_with_more_cells_than_the_kernel_keeps(monkeypatch):
    monkeypatch.setattr("fwl.projection.schur._MOST_DENSE_WORK", 0)
    rng = np.random.default_rng(0)
    a = np.repeat(np.arange(5), [3, KEPT_CELLS - 1, KEPT_CELLS, KEPT_CELLS + 1, 3 * KEPT_CELLS])
    b = rng.integers(4, size=len(a))
    x, y = rng.normal(size=(2, len(a))) + a + b
    fit = fwl.regress("y ~ x | a + b", pd.DataFrame({"a": a, "b": b, "x": x, "y": y}))
    expected = np.linalg.lstsq(np.column_stack([x, np.eye(5)[a], np.eye(4)[b]]), y, rcond=None)[0]
    assert_close(fit.coef(), expected[:1], 1e-10)


NODES = np.arange(1, 400)
EDGES = {
    "chain": (NODES, NODES - 1),
    "tree": (NODES, NODES // 3),
    "grid": (np.r_[NODES, NODES[19:]], np.r_[NODES - 1, NODES[19:] - 20]),
    "scattered": np.random.default_rng(0).integers(400, size=(2, 300)),
    "dense": np.random.default_rng(0).integers(400, size=(2, 4000)),
}


@pytest.mark.parametrize(
    ("graph", "most_iterations"), [("chain", 2), ("tree", 2), ("grid", 40), ("scattered", 25), ("dense", 30)]
)
def test_approximate_cholesky_needs_few_iterations(graph, most_iterations, monkeypatch):
    monkeypatch.setattr("fwl.projection.laplacian._FILL", 1)
    rng = np.random.default_rng(1)
    heads, tails = EDGES[graph]
    steps = (np.eye(400)[heads] - np.eye(400)[tails]) * 10 ** rng.uniform(-1, 1, (len(heads), 1))
    matrix = steps.T @ steps
    rows, columns = np.nonzero(matrix + np.eye(400))
    starts = np.searchsorted(rows, np.arange(401))
    factor = ApproximateCholesky(Csr(starts, columns.astype(np.uint32), matrix[rows, columns]))
    calls = []

    def precondition(residual):
        calls.append(1)
        table = pad(residual)
        factor.solve(table)
        return table

    truth = rng.normal(size=(400, 4))
    goal = Goal(error=np.full(4, 1e-16), noise=np.zeros(4), acceptable=np.zeros(4))
    found, _ = conjugate_gradients(
        matrix.__matmul__, matrix @ truth, goal, inverse_mass=np.ones(400), precondition=precondition
    )
    assert_close(steps @ found, steps @ truth, 1e-8)
    assert len(calls) <= most_iterations
