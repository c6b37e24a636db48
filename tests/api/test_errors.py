"""Each refusal is a FwlError that names what is wrong."""

import re

import numpy as np
import pandas as pd
import pytest

import fwl


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(1, 2, 60) for name in ("wage", "tenure", "hours")}
    return pd.DataFrame(columns | {"firm": np.arange(60) % 6, "city": list("abc") * 20})


def test_error_types():
    assert issubclass(fwl.FwlError, ValueError)
    assert issubclass(fwl.FwlWarning, Warning)


@pytest.mark.parametrize(
    ("formula", "options", "meant"),
    [
        ("wages ~ tenure", {}, "wage"),
        ("wage ~ tenrue", {}, "tenure"),
        ("wage ~ Tenure", {}, "tenure"),
        ("wage ~ np.log(tenrue)", {}, "tenure"),
        ("wage ~ center(tenrue)", {}, "tenure"),
        ("wage ~ tenure | frim", {}, "firm"),
        ("wage ~ tenure | city^frim", {}, "firm"),
        ("wage ~ tenure", {"controls": "huors"}, "hours"),
        ("wage ~ tenure", {"controls": ["huors"]}, "hours"),
        ("wage ~ tenure", {"weights": "huors"}, "hours"),
        ("wage ~ tenure", {"cluster": "frim"}, "firm"),
    ],
)
def test_a_misspelt_column_gets_a_suggestion(frame, formula, options, meant):
    with pytest.raises(fwl.FwlError, match=f"Did you mean '{meant}'"):
        fwl.regress(formula, frame, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "",
        "wage",
        "wage ~",
        "~ tenure",
        "wage = tenure",
        "wage ~ tenure +",
        "wage ~ (tenure",
        "wage ~ tenure hours",
        "wage ~ `tenure",
        "wage ~ tenure |",
        "wage ~ tenure | firm^",
        "wage ~ tenure | firm[",
        "wage ~ tenure | firm | city",
        "wage ~ tenure ~ hours",
        "wage + hours ~ tenure",
        "wage ~ nosuch(tenure)",
        "wage ~ np.log(city)",
    ],
)
def test_a_malformed_formula(frame, formula):
    with pytest.raises(fwl.FwlError):
        fwl.regress(formula, frame)


def test_a_caret_is_not_a_power(frame):
    with pytest.raises(fwl.FwlError, match=r"I\(\w+ ?\*\* ?2\)"):
        fwl.regress("wage ~ tenure^2", frame)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"vcov": "hc9"}, "hc9"),
        ({"vcov": "cr1"}, "cluster"),
        ({"vcov": "hc1", "cluster": "firm"}, "cluster"),
        ({"vcov": "cr2", "cluster": ["firm", "city"]}, "(?i)cr2"),
        ({"weights": "hours", "weight_kind": "survey"}, "survey"),
        ({"weights": "hours", "weight_kind": "frequency"}, "hours"),
        ({"weights": "city"}, "city"),
        ({"singletons": "perhaps"}, "perhaps"),
        ({"threads": 0}, "threads"),
    ],
    ids=str,
)
def test_a_bad_option(frame, options, named):
    with pytest.raises(fwl.FwlError, match=named):
        fwl.regress("wage ~ tenure", frame, **options)


def test_a_level_given_in_percent(frame):
    with pytest.raises(fwl.FwlError, match="level"):
        fwl.regress("wage ~ tenure", frame).confint(level=95)


def test_a_text_outcome(frame):
    with pytest.raises(fwl.FwlError, match="city"):
        fwl.regress("city ~ tenure", frame)


def test_an_empty_table(frame):
    with pytest.raises(fwl.FwlError, match=r"(?i)no rows|empty"):
        fwl.regress("wage ~ tenure | firm", frame[:0])


def test_a_column_with_no_values(frame):
    with pytest.raises(fwl.FwlError, match="tenure"):
        fwl.regress("wage ~ tenure | firm", frame.assign(tenure=np.nan))


def test_only_singletons(frame):
    with pytest.raises(fwl.FwlError, match=r"singleton|alone"):
        fwl.regress("wage ~ tenure | firm", frame.assign(firm=range(60)))


