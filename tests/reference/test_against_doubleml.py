"""`double_ml` against the values that freeze_double_ml.py took from DoubleML."""

import json
from pathlib import Path

import pytest
from checks import assert_close
from reference.freeze_double_ml import CASES, CONTROLS, confounded

import fwl

FROZEN = json.loads(Path(__file__).with_name("double_ml.json").read_text())["cases"]


@pytest.mark.parametrize("name", CASES)
def test_the_same_folds_and_learners_give_the_same_estimate_and_error(name):
    learners, folds, cluster = CASES[name]
    y, d, *z = learners
    formula = f"{y} ~ [{d} ~ {z[0]}]" if z else f"{y} ~ {d}"
    errors = {"cluster": cluster, "vcov": "cr0"} if cluster else {}
    fit = fwl.double_ml(formula, confounded(), controls=CONTROLS, learner=learners, folds=folds, **errors)
    assert_close(fit.coef()[d], FROZEN[name]["coef"])
    assert_close(fit.se()[d], FROZEN[name]["se"])
