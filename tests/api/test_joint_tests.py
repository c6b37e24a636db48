"""`test` and `vcov` on the results of `fama_macbeth`, `factor_model` and `did`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import stats

import fwl

CASTLE = pd.read_csv(Path(__file__).parents[2] / "examples" / "castle.csv")
pytestmark = pytest.mark.filterwarnings("ignore:No standard error")


@pytest.fixture(scope="module")
def panel():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1800, 3)), columns=["ret", "a", "b"])
    return frame.assign(date=frame.index // 30, sector=np.array(list("pqr"))[frame.index % 3])


def test_without_lags_it_is_hotellings(panel):
    result = fwl.fama_macbeth("ret ~ a + b", panel, time="date", lags=0)
    assert_close(result.vcov(), result.by_period().cov() / 60)
    slopes = result.by_period()[["a", "b"]] - [0, 0.1]
    squared = 60 * slopes.mean() @ np.linalg.solve(slopes.cov(), slopes.mean())
    assert_close(result.test("a, b = 0.1").pvalue, stats.f.sf(squared * 58 / (2 * 59), 2, 58))


@pytest.mark.parametrize("options", [{}, {"lags": 3}, {"horizon": 4}], ids=str)
def test_means_agree_with_their_table(panel, options):
    result = fwl.fama_macbeth("ret ~ a + b + C(sector)", panel, time="date", **options)
    assert_close(np.diag(result.vcov()), result.se() ** 2)
    assert_close(result.test("a").pvalue, result.pvalue()["a"])
    assert_close(result.test("a = b").pvalue, result.combine("a - b").p_value[0])
    assert_close(result.test("a = b, a + b = 0, a").statistic, result.test("a, b").statistic)
    slopes, matrix = result.coef()[3:], result.vcov().iloc[3:, 3:]
    test = result.test("C(sector)")
    assert_close(test.statistic, slopes @ np.linalg.solve(matrix, slopes) / 2 * test.df_den / (test.df_den + 1))


def test_levels_that_sum_to_zero_are_one_restriction_fewer(panel):
    model = fwl.factor_model("ret ~ a | sector", panel, time="date")
    whole, two = model.test("sector"), model.test("sector::q, sector::r")
    assert whole.df_num == 2
    assert_close(whole.pvalue, two.pvalue)
    total = "sector::p + sector::q + sector::r"
    assert model.combine(total).std_error[0] == 0
    with pytest.raises(fwl.FwlError, match="does not vary"):
        model.test(total)


def test_overlap_that_shows_only_in_a_sum_is_found():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["ret", "a", "b"]).assign(date=np.arange(6000) // 20)
    premium = np.convolve(rng.normal(size=309), np.ones(10), "valid")[frame.date]
    frame = frame.assign(ret=frame.ret + premium * frame.a, b=frame.a + frame.b / 500)
    result = fwl.fama_macbeth("ret ~ a + b", frame, time="date")
    assert (result.df()[["a", "b"]] == 299).all() and "cosine" in result.test("a, b").method


def test_a_level_that_enters_late_is_not_taken_for_overlap():
    frame = pd.DataFrame({"ret": np.random.default_rng(2).normal(size=7200)})
    frame = frame.assign(date=frame.index // 24, sector=frame.index % 4).query("date >= 150 or sector < 3")
    assert "Newey-West" in fwl.factor_model("ret ~ 1 | sector", frame, time="date").test("sector").method


@pytest.mark.parametrize("periods", [2, 3, 5])
def test_a_lack_of_periods_drops_no_restriction(panel, periods):
    result = fwl.fama_macbeth("ret ~ a + b + C(sector)", panel[panel.date < periods], time="date")
    with pytest.raises(fwl.FwlError, match="too few for 5 restrictions"):
        result.test("Intercept, a, b, C(sector)")


def test_means_refuse_what_they_cannot_test(panel):
    with pytest.raises(fwl.FwlError, match="too few for 3 restrictions"):
        fwl.fama_macbeth("ret ~ a + b", panel, time="date", horizon=15).test("Intercept, a, b")
    single = fwl.factor_model("ret ~ a | sector", panel[:30], time="date")
    assert single.vcov().isna().all(axis=None)
    with pytest.raises(fwl.FwlError, match="no standard error for 'a'"):
        single.test("a")
    with pytest.raises(fwl.FwlError, match="'c'"):
        fwl.fama_macbeth("ret ~ a + b", panel, time="date").test("a, c")


@pytest.mark.parametrize("method", ["imputation", "sun-abraham"])
def test_did_under_the_textbook_formula(method):
    result = fwl.did("l_homicide ~ post | state + year", CASTLE, method=method, vcov="cr1")
    assert_close(result.test("post").pvalue, result.pvalue()["post"])
    events, terms = result.by_event(leads=5), ["event::0", "event::1", "event::2"]
    effects, matrix = events.coef()[terms], events.vcov().loc[terms, terms]
    assert_close(events.test("0 <= event <= 2").statistic, effects @ np.linalg.solve(matrix, effects) / 3)
    assert_close(events.test("event < 0").pvalue, result.pretrend(5 - (method == "sun-abraham")).pvalue)


def test_did_by_default():
    result = fwl.did("l_homicide ~ post | state + year", CASTLE)
    events = pickle.loads(pickle.dumps(result.by_event()))
    assert_close(events.test("event::0 = event::1").pvalue, events.combine("event::0 - event::1").p_value[0])
    assert_close(events.test("event::0 = event::1 = 0").pvalue, events.test("0 <= event <= 1").pvalue)
    assert_close(events.test("mean(0 <= event <= 2)").pvalue, events.combine("mean(0 <= event <= 2)").p_value[0])
    assert result.by_cohort().test("cohort::2006, cohort::2007").df_num == 2
    with pytest.raises(fwl.FwlError, match="two regressions"):
        events.test("event::-1, event::0")
    with pytest.raises(fwl.FwlError, match="no standard error for 'event::5'"):
        events.test("event >= 0")
