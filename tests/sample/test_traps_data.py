"""Input that is easily misread: holes, large ids, odd names, unused levels, a table that changes."""

import designs
import numpy as np
import oracle
import pandas as pd
import pyarrow as pa
import pytest
from checks import assert_close, assert_covariance, assert_estimates, assert_same_fit
from frames import KINDS

import fwl


@pytest.fixture
def frame():
    return designs.draw(0, shape="crossed", missing=False).frame.reset_index(drop=True)


@pytest.mark.parametrize("weight", [1, 3])
def test_a_lone_row_is_a_singleton_only_if_it_stands_for_one(frame, weight):
    frame["w"] = 1
    frame.loc[5, ["b", "w"]] = [999, weight]
    fit = fwl.regress("y ~ x0 | b", frame, weights="w", weight_kind="frequency", vcov="hc1")
    assert fit.nobs == 239 + (3 if weight == 3 else 0)
    assert_same_fit(fit, fwl.regress("y ~ x0 | b", frame.loc[frame.index.repeat(frame.w)], vcov="hc1"))


@pytest.mark.parametrize("kind", KINDS)
def test_holes_in_every_column(frame, kind, tmp_path):
    used = ["y", "x0", "c0", "w", "b", "cl"]
    columns = {name: frame[name].astype(float).tolist() for name in [*used, "x1"]}
    holes = [(name, hole) for name in used for hole in (None, np.nan, np.inf, -np.inf)]
    if kind == "csv":  # ids in a text file are text, where "inf" is a name like any other
        holes = [(name, hole) for name, hole in holes if name not in ("b", "cl") or hole is None]
    for row, (name, hole) in enumerate(holes):
        columns[name][row] = hole
    columns["x1"][-1] = None  # not used, so it drops nothing
    model = {"controls": "c0", "weights": "w", "cluster": "cl"}
    fit = fwl.regress("y ~ x0 | b", KINDS[kind](pa.table(columns), tmp_path), **model)
    assert sum(fit.dropped_rows.values()) == len(holes)
    assert_same_fit(fit, fwl.regress("y ~ x0 | b", frame[len(holes) :], **model))
    assert list(np.flatnonzero(np.isnan(np.asarray(fit.resid(), float)))) == list(range(len(holes)))


@pytest.mark.parametrize("kind", KINDS)
def test_ids_above_two_to_the_53_with_a_null(frame, kind, tmp_path):
    ids = [None] + [2**62 + int(level) for level in frame.b[1:]]
    table = pa.table({"y": frame.y, "x0": frame.x0, "b": pa.array(ids, pa.int64())})
    fit = fwl.regress("y ~ x0 | b", KINDS[kind](table, tmp_path), cluster="b")
    assert_same_fit(fit, fwl.regress("y ~ x0 | b", frame[1:], cluster="b"))


def test_cells_whose_joined_names_collide(frame):
    frame = frame.assign(p=np.array(["u_v", "u"])[frame.c % 2], q=np.array(["w", "v_w"])[frame.d % 2], p_q=frame.x1)
    ref = oracle.fit(frame, "y", ["x0", "p_q"], absorb=["p^q"])
    fit = fwl.regress("y ~ x0 + p_q | p^q", frame, cluster="p^q")
    assert fit.df_resid == 240 - 2 - 4
    assert_estimates(fit, ref)
    assert_covariance(fit, ref.cr1("p^q"))


def test_cells_of_ids_whose_product_overflows(frame):
    wide = frame.assign(c=frame.c * 2**32, d=frame.d * 2**32)
    assert_same_fit(fwl.regress("y ~ x0 | c^d", wide), fwl.regress("y ~ x0 | c^d", frame))


def test_back_quoted_names(frame):
    names = {"y": "net pay", "x0": "a|b", "x1": "größe ~ 2", "c0": "r+d", "b": "firm | site", "c": "année", "d": "x^y"}
    odd = frame.rename(columns=names | {"w": "w (kg)", "cl": "city + state"})
    formula = "`net pay` ~ `a|b` + `größe ~ 2` + np.log(`w (kg)`) | `firm | site` + `année`^`x^y`"
    fit = fwl.regress(formula, odd, controls="`r+d`", weights="w (kg)", cluster="city + state")
    plain = fwl.regress("y ~ x0 + x1 + np.log(w) | b + c^d", frame, controls="c0", weights="w", cluster="cl")
    assert list(fit.coef().index[:2]) == ["a|b", "größe ~ 2"]
    assert_same_fit(fit, plain)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cause", ["unused", "missing", "zero_weight", "singleton"])
