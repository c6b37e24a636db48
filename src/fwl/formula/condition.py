"""The text of `where=`, as users of pandas, R and Stata type it, to a tree of comparisons."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

from fwl.errors import FwlError
from fwl.formula.code_text import outside_quotes, tree_of
from fwl.formula.expression import expression
from fwl.formula.reach import Form, reach_of
from fwl.formula.running import run_code
from fwl.formula.trees import function_name, is_module
from fwl.formula.variable import Variable, column

# A variable, or a value: a number, text or a truth value.
Operand = Any


@dataclass(frozen=True)
class Relation:
    """Two operands with one of `==`, `<` and `<=` between them. One at least is a variable."""

    left: Operand
    operator: str
    right: Operand


@dataclass(frozen=True)
class Flag:
    """A variable of truth values, or of ones and zeros."""

    variable: Variable


@dataclass(frozen=True)
class Among:
    """Whether a variable has one of some values."""

    variable: Variable
    choices: tuple[Operand, ...]


@dataclass(frozen=True)
class IsMissing:
    """Whether a variable has no value."""

    variable: Variable


@dataclass(frozen=True)
class Not:
    """The opposite of a condition."""

    condition: Condition


@dataclass(frozen=True)
class AllOf:
    """Conditions joined by "and"."""

    conditions: tuple[Condition, ...]


Condition = Relation | Flag | Among | IsMissing | Not | AllOf

# Other languages' spellings, and Python's. As words, & and | bind less tightly than comparisons do.
_SPELLINGS = (
    (r"^\s*if\s+", ""),
    (r"&&?", " and "),
    (r"\|\|?", " or "),
    (r"~=|<>", "!="),
    (r"!(?!=)", " not "),
    (r"%in%", " in "),
    (r"%%", "%"),
    (r"(?<=\bin)\s+(-?\d+)\s*:\s*(-?\d+)", r" range(\1, \2 + 1)"),
    (r"\bis\.na\(", "missing("),
    (r"\b(?:as\.Date|pd\.Timestamp|pd\.to_datetime|np\.datetime64)\(", "("),
    (r"(?:!=|<)\s*\.(?!\w)", " is not None"),
    (r"[=>]=\s*\.(?!\w)", " is None"),
    (r"\n", " "),
)
_WORDS = {"TRUE": True, "true": True, "FALSE": False, "false": False, "inf": math.inf, "Inf": math.inf}
_MISSING_WORDS = ("None", "NA", "NaN", "nan", "np.nan", "pd.NA", "pd.NaT")
_MOST_CHOICES = 1_000_000


@lru_cache(maxsize=256)
def parse_condition(text: str) -> Condition:
    """The condition in text such as `year > 2003 & state in ['CA', 'NY']`."""
    code = text
    for spelling, ours in _SPELLINGS:
        code = outside_quotes(code, lambda part: re.sub(spelling, ours, part))  # noqa: B023
    try:
        tree = tree_of(code)
    except FwlError:
        raise FwlError(f"Cannot read where={text!r}. {_advice(text)}") from None
    return _Reader(text).condition(tree)


def _advice(text: str) -> str:
    """What to do about the usual slips."""
    code = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "x", text)
    if re.search(r"(?<![=!<>~])=(?!=)", code):
        return "To compare, write == and not a single =, as in year == 2003. The others are !=, <, <=, > and >=."
    if "@" in code:
        return 'Python\'s variables are not in reach. Put the value into the text, as in f"year > {start}".'
    if re.search(r"\d{4}-\d\d?-\d|\bt[dmq]\(", code):
        return "Put a date in quotes, as in date >= '2020-01-31'."
    return "Write it as in year > 2003 and (state in ['CA', 'NY'] or not missing(x))."


def operands(condition: Condition) -> list[tuple[Variable, tuple[Operand, ...]]]:
    """Each variable of a condition, with what it is compared with."""
    match condition:
        case AllOf(conditions):
            return [found for one in conditions for found in operands(one)]
        case Not(inner):
            return operands(inner)
        case Relation(left, _, right):
            return [(one, (other,)) for one, other in ((left, right), (right, left)) if isinstance(one, Variable)]
        case Among(variable, choices):
            return [(variable, choices)]
    return [(condition.variable, (True,))]


def _any_of(conditions: list[Condition]) -> Condition:
    return Not(AllOf(tuple(map(Not, conditions))))


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text

    def condition(self, node: ast.expr) -> Condition:
        match node:
            case ast.BoolOp(op, values):
                parts = [self.condition(value) for value in values]
                return AllOf(tuple(parts)) if isinstance(op, ast.And) else _any_of(parts)
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return Not(self.condition(operand))
            case ast.Compare(ast.UnaryOp(ast.Invert())):  # R starts a formula with it, and pandas negates
                raise self._refusal("A ~ before a comparison is ambiguous. Leave it out, or for 'not' write ~(a > b).")
            case ast.Compare(left, operators, others):
                pairs = zip(pairwise([left, *others]), operators, strict=True)
                return AllOf(tuple(self._comparison(a, operator, b) for (a, b), operator in pairs))
            case ast.Call(ast.Name("missing" | "mi"), [_, *_] as arguments):
                return _any_of([IsMissing(self._variable(one)) for one in arguments])
            case ast.Call(ast.Name("inlist"), [first, *choices]):
                return self._comparison(first, ast.In(), ast.List(choices))
            case ast.Call(ast.Attribute(owner, "isin"), [ast.List() | ast.Tuple() as choices]):
                return self._comparison(owner, ast.In(), choices)
            case ast.Call(ast.Name("inrange" | "between"), [value, low, high], []) | ast.Call(
                ast.Attribute(value, "between"), [low, high], []
            ):
                return self.condition(ast.Compare(low, [ast.LtE(), ast.LtE()], [value, high]))
        return Flag(self._variable(node))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Condition:
        opposites = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.IsNot: ast.Is}
        if type(operator) in opposites:
            return Not(self._comparison(left, opposites[type(operator)](), right))
        if isinstance(operator, ast.Gt | ast.GtE):
            return self._comparison(right, ast.Lt() if isinstance(operator, ast.Gt) else ast.LtE(), left)
        is_equality = isinstance(operator, ast.Eq | ast.Is)
        if is_equality and ast.unparse(right) in _MISSING_WORDS:
            return IsMissing(self._variable(left))
        if isinstance(operator, ast.In) or (is_equality and isinstance(right, ast.List | ast.Tuple)):
            return Among(self._variable(left), self._choices(right))
        first, second = self._operand(left), self._operand(right)
        if not isinstance(first, Variable) and not isinstance(second, Variable):
            raise self._refusal("It compares two values. Put `back quotes`, not quotes, round a column's name.")
        return Relation(first, "==" if is_equality else "<" if isinstance(operator, ast.Lt) else "<=", second)

    def _choices(self, node: ast.expr) -> tuple[Operand, ...]:
        if isinstance(node, ast.Call) and function_name(node) == "range":
            run = self._value(node)
            if len(run) > _MOST_CHOICES:
                raise self._refusal("That range is too long to list. Write low <= x < high.")
            return tuple(run)
        listed = getattr(node, "elts", [node])
        if isinstance(node, ast.Call) and function_name(node) == "c":
            listed = node.args
        choices = tuple(map(self._operand, listed))
        if any(isinstance(choice, Variable) for choice in choices):
            raise self._refusal("After 'in' comes a list of values, with text in quotes, as in state in ['CA', 'NY'].")
        return choices

    def _variable(self, node: ast.expr) -> Variable:
        found = self._operand(node)
        if not isinstance(found, Variable):
            raise self._refusal(f"{ast.unparse(node)} is a value, where a column or a comparison is needed.")
        return found

    def _operand(self, node: ast.expr) -> Operand:
        code = ast.unparse(node)
        if code in _MISSING_WORDS:
            raise self._refusal("Nothing is above, below or among a missing value. Test for one with missing(x).")
        if not _reads_columns(node):
            value = self._value(node)
            if not isinstance(value, int | float | str):
                raise self._refusal(f"{code} is not a number, or text or a date in quotes.")
            return value
        variable = expression(ast.unparse(_WithOperators().visit(node)))
        if variable.code is None:
            return column(variable.columns[0])
        if reach_of(tree_of(variable.code), code).form is Form.SCALAR:  # as x.median() is: give it to every row
            return replace(expression(f"np.where(Q({variable.columns[0]!r}).isna(), {code}, {code})"), name=code)
        return variable.plain

    def _value(self, node: ast.expr) -> Any:
        value = run_code(column(self.text), ast.unparse(node), **_WORDS)
        return value.item() if getattr(value, "ndim", None) == 0 else value

    def _refusal(self, cause: str) -> FwlError:
        return FwlError(f"Cannot read where={self.text!r}. {cause}")


def _reads_columns(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id not in _WORDS and not is_module(node)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id == "Q" or any(map(_reads_columns, node.args))
    return any(map(_reads_columns, ast.iter_child_nodes(node)))


class _WithOperators(ast.NodeTransformer):
    """Inside an operand, "and", "or" and "not" as the operators that work on columns."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, operator, b), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(ast.Invert() if isinstance(node.op, ast.Not) else node.op, self.visit(node.operand))
