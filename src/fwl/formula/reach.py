"""Which rows a variable's code reads: each row its own, or others too. Code that may read their order is refused."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from fwl.errors import FwlError, unknown
from fwl.formula import vocabulary as words

_MODULES = ("np", "contr")
# What `variable.py` wraps round operands.
_OUR_ARITHMETIC = ("_real", "_number", "_product", "_bits")
# With these, a function that is otherwise safe counts rows off in order, or leaves some results unset.
_ORDER_KEYWORDS = ("limit", "by_row", "inplace", "out", "where", "as_index", "sort")


class _Form(Enum):
    """What a piece of code gives."""

    SCALAR = auto()
    TABLE = auto()  # several values that do not belong to rows: a list, quantiles, a mean by group
    ROWS = auto()  # a value for each row
    SUBSET = auto()  # a value for each of the rows that meet a condition
    COLUMNS = auto()  # a list of ROWS
    COUNTS = auto()  # the result of value_counts, whose ties come in the order of the rows
    GROUPED = auto()  # the result of groupby


_BY_ROW = (_Form.ROWS, _Form.SUBSET, _Form.COLUMNS, _Form.COUNTS, _Form.GROUPED)


def is_row_wise(tree: ast.expr, text: str) -> bool:
    """Whether each result of rewritten code depends on its own row alone. `text` is the code as it was typed."""
    reader = _Reader(text)
    if reader.form(tree) not in (_Form.ROWS, _Form.COLUMNS, _Form.SCALAR):
        raise FwlError(f"'{text}' must give one value per row.")
    return reader.row_wise


class _Reader:
    """Finds the form of each piece of code, from the columns outwards."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.row_wise = True
        self._parameters: dict[str, _Form] = {}

    def form(self, node: ast.AST) -> _Form:
        """What a node gives."""
        match node:
            case ast.Constant():
                return _Form.SCALAR
            case ast.Name():
                return self._parameters.get(node.id, _Form.SCALAR)
            case ast.Call():
                return self._call(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp(op=ast.MatMult()):
                return self._summary([self.form(node.left), self.form(node.right)])
            case ast.Starred() if self.form(node.value) is _Form.TABLE:
                return _Form.SCALAR
        forms = [self.form(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.BoolOp | ast.IfExp):
            return self._elementwise(forms)
        if not any(form in _BY_ROW for form in forms):
            return _Form.TABLE
        if isinstance(node, ast.List | ast.Tuple) and set(forms) <= {_Form.SCALAR, _Form.ROWS, _Form.COLUMNS}:
            return _Form.COLUMNS
        raise self._not_known("this way of combining columns")

    def _elementwise(self, forms: Sequence[_Form]) -> _Form:
        distinct = set(forms) - {_Form.SCALAR}
        if len(distinct) > 1 or _Form.GROUPED in distinct:
            raise self._reads_order("it pairs rows with other values by their position")
        return distinct.pop() if distinct else _Form.SCALAR

    def _summary(self, forms: Sequence[_Form]) -> _Form:
        self.row_wise = False
        if forms[0] is _Form.GROUPED:
            return _Form.TABLE
        self._elementwise(forms)
        return _Form.SCALAR

    def _attribute(self, node: ast.Attribute) -> _Form:
        if node.attr == "random":
            raise self._reads_order("random numbers go to the rows by their position")
        owner = self.form(node.value)
        if owner not in _BY_ROW:
            return owner
        if node.attr in ("str", "dt", "cat") or _accessor(node.value) in ("str", "dt"):
            return owner
        if node.attr == "codes":
            self.row_wise = False
            return owner
        if node.attr == "size":
            return self._summary([owner])
        if node.attr == "values" and owner is _Form.ROWS:
            return owner
        raise self._not_known(node.attr)

    def _subscript(self, node: ast.Subscript) -> _Form:
        owner, index = self.form(node.value), self.form(node.slice)
        if index not in _BY_ROW and (owner not in _BY_ROW or _accessor(node.value) == "str"):
            return _Form.TABLE if owner is index is _Form.TABLE else owner if owner in _BY_ROW else _Form.SCALAR
        if owner is _Form.COLUMNS and isinstance(node.slice, ast.Constant):
            return _Form.ROWS
        if owner is index is _Form.ROWS and _is_condition(node.slice):
            self.row_wise = False
            return _Form.SUBSET
        raise self._reads_order("[ ] picks rows by their position")

    def _call(self, node: ast.Call) -> _Form:
        function = node.func
        name = function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")
        if name == "_column":
            return _Form.ROWS
        if name == "_state":
            return self._learnt(node)
        owner = self.form(function.value) if isinstance(function, ast.Attribute) else _Form.SCALAR
        is_method = isinstance(function, ast.Attribute) and not _is_module(function.value)
        if is_method and name in ("apply", "map", "transform") and node.args and _is_function(node.args[0], name):
            return self._applied(name, owner, node)
        arguments = [self.form(one) for one in (*node.args, *(keyword.value for keyword in node.keywords))]
        forms = [owner, *arguments] if is_method else arguments
        if not any(form in _BY_ROW for form in forms):
            keeps_form = name in words.ELEMENTWISE or name in _OUR_ARITHMETIC or words.is_ufunc(name)
            if name in words.SUMMARIES and len(forms) == 1:
                return _Form.SCALAR
            return self._elementwise(forms) if keeps_form or (owner is _Form.SCALAR and is_method) else _Form.TABLE
        if isinstance(function, ast.Attribute) and _accessor(function.value) in ("str", "dt"):
            return self._text_or_time(name, forms, node)
        self._check_call(name, node, is_method)
        return self._function(name, forms, node)

    def _learnt(self, node: ast.Call) -> _Form:
        _, argument, function = node.args
        if self.form(argument) is not _Form.ROWS:
            raise FwlError(f"In '{self.text}', {ast.literal_eval(function)}() needs one column, with a value per row.")
        return _Form.COLUMNS if ast.literal_eval(function) in (*words.SPLINES, "poly") else _Form.ROWS

    def _check_call(self, name: str, node: ast.Call, is_method: bool) -> None:
        """Refuse a misspelt function, and the arguments that make a safe one unsafe."""
        if isinstance(node.func, ast.Name) and name not in (*words.BARE, *_OUR_ARITHMETIC, *words.ORDER_READERS):
            raise FwlError(f"In '{self.text}': {_unknown_function(name)}")
        if isinstance(node.func, ast.Attribute) and getattr(node.func.value, "id", "") == "np" and name not in vars(np):
            raise FwlError(f"In '{self.text}': {unknown('numpy function', name, np.__all__)}")
        if words.is_ufunc(name) and not is_method and len(node.args) > (count := getattr(np, name).nin):
            raise FwlError(f"In '{self.text}', {name} takes {count} argument{'s' * (count > 1)}, not {len(node.args)}.")
        for keyword in node.keywords:
            pads = keyword.arg == "method" and name != "rank" and name not in words.QUANTILES
            if keyword.arg is None or keyword.arg in _ORDER_KEYWORDS or pads:
                raise self._not_known(f"{name}({keyword.arg or '**'}=)")

    def _function(self, name: str, forms: list[_Form], node: ast.Call) -> _Form:
        """The form of a call that has a column among its arguments, whose forms start with a method's owner."""
        if name in words.ELEMENTWISE or name in _OUR_ARITHMETIC or words.is_ufunc(name):
            if name == "where" and len(forms) == 1:
                raise self._reads_order("np.where with one argument gives positions")
            return self._elementwise(forms)
        if name in words.OF_LISTS and set(forms) <= {_Form.SCALAR, _Form.TABLE, _Form.ROWS, _Form.COLUMNS}:
            return _Form.ROWS
        if name in words.LOOKUPS:
            return self._lookup(name, forms, node)
        if name == "reduce" and forms == [_Form.COLUMNS]:
            return _Form.ROWS
        if name in words.SUMMARIES:
            across = forms[0] is _Form.COLUMNS and _keyword(node, "axis") == 0
            return _Form.ROWS if across else self._summary(forms)
        if name in words.QUANTILES and not any(form in _BY_ROW for form in forms[1:]):
            summary = self._summary(forms[:1])
            return _Form.TABLE if _Form.TABLE in forms else summary
        if name in words.TABLES and len(node.args) == 0:
            self.row_wise = False
            return _Form.TABLE if name == "mode" else _Form.COUNTS
        if name == "rank" and forms[0] in (_Form.ROWS, _Form.GROUPED):
            if node.args or _keyword(node, "method", "average") not in words.FAIR_RANKS:
                raise self._reads_order("rank breaks ties by position, unless method= is average, min, max or dense")
            self.row_wise = False
            return _Form.ROWS
        if name == "groupby" and forms[0] is _Form.ROWS and forms[1:2] in ([_Form.ROWS], [_Form.COLUMNS]):
            self.row_wise = False
            return _Form.GROUPED
        raise self._not_known(name)

    def _lookup(self, name: str, forms: list[_Form], node: ast.Call) -> _Form:
        position = words.LOOKUPS[name]
        tables = forms[:position] + forms[position + 1 :]
        if name == "replace" and len(tables) == 1 and not (node.args and isinstance(node.args[0], ast.Dict)):
            raise self._reads_order("replace without a new value takes that of the row above")
        if any(form in _BY_ROW for form in tables) and (name, tables) != ("map", [_Form.COUNTS]):
            if name != "isin":
                raise self._reads_order(f"{name} would look values up among the rows by their position")
            self.row_wise = False
        if position >= len(forms) or forms[position] not in (_Form.ROWS, _Form.SUBSET):
            raise self._not_known(name)
        return forms[position]

    def _text_or_time(self, name: str, forms: list[_Form], node: ast.Call) -> _Form:
        joins_rows = name == "cat" and _Form.ROWS not in forms[1:]
        if joins_rows or name in ("get_dummies", "extractall") or _keyword(node, "ambiguous") == "infer":
            raise self._not_known(name)
        return forms[0]

    def _applied(self, name: str, owner: _Form, node: ast.Call) -> _Form:
        """`apply`, `map` or `transform` with a function, which is given each value or each group."""
        function, by_group = node.args[0], owner is _Form.GROUPED
        if len(node.args) > 1 or any(keyword.arg != "na_action" for keyword in node.keywords):
            raise self._not_known(f"{name} with further arguments")
        if by_group != (name == "transform"):
            raise self._not_known(name)
        given = _Form.ROWS if by_group else _Form.SCALAR
        if isinstance(function, ast.Lambda):
            outer = self._parameters
            self._parameters = outer | dict.fromkeys((one.arg for one in function.args.args), given)
            result = self.form(function.body)
            self._parameters = outer
            if result not in (given, _Form.SCALAR) and (by_group or result in _BY_ROW):
                raise self._not_known(f"{name} with a function that gives whole columns")
        else:
            self.form(function)
            applied = str(function.value) if isinstance(function, ast.Constant) else ast.unparse(function)
            applied = applied.removeprefix("np.")
            of_groups = by_group and (applied in words.SUMMARIES or applied == "rank")
            if not (of_groups or applied in words.ELEMENTWISE or words.is_ufunc(applied)):
                raise self._not_known(applied)
        if any(_is_column(part) for part in ast.walk(function)):
            if by_group:
                raise self._not_known("transform with a function that reads other columns")
            self.row_wise = False
        return _Form.ROWS if by_group else owner

    def _not_known(self, what: str) -> FwlError:
        if what in words.ORDER_READERS:
            return self._reads_order(f"{what} goes by position, and the row above may be another unit or period")
        return FwlError(
            f"In '{self.text}', {what} is not among the transforms known to ignore the order of the rows. "
            "Compute the column beforehand."
        )

    def _reads_order(self, how: str) -> FwlError:
        return FwlError(
            f"'{self.text}' depends on the order of the rows: {how}. Compute the column beforehand; for a lag, sort "
            "by time and use data.groupby(unit)[column].shift(), minding any gaps."
        )


def _unknown_function(name: str) -> str:
    if name in ("C", "Q"):
        return "write C(column) as a whole term, and Q('name') with the name in quotes."
    if name == "rank":
        return "write a rank as I(x.rank())."
    if name in vars(np) and name not in ("min", "max"):
        return f"There is no function '{name}'. Did you mean 'np.{name}'?"
    return str(unknown("function", name, [*sorted(words.BARE), "C", "np.minimum", "np.maximum", "np.where"]))


def _accessor(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


def _is_module(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id in _MODULES


def _is_column(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "_column"


def _is_function(node: ast.expr, method: str) -> bool:
    """Whether an argument of `method` is a function. That of `map` may be a table instead."""
    return method != "map" or isinstance(node, ast.Lambda | ast.Name) or _is_module(node)


def _is_condition(node: ast.expr) -> bool:
    """Whether a subscript surely holds truth values, and so no positions."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _is_condition(node.left) and _is_condition(node.right)
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_bits":
        return _is_condition(node.args[0])
    if isinstance(node, ast.Call):
        return _accessor(node.func) in (*words.TESTS, "isin", "between")
    return isinstance(node, ast.Compare)


def _keyword(node: ast.Call, name: str, default: object = None) -> object:
    """The value of a keyword argument; its node, if it is not a literal."""
    for keyword in node.keywords:
        if keyword.arg == name:
            return keyword.value.value if isinstance(keyword.value, ast.Constant) else keyword.value
    return default
