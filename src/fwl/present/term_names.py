"""The names of coefficients as tables and plots use them: choosing some, and spelling them for readers."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from fwl.checks import described, name_list
from fwl.errors import FwlError, unknown
from fwl.present.formats import escape

Choice = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

INTERCEPT = "Intercept"
_INTERCEPT_SPELLINGS = {INTERCEPT, "(Intercept)", "_cons", "const", "Constant"}

# One colon joins the parts of an interaction, and two join a variable to a level.
_JOINT = re.compile(r"(?<!:):(?!:)")
_SIGNS_OF_BINS = {"<=": "≤", ">=": "≥"}
_TIMES = " \N{MULTIPLICATION SIGN} "
_MINUS = "\N{MINUS SIGN}"
_LAG = re.compile(r"(?P<function>lag|lead|diff)\(`?(?P<column>.+?)`?(?:, ?(?P<periods>-?\d+))?\)")
_LIST_SEPARATOR = re.compile(r"[+,]")
_INNERMOST_BRACKETS = re.compile(r"`[^`]*`|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_LEVEL_SPELLINGS = (
    re.compile(r"C\((?P<variable>[^,]+?)(?:,.*)?\)\[(?:T\.)?(?P<level>.*)\]"),
    re.compile(r"(?P<variable>[^\[]+?)::(?P<level>.*)"),
    re.compile(r"(?P<variable>[^(\[]+)\[(?:T\.)?(?P<level>.*)\]"),
)


class Label(str):
    """Plain text, with the LaTeX that stands for it."""

    latex: str

    @classmethod
    def of(cls, text: str, latex: str | None = None) -> Label:
        """Unless `latex` is given, LaTeX shows the text as it is written."""
        label = cls(text)
        label.latex = escape(text, "latex") if latex is None else latex
        return label

    @classmethod
    def joined(cls, separator: str, labels: Iterable[Label]) -> Label:
        """Several labels as one."""
        labels = list(labels)
        return cls.of(separator.join(labels), escape(separator, "latex").join(label.latex for label in labels))


@dataclass(frozen=True)
class Labeller:
    """The user's labels by name. Without any, names stay as the fit reports them."""

    texts: Mapping[str, str] = field(default_factory=dict)
    latex: Mapping[str, str] = field(default_factory=dict)
    for_readers: bool = False  # whether to spell out the levels and interactions that have no label too

    @classmethod
    def of(cls, labels: Any, latex_labels: Any = None) -> Labeller:
        """From the arguments of these names."""
        given = labels is not None or latex_labels is not None
        return cls(_texts_by_name(labels, "labels"), _texts_by_name(latex_labels, "latex_labels"), given)

    def has(self, name: str) -> bool:
        """Whether the user gave this very name a label."""
        return name in self.texts or name in self.latex

    def name(self, name: str) -> Label:
        """The label of a name that has no parts."""
        return Label.of(self.texts.get(name, name), self.latex.get(name))

    def term(self, name: str, variables: Collection[str] = ()) -> Label:
        """The label of a coefficient, or else those of its parts. The names in `variables` have no parts."""
        if self.has(name) or not self.for_readers:
            return self.name(name)
        return Label.joined(_TIMES, (self._part(part, variables) for part in parts_of(name, variables)))

    def effect(self, name: str) -> Label:
        """The label of an absorbed effect such as `a^b` or `a[t]`, or else those of its parts."""
        if self.has(name) or not self.for_readers:
            return self.name(name)
        key, _, slope = name.partition("[")
        cells = self.name(key) if self.has(key) else Label.joined(_TIMES, map(self.name, key.split("^")))
        return Label.joined(" slopes by ", [self.variable(slope.removesuffix("]")), cells]) if slope else cells

    def variable(self, name: str) -> Label:
        """The label of a variable; for a lag, lead or difference that has none, that of its column with the period."""
        lag = _LAG.fullmatch(name)
        if self.has(name) or not lag or not self.has(lag["column"]):
            return self.name(name)
        periods = int(lag["periods"] or 1) * (1 if lag["function"] == "lead" else -1)
        period = f"t {'+' if periods > 0 else _MINUS} {abs(periods)}" if periods else "t"
        own, since = self.name(lag["column"]), "change since " if lag["function"] == "diff" else ""
        return Label.of(f"{own} ({since}{period})", f"{own.latex} ({since}${period.replace(_MINUS, '-')}$)")

    def _part(self, part: str, variables: Collection[str]) -> Label:
        variable, level = (part, None) if part in variables else variable_and_level(part)
        if self.has(part) or level is None:
            return self.variable(part)
        if self.has(f"{variable}::{level}"):
            return self.name(f"{variable}::{level}")
        sign = _SIGNS_OF_BINS.get(level[:2])
        return Label.joined(f" {sign or '='} ", [self.name(variable), Label.of(level[2:] if sign else level)])


