"""A call of i(), which asks for a dummy or a slope for each level, to its variables."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import replace

from fwl.errors import FwlError
from fwl.formula.code_text import respaced, tree_of
from fwl.formula.expression import expression
from fwl.formula.spec import MOST_COLUMNS
from fwl.formula.syntax import outline
from fwl.formula.trees import function_name
from fwl.formula.variable import NO_OPTIONS, KeptGaps, LevelOptions, TypedLevel, Variable, column

_USAGE = "Write it as in i(rel, ref=-1), i(rel, ref=[-1, -1000], bin=(-5, 5)) or i(year, treat, ref=2003)."
# The names that fixest and pyfixest give the arguments, and ours.
_KEYWORDS = {"factor_var": "levels", "var": "partner", "var2": "partner", "ref": "ref", "ref2": "ref2", "bin": "bin"}
# Values as Python and R spell them. None stands for a missing value.
_WORDS: dict[str, TypedLevel] = {
    **dict.fromkeys(["inf", "Inf", "np.inf", "math.inf", "float('inf')"], math.inf),
    **dict.fromkeys(["nan", "NaN", "NA", "np.nan", "math.nan", "pd.NA", "float('nan')", "None", "NULL"], None),
    "TRUE": True,
    "FALSE": False,
}


def is_level_call(text: str) -> bool:
    """Whether the text of a variable is a call of i()."""
    return text.startswith("i(") and re.fullmatch(r"i\(_*\)", outline(text)) is not None


def parse_level_call(text: str) -> Variable:
    """The variable whose levels i() goes by. Any second variable is its `by_level.partner`."""
    if re.search(r"[=,(]\s*-?\d+\s*:\s*-?\d+\s*[,)]", text):
        raise FwlError(f"In '{text}', write a run of levels as a list, or as in range(-3, 0), which ends at -1.")
    name = respaced(text)
    call = tree_of(name)
    assert isinstance(call, ast.Call)
    arguments = _arguments(call, name)
    partner = None
    if "partner" in arguments:
        partner = _partner(arguments["partner"], _levels(arguments.get("ref2"), name), name)
    elif "ref2" in arguments:
        raise FwlError(f"In '{name}', ref2= is the reference of a second variable, and there is none. {_USAGE}")
    return _by_level(
        _variable(arguments["levels"], name),
        name,
        bases=_levels(arguments.get("ref"), name),
        ends=_ends(arguments.get("bin"), name),
        partner=partner,
        drops_missing="missing" in arguments,
    )


def _arguments(call: ast.Call, name: str) -> dict[str, ast.expr]:
    """The call's arguments under our names. As in fixest, a value in second place is the reference."""
    places = ["levels", "partner", "ref"]
    if len(call.args) > 1 and _is_value(call.args[1]):
        places.remove("partner")
    if len(call.args) > len(places):
        raise FwlError(f"'{name}' has too many arguments. {_USAGE}")
    arguments = dict(zip(places, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg == "missing":
            if ast.unparse(keyword.value) != "'drop'":
                raise FwlError(f"In '{name}', missing= can only be \"drop\". To keep those rows, add nan to ref=.")
            place = "missing"
        elif keyword.arg in _KEYWORDS:
            place = _KEYWORDS[keyword.arg]
        else:
            advice = "A level that is to have no coefficient goes in ref=. " * (keyword.arg in ("keep", "drop"))
            raise FwlError(
                f"In '{name}', i() takes ref=, ref2=, bin= and missing=, not {keyword.arg}=. {advice}{_USAGE}"
            )
        if place in arguments:
            raise FwlError(f"'{name}' gives {keyword.arg}= twice. {_USAGE}")
        arguments[place] = keyword.value
    if "levels" not in arguments:
        raise FwlError(f"'{name}' names no column. {_USAGE}")
    return {
        place: node
        for place, node in arguments.items()
        if ast.unparse(node) not in ("None", "NULL") or place == "levels"
    }


def _is_value(node: ast.expr) -> bool:
    """Whether an argument is one or more levels, and no variable."""
    if isinstance(node, ast.UnaryOp):
        return _is_value(node.operand)
    is_list = isinstance(node, ast.Call) and function_name(node) in ("c", "range")
    return is_list or isinstance(node, ast.Constant | ast.List | ast.Tuple) or ast.unparse(node) in ("Inf", "np.inf")


def _variable(node: ast.expr, name: str) -> Variable:
    """The variable for an argument. C() and R's factor() only say that it is categorical."""
    is_declared = isinstance(node, ast.Call) and function_name(node) in ("C", "factor") and len(node.args) == 1
    if isinstance(node, ast.Call) and is_declared and not node.keywords:
        return replace(_variable(node.args[0], name), contrasts=NO_OPTIONS)
    variable = expression(ast.unparse(node))
    if variable.contrasts not in (None, NO_OPTIONS):
        raise FwlError(f"In '{name}', name the base with ref= or ref2=, and not inside C().")
    if variable.code is None:
        return column(variable.columns[0])
    return replace(variable, optional=frozenset(variable.columns)) if _passes_gaps_on(node) else variable


def _passes_gaps_on(node: ast.expr) -> bool:
    """Whether code such as `year - first_year` is missing or infinite wherever one of its columns is."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return _passes_gaps_on(node.left) and _passes_gaps_on(node.right)
    if isinstance(node, ast.Call) and function_name(node) in ("I", "Q"):
        return all(map(_passes_gaps_on, node.args))
    return isinstance(node, ast.Name | ast.Constant)


def _partner(node: ast.expr, bases: tuple[TypedLevel, ...], name: str) -> Variable:
    """The second variable. It is a category by its type, or if it has `i.` before it, C() round it or a reference."""
    text = ast.unparse(node)
    is_marked = re.fullmatch(r"i\.[\w.]+", text) is not None
    variable = column(text.removeprefix("i.")) if is_marked else _variable(node, name)
    if is_marked or bases or variable.contrasts is not None:
        return _by_level(variable, variable.name, bases=bases)
    return variable


def _by_level(
    variable: Variable,
    name: str,
    *,
    bases: tuple[TypedLevel, ...],
    ends: tuple[TypedLevel, TypedLevel] = (None, None),
    partner: Variable | None = None,
    drops_missing: bool = False,
) -> Variable:
    if None in bases and drops_missing:
        raise FwlError(f"'{name}' both keeps missing values as a reference and drops them. Choose one.")
    ids = replace(variable, contrasts=None, kept_gaps=KeptGaps.ALL if None in bases else KeptGaps.INFINITE)
    options = LevelOptions(ids=ids, bases=bases, ends=ends, partner=partner, drops_missing=drops_missing)
    return replace(variable, name=name, contrasts=NO_OPTIONS, by_level=options)


def _levels(node: ast.expr | None, name: str) -> tuple[TypedLevel, ...]:
    """The levels in a value, a list, R's c() or a range."""
    if node is None:
        return ()
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return tuple(level for one in node.elts for level in _levels(one, name))
    if isinstance(node, ast.Call) and function_name(node) in ("c", "list"):
        return tuple(level for one in node.args for level in _levels(one, name))
    if isinstance(node, ast.Call) and function_name(node) == "range":
        limits = [_level(one, name) for one in node.args]
        whole = [limit for limit in limits if isinstance(limit, int)]
        if len(limits) != 2 or whole != limits or not 0 < whole[1] - whole[0] <= MOST_COLUMNS:
            raise FwlError(f"In '{name}', range() takes a first level and an end, as in range(-3, 0).")
        return tuple(range(*whole))
    return (_level(node, name),)


def _level(node: ast.expr, name: str) -> TypedLevel:
    text = ast.unparse(node)
    if text in _WORDS:
        return _WORDS[text]
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float | str):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        size = _level(node.operand, name)
        if isinstance(size, int | float):
            return -size if isinstance(node.op, ast.USub) else size
    raise FwlError(f"In '{name}', {text} is not a level. Type a number, or text or a date in quotes.")


def _ends(node: ast.expr | None, name: str) -> tuple[TypedLevel, TypedLevel]:
    """The two ends of `bin=`, with None for one that is left open."""
    if node is None:
        return None, None
    if not isinstance(node, ast.List | ast.Tuple) or len(node.elts) != 2:
        raise FwlError(
            f"In '{name}', bin= takes two ends: bin=(-5, 5) pools the levels up to -5, and those from 5 on. "
            "None leaves an end as it is. For other bins, compute them as a column."
        )
    low, high = (_level(end, name) for end in node.elts)
    return None if low == -math.inf else low, None if high == math.inf else high
