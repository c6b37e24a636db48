"""Code that runs on all groups at once gives what pandas gives on each group alone."""

import numpy as np
import pandas as pd
import pytest

from fwl import FwlError
from fwl.data.table import Table
from fwl.formula.expression import expression
from fwl.formula.variable import column
from fwl.sample.evaluation import Evaluation
from fwl.sample.groups import Groups
from fwl.sample.values import Values

AT_ONCE = [
    "x.clip(x.quantile(0.1), x.quantile(0.9))",
    "x.clip(*x.quantile([0.1, 0.9]))",
    "x.clip(upper=x.quantile(0.9), lower=x.median())",
    "x.clip(None, x.median())",
    "np.clip(x, x.quantile(0.2), x.quantile(0.8))",
    "k.clip(k.quantile(0.25), k.quantile(0.75))",
    "k > k.quantile(0.3)",
    "x.fillna(x.median())",
    "(x - x.min()) / (x.max() - x.min())",
    "(x - x.median()) / (x - x.median()).abs().median()",
]
GROUP_BY_GROUP = [
    "x.clip(x.quantile(0.9), x.quantile(0.1))",
    "x.clip(upper=x.quantile(0.1), lower=x.quantile(0.9))",
    "np.clip(x, 0, x.quantile(0.5))",
    "x - x.quantile(0.5, interpolation='lower')",
    "x - x[k > 1].median()",
    "x - float(x.max())",
    "k.astype(str) == str(k.max())",
    "k.isin([k.max()])",
    "np.minimum(x, wild.quantile(0.99))",
    "x.rank() / x.max()",
]


@pytest.fixture
def data():
    rng, rows = np.random.default_rng(0), 400
    data = pd.DataFrame({"x": rng.normal(size=rows), "k": rng.integers(0, 6, rows), "g": rng.integers(0, 12, rows)})
    data["x"] = data.x.mask((rng.random(rows) < 0.1) | (data.g == 3))
    data["wild"] = data.x.mask(rng.random(rows) < 0.05, np.inf)
    data["g"] = data.g.mask(data.g == 5).mask(data.index == 7, 99)  # rows in no group, and a group of one
    return data


def evaluated(code, data):
    return Values(Table(data), {}, Groups((column("g"),))).number(expression(code)).at(None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("code", AT_ONCE + GROUP_BY_GROUP)
def test_each_group_gets_its_own_statistics(code, data, monkeypatch):
    if code in AT_ONCE:
        monkeypatch.delattr(Evaluation, "_group_by_group")
    each = [eval(code, {"np": np, **dict(rows.items())}).astype(float) for _, rows in data.groupby("g")]
    np.testing.assert_allclose(evaluated(code, data), pd.concat(each).reindex(data.index), rtol=1e-13, atol=1e-15)


def test_a_statistic_alone_is_no_column(data):
    with pytest.raises(FwlError, match="one value per row"):
        evaluated("x.median()", data)
