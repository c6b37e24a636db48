"""A variable: a column, or a Python expression over columns."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwl.errors import FwlError

# Transforms whose result depends on all the rows, and so must be fixed once for the whole sample.
STATEFUL = frozenset({"center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc"})
_MODULES = frozenset({"np", "contr"})
_TYPES = frozenset({"int", "float", "str", "bool"})
_ACCESSORS = frozenset({"str", "dt", "cat", "values"})
# Functions that say what a missing value becomes, so that the columns inside them may have some.
_FILLS = frozenset({"fillna", "nan_to_num", "combine_first", "fmax", "fmin"})
_TESTS = frozenset({"isna", "isnull", "notna", "notnull", "isnan", "isfinite"})
_CHOICES = frozenset({"where", "mask", "select"})
_ROW_WISE = (
    {"I", "log", "log2", "log10", "exp", "exp2", "exp10", "sqrt", "abs", "clip", "round", "hashed", "pow"}
    | {"isin", "astype", "between", "map", "apply", "replace", "eq", "ne", "lt", "le", "gt", "ge"}
    | _FILLS
    | _TESTS
    | _CHOICES
)
# numpy functions that are about whole numbers or bits, and cannot overflow.
_INTEGRAL = re.compile("bitwise_|logical_|floor_divide|f?mod$|remainder|invert|(left|right)_shift|(not_)?equal")
_QUOTED = re.compile(r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


@dataclass(frozen=True)
class StatefulCall:
    """A call such as `poly(x, 2)`, as source for its first argument and for the rest."""

    function: str
    argument: str
    options: str


@dataclass(frozen=True)
class Variable:
    """One factor of a term, an outcome, a weight or an id."""

    name: str
    columns: tuple[str, ...]
    code: str | None = None  # reads `_column(name)` and `_state(i, values)`; None for a column as it is
    calls: tuple[StatefulCall, ...] = ()
    row_wise: bool = True  # each result depends on its own row alone
    contrasts: str | None = None  # set by C(): source for its further arguments
    optional: frozenset[str] = frozenset()  # columns whose missing values the code deals with, as in x.fillna(0)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value drops the row."""
        return tuple(name for name in self.columns if name not in self.optional)

    @property
    def plain(self) -> Variable:
        """The variable without C() around it. Equal values have equal plain variables."""
        if self.contrasts is None:
            return self
        return replace(self, contrasts=None, name=self.columns[0] if self.code is None else self.name)


def column(name: str) -> Variable:
    """The variable for a literal column name, which is never evaluated as code."""
    return Variable(name, (name,))


def expression(text: str) -> Variable:
    """The variable for Python code such as `np.log(x)` or `C(g, contr.sum)`."""
    quoted = _QUOTED.sub(lambda match: match[0] if match[1] is None else f"Q({match[1]!r})", text)
    try:
        tree = ast.parse(quoted.strip(), mode="eval").body
    except SyntaxError as error:
        raise FwlError(f"Cannot read '{text}': {error.msg}.") from None
    contrasts = None
    if isinstance(tree, ast.Call) and _function_name(tree) == "C" and tree.args:
        contrasts, tree = _options(tree), tree.args[0]
    elif isinstance(tree, ast.Call) and _function_name(tree) == "hashed":
        contrasts = "_options()"
    rewriter = _Rewriter(text)
    code = ast.unparse(rewriter.visit(tree))
    columns = tuple(dict.fromkeys(rewriter.columns))
    if not columns:
        raise FwlError(f"'{text}' uses no column of the data.")
    bare = code == f"_column({columns[0]!r})"
    optional = frozenset(columns) - (rewriter.exposed - rewriter.tested)
    calls = tuple(rewriter.calls)
    return Variable(text, columns, None if bare else code, calls, rewriter.row_wise, contrasts, optional)


def _function_name(call: ast.Call) -> str:
    return call.func.id if isinstance(call.func, ast.Name) else getattr(call.func, "attr", "")


def _options(call: ast.Call) -> str:
    return ast.unparse(ast.Call(ast.Name("_options"), call.args[1:], call.keywords))


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    """Finds an expression's columns and stateful calls, and makes its arithmetic independent of storage types."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns: list[str] = []
        self.calls: list[StatefulCall] = []
        self.row_wise = True
        self.exposed: set[str] = set()  # columns read where nothing deals with a missing value
        self.tested: set[str] = set()  # columns that are tested for being missing
        self._guarded = False
        self._bound = set(_TYPES)

    def _column(self, name: str) -> ast.expr:
        self.columns.append(name)
        if not self._guarded:
            self.exposed.add(name)
        return _call("_column", ast.Constant(name))

    def _visit(self, node: ast.AST, guarded: bool) -> Any:
        outer, self._guarded = self._guarded, self._guarded or guarded
        result, self._guarded = self.visit(node), outer
        return result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._bound else self._column(node.id)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self._bound |= {argument.arg for argument in node.args.args}
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node).split(".")
        if dotted[0] in _MODULES | self._bound:
            return node
        if all(part.isidentifier() and part not in _ACCESSORS for part in dotted):
            return self._column(".".join(dotted))  # a name as R writes them, such as Sepal.Length
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.row_wise &= _is_accessor(node.value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, function, start = _function_name(node), node.func, len(self.columns)
        if isinstance(function, ast.Name):
            if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
                return self._column(str(node.args[0].value))
            if name == "i":
                raise FwlError(f"In '{self.text}': write categories as C(g), C(g, Treatment(base)) or C(g):x.")
            if name in STATEFUL and node.args:
                argument = self.visit(node.args[0])
                self.calls.append(StatefulCall(name, ast.unparse(argument), _options(node)))
                return _call("_state", ast.Constant(len(self.calls) - 1), argument)
        fills, chooses = name in _FILLS | _TESTS, name in _CHOICES
        is_ufunc = isinstance(getattr(np, name, None), np.ufunc)
        owner = function.value if isinstance(function, ast.Attribute) else None
        self.row_wise &= name in _ROW_WISE or is_ufunc or _is_accessor(owner)
        if owner is not None and getattr(owner, "id", None) not in _MODULES:
            function = ast.Attribute(self._visit(owner, fills or chooses), name)
        # Of a choice, only the condition, which comes first, must be known.
        arguments = [self._visit(one, fills or (chooses and i > 0)) for i, one in enumerate(node.args)]
        if is_ufunc and not _INTEGRAL.match(name):
            arguments = [_call("_real", argument) for argument in arguments]
        if name in _TESTS:
            self.tested.update(self.columns[start:])
        return ast.Call(function, arguments, [self.visit(keyword) for keyword in node.keywords])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise FwlError(f"In '{self.text}', ^ is not a power. Write it as in I(x**2).")
        self.row_wise &= not isinstance(node.op, ast.MatMult)
        sides = [self.visit(node.left), self.visit(node.right)]
        if isinstance(node.op, ast.Mult):
            return _call("_product", *sides)
        logical = isinstance(node.op, ast.BitAnd | ast.BitOr)
        convert = "_bits" if logical else "_real" if isinstance(node.op, ast.Pow) else "_number"
        return ast.BinOp(_call(convert, sides[0]), node.op, _call(convert, sides[1]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Invert):
            return ast.Compare(operand, [ast.Eq()], [ast.Constant(0)])
        return ast.UnaryOp(node.op, _call("_number", operand))


def _is_accessor(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("str", "dt")
