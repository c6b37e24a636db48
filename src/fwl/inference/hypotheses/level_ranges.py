"""An i() term in the text of a test: whole, as `rel` or `i(rel)`, or a range of its levels, as `rel < -1`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from fwl.columns.level_terms import LevelTerm, TermLevel
from fwl.columns.level_values import Place, place_of
from fwl.errors import FwlError, listing
from fwl.formula.code_text import respaced
from fwl.formula.level_call import parse_level_call

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = str.maketrans("<>", "><")
_BOUND = r"""'[^']*'|"[^"]*"|\d{4}-\d\d-\d\d|[-+]?\d+(?:\.\d*)?"""
# A call of i(), with brackets inside it up to two deep.
_CALL = r"i\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_AGGREGATE = rf"(?<![\w.])(?:np\.)?(?P<function>mean|sum)\s*\((?P<inside>(?:[^()]|(?<=i){_CALL[1:]})*)\)"


def name_level_ranges(
    text: str, terms: Sequence[LevelTerm], *, identified: Collection[str], taken: Collection[str]
) -> tuple[str, dict[str, list[str]]]:
    """The text with one name in back quotes for each i() term or range in it, and the coefficients of those names.

    `identified` are the coefficients that can be tested, and `taken` the names that already mean something.
    """
    groups: dict[str, list[str]] = {}
    short_names = {name for term in terms for name in (term.variable, _product_name(term))}
    short_names |= {f"`{name}`" for name in short_names}
    spellings = short_names | {term.name for term in terms}
    # Coefficients are matched too, so that nothing inside their names is taken for a term.
    names = sorted({*spellings, *taken, *(f"`{name}`" for name in taken)}, key=len, reverse=True)
    pattern = (
        rf"(?<![\w.`])(?:(?P<left>{_BOUND})\s*(?P<left_sign>[<>]=?)\s*)?"
        rf"(?P<name>{'|'.join(map(re.escape, names))}|{_CALL})(?![\w.:])"
        rf"(?:\s*(?P<right_sign>[<>]=?)\s*(?P<right>{_BOUND}))?"
    )

    def rename(match: re.Match[str]) -> str:
        name = match["name"]
        bounds = [(match["right_sign"], match["right"])] if match["right"] else []
        if match["left"]:
            bounds.append((match["left_sign"].translate(_MIRRORED), match["left"]))
        is_other = name.strip("`") in taken and not (name in spellings and (bounds or name not in short_names))
        if is_other:
            return match[0]
        term = _term_named(name, terms)
        _check_sequel(match, term, is_range=bool(bounds))
        levels = [level for level in term.levels if level.name in identified]
        for sign, bound in bounds:
            levels = _within(levels, sign, _place(bound), match[0])
        if not levels:
            raise FwlError(f"No level in '{match[0]}' has a coefficient.")
        alias = f"levels {len(groups)}"
        groups[alias] = [level.name for level in levels]
        return f"`{alias}`"

    return re.sub(pattern, rename, text), groups


def with_aggregates_spelt(text: str, terms: Sequence[LevelTerm], *, taken: Collection[str]) -> str:
    """An expression with each `mean(rel >= 0)` or `sum(rel)` written out in coefficients. Bases are left out.

    A level that is not identified is written too, so that it is refused: without it the mean would be another one.
    """
    levels = {level.name for term in terms for level in term.levels if not level.is_base}

    def spelt(match: re.Match[str]) -> str:
        if match["inside"] is None:
            return match[0]
        alias, groups = match["inside"], dict[str, list[str]]()
        if terms:
            alias, groups = name_level_ranges(alias, terms, identified=levels, taken=taken)
        if (names := groups.get(alias.strip().strip("`"))) is None:
            raise FwlError(
                f"In '{match[0]}', {match['function']}() takes an i() term or a range of its levels, as in "
                "'mean(rel >= 0)' or 'sum(0 <= rel <= 3)'. Write other sums out, as in '(a + b) / 2'."
            )
        total = " + ".join(f"`{name}`" for name in names)
        return f"(({total}) / {len(names)})" if match["function"] == "mean" else f"({total})"

    # A coefficient's own name may have such a call in it.
    own = "".join(f"{re.escape(name)}|" for name in taken if re.search(_AGGREGATE, name))
    return re.sub(rf"`[^`]+`|{own}{_AGGREGATE}", spelt, text)


def _check_sequel(match: re.Match[str], term: LevelTerm, *, is_range: bool) -> None:
    """Refuse what follows a term or a range if it reads as a condition on the levels, which it would not be."""
    sequel = match.string[match.end() :]
    if re.match(r"\s*[^\s,;=)]" if is_range else r"\s*[^\s,;=)*/+-]", sequel):
        raise FwlError(f"Cannot read '{match.string}'. Write a range of levels as in '-5 <= {term.variable} < -1'.")
    equation = re.match(rf"\s*(==?)\s*({_BOUND})", sequel)
    if is_range or not equation or equation.groups() == ("=", "0"):
        return
    for level in term.levels:
        if level.label == equation[2].strip("'\""):
            raise FwlError(
                f"'{match[0]}{equation[0]}' would test that every level has this coefficient. For one level, write "
                f"'{level.name}'. To test all of them against a value, write '{match[0]} - value = 0'."
            )


def _product_name(term: LevelTerm) -> str:
    return ":".join([term.variable, *term.partners])


def _term_named(name: str, terms: Sequence[LevelTerm]) -> LevelTerm:
    """The term with this very name, or else with these variables, or else that goes by this variable."""
    written, variables = name, name.strip("`")
    if re.fullmatch(_CALL, name):
        with suppress(FwlError):
            options = parse_level_call(name).by_level
            assert options is not None
            written = respaced(name)
            variables = options.ids.name + (f":{options.partner.plain.name}" if options.partner else "")
    found = (
        [term for term in terms if term.name == written]
        or [term for term in terms if _product_name(term) == variables]
        or [term for term in terms if term.variable == variables]
    )
    if len(found) != 1:
        problem = "may mean several terms" if found else "is not among the reported terms"
        raise FwlError(f"'{name}' {problem}. Choose from {listing(term.name for term in found or terms)}.")
    return found[0]


def _place(bound: str) -> Place | None:
    text = bound.strip("'\"")
    try:
        return float(text)
    except ValueError:
        return place_of(text)


def _within(levels: Sequence[TermLevel], sign: str, place: Place | None, text: str) -> list[TermLevel]:
    """The levels on one side of a place. Infinite and missing values are on neither."""
    places = {level: place_of(level.value) for level in levels}
    spans = {level: level.span or (own, own) for level, own in places.items() if own is not None}
    if levels and not any(type(low) is type(place) for low, _ in spans.values()):
        raise FwlError(
            f"In '{text}', the levels and the bound must all be numbers, or all dates such as '2020-03-31'. "
            "Otherwise list the coefficients by name."
        )
    compare, inside = _COMPARISONS[sign], []
    for level, (low, high) in spans.items():
        if compare(low, place) != compare(high, place):
            raise FwlError(f"'{text}' cuts through the bin '{level.name}'. Take all of it, or none.")
        if compare(low, place):
            inside.append(level)
    return inside
