"""`did` against didimputation, fixest's sunab and bacondecomp, on the castle data. freeze_did.R writes the values."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fwl

HERE = Path(__file__).parent
FROZEN = json.loads((HERE / "frozen_did.json").read_text())
CASTLE = pd.read_csv(HERE.parents[1] / "examples" / "castle.csv")
FORMULA = "l_homicide ~ cohort(effyear) | state + year"
CASES = {
    "plain": {},
    "controls": {"controls": "unemployrt"},
    "unbalanced": {"data": CASTLE[(CASTLE.index + 1) % 7 != 3]},
    "regions": {"cluster": "region"},
    "weights": {"weights": "popwt"},
    "effects": {"formula": FORMULA + " + region^year"},
}

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")


def fit(case, **options):
    return fwl.did(**{"formula": FORMULA, "data": CASTLE} | CASES[case], **options)


def frozen(columns):
    """R's table, indexed by the number at the end of each term."""
    table = pd.DataFrame({name: np.atleast_1d(values) for name, values in columns.items()})
    table.index = [int(found[0]) if (found := re.search(r"-?\d+$", term)) else 0 for term in table.term]
    return table.rename(columns={"std.error": "std_error"})[["estimate", "std_error"]].sort_index()


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours[["estimate", "std_error"]], theirs, rtol=1e-7)


@pytest.mark.parametrize("case", FROZEN["imputation"])
def test_imputation(case):
    expected, result = FROZEN["imputation"][case], fit(case, vcov="cr0")
    assert_same(result.tidy(), frozen(expected["overall"]))
    events = frozen(expected["event"])
    assert_same(result.by_event().table().loc[0:], events.loc[0:])
    # didimputation takes its leads from fixest, whose errors are CR1.
    assert_same(fit(case, vcov="cr1").by_event().table().loc[:-1], events.loc[:-1])


@pytest.mark.parametrize("case", FROZEN["sun_abraham"])
def test_sun_abraham(case):
    # fixest counts three parameters too many for state + region^year, so that case is frozen without CR1's factor.
    vcov = "cr0" if case == "effects" else "cr1"
    expected, result = FROZEN["sun_abraham"][case], fit(case, method="sun-abraham", vcov=vcov)
    assert_same(result.tidy(), frozen(expected["overall"]))
    assert_same(result.by_event().table(), frozen(expected["event"]))
    assert_same(result.by_cohort().table(), frozen(expected["cohort"]))


def test_bacon():
    bacon = fwl.did("l_homicide ~ post | state + year", CASTLE).bacon()
    assert round(bacon.estimate, 5) == 0.08181
    assert bacon.by_kind().weight.round(5).tolist() == [0.90834, 0.05976, 0.03190]
    theirs = pd.DataFrame(FROZEN["bacon"]).sort_values(["treated", "untreated"])
    ours = bacon.table().fillna(99999)
    np.testing.assert_array_equal(ours[["treated", "control"]], theirs[["treated", "untreated"]])
    np.testing.assert_allclose(ours[["weight", "estimate"]], theirs[["weight", "estimate"]], rtol=1e-8)
