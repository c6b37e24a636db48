"""The values of variables in one partition."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fwl.data.ids import Ids, cross, factorize, locate
from fwl.data.needs import Role
from fwl.data.numbers import NumericView, doubles
from fwl.data.raw import Raw, kind_of, take, to_list
from fwl.data.table import Table
from fwl.errors import BadValues, FwlError, warn
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import Lag, Variable
from fwl.sample.evaluation import ByPartition, Evaluation, Result, Transform, columns_of
from fwl.sample.groups import Groups
from fwl.sample.lags import PanelIndex, taken
from fwl.sample.row_filter import RowFilter, Verdict, Where

T = TypeVar("T")

# The learnt forms of each variable's stateful calls, innermost first.
States = Mapping[Variable, tuple[Transform | ByPartition, ...]]


@dataclass(frozen=True, eq=False)
class Beforehand:
    """What is worked out on all the data's rows, before any is dropped."""

    where: RowFilter | None = None
    index: PanelIndex | None = None  # by which lags go
    signals: tuple[Variable, ...] = ()  # lags that play no part in fixing the sample
    states: States = field(
        default_factory=dict
    )  # of the transforms in `where` and inside lags, which are learnt on all the rows
    groups: Groups | None = None  # within which they are

    @classmethod
    def of(
        cls,
        data: Any,
        *,
        where: Where = None,
        unit: str | Sequence[str] | None = None,
        time: str | None = None,
        time_step: float | str | None = None,
    ) -> Beforehand:
        """From the user's arguments."""
        return cls(RowFilter.of(where, data), PanelIndex.of(data, unit, time, time_step))

    @property
    def roles(self) -> list[tuple[Variable, Role]]:
        """The variables that it reads, beside the index."""
        return [*(self.where.roles if self.where else ()), *((signal, Role.NUMBER) for signal in self.signals)]


NOTHING_BEFOREHAND = Beforehand()


