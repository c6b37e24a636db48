"""Python code over columns to a variable: what it reads, and the code that is run for it."""

from __future__ import annotations

import ast
import re
from typing import TypeVar

from fwl.errors import FwlError
from fwl.formula.code_text import as_typed, reading, tree_of
from fwl.formula.lag_call import is_lag_call, periods_of, refuse_other_spelling
from fwl.formula.reach import reach_of
from fwl.formula.trees import attribute_name, call_of, function_name
from fwl.formula.variable import NO_OPTIONS, Lag, StatefulCall, Variable
from fwl.formula.vocabulary import (
    CHOICES,
    FILLS,
    MISPLACED,
    MODULES,
    QUANTILES,
    STATEFUL,
    SUMMARIES,
    TABLES,
    TESTS,
    is_ufunc,
)

Node = TypeVar("Node", ast.expr, ast.keyword)

_TYPES = frozenset({"int", "float", "str", "bool"})
_ACCESSORS = frozenset({"str", "dt", "cat", "values"})
# Spellings that pandas is dropping, and that saved files may hold.
_DATE_FIELDS = {"dayofweek": "day_of_week", "weekday": "day_of_week", "dayofyear": "day_of_year"}
# numpy functions that are about whole numbers or bits, and cannot overflow.
_INTEGRAL = re.compile("bitwise_|logical_|floor_divide|f?mod$|remainder|invert|(left|right)_shift|(not_)?equal")


def expression(text: str) -> Variable:
    """The variable for Python code such as `np.log(x)` or `C(g, contr.sum)`."""
    with reading(text):
        tree = tree_of(text)
        contrasts = None
        if isinstance(tree, ast.Call) and function_name(tree) == "C" and tree.args:
            contrasts, tree = _options(tree), tree.args[0]
        elif isinstance(tree, ast.Call) and function_name(tree) == "hashed":
            if len(tree.args) + len(tree.keywords) > 2:
                raise FwlError(f"In '{text}', hashed takes a column and a count. For contrasts, put C() round it.")
            contrasts = NO_OPTIONS
        rewriter = _Rewriter(text)
        tree = rewriter.visit(tree)
        lags = tuple(dict.fromkeys(one for one in rewriter.read if isinstance(one, Lag)))
        own_columns = [one for one in rewriter.read if isinstance(one, str)]
        columns = tuple(dict.fromkeys([*own_columns, *(name for lag in lags for name in lag.of.columns)]))
        if not columns:
            raise FwlError(f"'{text}' uses no column of the data.")
        code = ast.unparse(tree)
        return Variable(
            name=text,
            columns=columns,
            code=None if code == f"_column({columns[0]!r})" else code,
            calls=tuple(rewriter.calls),
            row_wise=reach_of(tree, text).row_wise,
            contrasts=contrasts,
            optional=rewriter.optional | (set(columns) - set(own_columns)),
            lags=lags,
        )


def _options(call: ast.Call) -> str:
    """Code that gives a call's arguments after the first, as a tuple and a dict."""
    return ast.unparse(ast.Call(ast.Name("_options"), call.args[1:], call.keywords))


