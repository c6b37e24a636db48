"""The code that a saved file may hold: arithmetic over columns, and a fixed list of functions.

Each piece has a fixed form, so that none can reach a file, a module or an attribute, write to a column, or take more
time than a pass over the rows. Stored files rely on these lists: nothing may be taken away, and a file that
uses an addition needs a new version of the format.
"""

from __future__ import annotations

import ast

from fwl.formula.code_text import tree_of
from fwl.formula.expression import expression

_OF_ONE = "log log2 log10 log1p exp exp2 expm1 sqrt abs"
_OF_ONE_IN_NUMPY = f"{_OF_ONE} square cbrt sign floor ceil sin cos tan arctan sinh cosh tanh arcsinh isnan isfinite"
# The number of arguments of each.
_FUNCTIONS = {
    **dict.fromkeys(["I", "exp10", *_OF_ONE.split(), *(f"np.{name}" for name in _OF_ONE_IN_NUMPY.split())], 1),
    **dict.fromkeys(["np.minimum", "np.maximum", "np.power"], 2),
    **dict.fromkeys(["np.clip", "np.where"], 3),
}
_METHODS = {"abs": 0, "isna": 0, "notna": 0, "fillna": 1, "between": 2}
_DATE_FIELDS: tuple[str, ...] = ("year", "quarter", "month", "day", "hour", "minute")
_DATE_FIELDS += ("day_of_week", "dayofweek", "weekday", "day_of_year", "dayofyear")
# Only their first argument is ever evaluated, as the rest has gone into what they have learnt.
_LEARNT = ("center", "scale", "standardize", "winsorize", "poly", "bs", "cr", "cs", "cc")
_CONSTANTS = ("np.pi", "np.e", "np.inf", "np.nan")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# Python works out a power of whole numbers exactly, however long that takes.
_MOST_WHOLE_POWER = 100
_MOST_CHARACTERS = 20_000


def unstorable_piece(text: str) -> str | None:
    """The first piece of some code that a file may not hold; None if it may hold it all."""
    if len(text) > _MOST_CHARACTERS:
        return f"more than {_MOST_CHARACTERS:,} characters"
    waiting = [tree_of(text)]
    while waiting:
        node = waiting.pop()
        inside = _operands(node)
        if inside is None:
            return ast.unparse(node)
        waiting += reversed(inside)
    return None


def _operands(node: ast.expr) -> list[ast.expr] | None:
    """What is yet to be checked inside a piece of code; None if the piece itself is not allowed."""
    match node:
        case ast.Constant(int() | float()) | ast.Call(ast.Name("Q"), [ast.Constant(str())], []):
            return []
        case ast.Name():
            return [] if _reads_column(node) else None
        case ast.Attribute(ast.Attribute(dates, "dt"), field) if field in _DATE_FIELDS:
            return [dates]
        case ast.Attribute():
            return [] if ast.unparse(node) in _CONSTANTS or _is_dotted_column(node) else None
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
            return [operand]
        case ast.BinOp(left, ast.Pow(), right):
            return [left, right] if _is_cheap_power(left, right) else None
        case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS):
            return [left, right]
        case ast.Compare(left, [operator], [right]) if isinstance(operator, _COMPARISONS):
            return [side for side in (left, right) if not isinstance(side, ast.Constant)]
        case ast.Call():
            return _arguments(node)
    return None


def _arguments(call: ast.Call) -> list[ast.expr] | None:
    function, options = ast.unparse(call.func), [keyword.value for keyword in call.keywords]
    if function in _LEARNT and call.args:
        return call.args[:1] if all(map(_is_literal, [*call.args[1:], *options])) else None
    if function in _FUNCTIONS:
        return call.args if len(call.args) == _FUNCTIONS[function] and not options else None
    if not isinstance(call.func, ast.Attribute) or not _reads_column(call.func.value):
        return None
    owner, method = call.func.value, call.func.attr
    if method == "isin" and len(call.args) == 1 and not options:
        return [owner] if _is_literal(call.args[0]) else None
    if method == "clip" and len(call.args) <= 2 and all(one.arg in ("lower", "upper") for one in call.keywords):
        return [owner, *call.args, *options]
    return [owner, *call.args] if _METHODS.get(method) == len(call.args) and not options else None


def _is_literal(node: ast.expr) -> bool:
    """Whether it is a number, text, True, False, None, or a list of them."""
    if isinstance(node, ast.List | ast.Tuple):
        return all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _is_dotted_column(node: ast.Attribute) -> bool:
    """Whether it is a name as R writes them, such as Sepal.Length, which is read as a column and never looked up."""
    name = ast.unparse(node)
    return all(map(str.isidentifier, name.split("."))) and _reads_column(node) and expression(name).code is None


def _reads_column(node: ast.expr) -> bool:
    """Whether a column's values are surely among those that the code computes with."""
    match node:
        case ast.Name(name):
            return name not in ("np", "contr", "int", "float", "str", "bool")
        case ast.Call(ast.Name("Q")):
            return True
        case ast.Call(ast.Name(name), arguments):
            return any(map(_reads_column, arguments[:1] if name in _LEARNT else arguments))
    return any(_reads_column(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


def _is_cheap_power(base: ast.expr, exponent: ast.expr) -> bool:
    if _reads_column(base) or _reads_column(exponent):
        return True
    size = exponent.operand if isinstance(exponent, ast.UnaryOp) else exponent
    is_small = (
        isinstance(size, ast.Constant) and isinstance(size.value, int | float) and size.value <= _MOST_WHOLE_POWER
    )
    return isinstance(base, ast.Constant) and is_small
