"""Calls of lag(), lead() and diff(): their arguments, their lists of periods, and other tools' spellings of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from fwl.errors import FwlError
from fwl.formula.trees import function_name
from fwl.formula.vocabulary import LAGS

_FIXEST_NAMES = {"l": "lag", "f": "lead", "d": "diff", "L": "lag", "F": "lead", "D": "diff"}
# What fixest, plm, dplyr and pandas call the number of periods.
_PERIOD_KEYWORDS = ("k", "n", "periods", "lag", "lead")
_MOST_LISTED = 1000
_CALL = re.compile(rf"(?<![\w.])(?:{'|'.join([*LAGS, *_FIXEST_NAMES])})\s*\(")
_RUN = re.compile(r"(?<=[,=])\s*(-?\d+)\s*:\s*(-?\d+)(?=\s*\))")
_STATA_RUN = re.compile(r"\b([LlFf])\((\d+) ?/ ?(\d+)\)\.(\w+)")
_USAGE = "Write it as in lag(x), lead(x, 2), diff(np.log(x)) or lag(x, [1, 2, 3])."
_BY = "The ids go in the arguments unit= and time=."


def mentions_lags(text: str) -> bool:
    """Whether text seems to call lag(), lead() or diff(), in our spelling or in fixest's."""
    return _CALL.search(text) is not None


def is_lag_call(node: ast.AST) -> bool:
    """Whether a node is a call of lag(), lead() or diff(), and not of a method of that name."""
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in LAGS


def with_runs_listed(code: str) -> str:
    """Code with R's `1:3` as Python's `range(1, 4)`, where it ends a call."""

    def as_range(run: re.Match[str]) -> str:
        low, high = sorted(map(int, run.groups()))
        return f" range({low}, {high + 1})"

    return _RUN.sub(as_range, code)


def refuse_other_spelling(call: ast.Call, text: str) -> None:
    """Refuse fixest's l(), f() and d() and Stata's L(1/3).x, with the call as it is written here."""
    if stata := _STATA_RUN.search(text):
        periods = list(range(int(stata[2]), int(stata[3]) + 1)[:_MOST_LISTED])
        raise FwlError(f"Write Stata's {stata[0]} as {_FIXEST_NAMES[stata[1]]}({stata[4]}, {periods}). {_BY}")
    if isinstance(call.func, ast.Name) and call.func.id in _FIXEST_NAMES and call.args:
        periods = periods_of(call, text)
        count = "" if periods == [1] else f", {periods[0] if len(periods) == 1 else periods}"
        spelt = f"{_FIXEST_NAMES[call.func.id]}({ast.unparse(call.args[0])}{count})"
        raise FwlError(f"In '{text}': There is no function '{call.func.id}'. Write {spelt}, and give unit= and time=.")


def periods_of(call: ast.Call, text: str) -> list[int]:
    """The numbers of periods that a call asks for."""
    for keyword in call.keywords:
        if keyword.arg in ("fill", "default", "fill_value"):
            raise FwlError(f"In '{text}', fill the missing values afterwards, as in I(lag(x).fillna(0)).")
        if keyword.arg not in _PERIOD_KEYWORDS:
            raise FwlError(f"In '{text}', {function_name(call)}() takes no {keyword.arg}=. {_USAGE} {_BY}")
    given = _further_arguments(call)
    if not call.args or len(given) > 1:
        raise FwlError(f"In '{text}', {function_name(call)}() takes a column and a number of periods. {_USAGE}")
    return _listed(given[0], text) if given else [1]


def _listed(node: ast.expr, text: str) -> list[int]:
    """The whole numbers in a number, a list, R's c() or a range."""
    called = function_name(node) if isinstance(node, ast.Call) else ""
    try:
        numbers = [ast.literal_eval(one) for one in getattr(node, "args" if called else "elts", [node])]
        if called not in ("", "c", "range") or any(type(number) is not int for number in numbers):
            raise ValueError
        listed = range(*numbers) if called == "range" else numbers
    except (ValueError, TypeError):
        raise FwlError(f"In '{text}', {ast.unparse(node)} is not a whole number of periods. {_USAGE} {_BY}") from None
    if not listed or listed[_MOST_LISTED:]:
        raise FwlError(f"In '{text}', list between 1 and {_MOST_LISTED:,} numbers of periods.")
    return list(dict.fromkeys(listed))


def each_period(tree: ast.expr, text: str) -> Iterator[ast.expr]:
    """The tree, changed in place, for each period that a call lists. `lag(x, [0, 1])` is x and `lag(x, 1)`."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and is_lag_call(node)]
    listing = [(call, periods_of(call, text)) for call in calls if _lists_periods(call)]
    if len(listing) > 1:
        raise FwlError(f"In '{text}', only one call may list several periods.")
    for call, periods in listing:
        for count in periods:
            call.args, call.keywords = [call.args[0], ast.Constant(count)], []
            is_itself = call is tree and not count and function_name(call) != "diff"
            yield call.args[0] if is_itself else tree


def _lists_periods(call: ast.Call) -> bool:
    return any(isinstance(node, ast.List | ast.Tuple | ast.Call) for node in _further_arguments(call))


def _further_arguments(call: ast.Call) -> list[ast.expr]:
    """Those after the column, named or not."""
    return [*call.args[1:], *(keyword.value for keyword in call.keywords)]
