"""Default tests hold their size. `benchmarks/size.py` simulates many more; these guard each correction."""

import numpy as np
import pytest

import fwl

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
UNEQUAL = np.geomspace(10, 200, 10).round().astype(int)


def rejected(pvalue, draws=300):
    """The share of seeded draws in which a 5% test rejects. It may be an array of several tests."""
    return np.mean([np.less(pvalue(np.random.default_rng(seed)), 0.05) for seed in range(draws)], axis=0)


def clustered(rng, sizes, treated):
    g = np.repeat(np.arange(len(sizes)), sizes)
    y = 0.5 * rng.normal(size=len(sizes))[g] + rng.normal(size=len(g))
    return {"g": g, "y": y, "x": 1.0 * (rng.permutation(len(sizes))[g] < treated), "z": rng.normal(size=len(g))}


@pytest.mark.parametrize(("sizes", "treated"), [(UNEQUAL, 5), ([10] * 50, 2), ([10] * 50, 4)])
def test_few_or_unequal_clusters(sizes, treated):
    def pvalues(rng):
        fit = fwl.regress("y ~ x + z", clustered(rng, sizes, treated), cluster="g")
        return [fit.pvalue().x, fit.test("x, z").pvalue, fit.with_vcov("cr1", "g").pvalue().x]

    default, joint, textbook = rejected(pvalues)
    assert max(default, joint) <= 0.1 < textbook


@pytest.mark.parametrize("vcov", [None, "cr2"])
def test_many_restrictions_on_few_clusters(vcov):
    def pvalue(rng):
        data = {name: rng.normal(size=200) for name in "yabcd"} | {"g": np.arange(200) // 20}
        return fwl.regress("y ~ a + b + c + d", data, vcov=vcov, cluster="g").test("a, b, c, d").pvalue

    assert 0.01 < rejected(pvalue, 200) <= 0.08


@pytest.mark.parametrize("model", ["[x ~ a + b + c] | f", "C(f) + [x ~ a + b + c]"])
def test_overidentification_with_two_rows_a_level(model):
    def pvalues(rng):
        data = {name: rng.normal(size=120) for name in "yabc"} | {"f": np.arange(120) // 2}
        fit = fwl.regress(f"y ~ {model}", data | {"x": data["a"] + data["b"] + data["c"] + data["y"] / 2})
        return [fit.overid().pvalue, fit.with_vcov("hc1").overid().pvalue]

    assert (rejected(pvalues, 200) <= 0.09).all()


def test_dropping_a_term_that_varies_by_cluster():
    def pvalues(rng):
        data = clustered(rng, [20] * 50, 25)
        fits = [fwl.regress(formula, data, cluster="g") for formula in ("y ~ z", "y ~ z + x")]
        test = fits[1].f_test("x")
        return [test.pvalue, fwl.compare(*fits).pvalue, test.classical.pvalue]

    own, compared, classical = rejected(pvalues, 150)
    assert own == compared <= 0.1 < classical


@pytest.mark.parametrize(("model", "omit"), [("x | g", "g"), ("x + C(g)", "C(g)")])
def test_the_share_of_an_effect_with_few_levels(model, omit):
    def pvalue(rng):
        g = np.arange(400) // 16
        data = {"g": g, "x": rng.normal(size=25)[g] + 0.5 * rng.normal(size=400)}
        fit = fwl.regress(f"y ~ {model}", data | {"y": 2 * rng.normal(size=25)[g] + rng.normal(size=400)})
        row = fit.omitted_bias("x", omit).table().iloc[0]
        return fwl.Test((row.share / row.std_error) ** 2, 1, row.df, "", "").pvalue

    assert rejected(pvalue, 150) <= 0.1


def test_a_short_series_of_periods():
    def pvalue(rng):
        data = {"y": rng.normal(size=40), "t": np.arange(40) // 5}
        return fwl.fama_macbeth("y ~ 1", data, time="t").pvalue().iloc[0]

    assert rejected(pvalue, 400) <= 0.08


def test_little_power_is_lost_where_nothing_overlaps():
    rng = np.random.default_rng(0)
    signals = {f"s{j}": rng.normal(size=5000) for j in range(200)}
    data = signals | {"t": np.arange(5000) // 20, "y": rng.normal(size=5000) + 0.04 * sum(signals.values())}
    default, classical = (fwl.screen(data, "y", list(signals), by="t", lags=lags) for lags in (None, 0))
    assert (default.overlap > 1).mean() <= 0.03
    assert (default.p_value < 0.05).mean() >= (classical.p_value < 0.05).mean() - 0.01 > 0.5
