"""Formula text to a spec."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from fwl.errors import FwlError
from fwl.model.spec import Absorbed, Key, Spec, Term
from fwl.model.variable import Variable, column, expression

_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SHAPE = "A formula reads 'outcome ~ terms | absorbed effects', as in 'y ~ x + z | firm + year'."


def parse_model(formula: str, controls: str | Iterable[str] | None = None) -> Spec:
    """Parse `outcome ~ focal | effects`, with instruments in either spelling, and the controls."""
    if not isinstance(formula, str):
        raise FwlError(f"The formula must be text, not {type(formula).__name__}. {_SHAPE}")
    if not isinstance(controls, Iterable | None) or getattr(controls, "ndim", 1) != 1:
        raise FwlError(f"controls must be a formula string or a list of column names, not {type(controls).__name__}.")
    return _parse_model(formula, controls if controls is None or isinstance(controls, str) else tuple(controls))


@lru_cache(maxsize=256)
def _parse_model(formula: str, controls: str | tuple[str, ...] | None) -> Spec:
    model, *rest = split_outside(formula, "|")
    sides = split_outside(model, "~")
    if len(sides) != 2 or not all(sides):
        raise FwlError(f"Cannot read '{formula}': it needs one outcome, one ~ and some terms. {_SHAPE}")
    exogenous, stages = sides[1], []
    while block := re.search(r"(?:^|\+)\s*\[(_*)\]", _outline(exogenous)):
        stages.append(exogenous[block.start(1) : block.end(1)])
        exogenous = (exogenous[: block.start()] + exogenous[block.end() :]).strip(" +")
    if rest and "~" in _outline(last := rest[-1][1:-1] if re.fullmatch(r"\(_*\)", _outline(rest[-1])) else rest[-1]):
        stages.append(last)
        rest.pop()
    if len(rest) > 1 or len(stages) > 1 or not all(rest):
        raise FwlError(
            f"Cannot read '{formula}': it may have one list of absorbed effects after a bar and one block of "
            "instruments, as in 'y ~ x + [d1 + d2 ~ z1 + z2] | firm + year'."
        )
    focal, intercept = parse_terms(exogenous or "1")
    control_terms, controls_intercept = parse_controls(controls)
    endogenous, instruments = _parse_stage(stages[0]) if stages else ((), ())
    effects = parse_effects(rest[0]) if rest else ()
    outcome = _parse_variable(sides[0], "The outcome")
    spec = Spec(
        formula, outcome, focal, control_terms, endogenous, instruments, effects, intercept and controls_intercept
    )
    _refuse_repeats(spec)
    return spec


def _parse_stage(text: str) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    sides = [parse_terms(side)[0] if side else () for side in split_outside(text, "~")]
    if len(sides) != 2 or not all(sides):
        raise FwlError(f"Cannot read '{text}': write instruments as 'endogenous terms ~ instruments'.")
    return sides[0], sides[1]


def _refuse_repeats(spec: Spec) -> None:
    places = {
        "the outcome": (Term((spec.outcome,)),),
        "a regressor": spec.focal,
        "a control": spec.controls,
        "an endogenous term": spec.endogenous,
        "an instrument": spec.instruments,
    }
    seen: dict[frozenset[Variable], str] = {}
    for place, terms in places.items():
        for term in terms:
            if seen.setdefault(frozenset(term.variables), place) != place:
                first = seen[frozenset(term.variables)]
                raise FwlError(f"'{term.name}' is both {first} and {place}. Keep it in one place.")


def parse_controls(controls: str | Iterable[str] | None) -> tuple[tuple[Term, ...], bool]:
    """Controls as a formula string or as literal column names, and whether they leave the intercept in."""
    if isinstance(controls, str):
        return parse_terms(controls) if controls.strip() else ((), True)
    return tuple(Term((column(str(name)),)) for name in dict.fromkeys(() if controls is None else controls)), True


def parse_terms(text: str) -> tuple[tuple[Term, ...], bool]:
    """The terms of one side of a formula, lowest degree first, and whether it has an intercept."""
    summands = split_outside(text, "+")
    names = [_bare_name(summand) for summand in summands if summand != "1"]
    if all(names):  # formulaic takes longer to import than most fits take to run
        return tuple(Term((column(str(name)),)) for name in dict.fromkeys(names)), True
    outline = _outline(text)
    if "^" in outline or re.search(r"[^)\s]\s*\*\*", outline):
        raise FwlError(f"In '{text}', write a power as I(x**2). Cells such as a^b go right of the bar.")
    if re.search(r"[~|]", outline):
        raise FwlError(f"Cannot read '{text}': only terms belong here, with no ~ or bar.")
    if re.search(r"(^|[\s+(*:])\.($|[\s+)*:-])", outline):
        raise FwlError(f"In '{text}', name the columns instead of '.'; controls= takes a list of names.")
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        parsed = [term.factors for term in Formula(text)]
    except (FormulaicError, SyntaxError) as error:
        raise FwlError(f"Cannot read '{text}': {str(error).splitlines()[0]}") from None
    terms = [factors for factors in parsed if [factor.expr for factor in factors] != ["1"]]
    if any(factor.eval_method.value == "literal" for factors in terms for factor in factors):
        raise FwlError(f"In '{text}', a number or a quoted string is not a term. Use I(2*x), or `back quotes`.")
    makers = {"lookup": column, "python": expression}
    return (
        tuple(Term(tuple(makers[f.eval_method.value](f.expr) for f in factors)) for factors in terms),
        len(terms) < len(parsed),
    )


def parse_effects(effects: str | Iterable[str] | None) -> tuple[Absorbed, ...]:
    """Absorbed effects as text, `a + b^c + g[t]`, or as literal column names."""
    if not isinstance(effects, str):
        return tuple(Absorbed((column(str(name)),)) for name in dict.fromkeys(() if effects is None else effects))
    found: dict[frozenset[Variable], Absorbed] = {}
    for text in split_outside(effects, "+"):
        if text in ("0", "1"):
            continue
        bracket = _outline(text).find("[")
        slopes = _parse_slopes(text[bracket:], text) if bracket >= 0 else ()
        key = parse_key(text[:bracket] if bracket >= 0 else text)
        earlier = found.get(frozenset(key), Absorbed(key))
        found[frozenset(key)] = Absorbed(earlier.key, tuple(dict.fromkeys(earlier.slopes + slopes)))
    return tuple(found.values())


def _parse_slopes(bracketed: str, effect: str) -> tuple[Variable, ...]:
    if not bracketed.endswith("]") or bracketed.startswith("[["):
        raise FwlError(f"Cannot read '{effect}': write an intercept and slopes for each level as g[t] or g[t, s].")
    return tuple(_parse_variable(text, "A slope") for text in split_outside(bracketed[1:-1], ","))


def parse_key(text: str) -> Key:
    """An id or cells of ids: `a`, `a^b`, `a:b`."""
    return tuple(dict.fromkeys(_parse_variable(part, "An id").plain for part in split_outside(text, "^:")))


def parse_keys(keys: str | Sequence[str], names: Callable[[], Iterable[str]] = tuple) -> tuple[Key, ...]:
    """Clusters or groups. Each is `a`, `a^b` or `a + b` (two keys), unless it is among the data's `names` as it is."""
    found: list[Key] = []
    for text in [keys] if isinstance(keys, str) else keys:
        if not isinstance(text, str):
            raise FwlError(f"Name a column of the data here, not a value of type {type(text).__name__}.")
        if re.search(r"[`^+:]|^C\(", text) and text not in names():
            found += [tuple(_literal(part) for part in split_outside(key, "^:")) for key in split_outside(text, "+")]
        else:
            found.append((column(text),))
    return tuple({frozenset(key): key for key in found}.values())


