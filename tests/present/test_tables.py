"""`fwl.table`."""

import csv
import io
import re
import zipfile
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from checks import assert_close

import fwl
from fwl.api.coefficients import CoefficientResult
from fwl.inference.table import CoefficientTable
from fwl.present.summary import Summary
from fwl.present.tables.numbers import Rounding
from fwl.present.term_names import Labeller

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(240, 5)), columns=["x", "x2", "z", "z2", "e"])
    frame = frame.assign(g=random.choice(list("abc"), 240), firm=np.arange(240) % 20, year=np.arange(240) // 20)
    frame = frame.assign(w=random.uniform(1, 9, 240), d=frame.z + frame.e, d2=frame.z2 - frame.e)
    return frame.assign(y=1000 + frame.x - frame.x2 + frame.d + random.normal(size=240))


@pytest.fixture(scope="module")
def fit(frame):
    return fwl.regress("y ~ x * C(g) + x2", frame, cluster="firm")


def numbers(fits, **options):
    """The CSV's cells by title, for estimates and the rows at the foot."""
    rows = csv.reader(io.StringIO(fwl.table(fits, "csv", **options)))
    return {title: cells for title, kind, *cells in rows if kind in ("", "estimate")}


def shown_terms(fit, **options):
    return list(numbers(fit, stats=[], **options))[1:]


@pytest.mark.parametrize(
    "digits, value, shown",
    [
        (None, 2.6, "2.6000"),
        (None, 0.012345, "0.01235"),
        (None, -1.5e-6, "-0.000001500"),
        (None, 3.1e9, "3,100,000,000.0"),
        (None, 9.99996e-13, f"1.000{TIMES}10⁻¹²"),
        (None, -0.0, "0.0000"),
        (3, 0.0004, "0.00040"),
        (3, 0.12345, "0.123"),
        (0, 0.4, "0.40"),
        ("r3", -0.0004, "0.000"),
        ("s3", 0.099996, "0.100"),
        ("s3", 1234.5, "1234"),
    ],
)
def test_rounding(digits, value, shown):
    assert str(Rounding.of(digits).numeral(value)) == shown


@pytest.mark.parametrize("digits", [None, 0, 2, 6, "s2"])
def test_no_number_has_an_e_or_is_rounded_away(digits):
    random = np.random.default_rng(0)
    for value in random.normal(size=300) * 10.0 ** random.uniform(-20, 20, 300):
        numeral = Rounding.of(digits).numeral(value)
        read = float((numeral.before_point + numeral.fraction).replace(",", "")) * 10.0 ** (numeral.power or 0)
        assert "e" not in str(numeral) and read == pytest.approx(value, rel=0.5, abs=0)


@pytest.mark.parametrize(
    "name, shown",
    [
        ("rel::-2", "Years = -2"),
        ("year::2004:treat", f"year = 2004 {TIMES} Treated"),
        ("hour::12:30:treat", f"hour = 12:30 {TIMES} Treated"),
        ("C(g)[T.a:b]:treat", f"Group = a:b {TIMES} Treated"),
        ("C(g, contr.treatment(base='a'))[T.c]", "Group = c"),
        ("g[T.b]", "Second"),
        ("C(g)[b]", "Second"),
        ("I(x[1:])", "I(x[1:])"),
        ("g::men's (old", "Group = men's (old"),
        ("g::men's:treat", f"Group = men's {TIMES} Treated"),
        ("a:b", "a:b"),
    ],
)
def test_labels_reach_the_parts_of_a_name(name, shown):
    labeller = Labeller.of({"rel": "Years", "treat": "Treated", "g": "Group", "g::b": "Second"})
    assert labeller.term(name, variables=["a:b"]) == shown
    assert Labeller.of(None).term(name) == name


def test_keep_drop_and_order(fit):
    levels, slopes = ["C(g)[T.b]", "C(g)[T.c]"], ["x:C(g)[T.b]", "x:C(g)[T.c]"]
    assert shown_terms(fit, keep=["x2", "x"]) == shown_terms(fit, terms="x2 + x") == ["x2", "x"]
    assert shown_terms(fit, keep="C(g)") == levels
    assert shown_terms(fit, keep="g") == levels + slopes
    assert shown_terms(fit, keep="x:C(g)[*") == shown_terms(fit, keep=re.compile("^x:")) == slopes
    assert shown_terms(fit, drop=["g", "_cons"], order="x2") == ["x2", "x"]


def test_the_intercept_may_be_dropped_where_there_is_none(frame):
    assert "x" in numbers(fwl.regress("y ~ x | firm", frame), drop="Intercept")


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ 0 + x", "y ~ 0 + C(g)", "y ~ x | firm + year", "y ~ [d ~ z] | g[x]", "y ~ x | g[[x2]]"]
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_mean_is_that_of_the_rows_used(frame, formula, weights):
    holed = frame.assign(y=frame.y.where(frame.x < 1))
    used = holed.dropna()
    (mean,) = numbers(fwl.regress(formula, holed, weights=weights), stats="my")["Mean of outcome"]
    assert_close(float(mean), np.average(used.y, weights=used.w if weights else None))


def test_first_stages_and_clusters(frame):
    one = fwl.regress("y ~ [d ~ z]", frame, cluster=["firm", "year"])
    two = fwl.regress("y ~ [d + d2 ~ z + z2]", frame)
    first = fwl.regress("d ~ z", frame, cluster=["firm", "year"])
    assert_close(float(numbers(one)["First-stage F"][0]), first.tstat()["z"] ** 2)
    assert_close(float(numbers([one, two])["Conditional F: d2"][1]), two.first_stage().conditional_f["d2"])
    counts = numbers([one, two], stats="clusters", labels={"firm": "Firm"})
    assert (counts["Clusters: Firm"], counts["Clusters: year"]) == (["20", ""], ["12", ""])


def test_fama_macbeth_beside_a_regression(frame):
    premia = fwl.fama_macbeth("y ~ x | g", frame, time="year", controls="z", weights="w")
    found = numbers({"pooled": fwl.regress("y ~ x", frame), "by year": premia})
    assert float(found["x"][1]) == premia.coef()["x"]
    assert found["Method"] == ["OLS", "Fama-MacBeth"]
    assert found["Control: z"] == found["Absorbed: g"] == ["", "yes"]
    assert (found["Weights"], found["Periods"], found["R²"][1]) == (["", "w"], ["", "12"], "")
    assert float(found["Mean R²"][1]) == premia.r2


def test_a_factor_models_industries_are_not_absorbed(frame):
    model = fwl.factor_model("y ~ x | g", frame, time="year")
    found = numbers(model, labels={})
    assert float(found["g = b"][0]) == model.coef()["g::b"] and "Absorbed: g" not in found


def test_any_result_with_coefficients_has_a_column():
    class Counts(CoefficientResult):
        _table = CoefficientTable(terms=["x"], estimates=np.ones(1), errors=np.full(1, 0.1), df=np.full(1, np.inf))

        def summary(self, level=0.95):
            return Summary("Poisson: n ~ x | g")

        def to_dict(self, level=0.95):
            return {"formula": "n ~ x | g", "nobs": 1200, "loglik": -3.5, "folds": 5, "vcov": "HC0"}

    text = " ".join(fwl.table(Counts(), digits=1).split())
    assert all(row in text for row in ("x 1.0*** (0.1)", "Absorbed: g yes", "1,200", "Log likelihood -3.5", "HC0."))
    assert "folds" in fwl.table(Counts(), stats="folds")


def test_points_line_up(fit):
    lines = fwl.table(fit, stats="r2").splitlines()
    assert len({match.start() for line in lines[:-2] if (match := re.search(r"(?<=\d)\.\d", line))}) == 1
    cells = re.findall(r"& (.*\d\.\d.*) \\\\", fwl.table(fit, "tex", stats="r2"))
    padded = [re.sub(r"\\[lr]lap\{(\$.*?\$|[()])\}|\\phantom|[{}]", "", cell) for cell in cells]
    assert len(padded) == 15 and len({re.sub(r"\d", "0", cell) for cell in padded}) == 1


def test_latex_has_a_caption_a_label_and_maths_only_on_request(fit):
    labels = {"x2": "$5 & β_1"}
    text = fwl.table(fit, "latex", labels=labels, latex_labels={"x": "$x_t$"}, caption="50%", label="tab:a_1")
    for part in (r"\caption{50\%}", r"\label{tab:a_1}", r"\toprule", r"\$5 \& $\beta$\_1 &", r"$x_t$ $\times$ g = b &"):
        assert part in text
    assert fwl.table(fit, "latex").startswith(r"\begin{tabular}")
    assert "$x_t$" not in fwl.table(fit, latex_labels={"x": "$x_t$"})


def test_text_stays_text_wherever_it_stands(fit, tmp_path):
    def written(text, suffix):
        options = {"labels": {"x2": text, "y": text}, "rows": {text: [text]}, "caption": text, "notes": text}
        fwl.table({text: fit}, path=tmp_path / f"t.{suffix}", **options)
        return (tmp_path / f"t.{suffix}").read_bytes()

    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(written("<b>&", "html").decode())
    assert texts.count("<b>&") == 7
    assert written(r"\x{%", "tex").count(rb"\textbackslash{}x\{\%") == 7
    assert written("# a|b", "md").count(rb"\# a\|b") == 7
    assert written("=1+1", "csv").count(b"'=1+1") == 7
    pytest.importorskip("xlsxwriter")
    book = zipfile.ZipFile(io.BytesIO(written("=1+1", "xlsx")))
    assert b"<f>" not in book.read("xl/worksheets/sheet1.xml") and b"=1+1" in book.read("xl/sharedStrings.xml")


def test_a_file_is_replaced_only_by_force(fit, tmp_path):
    path = tmp_path / "table.TEX"
    text = fwl.table(fit, path=path)
    with pytest.raises(fwl.FwlError, match="already exists"):
        fwl.table(fit, path=path, digits=1)
    with pytest.raises(fwl.FwlError, match="no reported term"):
        fwl.table(fit, path=path, keep="q", force=True)
    assert path.read_text("utf-8") == text + "\n" == fwl.table(fit, "latex") + "\n"
    assert fwl.table(fit, path=path, digits=1, force=True) + "\n" == path.read_text("utf-8") != text + "\n"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"format": "latx"}, "Did you mean 'latex'"),
        ({"format": "out.tex"}, "path='out.tex'"),
        ({"format": "docx"}, "Word opens"),
        ({"format": "xlsx"}, "path="),
        ({"format": "html", "path": "t.tex"}, "Leave the format out"),
        ({"path": "t.dat"}, "End it in"),
        ({"keep": "^x"}, "re.compile"),
        ({"keep": "x", "terms": "x"}, "only one"),
        ({"drop": "*"}, "no term to show"),
        ({"digits": -1}, "digits must"),
        ({"stats": "r2_withn"}, "Did you mean 'r2_within'"),
        ({"label": {"x": "X"}}, "labels="),
        ({"label": "a}b"}, "label must"),
        ({"labels": ["X"]}, "labels must"),
        ({"rows": {"a": [1, 2]}}, "one for each column"),
    ],
)
def test_refusals(fit, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fwl.FwlError, match=message):
        fwl.table(fit, **options)


