"""No result depends on the order of the rows: code that may read it is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close

import fwl
from fwl.data.table import Table
from fwl.formula.expression import expression
from fwl.sample.values import Values

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 40


def draw():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.normal(size=ROWS) for name in "yzw"})
    frame["x"] = np.where(rng.random(ROWS) < 0.2, np.nan, rng.integers(1, 6, ROWS))  # with ties and gaps
    frame["k"], frame["g"] = rng.integers(0, 5, ROWS), np.arange(ROWS) % 4
    frame["s"] = rng.choice(["a b", "c", "dd"], ROWS)
    frame["t"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, ROWS), "D")
    return frame


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def every_call():
    """Each numpy function and pandas method, in each of the ways that it is likely to be typed."""
    for name in public(np):
        for arguments in ("x", "k", "x, 1", "z, k", "k, [1, 3]", "[z, k], axis=0", "[1, 3], k"):
            yield f"np.{name}({arguments})"
        yield from (f"z.apply(np.{name})", f"z.groupby(g).transform(np.{name})")
    for name in public(pd.Series):
        for arguments in ("", "1", "k", "1, 2", "[1, 2]", "0, limit=1"):
            yield from (f"x.{name}({arguments})", f"z.groupby(g).{name}({arguments})")
        yield from (f"(x + 0).{name}", f"x.apply('{name}')", f"x.groupby(g).transform('{name}')")
        yield from (f"x.groupby(g).transform(lambda v: v.{name}())", f"k.map(x.groupby(k).{name}())")
    for name in public(pd.Series.str):
        yield from (f"s.str.{name}()", f"s.str.{name}('c')")
    for name in public(pd.Series.dt):
        yield from (f"t.dt.{name}", f"t.dt.{name}()")


def evaluated(variable, frame):
    raws = Values(Table(frame), {}).raw(variable).values()
    return pd.concat([pd.Series(raw) if isinstance(raw, np.ndarray) else raw.to_pandas() for raw in raws], axis=1)


def test_every_function_is_refused_or_ignores_the_order_of_rows():
    frame, accepted = draw(), 0
    order = np.random.default_rng(1).permutation(ROWS)
    shuffled, half = frame.iloc[order], frame.iloc[: ROWS // 2]
    for call in every_call():
        for code in (call, f"w - {call}"):
            try:
                variable = expression(code)
                values = evaluated(variable, frame)
            except fwl.FwlError:
                continue
            accepted += 1
            others = [(shuffled, order), *[(half, np.arange(len(half)))] * variable.row_wise]
            for other, rows in others:
                expected = values.iloc[rows].reset_index(drop=True)
                pd.testing.assert_frame_equal(
                    evaluated(variable, other), expected, check_dtype=False, rtol=1e-10, atol=1e-12, obj=code
                )
            break
    assert accepted > 400


ORDERED = [
    "x.shift(1)",
    "x.diff()",
    "x.cumsum()",
    "x.rolling(3).mean()",
    "x.ffill()",
    "np.roll(x, 1)",
    "np.add.accumulate(x)",
    "x.rank(method='first')",
    "x.groupby(g).shift()",
    "x.groupby(g).transform('first')",
    "I(x.values[::-1])",
    "I(x - x[0])",
    "I(x - x[x > 0][3])",
    "I(x[k])",
    "k.map(z)",
    "I(x * np.arange(40))",
    "I(x + np.random.normal(size=40))",
    "scale(x.shift())",
    "C(k.shift())",
]


@pytest.mark.parametrize("code", ORDERED)
def test_the_refusal_gives_the_way_out(code):
    with pytest.raises(fwl.FwlError, match=r"order of the rows.*Compute the column beforehand"):
        fwl.regress(f"y ~ {code}", draw())


@pytest.mark.parametrize(
    "call",
    [
        lambda d: fwl.regress("lag(y) ~ x", d),
        lambda d: fwl.regress("y ~ z", d, controls="lag(x)"),
        lambda d: fwl.regress("y ~ z | g[lag(x)]", d),
        lambda d: fwl.regress("y ~ z | g^lag(k)", d),
        lambda d: fwl.regress("y ~ [z ~ lag(x)]", d),
        lambda d: fwl.regress("y ~ 1 | g | lag(x) ~ z", d),
        lambda d: fwl.fama_macbeth("y ~ x.shift()", d, time="g"),
        lambda d: fwl.residualize(d, "y", controls="x.diff()", by="g"),
        lambda d: fwl.screen(d, "y", "z", absorb="lag(k)"),
    ],
)
def test_every_place_that_takes_code_refuses(call):
    with pytest.raises(fwl.FwlError, match=r"order of the rows|needs the order in time"):
        call(draw())


ORDER_FREE = {
    "I(z - z.mean())": lambda f: f.z - f.z.mean(),
    "I(x.rank(pct=True))": lambda f: f.x.rank(pct=True),
    "z.clip(*z.quantile([0.1, 0.9]))": lambda f: f.z.clip(*f.z.quantile([0.1, 0.9])),
    "x.fillna(value=x.median())": lambda f: f.x.fillna(f.x.median()),
    "I(x.fillna(0) - x.mean())": lambda f: f.x.fillna(0) - f.x.mean(),
    "x.fillna(x.mode()[0])": lambda f: f.x.fillna(f.x.mode()[0]),
    "x.fillna(0).abs()": lambda f: f.x.fillna(0),
    "I(z / z[(g == 0) & (k > 0)].mean())": lambda f: f.z / f.z[(f.g == 0) & (f.k > 0)].mean(),
    "z.groupby([g, s]).transform('mean')": lambda f: f.groupby(["g", "s"]).z.transform("mean"),
    "z.groupby(g).transform(lambda v: v / v.std())": lambda f: f.z / f.groupby("g").z.transform("std"),
    "np.digitize(z, np.quantile(z, [0.3, 0.6]))": lambda f: np.digitize(f.z, f.z.quantile([0.3, 0.6])),
    "k.map(k.value_counts())": lambda f: f.groupby("k").k.transform("size"),
    "s.map({'c': 1, 'dd': 2, 'a b': 4})": lambda f: f.s.map({"c": 1, "dd": 2, "a b": 4}),
    "s.apply(lambda v: v[0] == 'c')": lambda f: f.s == "c",
    "I(s.str[:1] == 'c')": lambda f: f.s == "c",
    "I((t - t.min()).dt.days)": lambda f: (f.t - f.t.min()).dt.days,
    "I(t > np.datetime64('2021-01-01'))": lambda f: f.t > "2021-01-01",
    "np.select([z > 0, w > 0], [1, k], 0)": lambda f: np.select([f.z > 0, f.w > 0], [1, f.k], 0),
    "np.mean([z, w], axis=0)": lambda f: (f.z + f.w) / 2,
    "I(z * np.sqrt(2 * np.pi))": lambda f: f.z * np.sqrt(2 * np.pi),
    "x.fillna(z > 0)": lambda f: f.x.fillna(1.0 * (f.z > 0)),
    "exp10(z)": lambda f: 10**f.z,
}


@pytest.mark.parametrize("code", ORDER_FREE)
def test_code_that_ignores_the_order_is_fitted(code):
    frame = draw()
    expected = fwl.regress("y ~ made", frame.assign(made=ORDER_FREE[code](frame)))
    assert_close(fwl.regress(f"y ~ {code}", frame.sample(frac=1, random_state=0)).coef(), expected.coef().to_numpy())


@pytest.mark.parametrize(
    "code", ["z.groupby(g).transform(lambda v: w)", "I(k == k.value_counts().idxmax())", "I(z - np.subtract.reduce(z))"]
)
def test_code_that_hides_an_order(code):
    with pytest.raises(fwl.FwlError, match="order of the rows"):
        fwl.regress(f"y ~ {code}", draw())


def test_codes_of_categories_do_not_follow_their_first_rows():
    frame = pl.from_pandas(draw()).with_columns(pl.col("s").cast(pl.Categorical))
    slopes = [fwl.regress("y ~ I(s.cat.codes)", frame.sort("s", descending=down)).coef() for down in (False, True)]
    assert_close(*slopes)
