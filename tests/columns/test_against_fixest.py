"""i() and g[[t]] against values that freeze_fixest.py took from fixest."""

import json
from pathlib import Path

import pytest
from checks import assert_close
from events import event_panel

import fwl

CASES = json.loads(Path(__file__).with_name("fixest.json").read_text())["cases"]


@pytest.mark.parametrize("formula", CASES)
def test_names_coefficients_and_errors(formula):
    fit, case = fwl.regress(formula, event_panel(), weights="w", vcov="cr0", cluster="unit"), CASES[formula]
    assert sorted(fit.coef().index) == sorted(case["terms"])
    assert_close(fit.coef()[case["terms"]], case["coef"])
    assert_close(fit.se()[case["terms"]], case["se"])
