"""Results are labelled as the data is, and their plain data is JSON whatever the labels."""

import json
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fwl

MONTHS = pd.period_range("2019-11", periods=6, freq="M")
TIMES = {
    "timestamps": MONTHS.to_timestamp(),
    "zoned": MONTHS.to_timestamp().tz_localize("Asia/Tokyo"),
    "dates": pd.Index(MONTHS.to_timestamp().date),
    "periods": MONTHS,
    "categories": pd.CategoricalIndex(MONTHS.to_timestamp()),
    "numpy scalars": pd.Index(list(np.arange(6, dtype=np.int16)), object),
    "decimals": pd.Index([Decimal(half) / 2 for half in range(6)]),
}


def panel(times):
    rng, (unit, period) = np.random.default_rng(0), np.divmod(np.arange(120), 6)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "x", "z"])
    return frame.assign(unit=unit, t=times[period], d=1.0 * (period > 1 + unit % 5), kind=unit % 3)


@pytest.mark.parametrize("times", TIMES)
def test_plain_data_is_json(times):
    data, level = panel(TIMES[times]), np.float32(0.75)
    fit = fwl.regress("y ~ x + d | unit + t", data)
    influences = [fit.influence("x", by) for by in ("t", "t + kind")]
    influences.append(fwl.regress("y ~ x", data.set_index(["unit", "t"])).influence("x"))
    gappy = data.assign(x=data.x.where(data.t != TIMES[times][2]))
    did = fwl.did("y ~ d | unit + t", data, time_step="observed")
    counts = fwl.poisson("kind ~ x + C(t)", data)
    by_period = [model("y ~ x", gappy, time="t") for model in (fwl.fama_macbeth, fwl.factor_model)]
    many = fwl.regress_many("y ~ x", data, split="t")
    with_level = [fit, many, did, did.by_cohort(), did.by_event(), counts, counts.marginal_effects(), *by_period]
    others = [
        *influences,
        influences[0].overturn(alpha=np.float32(0.5), most=np.int64(4)),
        did.bacon(),
        fit.implied_weights("d"),
        fit.partial("x"),
        fit.explain("x"),
        fit.binscatter("x", 3, level=level),
        fit.f_test("t", np.float32(0.5)),
        fit.omitted_bias("x"),
        fit.sensitivity("x", "d", np.arange(1, 3), q=np.float32(0.5)),
        fit.variance_components(draws=np.int64(32), seed=np.int64(1)),
    ]
    for plain in [*(result.to_dict(level) for result in with_level), *(result.to_dict() for result in others)]:
        assert json.loads(json.dumps(plain)).keys() == plain.keys()
    named = {case["without"] for case in influences[0].to_dict()["cases"]}
    assert len(named) == 6 and set(map(type, named)) == {int if times == "numpy scalars" else str}


HOLDERS = {
    "column": lambda data: data,
    "index": lambda data: data.set_index(["unit", "t"]),
    "categories": lambda data: data.astype({"t": "category"}),
    "dict": lambda data: dict(data.items()),
    "dask": lambda data: dd.from_pandas(data, npartitions=2),
}


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("holder", HOLDERS)
def test_results_by_period_have_the_periods(holder):
    data = panel(MONTHS)
    data = HOLDERS[holder](data.assign(x=data.x.where(data.t != MONTHS[2])))
    for model in (fwl.fama_macbeth, fwl.factor_model):
        result = model("y ~ x", data, time="t")
        pd.testing.assert_index_equal(result.by_period().index, MONTHS.delete(2).rename("t"))
        assert list(result.skipped) == [MONTHS[2]] and "2019-11 to 2020-04" in str(result)
    pd.testing.assert_index_equal(result.specific_variance("t").index, MONTHS.delete(2).rename("t"))
    pd.testing.assert_index_equal(pd.Index(fwl.screen_periods(data, "y", ["z"], by="t").t), MONTHS.rename("t"))


def test_other_results_have_the_periods():
    quarters = pd.period_range("2019Q3", periods=6, freq="Q-MAR", name="t")
    data = panel(quarters)
    fit, did = fwl.regress("y ~ x + d | unit + t", data), fwl.did("y ~ d | unit + t", data)
    for index in (
        pickle.loads(pickle.dumps(fit)).fixef()["t"].index,
        fit.influence("x", "t").table().index,
        fit.influence("x", "t + kind").table().index.levels[0],
        fit.implied_weights("x").table("t").index,
        fit.partial("x").influential(120, label="t").index.unique().sort_values(),
        fwl.betas("y ~ x", data.set_index("t"), by="t").index,
        pd.Index(fwl.Projection(data, controls="z", by="t").diagnose(["x"]).group, name="t"),
    ):
        pd.testing.assert_index_equal(index, quarters)
    assert list(did.by_cohort().table().index) == sorted(set(did.bacon().table().treated)) == list(quarters[2:])
    (line,) = fwl.fama_macbeth("y ~ x", data, time="t").plot("x").axes[0].lines[1:]
    assert list(line.get_xdata()) == list(quarters.to_timestamp())
