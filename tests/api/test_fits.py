"""`Fits`: labels, tables, plots, and p-values adjusted across the family."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from many_models import panel, quietly, with_gaps
from scipy import stats

import fwl
from fwl.inference.dependence import score_correlations
from fwl.inference.multiple_testing import adjusted, romano_wolf


@pytest.fixture(scope="module")
def outcomes():
    return fwl.regress_many("y1 + y2 + y3 ~ x + b", panel(), cluster="f")


@pytest.fixture(scope="module")
def steps():
    return fwl.regress_many("y1 ~ x + csw0(a) | csw0(f)", panel(), split="w", singletons="keep")


def test_labels_and_positions(outcomes, steps):
    assert list(outcomes) == ["y1", "y2", "y3"]
    assert outcomes["y3"] is outcomes[2] is outcomes[-1] is outcomes["y3~x+b"] is outcomes[np.int64(2)]
    assert list(steps)[:2] == ["y1 ~ x; w = 1", "y1 ~ x | f; w = 1"]
    assert list(outcomes[1:]) == list(outcomes[["y2", 2]]) == ["y2", "y3"]
    assert "y1" in outcomes and "y4" not in outcomes and outcomes.get("y4") is None
    assert fwl.regress_many("y1 ~ x", panel(), split="region")["west"].nobs == (panel().region == "west").sum()
    assert list(fwl.regress_many("y1 ~ x", panel())) == ["y1 ~ x"]
    for key, cause in ((2003, "no position 2003"), ("y11", "Did you mean 'y1'"), (1.5, "label or its position")):
        with pytest.raises(KeyError, match=cause):
            outcomes[key]
    with pytest.raises(fwl.FwlError, match="may mean 4 fits"):
        steps["w = 1"]


def test_numbers(steps):
    tidy = steps.tidy(0.9)
    assert list(tidy)[:4] == ["model", "outcome", "sample", "term"]
    for label, fit in steps.items():
        own = tidy[tidy.model == label].reset_index(drop=True)
        pd.testing.assert_frame_equal(own[list(fit.tidy())], fit.tidy(0.9))
        assert set(own.nobs) == {fit.nobs}
        for figures in ("coef", "se", "pvalue"):
            assert getattr(steps, figures)()[label].dropna().to_dict() == getattr(fit, figures)().to_dict()
    assert [model["label"] for model in json.loads(json.dumps(steps.to_dict()))["models"]] == list(steps)
    assert repr(steps) == steps.summary() and "y1 ~ x + a | f; w = 3" in steps.summary()


def test_tables_and_plots(outcomes, steps):
    from matplotlib.figure import Figure

    assert outcomes.table("tex", digits=2) == fwl.table(list(outcomes.values()), "latex", digits=2)
    assert "Sample" in fwl.table(steps) and "(12)" in fwl.table(steps)
    by_region = fwl.regress_many("y1 ~ x", panel(), split="region")
    assert by_region.table() == fwl.table(dict(by_region))
    ax = steps[:4].plot("x", Figure().add_subplot()).axes[0]
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend[0] == "base, no effects; w = 1" and legend[3] == "with a, net of f; w = 1"
    assert list(fwl.coefplot_data(outcomes, "x").model) == list(outcomes)


@pytest.mark.parametrize("method", ["holm", "Bonferroni", "fdr_bh", "by"])
def test_adjustments_from_pvalues_alone(outcomes, method):
    tidy = outcomes.tidy(adjust=method)
    tests = tidy[tidy.term != "Intercept"]
    expected = adjusted(tests.p_value.to_numpy(), method.lower().removeprefix("fdr_"))
    np.testing.assert_array_equal(tests.p_adjusted, expected)
    assert tidy.p_adjusted.isna().sum() == 3


def test_an_adjustment_shows_everywhere(outcomes):
    family = pickle.loads(pickle.dumps(outcomes.adjust("rw", "b", reps=999)))
    tests = family.tidy().dropna()
    assert list(tests.term) == ["b"] * 3
    assert tests.p_adjusted.between(tests.p_value, adjusted(tests.p_value.to_numpy(), "holm") + 1e-15).all()
    assert list(outcomes.adjust("Romano-Wolf", "b", reps=999).tidy().dropna().p_adjusted) == list(tests.p_adjusted)
    for text in (family.table(), family.table("latex"), family.table("html")):
        assert f"{tests.p_adjusted.iloc[0]:.3f}" in text and "Romano-Wolf with 999 draws" in text
    assert "b,p_adjusted" in family.table("csv") and "adjusted p" in family.summary()
    assert family.to_dict()["models"][1]["coefficients"][2]["p_adjusted"] == tests.p_adjusted.iloc[1]
    assert "p_adjusted" not in outcomes.tidy()


def test_stars_follow_the_adjusted_pvalue(outcomes):
    size = 1.01 * outcomes.pvalue().loc["b"].min()
    assert outcomes.table(keep="b", stars=[size]).count("*") == 2
    assert outcomes.adjust("bonferroni", "x, b").table(keep="b", stars=[size]).count("*") == 1


def stacked_scores(data, fits, weights):
    """Each row's score for x in each model, with every dummy written out."""
    columns = []
    for fit in fits.values():
        rows = data[fit.resid().notna()]
        design = np.column_stack([rows.x, pd.get_dummies(rows.g)]).astype(float)
        w = weights[rows.index].to_numpy()
        influence = np.linalg.solve(design.T * w @ design, design.T * w)[0]
        columns.append(pd.Series(influence, rows.index) * fit.resid())
    return pd.concat(columns, axis=1).reindex(data.index).fillna(0.0)


