"""The ways in which users write a staggered study, and wrong ones."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from staggered import FORMULA, METHODS, staggered

import fwl
from fwl.errors import FwlError

FRAME = staggered()
COHORTS = "y ~ cohort(first) | unit + time"
MONTHS = pd.Series(pd.date_range("2019-07-31", periods=10, freq="ME"))


def numbers(result):
    return np.concatenate([part.tidy()[["estimate", "std_error"]] for part in (result, result.by_event())])


@cache
def plain_numbers(method):
    return numbers(fwl.did(FORMULA, FRAME, method=method))


def with_times(convert, never=np.nan):
    return FRAME.assign(time=convert(FRAME.time), first=convert(FRAME["first"].replace(np.inf, np.nan)).fillna(never))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ I(time >= first) | unit + time", FRAME.replace(np.inf, 99), {}),
        (
            "y ~ ever:after | unit + time",
            FRAME.assign(ever=FRAME["first"] < 99, after=FRAME.d | (FRAME["first"] > 99)),
            {},
        ),
        (FORMULA, pl.from_pandas(FRAME.assign(d=FRAME.d == 1, unit="u" + FRAME.unit.astype(str))), {}),
        ("y ~ d | a^b + time", FRAME.assign(a=FRAME.unit // 5, b=FRAME.unit % 5), {}),
        (FORMULA, FRAME.set_index(["unit", "time"]), {}),
        ("y ~ 1 + d | C(unit) + C(time)", FRAME, {}),
        ("y ~ d", FRAME, {"unit": "unit", "time": "time"}),
        ("y ~ d | time + unit", FRAME, {"time": "time"}),
        ("y ~ sunab(first, time) | time + unit", FRAME, {}),
        *((COHORTS, FRAME.replace(np.inf, never), {}) for never in (np.inf, np.nan, 0, -1000, 10000)),
        (COHORTS, FRAME.assign(first=FRAME["first"].where(FRAME.d == 1)), {}),
        (COHORTS, FRAME.assign(first=FRAME["first"] - 0.5), {}),
        (COHORTS, with_times(lambda times: times - 1), {}),
        (COHORTS, with_times(lambda times: 1990 + 5 * times, 0), {}),
        (COHORTS, with_times(lambda times: times.map(MONTHS)), {}),
        (COHORTS, with_times(lambda times: times.map(MONTHS.astype(str))), {}),
        (COHORTS, with_times(lambda times: times.map(MONTHS.dt.year * 100 + MONTHS.dt.month)), {"time_step": "month"}),
        (FORMULA, with_times(lambda times: times**2), {"time_step": "observed"}),
        (FORMULA, FRAME.assign(time=pd.Categorical(FRAME.time)), {}),
        (FORMULA, pd.concat([FRAME.assign(s=0), FRAME.assign(s=1, d=1 - FRAME.d)]), {"where": "s == 0"}),
    ],
)
def test_spellings_of_one_study(method, formula, data, options):
    np.testing.assert_allclose(
        numbers(fwl.did(formula, data, method=method, **options)), plain_numbers(method), rtol=1e-8
    )


def test_further_terms_are_controls_and_may_lag():
    expected = fwl.did(FORMULA, FRAME.assign(before=FRAME.groupby("unit").x.shift()), controls=["x", "before"])
    for formula in ("y ~ d + x + lag(x) | unit + time", "y ~ x + cohort(first) + lag(x) | unit + time"):
        np.testing.assert_allclose(numbers(fwl.did(formula, FRAME)), numbers(expected))


def test_uneven_times_need_a_step_only_for_event_time():
    frame = FRAME.query("time != 8")
    result = fwl.did(FORMULA, frame)
    with pytest.raises(FwlError, match=r"unevenly spaced.*time_step"):
        result.by_event()
    rows = fwl.did(FORMULA, frame, time_step=1).by_event(leads=0).table().rows
    assert rows.to_dict() == (frame.time - frame["first"])[frame.d == 1].value_counts().to_dict()


@pytest.mark.parametrize(
    ("formula", "data", "options", "words"),
    [
        ("y ~ d | time + unit", FRAME, {}, r"named like a time.*'\| unit \+ time'"),
        ("y ~ d | b + a", FRAME.assign(a=FRAME.unit, b=FRAME.time), {}, "stays on only along 'b'"),
        ("y ~ d | b + a", FRAME.assign(a=FRAME.unit, b=FRAME.time.map(MONTHS)), {}, "'b' holds dates"),
        ("y ~ d | unit + kind", FRAME, {}, "'kind', must be the time"),
        ("y ~ d | unit", FRAME, {}, "needs the unit and the time"),
        ("y ~ d | unit + region^time", FRAME, {}, "second effect must be the time"),
        ("y ~ d | region + time", FRAME, {}, "both 0 and 1 within one 'region'"),
        ("y ~ first | unit + time", FRAME, {}, r"must be 0 or 1.*is 3 at position 0.*cohort\(first\)"),
        ("y ~ kind | unit + time", FRAME, {}, "not one column of numbers"),
        ("y ~ d*region | unit + time", FRAME, {}, "first term must be the treatment"),
        ("y ~ 1 | unit + time", FRAME, {}, "first term must be the treatment"),
        ("y ~ region | unit + time", FRAME, {}, "both before and after"),
        ("y ~ d + [x ~ w] | unit + time", FRAME, {}, "no instruments"),
        ("y ~ cohort(d) | unit + time", FRAME, {}, "varies within the unit"),
        ("y ~ cohort(region) | unit + time", FRAME, {}, "does not say when"),
        ("y ~ cohort(frist) | unit + time", FRAME, {}, "Did you mean 'first'"),
        ("y ~ sunab(first, time, ref.p=-2) | unit + time", FRAME, {}, "and no option"),
        (COHORTS, with_times(lambda times: times - 1, 0), {}, "0 may mean never treated"),
        (COHORTS, FRAME.assign(time=FRAME.time.map(MONTHS)), {}, "the type of the times"),
        (FORMULA, FRAME.assign(d=0), {}, "no row in use is treated"),
        (FORMULA, FRAME.assign(d=FRAME.time > 4), {}, "nothing to compare with"),
        (FORMULA, FRAME, {"controls": "effect"}, "No untreated outcome is identified"),
        (FORMULA, FRAME, {"cluster": "time"}, "several clusters of 'time'"),
        (FORMULA, FRAME, {"vcov": "iid"}, "did clusters"),
        (FORMULA, FRAME, {"method": "twfe"}, "sun-abraham"),
        (None, FRAME, {}, "must be text"),
    ],
)
def test_refusals(formula, data, options, words):
    with pytest.raises(FwlError, match=words):
        fwl.did(formula, data, **options)


def test_files_work_and_streams_are_refused(tmp_path):
    FRAME.to_csv(tmp_path / "panel.csv", index=False)
    FRAME.to_parquet(tmp_path / "panel.parquet")
    for name in ("panel.csv", "panel.parquet"):
        np.testing.assert_allclose(numbers(fwl.did(COHORTS, tmp_path / name)), numbers(fwl.did(FORMULA, FRAME)))
    with pytest.raises(FwlError, match=r"needs all rows in memory.*stream=False"):
        fwl.did(FORMULA, fwl.File(tmp_path / "panel.parquet", stream=True))


def test_a_lagged_outcome_is_no_control():
    with pytest.raises(fwl.FwlError, match="treatment's own effect"):
        fwl.did("y ~ d + lag(y) | unit + year", gappy_panel())


def gappy_panel():
    """Cohorts of 3 and 7, and the never treated. One unit of each lacks the period of its adoption."""
    unit, year = np.divmod(np.arange(300), 10)
    first = np.array([3, 7, 99])[unit % 3]
    frame = pd.DataFrame({"unit": unit, "year": year, "d": year >= first, "y": np.sin(np.arange(300) ** 2)})
    return frame[(unit > 1) | (year != first)]


def test_units_of_unknown_cohort_make_no_cohort():
    with pytest.warns(fwl.errors.FwlWarning, match="2 of 'unit' adopt during a gap"):
        assert "in 2 cohorts" in fwl.did("y ~ d | unit + year", gappy_panel()).summary()


def test_a_gap_after_the_periods_in_use_drops_no_unit():
    frame, formula = gappy_panel(), "y ~ d | unit + year"
    with pytest.warns(fwl.errors.FwlWarning, match="1 of 'unit' adopt during a gap"):
        chosen = fwl.did(formula, frame, method="sun-abraham", where="year < 6")
        expected = fwl.did(formula, frame[frame.year < 6], method="sun-abraham")
    pd.testing.assert_frame_equal(chosen.tidy(), expected.tidy())
