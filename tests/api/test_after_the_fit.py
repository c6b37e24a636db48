"""Wald tests and predictions against the oracle."""

import designs
import numpy as np
import pytest
from checks import assert_close
from scipy import special

import fwl


@pytest.mark.parametrize(("vcov", "cluster"), [("iid", None), ("hc1", None), ("hc3", None), ("cr1", "cl2")])
@pytest.mark.parametrize("seed", range(5))
def test_wald(seed, vcov, cluster):
    design = designs.draw(seed).but(terms=("x0", "x1", "t"))
    ref = design.reference()
    covariance = ref.covariance(vcov, cluster)
    rows = np.array([[1, 0, 0], [0, 1, -2]])
    gap = rows @ ref.coef[-3:] - [1, 0]
    statistic = gap @ np.linalg.solve(rows @ covariance.matrix[-3:, -3:] @ rows.T, gap) / 2
    test = design.fit(vcov=vcov, cluster=cluster).test("x0 = 1, x1 = 2*t")
    assert (test.df_num, test.df_den) == (2, covariance.df)
    assert_close(test.statistic, statistic)
    assert test.pvalue == pytest.approx(special.fdtrc(2, covariance.df, statistic), rel=1e-6)


@pytest.mark.parametrize("seed", range(15))
def test_predictions_move_with_the_terms(seed):
    design = designs.draw(seed)
    ref = design.reference()
    new = ref.sample.drop(columns=["y", "Intercept"], errors="ignore").assign(x0=ref.sample.x0 + 2)
    assert_close(design.fit().predict(new), ref.y - ref.e + 2 * ref.coef["x0"])


def test_relabelling_one_result_leaves_the_others_alone():
    data = {"x": [1.0, 2.0, 4.0, 3.0], "y": [1.0, 3.0, 2.0, 5.0]}
    labels = fwl.regress("y ~ x", data).coef().index
    labels.name = "mine"
    index = fwl.regress("y ~ x", data).se().index
    assert (index.name, index.tolist()) == ("term", ["Intercept", "x"])
