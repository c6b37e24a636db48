"""The wild cluster bootstrap against refitting the dummy regression for every draw."""

from itertools import product

import designs
import numpy as np
import oracle
import pytest

import fwl

WEBB = [sign * root**0.5 for sign in (-1, 1) for root in (0.5, 1, 1.5)]


def brute_force(design, cluster, value, support=(-1, 1)):
    ref = design.reference(needs=[cluster])
    sample = ref.sample
    dummies = oracle.dummies(sample, design.absorb) if design.absorb else np.ones((len(sample), int(design.intercept)))
    root = np.sqrt(sample.w.to_numpy()) if design.weighting == "analytic" else np.ones(len(sample))
    x = np.column_stack([sample[[*design.terms, *design.controls]], dummies]) * root[:, None]
    y = (sample.y - value * sample.x0).to_numpy() * root
    groups = np.unique(sample[cluster], return_inverse=True)[1]
    members, inverse = np.eye(groups.max() + 1)[groups], np.linalg.pinv(x, rcond=1e-10)

    def t(outcomes):
        scores = members.T @ (inverse[0][:, None] * (outcomes - x @ (inverse @ outcomes)))
        return inverse[0] @ outcomes / np.linalg.norm(scores, axis=0)

    restricted = y - x[:, 1:] @ np.linalg.lstsq(x[:, 1:], y, rcond=1e-10)[0]
    draws = np.array(list(product(support, repeat=groups.max() + 1))).T
    return np.mean(np.abs(t(restricted[:, None] * draws[groups])) >= np.abs(t(y[:, None])) * (1 - 1e-8))


def with_clusters(seed, count, **options):
    design = designs.draw(seed, **options)
    return design.but(frame=design.frame.assign(cl=design.frame.cl % count, cl2=design.frame.cl2 % count))


@pytest.mark.parametrize("cluster", ["cl", "cl2"])
@pytest.mark.parametrize("seed", range(15))
def test_full_enumeration(seed, cluster):
    design = with_clusters(seed, 9)
    fit = design.fit(cluster=cluster)
    result = fit.wild_bootstrap("x0", value=0.9)
    assert result.enumerated and result.reps == 2**result.clusters
    assert result.pvalue == brute_force(design, cluster, 0.9)
    assert result.statistic == pytest.approx((fit.coef()["x0"] - 0.9) / fit.se()["x0"], rel=1e-9)


@pytest.mark.parametrize("cluster", ["cl", "cl2"])
@pytest.mark.parametrize("shape", ["mixed", "chain"])
def test_effects_that_are_solved_iteratively(shape, cluster):
    design = with_clusters(3, 8, shape=shape, rows=1200, effects=3)
    assert design.fit(cluster=cluster).wild_bootstrap("x0", value=1).pvalue == brute_force(design, cluster, 1)


def test_slopes():
    design = with_clusters(1, 8, shape="crossed", missing=False).but(absorb=("a", "c[t]"))
    assert design.fit(cluster="cl").wild_bootstrap("x0", value=1).pvalue == brute_force(design, "cl", 1)


def test_webb_weights():
    design = with_clusters(2, 4)
    result = design.fit(cluster="cl2").wild_bootstrap("x0", weights="Webb", value=1.1)
    assert result.reps == 6**4
    assert result.pvalue == brute_force(design, "cl2", 1.1, WEBB)


def test_the_interval_is_what_the_test_does_not_reject():
    design = with_clusters(7, 9)
    low, high = design.fit(cluster="cl2").wild_bootstrap("x0", level=0.9).conf_int
    step = 1e-5 * (high - low)
    assert min(brute_force(design, "cl2", low + step), brute_force(design, "cl2", high - step)) > 0.1
    assert max(brute_force(design, "cl2", low - step), brute_force(design, "cl2", high + step)) <= 0.1


def test_random_draws_repeat_and_approach_the_enumeration():
    design = designs.draw(2)
    fit = design.fit(cluster="cl2")
    drawn, whole = (fit.wild_bootstrap("x0", reps, 5, value=1) for reps in (9999, 2**15))
    assert whole.enumerated and not drawn.enumerated
    assert abs(drawn.pvalue - whole.pvalue) < 0.02
    reversed_rows = design.fit(design.frame[::-1]).wild_bootstrap("x0", seed=5, value=1, cluster="cl2")
    assert reversed_rows.pvalue == drawn.pvalue != fit.wild_bootstrap("x0", seed=6, value=1).pvalue
    assert "9,999 random draws of Rademacher" in repr(drawn)


def test_too_few_draws_to_reject_anything():
    with pytest.warns(fwl.FwlWarning, match="webb"):
        assert with_clusters(2, 4).fit(cluster="cl2").wild_bootstrap("x0").conf_int == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"reps": 0}, "reps"), ({"weights": "web"}, "webb"), ({"level": 95}, "level"), ({"seed": "a"}, "seed")],
)
def test_bad_options(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        designs.draw(0).fit(cluster="cl").wild_bootstrap("x0", **options)


def test_refusals():
    design = designs.draw(1)
    with pytest.raises(fwl.FwlError, match="cluster="):
        design.fit().wild_bootstrap("x0")
    with pytest.raises(fwl.FwlError, match="instrumental"):
        design.but(endogenous=("d0",), instruments=("z0",)).fit(cluster="cl").wild_bootstrap("x0")


def test_the_sample_counts_as_one_more_draw():
    x = np.random.default_rng(0).normal(size=400)
    fit = fwl.regress("y ~ x", {"x": x, "y": x + np.sin(np.arange(400)) / 10, "g": np.arange(400) % 40}, cluster="g")
    assert fit.wild_bootstrap("x", reps=99).pvalue == 1 / 100
