"""Code such as `x.clip(x.quantile(0.01), x.quantile(0.99))`, rewritten to run on all groups at once.

Running pandas code on each group alone costs about a millisecond a group. Where code reads other rows only through
quantiles, medians, extremes and average ranks, each of these becomes a column that is computed for all groups.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.errors import FwlError
from fwl.formula.reach import Form, reach_of
from fwl.formula.trees import call_of, function_name, is_module, is_name

if TYPE_CHECKING:
    import pandas as pd

_WITHOUT_ARGUMENTS = ("median", "min", "max")
_UPPER_BOUNDS = ("upper", "max", "a_max")
_LARGEST_WHOLE_DOUBLE = 2**53

# From values and their groups, each value's average rank and the number of values in its group.
Ranker = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@lru_cache(maxsize=256)
def for_all_groups(code: str) -> str | None:
    """A variable's code in the form that serves all groups at once; None if it has no such form.

    That form calls `_of_group` and `_lower_bound`, for which this module has functions. If it fails when run, the
    code must be run on each group after all.
    """
    tree = ast.parse(code, mode="eval").body
    if any(is_name(node, "str") for node in ast.walk(tree)):  # it would print a whole column, and not fail
        return None
    try:
        if reach_of(tree, code).form is Form.SCALAR:
            return None
        tree = _Broadcaster().visit(tree)
        if not reach_of(tree, code).row_wise:
            return None
    except FwlError:
        return None
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Call) and function_name(node) == "clip":
            _guard_bounds(node)
    return ast.unparse(tree)


def of_group(groups: np.ndarray, values: pd.Series, statistic: str, *arguments: float, ranks: Ranker) -> pd.Series:
    """For each row, a statistic of the values in its group. That called "rank" takes pandas' `pct`."""
    if values.dtype not in (np.float64, np.int64) or np.isinf(values).any():
        raise ValueError("pandas treats these values differently by group.")
    if statistic == "rank":
        if values.dtype == np.int64 and (np.abs(values) > _LARGEST_WHOLE_DOUBLE).any():
            raise ValueError("As doubles, some of these values would tie.")
        (as_shares,) = arguments
        places, sizes = ranks(values.to_numpy(float), groups)
        return type(values)(places / sizes if as_shares else places, values.index)
    return values.groupby(groups, sort=False).transform(statistic, *arguments)


def lower_bound(lower: Any, upper: Any) -> Any:
    """`lower`, unless it exceeds `upper` in some row: pandas' clip swaps such bounds only if they are scalars."""
    if np.any(lower > upper):
        raise ValueError("The bounds are the wrong way round.")
    return lower


class _Broadcaster(ast.NodeTransformer):
    """Turns `x.quantile(0.1)` into `_of_group(x, "quantile", 0.1)`, and likewise for the other order statistics."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Attribute(value=ranked, attr="rank"), args=[], keywords=[]):
                return call_of("_of_group", ranked, ast.Constant("rank"), ast.Constant(False))
            case ast.Call(func=ast.Attribute(value=ranked, attr="rank"), args=[], keywords=[ast.keyword("pct", pct)]):
                return call_of("_of_group", ranked, ast.Constant("rank"), pct)
        owner = _owner(node)
        name = function_name(node)
        is_quantile = name == "quantile" and len(node.args) == 1 and _is_number(node.args[0])
        is_plain = name in _WITHOUT_ARGUMENTS and not node.args
        if owner is None or not (is_quantile or is_plain):
            return node
        return call_of("_of_group", owner, ast.Constant(name), *node.args)

    def visit_Starred(self, node: ast.Starred) -> ast.AST | list[ast.Call]:
        """`*x.quantile([0.1, 0.9])` becomes an argument for each share."""
        self.generic_visit(node)
        match node.value:
            case ast.Call(func=ast.Attribute(attr="quantile"), args=[ast.List(elts=shares)]) as call:
                owner = _owner(call)
                if owner is not None and all(map(_is_number, shares)):
                    return [call_of("_of_group", owner, ast.Constant("quantile"), share) for share in shares]
        return node


def _owner(call: ast.Call) -> ast.expr | None:
    """What a method without keywords is called on; None for any other call."""
    if isinstance(call.func, ast.Attribute) and not is_module(call.func.value) and not call.keywords:
        return call.func.value
    return None


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _guard_bounds(clip: ast.Call) -> None:
    """Pass the lower of a clip's two bounds through `_lower_bound`."""
    first = 1 if is_module(clip.func) else 0  # np.clip takes the values first
    keywords = sorted(clip.keywords, key=lambda keyword: keyword.arg in _UPPER_BOUNDS)
    bounds = [*clip.args[first:], *(keyword.value for keyword in keywords)]
    if len(bounds) < 2 or any(isinstance(bound, ast.Constant) and bound.value is None for bound in bounds):
        return
    guarded = call_of("_lower_bound", *bounds[:2])
    if len(clip.args) > first:
        clip.args[first] = guarded
    else:
        keywords[0].value = guarded
