"""`rank`, `normal_scores`, `winsorize` and `scale` in formulas, against columns that numpy transforms beforehand."""

import pickle

import numpy as np
import panels
import pytest
import sources
from checks import assert_close

import fwl

CALLS = {
    "rank({})": ["rank"],
    "normal_scores({})": ["normal_scores"],
    "winsorize({})": ["winsorize"],
    "winsorize({}, 0.1, 0.2)": ["winsorize(0.1, 0.2)"],
    "scale(winsorize({}, (0.1, 0.2)))": ["winsorize(0.1, 0.2)", "scale"],
    "rank(winsorize({}, lower=0.1, upper=0.2))": ["winsorize(0.1, 0.2)", "rank"],
}


def draw(seed, **options):
    return panels.draw(seed, **options).round({"a": 1, "y2": 1})


def beforehand(frame, call, learnt_on, by):
    for transform in CALLS[call]:
        frame = frame.assign(**{x: panels.transformed(frame, x, transform, learnt_on, by) for x in ("a", "y2")})
    return frame


def complete(frame):
    return frame[np.isfinite(frame[["a", "y2", "s1"]]).all(axis=1) & (frame.w > 0)]


@pytest.mark.parametrize("call", CALLS)
def test_both_sides_are_transformed_on_each_periods_complete_rows(call):
    frame, options = draw(0), {"time": "date", "weights": "w"}
    found = fwl.fama_macbeth(f"{call.format('y2')} ~ {call.format('a')} + s1", frame, **options)
    expected = fwl.fama_macbeth("y2 ~ a + s1", beforehand(frame, call, complete(frame), "date"), **options)
    assert_close(found.by_period().to_numpy(), expected.by_period().to_numpy())


@pytest.mark.parametrize("call", CALLS)
def test_regress_learns_on_the_whole_sample_and_predicts_from_it(call):
    frame = draw(1)
    old = frame[frame.date < frame.date.max()]
    fit = pickle.loads(pickle.dumps(fwl.regress(f"y2 ~ {call.format('a')} + s1", old, weights="w")))
    frame.loc[frame.index[frame.date == frame.date.max()][:2], "a"] = [-50, 50]
    ready = beforehand(frame, call, complete(old), None).assign(y2=frame.y2)
    expected = fwl.regress("y2 ~ a + s1", ready.loc[old.index], weights="w")
    assert_close(fit.coef().to_numpy(), expected.coef().to_numpy())
    assert_close(fit.predict(frame), expected.predict(ready))


@pytest.mark.parametrize("call", CALLS)
def test_frequency_weights_are_repeated_rows(call):
    frame, formula = draw(2).assign(n=lambda rows: rows.stock % 4), f"{call.format('y')} ~ {call.format('a')}"
    weighted = fwl.regress(formula, frame, weights="n", weight_kind="frequency")
    repeated = fwl.regress(formula, frame.loc[frame.index.repeat(frame.n)])
    assert_close(weighted.coef(), repeated.coef())
    assert_close(weighted.se(), repeated.se())


@pytest.mark.parametrize(("kind", "order"), [("parquet", "date"), ("polars", "shuffled"), ("dask", "date")])
def test_they_stream_with_dates_that_straddle_partitions(kind, order, tmp_path, monkeypatch):
    frame = draw(3, order=order)
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 100, 1, 0])
    formula = "rank(y2) ~ scale(winsorize(a, 0.1)) + normal_scores(s1)"
    assert_close(*(fwl.fama_macbeth(formula, one, time="date").by_period() for one in (data, frame)))
    if kind != "dask":
        assert_close(fwl.regress(formula, data).coef(), fwl.regress(formula, frame).coef())


def test_one_tail_may_be_named_alone():
    frame = draw(0, holes=False)
    found = fwl.regress("y ~ winsorize(a, upper=0.1)", frame).coef().to_numpy()
    assert_close(found, fwl.regress("y ~ a.clip(upper=a.quantile(0.9))", frame).coef().to_numpy())


@pytest.mark.parametrize("options", ["", "pct=True"])
def test_pandas_ranks_by_group(options):
    frame = draw(0)
    ranked = frame.assign(a=frame.groupby("date").a.rank(pct=bool(options)))
    found = fwl.fama_macbeth(f"y ~ a.rank({options})", frame, time="date").by_period().to_numpy()
    assert_close(found, fwl.fama_macbeth("y ~ a", ranked, time="date").by_period().to_numpy())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("rank(a, pct=True)", "no options"),
        ("rank(a, date)", "first argument"),
        ("rank(x=a)", "column first"),
        ("rank(sector)", "convert string"),
        ("winsorize(a, 1)", "each tail"),
        ("winsorize(a, 0.01, 0.99)", "each tail"),
        ("winsorize(a, cuts=0.01)", "each tail"),
        ("rank(np.log(-b))", "No usable rows"),
    ],
)
def test_wrong_uses_are_refused(term, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.fama_macbeth(f"y ~ {term}", draw(0), time="date")
