"""The stages of an instrumented fit as fits of their own, and the tests that rest on them."""

import json
import pickle
from pathlib import Path

import designs
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close, assert_same_fit
from scipy.linalg import sqrtm

import fwl

ENDOGENOUS, INSTRUMENTS = ("d0", "d1"), ("z0", "z1", "z2")
KINDS = [("iid", None), ("hc1", None), ("hc3", None), (None, "cl"), ("cr2", "cl2"), ("cr3", "cl2")]
FROZEN = json.loads(Path(__file__).with_name("stages.json").read_text())["cases"]


def draw(seed, **options):
    return designs.draw(seed, missing=False, **options).but(endogenous=ENDOGENOUS, instruments=INSTRUMENTS)


def on_instruments(design, outcome):
    frame = design.frame.assign(y=design.frame[outcome])
    return design.but(frame=frame, terms=(*design.terms, *INSTRUMENTS), endogenous=(), instruments=())


@pytest.mark.parametrize("seed", range(6))
def test_each_stage_is_its_own_regression(seed):
    design, (vcov, cluster) = draw(seed), KINDS[seed]
    iv = design.fit(vcov=vcov, cluster=cluster)
    for outcome, stage in (("d0", iv.stage("d0")), ("y", pickle.loads(pickle.dumps(iv.reduced_form())))):
        own = on_instruments(design, outcome).fit(vcov=vcov, cluster=cluster)
        assert stage.formula == outcome + own.formula[1:]
        assert_same_fit(stage, own, 1e-8)
        assert_close([stage.r2, stage.r2_within], [own.r2, own.r2_within])
        assert_close(stage.resid(), own.resid())
        new = design.frame.drop(columns=["y", *ENDOGENOUS])
        assert_close(stage.predict(new), own.predict(new))
        assert_close(stage.omitted_bias("z0").table(), own.omitted_bias("z0").table(), 1e-7)
        assert_close(stage.explain("z0").table(), own.explain("z0").table())
        assert_close(stage.sensitivity("z0", "x0").table(), own.sensitivity("z0", "x0").table())
        assert_close(stage.f_test("z0 + z1").statistic, own.f_test("z0 + z1").statistic)


def test_stages_keep_the_rows_and_go_into_tables():
    frame = draw(0).frame.rename(columns={"z0": "my z"})
    frame.loc[frame.index[:9], "y"] = np.nan
    iv = fwl.regress("y ~ x0 + C(cl2) | a | d0 + d0:x1 ~ `my z` + z1:x1", frame)
    stage, kept = iv.stage("d0"), frame.dropna(subset="y")
    assert_same_fit(stage, fwl.regress(stage.formula, kept))
    assert_same_fit(iv.stage("d0:x1"), fwl.regress(stage.formula, kept.assign(d0=kept.d0 * kept.x1)))
    assert_close(stage.fixef()["a"], fwl.regress(stage.formula, kept).fixef()["a"])
    assert fwl.compare(fwl.regress("d0 ~ I(x0 + `my z`) | a", kept), stage).df_num == 16
    assert "my z" in str(fwl.table([stage, iv.reduced_form(), iv]))


def test_streamed(tmp_path, monkeypatch):
    design = draw(2)
    whole = design.fit(cluster="cl")
    streamed = design.fit(sources.build("folder", design.frame, tmp_path, monkeypatch), cluster="cl")
    assert_same_fit(streamed.stage("d1"), whole.stage("d1"), 1e-8)
    assert_close(streamed.first_stage(), whole.first_stage())
    for name in ("endogeneity", "underid"):
        assert_close(getattr(streamed, name)().statistic, getattr(whole, name)().statistic)


