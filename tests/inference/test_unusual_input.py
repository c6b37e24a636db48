"""Column types and formulas off the beaten path, each against the same model written plainly."""

import uuid
from decimal import Decimal

import designs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from checks import assert_close

import fwl


@pytest.fixture
def frame():
    frame = designs.panel(0, units=20, periods=12, gaps=False).frame.sort_index()
    return frame.assign(period=frame.index % 12, flag=frame.c0 > 0, text=np.array(list("uvwx"))[frame.d])


def assert_same(fit, plain):
    assert (fit.nobs, fit.df_resid) == (plain.nobs, plain.df_resid)
    assert_close(fit.resid(), plain.resid())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trend", [lambda d: 2010 + d.period % 4, lambda d: 40.7 + d.t / 50])
def test_single_precision_never_costs_a_real_column(frame, trend):
    single = frame.assign(u=trend(frame).astype("f4"))
    double = single.astype({"u": float})
    for formula, controls in (("y ~ x0", "u + I(u**2) + I(u**3)"), ("y ~ x0 + u + I(u**2)", None)):
        assert_same(fwl.regress(formula, single, controls=controls), fwl.regress(formula, double, controls=controls))


@pytest.mark.parametrize(
    "model", ["age | unit + year", "I(age/10) | unit + year", "center(age) | unit + year", "year | unit[age]"]
)
def test_single_precision_noise_gets_no_coefficient(frame, model):
    born = np.random.default_rng(1).uniform(1940, 1980, 20)[frame.unit]
    frame = frame.assign(year=2000 + frame.period, age=(2000 + frame.period - born).astype("f4"))
    with pytest.warns(fwl.FwlWarning, match="Not identified"):
        assert fwl.regress(f"y ~ x0 + {model}", frame).coef().isna().tolist() == [False, True]
    assert fwl.regress("y ~ x0 | unit[age, year]", frame).df_resid == 240 - 41


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ z0:C(flag) + [d0 ~ z0 + z2]", "y ~ z0 + I(z0*flag) + [d0 ~ z2]"),
        ("y ~ 0 + [C(d0 > 0) ~ C(z0 > 0)]", "y ~ [I(d0 > 0) ~ I(z0 > 0)]"),
        ("y ~ x0 + [d0 ~ z0] - 1", "y ~ 0 + x0 + [d0 ~ z0]"),
        ("y ~ x0 | c | (d0 ~ z0)", "y ~ [d0 ~ z0] + x0 | c"),
        ("y ~ x0 | 1 | d0 ~ z0", "y ~ x0 + [d0 ~ z0]"),
    ],
)
def test_instrument_formulas(frame, formula, plain):
    assert_same(fwl.regress(formula, frame), fwl.regress(plain, frame))


TRANSFORMS = {
    "C((100 + c).astype(str).str[-1])": lambda d: d.c.astype("category"),
    "C((10**18 + 10*unit + c) // 10)": lambda d: d.unit.astype("category"),
    "C(unit * 10**17 + d)": lambda d: (d.unit * 10 + d.d).astype("category"),
    "I((c + 10**9) * (c + 10**10) * (c + 1))": lambda d: (d.c + 1e9) * (d.c + 1e10) * (d.c + 1),
    "I(c & 1)": lambda d: d.c % 2,
    "I(flag + (c > 2))": lambda d: d.flag * 1 + (d.c > 2),
    "I(~flag & (c > 2))": lambda d: ~d.flag & (d.c > 2),
    "x1.where(flag, 0)": lambda d: d.x1 * d.flag,
    "np.square(small)": lambda d: d.small.astype(float) ** 2,
    "x1.apply(lambda v: v * v)": lambda d: d.x1**2,
    "np.log(Sepal.Length)": lambda d: np.log(d.w),
    "gappy.fillna(0)": lambda d: d.gappy.fillna(0),
    "np.where(np.isnan(gappy), 1, gappy > 0)": lambda d: d.gappy.isna() | (d.gappy > 0),
    "np.where(flag, gappy, 0)": lambda d: d.gappy.where(d.flag, 0),
    "np.where(gappy > 0, 1, 0)": lambda d: (d.gappy > 0).astype(float).where(d.gappy.notna()),
}


