"""The types of the columns that code reads: on another type, `g == 1` or `t.dt.hour` would mean something else."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fwl.data.raw import Raw, decoded, is_text, kind_of, to_list
from fwl.data.read import parse_times
from fwl.data.table import Table
from fwl.errors import BadValues
from fwl.formula.trees import function_name
from fwl.formula.variable import Variable
from fwl.sample.partition import SamplePartition
from fwl.sample.sample import Sample

# The methods and functions that go by the order of categories.
_BY_ORDER = ("between", "clip", "minimum", "maximum")
KINDS = {"number": "numbers", "text": "text", "time": "dates or times"}


class InputType(NamedTuple):
    """As much of a column's type as decides what code makes of it."""

    kind: str  # among KINDS; categories count as their values
    zone: str | None = None
    order: tuple[str, ...] | None = None  # ordered categories, as text, if code compares by their order

    def __str__(self) -> str:
        if self.order is not None:
            return f"categories in the order {' < '.join(self.order)[:100]}"
        return KINDS[self.kind] + (f" in the zone {self.zone}" if self.zone else "")


def input_types(sample: Sample, variables: Sequence[Variable]) -> dict[str, InputType]:
    """The type of each column that the code of some variables reads, unless it has nothing but nulls."""
    with_code = [variable for variable in variables if variable.code is not None]
    names = list(dict.fromkeys(name for variable in with_code for name in variable.columns))
    if not names:
        return {}
    as_dates = set(names).difference(*(set(one.columns) - one.read_as_dates for one in with_code))
    compared = compared_columns(with_code)

    def look(partition: SamplePartition) -> dict[str, InputType]:
        table, found = partition.values.table, {}
        for name in names if partition.size else ():
            raw = _as_times(table, name) if name in as_dates else table.column(name)
            if (own := _type_of(raw, is_compared=name in compared)) is not None:
                found[name] = own
        return found

    return dict(ChainMap(*sample.map(look, with_code)))


def compared_columns(variables: Sequence[Variable]) -> set[str]:
    """The columns that code compares by their order."""
    nodes = [node for one in variables if one.code is not None for node in ast.walk(ast.parse(one.code))]
    names = set()
    for inner in (inner for node in filter(_goes_by_order, nodes) for inner in ast.walk(node)):
        match inner:
            case ast.Call(ast.Name("_column"), [ast.Constant(str(name))]):
                names.add(name)
    return names


def _goes_by_order(node: ast.AST) -> bool:
    if isinstance(node, ast.Compare):
        return not all(isinstance(operator, ast.Eq | ast.NotEq) for operator in node.ops)
    return isinstance(node, ast.Call) and function_name(node) in _BY_ORDER


def in_fitted_types(table: Table, types: Mapping[str, InputType], compared: set[str]) -> dict[str, Raw]:
    """The columns of times, read from any text and put in the fit's zone. A column of another type is refused."""
    converted = {}
    for name, fitted in types.items():
        raw = _as_times(table, name) if fitted.kind == "time" else table.column(name)
        own = _type_of(raw, is_compared=name in compared)
        if own is not None and own.zone and fitted.zone:
            times = decoded(raw)
            raw, own = times.cast(pa.timestamp(times.type.unit, fitted.zone)), own._replace(zone=fitted.zone)
        if own not in (None, fitted):
            raise BadValues(
                f"'{name}' has another type here than in the fit, so the formula would not mean the same: {own} here, "
                f"and {fitted} there. Give it the same type in both.",
                column=name,
            )
        if raw is not table.column(name):
            converted[name] = raw
    return converted


def _as_times(table: Table, name: str) -> Raw:
    """A column, with text as the times that it spells."""
    raw = table.column(name)
    if isinstance(raw, np.ndarray) or not is_text(decoded(raw[:0]).type):
        return raw
    return pa.chunked_array([parse_times(decoded(raw), name, table.dayfirst, table.place)])


def _type_of(raw: Raw, *, is_compared: bool) -> InputType | None:
    """None for nothing but nulls, which may have any type."""
    if isinstance(raw, np.ndarray):
        return (
            None if raw.dtype.kind == "f" and np.isnan(raw[:1]).all() and np.isnan(raw).all() else InputType("number")
        )
    if raw.null_count == len(raw):
        return None
    values, order = decoded(raw[:0]), None
    if is_compared and kind_of(raw) == "category" and raw.type.ordered:
        order = tuple(map(str, to_list(pa.chunked_array([raw.unify_dictionaries().chunk(0).dictionary]))))
    return InputType(kind_of(values), getattr(values.type, "tz", None), order)
