"""Tables in each format, with users' text kept as text."""

import csv
import io
import json
import math

import numpy as np
import pytest

from fwl.errors import FwlError
from fwl.present.formats import escape, format_value, render, to_json

COLUMNS = {"term": ["x", "年齢"], "estimate": [-1 / 3, math.nan], "n": [10, 2]}


def test_text_lines_up():
    assert render(COLUMNS, title="Fit", notes=["A note."]).splitlines() == [
        "Fit",
        "term  estimate   n",
        "------------------",
        "x      -0.3333  10",
        "年齢             2",
        "",
        "A note.",
    ]


def test_markdown():
    assert render(COLUMNS, "markdown").splitlines()[:3] == [
        "| term | estimate |  n |",
        "| ---- | -------: | -: |",
        "| x    |  -0.3333 | 10 |",
    ]


def test_latex():
    lines = render({"a_b": ["x"], "v": [-1.5]}, "latex").splitlines()
    assert lines[0] == r"\begin{tabular}{lr}"
    assert [cell.strip() for cell in lines[4].split("&")] == ["x", r"$-$1.5000 \\"]


def test_csv_and_json_keep_every_digit():
    assert json.loads(render(COLUMNS, "json")) == [
        {"term": "x", "estimate": -1 / 3, "n": 10},
        {"term": "年齢", "estimate": None, "n": 2},
    ]
    assert list(csv.reader(io.StringIO(render(COLUMNS, "csv"))))[1:] == [["x", repr(-1 / 3), "10"], ["年齢", "", "2"]]


def test_json_is_strict_for_numpy_too():
    data = {"a": np.array([np.inf, 1.0]), "b": (np.int64(2), np.bool_(True), np.float32("nan"))}
    assert json.loads(to_json(data)) == {"a": [None, 1.0], "b": [2, True, None]}


@pytest.mark.parametrize(
    "format, text, shown",
    [
        ("table", "a\x1b[2J\nb", r"a\x1b[2J\nb"),
        ("markdown", "a|b *c* <i> _d_ e_f", r"a\|b \*c\* \<i\> \_d\_ e_f"),
        ("latex", r"\input{x}_5%", r"\textbackslash{}input\{x\}\_5\%"),
        ("html", "<script>&", "&lt;script&gt;&amp;"),
    ],
)
def test_text_is_escaped_wherever_it_stands(format, text, shown):
    assert escape(text, format) == shown
    assert render({text: [text]}, format, title=text, notes=[text]).count(shown) == 4


def test_csv_defuses_formulas_but_not_numbers():
    assert render({"=a": ["@b"], "v": [-1.5]}, "csv") == "'=a,v\n'@b,-1.5"


@pytest.mark.parametrize(
    "value, shown", [(2.0, "2.0000"), (0.012345, "0.01235"), (1e-7, "1.000e-07"), (-0.0, "0.0000"), (1e5, "100000.0")]
)
def test_small_and_large_numbers_keep_their_digits(value, shown):
    assert format_value(value) == shown


def test_an_unknown_format_is_refused():
    with pytest.raises(FwlError, match="Did you mean 'latex'"):
        render(COLUMNS, "latx")