@pytest.mark.filterwarnings("ignore:.*not a finite number")
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("term", TRANSFORMS)
def test_transforms_mean_what_they_say(frame, term, library):
    frame = frame.assign(
        gappy=frame.x1.where(frame.c > 0), small=(frame.unit * 6).astype("i1"), **{"Sepal.Length": frame.w}
    )
    expected = fwl.regress("y ~ x0 + made", frame.assign(made=TRANSFORMS[term](frame)))
    assert_same(fwl.regress(f"y ~ x0 + {term}", library(frame)), expected)


ID_TYPES = {
    "uuid": lambda ids: pd.Series([uuid.UUID(int=i) for i in ids]),
    "tuple": lambda ids: pd.Series([(i, i + 1) for i in ids]),
    "object": lambda ids: pl.Series([f"id {i}" for i in ids], dtype=pl.Object),
    "int128": lambda ids: pl.Series([2**100 + i for i in ids], dtype=pl.Int128),
    "binary": lambda ids: pl.Series([bytes([i]) for i in ids]),
    "struct": lambda ids: pl.Series([{"a": i} for i in ids]),
    "runs": lambda ids: pc.run_end_encode(pa.array(ids)),
    "decimal": lambda ids: [Decimal(i) / 4 for i in ids],
}


@pytest.mark.parametrize("kind", ID_TYPES)
def test_ids_of_any_type(frame, kind):
    data = {"y": frame.y.to_numpy(), "x0": frame.x0.to_numpy(), "k": ID_TYPES[kind](frame.c.tolist())}
    fit = fwl.regress("y ~ x0 | k", data, cluster="k")
    assert_close(fit.se(), fwl.regress("y ~ x0 | c", frame, cluster="c").se())
    assert len(fit.fixef()["k"]) == 6


def test_categories_as_times(frame):
    fiscal = pd.Categorical((frame.period + 6) % 12 + 1, [*range(7, 13), *range(1, 7)], ordered=True)
    with pytest.raises(fwl.FwlError, match="another order"):
        fwl.regress("y ~ x0", frame.assign(k=fiscal), vcov=fwl.DriscollKraay("k", 3))
    typed = frame.assign(k=("2020-" + (frame.period + 1).astype(str)).astype("category"))
    errors = [fwl.regress("y ~ x0", typed, vcov=fwl.DriscollKraay(time, 3)).se() for time in ("k", "period")]
    assert_close(*errors)


def test_predictions_with_degenerate_slopes(frame):
    aged = frame.assign(age=frame.period + 30.3 + frame.unit * 0.7)
    fit = fwl.regress("y ~ x0 | unit[period, age]", aged)
    assert_close(fit.predict(aged), fit.fitted())
    flat = frame.assign(t=frame.t * (frame.unit > 0), c0=frame.c0 * (frame.unit > 0))
    assert fwl.regress("y ~ x0 | unit[t, c0]", flat).predict(flat.head(1).assign(t=5, c0=-5)).isna().all()


def test_a_control_named_like_a_formula(frame):
    fit = fwl.regress("y ~ x0", frame.assign(**{"c0-c1": frame.x1}), controls="c0-c1")
    assert_same(fit, fwl.regress("y ~ x0 + x1", frame))


def test_a_term_that_only_the_rounding_of_a_control_tells_from_it(frame):
    with pytest.warns(fwl.FwlWarning, match="'c0' is collinear"):
        fwl.regress("y ~ x0 + c0", frame.assign(rounded=frame.c0.astype("f4")), controls="rounded")


def test_cr2_with_nothing_to_report(frame):
    assert fwl.regress("y ~ 1 | unit", frame, vcov="cr2", cluster="c").tidy().empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: fwl.regress("y ~ I(x0 - x0.mean())", d).predict(d), "other rows"),
        (lambda d: fwl.regress("y ~ x0", d).with_vcov(cluster="later"), "as it was when fitted"),
        (lambda d: fwl.regress("y ~ x0", d.assign(c0=d.c0 * 1e-170), controls="c0"), "too small"),
        (lambda d: fwl.regress("y ~ i.c", d), r"i\(c\)"),
        (lambda d: fwl.regress("y ~ x0", d, controls=5), "controls must"),
        (lambda d: fwl.regress("y ~ x0", d, cluster=d.c), "must .* a column"),
        (lambda d: fwl.regress("y ~ x0", d).test(None), "Cannot read"),
        (lambda d: fwl.regress("y ~ x0", d, cluster="c").wild_bootstrap(["x0"]), "one term"),
    ],
)
def test_refusals(frame, call, message):
    with pytest.raises(fwl.FwlError, match=message):
        call(frame)
