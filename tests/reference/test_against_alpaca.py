"""Corrected coefficients and average marginal effects against values frozen from R's alpaca 0.3.5."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference.freeze_alpaca import CASES, FROZEN, dynamic_panel

import fwl

EXPECTED = json.loads(FROZEN.read_text())
PANEL = dynamic_panel()
pytestmark = [pytest.mark.parametrize("case", CASES), pytest.mark.parametrize("family", EXPECTED)]


@cache
def fitted(family, case, correction="analytic"):
    formula, lags = CASES[case]
    lags = lags if lags > 1 else None  # one lag is found without being asked for
    order = {"unit": "unit", "time": "period"} if lags else {}
    return getattr(fwl, family)(formula, PANEL, correction=correction, correction_lags=lags, **order)


def assert_same_errors(ours, theirs, case):
    """A lagged outcome leaves a bias that our errors allow for."""
    if CASES[case][1]:
        assert (ours > np.array(theirs) * (1 - 1e-6)).all() and ours.iloc[0] > 1.2 * theirs[0]
    else:
        assert_allclose(ours, theirs, rtol=1e-6)


def test_coefficients(family, case):
    fit, expected = fitted(family, case), EXPECTED[family][case]
    assert [fit.nobs] == expected["nobs"] and fit.nobs < len(PANEL)
    assert_allclose(list(fit.to_dict()["uncorrected"].values()), expected["plain"], rtol=1e-6)
    assert_allclose(fit.coef(), expected["coef"], rtol=1e-6)
    if family == "logit":  # alpaca's probit has the expected information
        assert_same_errors(fit.se(), expected["se"], case)


def test_marginal_effects(family, case):
    fit, expected = fitted(family, case), EXPECTED[family][case]
    assert_allclose(fitted(family, case, "none").marginal_effects().coef(), expected["plain_effects"], rtol=1e-6)
    # alpaca averages the effects over all rows, but their bias over only those that are not separated.
    bias = np.array(expected["effects_bias"])
    effects = fit.with_vcov("hc0").marginal_effects()
    assert_allclose(effects.coef(), expected["effects"] + bias * (1 - fit.nobs / len(PANEL)), rtol=1e-6)
    if family == "logit":
        assert_same_errors(effects.se(), expected["effects_se"], case)
