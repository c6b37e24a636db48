"""The refusals of code that reads the order of the rows, or is not known to ignore it. `text` is the code as typed."""

from __future__ import annotations

import ast

import numpy as np

from fwl.errors import FwlError, unknown
from fwl.formula import vocabulary
from fwl.formula.trees import function_name, is_name

# With these, a function that is otherwise safe counts rows off in order, or leaves some results unset.
_ORDER_KEYWORDS = ("limit", "by_row", "inplace", "out", "where", "as_index", "sort")


def reads_order(text: str, how: str) -> FwlError:
    """The refusal of code that reads the order of the rows."""
    return FwlError(
        f"'{text}' depends on the order of the rows: {how}. Compute the column beforehand; or for another "
        "period's value write lag(x), lead(x) or diff(x), and give unit= and time=."
    )


def not_known(text: str, what: str) -> FwlError:
    """The refusal of a function, or a use of one, that is not in the vocabulary."""
    if what in vocabulary.ORDER_READERS:
        return reads_order(text, f"{what} goes by position, and the row above may be another unit or period")
    return FwlError(
        f"In '{text}', {what} is not among the transforms known to ignore the order of the rows. "
        "Compute the column beforehand."
    )


def check_call(text: str, call: ast.Call, *, is_method: bool) -> None:
    """Refuse a misspelt function, and the arguments that make a safe one unsafe."""
    name = function_name(call)
    if isinstance(call.func, ast.Name):
        if name not in vocabulary.BARE | vocabulary.ARITHMETIC | vocabulary.ORDER_READERS:
            raise FwlError(f"In '{text}': {_unknown_function(name)}")
    elif isinstance(call.func, ast.Attribute) and is_name(call.func.value, "np") and name not in vars(np):
        raise FwlError(f"In '{text}': {unknown('numpy function', name, np.__all__)}")
    if vocabulary.is_ufunc(name) and not is_method:
        count = getattr(np, name).nin
        if len(call.args) > count:  # numpy would write the result into the next one
            raise FwlError(f"In '{text}', {name} takes {count} argument{'s' * (count > 1)}, not {len(call.args)}.")
    for keyword in call.keywords:
        pads = keyword.arg == "method" and name != "rank" and name not in vocabulary.QUANTILES
        if keyword.arg is None or keyword.arg in _ORDER_KEYWORDS or pads:
            raise not_known(text, f"{name}({keyword.arg or '**'}=)")


def _unknown_function(name: str) -> str:
    if name in ("C", "Q"):
        return "write C(column) as a whole term, and Q('name') with the name in quotes."
    if name in vars(np) and name not in ("min", "max"):
        return f"There is no function '{name}'. Did you mean 'np.{name}'?"
    return str(unknown("function", name, [*sorted(vocabulary.BARE), "C", "np.minimum", "np.maximum", "np.where"]))
