"""`experiment` against regressions written out by hand, and on what goes wrong in practice."""

import json
import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import fwl
from fwl.inference.covariance import cluster_products
from fwl.models.randomised import regressions

quiet = pytest.mark.filterwarnings("ignore::fwl.FwlWarning")


@pytest.fixture(params=[0, np.inf], ids=["arm by arm", "arms together"])
def either_design(request, monkeypatch):
    monkeypatch.setattr(regressions, "_WORTH_SPLITTING", request.param)


def trial(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(list("abc"), rows), "w": rng.integers(1, 4, rows)})
    data["block"] = np.arange(rows) % 3
    data["treated"] = (rng.random(rows) < 0.3 + 0.2 * data.block).astype(int)
    data["arm"] = rng.choice(["ad", "control", "mail"], rows)
    data["school"] = np.arange(rows) // 4
    data["by_school"] = rng.choice(["ad", "control", "mail"], rows)[data.school]
    data["y"] = data.x + data.block + data.treated * (1 + data.x + (data.g == "b")) + rng.normal(size=rows)
    return data


def sets(count, size, seed=0):
    """Matched sets, in each of which the first row is treated."""
    rng, member = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    data = pd.DataFrame({"set": member, "treated": np.tile(np.arange(size) == 0, count).astype(int)})
    data["x"] = rng.normal(size=count)[member] + rng.normal(size=len(data))
    data["y"] = 3 * rng.normal(size=count)[member] + data.x + data.treated + rng.normal(size=len(data))
    return data


def by_hand(data, covariates, treatment="treated", **options):
    """The regression on the arms, the centred covariates and their products."""
    centred = pd.get_dummies(covariates, drop_first=True).astype(float)
    centred = (centred - centred.mean()).set_axis([f"c{j}" for j in range(centred.shape[1])], axis=1)
    formula = f"y ~ {treatment} * ({' + '.join(centred)})"
    return fwl.regress(formula, data.join(centred), **{"vcov": "hc2"} | options)


def assert_same(result, expected):
    terms = result.coef().index
    for figure in ("coef", "se", "df"):
        np.testing.assert_allclose(getattr(result, figure)(), getattr(expected, figure)()[terms], rtol=1e-8)


def test_the_effect_is_the_average_and_not_that_of_the_base_level():
    g = np.repeat(["a", "b"], [44, 156])
    effects = np.where(g == "a", 2.86, (1.32 * 200 - 2.86 * 44) / 156)
    treated, noise = np.arange(200) % 2, np.tile([1, 1, -1, -1], 50)
    data = {"g": g, "T": treated, "y": effects * treated + noise}
    assert fwl.regress("y ~ T", data, controls="C(g) + T:C(g)").coef()["T"] == pytest.approx(2.86)
    for covariates in ("C(g)", "C(g) + T:C(g)"):
        assert fwl.experiment("y ~ T", data, covariates=covariates).coef()["T"] == pytest.approx(1.32)


def test_every_way_of_writing_it_gives_one_result(either_design):
    data = trial()
    expected = by_hand(data, data[["x", "g"]].assign(block=data.block.astype(str)))
    for formula, options in [
        ("y ~ treated + x + g | block", {}),
        ("y ~ treated * (x + g)", {"strata": "block"}),
        ("y ~ treated", {"covariates": "~ x + g", "strata": "block"}),
        ("y ~ C(treated) + C(block)", {"covariates": ["x", "g"]}),
        ("y ~ i(treated, ref=0)", {"controls": "scale(x)", "covariates": "i(g)", "strata": ["block"]}),
        ("y ~ treated + x + I(2 * x) + g + block | block", {}),
    ]:
        assert_same(fwl.experiment(formula, data, **options), expected)


@quiet
def test_units_row_order_and_frames_change_nothing(either_design, tmp_path):
    data = trial()
    data.loc[::9, "x"], data.loc[::11, "g"], data.loc[::13, "y"] = np.nan, None, np.nan
    formula = "y ~ arm + x + g | block"
    expected = fwl.experiment(formula, data, weights="w")
    data.to_csv(tmp_path / "trial.csv", index=False)
    data.to_parquet(tmp_path / "trial.parquet")
    rescaled = data.assign(x=data.x * 1e6 + 1e9, y=data.y + 1e4, w=data.w * 1e-6).sample(frac=1, random_state=0)
    for other in (rescaled, pl.from_pandas(data), tmp_path / "trial.csv", tmp_path / "trial.parquet"):
        assert_same(fwl.experiment(formula, other, weights="w"), expected)


