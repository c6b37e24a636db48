"""An analysis that reads further columns, or fits again, stays on the rows of its fit."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl

pytestmark = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
SMALL, BIG = "y ~ x | worker + firm + year", "y ~ x + z + C(year) | worker + firm"


@pytest.fixture
def data():
    """Two labour markets, a firm of one row, and a column with gaps."""
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(600), 5)
    firm = rng.integers(0, 12, 600) + 20 * (worker >= 100)
    firm[7] = 99
    frame = pd.DataFrame(rng.normal(size=(600, 4)), columns=["y", "x", "z", "gappy"])
    return frame.assign(worker=worker, year=year, firm=firm, gappy=frame.gappy.where(rng.random(600) > 0.1))


def check(small, big, by_name):
    """The test equals that of a smaller model whose terms the bigger has by name."""
    assert_close(fwl.compare(small, big).pvalue, fwl.compare(by_name, big).pvalue)


@pytest.mark.parametrize("connected", ["largest", "leave-out"])
@pytest.mark.parametrize("streamed", [False, True])
def test_compare_in_a_connected_set(data, connected, streamed, tmp_path):
    data.to_parquet(tmp_path / "pay.parquet", row_group_size=200)
    source = fwl.File(tmp_path / "pay.parquet", stream=streamed)
    formulas = SMALL, BIG, BIG.replace("+ z ", "")
    check(*(fwl.regress(formula, source, connected=connected, where="x < 2") for formula in formulas))
    with pytest.raises(fwl.FwlError, match="connected= keeps other rows"):
        fwl.compare(fwl.regress(SMALL, data), fwl.regress(BIG, data, connected=connected))


def test_compare_in_a_common_sample(data):
    small, big = "y ~ bs(x, df=5) | year", "y ~ bs(x, df=5) + z + C(year)"
    fits = fwl.regress_many([small, big, big.replace("+ z ", ""), "y ~ gappy"], data, common_sample=True)
    check(fits[0], fits[1], fits[2])


def test_compare_where_only_the_smaller_fit_knows_the_lags(data):
    data["before"] = data.groupby("worker").x.shift()
    small = fwl.regress("y ~ lag(x)", data, unit="worker", time="year")
    check(small, fwl.regress("y ~ before + z", data), fwl.regress("y ~ before", data))


def test_compare_where_only_the_smaller_fit_has_the_columns(data):
    late = data.year > 1
    small = fwl.regress("y ~ twice", data.assign(twice=2 * data.x), where=late)
    check(small, fwl.regress("y ~ x + z", data[late]), fwl.regress("y ~ x", data[late]))


def test_variance_components_in_a_common_sample(data):
    member = fwl.regress_many([SMALL, SMALL.replace("x", "gappy")], data, common_sample=True)[0]
    alone = fwl.regress(SMALL, data.dropna(), connected="leave-out")
    assert_close(member.variance_components().table(), alone.variance_components().table())
