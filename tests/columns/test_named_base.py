"""A base that is named is the base."""

import numpy as np
import pandas as pd
import pytest
import sources
from causaldata import organ_donations
from checks import assert_close

import fwl


@pytest.fixture(scope="module")
def organs():
    frame = organ_donations.load_pandas().data.rename(columns={"Quarter_Num": "q"})
    return frame.assign(ca=(frame.State == "California").astype(int))


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.normal(size=90), "x": rng.normal(size=90), "c": list("abc") * 30}).assign(
        g=rng.integers(0, 5, 90)
    )


def slopes(frame):
    return pd.Series({name: np.polyfit(rows.x, rows.y, 1)[0] for name, rows in frame.groupby("c")})


@pytest.mark.parametrize(
    "term",
    [
        "C(q, Treatment(3)):ca",
        "ca:C(q, contr.treatment(base=3))",
        "C(q, contr.SAS(3)):ca",
        "C(q, Treatment('3')):ca",
        "C(q, levels=[3, 1, 2, 4, 5, 6]):ca",
        "C(ca):C(q, Treatment(3))",
        "C(q, Treatment(3)):I(State == 'California')",
    ],
)
@pytest.mark.filterwarnings("error::fwl.FwlWarning")
def test_an_event_study(organs, term):
    coefficients = fwl.regress(f"Rate ~ {term} | State + q", organs).coef()
    assert len(coefficients) == 5
    assert coefficients.filter(like="[T.4]").item() == pytest.approx(-0.021565, abs=5e-7)


@pytest.mark.filterwarnings("ignore:Not identified")
def test_an_event_study_with_its_dummies_written_out(organs):
    for formula, controls in [("+ C(State) + C(q)", None), ("", "C(State) + C(q)")]:
        fit = fwl.regress(f"Rate ~ C(q, Treatment(3)):ca {formula}", organs, controls=controls)
        assert fit.coef()["C(q, Treatment(3))[T.4]:ca"] == pytest.approx(-0.021565, abs=5e-7)


@pytest.mark.parametrize("kind", ["parquet", "dask"])
def test_a_streamed_event_study(organs, kind, tmp_path, monkeypatch):
    formula = "Rate ~ C(q, Treatment(3)):ca | State + q"
    expected = fwl.regress(formula, organs).coef()
    assert_close(fwl.regress(formula, sources.build(kind, organs, tmp_path, monkeypatch)).coef(), expected)


def test_slopes_are_the_base_and_differences_from_it(frame):
    own, fit = slopes(frame), fwl.regress("y ~ C(c, Treatment('b')):x | c", frame)
    assert list(fit.coef().index) == ["x", "C(c, Treatment('b'))[T.a]:x", "C(c, Treatment('b'))[T.c]:x"]
    assert_close(fit.coef(), [own.b, own.a - own.b, own.c - own.b])
    assert_close(fit.predict(frame), fwl.regress("y ~ c:x | c", frame).fitted())


def test_sum_contrasts_in_a_product(frame):
    own = slopes(frame)
    fit = fwl.regress("y ~ C(c, contr.sum):x | c", frame)
    assert_close(fit.coef(), [own.mean(), own.a - own.mean(), own.b - own.mean()])


def test_an_absorbed_slope_is_the_slope_of_the_base(frame):
    written = frame.assign(xa=frame.x * (frame.c == "a"), xc=frame.x * (frame.c == "c"))
    expected = fwl.regress("y ~ xa + xc | g[x]", written).coef().to_numpy()
    assert_close(fwl.regress("y ~ C(c, Treatment('b')):x | g[x]", frame).coef(), expected)


def test_a_date_as_the_base(frame):
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.g, "D")
    fit = fwl.regress("y ~ C(day, Treatment('2020-01-03'))", frame)
    assert_close(fit.coef()["Intercept"], frame.y[frame.g == 2].mean())


def test_levels_order_the_means_of_a_model_without_an_intercept(frame):
    fit = fwl.regress("y ~ 0 + C(c, levels=['c', 'a', 'b'])", frame)
    assert_close(fit.coef(), frame.groupby("c").y.mean()[["c", "a", "b"]].to_numpy())


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("0 + C(c, Treatment('b'))", "without an intercept"),
        ("0 + C(c, contr.sum)", "without an intercept"),
        ("C(c, Treatment('z'))", "base 'z' is not in the rows used"),
        ("C(c, Treatment('z')):x", "base 'z' is not in the rows used"),
        ("C(c, Treatment('b')) + np.sqrt(1 / (c != 'b'))", "base 'b' is not in the rows used"),
        ("C(c, levels=['z', 'a', 'b', 'c'])", "base 'z' is not in the rows used"),
        ("C(c, contr.poly, levels=['a', 'z', 'b', 'c'])", "level 'z' is not in the rows used"),
        ("C(c, levels=['a', 'b'])", "leaves out 'c'"),
        ("C(c, Treatment('b')):I(x * (c != 'b'))", "zero in every row of its base"),
        ("C(c, 'b')", r"Treatment\('b'\)"),
        ("C(c, Treatment(b))", "text needs quotes"),
        ("C(c, ref='b')", "ref"),
        ("x | C(c, Treatment('b'))", "no base"),
        ("hashed(c, 2, contr.sum)", "contrasts"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not a finite number")
def test_a_base_that_cannot_be_honoured_is_refused(frame, terms, cause):
    with pytest.raises(fwl.FwlError, match=cause):
        fwl.regress(f"y ~ {terms}", frame)
