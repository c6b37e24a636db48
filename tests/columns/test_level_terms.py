"""i() against least squares with every dummy written out."""

import pickle

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import sources
from checks import assert_close, assert_covariance, assert_estimates, assert_same_fit
from events import NEVER, event_panel, written_out

import fwl

EFFECTS = ["unit", "year"]
LEVELS = [-6, -5, -4, -3, -2, 0, 1, 2, 3, 4]


def study(term, frame, **options):
    return fwl.regress(f"y ~ {term} | unit + year", frame, **options)


@pytest.fixture(scope="module")
def panel():
    return event_panel()


@pytest.fixture(scope="module")
def fit(panel):
    return study("i(rel, ref=[-1, -1000])", panel, cluster="unit")


@pytest.mark.parametrize("weights", [None, "w"])
def test_an_event_study_equals_its_dummies(panel, weights):
    frame, names = written_out(panel, "rel", LEVELS)
    ref = oracle.fit(frame, "y", [*names, "x"], absorb=EFFECTS, weights=weights)
    fit = study("i(rel, ref=[-1, -1000]) + x", panel, cluster="unit", weights=weights)
    assert list(fit.coef().index) == [*names, "x"]
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.cr1("unit"))


@pytest.mark.parametrize(
    "term",
    ["i(year, treat, ref=2003)", "i(year, treat, 2003)", "i(year, var=treat, ref=c(2003))", "i(year, '2003'):treat"],
)
def test_a_slope_for_each_level(panel, term):
    frame, names = written_out(panel, "year", [2000, 2001, 2002, 2004, 2005, 2006, 2007], times="treat")
    assert_estimates(study(term, panel), oracle.fit(frame, "y", names, absorb=EFFECTS))


@pytest.mark.parametrize(
    ("term", "never"),
    [
        ("i(rel, ref=c(-1, -1000))", NEVER),
        ("i(rel, c(-1, -1000))", NEVER),
        ("i(rel, ref=c(-1, Inf))", np.inf),
        ("i(rel, ref=[-1, inf])", -np.inf),
        ("i(rel, -1)", np.inf),
        ("i(rel, ref=[-1, nan])", np.nan),
        ("i(rel, ref=c(-1, NA))", np.nan),
        ("i(year - first, ref=-1)", NEVER),
    ],
)
def test_the_never_treated_stay_however_they_are_coded(fit, term, never):
    frame = event_panel(never=never)
    other = study(term, frame, cluster="unit")
    assert_same_fit(other, fit)
    assert_close(other.predict(frame), fit.fitted())
    assert sum(level.is_base for level in other._regression.level_terms[0].levels) == 2


@pytest.mark.parametrize("dtype", ["Int64", "category", "string"])
def test_missing_values_are_a_reference_in_any_type(fit, dtype):
    frame = event_panel(never=np.nan).astype({"rel": "Int64"}).astype({"rel": dtype})
    assert_same_fit(study("i(rel, ref=[-1, nan])", frame, cluster="unit"), fit)


@pytest.mark.parametrize("never", [np.inf, np.nan])
@pytest.mark.parametrize("kind", ["csv", "frame", "parquet", "dask"])
def test_every_source(fit, kind, never, tmp_path, monkeypatch):
    frame = event_panel(never=never)
    if kind == "csv":
        frame.to_csv(data := tmp_path / "panel.csv", index=False)
    elif kind == "frame":
        data = pl.from_pandas(frame.sample(frac=1, random_state=0))
    else:
        data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 22, 3, 200])
    other = study(f"i(rel, ref=[-1, {never}])", data, cluster="unit")
    assert list(other.coef().index) == list(fit.coef().index)
    assert_same_fit(other, fit)
    assert_close(other.predict(frame), fit.fitted())
    if np.isnan(never):
        with pytest.raises(fwl.FwlError, match="every row of 15 levels of 'unit'"):
            study("i(rel, ref=-1)", data)


def test_missing_levels_are_never_dropped_unannounced(panel):
    frame = event_panel(never=np.nan)
    asked = study("i(rel, ref=[-1, -2], missing='drop')", frame)
    assert_same_fit(asked, study("i(rel, ref=[-1, -2])", frame.dropna()))
    with pytest.warns(fwl.FwlWarning, match="'rel' is missing in 1 rows"):
        study("i(rel, ref=[-1, -1000])", panel.assign(rel=panel.rel.mask(panel.index == 3)))


