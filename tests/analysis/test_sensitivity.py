"""Sensitivity to an unobserved confounder."""

from importlib.util import find_spec
from pathlib import Path

import designs
import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl


@pytest.mark.skipif(find_spec("sensemakr") is None, reason="the Darfur data come with PySensemakr")
def test_darfur():
    """The figures that Cinelli and Hazlett (2020) print."""
    data = pd.read_csv(Path(find_spec("sensemakr").origin).parent / "data" / "darfur.csv")
    controls = "age + farmer_dar + herder_dar + pastvoted + hhsize_darfur + female"
    fit = fwl.regress("peacefactor ~ directlyharmed | village", data, controls=controls)
    found = fit.sensitivity("directlyharmed", benchmark="female")
    assert (round(found.estimate, 4), round(found.std_error, 4), found.df) == (0.0973, 0.0233, 783)
    shares = [found.robustness_value, found.partial_r2, found.robustness_value_alpha]
    assert [round(100 * share, 1) for share in shares] == [13.9, 2.2, 7.6]
    assert list(found.table().loc["1x female"].round(2))[:2] == [0.01, 0.12]


@pytest.mark.parametrize("seed", range(8))
def test_a_confounder_that_is_observed_after_all(seed):
    design = designs.draw(seed, missing=False)
    short, long = design.but(terms=("x0",)).fit(), design.fit()
    with_term = fwl.regress(
        design.but(terms=("x1",)).formula.replace("y ~", "x0 ~"),
        design.frame,
        controls=list(design.controls),
        **design.weight_options,
    )
    found = short.sensitivity("x0")
    estimate, error = found.adjusted(with_term.partial("x1").partial_r2, long.partial("x1").partial_r2)
    assert_close(abs(estimate - found.estimate), abs(long.coef()["x0"] - found.estimate))
    assert_close(error, long.se()["x0"])
    assert_close(found.partial_r2, short.partial("x0").partial_r2)


@pytest.mark.parametrize("q", [1, 0.5])
def test_robustness_values_do_what_they_say(q):
    from scipy import stats

    found = designs.draw(0).fit().sensitivity("x0", q=q)
    assert found.adjusted(*[found.robustness_value] * 2)[0] == pytest.approx((1 - q) * found.estimate, abs=1e-12)
    estimate, error = found.adjusted(*[found.robustness_value_alpha] * 2)
    assert_close((estimate - (1 - q) * found.estimate) / error, stats.t.ppf(0.975, found.df - 1))


def test_the_bound_is_reached_by_a_confounder_built_to_match():
    """With orthonormal ingredients, z is exactly as strong as the benchmark c on both sides."""
    noise = np.random.default_rng(0).normal(size=(60, 4))
    c, z, u, e = np.linalg.qr(noise - noise.mean(axis=0))[0].T
    x = 0.3 * (c + z) + u
    data = {"c": c, "z": z, "x": x, "y": x + 0.4 * (c + z) + e}
    bound = fwl.regress("y ~ x + c", data).sensitivity("x", "c", 1).table().loc["1x c"]
    assert_close(bound.r2_term, fwl.regress("x ~ c + z", data).partial("z").partial_r2)
    assert bound.r2_outcome >= fwl.regress("y ~ x + c + z", data).partial("z").partial_r2
    assert bound.estimate <= 1


def test_an_absorbed_benchmark_equals_its_dummies():
    frame = designs.draw(0, missing=False).frame
    absorbed = fwl.regress("y ~ x0 + x1 | d", frame).sensitivity("x0", "d", [0.5, 1]).table()
    assert_close(absorbed, fwl.regress("y ~ x0 + x1 + C(d)", frame).sensitivity("x0", "C(d)", [0.5, 1]).table())


def test_an_impossible_multiple_is_said_to_be_so():
    found = designs.draw(0).but(controls=("c0",)).fit(vcov="hc1").sensitivity("x0", "c0", 1000)
    assert found.table().isna().all(axis=None)
    assert "No confounder can be 1000x" in str(found) and "the fit's, HC1" in " ".join(found.notes)


@pytest.mark.parametrize("noise", [0.05, 0.3, 1.5])
def test_the_robustness_value_is_the_least_strength_that_ends_significance(noise):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=30)})
    found = fwl.regress("y ~ x", data.assign(y=data.x + noise * rng.normal(size=30))).sensitivity("x")

    def least_t(strength):
        """Over confounders that explain that share of the regressor, and at most that share of the outcome."""
        of_outcome = np.linspace(0, strength, 20_001)
        bias = found.std_error * np.sqrt(found.df * of_outcome * strength / (1 - strength))
        error = found.std_error * np.sqrt((1 - of_outcome) / (1 - strength) * found.df / (found.df - 1))
        return ((found.estimate - bias) / error).min()

    assert least_t(found.robustness_value_alpha) == pytest.approx(found.critical_value, rel=1e-5)
