"""CR2 with analytic weights, where the clusters are the levels of an absorbed effect."""

import numpy as np
import oracle
import pandas as pd
import pytest
from checks import assert_covariance

import fwl


@pytest.mark.parametrize("spread", [0.0, 0.2, 1.5])
@pytest.mark.parametrize("absorb", [["g"], ["g", "h"], ["g[t]", "h"]])
@pytest.mark.parametrize(("clusters", "rows"), [(40, 300), (5, 700)])
def test_matches_the_oracle(clusters, rows, absorb, spread):
    rng = np.random.default_rng(clusters)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["y", "a", "b", "t"])
    frame = frame.assign(g=rng.integers(0, clusters, rows), h=rng.integers(0, 4, rows))
    frame["w"] = (1 + frame.g % 3) * rng.lognormal(sigma=spread, size=rows)
    expected = oracle.fit(frame, "y", ["a", "b"], absorb=absorb, weights="w")
    fit = fwl.regress(f"y ~ a + b | {' + '.join(absorb)}", frame, weights="w", vcov="cr2", cluster="g")
    assert_covariance(fit, expected.cr2("g"))
    assert fit.test("a, b").df_den == pytest.approx(expected.hotelling_df("g", [0, 1]) - 1, rel=1e-8)
