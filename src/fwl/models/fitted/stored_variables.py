"""A variable, and what its transforms have learnt, in a saved file."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwl.data.container import ContainerWriter, Entry
from fwl.errors import FwlError
from fwl.formula.code_text import as_typed, tree_of
from fwl.formula.expression import expression
from fwl.formula.spec import MOST_COLUMNS
from fwl.formula.storable import unstorable_piece
from fwl.formula.trees import function_name
from fwl.formula.variable import KeptGaps, Variable
from fwl.formula.vocabulary import SPLINES
from fwl.sample.evaluation import Transform
from fwl.sample.learnt import Clipping, GroupSplines, OrthogonalPolynomials, Powers, Scaling
from fwl.sample.spline_bases import BSplines, CubicSplines
from fwl.sample.splines import MOST_DEGREE, Spline

_GAPS = {"none": KeptGaps.NONE, "infinite": KeptGaps.INFINITE, "all": KeptGaps.ALL}
# What each function may have learnt, if not a scaling.
_FORMS = {"winsorize": ("clipping",), "poly": ("powers", "polynomials")} | dict.fromkeys(SPLINES, ("splines",))
_EXTRAPOLATIONS = ("extend", "clip", "na", "zero", "raise")
_MOST_SHOWN = 80  # characters of code, in a refusal


def variable_entry(
    variable: Variable, states: Sequence[Transform], groups: int, writer: ContainerWriter
) -> dict[str, Any]:
    """What stands for a variable in the header. Code that a file may not hold is refused."""
    return {
        "name": variable.name,
        "column": variable.columns[0] if variable.code is None else None,
        "expression": None if variable.code is None else _storable_text(variable),
        "required": [] if variable.code is None else list(variable.required),
        "gaps": next(word for word, gaps in _GAPS.items() if gaps is variable.kept_gaps),
        "learnt": [_state_entry(state, groups, writer) for state in states],
    }


def _storable_text(variable: Variable) -> str:
    tree = tree_of(variable.name)
    if isinstance(tree, ast.Call) and function_name(tree) == "C":  # its contrasts have gone into the coefficients
        tree = tree.args[0]
    text = as_typed(tree)
    if (piece := unstorable_piece(text)) is not None:
        raise FwlError(
            f"'{variable.name}' cannot be saved. Loading a file must never run code from it, so it holds only "
            f"arithmetic and known functions such as log(), scale() and bs() with plain options, and not {piece}. "
            "Compute the column beforehand."
        )
    return text


def read_variable(entry: Entry) -> Variable:
    """The variable that an entry stands for. Its code is held to the same rule as when it is saved."""
    name, gaps = entry["name"].of(str), _GAPS[entry["gaps"].choice(_GAPS)]
    if entry["expression"].is_null:
        return Variable(name, (entry["column"].of(str),), kept_gaps=gaps)
    text = entry["expression"].of(str)
    try:
        piece = unstorable_piece(text)
        variable = expression(text) if piece is None else None
    except FwlError:
        piece, variable = text, None
    if variable is None or not variable.row_wise:
        shown = (piece or text)[:_MOST_SHOWN]
        raise entry["expression"].wrong(f"holds code that fwl never saves, and has not run: {shown!r}")
    optional = frozenset(variable.columns).difference(entry["required"].texts())
    return replace(variable, name=name, optional=optional, kept_gaps=gaps)


def _state_entry(state: Transform, groups: int, writer: ContainerWriter) -> dict[str, Any]:
    match state:
        case Scaling():
            return {"form": "scaling", "centres": writer.put(state.centres), "units": writer.put(state.units)}
        case Clipping():
            return {"form": "clipping", "floors": writer.put(state.floors), "ceilings": writer.put(state.ceilings)}
        case Powers():
            return {"form": "powers", "degree": state.degree}
        case OrthogonalPolynomials():
            means, norms = list(map(writer.put, state.means)), list(map(writer.put, state.norms))
            return {"form": "polynomials", "means": means, "norms": norms}
    assert isinstance(state, GroupSplines)
    splines = [_spline_entry(state.by_group[g], writer) if g in state.by_group else None for g in range(groups)]
    return {"form": "splines", "columns": list(state.keys), "by_group": splines}


def _spline_entry(spline: Spline, writer: ContainerWriter) -> dict[str, Any]:
    basis = spline.basis
    entry = {
        "knots": writer.put(basis.knots),
        "extrapolation": spline.extrapolation,
        "domain": writer.put(np.array([spline.low, spline.high])),
    }
    if isinstance(basis, BSplines):
        return entry | {"degree": basis.degree, "first": basis.first}
    values, curvatures = list(map(writer.put, basis.values)), list(map(writer.put, basis.curvatures))
    return entry | {"cyclic": basis.cyclic, "values": values, "curvatures": curvatures}


def read_states(variable: Variable, entry: Entry, groups: int) -> tuple[Transform, ...]:
    """The learnt form of each of a variable's calls."""
    entries = entry.items(len(variable.calls))
    return tuple(_read_state(call.function, own, groups) for call, own in zip(variable.calls, entries, strict=True))


def _read_state(function: str, entry: Entry, groups: int) -> Transform:
    match entry["form"].choice(_FORMS.get(function, ["scaling"])):
        case "scaling":
            return Scaling(entry["centres"].array(groups), entry["units"].array(groups))
        case "clipping":
            return Clipping(entry["floors"].array(groups), entry["ceilings"].array(groups))
        case "powers":
            return Powers(entry["degree"].below(MOST_DEGREE + 1))
        case "polynomials":
            means = [one.array(groups) for one in entry["means"].items(most=MOST_DEGREE + 1)]
            return OrthogonalPolynomials(means, [one.array(groups) for one in entry["norms"].items(len(means))])
    splines = enumerate(entry["by_group"].items(groups))
    by_group = {group: _read_spline(function, own) for group, own in splines if not own.is_null}
    columns = tuple(one.of(int) for one in entry["columns"].items(most=MOST_COLUMNS + 1))
    if any(tuple(spline.basis.columns) != columns for spline in by_group.values()):
        raise entry["columns"].wrong("does not fit the splines")
    return GroupSplines(by_group, columns)


def _read_spline(function: str, entry: Entry) -> Spline:
    knots = entry["knots"].array(None)
    if not 2 <= len(knots) <= MOST_COLUMNS + 2:
        raise entry["knots"].wrong("has the wrong length")
    basis: BSplines | CubicSplines
    if function == "bs":
        basis = BSplines(knots, entry["degree"].below(MOST_DEGREE + 1), entry["first"].below(2))
    else:
        values = [one.array(len(knots)) for one in entry["values"].items(most=len(knots))]
        curvatures = [one.array(len(knots)) for one in entry["curvatures"].items(len(values))]
        basis = CubicSplines(knots, entry["cyclic"].of(bool), np.array(values), np.array(curvatures))
    return Spline(basis, entry["extrapolation"].choice(_EXTRAPOLATIONS), *entry["domain"].array(2))