def test_a_missing_covariate_keeps_its_row(either_design):
    data = trial()
    data.loc[::5, "x"], data.loc[::7, "g"] = np.nan, None
    result = fwl.experiment("y ~ treated + x + g", data)
    filled = pd.DataFrame({"x": data.x.fillna(99), "gap": data.x.isna(), "g": data.g.fillna("unknown")})
    assert_same(result, by_hand(data, filled))
    assert (result.nobs, result.dropped_rows) == (240, {})
    assert result.to_dict()["missing_covariates"] == {"x": 48, "g": 35}
    curved = filled[["x", "gap"]].assign(square=filled.x**2)
    assert_same(fwl.experiment("y ~ treated + poly(x, 2)", data), by_hand(data, curved))


def test_a_missing_outcome_is_told_and_where_filters(either_design):
    data = trial()
    data.loc[:9, "y"] = np.nan
    with pytest.warns(fwl.FwlWarning, match="rows lack 'y'"):
        result = fwl.experiment("y ~ treated + x + g", data, where="g != 'a'")
    assert_same(result, fwl.experiment("y ~ treated + x + g", data.dropna().query("g != 'a'")))


@pytest.mark.parametrize("label", ["0", "z"])
@pytest.mark.parametrize("arm", [0, 1])
def test_a_level_that_an_arm_lacks_gets_the_average_effect(either_design, label, arm):
    data = trial()
    extra = data[data.treated == arm].head(6).assign(g=label, y=lambda rows: rows.y + 50)
    with pytest.warns(fwl.FwlWarning, match="Some arm lacks a level"):
        result = fwl.experiment("y ~ treated + g", pd.concat([data, extra]))
    expected = fwl.experiment("y ~ treated + g", data)
    np.testing.assert_allclose([result.coef(), result.se()], [expected.coef(), expected.se()])


@pytest.mark.parametrize("formula", ["y ~ treated + g", "y ~ treated | g"])
def test_a_row_of_leverage_one_borrows_its_variance(either_design, formula):
    data = trial()
    rare = pd.concat([data[data.treated == 1].head(1), data[data.treated == 0].head(3)]).assign(g="rare")
    data = pd.concat([data, rare])
    cells = data.groupby(["g", "treated"]).y.agg(["size", "var"])
    loads = (cells["size"].groupby("g").transform("sum") / len(data)) ** 2 / cells["size"]
    seen = cells["size"] > 1
    with pytest.warns(fwl.FwlWarning, match="fitted exactly"):
        result = fwl.experiment(formula, data)
    assert result.se().item() ** 2 == pytest.approx((loads * cells["var"]).sum() * loads.sum() / loads[seen].sum())
    with pytest.warns(fwl.FwlWarning, match="fitted exactly"):
        alone = fwl.experiment(formula, data.assign(row=range(len(data))), cluster="row")
    assert alone.se().item() == pytest.approx(result.se().item())


@pytest.mark.parametrize("cluster", [None, "school"])
def test_an_arm_of_one_has_no_error(cluster):
    data = trial().assign(treated=lambda rows: (rows.school if cluster else rows.index) == 0)
    with pytest.warns(fwl.FwlWarning, match="No standard error"):
        result = fwl.experiment("y ~ treated", data, cluster=cluster)
    assert np.isnan(result.se().item()) and "No standard error" in result.summary()


def test_pairs_are_the_regression_on_their_differences():
    data = sets(30, 2)
    gaps = data[::2].reset_index() - data[1::2].reset_index()
    expected = fwl.regress("y ~ x", gaps, vcov="hc2")
    result = fwl.experiment("y ~ treated + x + I(set / 7) | set", data)
    assert result.coef().item() == pytest.approx(expected.coef()["Intercept"])
    assert result.se().item() == pytest.approx(expected.se()["Intercept"], rel=0.05)
    paired = stats.ttest_rel(data.y[::2], data.y[1::2])
    assert result.unadjusted().pvalue().item() == pytest.approx(paired.pvalue)


