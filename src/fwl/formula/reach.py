"""Which rows a variable's code reads: each row its own, or others too. Code that may read their order is refused."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from fwl.errors import FwlError
from fwl.formula import vocabulary as words
from fwl.formula.order_refusals import check_call, not_known, reads_order
from fwl.formula.trees import attribute_name, function_name, is_module, is_name, keyword_value

# Accessors whose attributes and methods work on each row by itself.
_TEXT_OR_TIME = ("str", "dt")


class Form(Enum):
    """What a piece of code gives."""

    SCALAR = auto()
    TABLE = auto()  # several values that do not belong to rows: a list, quantiles, a mean by group
    ROWS = auto()  # a value for each row
    SUBSET = auto()  # a value for each of the rows that meet a condition
    COLUMNS = auto()  # a list of ROWS
    COUNTS = auto()  # the result of value_counts, whose ties come in the order of the rows
    GROUPED = auto()  # the result of groupby


# The forms whose values come in the order of the rows.
_BY_ROW = (Form.ROWS, Form.SUBSET, Form.COLUMNS, Form.COUNTS, Form.GROUPED)


class Reach(NamedTuple):
    """What some code gives, and whether each of its results depends on its own row alone."""

    form: Form
    row_wise: bool


def reach_of(tree: ast.expr, text: str) -> Reach:
    """The reach of a variable's rewritten code. `text` is the code as it was typed."""
    finder = _FormFinder(text)
    form = finder.form(tree)
    if form not in (Form.ROWS, Form.COLUMNS, Form.SCALAR):
        raise FwlError(f"'{text}' must give one value per row.")
    return Reach(form, finder.row_wise)


