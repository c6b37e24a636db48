"""`where=`, weights as code and lags in the models that go group by group, against data prepared beforehand."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fwl

CODE = {"where": "cap > 2 & t != 3 & t < 27", "weights": "np.sqrt(cap)"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame([(stock, t) for stock in range(40) for t in range(30)], columns=["stock", "t"])
    frame = frame.assign(**{name: rng.normal(size=len(frame)) for name in ("ret", "x", "z")})
    frame = frame.assign(cap=rng.uniform(1, 9, len(frame)), sector=frame.stock % 3, listed=frame.stock % 4 > 0)
    frame = frame.sample(frac=0.9, random_state=0).assign(w=lambda d: np.sqrt(d.cap))
    frame["rank"] = (frame.groupby("t").x.rank() - 0.5) / frame.groupby("t").x.transform("size")
    by_ids = frame.set_index(["stock", "t"])
    for name, periods in [("x", 1), ("x", 2), ("z", 1), ("w", 1), ("rank", 1), ("ret", -1)]:
        wanted = pd.MultiIndex.from_arrays([frame.stock, frame.t - periods])
        frame[f"{name}{abs(periods)}"] = by_ids[name].reindex(wanted).to_numpy()
    return frame


@pytest.fixture(scope="module")
def kept(data):
    return data.query(CODE["where"])


@pytest.fixture(scope="module")
def streamed(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for part, start in enumerate(range(0, len(data), 300)):
        data[start : start + 300].to_parquet(folder / f"{part}.parquet", index=False)
    return fwl.File(folder, stream=True)


@pytest.mark.parametrize("model", [fwl.fama_macbeth, fwl.factor_model])
def test_regressions_by_period(data, kept, streamed, model):
    expected = model("ret ~ rank(x) | sector", kept, time="t", weights="w", lags=0)
    for source in (data, streamed):
        found = model("ret ~ rank(x) | sector", source, time="t", lags=0, **CODE)
        assert_frame_equal(found.tidy(), expected.tidy())
        assert found.dropped_rows == {"outside where": len(data) - len(kept)}
        assert "Skipped" not in str(found.summary())
    found = model("lead(ret) ~ lag(rank(x)) | sector", data, time="t", unit="stock", weights="np.sqrt(lag(cap))")
    expected = model("ret1 ~ rank1 | sector", data, time="t", weights="w1")
    np.testing.assert_allclose(found.tidy().statistic, expected.tidy().statistic)


def test_a_transform_in_where_goes_by_group(data, streamed):
    expected = fwl.fama_macbeth("ret ~ z", data[data["rank"] > 0.5], time="t").tidy()
    for where, source in [("rank(x) > 0.5", data), ("rank(x) > 0.5", streamed), ("x > x.median()", data)]:
        assert_frame_equal(fwl.fama_macbeth("ret ~ z", source, time="t", where=where).tidy(), expected)


@pytest.mark.filterwarnings("error")
def test_transforms_inside_lags_may_lack_different_periods(data):
    made = data.assign(centred=data.z1 - data.groupby("t").z1.transform("mean"))
    found = fwl.fama_macbeth("ret ~ lag(rank(x)) + lag(center(lag(z)), 0)", data, time="t", unit="stock")
    np.testing.assert_allclose(found.coef(), fwl.fama_macbeth("ret ~ rank1 + centred", made, time="t").coef())


def test_screen(data, kept, streamed):
    options = {"controls": "z", "by": "t", "transform": "rank"}
    for source in (data, streamed):
        expected = fwl.screen(kept, "ret", "x", weights="w", lags=0, **options)
        assert_frame_equal(fwl.screen(source, "ret", "x", lags=0, **options, **CODE), expected)
    periods = fwl.screen_periods(data, "ret", "x", **options, **CODE)
    assert_frame_equal(periods, fwl.screen_periods(kept, "ret", "x", weights="w", **options))


@pytest.mark.filterwarnings("ignore:Left out")
def test_screen_takes_lags_by_its_groups(data):
    options = {"by": "t", "where": "cap > 2"}
    signals = ["lag(x, [0, 1, 2])", "lag(rank(x))"]
    found = fwl.screen(data, "lead(ret)", signals, controls="lag(z)", unit="stock", **options)
    expected = fwl.screen(data, "ret1", ["x", "x1", "x2", "rank1"], controls="z1", **options)
    assert list(found.term) == ["x", "lag(x, 1)", "lag(x, 2)", "lag(rank(x))"]
    assert_frame_equal(found.drop(columns=["term", "outcome"]), expected.drop(columns=["term", "outcome"]))
    literal = fwl.screen(data.assign(**{"lag(x)": data.z}), "ret", ["lag(x)", "z"], by="t", unit="stock")
    assert literal.estimate[0] == pytest.approx(literal.estimate[1])
    with pytest.raises(fwl.FwlError, match="unit="):
        fwl.screen(data, "ret", "lag(x)", by="t")


@pytest.mark.parametrize(
    "options",
    [
        {"by": "t", "controls": "scale(z)", "transform": "rank"},
        {"by": "t", "controls": "z", "fit_on": "listed", "transform": "rank"},
        {"by": "stock", "controls": "z", "window": 8, "time": "t"},
    ],
)
def test_residualize_leaves_the_other_rows_empty(data, kept, streamed, options):
    expected = fwl.residualize(kept, "x", weights="w", **options).reindex(data.index)
    for source in [data, streamed][: 1 if "window" in options else 2]:
        np.testing.assert_allclose(fwl.residualize(source, "x", **options, **CODE), expected, atol=1e-10)


def test_betas(data, kept):
    options = {"by": "stock", "time": "t", "window": 8, "lag": 1}
    expected = fwl.betas("ret ~ x", kept, weights="w", **options).reindex(data.index)
    assert_frame_equal(fwl.betas("ret ~ x", data, **options, **CODE), expected)
    with pytest.raises(fwl.FwlError, match="later ones included"):
        fwl.betas("ret ~ x", data, where="cap > cap.median()", **options)
