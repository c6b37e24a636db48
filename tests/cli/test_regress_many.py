"""`fwl regress` with several models, tables, plots and further estimates, against the library."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from many_models import panel, quietly, with_gaps

import fwl
from fwl.cli import main

STEPS = "y1 + y2 ~ x + csw0(a) | f"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command on panel.csv; give its output and notices, having checked its status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FWL_TRACEBACK", raising=False)
    with_gaps(panel()).to_csv("panel.csv", index=False)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["regress", "panel.csv", *arguments])
        output, notices = capsys.readouterr()
        assert ended.value.code == status, notices
        return output, notices

    return run


def test_several_models_are_one_table(run):
    output, notices = run(STEPS, "--cluster", "t")
    assert output == fwl.regress_many(STEPS, "panel.csv", cluster="t").table() + "\n"
    assert notices == "Rows dropped from 'y2 ~ x | f', 'y2 ~ x + a | f': 18 missing or infinite.\n"
    formulas = ["y1 ~ x", "y1 ~ x + b"]
    expected = fwl.regress_many(formulas, "panel.csv", common_sample=True).table("latex")
    assert run(*formulas, "--common-sample", "--format", "tex")[0] == expected + "\n"
    assert "Control: a" in run("y1 ~ x", "--controls", "sw0(a)")[0]


def test_splits_and_adjustments_as_data(run):
    fits = quietly(fwl.regress_many, STEPS, "panel.csv", split="region", full_sample=True, where="t > 0")
    fits = fits.adjust("romano-wolf", "x", reps=199, seed=3)
    options = ["--split", "region", "--full-sample", "--where", "t > 0", "--adjust", "rw", "--adjust-terms", "x"]
    options += ["--reps", "199", "--seed", "3"]
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(run(STEPS, *options, "--format", "csv")[0])), fits.tidy())
    printed = json.loads(run(STEPS, *options, "--format", "json")[0])
    assert [model["label"] for model in printed["models"]] == list(fits)
    assert printed["adjustment"] == "romano-wolf"


def test_a_tables_options_and_file(run):
    labels = {"x": "Dose, n=2", "i(kind, ref='q')": "Kind", "w = 1": "Light"}
    options = [word for name, text in labels.items() for word in ("--label", f"{name}={text}")]
    options += ["--digits", "2", "--stars", "0.1,0.05", "--keep", "x, kind", "--drop", "kind::p", "--stats", "n,mean"]
    formula = "y1 ~ a + x + i(kind, ref='q')"
    output, _ = run(formula, "--split", "w", *options, "--caption", "Main", "--save-table", "table.tex")
    same = {"digits": 2, "stars": [0.1, 0.05], "keep": "x, kind", "drop": "kind::p", "stats": ["nobs", "mean"]}
    fits = fwl.regress_many(formula, "panel.csv", split="w")
    assert output == fits.table(labels=labels, caption="Main", **same) + "\n"
    assert "Dose, n=2" in output and "Light" in output
    assert Path("table.tex").read_text() == fits.table("latex", labels=labels, caption="Main", **same) + "\n"
    assert "--force" in run(formula, "--save-table", "table.tex", status=1)[1]


def test_one_model_keeps_its_summary_unless_told(run):
    fit = fwl.regress("y1 ~ x", "panel.csv")
    assert run("y1 ~ x")[0] == fit.summary() + "\n"
    assert run("y1 ~ x", "--format", "TEX") == run("y1 ~ x", "--format", "latex")
    assert run("y1 ~ x", "--side-by-side")[0] == fwl.table([fit]) + "\n"
    assert run("y1 ~ x", "--stars", "none")[0] == fwl.table([fit], stars=False) + "\n"


def test_plots(run):
    run("y1 + y2 ~ i(t, ref=5) + x | f", "--plot", "path.svg", "--simultaneous", "--seed", "1")
    assert "simultaneous band" in Path("path.svg").read_text()
    assert "no" in run("y1 ~ x", "--plot", "no.png", "--plot-terms", "q", "--save-table", "no.md", status=1)[1]
    assert not list(Path().glob("no.*"))


def test_further_estimates(run):
    formula = "y1 ~ x | f | d ~ z + a"
    flags = ["--first-stage", "--reduced-form", "--endogeneity", "--underid", "--combine", "d / x"]
    printed, fit = json.loads(run(formula, *flags, "--format", "json")[0]), fwl.regress(formula, "panel.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(printed["stages"]).drop(columns="endogenous"), fit.stage().tidy())
    pd.testing.assert_frame_equal(pd.DataFrame(printed["reduced_form"]), fit.reduced_form().tidy())
    pd.testing.assert_frame_equal(pd.DataFrame(printed["combinations"]), fit.combine("d / x"))
    found = [printed[kind][0]["statistic"] for kind in ("endogeneity", "underid")]
    np.testing.assert_allclose(found, [fit.endogeneity().statistic, fit.underid().statistic])


def test_tests_on_each_model(run):
    output, notices = run(STEPS, "--test", "a = 1", "--format", "json")
    assert [row["model"] for row in json.loads(output)["tests"]] == ["y1 ~ x + a | f", "y2 ~ x + a | f"]
    assert "Left out of 'Wald tests': 'y1 ~ x | f', 'y2 ~ x | f'" in notices


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["y1", "~", "x"], "put each formula in quotes"),
        ([STEPS, "-o", "table.csv"], "use --save-table"),
        ([STEPS, "--test", "b"], "no reported term 'b'"),
        ([STEPS, "--adjust", "sidak"], "no adjustment 'sidak'"),
        ([STEPS, "--adjust", "holm", "--reps", "99"], "--reps has no effect"),
        ([STEPS, "--format", "csv", "--digits", "2"], "--digits has no effect"),
        ([STEPS, "--stars", "many"], "--stars takes p-values"),
        ([STEPS, "--label", "x"], "--label takes a name and its text"),
        ([STEPS, "--save-table", "table.pdf"], "Compile the format"),
        (["y1 ~ x", "--common-sample"], "--common-sample has no effect"),
        (["y1 ~ x", "--simultaneous"], "no effect without --plot"),
        (["y1 ~ x", "--plot", "plot.txt"], "Cannot write a picture"),
        (["y1 ~ x", "-o", "same.csv", "--save-table", "same.csv"], "a file of its own"),
    ],
)
def test_refusals(run, arguments, cause):
    assert cause in run(*arguments, status=1)[1]
