"""Robust errors in units whose fourth powers lie beyond double precision."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e100, 1e-100])
@pytest.mark.parametrize("options", [{"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": ["g", "h"]}], ids=str)
def test_errors_do_not_depend_on_the_unit(unit, options):
    rng, rows = np.random.default_rng(0), np.arange(400)
    data = pd.DataFrame({"y": rng.normal(size=400), "x": rng.normal(size=400), "g": rows // 20, "h": rows % 20})
    found = fwl.regress("y ~ x", data.assign(y=data.y * unit, x=data.x * unit), **options).se()
    assert_close(found / [unit, 1], fwl.regress("y ~ x", data, **options).se())
