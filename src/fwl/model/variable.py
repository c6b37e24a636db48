"""A variable: a column, or a Python expression over columns."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace

import numpy as np

from fwl.errors import FwlError

# Transforms whose result depends on all the rows, and so must be fixed once for the whole sample.
STATEFUL = frozenset({"center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc"})
_MODULES = frozenset({"np", "contr"})
_TYPES = frozenset({"int", "float", "str", "bool"})
_ROW_WISE = frozenset(
    {"I", "log", "log2", "log10", "exp", "exp2", "exp10", "abs", "where", "clip", "round", "isin", "astype", "between"}
)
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
    rewriter = _Rewriter(text)
    code = ast.unparse(rewriter.visit(tree))
    columns = tuple(dict.fromkeys(rewriter.columns))
    if not columns:
        raise FwlError(f"'{text}' uses no column of the data.")
    bare = code == f"_column({columns[0]!r})"
    return Variable(text, columns, None if bare else code, tuple(rewriter.calls), rewriter.row_wise, contrasts)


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

    def _column(self, name: str) -> ast.expr:
        self.columns.append(name)
        return _call("_column", ast.Constant(name))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in _TYPES else self._column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_module = isinstance(node.value, ast.Name) and node.value.id in _MODULES
        return node if is_module else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.row_wise = False
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, is_function = _function_name(node), isinstance(node.func, ast.Name)
        if is_function and name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        if is_function and name in STATEFUL and node.args:
            argument = self.visit(node.args[0])
            self.calls.append(StatefulCall(name, ast.unparse(argument), _options(node)))
            return _call("_state", ast.Constant(len(self.calls) - 1), argument)
        self.row_wise &= name in _ROW_WISE or isinstance(getattr(np, name, None), np.ufunc)
        function = node.func if is_function else self.visit(node.func)
        return ast.Call(function, [self.visit(a) for a in node.args], [self.visit(k) for k in node.keywords])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise FwlError(f"In '{self.text}', ^ is not a power. Write it as in I(x**2).")
        self.row_wise &= not isinstance(node.op, ast.MatMult)
        convert = "_truth" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_real"
        return ast.BinOp(_call(convert, self.visit(node.left)), node.op, _call(convert, self.visit(node.right)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(
            node.op, _call("_truth" if isinstance(node.op, ast.Invert) else "_real", self.visit(node.operand))
        )
