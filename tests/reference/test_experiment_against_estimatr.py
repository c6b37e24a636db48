"""`experiment` against estimatr's lm_lin and difference_in_means. freeze_experiment.R writes the data and values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fwl
from fwl.models.randomised import regressions

FROZEN = json.loads((Path(__file__).parent / "frozen_experiment.json").read_text())
DATA = pd.DataFrame(FROZEN["data"])
BY_SCHOOL = {"cluster": "school"}
CASES = {
    "plain": ("treated + x", {}),
    "categorical": ("treated + x + g", {}),
    "weighted": ("treated + x + g", {"weights": "w"}),
    "hc0": ("treated + x", {"vcov": "hc0"}),
    "hc1": ("treated + x", {"vcov": "hc1"}),
    "hc3": ("treated + x | district", {"vcov": "hc3"}),
    "arms": ("arm + x + g", {}),
    "strata": ("treated + x | district", {}),
    "strata_weighted_arms": ("arm + x | district", {"weights": "w"}),
    "clustered": ("by_school + x + g", BY_SCHOOL),
    "clustered_weighted": ("by_school + x + g", BY_SCHOOL | {"weights": "w"}),
    "clustered_arms": ("arm_by_school + x", BY_SCHOOL),
    "clustered_strata": ("by_school + x | district", BY_SCHOOL),
    "clustered_strata_weighted": ("by_school + x | district", BY_SCHOOL | {"weights": "w"}),
    "within_clusters": ("treated + x", BY_SCHOOL),
    "cr0": ("by_school + x | district", BY_SCHOOL | {"vcov": "cr0"}),
    "cr1": ("by_school + x | district", BY_SCHOOL | {"vcov": "cr1"}),
    "unadjusted": ("treated", {}),
    "blocks": ("treated | district", {}),
    "pairs": ("in_pair | pair", {}),
}


@pytest.mark.filterwarnings("ignore:'treated' varies within")
@pytest.mark.parametrize("split_from", [0, np.inf], ids=["arm by arm", "arms together"])
@pytest.mark.parametrize("case", FROZEN["cases"])
def test_estimates_errors_and_degrees_of_freedom(case, split_from, monkeypatch):
    monkeypatch.setattr(regressions, "_WORTH_SPLITTING", split_from)
    right, options = CASES[case]
    result, expected = fwl.experiment(f"y ~ {right}", DATA, **options), FROZEN["cases"][case]
    np.testing.assert_allclose(result.coef(), expected["estimate"], rtol=1e-9)
    np.testing.assert_allclose(result.se(), expected["std_error"], rtol=1e-9)
    np.testing.assert_allclose(result.df(), expected["df"], rtol=1e-9)
