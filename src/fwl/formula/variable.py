"""A variable: a column, or a Python expression over columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

# A level as a formula names it. None stands for a missing value.
TypedLevel = int | float | str | None

# The further arguments of a call that has none.
NO_OPTIONS = "_options()"


@dataclass(frozen=True)
class StatefulCall:
    """A call such as `poly(x, 2)`, as source for its first argument and for the rest."""

    function: str
    argument: str
    options: str


class KeptGaps(Enum):
    """The values that are levels of an id, though they would drop the row anywhere else."""

    NONE = "none"
    INFINITE = "infinite"
    ALL = "infinite and missing"


@dataclass(frozen=True)
class LevelOptions:
    """The arguments of i()."""

    ids: Variable  # what has the levels
    bases: tuple[TypedLevel, ...] = ()
    ends: tuple[TypedLevel, TypedLevel] = (None, None)  # the levels from each end outwards are pooled; None for none
    partner: Variable | None = None  # what the dummies are multiplied by
    drops_missing: bool = False  # whether the user said that rows with no level are to go


@dataclass(frozen=True)
class Lag:
    """A variable's value in the same unit, some periods earlier. It is formed on all the rows, as if beforehand."""

    of: Variable
    periods: int  # negative for a lead

    @property
    def variable(self) -> Variable:
        """The lag as a variable of its own."""
        count = "" if abs(self.periods) == 1 else f", {abs(self.periods)}"
        name = f"{'lead' if self.periods < 0 else 'lag'}({self.of.name}{count})" if self.periods else self.of.name
        return Variable(name, self.of.columns, self.code, optional=frozenset(self.of.columns), lags=(self,))

    @property
    def code(self) -> str:
        """How code reads it: as a column, with the periods as a second argument."""
        return f"_column({self.of.name!r}, {self.periods})"


@dataclass(frozen=True)
class Variable:
    """One factor of a term, an outcome, a weight or an id."""

    name: str
    columns: tuple[str, ...]
    code: str | None = None  # reads `_column(name)` and `_learnt(i, values, name)`; None for a bare column
    calls: tuple[StatefulCall, ...] = ()
    row_wise: bool = True  # each result depends on its own row alone
    contrasts: str | None = None  # set by C(): source for its further arguments
    # The columns and lags whose missing values the code deals with, as in x.fillna(0), or that only its lags read.
    optional: frozenset[str | Lag] = frozenset()
    by_level: LevelOptions | None = None  # set by i()
    kept_gaps: KeptGaps = KeptGaps.NONE
    lags: tuple[Lag, ...] = ()  # that its code reads

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value drops the row."""
        return tuple(name for name in self.columns if name not in self.optional)

    @property
    def inputs(self) -> tuple[Variable, ...]:
        """What its code requires: where one of these is missing, so is the variable. A bare column has none."""
        if self.code is None or self.lag is not None:
            return ()
        return (*map(column, self.required), *(lag.variable for lag in self.lags if lag not in self.optional))

    @property
    def lag(self) -> Lag | None:
        """The lag that it is, if it is no more than that."""
        return self.lags[0] if self.lags and self.code == self.lags[0].code else None

    @property
    def lagged(self) -> list[Variable]:
        """All the variables that it takes lags of, innermost first."""
        return [variable for lag in self.lags for variable in (*lag.of.lagged, lag.of)]

    @property
    def dated_columns(self) -> set[tuple[str, int]]:
        """Each column that it reads, with how many periods earlier."""
        own = {(name, 0) for name in self.columns if self.code is None or f"_column({name!r})" in self.code}
        return own | {(name, lag.periods + more) for lag in self.lags for name, more in lag.of.dated_columns}

    @property
    def read_as_dates(self) -> set[str]:
        """The columns that its code reads only through `.dt`."""
        code = self.code or ""
        return {
            name
            for name in self.columns
            if 0 < code.count(f"_dates(_column({name!r}))") == code.count(f"_column({name!r}")
        }

    @property
    def reads_other_rows(self) -> bool:
        """Whether its values are computed or learnt from other rows than their own."""
        return bool(self.calls) or not self.row_wise

    @property
    def plain(self) -> Variable:
        """The variable without C() or i() around it. Equal values have equal plain variables."""
        if self.contrasts is None:
            return self
        if self.by_level is not None:
            return self.by_level.ids
        return replace(self, contrasts=None, name=self.columns[0] if self.code is None else self.name)


def column(name: str) -> Variable:
    """The variable for a literal column name, which is never evaluated as code."""
    return Variable(name, (name,))
