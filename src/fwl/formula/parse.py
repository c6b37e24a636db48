"""Formula text to a spec."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from fwl.checks import formula_or_names, name_list
from fwl.errors import FwlError
from fwl.formula.exogeneity import refuse_hidden_endogeneity
from fwl.formula.expression import expression
from fwl.formula.level_call import is_level_call
from fwl.formula.spec import Absorbed, Key, Spec, Term
from fwl.formula.syntax import VARIABLE, bare_name, is_in_brackets, outline, split_outside
from fwl.formula.terms import parse_terms
from fwl.formula.variable import NO_OPTIONS, Variable, column

_SHAPE = "A formula reads 'outcome ~ terms | absorbed effects', as in 'y ~ x + z | firm + year'."


def parse_model(formula: str, controls: str | Iterable[str] | None = None) -> Spec:
    """Parse `outcome ~ focal | effects`, with instruments in either spelling, and the controls."""
    if not isinstance(formula, str):
        raise FwlError(f"The formula must be text, not {type(formula).__name__}. {_SHAPE}")
    return _parse_model(formula, formula_or_names(controls, "controls"))


@lru_cache(maxsize=256)
def _parse_model(formula: str, controls: str | tuple[str, ...]) -> Spec:
    model, *rest = split_outside(formula, "|")
    sides = split_outside(model, "~")
    if len(sides) != 2 or not all(sides):
        raise FwlError(f"Cannot read '{formula}': it needs one outcome, one ~ and some terms. {_SHAPE}")
    if re.search(r"[+,]|^c?[(\[]_*[)\]]$", outline(sides[0])) and re.search("[+,]", sides[0]):
        raise FwlError(
            f"The outcome must be one column or one call, not '{sides[0]}'. For several outcomes, use "
            "fwl.regress_many('y1 + y2 ~ ...'); for their sum, write I(y1 + y2)."
        )
    exogenous, stages = _without_bracketed_stages(sides[1])
    if rest and "~" in outline(_unwrapped(rest[-1])):  # as fixest writes instruments, after the last bar
        stages.append(_unwrapped(rest.pop()))
    if len(rest) > 1 or len(stages) > 1 or not all(rest):
        raise FwlError(
            f"Cannot read '{formula}': it may have one list of absorbed effects after a bar and one block of "
            "instruments, as in 'y ~ x + [d1 + d2 ~ z1 + z2] | firm + year'."
        )
    focal, intercept = parse_terms(exogenous or "1")
    control_terms, controls_intercept = parse_controls(controls)
    endogenous, instruments = _parse_stage(stages[0]) if stages else ((), ())
    effects = parse_effects(rest[0]) if rest else ()
    spec = Spec(
        formula=formula,
        outcome=_parse_variable(sides[0], "The outcome"),
        focal=focal,
        controls=control_terms,
        endogenous=endogenous,
        instruments=instruments,
        effects=effects,
        intercept=intercept and controls_intercept,
    )
    _refuse_repeats(spec)
    if endogenous:
        refuse_hidden_endogeneity(spec)
    return spec


def _without_bracketed_stages(text: str) -> tuple[str, list[str]]:
    """The right side of a formula less its summands such as `[d ~ z]`, and what stands inside those."""
    stages = []
    while found := re.search(r"(?:^|\+)\s*\[(_*)\]", outline(text)):
        stages.append(text[found.start(1) : found.end(1)])
        text = (text[: found.start()] + text[found.end() :]).strip(" +")
    return text, stages


def _unwrapped(text: str) -> str:
    return text[1:-1] if is_in_brackets(text) else text


def _parse_stage(text: str) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """The endogenous terms and the instruments of `d1 + d2 ~ z1 + z2`."""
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
            first = seen.setdefault(frozenset(term.variables), place)
            if first != place:
                raise FwlError(f"'{term.name}' is both {first} and {place}. Keep it in one place.")


def parse_controls(controls: str | Iterable[str] | None) -> tuple[tuple[Term, ...], bool]:
    """Controls as a formula string or as literal column names, and whether they leave the intercept in."""
    controls = formula_or_names(controls, "controls")
    if isinstance(controls, str):
        return parse_terms(controls) if controls.strip() else ((), True)
    return tuple(Term((column(name),)) for name in controls), True


def parse_effects(effects: str | Iterable[str] | None) -> tuple[Absorbed, ...]:
    """Absorbed effects as text, `a + b^c + g[t] + h[[t]]`, or as literal column names."""
    effects = formula_or_names(effects, "absorb")
    if not isinstance(effects, str):
        return tuple(Absorbed((column(name),)) for name in effects)
    found: dict[frozenset[Variable], Absorbed] = {}
    for text in split_outside(effects, "+"):
        if text in ("0", "1"):
            continue
        bracket = outline(text).find("[")
        slopes, intercepts = _parse_slopes(text[bracket:], text) if bracket >= 0 else ((), True)
        key = parse_key(text[:bracket] if bracket >= 0 else text)
        # An effect that is written twice, as in `a^b + b^a[t]`, is one effect with all the slopes.
        earlier = found.get(frozenset(key), Absorbed(key, intercepts=False))
        slopes = tuple(dict.fromkeys(earlier.slopes + slopes))
        found[frozenset(key)] = Absorbed(earlier.key, slopes, intercepts=intercepts or earlier.intercepts)
    return tuple(found.values())


def _parse_slopes(bracketed: str, effect: str) -> tuple[tuple[Variable, ...], bool]:
    """The slopes in `[t, s]` or `[[t, s]]`, and whether the levels have intercepts too."""
    if not re.fullmatch(r"\[_+\]", outline(bracketed)):
        raise FwlError(
            f"Cannot read '{effect}': write an intercept and slopes for each level as g[t] or g[t, s], and slopes "
            "alone as g[[t]] or g[[t, s]]."
        )
    listed = bracketed[1:-1].strip()
    intercepts = re.fullmatch(r"\[_*\]", outline(listed)) is None
    slopes = tuple(
        _parse_variable(text, "A slope") for text in split_outside(listed if intercepts else listed[1:-1], ",")
    )
    if any(slope.contrasts is not None for slope in slopes):
        raise FwlError(f"In '{effect}', a slope must be a number. For an effect in each cell, write a^b.")
    return slopes, intercepts


def parse_key(text: str) -> Key:
    """An id or cells of ids: `a`, `a^b`, `a:b`."""
    variables = [_parse_variable(one, "An id") for one in split_outside(text, "^:")]
    if any(variable.contrasts not in (None, NO_OPTIONS) for variable in variables):
        raise FwlError(f"An absorbed effect has no base or contrasts, so '{text}' belongs left of the bar.")
    return tuple(dict.fromkeys(variable.plain for variable in variables))


def parse_keys(
    keys: str | Sequence[str], names: Callable[[], Iterable[str]] = tuple, *, argument: str = "This argument"
) -> tuple[Key, ...]:
    """Clusters or groups. Each is `a`, `a^b` or `a + b` (two keys), unless it is among the data's `names` as it is.

    `argument` is what the caller calls `keys`, for a refusal.
    """
    found: list[Key] = []
    for text in name_list(keys, argument, allow_empty=True):
        if re.search(r"[`^+:]|^C\(", text) and text not in names():
            for key in split_outside(text, "+"):
                found.append(tuple(map(_literal, split_outside(key, "^:"))))
        else:
            found.append((column(text),))
    return tuple({frozenset(key): key for key in found}.values())


def _literal(text: str) -> Variable:
    """The column that text names, inside any C() or back quotes. It is never taken for code."""
    wrapped = re.fullmatch(r"C\((.*)\)", text)
    text = wrapped[1] if wrapped else text
    return column(bare_name(text) or text)


def _parse_variable(text: str, what: str) -> Variable:
    name = bare_name(text)
    if name:
        return column(name)
    if is_level_call(text):
        raise FwlError(
            f"{what} cannot be '{text}': i() is a term, which goes between the ~ and the bar. Right of the bar, write "
            "g for an effect in each level and g[[t]] for a slope."
        )
    if not re.fullmatch(VARIABLE, outline(text)):
        raise FwlError(
            f"{what} must be one column or one call such as np.log(y) or I(a - b), not '{text}'. "
            "Put `back quotes` round a name with spaces or signs."
        )
    return expression(f"I({text[1:-1]})" if text.startswith("{") else text)
