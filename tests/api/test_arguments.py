"""Values are never taken for names: they are used, or refused in plain words."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_close

import fwl

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 3)), columns=list("yxz")).assign(g=np.arange(40) % 4)

VALUES = {
    "pandas frame": -FRAME[["z"]],
    "polars frame": pl.from_pandas(-FRAME[["z"]]),
    "Arrow table": pa.table(-FRAME[["z"]]),
    "dict": {"z": -FRAME.z.to_numpy()},
    "Series": -FRAME.z,
    "polars Series": pl.Series("z", -FRAME.z),
    "array": -FRAME.z.to_numpy(),
    "matrix": -FRAME[["z"]].to_numpy(),
    "nullable array": (-FRAME.z).astype("Float64").array,
    "list": list(-FRAME.z),
}
NEITHER = {
    "expression": -pl.col("z"),
    "expressions": [pl.col("z")],
    "lazy frame": pl.from_pandas(FRAME[["z"]]).lazy(),
    "list of Series": [FRAME.x, FRAME.z],
    "name and Series": ["x", FRAME.z],
    "text that spells columns": pd.Series(["x", "z"] * 20),
    "number": 1.5,
    "function": np.log,
}
CALLS = {
    "regress controls": lambda value: fwl.regress("y ~ x", FRAME, controls=value),
    "regress weights": lambda value: fwl.regress("y ~ x", FRAME, weights=value),
    "regress weight_kind": lambda value: fwl.regress("y ~ x", FRAME, weight_kind=value),
    "regress cluster": lambda value: fwl.regress("y ~ x", FRAME, cluster=value),
    "regress threads": lambda value: fwl.regress("y ~ x", FRAME, threads=value),
    "partial label": lambda value: fwl.regress("y ~ x", FRAME).partial("x").influential(label=value),
    "fama_macbeth time": lambda value: fwl.fama_macbeth("y ~ x", FRAME, time=value),
    "fama_macbeth controls": lambda value: fwl.fama_macbeth("y ~ x", FRAME, time="g", controls=value),
    "screen controls": lambda value: fwl.screen(FRAME, "y", "x", controls=value),
    "screen y": lambda value: fwl.screen(FRAME, value, "x"),
    "screen signals": lambda value: fwl.screen(FRAME, "y", value),
    "regress singletons": lambda value: fwl.regress("y ~ x", FRAME, singletons=value),
    "Projection columns": lambda value: fwl.Projection(FRAME, columns=value),
    "Projection time": lambda value: fwl.Projection(FRAME, window=5, time=value),
    "batches": lambda value: fwl.Projection(FRAME).batches(value),
} | {
    f"residualize {name}": lambda value, name=name: fwl.residualize(FRAME, "y", **{name: value})
    for name in ("controls", "absorb", "by", "weights", "min_size", "lag", "standardize", "proportion")
}


@pytest.mark.parametrize("call", CALLS)
def test_values_are_refused_where_names_belong(call):
    for value in (VALUES | NEITHER).values():
        with pytest.raises(fwl.FwlError, match=r"must|is the share"):
            CALLS[call](value)


def public_calls():
    """Every public function and method that takes arguments, with some that work."""
    fit, iv = (fwl.regress(formula, FRAME, cluster="g") for formula in ("y ~ x + z", "y ~ [x ~ z]"))
    premia, projection = fwl.fama_macbeth("y ~ x", FRAME, time="g"), fwl.Projection(FRAME, controls="z")
    partial, term = fit.partial("x"), {"term": "x"}
    return [
        (fwl.regress, {"formula": "y ~ x", "data": FRAME}),
        (fwl.screen, {"data": FRAME, "y": "y", "signals": "x", "by": "g"}),
        (fwl.fama_macbeth, {"formula": "y ~ x", "data": FRAME, "time": "g"}),
        (fwl.residualize, {"data": FRAME, "columns": "y"}),
        (fwl.compare, {"small": fwl.regress("y ~ x", FRAME), "big": fit}),
        (fwl.table, {"fits": [fit]}),
        (fwl.NeweyWest, {"time": "g"}),
        (fit.with_vcov, {"vcov": "cr1", "cluster": "g"}),
        (fit.test, {"restrictions": "x"}),
        (fit.wild_bootstrap, term | {"reps": 9}),
        (fit.partial, {"terms": "x"}),
        (fit.f_test, {"block": "z"}),
        (fit.explain, term),
        (fit.omitted_bias, term),
        (fit.sensitivity, term),
        (fit.sensitivity("x").adjusted, {"r2_term": 0.1, "r2_outcome": 0.1}),
        (projection.diagnose, {"columns": "x"}),
        *((method, {}) for method in (fit.tidy, fit.summary, fit.predict, iv.anderson_rubin, partial.influential)),
        *((method, {}) for method in (premia.tidy, premia.by_period, fit.test("x").rejects)),
    ]


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
def test_no_argument_gives_a_raw_exception():
    raw = []
    for call, good in public_calls():
        call(**good)
        for name in inspect.signature(call).parameters:
            for kind, value in (VALUES | NEITHER | {"none": None, "word": "nothing", "negative": -1}).items():
                try:
                    call(**good | {name: value})
                except fwl.FwlError:
                    pass
                except Exception as error:
                    raw.append(f"{call.__name__}({name}={kind}): {error!r}")
    assert not raw, "\n".join(raw)


@pytest.mark.parametrize("method", ["partial", "explain", "f_test", "omitted_bias", "sensitivity"])
def test_a_frame_does_not_name_a_term(method):
    with pytest.raises(fwl.FwlError, match="Name terms"):
        getattr(fwl.regress("y ~ x + z", FRAME), method)(VALUES["pandas frame"])


@pytest.mark.parametrize("kind", VALUES)
def test_residualize_uses_values(kind):
    result = fwl.residualize(FRAME, VALUES[kind], controls="x")
    assert_close(
        np.ravel(result["z"] if kind in ("dict", "Arrow table") else result), -fwl.regress("z ~ x", FRAME).resid()
    )


@pytest.mark.parametrize("kind", NEITHER)
def test_residualize_refuses_what_is_neither_names_nor_values(kind):
    with pytest.raises(fwl.FwlError, match="must"):
        fwl.residualize(FRAME, NEITHER[kind], controls="x")


@pytest.mark.parametrize(
    "holder", [list, tuple, set, iter, np.array, pd.Index, pd.Series, lambda n: dict.fromkeys(n).keys()]
)
def test_names_in_any_collection(holder):
    expected = fwl.residualize(FRAME, "y", controls="x + z")
    assert_close(fwl.residualize(FRAME, holder(["y"]), controls=holder(["x", "z"])), expected)


def test_columns_labelled_by_numbers():
    numbered = FRAME.rename(columns={"x": 0, "z": 1})
    assert_close(fwl.residualize(numbered, "y", controls=[0, 1]), fwl.residualize(FRAME, "y", controls="x + z"))