def _literal(text: str) -> Variable:
    wrapped = re.fullmatch(r"C\((.*)\)", text)
    text = wrapped[1] if wrapped else text
    return column(_bare_name(text) or text)


def _parse_variable(text: str, what: str) -> Variable:
    name = _bare_name(text)
    if name:
        return column(name)
    if not re.fullmatch(r"[\w.]+\(_*\)|\{_*\}", _outline(text)):
        raise FwlError(
            f"{what} must be one column or one call such as np.log(y) or I(a - b), not '{text}'. "
            "Put `back quotes` round a name with spaces or signs."
        )
    return expression(f"I({text[1:-1]})" if text.startswith("{") else text)


def _bare_name(text: str) -> str | None:
    match = _NAME.fullmatch(text)
    return (match[1] or match[2]) if match else None


def _outline(text: str) -> str:
    """`text` with all that is quoted or bracketed blanked out, so that only its own operators show."""
    shown: list[str] = []
    expected: list[str] = []
    for character in text:
        depth = len(expected)
        if expected and character == expected[-1]:
            expected.pop()
        elif expected and expected[-1] in "`'\"":
            pass
        elif character in "`'\"([{":
            expected.append(_CLOSERS.get(character, character))
        elif character in ")]}":
            raise FwlError(f"Cannot read '{text}': the {character} closes nothing.")
        shown.append("_" if depth and expected else character)
    if expected:
        raise FwlError(f"Cannot read '{text}': a closing {expected[-1]} is missing.")
    return "".join(shown)


def split_outside(text: str, separators: str) -> list[str]:
    """Split at any of the separators that is not quoted or bracketed."""
    cuts = [i for i, character in enumerate(_outline(text)) if character in separators]
    return [text[start + 1 : stop].strip() for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