@pytest.mark.parametrize("seed", range(6))
def test_endogeneity_is_the_test_of_control_functions(seed):
    design, (vcov, cluster) = draw(seed), KINDS[seed]
    residuals = {f"v{name}": on_instruments(design, name).reference().resid for name in ENDOGENOUS}
    terms = (*design.terms, *ENDOGENOUS, *residuals)
    augmented = design.but(frame=design.frame.assign(**residuals), terms=terms, endogenous=(), instruments=())
    expected = augmented.fit(vcov=vcov, cluster=cluster).test("vd0, vd1")
    found = design.fit(vcov=vcov, cluster=cluster).endogeneity()
    assert (found.statistic, found.df_num, found.df_den) == pytest.approx((expected.statistic, 2, expected.df_den))


def test_endogenous_terms_that_add_up_to_an_instrument_count_once():
    frame = draw(0).frame.assign(d1=lambda frame: frame.z1 - frame.d0)
    assert fwl.regress("y ~ [d0 + d1 ~ z0 + z1 + z2]", frame).endogeneity().df_num == 1


@pytest.mark.parametrize("case", FROZEN, ids=lambda case: case["formula"])
def test_against_fixest(case):
    frame = pd.read_csv(Path(__file__).parents[2] / "examples" / "grunfeld.csv")
    lags = {f"{name}{lag}": frame.groupby("firm")[name].shift(lag) for name in ("value", "capital") for lag in (1, 2)}
    iv = fwl.regress(case["formula"], frame.assign(**lags).dropna())
    test = iv.endogeneity()
    assert (test.statistic, test.pvalue) == pytest.approx((case["wu_hausman"], case["p_value"]), rel=1e-7)
    # fixest's degrees of freedom leave out the exogenous terms and the effects, so the eigenvalues are compared.
    stages = iv.first_stage()
    row = stages.iloc[0]
    fixest_df = iv.nobs - row.df_num - len(stages) - 1
    assert row.kleibergen_paap_f / row.df_den == pytest.approx(case["cragg_donald"] / fixest_df, rel=1e-7)


def rk(d, z, errors, clusters):
    """Kleibergen and Paap's statistic for rank K - 1, as their paper writes it, with Kronecker products."""
    k = d.shape[1]
    g, f = np.linalg.cholesky(z.T @ z).T, np.linalg.inv(np.linalg.cholesky(d.T @ d))
    theta = g @ np.linalg.lstsq(z, d)[0] @ f.T
    u, _, vt = np.linalg.svd(theta)
    u22, v22 = u[k - 1 :, k - 1 :], vt.T[k - 1 :, k - 1 :]
    a = u[:, k - 1 :] @ np.linalg.inv(u22) @ sqrtm(u22 @ u22.T)
    b = sqrtm(v22 @ v22.T) @ np.linalg.inv(v22.T) @ vt[k - 1 :]
    scores = np.einsum("ik,il->ikl", errors, z @ np.linalg.inv(z.T @ z)).reshape(len(z), -1)
    sums = pd.DataFrame(scores).groupby(clusters).sum().to_numpy() @ (np.kron(b, a.T) @ np.kron(f, g)).T
    lambdas = np.kron(b, a.T) @ theta.ravel("F")
    return lambdas @ np.linalg.solve(sums.T @ sums, lambdas)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("endogenous", [ENDOGENOUS[:1], ENDOGENOUS])
def test_kleibergen_paap(endogenous, clustered):
    design = draw(0, effects=0, weighting="analytic").but(endogenous=endogenous, controls=(), intercept=True)
    frame, rows = design.frame, len(design.frame)
    root = np.sqrt(frame[["w"]].to_numpy())
    x = root * np.column_stack([np.ones(rows), frame.x0, frame.x1])
    d, z = (root * frame[list(names)].to_numpy() for names in (endogenous, INSTRUMENTS))
    d, z = (values - x @ np.linalg.lstsq(x, values)[0] for values in (d, z))
    clusters = frame.cl2.to_numpy() if clustered else np.arange(rows)
    iv = design.fit(cluster="cl2") if clustered else design.fit(vcov="hc1")
    factor = (rows - 1) / (rows - 6) * 15 / 14 if clustered else rows / (rows - 6)
    wald = rk(d, z, d - z @ np.linalg.lstsq(z, d)[0], clusters)
    assert_close(iv.first_stage().kleibergen_paap_f, [wald / factor / 3] * len(endogenous))
    assert (iv.underid().statistic, iv.underid().df_num) == (pytest.approx(rk(d, z, d, clusters)), 4 - len(endogenous))


