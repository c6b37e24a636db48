"""`fwl poisson`, `fwl logit` and `fwl probit`, against the library."""

import json
import re

import pandas as pd
import pytest
from choices import PANEL, close

import fwl
from fwl.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PANEL.to_parquet("panel.parquet")

    def run(command, *arguments):
        with pytest.raises(SystemExit) as ended:
            main([command, "panel.parquet", *arguments])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "formula", "options"),
    [
        ("poisson", "count ~ x | unit", {"exposure": "area"}),
        ("logit", "chose ~ x | unit", {"offset": "off", "cluster": "unit"}),
        ("probit", "chose ~ x | unit", {"correction": "none"}),
    ],
)
def test_same_as_the_library(run, command, formula, options):
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    status, output, notices = run(command, formula, *words, "--format", "json", "-o", "rows.parquet", "--margins")
    assert status == 0, notices
    fit, printed = getattr(fwl, command)(formula, PANEL, **options), json.loads(output)
    close(pd.DataFrame(printed["coefficients"]).iloc[:, 1:], fit.tidy().iloc[:, 1:])
    close(printed["combinations"][0]["estimate"], fit.marginal_effects().coef())
    close(pd.read_parquet("rows.parquet").fitted, fit.fitted())


def test_several_models(run, tmp_path):
    formulas, outputs = ["count ~ csw(x, z) | unit", "count ~ x"], ["--save-table", "t.tex", "--plot", "p.svg"]
    options = ["--split", "kind", "--exposure", "area", "--adjust", "rw", "--reps", "99", "--exponentiate"]
    status, output, notices = run("poisson", *formulas, *options, *outputs, "--format", "json")
    assert status == 0, notices
    fits = fwl.regress_many(formulas, PANEL, family="poisson", split="kind", exposure="area").adjust(reps=99)
    printed = json.loads(output)
    rows = pd.DataFrame(row for model in printed["models"] for row in model["coefficients"])
    close(rows[["estimate", "p_adjusted"]], fits.tidy()[["estimate", "p_adjusted"]])
    close([row["estimate"] for row in printed["combinations"]], fits.tidy(exponentiate=True).estimate)
    assert "Poisson" in (tmp_path / "t.tex").read_text() and (tmp_path / "p.svg").exists()


def test_help_gives_each_default(run):
    assert "hc1 (default)" in run("poisson", "--help")[1] and "hc3" not in run("probit", "--help")[1]


def test_ratios_and_tests(run):
    status, output, _ = run("poisson", "count ~ x + z | unit", "--exponentiate", "--test", "x = z")
    assert status == 0 and all(words in output for words in ("Poisson:", "HC1", "exp(x)", "Wald tests"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("poisson", "count ~ sw(x, z)", "-o", "rows.csv"), "one model"),
        (("poisson", "x ~ z"), "cannot be negative, but 'x'"),
        (("logit", "chose ~ x", "--vcov", "hc3"), "leverage"),
    ],
)
def test_refusals(run, arguments, cause):
    status, output, notices = run(*arguments)
    assert status and not output and cause in notices


@pytest.mark.parametrize("command", ["poisson", "logit", "probit"])
def test_nothing_is_offered_that_only_least_squares_has(run, command):
    status, offered, _ = run(command, "--help")
    assert status == 0 and "--fixef" in offered
    for idle in (("--reps", "9"), ("--seed", "1"), ("--lags", "1"), ("--time", "unit")):
        status, _, refusal = run(command, "chose ~ x", *idle)
        assert status and "has no effect" in refusal
        offered += refusal
    assert not re.findall(r"leverage|bootstrap|first-stage|\b(?:nw|hc[23]|cr[23]|r2)\b", offered)
