"""`where=`: the rows in which a condition is known to be true."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fwl.checks import described
from fwl.data.needs import Role
from fwl.data.numbers import doubles
from fwl.data.raw import Raw, is_from, kind_of, to_raw
from fwl.data.sources.opening import column_names
from fwl.data.table import Table
from fwl.errors import BadValues, FwlError
from fwl.formula.condition import AllOf, Among, Condition, Flag, IsMissing, Not, Relation, operands, parse_condition
from fwl.formula.variable import Variable, column
from fwl.sample.comparing import Side, among, compare, missing_rows

if TYPE_CHECKING:
    from fwl.sample.values import Values

# Text, or a truth value for each row.
Where = Any

_NEEDS_TRUTH = "where needs a comparison, or true and false, or 1 and 0, but"


class Verdict(NamedTuple):
    """The rows in which a condition is true, and in which false. A missing value leaves a row in neither."""

    true: np.ndarray
    false: np.ndarray


@dataclass(frozen=True, eq=False)
class RowFilter:
    """A condition, or the truth values that the user gave."""

    name: str
    condition: Condition | None = None
    given: Raw | None = None
    index: Any = None  # of a pandas Series that was given

    @classmethod
    def of(cls, where: Where, data: Any) -> RowFilter | None:
        """The filter for the argument `where`. Text that is the very name of a column stands for that column."""
        if where is None:
            return None
        if isinstance(where, str):
            is_name = not where.isidentifier() and where in column_names(data, {})
            return cls(where, Flag(column(where)) if is_name else parse_condition(where))
        is_lazy = hasattr(type(where), "__dask_graph__")
        is_frame = hasattr(type(where), "columns") or isinstance(where, Mapping | Set)
        if is_lazy or is_frame or not hasattr(where, "__len__") or getattr(where, "ndim", 1) != 1:
            raise FwlError(
                f'where must be text, as in "year > 2003", or a truth value for each row, not {described(where)}.'
            )
        raw = to_raw(where, "where")
        index = getattr(where, "index", None) if is_from(where, "pandas") else None
        return cls("the given rows", given=raw.copy() if isinstance(raw, np.ndarray) else raw, index=index)

    @property
    def roles(self) -> list[tuple[Variable, Role]]:
        """The variables that it reads. One that is compared with text alone is read as an id, so 007 is not 7."""
        compared = [] if self.condition is None else operands(self.condition)
        return [
            (variable, Role.ID if all(isinstance(other, str) for other in others) else Role.TERM)
            for variable, others in compared
        ]

    def verdict(self, values: Values) -> Verdict:
        """Judge all the rows of a partition."""
        if self.condition is not None:
            return _judge(self.condition, values)
        assert self.given is not None
        table = values.table
        if len(self.given) != table.size:
            raise FwlError(f"where has {len(self.given):,} values, but the data has {table.size:,} rows.")
        if self.index is not None and table.index is not None and not table.index.equals(self.index):
            raise FwlError("where has another index than the data. Align it first, with where.reindex(data.index).")
        return truth_of(self.given, "where", table, f"{_NEEDS_TRUTH} it")


def _judge(condition: Condition, values: Values) -> Verdict:
    match condition:
        case Not(inner):
            true, false = _judge(inner, values)
            return Verdict(false, true)
        case AllOf(conditions):
            trues, falses = zip(*(_judge(one, values) for one in conditions), strict=True)
            return Verdict(np.logical_and.reduce(trues), np.logical_or.reduce(falses))
        case IsMissing(variable):
            missing = _missing(variable, values)
            return Verdict(missing, ~missing)
    known = ~np.logical_or.reduce([_missing(variable, values) for variable, _ in operands(condition)])
    if not known.any():  # a column of nulls may have any type
        return Verdict(known, known)
    holds = _holds(condition, values)
    return Verdict(holds & known, ~holds & known)


def _holds(condition: Relation | Among | Flag, values: Values) -> np.ndarray:
    """Whether a condition holds in each row, which is arbitrary where a value is missing."""

    def side(operand: Any) -> Side:
        is_variable = isinstance(operand, Variable)
        return Side.of_column(operand.name, values.single(operand)) if is_variable else Side.of_value(operand)

    dayfirst = values.table.dayfirst
    if isinstance(condition, Relation):
        return compare(side(condition.left), condition.operator, side(condition.right), dayfirst)
    if isinstance(condition, Among):
        return among(side(condition.variable), condition.choices, dayfirst)
    name = condition.variable.name
    return truth_of(values.single(condition.variable), name, values.table, f"{_NEEDS_TRUTH} '{name}'").true


def _missing(variable: Variable, values: Values) -> np.ndarray:
    """The rows in which a variable has no value, or something has none that its code requires."""
    return np.logical_or.reduce([missing_rows(values.single(one)) for one in {variable, *variable.inputs}])


def truth_of(raw: Raw, name: str, table: Table, rule: str) -> Verdict:
    """A column of truth values, or of ones and zeros. `rule` starts the refusal of any other."""
    if kind_of(raw) != "number":
        if missing_rows(raw).all():  # a column of nulls may have any type
            return Verdict(np.zeros(len(raw), bool), np.zeros(len(raw), bool))
        raise BadValues(f"{rule} holds {kind_of(raw)} values. Compare it first.", column=name)
    flags = doubles(raw)
    verdict = Verdict(flags == 1, flags == 0)
    wrong = ~(verdict.true | verdict.false | np.isnan(flags))
    if wrong.any():
        row = int(wrong.argmax())
        raise BadValues(f"{rule} is {flags[row]:g} at {table.place(row)}.", column=name)
    return verdict
