"""`double_selection`."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sources
from numpy.testing import assert_allclose
from sparse_designs import chosen_by_rows, sparse, sparse_panel

import fwl

PANEL = sparse_panel()
X = [f"x{j}" for j in range(30)]


def assert_same(ours, theirs):
    columns = ["estimate", "std_error", "p_value"]
    assert_allclose(ours.tidy()[columns], theirs.tidy()[columns], rtol=1e-8, atol=1e-12)
    assert (ours.nobs, ours.df_resid) == (theirs.nobs, theirs.df_resid)


@pytest.mark.parametrize(
    ("formula", "targets", "effects", "keep", "options"),
    [
        ("y ~ d", "y d", [], [], {}),
        ("y ~ 0 + d", "y d", None, [], {}),
        ("y ~ d + z", "y d z", [], ["k"], {"weights": "w"}),
        ("y ~ d", "y d", [], ["k"], {"cluster": ["g"]}),
        ("y ~ d | g", "y d", ["g"], [], {}),
        ("y ~ d | g + h", "y d", ["g", "h"], ["k"], {"cluster": ["g"], "weights": "w"}),
        ("y ~ d | h", "y d", ["h"], [], {"cluster": ["g", "h"]}),
        ("y ~ d | h", "y d", ["h"], [], {"cluster": ["g"], "vcov": "cr2"}),
        ("y ~ [d ~ z] | g", "y d z", ["g"], ["k"], {}),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_it_is_the_lasso_with_every_dummy_written_out(formula, targets, effects, keep, options, seed, split_finely):
    frame = sparse_panel(seed)
    if seed:
        split_finely(block_bytes=8192)
    options = {"vcov": "cr1" if "cluster" in options else "hc1"} | options
    fit = fwl.double_selection(formula, frame, controls=X, keep=keep, **options)
    dummies = [] if effects is None else [np.ones(len(frame)), *(pd.get_dummies(frame[one]) for one in effects)]
    always = np.column_stack([*dummies, frame[keep]]).astype(float)
    expected = {
        target: chosen_by_rows(frame, target, X, always, options.get("weights"), options.get("cluster", ()))
        for target in targets.split()
    }
    assert fit.selected_for == expected
    assert fit.selected == [name for name in X if any(name in chosen for chosen in expected.values())]
    assert_same(fit, fwl.regress(formula, frame, controls=keep + fit.selected, **options))


@pytest.mark.parametrize(
    ("effects", "cluster"), [("", None), ("| h", None), ("", ["g"]), ("| g", ["g"]), ("| h", ["g", "h"])]
)
def test_default_errors_are_widened_for_the_chosen_controls(effects, cluster):
    by_cluster = PANEL.groupby("g")[["x0", "x2"]].transform("mean")
    frame = PANEL.assign(c=by_cluster.x0, d=PANEL.d + 9 * by_cluster.x0 + 9 * by_cluster.x2)
    options = {"weights": "w", "cluster": cluster}
    fit = fwl.double_selection(f"y ~ d {effects}", frame, controls=[*X, "c"], keep="k", **options)
    robust = None if cluster else "hc1"
    plain = fwl.regress(f"y ~ d {effects}", frame, controls=["k", *fit.selected], vcov=robust, **options)

    root = np.sqrt(frame.w.to_numpy())[:, None]
    always = pd.get_dummies(frame[effects[-1]]) if effects else np.ones(len(frame))
    basis = np.linalg.qr(np.column_stack([always, frame[["k", *fit.selected, "d"]]]) * root)[0]
    widest = by_rows = 1 + len(fit.selected) / fit.df_resid
    for name in cluster or ():
        means = np.linalg.qr(pd.get_dummies(frame[name]).to_numpy() * root)[0]
        *controls, term = np.square(means.T @ basis[:, -len(fit.selected) - 1 :]).sum(axis=0)
        widest = max(widest, 1 / (1 - sum(controls) * term / means.shape[1]))
    assert_allclose(fit.vcov(), plain.vcov() * widest**3 / by_rows)
    assert fit.test("d = 0.5").statistic == pytest.approx(plain.test("d = 0.5").statistic * by_rows / widest**3)
    assert "widened for selection" in fit.summary()
    assert_same(fit.with_vcov("hc1"), plain.with_vcov("hc1"))
    if cluster:
        assert_same(fit.with_vcov("iid").with_vcov(cluster=cluster), fit)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_noise_does_not_draw_in_ever_more_noise(seed):
    names = [f"x{j}" for j in range(1200)]
    noise = dict(zip(["y", "d", *names], np.random.default_rng(seed).normal(size=(1202, 60)), strict=True))
    assert len(fwl.double_selection("y ~ d", noise, controls=names).selected) < 10


def test_a_refit_has_only_the_chosen_levels_of_a_category():
    frame = PANEL.assign(g=np.where(PANEL.index < 5, 99, PANEL.g), h=np.where(PANEL.index < 4, 99, PANEL.h))
    frame = frame.assign(a=frame.kind == "a")
    fit = fwl.double_selection("y ~ d | g + h", frame, controls="x2 + kind", vcov="hc1")
    assert fit.selected == ["x2", "kind[a]"]
    plain = fwl.regress("y ~ d | g + h", frame, controls="x2 + a", vcov="hc1")
    with pytest.warns(fwl.FwlWarning, match="fitted again"):
        pd.testing.assert_frame_equal(fit.variance_components().table(), plain.variance_components().table())
    bigger = fwl.regress("y ~ d | g + h", frame, controls="x2 + kind", vcov="hc1")
    assert fwl.compare(fit, bigger).statistic == pytest.approx(fwl.compare(plain, bigger).statistic)


def test_a_table_counts_the_chosen_controls():
    fit = fwl.double_selection("y ~ d", PANEL, controls="x2 + kind", keep="k")
    lines = [" ".join(line.split()) for line in str(fwl.table([fit])).splitlines()]
    assert {"Control: k yes", f"Chosen controls {len(fit.selected)}", "Candidates 5"} <= set(lines)
    assert "Control: kind yes" not in lines


def test_a_candidate_may_read_part_of_a_term_or_its_past():
    frame = PANEL.assign(t=PANEL.groupby("g").cumcount())
    fit = fwl.double_selection("y ~ d:k", frame, controls="d + k + lag(y) + lag(d):lag(k)", unit="g", time="t")
    assert fit.to_dict()["candidates"] == 4


def test_what_a_term_is_computed_from_may_be_a_candidate():
    frame = PANEL.assign(above=1.0 * (PANEL.x2 > 0))
    fit = fwl.double_selection("y ~ I(1.0 * (x2 > 0))", frame, controls=X)
    assert "x2" in fit.selected
    assert_same(fit, fwl.double_selection("y ~ above", frame, controls=X))


def test_the_keywords_of_pdslasso_point_to_ours():
    with pytest.raises(TypeError, match="Write keep="):
        fwl.double_selection("y ~ d", PANEL, controls=X, partial="k")


@pytest.mark.parametrize("cluster", [None, "g"])
def test_frequency_weights_equal_repeated_rows(cluster):
    options = {"controls": X, "keep": "k", "cluster": cluster}
    weighted = fwl.double_selection("y ~ d | h", PANEL, weights="count", weight_kind="frequency", **options)
    repeated = fwl.double_selection("y ~ d | h", PANEL.loc[PANEL.index.repeat(PANEL["count"])], **options)
    assert weighted.selected_for == repeated.selected_for
    assert_allclose(weighted.se(), repeated.se())


@pytest.mark.parametrize("formula", ["y ~ d", "y ~ d | g + h"])
def test_units_origins_row_order_and_the_library_change_nothing(formula):
    rng, options = np.random.default_rng(0), {"controls": X, "keep": "k", "weights": "w"}
    fit = fwl.double_selection(formula, PANEL, **options)
    other = PANEL.sample(frac=1, random_state=0).assign(w=lambda frame: frame.w * 1e9, y=lambda frame: frame.y * 1e30)
    other[[*X, "k"]] = (other[[*X, "k"]] + 1e6) * 10.0 ** rng.integers(-30, 30, len(X) + 1)
    again = fwl.double_selection(formula, pl.from_pandas(other), **options)
    assert again.selected_for == fit.selected_for
    assert again.coef().d == pytest.approx(fit.coef().d * 1e30)


def test_the_fit_keeps_the_rows_of_the_selection():
    frame = PANEL.assign(x29=PANEL.x29.mask(PANEL.index < 50))
    fit = fwl.double_selection("y ~ d", frame, controls=X, where="h > 2", vcov="hc1")
    assert "x29" not in fit.selected and "(in 'x29')" in fit.summary()
    assert_same(fit, fwl.regress("y ~ d", frame.dropna().query("h > 2"), controls=fit.selected, vcov="hc1"))


def test_any_level_of_a_category_can_be_chosen():
    frame = PANEL.assign(sex=np.where(PANEL.x0 > 0, "m", "f"), y=PANEL.y + 4 * PANEL.x20 * (PANEL.kind == "c"))
    fit = fwl.double_selection("y ~ d", frame, controls="kind * x20 + sex + x2")
    assert {"kind[a]", "kind[c]:x20", "sex[m]"} <= set(fit.selected)
    assert "kind[b]" not in fit.selected_for["d"]
    renamed = frame.assign(kind=frame.kind.replace("a", "z"))
    assert_same(fit, fwl.double_selection("y ~ d", renamed, controls="kind * x20 + sex + x2"))
    named = fwl.double_selection("y ~ d", frame, controls="C(kind, Treatment('b')) + i(h, ref=0)")
    assert "C(kind, Treatment('b'))[T.a]" in named.selected


@pytest.mark.parametrize("cluster", [None, "g"])
@pytest.mark.parametrize("effects", ["", "| g"])
def test_a_category_is_like_its_dummies(effects, cluster, monkeypatch):
    monkeypatch.setattr("fwl.projection.sweep._WORTH_COMPILING", 0)
    frame = PANEL.assign(d=PANEL.d + 6 * (PANEL.h == 0))
    dummies = pd.get_dummies(frame.h, dtype=float).rename(columns="C(h)[{}]".format)
    options = {"keep": "kind", "cluster": cluster, "weights": "w"}
    fit = fwl.double_selection(f"y ~ d {effects}", frame, controls="x0 + x2 + C(h)", **options)
    written = fwl.double_selection(f"y ~ d {effects}", frame.join(dummies), controls=["x0", "x2", *dummies], **options)
    assert fit.selected_for == written.selected_for and "C(h)[0]" in fit.selected
    assert_same(fit, written)


def test_candidates_that_add_nothing_change_nothing():
    idle = {"one": 7.0, "again": 3 - 2 * PANEL.x2, "level": np.sin(PANEL.g) + PANEL.h, "kept": 0.1 * PANEL.k + PANEL.g}
    plain = fwl.double_selection("y ~ d | g + h", PANEL, controls=X, keep="k")
    fit = fwl.double_selection("y ~ d | g + h", PANEL.assign(**idle), controls=[*X, *idle, "k"], keep="k")
    assert fit.selected_for == plain.selected_for
    assert fit.to_dict()["redundant_candidates"] == list(idle)
    assert_same(fit, plain)


def test_a_candidate_of_which_little_is_left_is_still_chosen():
    plain = fwl.double_selection("y ~ d | g", PANEL, controls=X, keep="k")
    fit = fwl.double_selection("y ~ d | g", PANEL.eval("x2 = x2 + 1e7 * k + 1e5 * g"), controls=X, keep="k")
    assert fit.selected_for == plain.selected_for and "x2" in fit.selected


def test_with_nothing_chosen_it_is_the_short_regression():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 32)), columns=["y", "d", *X])
    fit = fwl.double_selection("y ~ d", noise, controls=X)
    assert fit.selected == [] and "Chosen for d: none" in fit.summary()
    assert_same(fit, fwl.regress("y ~ d", noise, vcov="hc1"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 4, 6])
def test_too_few_rows_are_refused(rows):
    with pytest.raises(fwl.FwlError, match="No term is identified"):
        fwl.double_selection("y ~ d", PANEL[:rows], controls=X)


def test_many_candidates_that_all_matter_are_all_chosen(monkeypatch):
    monkeypatch.setattr("fwl.estimation.plug_in_lasso._MOST_JOINING", 4)
    monkeypatch.setattr("fwl.estimation.net_columns._MOST_SUMS", 1)
    frame = sparse(rows=3000).assign(g=np.arange(3000) // 3)
    assert (
        fwl.double_selection(
            "y ~ d", frame.assign(y=frame.y + 5 * frame[X].sum(axis=1)), controls=X, cluster="g"
        ).selected
        == X
    )


@pytest.mark.parametrize("kind", sources.KINDS)
def test_streamed_data_gives_the_same(kind, tmp_path, monkeypatch):
    data = sources.build(kind, PANEL, tmp_path, monkeypatch, sizes=[0, 250, 350])
    options = {"controls": "x0 + x1 + x2 + x3 + x4 + x5 + kind", "keep": "k", "weights": "w"}
    options |= {"cluster": "g"} if len(kind) % 2 else {}
    fit, expected = (fwl.double_selection("y ~ d | h", one, **options) for one in (data, PANEL))
    assert fit.selected_for == expected.selected_for
    assert_same(fit, expected)


def test_the_analyses_of_a_fit_work():
    fit = fwl.double_selection("y ~ d | h", PANEL, controls=X, keep="k", cluster="g", vcov="cluster")
    plain = fwl.regress("y ~ d | h", PANEL, controls=["k", *fit.selected], cluster="g")
    assert fit.partial("d").slope == pytest.approx(fit.coef().d)
    for ask in (lambda one: one.explain("d"), lambda one: one.omitted_bias("d"), lambda one: one.binscatter("d", 5)):
        pd.testing.assert_frame_equal(ask(fit).table(), ask(plain).table())
    assert_allclose(fit.predict(PANEL[["d", "h", "k", *fit.selected]]), plain.fitted())
    assert fit.with_vcov("hc3").selected == pickle.loads(pickle.dumps(fit)).selected == fit.selected
    assert json.loads(json.dumps(fit.to_dict()))["selected_for"] == fit.selected_for
    for line in ("after double selection", "of 30 candidates", "clustered by g\nChosen for y: 'x", "kept: 'k'"):
        assert line in fit.summary()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ d", {}, "needs candidates"),
        ("y ~ d", {"controls": "k", "keep": "k"}, "needs candidates"),
        ("y ~ 1", {"controls": X}, "no term to report"),
        ("y ~ d", {"controls": ["x0", "d"]}, "'d' is both a regressor and a control"),
        ("y ~ d", {"controls": ["x0", "y"]}, "'y' is both the outcome and a control"),
        ("y ~ d", {"controls": "x0 + y:x1"}, "'y:x1' is made from the outcome 'y'"),
        ("log(w) ~ d", {"controls": ["x0", "w"]}, "'w' is made from the outcome"),
        ("y ~ d", {"controls": "x0 + I(d**2)"}, "is made from the term 'd'"),
        ("y ~ C(kind)", {"controls": "x0 + kind:x1"}, "is made from the term 'C"),
        ("y ~ d", {"controls": "x0 + copy"}, "'copy' repeats the outcome"),
        ("y ~ d", {"controls": X, "keep": 3}, "keep must"),
        ("y ~ d", {"controls": X, "keep": "kk"}, "kk"),
        ("y ~ I(x1 - 2 * x7)", {"controls": X}, "is collinear with 'x1', 'x7'"),
        ("y ~ I(g * 2) | g", {"controls": X}, "collinear with the absorbed effects"),
        ("y ~ d", {"controls": "C(g):C(h):(x0 + x1 + x2)"}, "5,400 candidate columns, and the limit is 5,000"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fwl.double_selection(formula, PANEL.assign(copy=3 - PANEL.y), **options)