@pytest.mark.parametrize("term", ["d0", "x0"])
@pytest.mark.parametrize("seed", range(3))
def test_partial_has_the_two_stage_slope(seed, term):
    design = draw(seed)
    iv = design.fit(vcov="hc1", singletons="keep")
    partial, frame = iv.partial(term), design.frame
    weights = frame.w if design.weighting else pd.Series(1.0, frame.index)
    slope = (weights * partial.rx * partial.ry).sum() / (weights * partial.rx**2).sum()
    assert_close([slope, partial.slope, partial.std_error], [iv.coef()[term], iv.coef()[term], iv.se()[term]])
    fitted = {name: iv.stage(name).fitted() for name in ENDOGENOUS}
    second = design.but(frame=frame.assign(**fitted), terms=(*design.terms, *ENDOGENOUS), endogenous=())
    expected = second.fit(singletons="keep").partial(term)
    assert_close(partial.ry, expected.ry)
    assert_close([partial.partial_r2], [expected.partial_r2])


def test_the_pull_of_a_row_is_its_effect_on_the_two_stage_slope():
    frame = draw(0).frame
    iv = fwl.regress("y ~ 0 + [d0 ~ z0]", frame)
    for row, pull in iv.partial("d0").influential(3).pull.items():
        assert pull == pytest.approx(iv.coef()["d0"] - fwl.regress(iv.formula, frame.drop(row)).coef()["d0"])


def test_refusals():
    design = draw(0)
    iv, plain = design.fit(), fwl.regress("y ~ x0", design.frame)
    with pytest.raises(fwl.FwlError, match="Name one of 'd0'"):
        iv.stage()
    with pytest.raises(fwl.FwlError, match="endogenous term"):
        iv.stage("x0")
    for name in ("stage", "reduced_form", "endogeneity", "underid"):
        with pytest.raises(fwl.FwlError, match="needs a model with instruments"):
            getattr(plain, name)()
    with pytest.raises(fwl.FwlError, match="least squares already"):
        fwl.regress("y ~ [d0 ~ z0]", design.frame.assign(d0=2 * design.frame.z0)).endogeneity()


@pytest.mark.parametrize("clustered", [False, True])
def test_size(clustered):
    """`benchmarks/size_instruments.py` simulates more."""
    rng, cluster, rejected = np.random.default_rng(0), np.arange(400) // 5, []
    options = {"cluster": "cluster"} if clustered else {"vcov": "hc1"}
    for _ in range(200):
        i, j, u, v, e = rng.normal(size=(5, 400)) + clustered * rng.normal(size=(5, 80))[:, cluster]
        spread = 0.5 + np.abs(j) / 2
        data = {"i": i, "j": j, "d": i + u * spread, "twin": i + v * spread, "y": e * spread, "cluster": cluster}
        exogenous, unidentified = (fwl.regress(f"y ~ [{d} ~ i + j]", data, **options) for d in ("d", "d + twin"))
        rejected.append([exogenous.endogeneity().rejects(), unidentified.underid().rejects()])
    assert np.mean(rejected, axis=0) == pytest.approx([0.05, 0.05], abs=0.04)


def test_a_stage_with_an_instrument_by_level():
    frame = draw(0).frame.assign(k=lambda frame: frame.cl2 % 4)
    stage = fwl.regress("y ~ x0 | a | d0 ~ i(k, z0, ref=0)", frame).stage()
    own = fwl.regress(stage.formula, frame)
    assert_same_fit(stage, own, 1e-8)
    assert stage.test("i(k, z0, ref=0)").statistic == pytest.approx(own.test("i(k, z0, ref=0)").statistic)
