"""Everything about one coefficient, on one self-contained page."""

from __future__ import annotations

import base64
import io
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from fwl.analysis.names import Names
from fwl.analysis.nested import dropping_test
from fwl.analysis.omitted import Omission
from fwl.analysis.routes import Routes
from fwl.analysis.sensitivity import Benchmarks, Confounding, Multiples
from fwl.data.read import PathLike
from fwl.data.write import check_writable
from fwl.data.write.atomic import atomic_file
from fwl.errors import FwlError
from fwl.inference.distributions import check_share
from fwl.models.regress import Regression
from fwl.present import sections as words
from fwl.present.formats import escape, render
from fwl.present.plots.bias import draw_contours, draw_waterfall, waterfall_height
from fwl.present.plots.canvas import new_figure
from fwl.present.plots.scatter import draw_one_sided, draw_partial, draw_two_sided
from fwl.present.sections import Section, number, percent
from fwl.present.summary import describe


@dataclass(frozen=True)
class ReportOptions:
    """What the user may settle about a report."""

    omit: Names | Mapping[str, Names] | None
    benchmark: Benchmarks
    multiples: Multiples
    level: float
    label: str | None


def write_report(regression: Regression, term: str, choices: ReportOptions, path: PathLike, force: bool) -> Path:
    """Write the page whole or not at all."""
    check_report_path(path, force)
    page = _report(regression, term, choices)
    with atomic_file(path, force) as stream:
        stream.write(page.encode("utf-8", "xmlcharrefreplace"))
    return Path(path).expanduser()


def check_report_path(path: PathLike, force: bool) -> None:
    """Refuse, before any long work, a page that could not be written."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).lower().endswith((".html", ".htm")):
        raise FwlError(f"Cannot write the report to '{path}'. Give a file name that ends with .html.")
    check_writable(path, force)


def _report(regression: Regression, term: str, choices: ReportOptions) -> str:
    """The page as HTML. An analysis that the model does not allow is replaced by the reason."""
    routes = Routes(regression, term)
    partial, term, level, label = routes.partial, routes.term, check_share("level", choices.level), choices.label
    omission = _unless_impossible(lambda: Omission(regression, term, choices.omit), asked=choices.omit is not None)
    benchmark = _strongest(omission) if choices.benchmark is None else choices.benchmark
    confounding = _unless_impossible(
        lambda: Confounding(regression, term, benchmark, choices.multiples, None, 1.0, 1 - level),
        asked=choices.benchmark is not None or regression.estimate.rss > 0,
    )
    chapters = {
        "The slope": _figures(
            _image("Added-variable plot", lambda ax: draw_partial(ax, partial, term, level, 3, label))
        )
        + _tables(words.partial_sections(partial)),
        "Routes to it": _figures(
            _image("Outcome alone residualised", lambda ax: draw_one_sided(ax, routes, label), 5.0, 4.0),
            _image("Both sides residualised", lambda ax: draw_two_sided(ax, routes, label), 5.0, 4.0),
        )
        + _tables(words.route_sections(routes)),
        "What is left out": _omission(omission, level),
        "What was not observed": _absent(confounding)
        if isinstance(confounding, FwlError)
        else _figures(_image("Contours of the adjusted estimate", lambda ax: draw_contours(ax, confounding), 6.4, 4.8))
        + _tables(words.confounding_sections(confounding)),
        "The full model": _tables(
            [Section("", {n: list(v) for n, v in regression.table.columns(level).items()}, describe(regression))]
        ),
    }
    return _page(routes, chapters, _cards(routes, confounding, level))


def _unless_impossible(analyse: Callable[[], Any], asked: bool) -> Any:
    """The analysis or its refusal. The refusal is raised if it may be about the user's own choice."""
    try:
        return analyse()
    except FwlError as error:
        if asked:
            raise
        return error