def test_the_base_is_the_first_level_in_use(frame, cause):
    frame["kind"] = pd.Categorical(np.array(list("qrst"))[frame.d], categories=list("pqrst"))
    if cause != "unused":
        column, value = {"missing": ("y", np.nan), "zero_weight": ("w", 0.0), "singleton": ("b", 999)}[cause]
        frame.loc[0, "kind"], frame.loc[0, column] = "p", value
    fit = fwl.regress("y ~ kind | b", frame, weights="w")
    assert list(fit.coef().index) == ["kind[T.r]", "kind[T.s]", "kind[T.t]"]
    written = frame.assign(**{name: frame.kind == name for name in "rst"})
    assert_close(fit.coef(), oracle.fit(written, "y", list("rst"), absorb=["b"], weights="w").coef)


def test_a_continuous_column_right_of_the_bar(frame):
    frame.loc[:9, "c0"] = [0.5, 1.5] * 5
    with pytest.raises(fwl.FwlError, match=r"(?s)c0.*controls"):
        fwl.regress("y ~ x0 | c0", frame)


LATER = {
    "coef": lambda fit: fit.coef(),
    "se": lambda fit: fit.se(),
    "resid": lambda fit: fit.resid(),
    "fitted": lambda fit: fit.fitted(),
    "hc1": lambda fit: fit.with_vcov(vcov="hc1").se(),
    "cr1": lambda fit: fit.with_vcov(cluster="b").se(),
}


@pytest.mark.parametrize("column", ["y", "x0", "c0", "w", "b"])
@pytest.mark.parametrize("change", ["array_one_value", "array_swap", "frame_one_value", "frame_column"])
def test_changing_the_data_after_the_fit(frame, column, change):
    def regress(data):
        return fwl.regress("y ~ x0 | b + c", data, controls="c0", weights="w")

    untouched = regress(frame.copy(deep=True))
    data = {name: values.to_numpy().copy() for name, values in frame.items()} if "array" in change else frame
    fit = regress(data)
    if change == "array_one_value":
        data[column][101] += 1
    elif change == "array_swap":
        data[column][[100, 103]] = data[column][[103, 100]]
    elif change == "frame_one_value":
        data.loc[101, column] += 1
    else:
        data[column] = data[column].to_numpy()[::-1]
    for result in LATER.values():
        try:
            actual = result(fit)
        except fwl.FwlError as refusal:
            assert "chang" in str(refusal)
        else:
            assert_close(actual, result(untouched), 1e-12)


def test_changing_a_result_does_not_change_the_fit(frame):
    fit = fwl.regress("y ~ x0 | b", frame)
    for method in (fit.coef, fit.se, fit.vcov, fit.resid):
        before, handed_out = method().to_numpy().copy(), method()
        handed_out.iloc[0] = 99.0
        np.testing.assert_array_equal(method(), before)


@pytest.mark.parametrize("index", ["shuffled", "text", "repeated"])
def test_residuals_land_on_their_rows(index):
    design = designs.draw(1, shape="sparse", effects=2, missing=True)
    order = np.random.default_rng(0).permutation(len(design.frame))
    design.frame.index = {"shuffled": order, "text": order.astype(str), "repeated": order // 2}[index]
    fit, expected = design.fit(), design.reference().resid
    design.frame["r"] = fit.resid()
    assert fit.resid().index.equals(design.frame.index)
    assert_close(design.frame.r, expected)


def test_a_column_named_like_the_constant(frame):
    fit = fwl.regress("y ~ Intercept", frame.rename(columns={"x0": "Intercept"}))
    assert fit.coef().index.is_unique
    assert_same_fit(fit, fwl.regress("y ~ x0", frame))
