"""`fwl double-ml`."""

import json

import pandas as pd
import pytest
from checks import assert_close
from reference.freeze_double_ml import confounded

import fwl
from fwl.cli import main

FRAME = confounded()


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)

    def call(options):
        with pytest.raises(SystemExit) as ended:
            main(["double-ml", "data.csv", "y ~ d", "--controls", "a + b", *options.split()])
        return ended.value.code, *capsys.readouterr()

    return call


def test_it_prints_and_writes_what_the_library_gives(run, tmp_path):
    fit = fwl.double_ml("y ~ d", FRAME, controls="a + b", learner="ridge", folds=4, repeats=2, seed=5, cluster="g")
    options = "--learner ridge --folds 4 --repeats 2 --seed 5 --cluster g -o rows.csv --plot partial.png"
    assert run(options)[:2] == (0, f"{fit.summary()}\n")
    assert_close(pd.read_csv("rows.csv")[["fold", "y_resid", "d_resid"]], fit.rows())
    assert (tmp_path / "partial.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in run(options)[2]


def test_columns_of_folds_are_repeats(run):
    found = json.loads(run("--folds f0 --folds f1 --format json")[1])
    fit = fwl.double_ml("y ~ d", FRAME, controls="a + b", folds=["f0", "f1"])
    assert found["repeats"] == 2
    assert_close(found["coefficients"][0]["std_error"], fit.se().d)
