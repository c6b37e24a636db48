"""Adjusted p-values against statsmodels."""

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from fwl.inference.multiple_testing import adjusted


@pytest.mark.parametrize("method", ["bh", "by", "holm", "bonferroni"])
def test_adjusted_p_values(method):
    pvalues = np.random.default_rng(0).random(30) ** 4
    expected = multipletests(pvalues, method={"bh": "fdr_bh", "by": "fdr_by"}.get(method, method))[1]
    np.testing.assert_allclose(adjusted(pvalues, method), expected, rtol=1e-12)
