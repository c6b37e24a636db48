"""The pieces of a self-contained HTML page. Every text that comes in is escaped, and what goes out is HTML."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from fwl.errors import DataChanged, FwlError
from fwl.present.formats import escape, render
from fwl.present.plots.canvas import new_figure
from fwl.present.sections import Section


class Card(NamedTuple):
    """A headline figure."""

    title: str
    figure: str
    detail: str


class Chapter(NamedTuple):
    """A part of the page, and the sentences that stand for it at the top."""

    html: str
    findings: Sequence[str] = ()


def _text(text: object) -> str:
    return escape(str(text), "html")


def _list(texts: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(text)}</li>' for text in texts)}</ul>"


def refusal(reason: FwlError) -> Chapter:
    """Why something is not shown."""
    return Chapter(f'<p class="absent">{_text(reason)}</p>', [str(reason)])


def unless_impossible(write: Callable[[], Chapter]) -> Chapter:
    """A chapter, or the reason why the model or the data do not allow it."""
    try:
        return write()
    except DataChanged:
        raise
    except FwlError as error:
        return refusal(error)


def joined(*parts: Chapter) -> Chapter:
    """Parts one after another. A reason that several share is given once."""
    findings = dict.fromkeys(finding for part in parts for finding in part.findings)
    return Chapter("\n".join(part.html for part in parts), list(findings))


def image(description: str, draw: Callable[[Any], None], width: float = 6.4, height: float = 4.4) -> str:
    """A picture, which `draw` puts on the axes that it is given."""
    from matplotlib import rc_context

    figure, picture = new_figure(width, height, managed=False), io.BytesIO()
    # The browser draws the text, and has fonts for scripts that matplotlib lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fwl"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        draw(figure.add_subplot())
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<img alt="{_text(description)}" src="{source}">'


def figures(*images: str) -> str:
    """Pictures side by side, where there is room."""
    return f'<div class="figures">{"".join(images)}</div>'


def tables(sections: Iterable[Section]) -> str:
    """Tables with their titles and sentences."""
    pieces = []
    for section in sections:
        columns = {name.replace("_", " "): values for name, values in section.columns.items()}
        if section.title:
            pieces.append(f"<h3>{_text(section.title)}</h3>")
        pieces.append(f'<div class="scroll">{render(columns, "html")}</div>')
        pieces.append(_list(section.notes))
    return "\n".join(pieces)


def folded(title: str, html: str) -> str:
    """Something that shows only its title until it is opened."""
    return f"<details><summary>{_text(title)}</summary>\n{html}</details>"


def page(term: str, model: Sequence[str], cards: Iterable[Card], chapters: Mapping[str, Chapter], appendix: str) -> str:
    """The whole page about a term: the cards, each chapter's findings with a link to it, and then the chapters.

    `model` is the formula, and then lines on whatever else defines the fit.
    """
    formula, *conditions = model
    anchors = {title: _text(title.lower().replace(" ", "-")) for title in chapters}
    headlines = (f"<div><dt>{_text(a)}</dt><dd>{_text(b)}<small>{_text(c)}</small></dd></div>" for a, b, c in cards)
    findings = (
        f'<a href="#{anchors[title]}">{_text(title)}</a>{_list(chapter.findings)}'
        for title, chapter in chapters.items()
    )
    body = "\n".join(
        f'<section id="{anchors[title]}"><h2>{_text(title)}</h2>\n{chapter.html}</section>'
        for title, chapter in chapters.items()
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>The coefficient of {_text(term)}</title>
<style>
{files("fwl.present.report").joinpath("page.css").read_text("utf-8")}</style>
</head>
<body>
<header>
<h1>Where the coefficient of <em>{_text(term)}</em> comes from</h1>
<code>{_text(formula)}</code>
<div class="conditions">{_list(conditions)}</div>
<dl>{"".join(headlines)}</dl>
<nav>{"".join(findings)}</nav>
</header>
<main>
{body}
{appendix}
</main>
<footer>Made by fwl. Every figure starts from the rows and weights of the full model.</footer>
</body>
</html>
"""