def test_small_and_large_strata_count_by_their_size():
    large = trial().assign(set=lambda rows: rows.block + 100)
    data = pd.concat([sets(20, 2), sets(20, 5).assign(set=lambda rows: rows.set + 20), large])
    means = data.groupby(["set", "treated"]).y.mean().unstack()
    result = fwl.experiment("y ~ treated | set", data)
    assert result.coef().item() == pytest.approx(np.average(means[1] - means[0], weights=data.groupby("set").size()))
    assert result.to_dict()["small_strata"] == 40
    parts = [fwl.experiment("y ~ treated | set", part) for part in (data[data.set < 100], large)]
    assert result.se().item() == pytest.approx(np.hypot(*(part.se().item() * part.nobs / 380 for part in parts)))


def test_matched_clusters_of_unequal_size_give_the_effect_on_the_average_row():
    # Each set has a large cluster with high outcomes and two small ones. Every assignment occurs once.
    rows = [
        (chosen, 3 * chosen + member, int(member == chosen), (10 + 2 * (member == chosen)) * (member == 0))
        for chosen in range(3)
        for member in (0, 0, 0, 0, 1, 2)
    ]
    data = pd.DataFrame(rows, columns=["set", "village", "treated", "y"])
    assert fwl.experiment("y ~ treated | set", data, cluster="village").coef().item() == pytest.approx(2 * 4 / 6)


def uneven_strata(heaviest):
    """Forty like strata of forty, each with four heavy rows of high outcome. A quarter is treated, to no effect."""
    stratum, place = np.divmod(np.arange(1600), 40)
    data = pd.DataFrame({"stratum": stratum, "treated": ((place + stratum) % 40 < 10).astype(int), "unit": range(1600)})
    return data.assign(w=np.where(place < 4, heaviest, 1), y=(place < 4) * 1.0)


@pytest.mark.parametrize("as_clusters", [False, True])
def test_uneven_weights_leave_no_bias_to_add_up_over_strata(as_clusters):
    # Each row is treated in ten strata, so the estimate is its own mean over the assignments.
    data = uneven_strata(heaviest=12)
    rows = data.loc[data.index.repeat(data.w)]
    means = rows.groupby(["stratum", "treated"]).y.mean().unstack()
    assert (means[1] - means[0]).mean() < -0.2
    options = {"data": rows, "cluster": "unit"} if as_clusters else {"data": data, "weights": "w"}
    result = fwl.experiment("y ~ treated | stratum", **options)
    assert result.coef().item() == pytest.approx(0, abs=1e-12)
    assert result.to_dict()["small_strata"] == 40


def test_strata_stay_apart_under_weights_that_are_nearly_even_within_them():
    data = uneven_strata(heaviest=1.2).assign(w=lambda rows: rows.w * (1 + rows.stratum))
    cells = data.assign(y=data.y * data.w).groupby(["treated", "stratum"]).sum()
    means = cells.y / cells.w
    expected = np.average(means[1] - means[0], weights=data.groupby("stratum").w.sum())
    result = fwl.experiment("y ~ treated | stratum", data, weights="w")
    assert result.coef().item() == pytest.approx(expected)
    assert result.to_dict()["small_strata"] == 0


def test_strata_that_lack_an_arm_are_dropped_aloud(either_design):
    data = trial()
    extra = data.head(9).assign(block=7, treated=1, y=100.0, g="z")
    with pytest.warns(fwl.FwlWarning, match="1 of 4 strata of 'block' lack an arm"):
        result = fwl.experiment("y ~ treated + x + g | block", pd.concat([extra, data]))
    assert_same(result, fwl.experiment("y ~ treated + x + g | block", data))
    assert result.dropped_rows == {"in a stratum that lacks an arm": 9}


@quiet
@pytest.mark.parametrize("options", [{}, {"strata": "block"}, {"cluster": "school", "strata": "block"}])
def test_frequency_weights_repeat_rows(either_design, options):
    data = trial()
    result = fwl.experiment("y ~ treated + x", data, weights="w", weight_kind="frequency", **options)
    repeated = fwl.experiment("y ~ treated + x", data.loc[data.index.repeat(data.w)], **options)
    assert_same(result, repeated)
    pd.testing.assert_frame_equal(result.arms(), repeated.arms())


