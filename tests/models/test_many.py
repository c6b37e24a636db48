"""`regress_many`: each fit against its own `regress`, and against fixest."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sources
from many_models import assert_each_equals_its_own, assert_same, panel, quietly, with_gaps

import fwl

HERE = Path(__file__).parent
STEPS = "y1 + y2 + y3 ~ x + csw0(a, b + kind) | sw(f, f + g)"


@pytest.fixture
def shared_pass(monkeypatch, split_finely):
    """Make small data share the pass for the scores, over many blocks."""
    monkeypatch.setattr("fwl.inference.shared_covariances.FEWEST_ROWS", 0)
    split_finely(8192)


@pytest.mark.parametrize("case", json.loads((HERE / "many.json").read_text())["cases"], ids=lambda one: one["formula"])
def test_against_fixest(case):
    data = runpy.run_path(str(HERE / "freeze_many.py"))["grunfeld"]()
    fits = quietly(fwl.regress_many, case["formula"], data, split=case["split"], cluster=case["cluster"])
    ours = {}
    for label, fit in fits.items():
        outcome, effects = fit.formula.split()[0], [*fit.formula.split(" | "), ""][1]
        ours[outcome, effects, label.partition(" = ")[2], frozenset(fit.coef().index)] = fit
    assert len(ours) == len(case["models"])
    for model in case["models"]:
        terms = [term.strip("()").removeprefix("fit_") for term in model["terms"].split()]
        fit = ours[model["outcome"], model["effects"], model["sample"], frozenset(terms)]
        assert fit.nobs == model["nobs"]
        np.testing.assert_allclose(fit.coef()[terms], model["estimate"], rtol=1e-7)
        np.testing.assert_allclose(fit.se()[terms], model["std_error"], rtol=1e-7)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"cluster": "f", "weights": "w"},
        {"cluster": "g", "vcov": "cr0", "singletons": "keep"},
        {"cluster": ["f", "t"], "weights": "w", "weight_kind": "frequency"},
        {"cluster": ["g", "region"], "where": "t > 1"},
        {"vcov": "hc1", "weights": "w", "weight_kind": "frequency"},
    ],
    ids=str,
)
def test_each_equals_its_own_call(arguments, shared_pass):
    assert_each_equals_its_own("y1 + y2 + y3 ~ x + sw0(a, b + kind) | f + g", with_gaps(panel()), 9, **arguments)


@pytest.mark.parametrize(
    "arguments", [{"vcov": "hc3"}, {"vcov": "cr2", "cluster": "f"}, {"vcov": fwl.DriscollKraay("t")}]
)
def test_covariances_with_passes_of_their_own(arguments):
    assert_each_equals_its_own("y1 + y2 ~ csw(x, a) | f", panel(), 4, **arguments)


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        ("y1 + y2 ~ x | csw0(f, g[a])", 6),
        (["y1 ~ x + z | g[[a]]", "y1 ~ x+z | g[[a]]", "y2 ~ x | g[[a]] | d ~ z"], 2),
        (["y1 ~ x", "y1 ~ 0 + x", "y1 ~ 0 + kind + x", "y1 ~ kind*x", "y1 ~ kind:x", "x ~ y1"], 6),
        ("y1 ~ sw(kind, C(kind, contr.sum), i(kind, ref='q'), C(t)) + sw0(b) | f", 8),
        ("y1 + y2 ~ sw0(x) | f | d ~ csw(z, a)", 8),
        ("y1 ~ sw(scale(x), poly(x, 2), rank(x), I(x / x.std())) + sw0(b)", 8),
        ("y1 + y2 ~ x + csw0(I(2 * x), f, np.log(a)) | f", 8),
        ("y1 + I(x + 2 * a) + I(x + 1e-7 * e + f) ~ x + a | f + g", 3),
    ],
    ids=str,
)
def test_kinds_of_model(formula, count, shared_pass):
    fits = quietly(fwl.regress_many, formula, data := with_gaps(panel()), cluster="t")
    assert len(fits) == count
    if "1e-7" not in str(formula):
        assert_each_equals_its_own(formula, data, count, cluster="t")
        return
    for fit in fits.values():  # an exact fit, and one whose residuals keep only half the digits
        own = quietly(fwl.regress, fit.formula, data, cluster="t")
        np.testing.assert_allclose(fit.se(), own.se(), rtol=1e-6)


def test_single_precision_is_judged_model_by_model():
    data = panel().astype(dict.fromkeys(["x", "a", "y1", "y2"], "float32"))
    data["sum"] = data.x + data.a
    fits = assert_each_equals_its_own(["y1 ~ x + a + sum", "y1 ~ sum + x", "y2 ~ sum + y1"], data, 3)
    assert [list(fit.dropped_terms) for fit in fits.values()] == [["sum"], [], []]


def test_more_columns_and_sums_than_one_pass_takes(monkeypatch, shared_pass):
    monkeypatch.setattr("fwl.estimation.shared_design._MOST_SHARED_COLUMNS", 4)
    monkeypatch.setattr("fwl.inference.shared_covariances._MOST_VALUES", 1000)
    assert_each_equals_its_own("y1 + y2 + y3 ~ sw(x, a, b, z) | f", panel(), 12, cluster="g")


def test_lags():
    data, panel_ids = with_gaps(panel()), {"unit": "f", "time": "t"}
    formula = "y1 + diff(y2) ~ x + csw0(lag(x), lead(scale(b))) | f"
    assert_each_equals_its_own(formula, data, 6, **panel_ids)
    for label, fit in quietly(fwl.regress_many, formula, data, split="w", **panel_ids).items():
        own = quietly(fwl.regress, fit.formula, data, where=f"w == {label[-1]}", **panel_ids)
        assert_same(fit.to_dict(), own.to_dict())


def test_stepwise_controls():
    fits = fwl.regress_many("y1 ~ x | f", panel(), controls="csw0(a, kind)")
    for controls, label in zip([None, "a", "a + kind"], fits, strict=True):
        assert label == f"y1 ~ x | f; controls: {controls or 'none'}"
        assert_same(fits[label].to_dict(), fwl.regress("y1 ~ x | f", panel(), controls=controls).to_dict())


def test_later_analyses():
    data = with_gaps(panel())
    fits = quietly(fwl.regress_many, STEPS, data, cluster="f")
    for fit in (fits[3], fits[11], pickle.loads(pickle.dumps(fits))[9], pickle.loads(pickle.dumps(fits[3]))):
        own = fwl.regress(fit.formula, data, cluster="f")
        for ask in (
            lambda one: one.resid(),
            lambda one: one.leverage(),
            lambda one: one.predict(data.iloc[::2]),
            lambda one: one.fixef()["g"],
            lambda one: one.with_vcov("hc2").se(),
            lambda one: one.test("x, a").pvalue,
            lambda one: one.f_test("g").pvalue,
            lambda one: one.wild_bootstrap("a", reps=99).pvalue,
        ):
            np.testing.assert_allclose(quietly(ask, fit), quietly(ask, own), rtol=1e-7, atol=1e-9)
        assert str(fit.explain("x")) == str(own.explain("x"))
        assert str(fit.omitted_bias("x", "a")) == str(own.omitted_bias("x", "a"))
    assert_same(fwl.compare(fits[1], fits[3]).pvalue, fits[3].f_test("a").pvalue)


def test_a_fit_watches_only_its_own_columns():
    data = {name: np.array(values) for name, values in panel()[["y1", "y2", "x"]].items()}
    fits = fwl.regress_many("y1 + y2 ~ x", data)
    data["y2"][0] += 1
    assert len(fits["y1"].resid()) == len(data["x"])
    with pytest.raises(fwl.FwlError, match="'y2'"):
        fits["y2"].resid()


def test_equal_rows_share_one_sweep(monkeypatch):
    sweeps, sweep = [], fwl.estimation.design.sweep_columns
    monkeypatch.setattr("fwl.estimation.design.sweep_columns", lambda *given: sweeps.append(1) or sweep(*given))
    fwl.regress_many("y1 + y2 + y3 ~ csw(x, a) | f", with_gaps(panel()))
    assert len(sweeps) == 2  # y2 and y3 lack the same rows


def test_a_file_is_read_once(tmp_path, monkeypatch):
    from fwl.data.sources import opening

    panel().to_csv(tmp_path / "panel.csv")
    reads, read = [], opening.read_columns
    monkeypatch.setattr(opening, "read_columns", lambda *given: reads.append(1) or read(*given))
    arguments = {"split": "region", "where": "z > -2", "weights": "1 / w", "cluster": "t"}
    fits = quietly(fwl.regress_many, STEPS, tmp_path / "panel.csv", **arguments)
    assert len(reads) == 1
    pd.testing.assert_frame_equal(fits.tidy(), quietly(fwl.regress_many, STEPS, panel(), **arguments).tidy())


@pytest.mark.parametrize(("kind", "cluster"), [("parquet", "t"), ("parquet", None), ("duckdb", None), ("dask", None)])
def test_streaming(kind, cluster, tmp_path, monkeypatch):
    frame = with_gaps(panel()).assign(late=lambda frame: frame.f > 14)
    arguments = {
        "formula": "y1 + y2 ~ x | f" if kind == "dask" else "y1 + y2 + y3 ~ x | f",
        "cluster": cluster,
        "split": "late" if kind == "parquet" else None,
    }
    expected = fwl.regress_many(data=frame, **arguments).adjust()
    found = fwl.regress_many(data=sources.build(kind, frame, tmp_path, monkeypatch, [0, 100, 200]), **arguments)
    assert found[0]._regression.design.sample.streamed
    pd.testing.assert_frame_equal(found.adjust().tidy(), expected.tidy(), rtol=1e-7)
    np.testing.assert_allclose(sources.to_pandas(found[1].resid()), expected[1].resid(), atol=1e-9)


@pytest.mark.parametrize(("vcov", "kind"), [("hc0", "analytic"), ("hc1", "frequency")])
def test_streamed_rows_share_the_pass_without_clusters(vcov, kind, tmp_path, monkeypatch):
    data = sources.build("parquet", panel(), tmp_path, monkeypatch, [100, 260])
    assert_each_equals_its_own("y1 + y2 ~ csw(x, a)", data, 4, vcov=vcov, weights="w", weight_kind=kind)


def test_a_split_is_a_where():
    data = with_gaps(panel())
    data.loc[:4, "region"] = None
    formula, arguments = "y1 + y2 ~ scale(x) + sw0(kind) | f", {"cluster": "f"}
    with pytest.warns(fwl.FwlWarning, match="'region' is missing or infinite in 3 rows"):
        fits = fwl.regress_many(formula, data, split="region", full_sample=True, where="t > 1", **arguments)
    assert list(fits.tidy()["sample"].unique()) == ["full sample", "region = north", "region = south", "region = west"]
    for label, fit in fits.items():
        level = label.partition(" = ")[2]
        own = fwl.regress(fit.formula, data, where=f"t > 1 and region == '{level}'" if level else "t > 1", **arguments)
        assert_same(fit.to_dict(), own.to_dict())
        np.testing.assert_allclose(fit.resid(), own.resid(), atol=1e-9)


def test_splits_by_cells_dates_and_numbers():
    data = panel().assign(day=lambda frame: pd.to_datetime("2020-01-01") + pd.to_timedelta(frame.t % 2, "D"))
    assert list(fwl.regress_many("y1 ~ x", data, split="day")) == ["day = 2020-01-01", "day = 2020-01-02"]
    assert list(fwl.regress_many("y1 ~ x", data, split="~t"))[1:3] == ["t = 1", "t = 2"]
    for split in ("w^kind", ["w", "kind"]):
        fits = fwl.regress_many("y1 ~ x", data, split=split)
        assert fits["w = 2, kind = q"].nobs == ((data.w == 2) & (data.kind == "q")).sum()


def test_models_that_cannot_be_fitted_are_kept_in_sight():
    data = panel()
    data.loc[0, "region"] = "tiny"
    data.loc[data.region == "west", "x"] = np.nan
    with pytest.warns(fwl.FwlWarning, match="Not fitted") as caught:
        fits = fwl.regress_many("y1 ~ x", data, split="region")
    assert len(caught) == 2
    assert list(fits) == ["region = north", "region = south"]
    assert list(fits.failed) == list(fits.to_dict()["failed"]) == ["region = tiny", "region = west"]
    assert "'x' is missing" in fits.failed["region = west"]
    assert all("Not fitted: 'region = tiny'" in text for text in (fits.summary(), fits.table()))
    with pytest.raises(KeyError, match="was not fitted"):
        fits["region = west"]
    with pytest.raises(fwl.FwlError, match="No term is identified"):
        fwl.regress_many("y1 + y2 ~ f | f", data)


def test_models_with_no_rows_in_common():
    data = panel().assign(y1=lambda frame: frame.y1.where(frame.t < 6), y2=lambda frame: frame.y2.where(frame.t >= 6))
    assert_each_equals_its_own("y1 + y2 ~ x | f", data, 2)
    with pytest.raises(fwl.FwlError, match="No usable rows"):
        fwl.regress_many("y1 + y2 ~ x | f", data, common_sample=True)


def test_differing_rows_are_said():
    with pytest.warns(fwl.FwlWarning, match="different rows .* common_sample=True"):
        fits = fwl.regress_many("y1 ~ x + sw0(b)", with_gaps(panel()))
    assert "different rows" in fits.summary() and "not all use the same rows" in fits.table()
    assert fwl.regress_many("y1 ~ x + sw0(a)", panel(), split="region").notes == []


def test_a_common_sample():
    data = with_gaps(panel())
    data.loc[40, "b"] = 1.0
    fits = fwl.regress_many("y1 + y2 ~ x + sw0(b) | sw0(f, g)", data, common_sample=True, cluster="t")
    rows = data.dropna()
    while (alone := ~(rows.f.duplicated(keep=False) & rows.g.duplicated(keep=False))).any():
        rows = rows[~alone]
    assert 40 not in rows.index
    assert fits.notes == []
    for fit in fits.values():
        own = fwl.regress(fit.formula, rows, cluster="t")
        pd.testing.assert_frame_equal(fit.tidy(), own.tidy())
        # The row that is a singleton under g has no residual of zero in a model without g.
        np.testing.assert_allclose(fit.resid().dropna(), own.resid(), atol=1e-9)


def test_a_notice_names_its_models():
    with pytest.warns(fwl.FwlWarning) as caught:
        fwl.regress_many("y1 + np.log(y2) ~ x + sw0(I(2 * x))", panel())
    starts = [str(one.message).partition(": ")[0] for one in caught]
    assert starts == [
        "In 'y1 ~ x + I(2 * x)', 'np.log(y2) ~ x + I(2 * x)'",
        "In 'np.log(y2) ~ x', 'np.log(y2) ~ x + I(2 * x)'",
    ]


@pytest.mark.parametrize(
    ("formula", "arguments", "cause"),
    [
        ("y1 + y4 ~ x", {}, "no column 'y4'"),
        ("y1 + region ~ x", {}, "'region' must be numeric"),
        ("y1 + x ~ x", {}, "both the outcome and a regressor"),
        ("y1 ~ x", {"split": "regoin"}, "Did you mean 'region'"),
        ("y1 + y2 + y3 ~ x", {"split": "z"}, "360 levels of 'z' make 1,080 models"),
        ("y1 ~ x", {"full_sample": True}, "needs split="),
        ("y1 ~ x", {"common_sample": "no"}, "True or False"),
    ],
)
def test_refusals(formula, arguments, cause):
    with pytest.raises(fwl.FwlError, match=cause):
        fwl.regress_many(formula, panel(), **arguments)


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("arguments", [{}, {"common_sample": True}, {"split": "region"}], ids=str)
def test_a_pickled_fit_holds_nothing_of_the_other_models(kind, arguments, tmp_path, monkeypatch):
    frame = panel().assign(ward=lambda rows: "ward " + rows.g.astype(str), cause=lambda rows: "cause " + rows.kind)
    frame.to_csv(tmp_path / "panel.csv", index=False)
    data = {"frame": frame, "csv": tmp_path / "panel.csv"}.get(kind)
    data = sources.build(kind, frame, tmp_path, monkeypatch) if data is None else data
    fits = quietly(fwl.regress_many, "y1 + y2 ~ x + csw0(a + cause, center(b)) | csw(f, ward)", data, **arguments)
    fits[-2].with_vcov(cluster="t").omitted_bias("x", "cause")
    first = fits[0].with_vcov(cluster="t")
    held = pickle.dumps(first)
    others = [*frame[["y2", "a", "b"]].to_numpy().ravel(), frame.b.mean()]
    assert not any(value.tobytes() in held for value in others)
    assert b"ward 1" not in held
    assert b"cause p" not in held
    again = pickle.loads(held)
    assert_same(again.with_vcov("cr0", "t").to_dict(), first.with_vcov("cr0", "t").to_dict())
    assert str(again.f_test("f")) == str(first.f_test("f"))
    np.testing.assert_allclose(again.resid(), first.resid())


@pytest.mark.parametrize(
    ("outcomes", "each"),
    [
        ("lead(y1, [0, 1, 2])", ["y1", "lead(y1, 1)", "lead(y1, 2)"]),
        ("I(lead(y1, 0:1) - lag(y1)) + y2", ["I(lead(y1, 0) - lag(y1))", "I(lead(y1, 1) - lag(y1))", "y2"]),
        ("c(y2, diff(y1, c(1, 2)))", ["y2", "diff(y1, 1)", "diff(y1, 2)"]),
    ],
)
def test_local_projections(outcomes, each):
    fits = assert_each_equals_its_own(f"{outcomes} ~ x | f", panel(), len(each), unit="f", time="t", cluster="f")
    assert list(fits) == each
    with pytest.raises(fwl.FwlError, match="regress_many"):
        fwl.regress(f"{outcomes} ~ x | f", panel(), unit="f", time="t")


def test_fixest_s_keywords_get_advice():
    with pytest.raises(TypeError, match="split=, full_sample=True"):
        fwl.regress_many("y1 ~ x", panel(), fsplit="region")


def test_lags_where_split_and_a_common_sample_against_pandas():
    frame = with_gaps(panel()).sample(frac=0.9, random_state=0)
    earlier = frame[["f", "t", "a", "y2"]].assign(t=frame.t + 1)
    wide = frame.merge(earlier, "left", on=["f", "t"], suffixes=("", "_before"))
    wide = wide[(wide.t > 2) & (wide.y2_before > -1)].dropna(subset=["a_before", "b"])
    arguments = {"where": "t > 2 & lag(y2) > -1", "split": "region", "common_sample": True, "unit": "f", "time": "t"}
    fits = fwl.regress_many("y1 ~ lag(a) + sw0(b)", frame, weights="w", weight_kind="frequency", **arguments)
    for region, rows in wide.loc[wide.index.repeat(wide.w)].groupby("region"):
        for formula, columns in {"y1 ~ lag(a)": ["a_before"], "y1 ~ lag(a) + b": ["a_before", "b"]}.items():
            fit = fits[f"{formula}; region = {region}"]
            assert fit.nobs == len(rows)
            np.testing.assert_allclose(fit.coef(), np.linalg.lstsq(rows.assign(one=1)[["one", *columns]], rows.y1)[0])


def test_a_subsample_notices_data_that_changed_after_the_call():
    data = {name: column.to_numpy().copy() for name, column in panel()[["y1", "x", "g"]].items()}
    fits = fwl.regress_many("y1 ~ x", data, split="g")
    data["x"][0] += 1
    with pytest.raises(fwl.FwlError, match="'x' has changed"):
        fits[-1].resid()