def test_a_study_without_a_comparison_group_reports_no_numbers(panel):
    treated = panel[panel.rel != NEVER]
    for formula, controls in [
        ("y ~ i(rel, ref=-1) | unit + year", None),
        ("y ~ i(rel, ref=-1) | unit", "C(year)"),
    ]:
        with pytest.raises(fwl.FwlError, match="never treated"):
            fwl.regress(formula, treated, controls=controls)
    with pytest.warns(fwl.FwlWarning) as notices:
        fit = study("i(rel, ref=-1) + x", treated)
    assert "never treated" in str(notices[0].message)
    assert list(fit.coef().dropna().index) == ["x"]
    assert_close(fit.se()["x"], study("i(rel, ref=[-1, -2]) + x", treated).se()["x"])


@pytest.mark.parametrize("ref", [-1, -3])
def test_binned_ends(panel, ref):
    frame = panel.assign(rel=panel.rel.clip(-3, 2).where(panel.rel != NEVER))
    frame, names = written_out(frame, "rel", [level for level in range(-3, 3) if level != ref])
    fit = study(f"i(rel, ref=[{ref}, -1000], bin=(-3, 2))", panel)
    labels = {"rel::-3": "rel::<=-3", "rel::2": "rel::>=2"}
    assert list(fit.coef().index) == [labels.get(name, name) for name in names]
    assert_close(fit.coef(), oracle.fit(frame, "y", names, absorb=EFFECTS).coef)


@pytest.mark.parametrize("term", ["i(year, region, ref=2003, ref2='east')", "i(year, i.region, 2003, ref2='east')"])
def test_a_product_with_a_category(panel, term):
    years = [year for year in range(2000, 2008) if year != 2003]
    columns = {
        f"year::{year}:region::{region}": (panel.year == year) & (panel.region == region)
        for region in ("north", "west")
        for year in years
    }
    fit = study(term, panel)
    assert list(fit.coef().index) == list(columns)
    assert_estimates(fit, oracle.fit(panel.assign(**columns), "y", list(columns), absorb=EFFECTS))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("i(region)", "C(region)"),
        ("0 + i(region)", "0 + C(region)"),
        ("i(region, x)", "C(region):x"),
        ("i(region)*x", "C(region)*x"),
        ("i(region)*i(treat)", "C(region)*C(treat)"),
        ("i(region, ref='west')", "C(region, Treatment('west'))"),
        ("i(region, ref=TRUE)", "C(region)"),
        ("i(i, ref=1) + x", "C(i, Treatment(1)) + x"),
        ("[i(treat, x) ~ i(treat, t)]", "[C(treat):x ~ C(treat):t]"),
    ],
)
def test_it_agrees_with_categories(panel, ours, theirs):
    frame = panel.assign(i=panel.state)
    assert_same_fit(fwl.regress(f"y ~ {ours}", frame), fwl.regress(f"y ~ {theirs}", frame))


def test_dates(panel):
    frame = panel.assign(day=pd.to_datetime(panel.year.astype(str)))
    fit = study("i(day, treat, ref='2003-01-01', bin=('2001-06-30', None))", frame)
    assert list(fit.coef().index[:2]) == ["day::<=2001-06-30:treat", "day::2002-01-01:treat"]
    assert_same_fit(fit, study("i(year, treat, ref=2003, bin=(2001, None))", frame))
    assert fit.test("day < '2003-01-01'").df_num == 2


def test_level_terms_describe_the_levels(panel):
    fit = pickle.loads(pickle.dumps(study("i(rel, ref=[-1, -1000], bin=(-2, 1))", panel)))
    (term,) = fit._regression.level_terms
    assert (term.variable, term.partners) == ("rel", ())
    assert [(level.value, level.label, level.is_base) for level in term.levels] == [
        (-1000, "-1000", True),
        (-2, "<=-2", False),
        (-1, "-1", True),
        (0, "0", False),
        (1, ">=1", False),
    ]
    assert [level.name for level in term.levels if not level.is_base] == list(fit.coef().index)


