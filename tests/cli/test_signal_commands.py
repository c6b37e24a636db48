"""`fwl residualize`, `screen` and `fama-macbeth` give what the library gives."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import panels
import pytest
import sources
from checks import assert_close
from panels import SIGNALS

import fwl
from fwl.cli import main

OPTIONS = ["--controls", "a + b", "--absorb", "sector", "--by", "date", "--weights", "w"]
MODEL = {"controls": "a + b", "absorb": "sector", "by": "date", "weights": "w"}
FRAME = panels.draw(0).reset_index(drop=True).replace(np.inf, np.nan)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in a folder that holds panel.csv; give its status, output and notices."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("panel.csv", index=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        return ended.value.code, *capsys.readouterr()

    return run


def test_residualize_adds_columns_and_keeps_the_rest(run):
    status, out, _ = run("residualize", "panel.csv", "--columns", "s?", *OPTIONS, "--standardize")
    written = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert list(written) == [*FRAME, *(f"{name}_resid" for name in SIGNALS)]
    pd.testing.assert_frame_equal(written[list(FRAME)], FRAME, rtol=1e-12, atol=0)
    assert_close(written.iloc[:, -4:], fwl.residualize(FRAME, SIGNALS, standardize=True, **MODEL), 1e-12)


def test_residualize_subtracts_a_proportion(run):
    out = run("residualize", "panel.csv", "--columns", "s?", *OPTIONS, "--proportion", "0.5")[1]
    assert_close(
        pd.read_csv(io.StringIO(out)).iloc[:, -4:], fwl.residualize(FRAME, SIGNALS, proportion=0.5, **MODEL), 1e-12
    )


def test_residualize_streams_parquet_to_parquet(run, tmp_path, monkeypatch):
    path = sources.build("parquet", FRAME, tmp_path, monkeypatch)
    assert run("residualize", str(path), "--columns", "s0,s1", *OPTIONS, "--suffix", "_n", "-o", "out.parquet")[0] == 0
    assert_close(pd.read_parquet("out.parquet")[["s0_n", "s1_n"]], fwl.residualize(FRAME, SIGNALS[:2], **MODEL), 1e-10)


def test_residualize_transforms_and_fits_on_a_universe(run):
    frame = FRAME.assign(s_in=(FRAME.stock % 3 > 0).mask(FRAME.stock == 4))
    frame.to_csv("panel.csv", index=False)
    options = ["--transform", "winsorize(0.1)", "--fit-on", "s_in"]
    status, out, _ = run("residualize", "panel.csv", "--columns", "s[0_]*", *OPTIONS, *options)
    with warnings.catch_warnings(action="ignore"):
        expected = fwl.residualize(frame, "s0", transform="winsorize(0.1)", fit_on="s_in", **MODEL)
    assert status == 0
    assert_close(pd.read_csv(io.StringIO(out)).iloc[:, len(frame.columns) :], expected, 1e-12)


@pytest.mark.parametrize(("option", "text", "value"), [("window", "4D", "4D"), ("halflife", "2.5", 2.5)])
def test_spans_and_half_lives(run, option, text, value):
    frame = FRAME.assign(date=pd.to_datetime(FRAME.date.astype(str)))
    frame.to_csv("panel.csv", index=False)
    out = run("residualize", "panel.csv", "--columns", "y", "--by", "stock", "--time", "date", f"--{option}", text)[1]
    expected = fwl.residualize(frame, "y", by="stock", time="date", **{option: value})
    assert_close(pd.read_csv(io.StringIO(out)).y_resid, expected.y, 1e-10)


def test_rolling(run):
    out = run("residualize", "panel.csv", "--columns", "y", "--by", "stock", "--time", "date", "--window", "3")[1]
    assert_close(
        pd.read_csv(io.StringIO(out)).y_resid, fwl.residualize(FRAME, "y", by="stock", time="date", window=3).y
    )


def test_nothing_is_replaced(run, tmp_path):
    before = (tmp_path / "panel.csv").read_bytes()
    status, _, notices = run("residualize", "panel.csv", "--columns", "s0", "-o", "panel.csv")
    assert status == 1 and "--force" in notices
    status, _, notices = run(
        "residualize", "panel.csv", "--columns", "y", "--suffix", "2", "-o", "panel.csv", "--force"
    )
    assert status == 1 and "already has a column 'y2'" in notices
    assert (tmp_path / "panel.csv").read_bytes() == before


def test_screen(run):
    arguments = ("screen", "panel.csv", "--y", "y*", "--signals", "s?,macro", *OPTIONS)
    expected = fwl.screen(FRAME, ["y", "y2"], [*SIGNALS, "macro"], **MODEL)
    pd.testing.assert_frame_equal(
        pd.DataFrame(json.loads(run(*arguments, "--format", "json")[1])["coefficients"]), expected, rtol=1e-9, atol=0
    )
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(run(*arguments, "--format", "csv")[1])), expected, rtol=1e-9, atol=0
    )
    text = run(*arguments, "-o", "screen.parquet")[1]
    pd.testing.assert_frame_equal(pd.read_parquet("screen.parquet"), expected, rtol=1e-9, atol=0)
    assert "CR1 clustered by date" in text and "No test of 'macro' on 'y2': constant" in text


def test_a_stray_word_in_one_signal_does_not_stop_a_screen(run):
    FRAME.assign(s2=FRAME.s2.astype(object).mask(FRAME.index == 5, "oops")).to_csv("stray.csv", index=False)
    status, out, _ = run("screen", "stray.csv", "--y", "y", "--signals", "s*", *OPTIONS, "--format", "csv")
    table = pd.read_csv(io.StringIO(out)).set_index("term")
    assert status == 0 and "oops" in table.status["s2"]
    assert_close(table.estimate[["s0", "s3"]], fwl.screen(FRAME, "y", ["s0", "s3"], **MODEL).estimate, 1e-12)


def test_fama_macbeth(run, tmp_path):
    arguments = ("fama-macbeth", "panel.csv", "y ~ s0 | sector", "--time", "date", "--lags", "1", "--controls", "a")
    expected = fwl.fama_macbeth("y ~ s0 | sector", FRAME, time="date", lags=1, controls="a")
    about = json.loads(run(*arguments, "--format", "json")[1])
    assert_close(about["coefficients"][0]["std_error"], expected.se()["s0"], 1e-12)
    assert run(*arguments, "-o", "slopes.csv", "--plot", "slopes.png")[1].strip() == expected.summary()
    assert_close(pd.read_csv("slopes.csv", index_col="date"), expected.by_period(statistics=True), 1e-12)
    assert (tmp_path / "slopes.png").read_bytes().startswith(b"\x89PNG")
