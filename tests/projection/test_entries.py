"""A category held as an index and a value gives what its dummies, written out, give."""

import warnings

import events
import numpy as np
import oracle
import pandas as pd
import pytest
import sources
from checks import assert_close

import fwl
from fwl.columns.column import Indicator
from fwl.estimation.design import design_of
from fwl.projection import factor, reader

LEVELS = 14


def panel(seed, rows=900):
    rng = np.random.default_rng(seed)
    ids = {"unit": 60, "year": 6, "firm": 25, "job": LEVELS, "sex": 2}
    frame = pd.DataFrame({name: rng.integers(0, size, rows) for name, size in ids.items()})
    frame = frame.assign(x=rng.normal(size=rows) + 50, t=rng.normal(size=rows), w=rng.lognormal(size=rows))
    frame["y"] = frame.x + np.sin(frame.job) + np.cos(frame.unit) + rng.normal(size=rows)
    frame.loc[rng.random(rows) < 0.05, "y"] = np.nan
    return frame


def written_out(frame, term):
    """The frame with a term's columns as numbers, and their names."""
    job = {f"j{level}": 1.0 * (frame.job == level) for level in range(LEVELS)}
    columns = {
        "C(job)": dict(list(job.items())[1:]),
        "C(job):t": {name: dummy * frame.t for name, dummy in job.items()},
        "C(job):C(sex):t": {f"{n}_{s}": dummy * (frame.sex == s) * frame.t for s in (0, 1) for n, dummy in job.items()},
    }[term]
    return frame.assign(**columns), list(columns)


@pytest.fixture
def no_dense_blocks(monkeypatch):
    """Fail if any column is written out, or the cross products take a pass of their own."""
    monkeypatch.delattr(reader.Reader, "_sweeping")
    monkeypatch.delattr(reader.Reader, "_centring")
    monkeypatch.setattr("fwl.projection.sweep._WORTH_COMPILING", 0)
    monkeypatch.delattr("fwl.projection.sweep.Swept.cross_products")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorb", [[], ["unit"], ["unit", "year"], ["unit[x]", "firm", "year"]])
