"""The numbers that `did` gives."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from staggered import FORMULA, METHODS, by_dummies, staggered

import fwl
from fwl.errors import DataChanged, FwlError, FwlWarning, NotEstimable

either_method = pytest.mark.parametrize("method", METHODS)
quiet = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")


@quiet
@either_method
@pytest.mark.parametrize(
    "model",
    [
        {},
        {"weights": "w", "controls": ["x", "kind"]},
        {"absorb": ["unit", "time", "region^time"], "weights": "w"},
        {"absorb": ["unit", "time", "region[x]"], "cluster": "pair"},
    ],
    ids=str,
)
def test_equals_written_out_dummies(method, model):
    frame = staggered().assign(pair=lambda f: f.unit // 2, event=lambda f: f.time - f["first"])
    frame = pd.concat([frame, staggered(1).assign(pair=frame.pair, event=frame.event)[::3]], ignore_index=True)
    frame = frame[(frame.time == 1) | (frame.index % 7 != 3)].sample(frac=1, random_state=0)
    options = {name: value for name, value in model.items() if name != "absorb"}
    formula = "y ~ cohort(first) | " + " + ".join(model.get("absorb", ["unit", "time"]))
    result = fwl.did(formula, frame, method=method, vcov="cr0", **options)
    for ours, by in ((result, None), (result.by_event(leads=0), "event"), (result.by_cohort(), "first")):
        estimates, matrix = by_dummies(frame, method, by=by, **model)
        np.testing.assert_allclose(ours.coef(), estimates, rtol=1e-8)
        np.testing.assert_allclose(ours.vcov(), matrix, rtol=1e-7, atol=1e-12)


def test_unit_trends_equal_written_out_dummies():
    frame = staggered(firsts=(4, 6, np.inf))
    result = fwl.did("y ~ d | unit[time] + time", frame, vcov="cr0")
    estimates, matrix = by_dummies(frame, "imputation", absorb=["unit[time]", "time"])
    np.testing.assert_allclose([result.coef().d, result.se().d ** 2], [estimates[0], matrix[0, 0]], rtol=1e-8)


@either_method
def test_two_periods_give_welchs_standard_error(method):
    frame = staggered(firsts=(2, np.inf, np.inf), units=9, periods=2)
    changes = frame.groupby("unit").agg(change=("y", lambda y: y.iloc[1] - y.iloc[0]), d=("d", "max"))
    welch = stats.ttest_ind(changes.change[changes.d == 1], changes.change[changes.d == 0], equal_var=False)
    assert fwl.did(FORMULA, frame, method=method).tstat().d == pytest.approx(welch.statistic, rel=1e-10)


@quiet
@either_method
def test_without_noise_it_finds_the_truth_where_two_way_does_not(method):
    frame = staggered(noise=0)
    result, treated = fwl.did(FORMULA, frame, method=method), frame[frame.d == 1]
    assert result.coef().d == pytest.approx(treated.effect.mean())
    assert np.isnan(result.se().d)
    assert abs(result.two_way().coef().d - treated.effect.mean()) > 0.5
    events = result.by_event().table().estimate
    np.testing.assert_allclose(events.loc[0:], treated.effect.groupby(treated.time - treated["first"]).mean())
    np.testing.assert_allclose(events.loc[:-1], 0, atol=1e-9)
    np.testing.assert_allclose(result.by_cohort().coef(), treated.groupby("first").effect.mean())


@quiet
@either_method
def test_a_unit_with_one_untreated_row_is_kept_and_what_has_no_comparison_is_counted(method):
    frame = staggered(firsts=(1, 2, 4, 7), noise=0)
    result = fwl.did(FORMULA, frame, method=method)
    assert result.dropped_rows == {"in units with no untreated row": 8 * 9, "in periods with no comparison": 24 * 3}
    assert result.coef().d == pytest.approx(frame.query("d == 1 and first > 1 and time < 7").effect.mean())
    assert result.by_cohort().table().index.tolist() == [2, 4]


@quiet
@either_method
@pytest.mark.parametrize(
    "rest", ["| unit + time + zone^time", "+ C(zone):C(time) | unit + time", "+ late | unit + time"]
)
def test_rows_whose_untreated_outcome_is_not_identified_are_dropped(method, rest):
    frame = staggered(noise=0).assign(zone=lambda f: f["first"] == 7, late=lambda f: f.d * (f["first"] == 7))
    result = fwl.did(f"y ~ d {rest}", frame, method=method)
    assert result.coef().d == pytest.approx(frame.query("d == 1 and first < 7").effect.mean())
    assert result.to_dict()["treated_rows"] == 8 * (7 + 5)
    assert result.dropped_rows["with no identified untreated outcome"] >= 8 * 3


@quiet
def test_a_trend_needs_two_untreated_rows_and_parts_must_be_connected():
    frame = staggered(firsts=(2, 5, np.inf), units=12, noise=0)
    trends = fwl.did("y ~ d | unit[time] + time", frame)
    assert trends.coef().d == pytest.approx(frame.query("d == 1 and first == 5").effect.mean())
    # No unit is untreated both before and after time 3, so the effects of the two spans cannot be compared.
    apart = staggered(firsts=(3, np.inf), units=12, noise=0).query("first == 3 or (time > 3) == (unit > 5)")
    assert fwl.did(FORMULA, apart).coef().d == pytest.approx(apart.query("first == 3 and time == 3").effect.mean())


@either_method
def test_a_dropped_row_moves_no_cohort(method):
    frame = staggered()
    lost = (frame.time - frame["first"]).isin([-1, 0]) & (frame.unit < 12)
    expected = fwl.did("y ~ cohort(first) | unit + time", frame[~lost], method=method).by_event().table()
    missing = fwl.did(FORMULA, frame.assign(y=frame.y.mask(lost)), method=method)
    pd.testing.assert_frame_equal(missing.by_event().table(), expected)
    pd.testing.assert_frame_equal(fwl.did(FORMULA, frame, method=method, where=~lost).by_event().table(), expected)


@either_method
def test_a_unit_that_adopts_in_a_gap_joins_no_cohort(method):
    frame = staggered(noise=0).query("not (unit == 0 and time == 3)")
    with pytest.warns(FwlWarning) as notices:
        result = fwl.did(FORMULA, frame, method=method)
        events = result.by_event(leads=0).coef()
    assert "1 of 'unit' adopt during a gap" in str(notices[0].message)
    dated = frame.query("d == 1 and unit > 0")
    np.testing.assert_allclose(events, dated.effect.groupby(dated.time - dated["first"]).mean())
    assert result.coef().d == pytest.approx((frame[frame.d == 1] if method == "imputation" else dated).effect.mean())


@quiet
def test_a_cohort_with_no_row_just_before_adoption_is_measured_from_its_last():
    frame = staggered(noise=0).query("not (first == 5 and time == 4)")
    result = fwl.did("y ~ sunab(first, time) | unit + time", frame)
    assert result.to_dict()["method"] == "sun-abraham"
    assert result.coef().treated == pytest.approx(frame.query("d == 1").effect.mean())


def test_a_treatment_that_switches_off():
    frame = staggered()
    off = (frame.unit < 4) & (frame.time == 8) & (frame.d == 1)
    switching = frame.assign(d=frame.d.mask(off, 0))
    with pytest.warns(FwlWarning, match="switches off in 3 of 'unit'"):
        result = fwl.did(FORMULA, switching)
    assert result.dropped_rows == {"after the treatment switched off": 6}
    expected = fwl.did(FORMULA, frame.query("not (unit < 3 and time >= 8)"))
    pd.testing.assert_frame_equal(result.tidy(), expected.tidy())
    for refused in (result.bacon, lambda: fwl.did(FORMULA, switching, method="sun-abraham")):
        with pytest.raises(FwlError, match="needs a treatment that stays on"):
            refused()
    assert fwl.did(FORMULA, switching, method="sun-abraham", where="time < 8").nobs == 32 * 7


@quiet
@either_method
def test_cohorts_of_one_unit_get_errors_of_the_right_size(method):
    firsts, ratios = (*range(3, 11), *[np.inf] * 22), []
    for seed in range(12):
        frame = staggered(seed, firsts=firsts, units=30, periods=12).assign(y=lambda f: f.y - f.effect)
        ratios.append([fwl.did(FORMULA, frame, method=method, vcov=vcov).se().d ** 2 for vcov in (None, "cr0")])
    # With independent errors of variance one, the true variance is the sum of the outcomes' squared weights.
    weights = by_dummies(frame, method, influence=True)
    default, textbook = np.mean(ratios, axis=0) / np.square(weights).sum()
    assert 0.75 < default < 1.35
    assert textbook < 0.5


def test_a_stratums_only_comparison_counts_in_the_error():
    formula, effects = "y ~ d | unit + time + stratum^time", ["unit", "time", "stratum^time"]
    frames = [staggered(seed, firsts=(6, 6, 6, 6, np.inf), units=60, periods=6) for seed in range(12)]
    frames = [frame.assign(stratum=frame.unit // 5) for frame in frames]
    true_variance = np.square(by_dummies(frames[0], "imputation", absorb=effects, influence=True)).sum()
    assert 0.7 < np.mean([fwl.did(formula, frame).se().d ** 2 for frame in frames]) / true_variance < 1.3


def test_leads_and_imputed_effects_have_no_joint_error():
    with pytest.warns(FwlWarning, match="two regressions"):
        assert fwl.did(FORMULA, staggered()).by_event().combine("event::0 - event::-1").std_error.isna().all()


def test_what_rests_on_one_cluster_has_no_standard_error():
    frame = staggered(firsts=(4, *[np.inf] * 19), units=20)
    with pytest.warns(FwlWarning, match="No standard error for 'd'"):
        assert np.isnan(fwl.did(FORMULA, frame).se().d)
    with pytest.warns(FwlWarning, match="too small"):
        fwl.did(FORMULA, frame, vcov="cr0")


@either_method
def test_pretrend(method):
    frame = staggered(units=200)
    assert not fwl.did(FORMULA, frame, method=method).pretrend().rejects()
    drifting = frame.assign(y=frame.y + 0.5 * frame.time * np.isfinite(frame["first"]))
    assert fwl.did(FORMULA, drifting, method=method).pretrend().pvalue < 1e-4
    result = fwl.did(FORMULA, frame, method=method, vcov="cr1")
    leads = result.by_event(leads=3 if method == "imputation" else 4)
    estimates, matrix = leads.coef()[:3].to_numpy(), leads.vcov().to_numpy()[:3, :3]
    assert result.pretrend(3).statistic == pytest.approx(estimates @ np.linalg.solve(matrix, estimates) / 3)
    with pytest.raises(NotEstimable, match="two periods before"):
        fwl.did(FORMULA, staggered(firsts=(2, np.inf)), method=method).pretrend()


@either_method
def test_frequency_weights_equal_repeated_rows(method):
    frame = staggered().assign(n=lambda f: 1 + f.unit % 3)
    weighted = fwl.did(FORMULA, frame, method=method, weights="n", weight_kind="frequency")
    repeated = fwl.did(FORMULA, frame.loc[frame.index.repeat(frame.n)], method=method)
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy())
    assert weighted.nobs == repeated.nobs


@quiet
def test_many_cohorts_in_many_blocks_and_threads(split_finely):
    frame = staggered(firsts=(*range(4, 40), *[np.inf] * 12), units=96, periods=40)
    whole = fwl.did(FORMULA, frame, method="sun-abraham", controls="x").by_event()
    split_finely(1 << 14)
    split = fwl.did(FORMULA, frame, method="sun-abraham", controls="x", threads=2).by_event()
    pd.testing.assert_frame_equal(split.tidy(), whole.tidy())


def test_two_ways_of_clustering_add_up():
    frame = staggered(units=60).assign(a=lambda f: f.unit % 7, b=lambda f: f.unit % 5)
    a, b, cells, both = (
        fwl.did(FORMULA, frame, cluster=c, vcov="cr0").se().d ** 2 for c in ("a", "b", "a^b", ["a", "b"])
    )
    assert both == pytest.approx(a + b - cells)


@pytest.mark.parametrize("options", [{}, {"controls": "x"}, {"weights": "unit + 1"}], ids=str)
def test_bacons_comparisons_add_up_to_the_two_way_estimate(options):
    frame = staggered(firsts=(1, 3, 5, 7, np.inf), units=23)
    result = fwl.did(FORMULA, frame, **options)
    table, two_way = result.bacon().table(), fwl.regress(FORMULA, frame, cluster="unit", **options)
    assert table.weight.sum() == pytest.approx(1)
    assert table.weight @ table.estimate == pytest.approx(two_way.coef().d)
    assert result.bacon().by_kind().comparisons.tolist() == [3, 3, 3, 3]
    pd.testing.assert_frame_equal(result.two_way().tidy(), two_way.tidy())
    if not options:
        pair = fwl.regress(FORMULA, frame.query("first in [3, 7] and time >= 3")).coef().d
        assert table.query("treated == 7 and control == 3").estimate.item() == pytest.approx(pair)
        with pytest.raises(NotEstimable, match="balanced"):
            fwl.did(FORMULA, frame[1:]).bacon()


@either_method
def test_results_go_into_tables_plots_and_combinations(method):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    frame = staggered()
    result = fwl.did("y ~ cohort(first) | unit + time", frame, method=method)
    events = result.by_event()
    mean = events.combine("(event::0 + event::1) / 2").iloc[0]
    assert mean.estimate == pytest.approx(events.table().estimate.loc[0:1].mean())
    assert mean.std_error**2 == pytest.approx(
        events.vcov().loc["event::0":"event::1", "event::0":"event::1"].mean(axis=None)
    )
    assert str(fwl.table([result.two_way(), result])).count("treated") == 1
    assert json.loads(json.dumps(result.to_dict()))["cohorts"] == 3
    assert "24 adopt, in 3 cohorts" in result.summary()

    usual = fwl.regress("y ~ i(e, ref=[-1, -inf]) | unit + time", frame.assign(e=frame.time - frame["first"]))
    drawn = [line.get_ydata() for line in result.plot(leads=6 if method == "sun-abraham" else 5).axes[0].lines]
    for expected in (events.coef()[-7:], usual.coef()[-7:]):
        assert any(len(points) > 7 and np.allclose(points[-7:], expected) for points in drawn)
    assert sum(len(line.get_xdata()) for line in result.bacon().plot().axes[0].lines[:3]) == 9
    with pytest.raises(FwlError, match="takes no terms"):
        result.plot("treated")
    plt.close("all")


def test_a_result_survives_pickling_and_refuses_changed_data():
    columns = {name: values.to_numpy().copy() for name, values in staggered().items()}
    result = fwl.did(FORMULA, columns)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).by_event().tidy(), result.by_event().tidy())
    columns["y"][0] += 1
    assert result.summary()
    with pytest.raises(DataChanged):
        result.by_event()