@pytest.mark.parametrize("split", [None, "region"])
@pytest.mark.parametrize("cluster", [None, "f", ["f", "t"], ["f", "wave"]], ids=str)
def test_dependence_against_stacked_scores(cluster, split):
    data = with_gaps(panel()).drop(40).assign(wave=lambda frame: frame.t // 2 + 6 * (frame.f % 4))
    arguments = {"cluster": cluster, "split": split, "weights": "w", "weight_kind": "frequency"}
    fits = quietly(fwl.regress_many, "y1 + y2 + y3 ~ x | g", data, full_sample=bool(split), **arguments)
    scores = stacked_scores(data, fits, data.w)

    def products(*ids):
        sums = scores.groupby([data[one] for one in ids]).sum() if ids else scores.div(data.w**0.5, axis=0)
        return (sums.T @ sums).to_numpy()

    expected = products(*filter(None, [cluster])) if not isinstance(cluster, list) else None
    if expected is None:
        expected = products(cluster[0]) + products(cluster[1]) - products(*cluster)
    errors = np.sqrt(expected.diagonal())
    found = score_correlations([fit._scores(["x"]) for fit in fits.values()], fits._estimator)
    np.testing.assert_allclose(found, np.clip(expected / errors / errors[:, None], -1, 1), atol=1e-9)


def test_romano_wolf_against_exact_chances():
    pvalues = np.array([0.04, 0.01, 0.3, 0.02])
    draws = {"reps": 200_000, "seed": 0}
    np.testing.assert_allclose(romano_wolf(pvalues, np.ones((4, 4)), **draws), pvalues, atol=2e-3)
    sidak = 1 - (1 - pvalues) ** np.array([2, 4, 1, 3])
    np.testing.assert_allclose(romano_wolf(pvalues, np.eye(4), **draws), sidak, atol=2e-3)
    pair, size = np.array([[1, 0.8], [0.8, 1]]), stats.norm.isf(0.025)
    inside = stats.multivariate_normal(cov=pair).cdf([size, size], lower_limit=[-size, -size])
    np.testing.assert_allclose(romano_wolf(np.array([0.05, 0.5]), pair, **draws), [1 - inside, 0.5], atol=3e-3)


def test_refused_adjustments(outcomes):
    with pytest.raises(fwl.FwlError, match="Did you mean 'holm'"):
        outcomes.adjust("holms")
    with pytest.raises(fwl.FwlError, match="at least 99"):
        outcomes.adjust(reps=5)
    with pytest.raises(fwl.FwlError, match="dependence over time"):
        fwl.regress_many("y1 + y2 ~ x", panel(), vcov=fwl.DriscollKraay("t")).adjust()


def test_few_clusters_do_not_pass_for_dependence():
    """Among five clusters twenty independent outcomes seem correlated. Most of the error that this makes is mended."""
    rng = np.random.default_rng(0)
    data = {f"y{j}": rng.normal(size=100) for j in range(20)} | {"x": rng.normal(size=100), "g": np.arange(100) % 5}
    fits = fwl.regress_many(f"{' + '.join(list(data)[:20])} ~ x", data, cluster="g")
    tests = fits.tidy(adjust="rw").dropna()
    correlations = score_correlations([fit._scores(["x"]) for fit in fits.values()], fits._estimator)
    at_face_value = romano_wolf(tests.p_value.to_numpy(), correlations, reps=9999, seed=0).min()
    exact = 1 - (1 - tests.p_value.min()) ** 20
    assert (at_face_value + exact) / 2 < tests.p_adjusted.min() < exact


@pytest.mark.parametrize("seed", range(5))
def test_romano_wolf_rejects_whatever_holm_does_on_very_uneven_clusters(seed):
    frame = panel(seed=seed).assign(c=(20 * np.linspace(0, 1, 360, endpoint=False) ** 3).astype(int))
    fits = fwl.regress_many("y1 + y2 + y3 ~ x + a + b", frame, cluster="c")
    holm, stepped = fits.tidy(adjust="holm").dropna(), fits.adjust(reps=99, seed=seed).tidy().dropna()
    assert stepped.p_adjusted.between(holm.p_value, holm.p_adjusted).all()