def _strongest(omission: Omission | FwlError) -> Benchmarks:
    """The observed term with the largest share of the bias."""
    if isinstance(omission, FwlError):
        return None
    design = omission.regression.design
    redundant = {part for column, parts in omission.regression.estimate.dependent.items() for part in (column, *parts)}
    for g in np.argsort(-np.abs(omission.shares)):
        group = omission.groups[g]
        if not group.effects and not redundant.intersection(group.columns):
            return {group.name: [design.columns[column].name for column in group.columns]}
    return None


def _omission(omission: Omission | FwlError, level: float) -> str:
    if isinstance(omission, FwlError):
        return _absent(omission)
    height = waterfall_height(omission)
    image = _image("Waterfall of the bias", lambda ax: draw_waterfall(ax, omission, level), 6.4, height)
    test = _unless_impossible(lambda: dropping_test(omission.regression, omission.groups, 1 - level), asked=False)
    tested = _absent(test) if isinstance(test, FwlError) else _tables(words.nested_sections(test))
    return _figures(image) + _tables(words.omission_sections(omission)) + tested


def _cards(routes: Routes, confounding: Confounding | FwlError, level: float) -> list[tuple[str, str, str]]:
    partial, full = routes.partial, routes.routes["full"]
    margin = float(partial.coefficients.margins(level)[0])
    interval = f"{100 * level:g}%: {number(full.slope - margin)} to {number(full.slope + margin)}"
    cards = [
        ("Coefficient", number(full.slope), interval if math.isfinite(margin) else "no interval"),
        ("Standard error", number(full.std_error), routes.regression.covariance.label),
        ("Variation left", percent(partial.surviving), f"variance inflation {number(partial.vif)}"),
    ]
    if not isinstance(confounding, FwlError):
        strength = f"partial R² {percent(confounding.partial_r2)}"
        cards.append(("Robustness value", percent(confounding.robustness_value), strength))
    return [*cards, ("Observations", f"{routes.regression.estimate.nobs:,}", f"degrees of freedom {full.df:,}")]


def _text(text: object) -> str:
    return escape(str(text), "html")


def _absent(reason: FwlError) -> str:
    return f'<p class="absent">{_text(reason)}</p>'


def _image(description: str, draw: Callable[[Any], None], width: float = 6.4, height: float = 4.4) -> str:
    from matplotlib import rc_context

    figure, picture = new_figure(width, height, managed=False), io.BytesIO()
    # The browser draws the text, and has fonts for scripts that matplotlib lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fwl"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        draw(figure.add_subplot())
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}">'


def _figures(*images: str) -> str:
    return f'<div class="figures">{"".join(images)}</div>'


def _tables(sections: Iterable[Section]) -> str:
    pieces = []
    for section in sections:
        columns = {name.replace("_", " "): values for name, values in section.columns.items()}
        if section.title:
            pieces.append(f"<h3>{_text(section.title)}</h3>")
        pieces.append(f'<div class="scroll">{render(columns, "html")}</div>')
        pieces.append(f"<ul>{''.join(f'<li>{_text(note)}</li>' for note in section.notes)}</ul>")
    return "\n".join(pieces)


def _page(routes: Routes, chapters: dict[str, str], cards: list[tuple[str, str, str]]) -> str:
    term, anchors = _text(routes.term), {title: title.lower().replace(" ", "-") for title in chapters}
    figures = (f"<div><dt>{a}</dt><dd>{_text(b)}<small>{_text(c)}</small></dd></div>" for a, b, c in cards)
    links = (f'<a href="#{anchor}">{title}</a>' for title, anchor in anchors.items())
    body = "\n".join(f'<section id="{anchors[t]}"><h2>{t}</h2>\n{html}</section>' for t, html in chapters.items())
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>The coefficient of {term}</title>
<style>
{files("fwl.present").joinpath("report.css").read_text("utf-8")}</style>
</head>
<body>
<header>
<h1>Where the coefficient of <em>{term}</em> comes from</h1>
<code>{_text(routes.regression.spec.formula)}</code>
<dl>{"".join(figures)}</dl>
<nav>{"".join(links)}</nav>
</header>
<main>
{body}
</main>
<footer>Made by fwl. Every figure uses the rows and weights of the full model.</footer>
</body>
</html>
"""
