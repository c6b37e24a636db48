"""`table`."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from fwl.api.coefficients import CoefficientResult, Results, named_results
from fwl.api.fits import Fits
from fwl.checks import described, flag, is_names, require_extra
from fwl.data.read import PathLike
from fwl.data.write import check_writable
from fwl.data.write.atomic import atomic_file
from fwl.errors import FwlError, unknown
from fwl.inference.distributions import check_share
from fwl.present.summary import Summary
from fwl.present.tables.column import TableContents
from fwl.present.tables.latex import as_latex
from fwl.present.tables.layouts import as_csv, as_html, as_markdown, as_text, as_workbook
from fwl.present.tables.numbers import Rounding
from fwl.present.tables.side_by_side import SideBySide, TableOptions, side_by_side
from fwl.present.tables.statistics import chosen_statistics
from fwl.present.term_names import Choice, Labeller

# A workbook is no text, so the call that writes one returns the plain table.
_LAYOUTS = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "html": as_html,
    "csv": as_csv,
    "xlsx": as_text,
}
# Suffixes of files, and what other packages call the formats.
_SPELLINGS = {
    **dict.fromkeys(("txt", "table", "plain", "ascii"), "text"),
    **dict.fromkeys(("md", "qmd", "rmd", "pipe"), "markdown"),
    **dict.fromkeys(("tex", "booktabs"), "latex"),
    **dict.fromkeys(("htm", "gt"), "html"),
    "excel": "xlsx",
}
_ADVICE = {
    **dict.fromkeys(("docx", "doc", "word", "rtf"), "Word opens the format 'html', and takes cells from 'xlsx'."),
    **dict.fromkeys(("df", "dataframe", "pandas", "json"), "For the numbers, use 'csv' or each fit's tidy()."),
    "pdf": "Compile the format 'latex'.",
}
_USUAL_STARS = (0.05, 0.01, 0.001)


def table(
    fits: Results,
    format: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    latex_labels: Mapping[str, str] | None = None,
    digits: int | str | None = None,
    stars: bool | Iterable[float] = True,
    keep: Choice | None = None,
    drop: Choice | None = None,
    order: Choice | None = None,
    terms: Choice | None = None,
    stats: str | Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    notes: str | Sequence[str] | None = None,
    caption: str | None = None,
    label: str | None = None,
    path: PathLike | None = None,
    force: bool = False,
) -> Summary:
    """Several results side by side, as a string that a notebook shows as a table.

    Args:
        fits: Any results with coefficients; a dict gives each column a heading. Or what `regress_many` gives.
        format: `"text"`, `"markdown"`, `"latex"`, `"html"` or `"csv"`. By default that of `path`, or else text.
        labels: Text to show for terms, their variables and levels, outcomes, effects and the table's own titles.
        latex_labels: Labels that only LaTeX uses, and takes as they are, as in `{"x": r"$\\beta_1$"}`.
        digits: Decimals, of which a number that is too small for them gets more. `"s3"` is three significant
            digits, and `"r3"` is three decimals whatever the number.
        stars: The p-values that earn one star, two and so on; True for 0.05, 0.01 and 0.001, and False for none.
        keep, terms: The terms to show, in order: coefficients, terms, variables, patterns such as `"x*"`, or
            compiled regular expressions. By default all.
        drop: Terms to leave out, named likewise.
        order: Terms to put first, named likewise.
        stats: The statistics at the foot, as in `["nobs", "clusters", "mean", "r2_within", "first_stage_f"]`.
        rows: Rows of your own, each with a value for every column, as in `{"Sample": ["all", "men"]}`.
        notes: Further notes beneath the table.
        caption: The table's title. With it, the LaTeX is a floating `table`.
        label: The name by which LaTeX's `\\ref` or an HTML link refers to the table.
        path: A file to write too, ending in .txt, .md, .tex, .html, .csv or .xlsx.
        force: Replace that file if it exists.
    """
    if keep is not None and terms is not None:
        raise FwlError("keep and terms mean the same. Give only one of them.")
    results = named_results(fits, "table", second=format)
    about = fits._for_table() if isinstance(fits, Fits) else _contents_of(results)
    format, force = _format_of(format, path), flag(force, "force")
    if path is not None:
        check_writable(path, force)
    columns = about.columns
    options = TableOptions(
        keep=terms if keep is None else keep,
        drop=drop,
        order=order,
        labeller=Labeller.of(labels, latex_labels),
        rounding=Rounding.of(digits),
        stars=_star_levels(stars),
        statistics=chosen_statistics(stats, columns),
        rows=about.rows | _own_rows(rows, len(columns)),
        notes=about.notes + _notes(notes),
        caption=_text(caption, "caption"),
        anchor=_anchor(label),
    )
    whole = side_by_side(about.headings, columns, options)
    text = Summary(_LAYOUTS[format](whole))
    text.html = f"<pre>{html.escape(text)}</pre>" if format in ("markdown", "latex", "csv") else as_html(whole)
    if path is not None:
        with atomic_file(path, force) as stream:
            stream.write(_file_content(whole, text, format))
    return text


def check_table_file(path: PathLike, *, force: bool) -> None:
    """Refuse, before any long work, a file that `table` could not write."""
    _format_of(None, path)
    check_writable(path, force)


def _contents_of(results: list[tuple[str, CoefficientResult]]) -> TableContents:
    return TableContents([heading for heading, _ in results], [result._table_column() for _, result in results], {}, [])


def _file_content(whole: SideBySide, text: str, format: str) -> bytes:
    if format == "xlsx":
        return as_workbook(whole)
    head = '<!DOCTYPE html>\n<meta charset="utf-8">\n' if format == "html" else ""
    return f"{head}{text}\n".encode()


def _format_of(format: Any, path: Any) -> str:
    """The format that the user named, or else that of the file's suffix."""
    if path is not None and (not isinstance(path, str | os.PathLike) or os.fspath(path) == "-"):
        raise FwlError(f"path must be the name of a file, as in 'table.tex', not {described(path)}.")
    suffix = "" if path is None else Path(path).suffix.lower().removeprefix(".")
    of_file = _SPELLINGS.get(suffix, suffix)
    if suffix in _ADVICE or (format is None and path is not None and of_file not in _LAYOUTS):
        endings = "End it in .txt, .md, .tex, .html, .csv or .xlsx."
        raise FwlError(f"Cannot tell from its name how to write '{path}'. {endings} {_ADVICE.get(suffix, '')}".strip())
    chosen = (of_file or "text") if format is None else _named_format(format)
    if of_file in _LAYOUTS and of_file not in (chosen, "text"):
        raise FwlError(f"The format is '{chosen}', but the name '{path}' says '{of_file}'. Leave the format out.")
    if chosen == "xlsx" and of_file != "xlsx":
        raise FwlError("A workbook is a file. Give its name, as in path='table.xlsx'.")
    if chosen == "xlsx":
        require_extra("excel", needed_by=f"Writing '{path}'")
    return chosen


