"""`fwl regress`, against the four-row example and against the library."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fwl
from fwl.cli import main

FOUR_ROWS = "x,z,y\n0,0,1\n1,1,4\n2,0,3\n3,1,10\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a folder that holds four.csv; give its status, output and notices."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FWL_TRACEBACK", raising=False)
    (tmp_path / "four.csv").write_text(FOUR_ROWS)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["regress", *arguments])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def as_json(run):
    def as_json(*arguments):
        status, output, notices = run(*arguments, "--format", "json")
        assert status == 0, notices
        return json.loads(output, parse_constant=pytest.fail)

    return as_json


@pytest.fixture
def panel(tmp_path):
    """A shuffled panel, saved as panel.csv with its dates day first."""
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([list("abcdefgh"), pd.date_range("2024-01-25", periods=15)])
    frame = cells.to_frame(index=False, name=["firm", "date"]).sample(frac=1, random_state=0, ignore_index=True)
    frame[["x", "z", "y"]] = rng.normal(size=(len(frame), 3)).cumsum(axis=1)
    frame["q"], frame["w"] = frame.z + rng.normal(size=len(frame)), rng.integers(1, 4, len(frame))
    frame.to_csv(tmp_path / "panel.csv", index=False, date_format="%d/%m/%Y")
    return frame


@pytest.mark.parametrize("model", [["y ~ x + z"], ["y ~ x", "--controls", "z"], ["y ~ x | z"]])
def test_the_four_row_example(as_json, model):
    result = as_json("four.csv", *model)
    row = next(row for row in result["coefficients"] if row["term"] == "x")
    assert (row["estimate"], row["std_error"]) == pytest.approx((2, 1), rel=1e-12)
    assert (result["nobs"], result["df_resid"]) == (4, 1)


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "LaTeX"])
def test_every_format_shows_the_estimate(run, format):
    status, output, notices = run("four.csv", "y ~ x | z", "--format", format)
    assert (status, notices) == (0, "")
    assert "0.295" in output  # the p-value of t = 2 on one degree of freedom


@pytest.mark.parametrize(
    "options, arguments",
    [
        ("--vcov HC3", lambda: {"vcov": "hc3"}),
        ("--weights w --weight-kind frequency", lambda: {"weights": "w", "weight_kind": "frequency"}),
        ("--cluster firm --cluster date --threads 1", lambda: {"cluster": ["firm", "date"]}),
        ("--vcov nw --time date --unit firm --lags 2", lambda: {"vcov": fwl.NeweyWest("date", unit="firm", lags=2)}),
        ("--vcov dk --time date", lambda: {"vcov": fwl.DriscollKraay("date")}),
    ],
)
def test_options_reach_the_library(as_json, panel, options, arguments):
    result = as_json("panel.csv", "y ~ x + z | firm", "--level", "0.9", *options.split())
    expected = fwl.regress("y ~ x + z | firm", panel, **arguments()).tidy(0.9)
    pd.testing.assert_frame_equal(pd.DataFrame(result["coefficients"]), expected, rtol=1e-10, atol=0)


def test_a_messy_file_on_standard_input(as_json, monkeypatch):
    messy = "\ufeffReport\r\n\r\n X ;Z;Y\r\n0;0;0,5\r\n1;1;2\r\n;;\r\n2;0;1,5\r\n3;1;5\r\n4;1;#N/A\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(messy.encode())))
    result = as_json("-", "y ~ x | z")
    assert result["coefficients"][0]["estimate"] == pytest.approx(1, rel=1e-12)
    assert sum(result["dropped_rows"].values()) == 1


def test_a_wald_test(run, as_json):
    (test,) = as_json("four.csv", "y ~ x + z", "--test", "z = 0")["tests"]
    assert (test["statistic"], test["df_num"], test["df_den"]) == pytest.approx((1.8, 1, 1))
    assert "0.4078" in run("four.csv", "y ~ x + z", "--test", "z = 0")[1].split("Wald tests")[1]


def test_the_bootstrap(as_json, panel):
    options = "--cluster date --bootstrap z --reps 199 --seed 3 --bootstrap-weights webb --level 0.9"
    (row,) = as_json("panel.csv", "y ~ x + z", *options.split())["bootstrap"]
    fit = fwl.regress("y ~ x + z", "panel.csv", cluster="date")
    drawn = fit.wild_bootstrap("z", reps=199, seed=3, weights="webb", level=0.9)
    assert (row["p_value"], row["conf_low"], row["conf_high"]) == pytest.approx((drawn.pvalue, *drawn.conf_int))


def test_instruments_bring_their_diagnostics(run, as_json, panel):
    arguments = ["panel.csv", "y ~ x + [z ~ q + w] | firm", "--overid", "--anderson-rubin"]
    fit, result = fwl.regress(arguments[1], panel), as_json(*arguments)
    assert result["first_stage"][0]["f"] == pytest.approx(fit.first_stage().f["z"])
    assert result["overid"][0]["p_value"] == pytest.approx(fit.overid().pvalue)
    np.testing.assert_allclose(result["anderson_rubin"][0]["conf_set"], fit.anderson_rubin().conf_set)
    output = run(*arguments)[1]
    assert all(part in output for part in ("First stage", "Overidentification", "confidence set"))


def test_residuals_land_beside_the_unchanged_input(run, tmp_path):
    (tmp_path / "in.csv").write_text("a,b,c,d\nid,x,z,y\n01,0,0,1.00\n=2,1,1,4\n3,9,0,NA\n\n4,2,0,3\n5,3,1,10\n")
    assert run("in.csv", "y ~ x | z", "-o", "out.csv", "--leverage")[0] == 0
    written = pd.read_csv("out.csv", dtype={"id": str, "y": str}, keep_default_na=False, na_values=[""])
    assert list(written.id) == ["01", "'=2", "3", "4", "5"]
    assert list(written.y) == ["1.00", "4", "NA", "3", "10"]
    expected = [[0, 1, 0.75], [5, -1, 0.75], [np.nan] * 3, [4, -1, 0.75], [9, 1, 0.75]]
    np.testing.assert_allclose(written[["fitted", "resid", "leverage"]], expected, atol=1e-12)
    assert "already has a column 'fitted'" in run("out.csv", "y ~ x", "-o", "again.csv")[2]
    assert not os.path.exists("again.csv")


def test_the_input_is_replaced_only_by_force(run, tmp_path):
    assert run("four.csv", "y ~ x", "-o", "four.csv")[0] == 1
    assert (tmp_path / "four.csv").read_text() == FOUR_ROWS
    assert run("four.csv", "y ~ x", "-o", "four.csv", "--force")[0] == 0
    assert list(pd.read_csv("four.csv")) == ["x", "z", "y", "fitted", "resid"]


@pytest.mark.parametrize(
    "new, expected",
    [
        ("5,01\n5,1\n5,7\n", [10, 13, np.nan]),
        ("5,1\n", [13]),
    ],
)
def test_predictions(run, tmp_path, new, expected):
    (tmp_path / "in.csv").write_text(FOUR_ROWS.replace(",0,", ",01,"))
    (tmp_path / "new.csv").write_text("x,z\n" + new)
    status, output, notices = run("in.csv", "y ~ x | z", "--predict", "new.csv")
    assert status == 0, notices
    np.testing.assert_allclose(pd.read_csv(io.StringIO(output)).predicted, expected)


def test_absorbed_effects(run, panel):
    assert run("four.csv", "y ~ x | z", "--fixef", "effects.csv")[0] == 0
    effects = pd.read_csv("effects.csv").set_index(["effect", "level", "term"]).estimate
    assert effects.to_dict() == pytest.approx({("z", 0, "Intercept"): 0, ("z", 1, "Intercept"): 3}, abs=1e-12)
    assert run("panel.csv", "y ~ z | firm[x]", "--fixef", "slopes.parquet")[0] == 0
    assert pd.read_parquet("slopes.parquet").term.value_counts().to_dict() == {"Intercept": 8, "x": 8}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["absent.csv", "y ~ x"], "no file or folder 'absent.csv'"),
        (["four.csv", "y ~ xx"], "Did you mean 'x'"),
        (["four.csv", "y ~ x", "--vcov", "nw"], "--time"),
        (["four.csv", "y ~ x", "--lags", "2"], "--lags has no effect without --vcov nw"),
        (["four.csv", "y ~ x", "--seed", "0"], "--seed has no effect without --bootstrap"),
        (["four.csv", "y ~ x", "--leverage"], "--leverage has no effect without -o"),
        (["four.csv", "y ~ x", "--level", "95"], "level"),
        (["four.csv", "y ~ x", "--sheet", "1"], "not a workbook"),
        (["four.csv", "y ~ x", "-o", "out.doc"], "End it in"),
        (["four.csv", "y ~ x", "--fixef", "a.csv", "-o", "b.csv"], "absorb"),
        (["four.csv", "y ~ x | z", "--fixef", "a.csv", "-o", "./a.csv"], "same name"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(run, arguments, message):
    status, output, notices = run(*arguments)
    assert (status, output, notices.count("\n")) == (1, "", 1)
    assert message in notices
    assert os.listdir() == ["four.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
@pytest.mark.parametrize("options", [[], ["-o", "-"]])
def test_a_closed_pipe_ends_quietly(options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "fwl", "regress", "-", "y ~ x", *options]
    ended = subprocess.run(command, input=FOUR_ROWS, text=True, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (1, "")


def test_new_columns_take_the_usual_decimal_mark(tmp_path):
    rows = "".join(f"{i},5;{i * i},25;1.5\n" for i in range(6))
    (tmp_path / "in.csv").write_text("x;y;version\n" + rows)
    with pytest.raises(SystemExit):
        main(["regress", str(tmp_path / "in.csv"), "y ~ x", "-o", str(tmp_path / "out.csv")])
    assert all("," in cell for cell in (tmp_path / "out.csv").read_text().splitlines()[1].split(";")[3:])
