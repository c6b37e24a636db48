"""`fwl experiment`."""

import json

import numpy as np
import pandas as pd
import pytest

import fwl
from fwl.cli import main

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=90), "arm": np.tile([1, 2, 3], 30), "site": np.arange(90) // 45})
FRAME["y"] = FRAME.x + FRAME.arm + RNG.normal(size=90)
FRAME.loc[::8, "x"] = np.nan


@pytest.fixture
def run(tmp_path, capsys):
    FRAME.to_csv(tmp_path / "trial.csv", index=False)

    def call(*options):
        with pytest.raises(SystemExit) as ended:
            main(["experiment", str(tmp_path / "trial.csv"), "y ~ arm", *options])
        return ended.value.code, *capsys.readouterr()

    return call


def test_it_prints_what_the_library_gives(run, tmp_path):
    options = ["--covariates", "x", "--strata", "site", "--control", "2"]
    result = fwl.experiment("y ~ arm", FRAME, covariates="x", strata="site", control=2)
    assert run(*options, "--plot", str(tmp_path / "effects.png"))[:2] == (0, f"{result.summary()}\n")
    assert (tmp_path / "effects.png").stat().st_size
    contrast = "arm[T.3] - arm[T.1]"
    printed = json.loads(run(*options, "--test", "arm", "--combine", contrast, "--format", "json")[1])
    assert printed["tests"][0]["statistic"] == pytest.approx(result.test().statistic)
    assert printed["combinations"][0]["std_error"] == pytest.approx(result.combine(contrast).std_error[0])


def test_an_unknown_control_arm_is_refused(run):
    status, _, message = run("--control", "x")
    assert status and "not among the arms" in message
