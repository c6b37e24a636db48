"""`fwl double-selection`."""

import json

import pandas as pd
import pytest
from sparse_designs import sparse_panel

import fwl
from fwl.cli import main

FRAME = sparse_panel()
FORMULA, CANDIDATES = "y ~ d | h", "(x0 + x1 + x2 + x3)**2 + kind"


@pytest.fixture
def run(tmp_path, capsys):
    FRAME.to_parquet(tmp_path / "panel.parquet")

    def call(options):
        with pytest.raises(SystemExit) as ended:
            main(["double-selection", str(tmp_path / "panel.parquet"), FORMULA, "--controls", CANDIDATES, *options])
        return ended.value.code, *capsys.readouterr()

    return call


def test_it_prints_and_writes_what_the_library_gives(run, tmp_path):
    fit = fwl.double_selection(FORMULA, FRAME, controls=CANDIDATES, keep="k", cluster="g", weights="w")
    options = ["--keep", "k", "--cluster", "g", "--weights", "w"]
    assert run(options)[:2] == (0, f"{fit.summary()}\n")
    found = json.loads(run([*options, "--format", "json", "--test", "d = 0.5", "-o", str(tmp_path / "out.csv")])[1])
    assert found["selected_for"] == fit.selected_for
    assert found["tests"][0]["p_value"] == pytest.approx(fit.test("d = 0.5").pvalue)
    assert pd.read_csv(tmp_path / "out.csv").resid.to_numpy() == pytest.approx(fit.resid().to_numpy())


def test_errors_are_robust_unless_told(run):
    assert "Standard errors: HC1" in run([])[1]


def test_an_idle_option_is_refused(run):
    status, _, message = run(["--seed", "1"])
    assert status and "--seed has no effect without --bootstrap" in message
