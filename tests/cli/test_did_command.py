"""`fwl did`."""

import io
import json

import pandas as pd
import pytest
from staggered import FORMULA, staggered

import fwl
from fwl.cli import main

FRAME = staggered()


@pytest.fixture
def run(tmp_path, capsys):
    FRAME.to_csv(tmp_path / "panel.csv", index=False)

    def call(options):
        with pytest.raises(SystemExit) as ended:
            main(["did", str(tmp_path / "panel.csv"), FORMULA, *options.split()])
        return ended.value.code, *capsys.readouterr()

    return call


def test_each_view_prints_what_the_library_gives(run):
    options = "--method sun-abraham --controls x --weights w --where time<9"
    result = fwl.did(FORMULA, FRAME, method="sun-abraham", controls="x", weights="w", where="time<9")
    assert run(options)[:2] == (0, f"{result.summary()}\n")
    for view, expected in (
        ("event --leads 2 --lags 1", result.by_event(leads=2, lags=1)),
        ("cohort", result.by_cohort()),
    ):
        printed = pd.read_csv(io.StringIO(run(f"{options} --show {view} --format csv")[1]))
        pd.testing.assert_frame_equal(printed[expected.tidy().columns], expected.tidy())
    test = json.loads(run(f"{options} --show pretrend --leads 2 --format json")[1])
    assert test["p_value"] == pytest.approx(result.pretrend(2).pvalue)
    bacon = json.loads(run("--show bacon --format json")[1])
    assert bacon["estimate"] == pytest.approx(fwl.regress(FORMULA, FRAME).coef().d)
    assert len(bacon["comparisons"]) == 9


@pytest.mark.parametrize("view", ["overall", "cohort", "bacon"])
def test_plots(run, tmp_path, view):
    assert run(f"--show {view} --plot {tmp_path / 'picture.svg'}")[0] == 0
    words = {"overall": "periods since adoption", "cohort": "cohort", "bacon": "later vs earlier"}[view]
    assert words in (tmp_path / "picture.svg").read_text()


def test_an_option_without_effect_is_refused(run):
    code, _, message = run("--lags 2")
    assert code != 0
    assert "--lags has no effect" in message
