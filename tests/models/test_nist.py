"""NIST's Statistical Reference Datasets for linear least squares, read from the folder named by FWL_NIST_DIR."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fwl

FOLDER = os.environ.get("FWL_NIST_DIR")
DIGITS = dict.fromkeys(["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Wampler1", "Wampler2", "Wampler3"], 9)
DIGITS |= {"Filip": 7, "Wampler4": 7, "Wampler5": 5.5}


def correct_digits(actual, certified):
    """NIST's log relative error, which is the log absolute error where the certified value is zero."""
    certified = np.array(certified, float)
    error = np.abs(np.asarray(actual) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(np.maximum(error, 1e-15).max())


@pytest.mark.skipif(not FOLDER, reason="FWL_NIST_DIR is not set")
@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")  # Wampler1 and Wampler2 fit exactly
@pytest.mark.parametrize("name", DIGITS)
def test_certified_values(name):
    certified = json.loads(Path(FOLDER, "certified.json").read_text())[name]
    terms = [f"I({term.replace('^', '**')})" if "^" in term else term for term in certified["terms"]]
    formula = " + ".join(["y ~ 1", *terms[1:]] if certified["intercept"] else ["y ~ 0", *terms])
    fit = fwl.regress(formula, pd.read_csv(Path(FOLDER, f"{name}.csv"), float_precision="round_trip"))
    assert not fit.dropped_terms
    assert correct_digits(fit.coef(), certified["coef"]) >= DIGITS[name]
    assert correct_digits(fit.se(), certified["se"]) >= DIGITS[name]
    assert correct_digits(fit.r2, certified["r2"]) >= DIGITS[name]