def test_controls_analyses_and_signals(panel, either_way):
    frame, names = written_out(event_panel(never=np.inf), "rel", LEVELS)
    term, written = "i(rel, ref=[-1, inf])", fwl.regress("y ~ x | unit", frame, controls=names)
    fit = fwl.regress("y ~ x | unit", frame, controls=term)
    assert_same_fit(fit, written)
    assert_close(fit.f_test(term).statistic, written.f_test(names).statistic)
    assert_close(fit.omitted_bias("x", omit=term).bias, written.omitted_bias("x", omit=names).bias)
    for by in (None, "treat"):
        found = [fwl.residualize(frame, ["y"], controls=controls, by=by) for controls in (term, names)]
        assert_close(*found)
    premia = [fwl.fama_macbeth(f"y ~ x + {one}(region)", frame, time="year") for one in "iC"]
    assert_close(premia[0].coef(), premia[1].coef())


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("rel", LEVELS),
        ("i(rel)", LEVELS),
        ("i(rel,ref=[-1,-1000])", LEVELS),
        ("rel < -1", LEVELS[:5]),
        ("i(rel) <= -2 = 0", LEVELS[:5]),
        ("-4 <= rel < 0", [-4, -3, -2]),
        ("rel < -5, rel::1", [-6, 1]),
    ],
)
def test_a_range_of_levels_is_tested(fit, text, levels):
    expected = fit.test([f"`rel::{level}` = 0" for level in levels])
    assert (fit.test(text).statistic, fit.test(text).df_num) == (pytest.approx(expected.statistic), len(levels))


def test_single_levels_in_restrictions(fit):
    coef, vcov, weights = fit.coef(), fit.vcov(), pd.Series({"rel::-2": 1.0, "rel::1": -2.0})
    variance = weights @ vcov.loc[weights.index, weights.index] @ weights
    assert_close(fit.test("rel::-2 = 2*rel::1").statistic, (weights @ coef[weights.index]) ** 2 / variance)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rel::-1", "reference level"),
        ("rel::9", "no reported term 'rel::9'"),
        ("rel < -4", "cuts through the bin"),
        ("-1 <= rel < 0", "No level"),
        ("rel < 'a'", "must all be numbers"),
        ("i(year)", "not among the reported terms"),
    ],
)
def test_tests_that_are_refused(panel, text, message):
    with pytest.raises(fwl.FwlError, match=message):
        study("i(rel, ref=[-1, -1000], bin=(-3, 3))", panel).test(text)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("i(rel, ref=-9)", "reference -9 is not in the rows used"),
        ("i(rel, ref=Inf)", "reference inf is not"),
        ("i(region, ref=east)", "in quotes"),
        ("i(rel, ref=-3:-1)", "range"),
        ("i(rel, keep=[1])", "goes in ref="),
        ("i(rel, bin=c(-5, 5))", "two ends"),
        ("i(rel, bin=(5, -5))", "below the second"),
        ("i(region, bin=(1, 2))", "all numbers"),
        ("i(year, treat)", "Name a reference"),
        ("i(treat, ref=[0, 1])", "no level but its reference"),
        ("i(rel, -1) + i(rel, -2)", "so does another term"),
        ("i()", "names no column"),
        ("i.year", r"write i\(year\)"),
        ("ib2003.year", r"i\(year, ref=2003\)"),
        ("i.year#c.x", r"i\(year, x\)"),
        ("np.log(i(year))", "a term of its own"),
    ],
)
def test_terms_that_are_refused(panel, term, message):
    with pytest.raises(fwl.FwlError, match=message):
        study(term, panel)


def test_the_pretrend_test_holds_its_size():
    """`benchmarks/pretrends.py` simulates more. The errors are random walks."""
    rng, frame = np.random.default_rng(0), event_panel(units=40, never=np.inf)
    rejected = 0
    for _ in range(100):
        noise = rng.normal(size=(40, 8)).cumsum(axis=1)[frame.unit, frame.year - 2000]
        rejected += study("i(rel, ref=-1)", frame.assign(y=noise), cluster="unit").test("rel < -1").pvalue < 0.05
    assert 1 <= rejected <= 10
