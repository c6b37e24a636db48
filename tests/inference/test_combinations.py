"""`combine`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from events import event_panel
from scipy import stats

import fwl

FORMULA = "y ~ a + b + C(g) + I(b**2) + np.log(w)"


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 4)), columns=["a", "b", "weak", "noise"])
    frame = frame.assign(g=random.choice(["p", "q-1", "r's"], 300), w=random.uniform(1, 4, 300))
    frame = frame.assign(firm=random.integers(0, 6, 300) * random.integers(0, 6, 300), year=np.arange(300) % 15)
    return frame.assign(y=2 * frame.a + 0.5 * frame.b + 0.12 * frame.weak + 0.5 * random.normal(size=300))


@pytest.fixture(scope="module")
def fit(frame):
    return fwl.regress(FORMULA, frame, vcov="hc1")


@pytest.mark.parametrize(
    "errors",
    [{}, {"vcov": "hc2"}, {"cluster": "firm"}, {"cluster": "firm", "vcov": "cr2"}, {"cluster": ["firm", "year"]}],
)
@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
def test_a_linear_function_is_a_coefficient_of_the_rewritten_model(frame, errors):
    fit = fwl.regress("y ~ a + b | g", frame, weights="w", **errors)
    row = fit.combine("a - 4*b", level=0.9).iloc[0]
    test = fit.test("a - 4*b = 0")
    assert_close([row.statistic**2, row.p_value], [test.statistic, test.pvalue])
    rewritten = fwl.regress("y ~ a + I(b + 4*a) | g", frame, weights="w", **errors).tidy(0.9).iloc[0]
    assert_close(row.iloc[1:].astype(float), rewritten.iloc[1:].astype(float))


@pytest.mark.parametrize(
    "text, function",
    [
        ("a / (1 - b)", lambda a, b: a / (1 - b)),
        ("100 * (np.exp(b) - 1)", lambda a, b: 100 * (np.exp(b) - 1)),
        (
            "log(a) * sqrt(b) + log1p(b) - expm1(-a)",
            lambda a, b: np.log(a) * np.sqrt(b) + np.log(1 + b) + 1 - np.exp(-a),
        ),
        ("-a^2 + a**b + 2**b + (-b)**3 + 1e-1*a**-1", lambda a, b: -(a**2) + a**b + 2**b - b**3 + 0.1 / a),
    ],
)
def test_the_delta_method_has_exact_derivatives(fit, text, function):
    at, step = fit.coef()[["a", "b"]].to_numpy(), 1e-30
    gradient = np.array([function(*(at + 1j * step * unit)).imag / step for unit in np.eye(2)])
    error = np.sqrt(gradient @ fit.vcov().loc[["a", "b"], ["a", "b"]].to_numpy() @ gradient)
    row = fit.combine(text).iloc[0]
    assert_close([row.estimate, row.std_error], [function(*at), error])
    assert_close(row.conf_high, function(*at) + stats.t.ppf(0.975, fit.df_resid) * error)


def test_names_stand_as_they_are_reported(fit):
    for term, typed in [*zip(fit.coef().index, fit.coef().index, strict=True), ("I(b ** 2)", "I(b**2)")]:
        found = fit.combine([f"2*{typed}-a", f"2*`{typed}` - _b[a]"])
        assert_close(found.estimate, [2 * fit.coef()[term] - fit.coef()["a"]] * 2)


def test_rows_are_like_those_of_tidy(fit):
    terms = list(fit.coef().index)
    pd.testing.assert_frame_equal(fit.combine(terms), fit.tidy())
    assert list(pickle.loads(pickle.dumps(fit)).combine({"sum": "a + b", "gap": "a - b"}).term) == ["sum", "gap"]


def test_a_ratio_with_a_doubtful_denominator_has_fiellers_interval(frame):
    fit = fwl.regress("y ~ a + b + weak + noise", frame, vcov="hc1")
    with pytest.warns(fwl.FwlWarning, match="Fieller"):
        row, inverse = (row for _, row in fit.combine(["(b + weak) / weak", "1 / weak"]).iterrows())
    for end in (row.conf_low, row.conf_high):
        assert_close(fit.test(f"b + weak = {end}*weak").pvalue, 0.05)
    assert_close(row.statistic**2, fit.test("b + weak").statistic)
    assert_close([inverse.conf_high, inverse.conf_low], 1 / fit.confint().loc["weak"])
    with pytest.warns(fwl.FwlWarning, match="no bounds"):
        row = fit.combine("a / noise").iloc[0]
    assert (row.conf_low, row.conf_high) == (-np.inf, np.inf) and np.isnan(row.p_value)


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
def test_coverage_of_a_ratio_whose_denominator_is_near_zero():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        a, other, error = random.normal(size=(3, 100))
        b = 0.3 * other - a
        row = fwl.regress("y ~ a + b", {"y": 0.15 * b + error, "a": a, "b": b}).combine("a / b").iloc[0]
        covered.append([row.conf_low < 0 < row.conf_high, abs(row.estimate) < 1.98 * row.std_error])
    own, delta_method = np.mean(covered, axis=0)
    assert own >= 0.93 and delta_method < 0.85


def test_a_term_without_a_coefficient_is_refused_and_spoils_no_other(frame):
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress("y ~ firm + a + b | firm", frame)
    with pytest.raises(fwl.FwlError, match="'firm' has no coefficient: it is collinear"):
        fit.combine("a + firm")
    assert_close(fit.combine("a + b").statistic ** 2, [fit.test("a + b").statistic])


def test_a_sum_that_cannot_be_tested_keeps_its_estimate(frame):
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress("y ~ a + C(g)", frame.assign(a=frame.a * (frame.g == "p")), cluster="g")
    with pytest.warns(fwl.FwlWarning, match="no standard error"):
        row = fit.combine("a + Intercept").iloc[0]
    assert np.isfinite(row.estimate) and np.isnan(row.p_value)


@pytest.mark.parametrize("options", [{}, {"lags": 0}, {"horizon": 2}])
def test_means_over_periods(frame, options):
    row = fwl.fama_macbeth("y ~ a + b", frame, time="year", **options).combine("a - 4*b").iloc[0]
    rewritten = fwl.fama_macbeth("y ~ a + I(b + 4*a)", frame, time="year", **options).tidy().iloc[1]
    assert_close(row.iloc[1:].astype(float), rewritten.iloc[1:].astype(float))


def test_one_term_of_any_result(frame):
    premia = fwl.fama_macbeth("y ~ a + b", frame, time="year")
    row = premia.combine("12 * a").iloc[0]
    assert_close([row.std_error, row.p_value], [12 * premia.se()["a"], premia.pvalue()["a"]])


@pytest.mark.parametrize(
    "text, message",
    [
        ("a + bb", "Did you mean 'b'"),
        ("C(g)[T.z]", r"no reported term 'C\(g\)\[T.z\]'"),
        ("a = b", "Use test"),
        ("a, b", "as a list"),
        ("2a", "Cannot read"),
        ("a b", "Cannot read"),
        ("a % 2", "Cannot read"),
        ("a # + b", "Cannot read"),
        ("print(a)", "no reported term"),
        ("a - a", "does not depend"),
        ("log(-a)", "no value"),
        ("a / 0", "no value"),
        ("a * 9**9**9", "no value"),
        ([], "combine takes"),
        ({"a": 1}, "combine takes"),
    ],
)
def test_refusals(fit, text, message):
    with pytest.raises(fwl.FwlError, match=message):
        fit.combine(text)


@pytest.fixture(scope="module")
def study():
    formula = "y ~ i(rel, ref=[-1, -1000], bin=(-3, 3)) + I(x - np.mean(x)) | unit + year"
    return fwl.regress(formula, event_panel(), cluster="unit")


@pytest.mark.parametrize(
    ("short", "spelt"),
    [
        ("mean(rel >= 0)", "(rel::0 + rel::1 + rel::2 + rel::>=3) / 4"),
        ("sum(0 <= rel <= 1)", "rel::0 + rel::1"),
        ("exp(mean(rel > 1) - mean(rel < 0)) - 1", "exp((rel::2 + rel::>=3 - rel::-2 - rel::<=-3) / 2) - 1"),
        ("np.sum(i(rel) > 1) + I(x - np.mean(x))", "rel::2 + rel::>=3 + `I(x - np.mean(x))`"),
        ("mean(rel)", "(rel::<=-3 + rel::-2 + rel::0 + rel::1 + rel::2 + rel::>=3) / 6"),
    ],
)
def test_the_mean_or_sum_of_a_range_of_levels(study, short, spelt):
    found = study.combine([short, spelt]).set_index("term")
    assert_close(found.loc[short], found.loc[spelt])


@pytest.mark.parametrize(
    ("text", "message"),
    [("mean(rel > 3)", "cuts through"), ("mean(rel::0, rel::1)", "takes an i"), ("mean(-2 < rel < 0)", "No level")],
)
def test_refused_ranges(study, text, message):
    with pytest.raises(fwl.FwlError, match=message):
        study.combine(text)


def test_a_mean_does_not_skip_a_level_that_is_not_identified():
    frame = event_panel().assign(late=lambda rows: 1.0 * (rows.rel == 4))
    with pytest.warns(fwl.FwlWarning, match="rel::4"):
        fit = fwl.regress("y ~ i(rel, ref=[-1, -1000]) | unit + year", frame, controls="late")
    with pytest.raises(fwl.FwlError, match="'rel::4' has no coefficient"):
        fit.combine("mean(rel >= 0)")


def test_the_mean_of_a_staggered_study_s_effects():
    events = fwl.did("y ~ cohort(first) | unit + year", event_panel()).by_event()
    assert_close(events.combine("mean(0 <= event <= 1)").estimate, [events.coef()[["event::0", "event::1"]].mean()])
