"""Values are never taken for names: they are used, or refused in plain words."""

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
