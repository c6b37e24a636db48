"""A function of coefficients written as text: its value and its exact derivatives. The text is never run."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fwl.errors import FwlError, NotEstimable

_ADVICE = "Join terms and numbers with + - * / **, exp, log and sqrt, as in 'a + 2*b' or 'a / (1 - b)'."

# Each function, and its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "exp": (math.exp, math.exp),
    "expm1": (math.expm1, math.exp),
    "log": (math.log, lambda x: 1 / x),
    "ln": (math.log, lambda x: 1 / x),
    "log1p": (math.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (math.sqrt, lambda x: 0.5 / math.sqrt(x)),
}
_FUNCTION = rf"(?:np\.|numpy\.|math\.)?(?P<function>{'|'.join(_FUNCTIONS)})(?=\s*\()"
# What looks like the name of a coefficient, so that a refusal can quote one that is not known whole.
_PART = r"[^\W\d][\w.]*(?:\((?:[^()]|\([^()]*\))*\))?(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|::[<>=]*-?[\w.]+)?"
_ANY_NAME = rf"{_PART}(?::{_PART})*"


@dataclass(frozen=True)
class Linearised:
    """A function's value at the estimates, and its derivative in each coefficient."""

    value: float
    gradient: np.ndarray
    denominators: tuple[Linearised, ...] = ()  # the functions of coefficients by which it divides

    @property
    def is_constant(self) -> bool:
        """Whether no coefficient moves it."""
        return not self.gradient.any()


def linearise(text: str, names: Iterable[str], position: Callable[[str], int], estimates: np.ndarray) -> Linearised:
    """Evaluate an expression in which `names` may stand as they are, and any name in back quotes.

    `position` says where a name is among the estimates, or refuses it.
    """
    code, found = _with_plain_names(text, set(names))
    coefficients = {}
    for stand_in, name in found.items():
        place = position(name)
        gradient = np.zeros(len(estimates))
        gradient[place] = 1.0
        coefficients[stand_in] = Linearised(float(estimates[place]), gradient)
    if "=" in code:
        raise FwlError(f"Cannot read '{text}': combine takes an expression, as in 'a - b'. Use test for an equation.")
    if "," in code:
        raise FwlError(f"Cannot read '{text}'. Give several expressions as a list, as in ['a + b', 'a - b'].")
    if "#" in code:  # Python would take the rest for a comment
        raise FwlError(f"Cannot read '{text}'. An interaction is named as in 'a:b'. {_ADVICE}")
    try:
        tree = ast.parse(" ".join(code.replace("^", "**").split()), mode="eval").body
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            function = _evaluate(tree, coefficients, len(estimates))
    except (SyntaxError, KeyError, RecursionError, MemoryError):
        raise FwlError(f"Cannot read '{text}'. {_ADVICE}") from None
    except (ArithmeticError, ValueError):
        function = None
    if function is None or not np.isfinite([function.value, *function.gradient]).all():
        raise NotEstimable(
            f"'{text}' has no value or no slope at the estimates: it divides by zero, takes a logarithm or a root of "
            "what is not positive, or is too large."
        )
    if function.is_constant:
        raise FwlError(f"'{text}' does not depend on any coefficient. {_ADVICE}")
    return function


def _with_plain_names(text: str, names: set[str]) -> tuple[str, dict[str, str]]:
    """The text with a Python name in place of each coefficient's, and the names that these stand for."""
    found: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match["function"]:
            return match["function"]
        name = match[0] if match[0] in names else match[0].strip("`")
        if name not in names and (in_stata := re.fullmatch(r"_b\[(.*)\]", name)):
            name = in_stata[1]
        found[f"_{len(found)}"] = name
        return f"_{len(found) - 1}"

    # A known name comes first, so that log(x) is the term of that name if there is one.
    mentioned = (name for name in names if name.replace(" ", "") in text.replace(" ", "") and not name[0].isdigit())
    known = [re.escape(name).replace(r"\ ", r"\s*") for name in sorted(mentioned, key=len, reverse=True)]
    whole_names = "".join(rf"{name}(?![\w.:(\[])|" for name in known)
    return re.sub(rf"`[^`]+`|(?<![\w.])(?:{whole_names}{_FUNCTION}|{_ANY_NAME})", stand_in, text), found


def _evaluate(node: ast.expr, coefficients: dict[str, Linearised], size: int) -> Linearised:
    """Apply the chain rule from the leaves up."""
    match node:
        case ast.Name(id=name):
            return coefficients[name]
        case ast.Constant(value=int() | float() as number):
            return Linearised(float(number), np.zeros(size))
        case ast.UnaryOp(op=ast.UAdd()):
            return _evaluate(node.operand, coefficients, size)
        case ast.UnaryOp(op=ast.USub()):
            inner = _evaluate(node.operand, coefficients, size)
            return Linearised(-inner.value, -inner.gradient, inner.denominators)
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            (function, derivative), inner = _FUNCTIONS[name], _evaluate(argument, coefficients, size)
            value = function(inner.value)
            slope = 0.0 if inner.is_constant else derivative(inner.value)
            return Linearised(value, slope * inner.gradient, inner.denominators)
        case ast.BinOp():
            return _operate(
                node.op, _evaluate(node.left, coefficients, size), _evaluate(node.right, coefficients, size)
            )
    raise SyntaxError


def _operate(operator: ast.operator, left: Linearised, right: Linearised) -> Linearised:
    denominator = None
    match operator:
        case ast.Add():
            value, by_left, by_right = left.value + right.value, 1.0, 1.0
        case ast.Sub():
            value, by_left, by_right = left.value - right.value, 1.0, -1.0
        case ast.Mult():
            value, by_left, by_right = left.value * right.value, right.value, left.value
        case ast.Div():
            value = left.value / right.value
            by_left, by_right = 1 / right.value, -value / right.value
            denominator = right
        case ast.Pow():
            value = math.pow(left.value, right.value)
            by_left = 0.0 if left.is_constant else right.value * math.pow(left.value, right.value - 1)
            by_right = 0.0 if right.is_constant else value * math.log(left.value)
            denominator = left if right.value < 0 else None
        case _:
            raise SyntaxError
    denominators = left.denominators + right.denominators
    if denominator is not None and not denominator.is_constant:
        denominators += (denominator,)
    return Linearised(value, by_left * left.gradient + by_right * right.gradient, denominators)
