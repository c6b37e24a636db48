"""All that a fitted projection holds: labels, learnt transforms and coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fwl.columns.column import NumericFactor
from fwl.data.needs import Role
from fwl.data.raw import Raw
from fwl.data.read.ids import needs_its_spelling
from fwl.formula.spec import Key
from fwl.formula.variable import KeptGaps, Variable, column
from fwl.models.fitted.input_types import InputType
from fwl.sample.evaluation import Transform
from fwl.sample.scan import needs_of

_ROLES = {"text": Role.TEXT, "time": Role.TIME}


class Part(NamedTuple):
    """A coefficient for each combination of some keys' levels, times the product of some numbers.

    The last key's level changes fastest. With no keys there is one coefficient, and with no numbers the product is 1.
    """

    keys: tuple[Key, ...]
    numbers: tuple[NumericFactor, ...] = ()


# The coefficients of some parts, by the part's position. Each row has a value: what those parts add up to in it.
Sum = Mapping[int, np.ndarray]


class Check(NamedTuple):
    """The fit identifies a row only if its `value` lies within its `slack` of zero."""

    value: Sum
    slack: Sum


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedSignal:
    """One column's result: its value, kept within any `bounds`, less `fitted`, times its group's scale."""

    name: str
    fitted: Sum  # NaN for a level in which the column had no value
    scales: np.ndarray  # NaN for a group that has no result
    bounds: tuple[np.ndarray, np.ndarray] | None  # by group: the floors and the ceilings
    checks: int  # the position of its list of checks, which columns with the same gaps share


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectionRecord:
    """A fitted projection. Arrays that go by group follow the levels of `by`, and have one entry if there is none."""

    description: str
    by: Key
    labels: Mapping[Variable, Raw]  # the distinct values of each id
    # For each key: an array for each of its ids, with the position among that id's labels that each level has.
    levels: Mapping[Key, tuple[np.ndarray, ...]]
    states: Mapping[Variable, tuple[Transform, ...]]
    types: Mapping[str, InputType]  # of the columns that code reads
    parts: tuple[Part, ...]
    checks: tuple[tuple[Check, ...], ...]
    signals: tuple[FittedSignal, ...]

    @property
    def numbers(self) -> list[Variable]:
        """The numeric variables of the parts."""
        return list(dict.fromkeys(variable for part in self.parts for variable, _ in part.numbers))

    @property
    def needs(self) -> dict[str, Role]:
        """The columns that new rows must have. A text file's are read in the types that they had in the fit."""
        numbers = [*self.numbers, *(column(signal.name) for signal in self.signals)]
        ids = [(variable, _role_of_id(variable, labels)) for variable, labels in self.labels.items()]
        needs = needs_of([*ids, *((one, Role.NUMBER) for one in numbers)])
        return needs | {
            name: _ROLES[own.kind] for name, own in self.types.items() if name in needs and own.kind in _ROLES
        }

    def level_count(self, key: Key) -> int:
        """The number of a key's levels. The empty key has one."""
        return len(self.levels[key][0]) if key else 1


def _role_of_id(variable: Variable, labels: Raw) -> Role:
    return Role.TEXT if variable.kept_gaps is KeptGaps.NONE and needs_its_spelling(labels) else Role.ID
