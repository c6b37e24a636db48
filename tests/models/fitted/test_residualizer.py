"""`Residualizer` in scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fwl

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("estimator", [fwl.Residualizer(), fwl.Residualizer(0, controls=[-1])], ids=repr)
def test_estimator_checks(estimator):
    estimator_checks.check_estimator(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
def test_checks_of_names_and_frames(check):
    getattr(estimator_checks, check)("Residualizer", fwl.Residualizer(controls=[0]))


def test_frames_arrays_and_names(panel):
    model = {"controls": "x + np.log(z)", "absorb": "g", "weights": "w", "by": "t"}
    data = panel[["x", "a", "z", "g", "w", "b", "t"]].set_axis(panel.index + 5)
    expected = fwl.residualize(data, ["a", "b"], **model)
    pd.testing.assert_frame_equal(
        fwl.Residualizer(**model).set_output(transform="pandas").fit_transform(data), expected
    )
    found = fwl.Residualizer(["a", "b"], **model).set_output(transform="polars").fit_transform(pl.from_pandas(data))
    assert found.columns == ["a", "b"]
    assert_close(found, expected)
    by_position = fwl.Residualizer([1, 5], controls="x0 + np.log(x2)", absorb=[3], weights=4, by=6)
    assert_close(by_position.fit_transform(data.to_numpy()), expected)
    assert by_position.get_feature_names_out(data.columns).tolist() == ["a", "b"]
    assert_close(by_position.fit_transform(data.set_axis(range(7), axis=1)), expected)


def test_cross_validation_learns_from_the_training_rows_alone(panel):
    data, folds = panel.dropna(), KFold(3)
    residualizer = fwl.Residualizer("a", controls="z", absorb="g")
    steps = make_column_transformer((residualizer, ["a", "z", "g"]), ("passthrough", ["x"]))
    found = cross_val_predict(make_pipeline(steps, LinearRegression()), data, data.b, cv=folds)
    controls = np.column_stack([data.z, pd.get_dummies(data.g)]).astype(float)
    for train, test in folds.split(data):
        left = data.a - controls @ np.linalg.lstsq(controls[train], data.a.iloc[train])[0]
        features = np.column_stack([np.ones(len(data)), left, data.x])
        assert_close(found[test], features[test] @ np.linalg.lstsq(features[train], data.b.iloc[train])[0])


def test_refuses_data_that_is_not_in_memory(panel):
    for data in (pl.from_pandas(panel).lazy(), "panel.csv"):
        with pytest.raises(fwl.FwlError, match="a frame or an array in memory"):
            fwl.Residualizer("a", controls="x").fit(data)


def test_ids_of_mixed_types_in_an_array():
    rows = np.array([[1.0, "p"], [2.0, "p"], [3.0, 1], [7.0, 1]], object)
    assert_close(fwl.Residualizer(0, absorb=1).fit_transform(rows)[:, 0], [-0.5, 0.5, -2, 2])


def test_without_scikit_learn():
    code = """
import pydoc, sys
sys.modules["sklearn"] = None
import fwl
from fwl import *
assert "Residualizer" in dir(fwl) and "scikit-learn transformer" in pydoc.render_doc(fwl)
try:
    Residualizer("a")
except FwlError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "Residualizer needs scikit-learn: pip install 'fwl[ml]'."