def test_a_summary_folds_many_dropped_controls_into_a_line(frame):
    copies = {f"c{power}": frame.firm**0.5 + power for power in range(12)}
    with pytest.warns(fwl.FwlWarning):
        fit = fwl.regress("y ~ x + firm | firm", frame.assign(**copies), controls=list(copies))
    term, controls = (line for line in fit.summary().splitlines() if line.startswith("Dropped"))
    assert term.startswith("Dropped 'firm'") and controls.startswith("Dropped 12 controls, collinear with the absorbed")
    assert len(fit.dropped_terms) == 13


def test_labels_reach_lags_absorbed_slopes_and_the_clusters_in_the_notes(frame):
    formula = "lead(y, 2) ~ lag(x) + diff(z):x2 + lag(z2) | firm[year]"
    fit = fwl.regress(formula, frame, unit="firm", time="year", cluster=["firm", "year^g"])
    labels = {"y": "Sales", "x": "Price", "z": "Cost", "firm": "Firm", "year": "Year"}
    text = fwl.table(fit, labels=labels)
    for words in ("Sales (t + 2)", "Price (t - 1)", f"Cost (change since t - 1) {TIMES} x2", "lag(z2)"):
        assert words.replace("-", "\N{MINUS SIGN}") in text
    assert "Absorbed: Year slopes by Firm" in text
    assert f"clustered by Firm (20 clusters) and Year {TIMES} g (" in " ".join(text.split())
    assert "Price ($t - 1$)" in fwl.table(fit, "latex", labels=labels)