class _Rewriter(ast.NodeTransformer):
    """Finds an expression's columns and stateful calls, and makes its arithmetic independent of storage types."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.read: list[str | Lag] = []  # columns and lags
        self.calls: list[StatefulCall] = []
        self._handled: set[str | Lag] = set()  # those read where something deals with a missing value
        self._unhandled: set[str | Lag] = set()  # those read where nothing does
        self._tested: set[str | Lag] = set()  # those that are tested for being missing
        self._guarded = False  # whether the node at hand lies inside something that deals with a missing value
        self._summarising = False  # whether it lies inside a summary, which skips missing values
        self._bound = set(_TYPES)  # names that are no columns

    @property
    def optional(self) -> frozenset[str | Lag]:
        """The columns and lags whose missing values the code deals with wherever it reads them, or tests for."""
        return frozenset(self._handled - (self._unhandled - self._tested))

    def _column(self, read: str | Lag) -> ast.expr:
        self.read.append(read)
        if self._guarded:
            self._handled.add(read)
        elif not self._summarising:
            self._unhandled.add(read)
        return tree_of(read.code) if isinstance(read, Lag) else call_of("_column", ast.Constant(read))

    def _lag(self, node: ast.Call) -> ast.expr:
        name = function_name(node)
        periods, *more = periods_of(node, self.text)
        if more:
            raise FwlError(
                f"'{self.text}' gives several columns where one is needed. A list of periods goes among the terms; "
                "for an outcome at each, use fwl.regress_many('lead(y, [1, 2]) ~ x', ...)."
            )
        of = expression(as_typed(node.args[0]))
        if of.contrasts is not None:
            raise FwlError(f"In '{self.text}', put C() outside, as in C(lag(g)).")
        lagged = self._column(Lag(of, -periods if name == "lead" else periods))
        if name != "diff":
            return lagged
        return ast.BinOp(call_of("_number", self._column(Lag(of, 0))), ast.Sub(), call_of("_number", lagged))

    def _visit(self, node: Node, *, guarded: bool) -> Node:
        was_guarded = self._guarded
        self._guarded = was_guarded or guarded
        result = self.visit(node)
        self._guarded = was_guarded
        return result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._bound else self._column(node.id)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        outer = self._bound
        self._bound = outer | {argument.arg for argument in node.args.args}
        result = self.generic_visit(node)
        self._bound = outer
        return result

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node).split(".")
        if dotted[0] in MODULES | self._bound:
            return node
        if all(word.isidentifier() and word not in _ACCESSORS for word in dotted):
            return self._column(".".join(dotted))  # a name as R writes them, such as Sepal.Length
        if node.attr in _DATE_FIELDS and attribute_name(node.value) == "dt":
            return ast.Attribute(self.visit(node.value), _DATE_FIELDS[node.attr])
        if node.attr == "dt":
            return ast.Attribute(call_of("_dates", self.visit(node.value)), "dt")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = function_name(node)
        if isinstance(node.func, ast.Name):
            if name == "Q" and node.args and isinstance(node.args[0], ast.Constant):
                return self._column(str(node.args[0].value))
            if name in MISPLACED:
                raise FwlError(f"In '{self.text}': {MISPLACED[name]}")
            if name.startswith("_"):
                raise FwlError(f"In '{self.text}': There is no function '{name}'.")
            refuse_other_spelling(node, self.text)
            if is_lag_call(node):
                return self._lag(node)
            if name in STATEFUL and node.args:
                return self._stateful_call(name, node)
        elif not isinstance(node.func, ast.Attribute):
            raise FwlError(f"Cannot read '{self.text}': only a name can be called. Is a * missing before a bracket?")
        return self._plain_call(name, node)

    def _stateful_call(self, name: str, node: ast.Call) -> ast.Call:
        argument = self.visit(node.args[0])
        position = len(self.calls)
        self.calls.append(StatefulCall(function=name, argument=ast.unparse(argument), options=_options(node)))
        return call_of("_learnt", ast.Constant(position), argument, ast.Constant(name))

    def _plain_call(self, name: str, node: ast.Call) -> ast.Call:
        read_before = len(self.read)
        fills = name in FILLS or name in TESTS
        chooses = name in CHOICES
        was_summarising = self._summarising
        if name in SUMMARIES | QUANTILES | TABLES and not _summarises_each_row(node):
            self._summarising = True
        function = node.func
        if isinstance(function, ast.Attribute) and getattr(function.value, "id", None) not in MODULES:
            function = ast.Attribute(self._visit(function.value, guarded=fills or chooses), name)
        # Of a choice, only the condition, which comes first, must be known.
        arguments = [self._visit(one, guarded=fills or (chooses and i > 0)) for i, one in enumerate(node.args)]
        keywords = [self._visit(one, guarded=fills or (chooses and one.arg != "cond")) for one in node.keywords]
        self._summarising = was_summarising
        if is_ufunc(name) and not _INTEGRAL.match(name):
            arguments = [call_of("_real", argument) for argument in arguments]
        if name in TESTS:
            self._tested.update(self.read[read_before:])
        if name == "isin" and isinstance(function, ast.Attribute) and _lists_texts(node):
            return call_of("_among_texts", function.value, *arguments)
        return ast.Call(function, arguments, keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise FwlError(f"In '{self.text}', ^ is not a power. Write it as in I(x**2).")
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, ast.Mult):
            is_product = isinstance(left, ast.Call) and function_name(left) == "_product"
            factors = left.args if is_product else [left]
            return call_of("_product", *factors, right)
        convert = "_real" if isinstance(node.op, ast.Pow) else _result_converter(node)
        return ast.BinOp(_operand(convert, left), node.op, _operand(convert, right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Invert):  # "not", also where truth values are stored as numbers
            return ast.Compare(operand, [ast.Eq()], [ast.Constant(0)])
        return ast.UnaryOp(node.op, call_of("_number", operand))


def _lists_texts(call: ast.Call) -> bool:
    """Whether a call's one argument is a list of texts."""
    match call:
        case ast.Call(_, [ast.List(items) | ast.Tuple(items)], []):
            return all(isinstance(item, ast.Constant) and isinstance(item.value, str) for item in items)
    return False


def _result_converter(node: ast.BinOp) -> str:
    """The converter that would leave an operation's result as it is."""
    return "_bits" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_number"


def _operand(convert: str, node: ast.expr) -> ast.expr:
    """An operand inside the function that converts it, unless it is a result that needs none, as in a long sum."""
    if isinstance(node, ast.BinOp) and convert == _result_converter(node):
        return node
    return call_of(convert, node)


def _summarises_each_row(call: ast.Call) -> bool:
    """Whether a call is like `np.mean([a, b], axis=0)`, which summarises each row."""
    return bool(call.args) and isinstance(call.args[0], ast.List | ast.Tuple) and function_name(call) not in QUANTILES
