"""Plots, the report, tables and the commands."""

import io
import json
from html.parser import HTMLParser

import designs
import matplotlib.pyplot as plt
import pytest
from checks import assert_close

import fwl
from fwl.cli import main

TERM, OTHER = r"$\bad{ $", "<script>alert(1)</script>"


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def odd_fit():
    data = designs.draw(0, missing=False).frame.rename(columns={"x0": TERM, "x1": OTHER})
    return fwl.regress(f"y ~ `{TERM}` + `{OTHER}` | d", data.set_axis([TERM] * len(data)), cluster="cl")


def test_plots_take_names_as_text(odd_fit):
    sensitivity = odd_fit.sensitivity(TERM, OTHER)
    for figure in (
        odd_fit.partial([TERM, OTHER]).plot(),
        odd_fit.explain(TERM).plot(),
        odd_fit.omitted_bias(OTHER).plot(),
        sensitivity.plot(),
        sensitivity.plot(of="t"),
    ):
        figure.savefig(picture := io.BytesIO(), format="png", dpi=30)
        assert picture.getvalue().startswith(b"\x89PNG")


def test_small_data_are_labelled_and_large_data_binned(four_rows):
    ax = plt.figure().add_subplot()
    assert fwl.regress("y ~ x + z", four_rows.set_axis(list("abcd"))).partial("x").plot(ax) is ax.figure
    assert_close(ax.collections[0].get_offsets(), [[-1, -1], [-1, -3], [1, 1], [1, 3]])
    assert set("abcd") <= {text.get_text() for text in ax.texts}
    x, y = ax.lines[0].get_data()
    assert_close(y, 2 * x)
    (ax,) = designs.draw(0, rows=6000).fit().partial("x0").plot(mark=2).axes
    assert [len(points.get_offsets()) for points in ax.collections[:2]] == [40, 2]


def test_the_report_is_self_contained_and_escaped(odd_fit, tmp_path):
    path = odd_fit.report(OTHER, tmp_path / "a.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attrs: tags.append((tag, dict(attrs))), texts.append
    parser.feed(path.read_text("utf-8"))
    assert not {"script", "link", "iframe"} & {tag for tag, _ in tags}
    assert [attrs["src"][:5] for tag, attrs in tags if tag == "img"] == ["data:"] * 9
    assert OTHER in texts and not plt.get_fignums()
    with pytest.raises(fwl.FwlError, match="already exists"):
        odd_fit.report(OTHER, path)


def test_a_report_with_nothing_to_leave_out(four_rows, tmp_path):
    page = fwl.regress("y ~ x", four_rows.assign(y=four_rows.x * 2 + [0, 1, 1, 0])).report("x", tmp_path / "a.html")
    assert "holds nothing but" in page.read_text("utf-8")


def test_table(four_rows, odd_fit):
    fits = [fwl.regress(formula, four_rows) for formula in ("y ~ x", "y ~ x | z")]
    rows = [line.split() for line in fwl.table(fits).splitlines()]
    assert ["x", "2.6000", "2.0000"] in rows and ["(1.0583)", "(1.0000)"] in rows and ["Absorbed:", "z", "yes"] in rows
    assert "<script>" not in fwl.table({OTHER: odd_fit}, "html") + fwl.table(odd_fit, "latex")._repr_html_()
    assert r"\$\textbackslash{}bad\{ \$" in fwl.table([odd_fit], format="latex")
    assert "| x " in fwl.table(fits, "markdown", terms="x")


def test_maketables_accepts_a_fit(four_rows):
    maketables = pytest.importorskip("maketables")
    fits = [fwl.regress(formula, four_rows) for formula in ("y ~ x", "y ~ x | z")]
    cells = maketables.ETable(fits, model_stats=["N", "r2", "se_type"]).df.to_string()
    assert all(figure in cells for figure in ("2.6", "(1.058)", "0.911", "iid"))


@pytest.fixture
def run(four_rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    four_rows.to_csv("four.csv", index=False)

    def run(command, *arguments):
        with pytest.raises(SystemExit) as exit:
            main([command, "four.csv", *arguments])
        return exit.value.code or 0, *capsys.readouterr()

    return run


def test_explain_command(run, tmp_path):
    code, out, _ = run("explain", "y ~ x | z", "--omit", "z", "--benchmark", "z", "--plot", "a.png", "--format", "json")
    found = json.loads(out)
    assert_close([route["slope"] for route in found["routes"]], [2, 2, 2, 1.6, 2])
    assert (code, found["omitted_bias"]["bias"]) == (0, pytest.approx(0.6))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in run("explain", "y ~ x | z", "--plot", "a.png")[2]
    assert "--term: one of 'x', 'z'" in run("explain", "y ~ x + z")[2]


def test_dropped_rows_are_told(run, tmp_path):
    with (tmp_path / "four.csv").open("a") as file:
        file.write("4,1,\n")
    assert "1 missing or infinite" in run("explain", "y ~ x | z")[2]


def test_compare_command(run):
    for arguments in (["y ~ x", "y ~ x + z"], ["y ~ x | z", "--drop", "z"]):
        assert json.loads(run("compare", *arguments, "--format", "json")[1])["statistic"] == pytest.approx(1.8)
    code, _, error = run("compare", "y ~ x", "y ~ z")
    assert code == 1 and "not nested" in error and "--drop" in error


def test_report_command(run, tmp_path):
    assert run("report", "y ~ x + z", "--term", "x", "-o", "page.html")[0] == 0
    assert "1.9039" in (tmp_path / "page.html").read_text("utf-8")
    assert "ends with .html" in run("report", "y ~ x | z", "-o", "four.csv", "--force")[2]