def parts_of(name: str, variables: Collection[str] = ()) -> list[str]:
    """The parts of an interaction: `year::2004` and `treat` for `year::2004:treat`."""
    if name in variables:
        return [name]
    parts: list[str] = []
    for part in _split(name, _JOINT):
        is_rest_of_level = parts and "::" in parts[-1] and part not in variables and not part[:1].isalpha()
        if is_rest_of_level:  # as in hour::12:30
            parts[-1] += ":" + part
        else:
            parts.append(part)
    return parts


def variable_and_level(part: str) -> tuple[str, str | None]:
    """`g` and `b` for `C(g)[T.b]`, `g[T.b]` or `g::b`; the part itself and None if it names no level."""
    for spelling in _LEVEL_SPELLINGS:
        if match := spelling.fullmatch(part):
            return match["variable"].strip("`"), match["level"]
    return part, None


def choose(choice: Choice, argument: str, known: Sequence[str], owners: Mapping[str, str]) -> list[str]:
    """The coefficients among `known` that an argument names, in its order. `owners` has each one's term.

    An entry is a coefficient, a term, a variable, a pattern with `*`, or a compiled regular expression.
    """
    entries: list[str | re.Pattern[str]]
    if isinstance(choice, str):
        is_one_name = choice in known or choice in owners.values()
        entries = [choice] if is_one_name else [name.strip(" `") for name in _split(choice, _LIST_SEPARATOR)]
    elif isinstance(choice, re.Pattern):
        entries = [choice]
    elif isinstance(choice, list | tuple) and all(isinstance(entry, str | re.Pattern) for entry in choice):
        entries = list(choice)
    else:
        entries = list(name_list(choice, argument, allow_empty=True))
    chosen = []
    for entry in entries:
        found = _matches(entry, known, owners)
        # Code that drops the intercept should go on working once effects absorb it.
        if not found and not (argument == "drop" and entry in _INTERCEPT_SPELLINGS):
            raise _no_match(entry, argument, known)
        chosen += found
    return list(dict.fromkeys(chosen))


def _split(text: str, separator: re.Pattern[str]) -> list[str]:
    """Split outside brackets. Unlike a formula, a level may hold a lone quote or bracket."""
    outline, found = text, 1
    while found:
        outline, found = _INNERMOST_BRACKETS.subn(lambda match: "_" * len(match[0]), outline)
    cuts = [match.start() for match in separator.finditer(outline)]
    return [text[start + 1 : stop] for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _matches(entry: str | re.Pattern[str], known: Sequence[str], owners: Mapping[str, str]) -> list[str]:
    """The coefficients under the narrowest reading of an entry that fits any."""
    if isinstance(entry, re.Pattern):
        return [name for name in known if entry.search(name)]
    unspaced = entry.replace(" ", "")
    wildcard = re.sub(r"[\[?]", r"[\g<0>]", entry)
    readings = (
        lambda name: entry in (name, owners.get(name)),
        lambda name: unspaced in (name.replace(" ", ""), owners.get(name, name).replace(" ", "")),
        lambda name: name == INTERCEPT and entry in _INTERCEPT_SPELLINGS,
        lambda name: any(variable_and_level(part)[0] == entry for part in parts_of(name)),
        lambda name: fnmatchcase(name, wildcard),
    )
    for reading in readings:
        if found := list(filter(reading, known)):
            return found
    return []


def _no_match(entry: str | re.Pattern[str], argument: str, known: Sequence[str]) -> FwlError:
    if isinstance(entry, re.Pattern):
        return FwlError(f"The pattern '{entry.pattern}' in {argument} matches no reported term.")
    error = unknown("reported term", entry, known)
    if re.search(r"^[\^!%]|\$$|\.[*+]|[|\\]", entry):
        return type(error)(f"{error} For a regular expression, give {argument}=re.compile(...).")
    return error


def _texts_by_name(labels: Any, argument: str) -> dict[str, str]:
    if labels is None:
        return {}
    expected = f"{argument} must be a dict of names and their labels, as in {{'x': 'Schooling'}}"
    if not isinstance(labels, Mapping):
        raise FwlError(f"{expected}, not {described(labels)}.")
    for name, text in labels.items():
        if not isinstance(text, str):
            raise FwlError(f"{expected}, but the label of '{name}' is {described(text)}.")
    return {str(name): text for name, text in labels.items()}