def test_two_columns_of_one_name(frame):
    with pytest.raises(fwl.FwlError, match="tenure"):
        fwl.regress("wage ~ tenure", frame.rename(columns={"hours": "tenure"}))


def test_columns_of_unequal_length():
    with pytest.raises(fwl.FwlError, match=r"length|rows"):
        fwl.regress("y ~ x", {"y": np.arange(5.0), "x": np.arange(4.0)})


def test_something_that_is_no_table():
    with pytest.raises(fwl.FwlError):
        fwl.regress("y ~ x", 42)


def test_a_missing_file(tmp_path):
    with pytest.raises(fwl.FwlError, match=r"absent\.csv"):
        fwl.regress("y ~ x", tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("tenure * tenure", "times itself"),
        ("np.log(tenure):np.log( tenure )", "times itself"),
        ("np.log(tenure)**2", "write a power"),
        ("(tenure)**2", "write a power"),
        ("tenure - hours", "Write a difference"),
        ("np.maximum(tenure, hours, wage)", "takes 2 arguments"),
        ("I(city * 2)", "text cannot be multiplied"),
        ("np.column_stack([tenure, city])", "must be numeric"),
        ("I(2(tenure + 1))", "is a . missing"),
        ("tenure | firm[C(city)]", "must be a number"),
    ],
)
def test_what_would_be_fitted_as_something_else(frame, terms, cause):
    with pytest.raises(fwl.FwlError, match=f"(?i){cause}"):
        fwl.regress(f"wage ~ {terms}", frame)


@pytest.mark.parametrize(
    ("formula", "controls", "advice"),
    [
        ("y ~ m + d:m | g | d ~ z", None, "[d + d:m ~ z + z:m]"),
        ("y ~ m + [d ~ z]", "d:m", "[d + d:m ~ z + z:m]"),
        ("y ~ I(d**2) + [d ~ z]", None, "[d + I(d ** 2) ~ z + ...]"),
        ("y ~ d + [np.log(d) ~ z]", None, "made from the endogenous term 'np.log(d)'"),
        ("y ~ m + [d ~ z + d:m]", None, "instrument 'd:m' is made from the endogenous term"),
        ("y ~ [d ~ I(y > 0)]", None, "is made from the outcome"),
        ("y ~ y:m + [d ~ z]", None, "is made from the outcome"),
        ("y ~ [d ~ z] | g[np.abs(d)]", None, "effect 'g[np.abs(d)]' is made from"),
    ],
)
def test_nothing_made_from_an_endogenous_term_passes_for_exogenous(formula, controls, advice):
    with pytest.raises(fwl.FwlError, match=re.escape(advice)):
        fwl.regress(formula, {}, controls=controls)


@pytest.mark.parametrize(
    "terms",
    [
        "*".join(f"v{i}" for i in range(20)),
        "(" + " + ".join(f"v{i}" for i in range(20)) + ")**5",
        ":".join(f"C(v{i})" for i in range(20)),
        "bs(v0, df=6000)",
        "cr(v0, 3000) + bs(v1, df=3000)",
        "bs(v0, knots=range(6000))",
    ],
    ids=lambda terms: terms[:16],
)
def test_too_many_columns_are_refused_before_they_are_built(terms, monkeypatch):
    monkeypatch.setattr("fwl.sample.splines.SplineRequest.learn", None)
    data = {name: np.arange(10) % 2 for name in ["y", *(f"v{i}" for i in range(20))]}
    with pytest.raises(fwl.FwlError, match="5,000"):
        fwl.regress(f"y ~ {terms}", data)


@pytest.mark.parametrize("term", ["cr(x, df=2)", "cs(x, df=1, constraints='center')", "cr(x, knots=[])"])
def test_a_natural_spline_with_no_inner_knot_is_called_a_line(term):
    with pytest.raises(fwl.FwlError, match="straight line"):
        fwl.regress(f"y ~ {term}", {"x": np.arange(9.0), "y": np.arange(9.0) ** 2})


def test_numbers_as_text_are_named_however_many_there_are():
    data = {"y": np.arange(6001.0), "rate": [".", *(f"{i}.5" for i in range(6000))]}
    with pytest.raises(fwl.FwlError, match=r"'rate' holds numbers stored as text, with '\.' among them"):
        fwl.regress("y ~ rate", data)
