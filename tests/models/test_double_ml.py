"""`double_ml`: against cross-fitting written out by hand, and that nothing leaks."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close
from matplotlib.figure import Figure
from reference.freeze_double_ml import CONTROLS, TREE, confounded
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fwl
from fwl.models.double_ml.tuning import LASSO_LEVELS, RIDGE_LEVELS

FRAME = confounded()


def fit_of(formula="y ~ d", data=FRAME, controls=CONTROLS, learner="ols", **options):
    return fwl.double_ml(formula, data, controls=controls, learner=learner, **options)


def assert_same(fit, other):
    assert_close(fit.coef(), other.coef())
    assert_close(fit.vcov(), other.vcov())


def within(frame, columns, by="g"):
    return frame[columns] - frame.groupby(by)[columns].transform("mean")


def spy():
    """A learner that predicts zero, and the list of what it was trained on and asked about."""
    seen = []

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, x, y):
            self.known_ = x
            return self

        def predict(self, x):
            seen.append((self.known_, x))
            return np.zeros(len(x))

    return Spy(), seen


def predictions(kind, level, x, y, weights, new):
    """Those of scikit-learn's own estimator on rows, at a penalty in fwl's units; for a lasso, at each relaxation."""
    centre, mean = np.average(x, 0, weights), np.average(y, 0, weights)
    units, unit = np.sqrt(np.average((x - centre) ** 2, 0, weights)), np.sqrt(np.average((y - mean) ** 2, 0, weights))
    if kind == "ridge":
        return [Ridge(level * weights.sum()).fit(x / units, y, weights).predict(new / units)]
    lasso = Lasso(level * unit, tol=1e-13).fit(x / units, y, weights)
    shrunk, kept, roots = lasso.predict(new / units), lasso.coef_ != 0, np.sqrt(weights)
    slopes = np.linalg.lstsq((x - centre)[:, kept] * roots[:, None], y * roots)[0]
    return [shrunk + share * (mean + (new - centre)[:, kept] @ slopes - shrunk) for share in (0, 0.5, 1)]


@pytest.mark.parametrize(("kind", "levels"), [("lasso", LASSO_LEVELS[:24]), ("ridge", RIDGE_LEVELS[14:38])])
def test_a_penalty_is_tuned_on_the_training_folds_alone(kind, levels):
    x, y, weights, fold = FRAME[CONTROLS].to_numpy(), FRAME.y.to_numpy(), FRAME.w.to_numpy(), FRAME.f0.to_numpy()

    def errors(k):
        train, test = (fold != k) & (fold != 0), fold == k
        return y[test] - np.vstack(
            [predictions(kind, one, x[train], y[train], weights[train], x[test]) for one in levels]
        )

    losses = sum(errors(k) ** 2 @ weights[fold == k] for k in range(1, 5))
    found = fit_of(learner=kind, folds="f0", weights="w").rows().y_resid
    assert_close(found[fold == 0], errors(0)[np.flatnonzero(np.isclose(losses, losses.min(), 1e-9))[-1]])


def test_several_terms_and_instruments_are_one_regression_of_residuals():
    frame = FRAME.assign(z2=FRAME.z**3 + FRAME.a)
    split, columns = PredefinedSplit(frame.f0), ["y", "d", "t", "z", "z2"]
    left = {name: frame[name] - cross_val_predict(TREE, frame[CONTROLS], frame[name], cv=split) for name in columns}
    for terms in ("d + t", "t + [d ~ z + z2]"):
        fit = fit_of(f"y ~ {terms}", frame, learner=TREE, folds="f0")
        expected = fwl.regress(f"y ~ 0 + {terms}", left, vcov="hc0")
        assert_same(fit, expected)
        assert_close(fit.test("d = t").pvalue, expected.test("d = t").pvalue)
    assert_close(fit.first_stage(), expected.first_stage())
    assert_close(fit.anderson_rubin().pvalue, expected.anderson_rubin().pvalue)
    shares = [1 - (left[name] ** 2).mean() / frame[name].var(ddof=0) for name in columns]
    assert_close(fit.learners().r2[columns], shares)


@pytest.mark.parametrize("learner", ["lasso", "ridge", TREE])
def test_a_rows_prediction_ignores_the_other_rows_of_its_fold(learner):
    controls = "bs(a, df=4) + rank(b) + scale(c):scale(e) + winsorize(e, 0.1)"
    others = (FRAME.f0 == 0) & (FRAME.index >= 200)
    changed = FRAME.copy()
    changed.loc[others, [*CONTROLS, "y", "d"]] *= 7
    before, after = (fit_of("y ~ d", data, controls, learner, folds="f0").rows() for data in (FRAME, changed))
    assert_close(after[(FRAME.f0 == 0) & ~others], before[(FRAME.f0 == 0) & ~others])
    assert not np.allclose(after[FRAME.f0 == 1], before[FRAME.f0 == 1])


@pytest.mark.parametrize(
    ("formula", "options", "whole"),
    [
        ("y ~ d", {"cluster": "g"}, [0]),
        ("y ~ d", {"cluster": "h", "vcov": "cr3", "folds": 2}, [1]),
        ("y ~ d", {"cluster": ["g", "h"], "folds": 3}, [0, 1]),
        ("y ~ d", {"vcov": fwl.DriscollKraay("g")}, [0]),
        ("y ~ d | h + g", {}, [0]),
    ],
)
def test_no_learner_sees_a_cluster_or_small_group_that_it_predicts(formula, options, whole):
    learner, seen = spy()
    fit_of(formula, controls=["g", "h"], learner=learner, **options)
    assert sum(len(new) for _, new in seen) == 2 * len(FRAME)
    assert not any(set(known[:, column]) & set(new[:, column]) for known, new in seen for column in whole)


def test_columns_that_differ_by_a_space_keep_their_own_learners():
    frame = FRAME.rename(columns={"y": "p q", "d": "pq"})
    fit = fit_of("`p q` ~ pq", frame, learner={"p q": "ridge", "pq": "ols"})
    assert fit.learners().learner.to_dict() == {"p q": "ridge", "pq": "ols"}


def test_two_ways_of_clustering_add_their_variances():
    fit = fit_of(cluster=["g", "h"], vcov="cr0", folds=3)
    rows = fit.rows()
    influence = rows.d_resid * (rows.y_resid - fit.coef().d * rows.d_resid) / (rows.d_resid**2).sum()
    assert_close(fit.se().d ** 2, sum((influence.groupby(FRAME[way]).sum() ** 2).sum() for way in "gh"))
    assert "overlap left in" in fit.summary()
    assert "overlap" not in fit_of(cluster="g").summary()


@pytest.mark.parametrize("learner", ["lasso", ExtraTreesRegressor(2, min_samples_leaf=10)])
@pytest.mark.parametrize(("formula", "cluster"), [("y ~ d", None), ("t ~ d", None), ("y ~ d | g", "g")])
def test_a_seed_gives_one_result_in_any_order_and_units(formula, cluster, learner):
    fit = fit_of(formula, learner=learner, cluster=cluster, seed=3)
    other = FRAME.sample(frac=1, random_state=0).assign(a=lambda f: f.a * 1024, b=lambda f: f.b / 4)
    other["g"] = pd.Categorical(other.g, np.arange(40)[::-1])
    assert_same(fit_of(formula, other, learner=learner, cluster=cluster, seed=3), fit)
    assert fit_of(formula, learner=learner, cluster=cluster, seed=4).coef().d != fit.coef().d


def test_rows_that_are_alike_are_spread_evenly_over_the_folds():
    frame = pd.DataFrame({"y": FRAME.t, "d": FRAME.d > 1, "a": FRAME.a > 0})
    fit = fit_of(data=frame, controls="a")
    assert fit.rows().fold.value_counts().tolist() == [80] * 5
    assert_same(fit_of(data=frame[::-1], controls="a"), fit)


@pytest.mark.parametrize(
    ("kind", "formula", "cluster"),
    [("parquet", "t ~ d", None), ("parquet", "y ~ [d ~ z] | h", "g"), ("dask", "y ~ d", "g")],
)
def test_streamed_data_gives_the_same(kind, formula, cluster, tmp_path, monkeypatch, split_finely):
    frame = FRAME.assign(c=FRAME.c.mask(FRAME.index % 11 == 0))
    controls = "a + b + C(f1) + " + ("scale(c)" if kind == "parquet" else "c")
    options = {"controls": controls, "learner": "ridge", "weights": "w", "cluster": cluster, "folds": 3}
    expected = fit_of(formula, frame, **options)
    data = sources.build(kind, frame, tmp_path, monkeypatch, sizes=[0, 1, 150])
    split_finely()
    fit = fit_of(formula, data, **options)
    assert_same(fit, expected)
    assert_close(sources.to_pandas(fit.rows()), expected.rows())
    with pytest.raises(fwl.FwlError, match="DecisionTreeRegressor needs all rows in memory"):
        fit_of(formula, data, learner=TREE)


@pytest.mark.parametrize("learner", ["ols", LinearRegression()])
def test_linear_learners_work_on_swept_columns_and_errors_count_the_effects(learner):
    swept = within(FRAME, ["y", "d", *CONTROLS]).assign(by_g=FRAME.by_g)
    expected = fit_of(data=swept, folds="by_g")
    frame = FRAME.assign(level=np.sqrt(FRAME.g))  # which the effects span
    fit = fit_of("y ~ d | g", frame, [*CONTROLS, "level"], learner, folds="by_g")
    assert_close(fit.coef(), expected.coef())
    assert_close(fit.se(), expected.se() * np.sqrt(400 / (400 - 41)))
    assert_close(fit.learners().r2, expected.learners().r2)


def test_other_learners_get_raw_controls_and_group_means():
    x = np.hstack([FRAME[CONTROLS], FRAME.groupby("g")[CONTROLS].transform("mean")])
    learner, split = KNeighborsRegressor(9), PredefinedSplit(FRAME.by_g)
    left = {name: FRAME[name] - cross_val_predict(learner, x, FRAME[name], cv=split) for name in "yd"}
    expected = fwl.regress("y ~ d | g", left | {"g": FRAME.g}, cluster="g")
    assert_same(fit_of("y ~ d | g", learner=learner, folds="by_g", cluster="g"), expected)


def test_weights_reach_every_kind_of_learner():
    expected = fit_of(weights="w", folds="f0")
    by_name = make_pipeline(make_column_transformer((StandardScaler(), CONTROLS)), LinearRegression())
    search = GridSearchCV(by_name, {"linearregression__fit_intercept": [True]}, cv=2)
    assert_same(fit_of(learner={"y": by_name, "d": search}, weights="w", folds="f0"), expected)
    stack = StackingRegressor([("only", LinearRegression())], cv=2)
    assert fit_of(learner=stack, weights="w", folds=2).learners().r2.d > 0.2
    counted = FRAME.assign(n=FRAME.f1 + 1)
    repeated = fit_of(data=counted.loc[counted.index.repeat(counted.n)], learner="ridge", cluster="g")
    assert_same(fit_of(data=counted, learner="ridge", cluster="g", weights="n", weight_kind="frequency"), repeated)


def test_a_classifier_serves_any_two_values():
    learner = {"y": "ols", "t": LogisticRegression()}
    recoded = fit_of("y ~ t", FRAME.assign(t=1 + 2 * FRAME.t), learner=learner)
    assert_close(2 * recoded.coef(), fit_of("y ~ t", learner=learner).coef())


def test_partial_shows_the_split_of_the_median():
    fit = fit_of(repeats=3)
    partial, rows = fit.partial("d"), fit.rows()
    assert fit.by_repeat().estimate.nunique() == 3
    assert_close([partial.slope, fit.coef().d], [fit.by_repeat().estimate.median()] * 2)
    assert_close(np.column_stack([partial.rx, partial.ry]), rows[["d_resid", "y_resid"]])
    assert_close(partial.surviving, (rows.d_resid**2).mean() / FRAME.d.var(ddof=0))
    assert_close(fit.partial("d", repeat=0).slope, fit_of().coef().d)
    assert_close(fit.combine("2 * d").std_error[0], 2 * fit.se().d)
    assert partial.plot().axes[0].get_xlabel() == "d, residual"
    with pytest.raises(fwl.FwlError, match="'a' is a control"):
        fit.partial("a")
    assert_same(pickle.loads(pickle.dumps(fit)), fit)


def test_a_term_that_the_effects_span_has_no_coefficient():
    with pytest.warns(fwl.FwlWarning, match="'by_g' is collinear with the absorbed effects"):
        fit = fit_of("y ~ by_g + d | g", learner=TREE)
    assert np.isnan(fit.coef().by_g)
    assert_close(fit.coef().d, fit_of("y ~ d | g", learner=TREE).coef().d)


def test_a_table_names_the_learner():
    fit = fit_of(learner="ridge")
    text = str(fwl.table([fit, fwl.regress("y ~ d", FRAME)], stats=["learner_r2", "mean"]))
    assert "Double ML (ridge)" in text
    assert f"{fit.learners().r2.d:.4f}" in text
    assert text.count(f"{FRAME.y.mean():.4f}") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": None}, "needs controls="),
        ({"formula": "y ~ 1"}, "no term to estimate"),
        ({"learner": "forest"}, "must be 'lasso', 'ridge', 'ols', a scikit-learn estimator"),
        ({"learner": Lasso}, r"Write Lasso\(\)"),
        ({"learner": {"y": "ols"}}, "no entry for 'd'"),
        ({"learner": {"ml_l": "ols", "ml_m": "ols"}}, "Give one for each of 'd', 'y'"),
        ({"learner": LogisticRegression()}, "'d' does not have two values"),
        ({"formula": "y ~ t", "learner": {"y": "ols", "t": LinearSVC()}}, "no predict_proba"),
        ({"learner": KNeighborsRegressor(), "weights": "w"}, "takes no sample_weight"),
        ({"learner": KNeighborsRegressor(999)}, "KNeighborsRegressor could not learn"),
        ({"folds": 1}, "at least 2"),
        ({"folds": "y"}, "400 folds, and the limit"),
        ({"folds": FRAME.f0}, "Add your own folds to the data"),
        ({"folds": "f0", "repeats": 2}, "list as many columns"),
        ({"folds": "f0", "cluster": "g"}, "would see the cluster that it predicts"),
        ({"cluster": "t"}, "2 clusters in 't', too few for 5 folds"),
        ({"weights": "g", "weight_kind": "frequency"}, "belong in different folds"),
        ({"controls": "a + C(g)", "cluster": "g"}, r"Absorb it instead, as in 'y ~ d \| g'"),
        ({"formula": "y ~ d | g", "controls": "C(g):a", "cluster": "g"}, r"as in 'y ~ d \| g\[x\]'"),
        ({"data": FRAME.head(5), "controls": "a + b + w + z"}, "from 4 controls on a fold's 4 training rows"),
        ({"controls": "I(a - a.mean())"}, "computed from all the rows"),
        ({"controls": "C(rank(a) > 0.5)"}, "computed from all the rows"),
        ({"formula": "y ~ I(a + b)", "learner": "lasso"}, "predict 'I\\(a \\+ b\\)' exactly"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fwl.FwlError, match=message):
        fit_of(**options)


@pytest.mark.parametrize("learner", ["lasso", "ridge", TREE, {"y": TREE, "d": "lasso"}])
@pytest.mark.parametrize("effects", ["", "| f0"])
def test_a_term_that_the_controls_span_is_refused_though_no_learner_finds_it(learner, effects):
    kinds = np.where(np.arange(len(FRAME)) < 3, np.arange(len(FRAME)), 3 + FRAME.t)  # three levels have one row
    frame = FRAME.assign(kind=kinds, d=1e9 + np.isin(kinds, [1, 4]))
    with pytest.raises(fwl.FwlError, match="predict 'd' exactly"):
        fit_of(f"y ~ d {effects}", frame, controls="a + C(kind)", learner=learner)


@pytest.mark.parametrize(
    ("formula", "what"),
    [
        ("y ~ d + I(d + a)", r"a combination of 'd', 'I\(d \+ a\)'"),
        ("y ~ d + I(a + b)", r"'I\(a \+ b\)'"),
        ("y ~ [d ~ I(a - b)]", r"'I\(a - b\)'"),
    ],
)
def test_so_is_a_combination_of_terms_or_an_instrument(formula, what):
    with pytest.raises(fwl.FwlError, match=f"predict {what} exactly"):
        fit_of(formula, learner=TREE)


def test_more_controls_than_rows_span_nothing():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 50))).add_prefix("x")
    fit = fit_of(data=pd.concat([FRAME.head(40), noise], axis=1), controls=list(noise), learner="ridge")
    assert fit.se().d > 0


def test_a_category_that_is_absorbed_or_spans_clusters_may_be_a_control():
    expected = fit_of("y ~ d | g", controls="a + C(t)", cluster="g")
    assert_same(fit_of("y ~ d | g", controls="a + C(t) + C(g)", cluster="g"), expected)


def test_a_ridge_needs_no_scikit_learn(monkeypatch):
    expected = fit_of(learner="ridge")
    monkeypatch.setattr("fwl.checks.find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    assert_same(fit_of(learner="ridge"), expected)
    with pytest.raises(fwl.FwlError, match="lasso needs scikit-learn"):
        fit_of(learner="lasso")


@pytest.mark.parametrize(("theirs", "ours"), [("n_folds", "folds"), ("model_y", "learner"), ("fcluster", "cluster")])
def test_the_keywords_of_other_tools_are_answered(theirs, ours):
    with pytest.raises(TypeError, match=f"Write {ours}="):
        fit_of(**{theirs: 2})


@pytest.mark.parametrize("learner", ["ols", LinearRegression()])
@pytest.mark.parametrize("effects", [["t"], ["t", "f1"]])
def test_a_rare_level_has_no_slope_on_the_trace_that_the_sweep_leaves_of_it(learner, effects):
    frame = FRAME.assign(rare=(np.arange(len(FRAME)) == 0) * 1.0)
    fit = fit_of(f"y ~ d | {' + '.join(effects)}", frame, "a + rare", learner, folds="f0", weights="w")
    training = frame[frame.f0 != frame.f0[0]]
    slope = fwl.regress(f"d ~ a | {' + '.join(effects)}", training, weights="w").coef().a
    residuals = fit.rows().d_resid
    # The last regression sweeps again, so the fold's residuals are d - slope x a and some effects.
    held_out = frame.assign(gap=residuals - (frame.d - slope * frame.a))[frame.f0 == frame.f0[0]]
    dummies = pd.get_dummies(held_out[effects].astype(str)).astype(float)
    assert np.abs(held_out.gap - dummies @ np.linalg.lstsq(dummies, held_out.gap)[0]).max() < 1e-7


def test_training_rows_are_swept_alike_when_streamed(tmp_path):
    frame = FRAME.assign(kind=np.minimum(np.arange(len(FRAME)), 3))
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=150)
    streamed = fwl.File(tmp_path / "rows.parquet", stream=True)
    assert_same(*(fit_of("y ~ d | t", data, "a + C(kind)", weights="w") for data in (streamed, frame)))


@pytest.mark.parametrize("learner", ["lasso", "ridge"])
def test_rare_levels_cost_a_penalized_learner_little_under_absorbed_effects(learner):
    frame = FRAME.assign(kind=np.minimum(np.arange(len(FRAME)), 8))
    with_rare, without = (fit_of("y ~ d | t", frame, controls, learner) for controls in ("a + b + C(kind)", "a + b"))
    assert (with_rare.learners().r2 > without.learners().r2 - 0.02).all()


def test_the_plot_points_to_influence_only_where_the_fit_has_it():
    def legend(fit):
        ax = Figure().add_subplot()
        fit.partial("d").plot(ax)
        return " ".join(ax.get_legend_handles_labels()[1])

    assert "influence()" in legend(fwl.regress("y ~ d", FRAME, controls=CONTROLS))
    assert "influence()" not in legend(fit_of())
