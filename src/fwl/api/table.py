"""`table`."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence

from fwl.api.fit import Fit
from fwl.checks import described, flag
from fwl.errors import FwlError, unknown
from fwl.inference.distributions import check_share
from fwl.present.formats import render
from fwl.present.side_by_side import side_by_side
from fwl.present.summary import Summary

_FORMATS = ("text", "markdown", "latex", "html")


def table(
    fits: Fit | Iterable[Fit] | Mapping[str, Fit],
    format: str = "text",
    *,
    terms: str | Sequence[str] | None = None,
    stars: bool | Iterable[float] = True,
) -> Summary:
    """Several fits side by side, as a string that a notebook shows as a table.

    Args:
        fits: The fits; a dict gives each column a heading.
        format: `"text"`, `"markdown"`, `"latex"` or `"html"`.
        terms: The terms to show, in order. By default all.
        stars: The p-values that earn one star, two and so on; True for 0.05, 0.01 and 0.001, and False for none.
    """
    if not isinstance(fits, Mapping):
        fits = {f"({i})": fit for i, fit in enumerate(fits if isinstance(fits, Iterable) else [fits], 1)}
    if not fits or isinstance(format, Fit) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise FwlError("table takes a list or a dict of fits from fwl.regress, as in fwl.table([fit1, fit2]).")
    format = str(format).lower()
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    results = {str(name) or " ": fit._regression for name, fit in fits.items()}
    section = side_by_side(results, terms, _star_levels(stars))
    text = Summary(render(section.columns, format, notes=section.notes))
    source = format in ("markdown", "latex")
    text.html = f"<pre>{html.escape(text)}</pre>" if source else render(section.columns, "html", notes=section.notes)
    return text


def _star_levels(stars: bool | Iterable[float] | None) -> list[float]:
    """The p-values below which a further star is earned, falling."""
    if isinstance(stars, str | Mapping):
        raise FwlError(f"stars must be True, False or p-values such as [0.1, 0.05, 0.01], not {described(stars)}.")
    if isinstance(stars, float):
        stars = [stars]
    if not isinstance(stars, Iterable):
        return [0.05, 0.01, 0.001] if stars is not None and flag(stars, "stars") else []
    return sorted({check_share("Each of stars", size) for size in stars}, reverse=True)