class _FormFinder:
    """Finds the form of each piece of code, from the columns outwards."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.row_wise = True
        self._parameters: dict[str, Form] = {}

    def form(self, node: ast.AST) -> Form:
        """What a node gives."""
        match node:
            case ast.Constant():
                return Form.SCALAR
            case ast.Name():
                return self._parameters.get(node.id, Form.SCALAR)
            case ast.Call():
                return self._call(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp(op=ast.MatMult()):
                return self._summary([self.form(node.left), self.form(node.right)])
            case ast.Starred() if self.form(node.value) is Form.TABLE:
                return Form.SCALAR
        forms = [self.form(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.BoolOp | ast.IfExp):
            return self._elementwise(forms)
        if not any(form in _BY_ROW for form in forms):
            return Form.TABLE
        if isinstance(node, ast.List | ast.Tuple) and set(forms) <= {Form.SCALAR, Form.ROWS, Form.COLUMNS}:
            return Form.COLUMNS
        raise not_known(self.text, "this way of combining columns")

    def _elementwise(self, forms: Sequence[Form]) -> Form:
        """The one form that the operands have, scalars aside."""
        distinct = set(forms) - {Form.SCALAR}
        if len(distinct) > 1 or Form.GROUPED in distinct:
            raise reads_order(self.text, "it pairs rows with other values by their position")
        return distinct.pop() if distinct else Form.SCALAR

    def _summary(self, forms: Sequence[Form]) -> Form:
        """One value from all the rows, or one for each group after `groupby`."""
        self.row_wise = False
        if forms[0] is Form.GROUPED:
            return Form.TABLE
        self._elementwise(forms)
        return Form.SCALAR

    def _attribute(self, node: ast.Attribute) -> Form:
        if node.attr == "random":
            raise reads_order(self.text, "random numbers go to the rows by their position")
        owner = self.form(node.value)
        if owner not in _BY_ROW:
            return owner
        if node.attr in ("str", "dt", "cat") or attribute_name(node.value) in _TEXT_OR_TIME:
            return owner
        if node.attr == "codes":
            self.row_wise = False
            return owner
        if node.attr == "size":
            return self._summary([owner])
        if node.attr == "values" and owner is Form.ROWS:
            return owner
        raise not_known(self.text, node.attr)

    def _subscript(self, node: ast.Subscript) -> Form:
        owner, index = self.form(node.value), self.form(node.slice)
        if index not in _BY_ROW and owner not in _BY_ROW:
            return Form.TABLE if owner is index is Form.TABLE else Form.SCALAR
        if index not in _BY_ROW and attribute_name(node.value) == "str":
            return owner
        if owner is Form.COLUMNS and isinstance(node.slice, ast.Constant):
            return Form.ROWS
        if owner is index is Form.ROWS and _is_condition(node.slice):
            self.row_wise = False
            return Form.SUBSET
        raise reads_order(self.text, "[ ] picks rows by their position")

    def _call(self, node: ast.Call) -> Form:
        function = node.func
        name = function_name(node)
        if name == "_column":
            return Form.ROWS
        if name == "_of_group":  # a column that is given ready made; see order_statistics.py
            return self.form(node.args[0])
        if name == "_among_texts":
            return self.form(node.args[0])
        if name == "_learnt":
            return self._learnt(node)
        owner = self.form(function.value) if isinstance(function, ast.Attribute) else Form.SCALAR
        is_method = isinstance(function, ast.Attribute) and not is_module(function.value)
        if is_method and name in ("apply", "map", "transform") and node.args and _is_function(node.args[0], name):
            return self._applied(name, owner, node)
        arguments = [self.form(one) for one in (*node.args, *(keyword.value for keyword in node.keywords))]
        forms = [owner, *arguments] if is_method else arguments
        if not any(form in _BY_ROW for form in forms):
            if name in words.SUMMARIES and len(forms) == 1:
                return Form.SCALAR
            keeps_form = words.is_elementwise(name) or (is_method and owner is Form.SCALAR)
            return self._elementwise(forms) if keeps_form else Form.TABLE
        if isinstance(function, ast.Attribute) and attribute_name(function.value) in _TEXT_OR_TIME:
            return self._text_or_time(name, forms, node)
        check_call(self.text, node, is_method=is_method)
        return self._function(name, forms, node)

    def _learnt(self, node: ast.Call) -> Form:
        _, argument, name = node.args
        function = ast.literal_eval(name)
        if self.form(argument) is not Form.ROWS:
            raise FwlError(f"In '{self.text}', {function}() needs one column, with a value per row.")
        return Form.COLUMNS if function in (*words.SPLINES, "poly") else Form.ROWS

    def _function(self, name: str, forms: list[Form], node: ast.Call) -> Form:
        """The form of a call that has a column among its arguments, whose forms start with a method's owner."""
        if words.is_elementwise(name):
            if name == "where" and len(forms) == 1:
                raise reads_order(self.text, "np.where with one argument gives positions")
            return self._elementwise(forms)
        if name in words.OF_LISTS and set(forms) <= {Form.SCALAR, Form.TABLE, Form.ROWS, Form.COLUMNS}:
            return Form.ROWS
        if name in words.LOOKUPS:
            return self._lookup(name, forms, node)
        if name == "reduce" and forms == [Form.COLUMNS]:
            return Form.ROWS
        if name in words.SUMMARIES:
            across = forms[0] is Form.COLUMNS and keyword_value(node, "axis") == 0
            return Form.ROWS if across else self._summary(forms)
        if name in words.QUANTILES and not any(form in _BY_ROW for form in forms[1:]):
            summary = self._summary(forms[:1])
            return Form.TABLE if Form.TABLE in forms else summary
        if name in words.TABLES and len(node.args) == 0:
            self.row_wise = False
            return Form.TABLE if name == "mode" else Form.COUNTS
        if name == "rank" and forms[0] in (Form.ROWS, Form.GROUPED):
            if node.args or keyword_value(node, "method", "average") not in words.FAIR_RANKS:
                raise reads_order(
                    self.text, "rank breaks ties by position, unless method= is average, min, max or dense"
                )
            self.row_wise = False
            return Form.ROWS
        if name == "groupby" and forms[0] is Form.ROWS and forms[1:2] in ([Form.ROWS], [Form.COLUMNS]):
            self.row_wise = False
            return Form.GROUPED
        raise not_known(self.text, name)

    def _lookup(self, name: str, forms: list[Form], node: ast.Call) -> Form:
        position = words.LOOKUPS[name]
        tables = forms[:position] + forms[position + 1 :]
        if name == "replace" and len(tables) == 1 and not (node.args and isinstance(node.args[0], ast.Dict)):
            raise reads_order(self.text, "replace without a new value takes that of the row above")
        if any(form in _BY_ROW for form in tables) and (name, tables) != ("map", [Form.COUNTS]):
            if name != "isin":
                raise reads_order(self.text, f"{name} would look values up among the rows by their position")
            self.row_wise = False
        if position >= len(forms) or forms[position] not in (Form.ROWS, Form.SUBSET):
            raise not_known(self.text, name)
        return forms[position]

    def _text_or_time(self, name: str, forms: list[Form], node: ast.Call) -> Form:
        joins_rows = name == "cat" and Form.ROWS not in forms[1:]
        if joins_rows or name in ("get_dummies", "extractall") or keyword_value(node, "ambiguous") == "infer":
            raise not_known(self.text, name)
        return forms[0]

    def _applied(self, name: str, owner: Form, node: ast.Call) -> Form:
        """`apply`, `map` or `transform` with a function, which is given each value or each group."""
        function = node.args[0]
        by_group = owner is Form.GROUPED
        if len(node.args) > 1 or any(keyword.arg != "na_action" for keyword in node.keywords):
            raise not_known(self.text, f"{name} with further arguments")
        if by_group != (name == "transform"):
            raise not_known(self.text, name)
        given = Form.ROWS if by_group else Form.SCALAR
        if isinstance(function, ast.Lambda):
            outer = self._parameters
            self._parameters = outer | dict.fromkeys((one.arg for one in function.args.args), given)
            result = self.form(function.body)
            self._parameters = outer
            if result not in (given, Form.SCALAR) and (by_group or result in _BY_ROW):
                raise not_known(self.text, f"{name} with a function that gives whole columns")
        else:
            self.form(function)
            applied = str(function.value) if isinstance(function, ast.Constant) else ast.unparse(function)
            applied = applied.removeprefix("np.")
            of_groups = by_group and (applied in words.SUMMARIES or applied == "rank")
            if not (of_groups or applied in words.ELEMENTWISE or words.is_ufunc(applied)):
                raise not_known(self.text, applied)
        if any(is_name(inner, "_column") for inner in ast.walk(function)):
            if by_group:
                raise not_known(self.text, "transform with a function that reads other columns")
            self.row_wise = False
        return Form.ROWS if by_group else owner


def _is_function(node: ast.expr, method: str) -> bool:
    """Whether an argument of `method` is a function. That of `map` may be a table instead."""
    return method != "map" or isinstance(node, ast.Lambda | ast.Name) or is_module(node)


def _is_condition(node: ast.expr) -> bool:
    """Whether a subscript surely holds truth values, and so no positions."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _is_condition(node.left) and _is_condition(node.right)
    if isinstance(node, ast.Call) and is_name(node.func, "_bits"):
        return _is_condition(node.args[0])
    if isinstance(node, ast.Call):
        return attribute_name(node.func) in (*words.TESTS, "isin", "between")
    return isinstance(node, ast.Compare)
