"""Partial regressions and routes, against least squares with every dummy written out."""

import designs
import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_close

import fwl


def net_of(columns, values, weights):
    root = np.sqrt(weights)
    basis = oracle.decompose(columns * root[:, None])[0]
    return values - basis @ (basis.T @ (values * root)) / root


def sides(ref, term, weights=None):
    j = ref.terms.index(term)
    weights = ref.w if weights is None else weights
    return [net_of(np.delete(ref.x, j, axis=1), values, weights) for values in (ref.x[:, j], ref.y)]


@pytest.mark.parametrize("seed", range(20))
def test_partial(seed):
    design = designs.draw(seed)
    partial, ref = design.fit(vcov="hc1").partial("x0"), design.reference()
    rx, ry = sides(ref, "x0")
    assert partial.rx.index.equals(design.frame.index)
    assert_close(partial.rx, ref.per_input_row(rx, 0.0))
    assert_close(partial.ry, ref.per_input_row(ry, 0.0))
    x = ref.sample.x0.to_numpy()
    total = ref.w @ (x - ref.centred * np.average(x, weights=ref.w)) ** 2
    within = ref.w @ net_of(oracle.dummies(ref.sample, ref.absorb), x, ref.w) ** 2 if ref.absorb else total
    own = ref.w @ rx**2
    expected = [ref.coef["x0"], ref.hc(1).se[ref.terms.index("x0")], own / total, total / own, within / own]
    np.testing.assert_allclose(partial.table().loc["x0"], expected, rtol=1e-8)
    assert_close(partial.partial_r2, 1 - ref.rss / (ref.w @ ry**2))


@pytest.mark.parametrize("seed", range(5))
def test_a_block_with_a_control(seed):
    design = designs.draw(seed).but(controls=("c0", "c1"))
    partial = design.fit(cluster="cl").partial(["x1", "c0"])
    ref = design.but(terms=("x0", "x1", "c0"), controls=("c1",)).reference(needs=["cl"])
    block = [ref.terms.index(name) for name in ("x1", "c0")]
    assert_close(partial.slope, ref.coef.iloc[block])
    assert_close(partial.std_error, ref.cr1("cl").se[block])
    rx = net_of(np.delete(ref.x, block, axis=1), ref.x[:, block[1]], ref.w)
    assert_close(partial.rx["c0"], ref.per_input_row(rx, 0.0))


@pytest.mark.parametrize("seed", range(16))
def test_each_route_is_its_own_regression(seed):
    vcov = ["iid", "hc1", "cr1", "hc3"][seed % 4]
    design, cluster = designs.draw(seed), "cl" if vcov == "cr1" else None
    table, ref = design.fit(vcov=vcov, cluster=cluster).explain("x0").table(), design.reference()
    rx, ry = sides(ref, "x0")
    ux, uy = sides(ref, "x0", 1 / ref.sample.w.to_numpy() if design.weighting == "frequency" else np.ones(len(rx)))
    rows = ref.sample.assign(rx=rx, ry=ry, ux=ux, uy=uy, weight=ref.w)
    runs = {
        "both_naive_df": ("ry", "rx", False),
        "outcome_only": ("ry", "x0", ref.centred),
        "regressor_only": ("y", "rx", ref.centred),
    } | ({"unweighted_partialling": ("uy", "ux", False)} if design.weighting else {})
    assert list(table.index) == ["full", "both", *runs]
    for route, (y, x, intercept) in runs.items():
        run = oracle.fit(rows, y, [x], intercept=intercept, weights="weight")
        expected = [run.coef[x], run.covariance(vcov, cluster).se[-1], run.df_resid]
        np.testing.assert_allclose(table.loc[route].iloc[:3].astype(float), expected, rtol=1e-8)
    for route in ("full", "both"):
        expected = [ref.coef["x0"], ref.covariance(vcov, cluster).se[ref.terms.index("x0")], ref.df_resid]
        np.testing.assert_allclose(table.loc[route].iloc[:3].astype(float), expected, rtol=1e-8)
    assert list(table.same_slope) == [True, True, True, False, True, False][: len(table)]
    assert list(table.same_residuals) == [True, True, True, False, False, False][: len(table)]


@pytest.mark.parametrize("vcov", [fwl.NeweyWest("time", "unit", 2), fwl.DriscollKraay("time", 2), "cr2"])
def test_both_sides_give_the_fit_under_other_covariances(vcov):
    fit = designs.panel(0, absorb=("unit",)).fit(vcov=vcov, cluster="unit" if vcov == "cr2" else None)
    assert_close(fit.explain("x0").table().std_error[["full", "both"]], [fit.se()["x0"]] * 2)


@pytest.mark.parametrize("rows", [240, 6000])
def test_pull_is_the_change_in_slope_without_the_point(rows, split_finely):
    split_finely(16384)
    design = designs.draw(1, rows=rows, effects=1, weighting="analytic", missing=True)
    partial = design.fit().partial("x0")
    rx, ry, w = partial.rx.dropna(), partial.ry.dropna(), design.frame.w[partial.rx.notna()]
    pull = partial.slope - ((w * rx * ry).sum() - w * rx * ry) / ((w * rx**2).sum() - w * rx**2)
    top = partial.influential(4)
    assert list(top.index) == list(pull.abs().nlargest(4).index)
    assert_close(top.pull, pull[top.index])
    assert list(partial.influential(4, label="cl").index) == list(design.frame.cl[top.index])


def test_bins_hold_equal_weights_and_keep_the_means():
    design = designs.draw(1, rows=6000, effects=2, weighting="analytic", missing=False)
    design.frame.loc[0, "x0"] = 1e6
    bins = design.fit(singletons="keep").partial("x1").cloud(None, 0, None).points
    assert len(bins.x) == 40 and (np.diff(bins.x) > 0).all()
    assert bins.weights.sum() == pytest.approx(design.frame.w.sum())
    assert np.ptp(bins.weights) < 0.3 * bins.weights.mean()
    assert abs(bins.weights @ bins.x) + abs(bins.weights @ bins.y) < 1e-7


def test_frequency_weights_equal_repeated_rows():
    design = designs.draw(2, effects=2, weighting="frequency", missing=False)
    repeated = design.frame.loc[design.frame.index.repeat(design.frame.w.astype(int))]
    fits = [design.fit(vcov="hc1"), design.but(weighting=None, frame=repeated).fit(vcov="hc1")]
    for analyse in (
        lambda fit: fit.explain("x0").table().iloc[:5],
        lambda fit: fit.explain("x0").robust_table(),
        lambda fit: fit.partial("x0").influential(1),
        lambda fit: fit.omitted_bias("x0").table(),
        lambda fit: fit.sensitivity("x0", "x1").table(),
    ):
        pd.testing.assert_frame_equal(*map(analyse, fits), rtol=1e-8)
