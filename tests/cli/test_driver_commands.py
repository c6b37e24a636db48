"""`fwl weights` and `fwl influence`, their pictures, and the report that leads with them."""

import io
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sources
from checks import assert_close
from treatments import uneven_cells

import fwl
from fwl.cli import main

FORMULA, ODD = "y ~ d | unit + year", "=<b>$\\bad{ $"


@pytest.fixture
def panel():
    data = uneven_cells().query("unit < 12")
    return data.assign(name=[f"{ODD}{unit}" for unit in data.unit], q=data.z + np.sin(data.index))


@pytest.fixture
def run(panel, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    panel.to_csv("panel.csv", index=False)

    def run(command, *arguments, formula=FORMULA):
        with pytest.raises(SystemExit) as exit:
            main([command, "panel.csv", formula, *arguments])
        return exit.value.code or 0, *capsys.readouterr()

    return run


def test_weights_command(run, panel):
    expected = fwl.regress(FORMULA, panel).implied_weights("d")
    out = run("weights", "--by", "year", "--means", "z", "-o", "rows.csv", "--plot", "a.svg", "--format", "json")[1]
    found = json.loads(out)
    assert found["negative"] == pytest.approx(expected.to_dict()["negative"])
    assert_close([row["effective"] for row in found["groups"]], expected.table("year").effective)
    assert_close(found["means"][0]["effective"], expected.means("z").effective.item())
    assert_close(pd.read_csv("rows.csv").implied_weight, expected.rows)
    assert "(unit by year)" in run("weights", "--unit", "unit", "--time", "year", formula="y ~ d | unit")[1]
    assert "\n=" not in run("weights", "--by", "name", "--format", "csv")[1]
    assert "without --by" in run("weights", "--bins", "3")[2]
    assert "already exists" in run("weights", "--plot", "a.svg")[2]


def test_influence_command(run, panel):
    expected = fwl.regress(FORMULA, panel).influence("d", "unit")
    found = json.loads(
        run("influence", "--by", "unit", "--overturn", "--most", "5", "-o", "a.csv", "--format", "json")[1]
    )
    assert [one["without"] for one in found["overturn"]["goals"]] == [
        expected.overturn(goal, most=5).removed() for goal in ("sign", "significance")
    ]
    assert_close(pd.read_csv("a.csv").estimate_without, expected.table().estimate_without)
    assert len(pd.read_csv(io.StringIO(run("influence", "--format", "csv")[1]))) == len(panel)
    assert "without --overturn" in run("influence", "--most", "3")[2]


def test_pictures_take_names_as_text(panel):
    plt.switch_backend("agg")
    fit = fwl.regress("y ~ d + z | name + year", panel)
    weights = fit.implied_weights("d")
    cells = weights.plot()
    assert_close(np.nansum(cells.axes[0].images[0].get_array().filled(np.nan)), 1)
    for figure in (
        cells,
        weights.plot(by="name"),
        fit.influence("d", "name").plot(),
        fit.influence("z", label="name").plot(),
    ):
        figure.savefig(io.BytesIO(), format="png", dpi=20)
    plt.close("all")


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Gives a fit's report without its pictures, which take most of the time."""
    for module in ("write", "drivers"):
        monkeypatch.setattr(f"fwl.present.report.{module}.image", lambda *arguments: "")
    return lambda fit, term, **options: fit.report(term, tmp_path / "a.html", force=True, **options).read_text("utf-8")


def test_the_report_leads_with_the_findings(panel, page):
    fit = fwl.regress("y ~ d + z | name + year", panel, cluster="name")
    text = page(fit, "d")
    titles = re.findall("<h2>(.*?)</h2>", text)
    assert titles[:4] == ["The estimate", "Who carries it", "What overturns it", "What the controls did"]
    top = text[: text.index("<main>")]
    assert f"{fit.influence('d', 'name').table().estimate_without.min():.4g}" in top
    assert f"{fit.implied_weights('d').negative.sum:.4g}" in top
    assert text.index("<details><summary>Routes") > text.rindex("</section>")
    assert "<b>" not in text and "&lt;b&gt;" in top
    assert "without each year" in page(fit, "d", by="year")
    with pytest.raises(fwl.FwlError, match="no column 'nowhere'"):
        page(fit, "d", by="nowhere")


def test_the_report_goes_on_without_what_is_out_of_reach(panel, page, tmp_path, monkeypatch):
    text = page(fwl.regress("y ~ [z ~ q] | year", panel), "z")
    assert "not valid for a fit with instruments" in text and "without each year" in text
    monkeypatch.setattr("fwl.present.report.drivers._MOST_VALUES_TO_SEARCH", 10)
    text = page(fwl.regress(FORMULA, panel), "d")
    assert "The search for sets that overturn it is left out" in text and "without each unit" in text
    monkeypatch.setattr("fwl.present.report.drivers._MOST_VALUES", 10)
    assert "Influence is left out" in page(fwl.regress(FORMULA, panel), "d")
    text = page(fwl.regress(FORMULA, sources.build("parquet", panel, tmp_path, monkeypatch)), "d")
    assert "Influence needs all rows in memory" in text and "treated cells" in text
