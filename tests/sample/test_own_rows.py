"""With `by`, and in `fama_macbeth`, a group's result depends on its own rows alone."""

import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close

import fwl

STREAMING = ["center(a):b", "I(scale(a) ** 2)", "poly(a, 2):b", "bs(a, knots=[0.5]):b", "scale(center(a) * b):a"]
IN_MEMORY = [
    "I(a.rank())",
    "a.clip(a.quantile(0.1), a.quantile(0.9))",
    "gappy.fillna(gappy.mean())",
    "I(a > a.median())",
    "C(np.where(a > a.median(), 'high', 'low'))",
    "b.groupby(sector).transform('mean')",
    "bs(a, df=5)",
    "cr(a, df=3, constraints='center')",
    "poly(a.rank(), 2)",
    "I(np.abs(center(a)).rank())",
]


def draw(seed, dates=5):
    """A ragged panel in no order, whose columns drift from date to date."""
    rng = np.random.default_rng(seed)
    date = rng.permutation(np.repeat(np.arange(dates), rng.integers(25, 40, dates)))
    frame = pd.DataFrame({name: rng.normal(size=len(date)) + date / 3 for name in ("y", "s", "a", "b")})
    frame["gappy"] = frame.b.mask(rng.random(len(date)) < 0.2)
    frame["a"] = frame.a.mask(rng.random(len(date)) < 0.05)
    return frame.assign(date=date, sector=rng.integers(0, 4, len(date)), w=rng.uniform(1, 2, len(date)))


def alone(frame, function, by="date"):
    return [function(rows) for _, rows in frame.groupby(by)]


@pytest.mark.parametrize("controls", STREAMING + IN_MEMORY)
@pytest.mark.parametrize("seed", range(2))
def test_each_group_gets_what_it_would_get_alone(seed, controls):
    frame, options = draw(seed), {"controls": controls, "weights": "w"}
    fits = alone(frame, lambda rows: fwl.regress("y ~ s", rows, **options))
    slopes = np.array([fit.coef()["s"] for fit in fits])
    assert_close(fwl.fama_macbeth("y ~ s", frame, time="date", **options).by_period()["s"], slopes)
    assert_close(fwl.screen(frame, "y", "s", by="date", **options).fm_estimate, [slopes.mean()])
    residuals = pd.concat(alone(frame, lambda rows: fwl.regress("s ~ 1", rows, **options).resid())).sort_index()
    assert_close(fwl.residualize(frame, "s", by="date", **options).s, residuals)


@pytest.mark.parametrize(
    "formula",
    ["y.rank() ~ scale(a)", "scale(y) ~ poly(a, 2)", "y ~ s | I(b > b.median())", "y ~ s | sector[b.rank()]"],
)
def test_outcomes_terms_and_effects_are_within_periods(formula):
    frame = draw(0)
    expected = np.array(alone(frame, lambda rows: fwl.regress(formula, rows).coef()))
    assert_close(fwl.fama_macbeth(formula, frame, time="date").by_period(), expected)


def test_groups_of_two_columns_and_rows_in_no_group():
    frame = draw(0).assign(half=lambda d: np.where(d.sector < 2, "low", "high"))
    frame.loc[:5, "half"] = None
    controls = "I(a.rank()) + center(a):b"
    expected = pd.concat(alone(frame, lambda rows: fwl.residualize(rows, "s", controls=controls), ["date", "half"]))
    assert_close(fwl.residualize(frame, "s", controls=controls, by=["date", "half"]), expected.reindex(frame.index))


@pytest.mark.parametrize(("kind", "order"), [("parquet", "date"), ("parquet", "y"), ("dask", "y")])
def test_learnt_transforms_stream_in_any_partitioning(kind, order, tmp_path, monkeypatch):
    frame = draw(1).sort_values(order, ignore_index=True).astype({"date": str})
    data, options = sources.build(kind, frame, tmp_path, monkeypatch), {"controls": " + ".join(STREAMING), "by": "date"}
    assert_close(sources.to_pandas(fwl.residualize(data, "s", **options)), fwl.residualize(frame, "s", **options), 1e-8)
    formula = "scale(y) ~ poly(a, 2) | sector"
    assert_close(*(fwl.fama_macbeth(formula, one, time="date").by_period() for one in (data, frame)))


@pytest.mark.parametrize("controls", ["scale(a):b", "poly(a, 2)", "cr(a, df=3)"])
def test_a_group_that_cannot_be_learnt_costs_only_itself(controls):
    frame = draw(0)
    expected = fwl.residualize(frame, "s", controls=controls, by="date").s.mask(frame.date == 2)
    frame.loc[frame.date == 2, "a"] = 0.1
    with pytest.warns(fwl.FwlWarning) as notices:
        assert_close(fwl.residualize(frame, "s", controls=controls, by="date").s, expected)
    assert "cannot be learnt in 1 of 5 groups" in str(notices[0].message)


def test_a_group_in_which_code_fails_costs_only_itself():
    frame, controls = draw(0), "gappy.fillna(gappy.mode()[0])"
    expected = fwl.residualize(frame, "s", controls=controls, by="date").s.mask(frame.date == 2)
    frame.loc[frame.date == 2, "gappy"] = np.nan
    with pytest.warns(fwl.FwlWarning, match="not a finite number"):
        assert_close(fwl.residualize(frame, "s", controls=controls, by="date").s, expected)


def test_a_transform_that_no_group_can_learn_is_refused():
    with pytest.raises(fwl.FwlError, match="distinct"):
        fwl.residualize(draw(0), "s", controls="scale(date)", by="date")


def test_knots_outside_a_group_leave_it_a_cubic():
    frame = draw(0).assign(a=lambda d: d.a + 20 * d.date)
    splines = fwl.residualize(frame, "s", controls="bs(a, knots=[10, 30])", by="date")
    assert_close(splines, fwl.residualize(frame, "s", controls="poly(a, 3)", by="date"), 1e-6)