class Values:
    """Evaluates variables over all the rows of a table, each once. With `groups`, none reads another group's rows."""

    def __init__(
        self,
        table: Table,
        states: States,
        groups: Groups | None = None,
        position: int = 0,
        beforehand: Beforehand = NOTHING_BEFOREHAND,
    ) -> None:
        self.table = table
        self.states = states
        self.groups = groups
        self._position = position  # of the table among the source's partitions
        self.beforehand = beforehand

    @cached_property
    def unfiltered(self) -> Values:
        """The values as they are before any row is dropped."""
        before = self.beforehand
        return Values(self.table, before.states, before.groups, self._position, replace(before, where=None))

    def verdict(self) -> Verdict | None:
        """What `where=` says of each row; None if there is none."""
        where = self.beforehand.where
        return None if where is None else self.table.remember(self.beforehand, lambda: where.verdict(self.unfiltered))

    def raw(self, variable: Variable) -> dict[str, Raw]:
        """The variable's columns by the suffix of their names: just "" unless it gives several, as `poly` does."""
        code = variable.code
        if code is None:
            return {"": self.table.column(variable.columns[0])}
        if (lag := variable.lag) is not None:
            return self._remember("raw", variable, lambda: self.unfiltered._lagged(lag))
        return self._remember(
            "raw", variable, lambda: columns_of(variable, self.evaluate(variable, code), self.table.size)
        )

    def _lagged(self, lag: Lag) -> dict[str, Raw]:
        """A lag's columns. They are missing where what they are taken from would have dropped its row."""
        columns, lacking = self.raw(lag.of), self._remember("lacking", lag.of, lambda: self._lacking(lag.of))
        if lag.periods and self.table.size:
            assert self.beforehand.index is not None
            rows = self.beforehand.index.finder(self).rows(lag.periods)
        elif lacking is None:
            return columns
        else:
            rows = np.arange(self.table.size)
        if lacking is not None:
            rows = np.where(lacking[rows], -1, rows)
        return {suffix: taken(raw, rows) for suffix, raw in columns.items()}

    def _lacking(self, variable: Variable) -> np.ndarray | None:
        """The rows that lack something which a variable's code requires; None if it requires nothing."""
        if not variable.inputs:
            return None
        lacking = np.logical_or.reduce([self.unusable(one) for one in variable.inputs])
        if count := np.count_nonzero(self.unusable(variable) & ~lacking):
            warn(f"'{variable.name}' is not a finite number in {count:,} rows, which therefore give no lag.")
        return lacking

    def unusable(self, variable: Variable) -> np.ndarray:
        """The rows in which a variable is missing or infinite."""
        if self.kind(variable) != "number":
            return self.ids(variable).codes < 0
        return ~np.isfinite(doubles(next(iter(self.raw(variable).values()))))

    def single(self, variable: Variable) -> Raw:
        """The variable's one column."""
        return _only(variable, self.raw(variable))

    def kind(self, variable: Variable) -> str:
        """What the variable holds; see `kind_of`."""
        if variable.code is None:
            return kind_of(self.table.column(variable.columns[0]))
        return kind_of(next(iter(self.raw(variable).values())))

    def numbers(self, variable: Variable) -> dict[str, NumericView]:
        """The columns of a numeric variable."""

        def make() -> dict[str, NumericView]:
            if self.kind(variable) != "number":
                raise BadValues(self._why_not_numeric(variable), column=variable.name)
            return {suffix: NumericView(raw) for suffix, raw in self.raw(variable).items()}

        return self._remember("numbers", variable, make)

    def number(self, variable: Variable) -> NumericView:
        """The one column of an outcome, a weight or a slope."""
        return _only(variable, self.numbers(variable))

    def ids(self, variable: Variable) -> Ids:
        """The variable as ids."""
        return self._remember("ids", variable, lambda: factorize(self.single(variable)))

    def codes_among(self, key: Key, labels: tuple[Raw, ...] | None) -> np.ndarray:
        """Each row's position among a key's labels, by default this table's own; -1 if it is missing or not there."""
        each = [self.ids(variable) for variable in key]
        with_gaps = [ids.codes >= 0 for ids in each if not ids.complete]
        complete = np.flatnonzero(np.logical_and.reduce(with_gaps)) if with_gaps else None
        crossed = cross([ids.at(complete) for ids in each]).compact()
        found = crossed.codes
        if labels is not None:
            found = locate(crossed.labels, labels, key_name(key), self.table.dayfirst).take(found)
        if complete is None:
            return found.astype(np.int32)
        codes = np.full(self.table.size, -1, np.int32)
        codes[complete] = found
        return codes

    def group_codes(self) -> np.ndarray:
        """Each row's group, or -1. There must be groups."""
        groups = self.groups
        assert groups is not None
        return self.table.remember(groups, lambda: self.codes_among(groups.key, groups.labels))

    def evaluate(self, variable: Variable, code: str) -> Result:
        """Run some of a variable's code on this table."""
        learnt = self.states.get(variable.plain, ())
        transforms = [one.in_partition(self._position) if isinstance(one, ByPartition) else one for one in learnt]
        lags = {lag: self.single(lag.variable) for lag in variable.lags}
        evaluation = Evaluation(variable, code, self.table, transforms, lags)
        if not variable.row_wise and (verdict := self.verdict()) is not None:
            groups = 0 if self.groups is None else self.group_codes()
            return evaluation.within_groups(np.where(verdict.true, groups, -1))
        if self.groups is None or not variable.reads_other_rows:
            return evaluation.of_all_rows()
        if variable.row_wise:
            return evaluation.of_all_rows(self.group_codes())
        return evaluation.within_groups(self.group_codes())

    def _remember(self, form: str, variable: Variable, make: Callable[[], T]) -> T:
        """Keep a result with the table, where other fits find it unless they have learnt something else."""
        if variable.code is None:  # a bare column depends on nothing else
            return self.table.remember((form, variable.columns), make)
        among = (self.groups, self.beforehand.where)
        learnt = (self.states.get(variable.plain), among) if variable.reads_other_rows else None
        before = self.beforehand
        inside = tuple((before.states.get(one), before.groups) for one in variable.lagged if one.reads_other_rows)
        lagged = (before.index, inside) if variable.lags else None
        return self.table.remember((form, variable.code, variable.columns, learnt, lagged), make)

    def _why_not_numeric(self, variable: Variable) -> str:
        if self.kind(variable) == "time":
            return (
                f"'{variable.name}' holds dates or times, not numbers. Convert it to a number such as days since "
                f"the start, or use it as categories: C({variable.name}), or right of the bar."
            )
        ids = self.ids(variable)
        is_word = [not looks_numeric(label) for label in to_list(ids.labels[0])]
        words = np.array([*is_word, False])[ids.codes]  # a missing value's code, -1, finds the last entry
        if not words.any():
            return f"'{variable.name}' holds numbers stored as text or categories. Convert it to numbers."
        row = int(words.argmax())
        value = to_list(take(ids.labels[0], ids.codes[row : row + 1]))[0]
        return f"'{variable.name}' must be numeric, but it holds {value!r} at {self.table.place(row)}."


def looks_numeric(label: object) -> bool:
    """Whether a label reads as a number, with a point or a comma."""
    try:
        float(str(label).replace(",", ""))
    except ValueError:
        return False
    return True


def _only(variable: Variable, columns: dict[str, T]) -> T:
    if len(columns) != 1:
        raise FwlError(f"'{variable.name}' gives {len(columns)} columns where one is needed.")
    return next(iter(columns.values()))
