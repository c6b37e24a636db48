"""`fwl variance-components`, and `--connected`."""

import io
import json

import pandas as pd
import pytest
from mobility import careers

import fwl
from fwl.cli import main

FORMULA = "y ~ x | worker + firm + year"
FRAME = careers(firms=30, moves=0.1)


@pytest.fixture
def run(tmp_path, capsys):
    FRAME.to_csv(tmp_path / "pay.csv", index=False)

    def call(command, options=""):
        with pytest.raises(SystemExit) as ended:
            main([command, str(tmp_path / "pay.csv"), FORMULA, *options.split()])
        return ended.value.code, *capsys.readouterr()

    return call


def test_it_takes_lags(run):
    fit = fwl.regress(FORMULA, FRAME, controls="lag(z)", unit="worker", time="year", connected="leave-out")
    printed = run("variance-components", "--controls lag(z) --unit worker --time year")[1]
    assert printed == f"{fit.variance_components().summary()}\n"


def test_it_prints_what_the_library_gives(run):
    fit = fwl.regress(FORMULA, FRAME, weights="w", controls="z", connected="leave-out")
    assert run("variance-components", "--weights w --controls z") == (0, f"{fit.variance_components().summary()}\n", "")
    _, printed, notice = run("variance-components", "--weights w --controls z --leave-out row --draws 40 --format csv")
    expected = fit.variance_components("row", draws=40).table()
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed), index_col="component"), expected)
    assert "outside the leave-out connected set" in notice
    assert json.loads(run("variance-components", "--format json --firm firm")[1])["nobs"] == fit.nobs


@pytest.mark.parametrize("connected", ["largest", "leave-out"])
def test_regress_takes_connected(run, connected):
    printed = json.loads(run("regress", f"--connected {connected} --format json")[1])
    assert printed["dropped_rows"] == fwl.regress(FORMULA, FRAME, connected=connected).dropped_rows
    assert printed["connected_sets"] == 1