@pytest.mark.parametrize("term", ["C(job)", "C(job):t", "C(job):C(sex):t"])
def test_terms_match_their_dummies(term, absorb, weights, split_finely, no_dense_blocks):
    split_finely()
    frame, names = written_out(panel(1), term)
    expected = oracle.fit(frame, "y", ["w", *names], absorb=absorb, weights=weights)
    fit = fwl.regress(f"y ~ w + {term} | {' + '.join(absorb)}".rstrip("| "), frame, weights=weights, cluster="firm")
    np.testing.assert_allclose(fit.coef(), expected.coef, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(fit.resid(), expected.resid, atol=1e-9)
    np.testing.assert_allclose(fit.se(), expected.cr1("firm").se, rtol=1e-9)
    np.testing.assert_allclose(fit.with_vcov("hc1").se(), expected.hc(1).se, rtol=1e-9)

    np.testing.assert_allclose(fit.with_vcov("iid").se(), expected.iid().se, rtol=1e-9)


@pytest.mark.parametrize("kind", [None, "parquet", "dask"])
def test_a_control_and_its_effective_clusters(kind, tmp_path, monkeypatch):
    frame, names = written_out(panel(2), "C(job)")
    data = sources.build(kind, frame, tmp_path, monkeypatch) if kind else frame
    fit = fwl.regress("y ~ x + t | unit + year", data, controls="C(job)", cluster="firm")
    dense = fwl.regress("y ~ x + t | unit + year", frame, controls=names, cluster="firm")
    pd.testing.assert_frame_equal(fit.tidy(), dense.tidy(), rtol=1e-9)


def test_sorted_clusters_too_many_for_one_table(monkeypatch, split_finely):
    monkeypatch.setattr("fwl.inference.covariance.cluster_sums._CACHED_CLUSTERS", 8)
    split_finely()
    frame, names = written_out(panel(3).sort_values("unit"), "C(job)")
    expected = oracle.fit(frame, "y", names, absorb=["unit", "year"])
    fit = fwl.regress("y ~ C(job) | unit + year", frame, cluster="unit")
    np.testing.assert_allclose(fit.se(), expected.cr1("unit").se, rtol=1e-9)


def test_a_column_that_the_effects_nearly_span_keeps_its_digits():
    frame, names = written_out(panel(4), "C(job)")
    frame["near"] = np.sin(frame.unit) + 1e-4 * frame.t
    expected = oracle.fit(frame, "y", ["t", *names], absorb=["unit", "year"])
    fit = fwl.regress("y ~ near + C(job) | unit + year", frame)
    np.testing.assert_allclose(fit.coef(), expected.coef * [1e4, *np.ones(LEVELS - 1)], rtol=1e-9)


def test_levels_that_the_effects_span_are_found():
    frame = panel(5)
    frame["job"] = frame.job.where(frame.year > 0, LEVELS)
    with pytest.warns(fwl.FwlWarning, match="collinear"):
        fit = fwl.regress("y ~ x + C(job) | unit + year", frame)
    assert list(fit.coef().index[fit.coef().isna()]) == [f"C(job)[T.{LEVELS}]"]
    expected = oracle.fit(frame, "y", ["x"], absorb=["unit", "year", "job"])
    assert fit.coef().x == pytest.approx(expected.coef.x, rel=1e-10)


def test_a_category_among_the_instruments():
    frame, names = written_out(panel(6), "C(job)")
    frame["x"] += frame.job
    expected = oracle.fit(frame, "y", ["t"], absorb=["unit"], endogenous=["x"], instruments=names)
    fit = fwl.regress("y ~ t + [x ~ C(job)] | unit", frame, cluster="firm")
    np.testing.assert_allclose(fit.coef()[["t", "x"]], expected.coef, rtol=1e-9)
    np.testing.assert_allclose(fit.se()[["t", "x"]], expected.cr1("firm").se, rtol=1e-9)


def test_a_column_that_is_given_twice():
    frame, names = written_out(panel(7), "C(job)")
    sample = fwl.regress("y ~ C(job) | unit", frame)._regression.design.sample
    (jobs,) = sample.levels([sample.rules.terms])
    columns = [Indicator(name, lookups=((jobs, level),)) for level, name in enumerate(names, 1)]
    design = design_of(sample, [*columns, columns[0]], sample.rules.effects)
    np.testing.assert_allclose(design.factor.r[:, -1], design.factor.r[:, 0], atol=1e-12)
    assert np.linalg.norm(design.factor.r[:, 0]) > 1


@pytest.mark.parametrize("terms", ["x + C(job)", "0 + x + C(job)", "x + C(job) + C(half)"])
def test_with_nothing_absorbed_everything_after_the_fit_is_the_same(terms, monkeypatch):
    frame = panel(8).assign(half=lambda frame: frame.job // 2)

    def figures():
        with warnings.catch_warnings(action="ignore"):  # `half` is collinear
            fit = fwl.regress(f"y ~ {terms}", frame, weights="w", cluster="firm")
        errors = [fit.with_vcov("hc3").se(), fit.with_vcov("cr2", "firm").se(), fit.with_vcov("cr3", "firm").se()]
        analyses = [fit.explain("x").table().slope, fit.omitted_bias("x").shares, fit.wild_bootstrap("x", 99).pvalue]
        return [fit.coef(), fit.pvalue(), fit.r2, fit.predict(frame), *errors, *analyses]

    expected = figures()
    monkeypatch.setattr("fwl.projection.sweep._WORTH_COMPILING", 0)
    for found, wanted in zip(figures(), expected, strict=True):
        assert_close(found, wanted, 1e-9)


@pytest.mark.filterwarnings("ignore::fwl.FwlWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("gap", [0.0, 1e-6])
def test_spanned_levels_need_no_qr_but_nearly_spanned_ones_get_it(monkeypatch, weights, gap):
    """The 40 periods also take the dense inverse, from a cross table that is multiplied in stretches."""
    monkeypatch.setattr("fwl.projection.schur._MOST_DENSE_ENTRIES", 0)
    monkeypatch.setattr("fwl.projection.schur._STRETCH_LEVELS", 7)
    monkeypatch.setattr("fwl.projection.reduced._FEW_CELLS", 0)
    calls, householder = [], factor._householder
    monkeypatch.setattr(factor, "_householder", lambda swept: calls.append(swept) or householder(swept))
    frame = events.event_panel(units=20, periods=40)
    frame["near"] = (frame.rel == 2) + gap * frame.t
    fit = fwl.regress("y ~ x + near | unit + year", frame, controls="C(rel)", weights=weights)
    frame, names = events.written_out(frame, "rel", sorted(set(frame.rel.astype(int))))
    ref = oracle.fit(
        frame, "y", ["x"], controls=[*names, "t"] if gap else names, absorb=["unit", "year"], weights=weights
    )
    assert (fit.df_resid, bool(calls)) == (ref.df_resid, bool(gap))
    assert_close(fit.coef()["x"], ref.coef["x"])
    assert_close(fit.resid(), ref.resid)
    assert_close(fit.with_vcov("hc1").se()["x"], ref.hc(1).se[0])