def test_the_control_arm():
    data = trial().assign(number=lambda rows: rows.arm.map({"ad": 10, "control": 2, "mail": 3}))
    data["ordered"] = pd.Categorical(data.g, ["c", "a", "b"], ordered=True)
    data["signed"], data["mail"] = data.block - 1, np.where(data.treated, "Mens E-Mail", "No E-Mail")
    for formula, control, expected in [
        ("y ~ arm", None, "control"),
        ("y ~ arm", "mail", "mail"),
        ("y ~ C(arm, Treatment('ad'))", None, "ad"),
        ("y ~ i(arm, ref='mail')", None, "mail"),
        ("y ~ number", None, 2),
        ("y ~ number", "10", 10),
        ("y ~ ordered", None, "c"),
        ("y ~ signed", None, 0),
        ("y ~ mail", None, "No E-Mail"),
    ]:
        result = fwl.experiment(formula, data, control=control)
        arms = result.arms()
        assert arms.index[0] == expected
        np.testing.assert_allclose(
            arms["mean"], data.groupby(result.coef().index[0].split("[")[0]).y.mean()[arms.index]
        )
        np.testing.assert_allclose(result.coef(), arms["mean"].iloc[1:] - arms["mean"].iloc[0])


@pytest.mark.parametrize(
    "labels",
    [
        [date(2020, 1, 1), date(2020, 2, 1)],
        [Decimal("0.5"), Decimal("1.5")],
        list(pd.date_range("2020", periods=2)),
        list(pd.period_range("2020-01", periods=2, freq="M")),
    ],
)
def test_arms_of_any_type_keep_their_labels(labels):
    data = trial().assign(wave=lambda rows: [labels[arm] for arm in rows.treated])
    printed = [str(label).removesuffix(" 00:00:00") for label in labels]
    effect = fwl.experiment("y ~ treated", data).coef().item()
    for control in (labels[1], printed[1]):
        result = fwl.experiment("y ~ wave", data, control=control)
        assert list(result.arms().index) == labels[::-1]
        assert result.coef()[f"wave[T.{printed[0]}]"] == pytest.approx(-effect)
        assert json.loads(json.dumps(result.to_dict(np.float32(0.9))))["arms"][0]["arm"] == str(labels[1])


@quiet
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("vcov", ["hc0", "hc1", "hc2", "hc3", "cr0", "cr1", "cr2"])
def test_strata_are_covariates_under_every_covariance(either_design, vcov, weights):
    data = trial(480).assign(site=lambda rows: rows.school % 2)
    options = {"vcov": vcov, "weights": weights, "cluster": "school" if "cr" in vcov else None}
    for name in ("x", "site"):
        data[f"centred_{name}"] = data[name] - np.average(data[name], weights=data[weights] if weights else None)
    expected = fwl.regress("y ~ by_school * (centred_x + centred_site)", data, **options)
    result = fwl.experiment("y ~ by_school + x | site", data, control="ad", **options)
    assert_same(result, expected)
    terms = result.coef().index
    pd.testing.assert_frame_equal(result.vcov(), expected.vcov().loc[terms, terms])


@pytest.mark.parametrize("strata", [None, "site"])
def test_the_compiled_sums_of_large_data_give_the_same_cr2(strata, monkeypatch):
    data = trial(480).assign(site=lambda rows: rows.school % 2).sample(frac=1, random_state=0)
    covariates = data[["x", "w", "site"] if strata else ["x", "w"]]
    expected = by_hand(data, covariates, "by_school", cluster="school", vcov="cr2")
    monkeypatch.setattr(regressions, "_WORTH_SPLITTING", 0)
    monkeypatch.setattr(cluster_products, "_WORTH_COMPILING", 0)
    assert_same(fwl.experiment("y ~ by_school + x + w", data, control="ad", strata=strata, cluster="school"), expected)


@pytest.mark.parametrize(
    ("function", "keyword", "advice"),
    [
        (fwl.experiment, "blocks", "strata="),
        (fwl.experiment, "clusters", "cluster="),
        (fwl.did, "panel_id", "unit="),
        (fwl.betas, "panel_id", "by="),
        (fwl.factor_model, "subset", "where="),
    ],
)
def test_other_tools_keywords_get_advice(function, keyword, advice):
    with pytest.raises(TypeError, match=f"Write {advice}"):
        function("y ~ treated", trial(), **{keyword: "block"})


@pytest.mark.parametrize(("arm", "options"), [("arm", {}), ("by_school", {"cluster": "school", "vcov": "cr2"})])
def test_contrasts_between_arms(either_design, arm, options):
    data = trial()
    result = fwl.experiment(f"y ~ {arm} + x", data, control="ad", **options)
    expected, terms = by_hand(data, data[["x"]], arm, **options), list(result.coef().index)
    for null in (terms, " = ".join(terms), f"{terms[0]} = 0.2"):
        ours, theirs = result.test(null), expected.test(null)
        assert (ours.statistic, ours.df_den) == pytest.approx((theirs.statistic, theirs.df_den))
    assert result.test().pvalue == pytest.approx(expected.test(terms).pvalue)
    difference = f"{terms[1]} - {terms[0]}"
    pd.testing.assert_frame_equal(result.combine(difference), expected.combine(difference))


