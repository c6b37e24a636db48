"""One formula that stands for several models, to the formula of each. Only text is handled here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any, NamedTuple

from fwl.checks import described, formula_or_names
from fwl.errors import FwlError
from fwl.formula.syntax import VARIABLE, outline, split_outside
from fwl.formula.terms import listed_lags

MOST_MODELS = 1000

# In an outline: a stepwise call, or else brackets that group terms or hold instruments, inside which one may stand.
_CALL_OR_GROUP = re.compile(r"(?<![\w.])(?P<kind>c?sw0?|mvsw)\s*\((?P<steps>_*)\)|(?<![\w)\]`])[(\[](?P<inside>_+)")
_LIST_OF_OUTCOMES = re.compile(r"(?:c|cbind)\s*\((_*)\)|\[(_*)\]")


class WrittenModel(NamedTuple):
    """The formula and the controls of one model, as `regress` takes them."""

    formula: str
    controls: str | tuple[str, ...]


class _Call(NamedTuple):
    """A stepwise call, and where it stands in some text."""

    kind: str
    arguments: list[str]
    start: int
    stop: int


def written_models(formulas: str | Iterable[str], controls: str | Iterable[str] | None) -> list[WrittenModel]:
    """Every model that some formulas and controls stand for, once. What stands further left changes more slowly."""
    texts: list[Any] = list(formulas) if isinstance(formulas, list | tuple | Iterator) else [formulas]
    wrong = [text for text in texts if not isinstance(text, str)]
    if wrong or not texts:
        raise FwlError(
            "The formula must be text, as in 'y1 + y2 ~ x + csw0(a, b) | firm', or a list of such texts, "
            f"not {described(wrong[0]) if wrong else 'an empty list'}."
        )
    controls = formula_or_names(controls, "controls")
    every_formula = _limited(formula for text in texts for formula in _formulas(text))
    every_controls: Sequence[str | tuple[str, ...]] = [controls]
    if isinstance(controls, str):
        every_controls = _limited(_expanded(controls))
    refuse_too_many(len(every_formula) * len(every_controls), "The formulas and controls stand for")
    return [WrittenModel(*pair) for pair in product(every_formula, every_controls)]


def stands_for_several(formula: str, controls: str | None = None) -> bool:
    """Whether a model is written with several outcomes or a stepwise call."""
    outcomes = _outcomes(split_outside(formula, "~")[0]) if "~" in outline(formula) else []
    return len(outcomes) > 1 or any(_first_call(text) for text in (formula, controls or ""))


def refuse_too_many(count: int, cause: str) -> None:
    """Refuse more models than the limit. `cause` starts the sentence."""
    if count > MOST_MODELS:
        raise FwlError(f"{cause} {count:,} models, and the limit is {MOST_MODELS:,}. Fit them in several calls.")


def _limited(texts: Iterable[str]) -> list[str]:
    """Some texts without repeats, of which no more are made than it takes to see that there are too many."""
    first = list(islice(texts, MOST_MODELS + 1))
    refuse_too_many(len(first), "The outcomes and steps multiply out to at least")
    return list(dict.fromkeys(first))


def _formulas(text: str) -> Iterator[str]:
    """The formulas that one stands for."""
    left, tilde, _ = outline(text).partition("~")
    if not tilde or "|" in left:  # the parser says what is wrong
        yield text
        return
    for outcome in _outcomes(text[: len(left)].strip()):
        for formula in _expanded(f"{outcome} ~ {text[len(left) + 1 :].strip()}"):
            # Mend what steps that add nothing have left empty.
            model, *rest = split_outside(formula, "|")
            parts = [f"{model} 1" if model.endswith("~") else model, *filter(None, rest)]
            yield " | ".join(parts) if _first_call(text) else formula


def _outcomes(text: str) -> list[str]:
    """The outcomes in `y1 + y2`, `c(y1, y2)`, `[y1, y2]`, `sw(y1, y2)` or `lead(y, [1, 2])`."""
    outcomes = []
    for summand in split_outside(text, "+,"):
        listed, call = _LIST_OF_OUTCOMES.fullmatch(outline(summand)), _first_call(summand)
        if call and call.kind != "sw":
            raise FwlError(f"{call.kind}() cannot stand left of the ~. List the outcomes as y1 + y2 or c(y1, y2).")
        outcomes += split_outside(summand[slice(*listed.span(listed.lastindex or 0))], "+,") if listed else [summand]
    return [one for outcome in outcomes for one in _at_each_period(outcome)]


def _at_each_period(outcome: str) -> list[str]:
    """An outcome for each period that it lists, or else itself."""
    if not re.fullmatch(VARIABLE, outline(outcome)) or _first_call(outcome):
        return [outcome]
    return listed_lags(outcome) or [outcome]


def _expanded(text: str) -> Iterator[str]:
    """Some text with each stepwise call replaced by each of its steps."""
    texts = [iter([text])]  # a stack, as there may be more calls than Python allows recursions
    while texts:
        current = next(texts[-1], None)
        if current is None:
            texts.pop()
        elif call := _first_call(current):
            texts.append(_with_each_step(current, call))
        else:
            yield current


def _first_call(text: str, offset: int = 0) -> _Call | None:
    """The first stepwise call that is not inside code, with its place counted from `offset`."""
    shown = outline(text)
    for found in _CALL_OR_GROUP.finditer(shown):
        if found["kind"]:
            arguments = split_outside(text[slice(*found.span("steps"))], ",")
            if not all(arguments):
                raise FwlError(f"'{text[slice(*found.span())]}' has an empty step. For one with no term, use sw0().")
            return _Call(found["kind"], arguments, offset + found.start(), offset + found.end())
        if inner := _first_call(text[slice(*found.span("inside"))], offset + found.start("inside")):
            return inner
    return None


def _steps(call: _Call) -> Iterator[Sequence[str]]:
    """The arguments that each step has."""
    arguments = call.arguments
    if call.kind in ("sw0", "csw0", "mvsw"):
        yield ()
    for count in range(1, len(arguments) + 1):
        if call.kind == "mvsw":
            yield from combinations(arguments, count)
        else:
            yield arguments[:count] if call.kind.startswith("c") else arguments[count - 1 : count]


def _with_each_step(text: str, call: _Call) -> Iterator[str]:
    before, after = text[: call.start], text[call.stop :]
    is_summand = before.rstrip()[-1:] in "+~|([" and after.lstrip()[:1] in "+-~|)]"
    for step in _steps(call):
        terms = " + ".join(step)
        if not terms and not is_summand:
            raise FwlError(
                f"In '{text}', {call.kind}() has a step with no term, which cannot be part of a product. "
                f"Put the products inside, as in {call.kind}(a:x, b:x)."
            )
        if not terms:
            yield _joined_without_a_summand(before, after)
        elif is_summand or not re.search(r"[-+*/]", outline(terms)):
            yield before + terms + after
        else:
            yield f"{before}({terms}){after}"


def _joined_without_a_summand(before: str, after: str) -> str:
    if before.rstrip().endswith("+"):
        return before.rstrip()[:-1].rstrip() + after
    if after.lstrip().startswith("+"):
        return before + after.lstrip()[1:].lstrip()
    return before + after.lstrip()
