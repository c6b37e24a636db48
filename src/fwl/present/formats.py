"""A table as text, Markdown, LaTeX, HTML, CSV or JSON. Plain lists go in, and users' text stays text."""

from __future__ import annotations

import csv
import html
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from fwl.data.write.defusing import defuse
from fwl.errors import printable, unknown

Columns = Mapping[str, Sequence[Any]]

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")

_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])|^#|^[-+](?= )")
# pdfLaTeX stops at these letters and signs unless they are spelt as maths.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_MATHS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΦΨΩ", _GREEK_CAPITALS.split(), strict=True)),
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "\N{MULTIPLICATION SIGN}": "times",
}
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: "{" + character + "}" for character in "[]*"},  # after \\ they would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "²": "$^2$",
        "\N{MINUS SIGN}": "$-$",
        **{character: f"$\\{name}$" for character, name in _MATHS.items()},
    }
)
_LATEX_MINUS = re.compile(r"(?:^|(?<=[ (:]))-(?=\d)")


def render(columns: Columns, format: str = "table", *, title: str = "", notes: Iterable[str] = ()) -> str:
    """The table in one of `FORMATS` (`"text"` is `"table"`, and `"tex"` is `"latex"`), without a final line end.

    CSV and JSON hold the rows alone, at full precision. The others round, and show the title and notes.
    """
    if format == "json":
        return to_json(records_of(columns))
    if format == "csv":
        return csv_text([list(columns), *zip(*columns.values(), strict=True)])
    format = {"text": "table", "tex": "latex"}.get(format, format)
    if format not in _LAYOUTS:
        raise unknown("format", format, FORMATS)
    cells = [[escape(format_value(value), format) for value in (name, *values)] for name, values in columns.items()]
    right = [all(map(_is_figure, values)) for values in columns.values()]
    return _LAYOUTS[format](cells, right, escape(title, format), [escape(note, format) for note in notes])


def columns_of(records: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Rows as columns."""
    records = list(records)
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def records_of(columns: Columns) -> list[dict[str, Any]]:
    """Columns as rows."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def to_json(data: object) -> str:
    """Strict JSON at full precision: NaN and infinity are null, and what JSON has no type for is text."""
    return json.dumps(_plain(data), indent=2, allow_nan=False)


def plain_label(label: Any) -> Any:
    """A label of the data as JSON can hold it. Numbers and text stay, and anything else, such as a date, is text."""
    if isinstance(label, list | tuple):
        return type(label)(map(plain_label, label))
    if isinstance(label, np.number | np.bool_ | np.str_) and not isinstance(label, np.timedelta64):
        return label.item()
    return label if label is None or isinstance(label, int | float | str) else str(label)


def format_value(value: object) -> str:
    """A cell for reading: a float to about four significant digits or four decimals, and nothing for missing."""
    if _is_missing(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if size and not 1e-4 <= size < 1e9:
        return f"{float(value):.3e}"
    return f"{float(value):#.4g}" if 0 < size < 0.1 else f"{float(value) + 0.0:.{4 if size < 1e4 else 1}f}"


def escape(text: str, format: str = "table") -> str:
    """One line of text that shows as written in `format`, and that a terminal will not obey."""
    text = printable(text).replace("\n", "\\n")
    if format == "markdown":
        return _MARKDOWN.sub(r"\\\g<0>", text)
    if format == "latex":
        return _LATEX_MINUS.sub("$-$", text.translate(_LATEX)).replace("--", "-{}-")
    return html.escape(text) if format == "html" else text


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, Real) and math.isnan(value))


def _is_figure(value: object) -> bool:
    """A number, or text that starts like one, such as an estimate with stars or an error in brackets."""
    return value in (None, "") or isinstance(value, Real) or bool(re.match(r"[(\[]?[-+]?\d", str(value)))


def _plain(data: Any) -> Any:
    if hasattr(data, "tolist"):  # NumPy arrays and scalars
        data = data.tolist()
    if isinstance(data, Mapping):
        return {str(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(value) for value in data]
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    return data if data is None or isinstance(data, int | str) else str(data)


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as CSV, with numbers at full precision and no text that a spreadsheet would run."""

    def cell(value: object) -> object:
        if _is_missing(value):
            return ""
        return value if isinstance(value, Real) else escape(defuse(str(value)))

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def text_width(text: str) -> int:
    """Terminal cells: two for East Asian letters, none for combining accents."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _padded(cells: list[list[str]], right: list[bool]) -> list[tuple[str, ...]]:
    """The rows, header first, with the cells of each column equally wide."""
    columns = []
    for column, to_right in zip(cells, right, strict=True):
        widest = max(2, *map(text_width, column))
        gaps = ((cell, " " * (widest - text_width(cell))) for cell in column)
        columns.append([gap + cell if to_right else cell + gap for cell, gap in gaps])
    return list(zip(*columns, strict=True)) or [()]


def _text(cells: list[list[str]], right: list[bool], title: str, notes: list[str]) -> str:
    head, *body = ["  ".join(row) for row in _padded(cells, right)]
    lines = [*filter(None, [title]), head, "-" * text_width(head), *body, *([""] if notes else []), *notes]
    return "\n".join(line.rstrip() for line in lines)


def markdown_table(cells: list[list[str]], right: list[bool], title: str, notes: list[str]) -> str:
    """Columns of escaped cells, each with its heading first, as a pipe table. `right` says which are set right."""
    head, *body = _padded(cells, right)
    rule = [
        "-" * (text_width(cell) - 1) + (":" if to_right else "-") for cell, to_right in zip(head, right, strict=True)
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
    return "\n\n".join(filter(None, [title and f"**{title}**", table, *notes]))


def _latex(cells: list[list[str]], right: list[bool], title: str, notes: list[str]) -> str:
    def across(text: str) -> str:
        return rf"\multicolumn{{{len(cells)}}}{{l}}{{{text}}} \\"

    head, *body = [" & ".join(row) + r" \\" for row in _padded(cells, right)]
    lines = [rf"\begin{{tabular}}{{{''.join('r' if to_right else 'l' for to_right in right)}}}"]
    lines += [*map(across, filter(None, [title])), r"\hline", head, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, *(across(rf"\footnotesize {note}") for note in notes), r"\end{tabular}"])


def _html(cells: list[list[str]], right: list[bool], title: str, notes: list[str]) -> str:
    def line(tag: str, row: Sequence[str]) -> str:
        sides = ("right" if to_right else "left" for to_right in right)
        inner = (f'<{tag} style="text-align: {side}">{cell}</{tag}>' for cell, side in zip(row, sides, strict=True))
        return f"<tr>{''.join(inner)}</tr>"

    head, *body = list(zip(*cells, strict=True)) or [()]
    lines = ['<table class="fwl">', *([f"<caption>{title}</caption>"] if title else [])]
    lines += [f"<thead>{line('th', head)}</thead>", "<tbody>", *(line("td", row) for row in body), "</tbody>"]
    if notes:
        footer = f'<td colspan="{len(cells)}" style="text-align: left">{"<br>".join(notes)}</td>'
        lines.append(f"<tfoot><tr>{footer}</tr></tfoot>")
    return "\n".join([*lines, "</table>"])


_LAYOUTS = {"table": _text, "markdown": markdown_table, "latex": _latex, "html": _html}