def test_the_result():
    data = trial()
    result, plain = fwl.experiment("y ~ treated + x | block", data), fwl.experiment("y ~ treated | block", data)
    assert_same(result.unadjusted(), plain)
    saved = result.variance_saved().item()
    assert saved == pytest.approx(1 - (result.se() / plain.se()).item() ** 2)
    assert f"{saved:.1%}" in result.summary()
    assert result.to_dict()["coefficients"][0]["variance_saved"] == saved
    assert "Lin" in str(fwl.table([plain, result], stats=["nobs", "control_mean", "variance_saved"]))
    assert result.plot().axes
    assert len(pickle.dumps(result)) < 5000


def test_an_exact_fit_has_no_test():
    with pytest.warns(fwl.FwlWarning, match="exact"):
        result = fwl.experiment("y ~ treated + x", trial().assign(y=lambda rows: rows.x / 3 + rows.treated))
    assert result.coef().item() == pytest.approx(1) and np.isnan(result.pvalue().item())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + treated", {}, "'x', which is the first term.*distinct numbers"),
        ("y ~ 1", {}, "names no treatment"),
        ("y ~ 1 + [treated ~ x]", {}, "no instruments"),
        ("y ~ treated | block + g", {}, r"site\^sex"),
        ("y ~ treated", {"covariates": "y"}, "is the outcome"),
        ("y ~ treated + I(2 * y)", {}, "made from the outcome"),
        ("y ~ treated", {"cluster": "treated", "vcov": "cr1"}, "The arm '0' is in one cluster"),
        ("y ~ treated + I(treated * x)", {}, "made from the treatment"),
        ("y ~ treated + copy", {}, "tell the arms of 'treated' apart"),
        ("y ~ treated + empty", {}, "missing in every row"),
        ("y ~ treated + z", {}, "no column 'z'"),
        ("y ~ arm", {"control": "x"}, "goes in covariates="),
        ("y ~ treated", {"where": "treated == 1"}, "no arm to compare"),
        ("y ~ by_school | school", {}, "cluster='school'"),
        ("y ~ treated", {"cluster": ["school", "g"]}, "one cluster"),
        ("y ~ stray | block", {}, "The arm 'typo' of 'stray' has 1 rows"),
        ("y ~ treated", {"vcov": "iid"}, "its own variance"),
    ],
)
def test_refusals(formula, options, message):
    data = trial().assign(copy=lambda rows: 3 * rows.treated + 1, empty=np.nan)
    data["stray"] = data.arm.mask(data.index == 0, "typo")
    with pytest.raises(fwl.FwlError, match=message):
        fwl.experiment(formula, data, **options)


def test_a_covariate_that_the_treatment_moves_is_noticed():
    data = trial().assign(clicks=lambda rows: rows.x + 4 * rows.treated, y=lambda rows: rows.y + 4 * rows.treated)
    with pytest.warns(fwl.FwlWarning, match="measured after assignment"):
        fwl.experiment("y ~ treated + clicks", data)


@quiet
@pytest.mark.parametrize("seed", range(12))
def test_awkward_trials_agree_arm_by_arm_and_under_other_labels(seed, monkeypatch):
    rng, data = np.random.default_rng(seed), trial(400, seed)
    data["rare"] = rng.geometric(0.45, 400)
    data["site"] = rng.geometric(0.4, 100)[data.school]
    data.loc[rng.random(400) < rng.choice([0.005, 0.2]), "x"] = np.nan
    formula = f"y ~ by_school + x + C(rare) + C(one) + I(site / 3){rng.choice(['', ' | site'])}"
    options = {"cluster": [None, "school"][seed % 2], "weights": [None, None, "w"][seed % 3]}
    together = fwl.experiment(formula, data.assign(one=1), **options)
    monkeypatch.setattr(regressions, "_WORTH_SPLITTING", 0)
    assert_same(fwl.experiment(formula, data.assign(one=1, rare=-data.rare, x=5 - data.x)[::-1], **options), together)
    assert np.isfinite(together.se()).all()
