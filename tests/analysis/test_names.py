"""How terms are named, what is refused, and data of every kind."""

import pickle

import designs
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close

import fwl

ANALYSES = {
    "partial": lambda fit, term: fit.partial(term),
    "explain": lambda fit, term: fit.explain(term),
    "f_test": lambda fit, term: fit.f_test(term),
    "omitted_bias": lambda fit, term: fit.omitted_bias(term),
    "sensitivity": lambda fit, term: fit.sensitivity(term),
}


@pytest.fixture
def data():
    return designs.draw(0, missing=False).frame


@pytest.mark.parametrize("name", ANALYSES)
def test_refusals(name, data):
    analyse, fit = ANALYSES[name], fwl.regress("y ~ x0 + x1", data)
    with pytest.raises(fwl.FwlError, match="Did you mean 'x0'"):
        analyse(fit, "X0")
    with pytest.raises(fwl.FwlError, match="intercept"):
        analyse(fit, "Intercept")
    for nothing in ("", [], None, 3):
        with pytest.raises(fwl.FwlError, match="Name terms"):
            analyse(fit, nothing)
    with pytest.raises(fwl.FwlError, match="instrument"):
        analyse(fwl.regress("y ~ x0 + [d0 ~ z0]", data), "z0" if name == "partial" else "x0")


def test_names_as_people_write_them(data):
    data = data.rename(columns={"x1": "a + b", "c0": "é x"})
    fit = fwl.regress("y ~ x0 + `a + b` + `é x` + x0:c1 + C(d) | b^c + cl2[t]", data)
    for spellings in (
        ["a + b", "`a + b`", ["a + b"]],
        ["é x + c^b", "`é x` + b:c", ["é x", "b^c"]],
        ["x0:c1", "c1:x0"],
        ["cl2", "cl2[t]"],
        ["C(d)", "C(d)[T.1] + C(d)[T.2] + C(d)[T.3]"],
    ):
        assert len({fit.f_test(block).statistic for block in spellings}) == 1
    assert_close(fit.explain("C(d)[T.2]").table().slope["both"], fit.coef()["C(d)[T.2]"])
    with pytest.raises(fwl.FwlError, match="3 coefficients"):
        fit.explain("C(d)")
    with pytest.raises(fwl.FwlError, match="is absorbed"):
        fit.partial("cl2")
    with pytest.raises(fwl.FwlError, match="must stay in both"):
        fit.omitted_bias("x0", "x0 + cl2")
    with pytest.raises(fwl.FwlError, match="overlap"):
        fit.omitted_bias("x0", {"one": "cl2", "two": "cl2 + C(d)"})


def test_a_control_that_is_not_identified(data):
    fit = fwl.regress("y ~ x0", data.assign(total=data.c0 + data.c1), controls="c0 + c1 + total")
    for name in ("c0", "total"):
        with pytest.raises(fwl.FwlError, match="collinear"):
            fit.partial(name)


def test_units_never_matter(data):
    scaled = data.assign(x0=data.x0 * 1e-7 + 1e-3, y=data.y * 1e-7, x1=data.x1 * 1e9, w=data.w * 1e-12)
    fits = [fwl.regress("y ~ x0 + x1 | a + c", frame, weights="w", cluster="cl") for frame in (data, scaled)]
    for analyse in (
        lambda fit: fit.explain("x0").table().iloc[:, :5],
        lambda fit: fit.omitted_bias("x0").table().iloc[:, :3],
    ):
        pd.testing.assert_frame_equal(*map(analyse, fits), rtol=1e-7)


def test_data_changed_after_the_fit(data):
    arrays = {name: data[name].to_numpy().copy() for name in ("y", "x0", "x1")}
    fit = fwl.regress("y ~ x0 + x1", arrays)
    arrays["x0"] += 1
    with pytest.raises(fwl.FwlError, match="has changed"):
        fit.explain("x0")


def figures(fit):
    partial = fit.partial("x0")
    return [
        sources.to_pandas(partial.rx),
        sources.to_pandas(fit.partial(["x0", "x1"]).rx),
        partial.influential(3, label="cl").reset_index(),
        fit.explain("x0").table(),
        fit.with_vcov("hc1").f_test("x1 + a").statistic,
        fit.omitted_bias("x0").table(),
        fit.sensitivity("x0", "b").table(),
    ]


@pytest.mark.parametrize("kind", ["parquet", "dask", "pickle"])
def test_every_source_gives_the_same(kind, tmp_path, monkeypatch):
    design = designs.draw(1, shape="crossed", effects=2, weighting="analytic", missing=True).but(absorb=("a", "b[t]"))
    fit = design.fit(cluster="cl")
    if kind == "pickle":
        other = pickle.loads(pickle.dumps(fit))
    else:
        other = design.fit(sources.build(kind, design.frame, tmp_path, monkeypatch), cluster="cl")
    for found, expected in zip(figures(other), figures(fit), strict=True):
        assert_close(np.asarray(found, float), np.asarray(expected, float), 1e-9)
