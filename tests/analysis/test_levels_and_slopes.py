"""The analyses of models with `i()` and `g[[t]]`, against the same models with their columns written out."""

import numpy as np
import pytest
from checks import assert_close, assert_same_fit
from events import event_panel

import fwl

# Each model, then the same with its slopes among the controls, and what each calls those slopes.
MODELS = [
    ("y ~ x + s | state[[t]]", "y ~ x + s", "state[[t]]", "C(state):t"),
    ("y ~ 0 + x + s | state[[t]]", "y ~ 0 + x + s", "state[[t]]", "C(state):t"),
    ("y ~ x + s | year + state[[t]]", "y ~ x + s | year", "state[[t]]", "C(state):t"),
    ("y ~ x + s | region[[t]] + state[[w]]", "y ~ x + s + C(state):w", "region[[t]]", "C(region):t"),
]


@pytest.fixture(scope="module")
def panel():
    frame = event_panel(units=40)
    return frame.assign(x=frame.x + 5 + frame.t * frame.state / 5, y=frame.y - 20, t=frame.t + 2)


def assert_tables(one, other, columns=None):
    tables = (result.table().select_dtypes("number") for result in (one, other))
    np.testing.assert_allclose(*(table[columns or table.columns] for table in tables), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "unit"}])
@pytest.mark.parametrize(("formula", "written", "effect", "control"), MODELS)
def test_slopes_without_intercepts(panel, formula, written, effect, control, options):
    fit, other = fwl.regress(formula, panel, **options), fwl.regress(written, panel, controls=control, **options)
    assert_tables(fit.explain("x"), other.explain("x"))
    assert_tables(fit.sensitivity("x", benchmark=effect), other.sensitivity("x", benchmark=control))
    assert_close(fit.f_test(effect).pvalue, other.f_test(control).pvalue)
    further = {"state[[w]]": "C(state):w", "year": "year"}
    for own, theirs in [("s", "s"), *(pair for pair in further.items() if pair[0] in formula)]:
        biases = fit.omitted_bias("x", omit=[own, effect]), other.omitted_bias("x", omit=[theirs, control])
        assert_tables(*biases, ["share", "std_error"])
        assert_tables(fit.omitted_bias("x", omit=own), other.omitted_bias("x", omit=theirs), ["share", "std_error"])


@pytest.mark.parametrize("slope", ["t", "I(t * (unit > 3))"])
def test_weighted_cr2_with_slopes_by_cluster(panel, slope):
    options = {"weights": "w", "vcov": "cr2", "cluster": "unit"}
    fit = fwl.regress(f"y ~ x | unit[[{slope}]]", panel, **options)
    other = fwl.regress("y ~ x", panel, controls=f"C(unit):{slope}", **options)
    assert_close([*fit.se(), *fit.df()], [*other.se(), *other.df()])


def test_comparing_fits_with_slopes_alone(panel):
    big = fwl.regress("y ~ x + s | state[[t]]", panel)
    for formula in ("y ~ x", "y ~ 0 + x | state[[t]]", "y ~ I(x + s) | state[[t]]"):
        small = fwl.regress(formula, panel)
        count = small.df_resid - big.df_resid
        assert_close(fwl.compare(small, big).statistic, (small.rss / big.rss - 1) * big.df_resid / count)


def test_inflation_within_slopes_is_net_of_the_intercept(panel):
    assert_close(fwl.regress("y ~ x | state[[t]]", panel).partial("x").vif_within, 1.0)


def test_bins_count_the_error_of_the_mean_beside_slopes_in_the_clusters(panel):
    fit = fwl.regress("y ~ x | unit[[t]]", panel, cluster="unit")
    assert_tables(fit.with_vcov("cr2", "unit").binscatter("x", 4), fit.binscatter("x", 4))


@pytest.mark.parametrize("as_control", [False, True])
def test_a_term_is_named_as_in_tests(panel, as_control):
    term = "i(rel, ref=[-1, -1000], bin=(-3, 2))"
    formula, controls = ("y ~ x | unit + year", term) if as_control else (f"y ~ x + {term} | unit + year", None)
    fit = fwl.regress(formula, panel, controls=controls, cluster="unit")
    for short, long in [("rel", term), ("i(rel)", term), ("rel < -1", "rel::<=-3 + rel::-2")]:
        assert_close(fit.f_test(short).pvalue, fit.f_test(long).pvalue)
        assert_tables(fit.omitted_bias("x", omit=short), fit.omitted_bias("x", omit={"all": long}))


def test_a_few_bins_are_no_sample_of_levels(panel):
    fit = fwl.regress("y ~ x + i(rel, ref=[-1, -1000], bin=(-2, 0)) | unit + year", panel, cluster="unit")
    dummies = panel.assign(before=panel.rel.between(-99, -2) * 1.0, after=(panel.rel >= 0) * 1.0)
    other = fwl.regress("y ~ x + before + after | unit + year", dummies, cluster="unit")
    assert_tables(fit.omitted_bias("x", omit="rel"), other.omitted_bias("x", omit={"rel": "before + after"}))


@pytest.mark.parametrize(
    ("text", "advice"),
    [("rel == -2", "rel::-2"), ("rel = 1", "rel::1"), ("rel == 0", "rel::0")]
    + [(text, "range of levels") for text in ("rel < -1 and rel > -4", "rel in [1, 2]", "rel < 0 - 1")],
)
def test_a_condition_on_levels_is_not_taken_for_a_restriction(panel, text, advice):
    fit = fwl.regress("y ~ i(rel, ref=[-1, -1000]) | unit + year", panel)
    with pytest.raises(fwl.FwlError, match=advice):
        fit.test(text)
    assert fit.test("rel - 1 = 0").df_num == fit.test("rel = 0").df_num == len(fit.coef())


def test_stages_beside_slopes_without_intercepts(panel):
    iv = fwl.regress("y ~ [x ~ s + i(region)] | state[[t]]", panel, cluster="unit")
    for stage, outcome in [(iv.stage(), "x"), (iv.reduced_form(), "y")]:
        assert_same_fit(stage, fwl.regress(f"{outcome} ~ s + i(region) | state[[t]]", panel, cluster="unit"))
