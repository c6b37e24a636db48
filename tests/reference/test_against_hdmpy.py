"""Double selection against values frozen from hdmpy."""

import json

import pytest
from reference.freeze_hdmpy import CASES, FROZEN

import fwl

EXPECTED = json.loads(FROZEN.read_text())


@pytest.mark.parametrize("case", CASES)
def test_the_choice_and_the_estimate_are_those_of_hdmpy(case):
    frame, expected = CASES[case](), EXPECTED[case]
    fit = fwl.double_selection("y ~ d", frame, controls=frame.columns.drop(["y", "d"]), vcov="hc1")
    assert fit.selected_for == expected["selected_for"]
    assert fit.coef().d == pytest.approx(expected["estimate"], rel=1e-9)
    # hdmpy's small-sample factor does not count the term itself.
    assert fit.se().d == pytest.approx(expected["std_error"] * (1 + 1 / fit.df_resid) ** 0.5, rel=1e-9)