def _named_format(format: Any) -> str:
    if not isinstance(format, str | os.PathLike):
        raise FwlError(f"format must be a word such as 'latex', not {described(format)}.")
    word = str(format).lower().removeprefix(".")
    if "." in word:
        raise FwlError(f"There is no format '{format}'. To write a file, give path='{format}'.")
    if word in _ADVICE:
        raise FwlError(f"There is no format '{format}'. {_ADVICE[word]}")
    if word not in _LAYOUTS and word not in _SPELLINGS:
        raise unknown("format", word, _LAYOUTS)
    return _SPELLINGS.get(word, word)


def _star_levels(stars: bool | Iterable[float] | None) -> list[float]:
    """The p-values below which a further star is earned, falling."""
    if isinstance(stars, str | Mapping):
        raise FwlError(f"stars must be True, False or p-values such as [0.1, 0.05, 0.01], not {described(stars)}.")
    if isinstance(stars, float):
        stars = [stars]
    if not isinstance(stars, Iterable):
        return list(_USUAL_STARS) if stars is not None and flag(stars, "stars") else []
    return sorted({check_share("Each of stars", size) for size in stars}, reverse=True)


def _own_rows(rows: Any, count: int) -> dict[str, list[Any]]:
    if rows is None:
        return {}
    expected = f"rows must be a dict of titles, each with a list of {count} texts or numbers, one for each column"
    if not isinstance(rows, Mapping):
        raise FwlError(f"{expected}, not {described(rows)}.")
    checked = {}
    for title, given in rows.items():
        is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = [value.item() if isinstance(value, np.generic) else value for value in (given if is_list else [given])]
        if len(values) != count or not all(value is None or isinstance(value, str | Real) for value in values):
            raise FwlError(f"{expected}, which '{title}' does not have.")
        checked[str(title)] = values
    return checked


def _notes(notes: Any) -> list[str]:
    if notes is None:
        return []
    if not isinstance(notes, str | Sequence) or not is_names(notes):
        raise FwlError(f"notes must be text or a list of texts, not {described(notes)}.")
    return [" ".join(note.split()) for note in ([notes] if isinstance(notes, str) else notes)]


def _text(value: Any, argument: str) -> str:
    if value is not None and not isinstance(value, str):
        raise FwlError(f"{argument} must be text, not {described(value)}.")
    return " ".join((value or "").split())


def _anchor(label: Any) -> str:
    """LaTeX has no way to escape a label, so it may hold only what is safe there."""
    if isinstance(label, Mapping):
        raise FwlError("label is the name by which a document refers to the table. To rename terms, use labels=.")
    if not re.fullmatch(r"[\w:./-]*", _text(label, "label")):
        raise FwlError(f"label must be a name such as 'tab:main', of letters, digits and : . / - _, not '{label}'.")
    return _text(label, "label")
