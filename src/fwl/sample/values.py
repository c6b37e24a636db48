"""The values of variables in one partition."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from fwl.data.ids import Ids, cross, factorize, locate
from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, kind_of, take, to_list, to_raw
from fwl.data.table import Table
from fwl.errors import BadValues, FwlError
from fwl.formula.running import CodeFailed, run_code
from fwl.formula.spec import Key, key_name
from fwl.formula.variable import Variable
from fwl.sample.groups import Groups, rows_by_group

# The group of each row, or one number for them all. -1 is no group.
GroupCodes = np.ndarray | int
# The learnt form of a stateful call: from its argument and the rows' groups, a column or a dict of them.
Transform = Callable[[Any, GroupCodes], Any]
States = Mapping[Variable, tuple[Transform, ...]]

_ARROW_KINDS = {"boo": "b", "int": "i", "uin": "u"}


class Values:
    """Evaluates variables over all the rows of a table, each once. With `groups`, none reads another group's rows."""

    def __init__(self, table: Table, states: States, groups: Groups | None = None) -> None:
        self.table, self.states, self.groups = table, states, groups

    def raw(self, variable: Variable) -> dict[str, Raw]:
        """The variable's columns by the suffix of their names: just "" unless it gives several, as `poly` does."""
        if variable.code is None:
            return {"": self.table.column(variable.columns[0])}
        return self._remember("raw", variable, lambda: self._split(variable, self.evaluate(variable, variable.code)))

    def kind(self, variable: Variable) -> str:
        """What the variable holds; see `kind_of`."""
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
        return self._remember("ids", variable, lambda: factorize(_only(variable, self.raw(variable))))

    def codes_among(self, key: Key, labels: tuple[Raw, ...] | None) -> np.ndarray:
        """Each row's position among a key's labels, by default this table's own; -1 if it is missing or not there."""
        parts = [self.ids(variable) for variable in key]
        rows = np.flatnonzero(np.logical_and.reduce([part.codes >= 0 for part in parts]))
        ids = cross([part.at(rows) for part in parts]).compact()
        codes = np.full(self.table.size, -1, np.int32)
        codes[rows] = (
            ids.codes if labels is None else locate(ids.labels, labels, key_name(key), self.table.dayfirst)[ids.codes]
        )
        return codes

    def group_codes(self) -> np.ndarray:
        """Each row's group, or -1. There must be groups."""
        groups = self.groups
        assert groups is not None
        return self.table.remember(groups, lambda: self.codes_among(groups.key, groups.labels))

    def evaluate(self, variable: Variable, code: str | None) -> Any:
        """Run some of a variable's code on this table."""
        if self.groups is None or not variable.reads_other_rows:
            return self._run(variable, code, self._series, 0)
        if variable.row_wise:
            return self._run(variable, code, self._series, self.group_codes())
        return self._run_by_group(variable, code)

    def _run(self, variable: Variable, code: str | None, read: Callable[[str], Any], groups: GroupCodes) -> Any:
        states = self.states.get(variable.plain, ())
        return run_code(variable, code, _column=read, _state=lambda i, values, _: states[i](values, groups))

    def _run_by_group(self, variable: Variable, code: str | None) -> Any:
        """Run code on each group's rows alone. A group in which it fails is missing, unless it fails in all."""
        whole = cache(self._series)

        def read(rows: np.ndarray, name: str) -> Any:
            return whole(name).take(rows)

        members, results, failures = [], [], []
        for group, rows in rows_by_group(self.group_codes()):
            try:
                result = self._run(variable, code, partial(read, rows), group)
            except CodeFailed as failure:
                failures.append(failure)
            else:
                members.append(rows)
                results.append(_by_suffix(variable, result, len(rows)))
        if not results:
            if failures:
                raise failures[0]
            return np.full(self.table.size, np.nan)
        if any(result.keys() != results[0].keys() for result in results):
            raise FwlError(f"'{variable.name}' must give the same columns in every group.")
        rows = np.concatenate(members)
        columns = {key: _gathered([result[key] for result in results], rows, self.table.size) for key in results[0]}
        return columns.get("", {suffix[1:-1]: values for suffix, values in columns.items()})

    def _remember(self, form: str, variable: Variable, make: Callable[[], Any]) -> Any:
        learnt = (self.states.get(variable.plain), self.groups) if variable.reads_other_rows else None
        return self.table.remember((form, variable.code, variable.columns, learnt), make)

    def _series(self, name: str) -> Any:
        import pandas as pd

        raw = self.table.column(name)
        if kind_of(raw) != "number":
            series = raw.to_pandas(date_as_object=False)
            if kind_of(raw) == "category" and not raw.type.ordered:  # its categories come in the order of the rows
                return series.cat.reorder_categories(series.cat.categories.sort_values())
            return series
        # By kind alone, so that neither the frame's library nor a narrow type changes a result.
        kind = raw.dtype.kind if isinstance(raw, np.ndarray) else _ARROW_KINDS.get(str(raw.type)[:3], "f")
        if kind in "biu" and not getattr(raw, "null_count", 0):
            whole = np.asarray(raw)
            return pd.Series(whole.copy() if kind == "b" or whole.max(initial=0) >= 2**63 else whole.astype(np.int64))
        values = NumericView(raw).at(None)
        if kind in "iu" and (np.abs(values) >= 2**53).any():
            return raw.to_pandas(types_mapper=pd.ArrowDtype)
        return pd.Series(values, copy=False)

    def _split(self, variable: Variable, result: Any) -> dict[str, Raw]:
        columns = _by_suffix(variable, result, self.table.size)
        raws = {suffix: to_raw(_without_objects(values), variable.name) for suffix, values in columns.items()}
        if len(raws) > 1 and any(kind_of(raw) != "number" for raw in raws.values()):
            raise FwlError(f"'{variable.name}' gives several columns, so all of them must be numeric.")
        return raws

    def _why_not_numeric(self, variable: Variable) -> str:
        if self.kind(variable) == "time":
            return (
                f"'{variable.name}' holds dates or times, not numbers. Convert it to a number such as days since "
                f"the start, or use it as categories: C({variable.name}), or right of the bar."
            )
        ids = self.ids(variable)
        words = np.array([not looks_numeric(label) for label in to_list(ids.labels[0])] + [False])[ids.codes]
        if not words.any():
            return f"'{variable.name}' holds numbers stored as text or categories. Convert it to numbers."
        row = int(words.argmax())
        value = to_list(take(ids.labels[0], ids.codes[row : row + 1]))[0]
        return f"'{variable.name}' must be numeric, but it holds {value!r} at {self.table.place(row)}."


def _by_suffix(variable: Variable, result: Any, size: int) -> dict[str, Any]:
    """What code gave for `size` rows, as columns by the suffix of their names."""
    result = getattr(result, "__wrapped__", result)
    if getattr(result, "ndim", 1) == 2:
        result = dict(result.items() if hasattr(result, "items") else enumerate(result.T))
    several = isinstance(result, dict)
    columns = {f"[{k}]": v for k, v in result.items() if not str(k).startswith("__")} if several else {"": result}
    if not columns or any(getattr(values, "shape", None) != (size,) for values in columns.values()):
        raise FwlError(f"'{variable.name}' must give one value per row.")
    return columns


def _without_objects(values: Any) -> Any:
    """Doubles for a mix of truth values and numbers, which pandas holds as objects, as after `x.fillna(flag)`."""
    if values.dtype != object:
        return values
    kinds = set(map(type, values))
    is_mix = len(kinds) > 1 and kinds <= {bool, np.bool_, int, np.int64, float, np.float64}
    return np.asarray(values, float) if is_mix and not kinds.isdisjoint({bool, np.bool_}) else values


def _gathered(pieces: list[Any], rows: np.ndarray, size: int) -> Any:
    """Pieces of a column, which end to end belong to `rows`, as a whole column that is missing elsewhere."""
    import pandas as pd

    arrays = [np.asarray(piece) for piece in pieces]
    is_numeric = all(array.dtype.kind in "biuf" for array in arrays)
    joined = np.concatenate(arrays) if is_numeric else pd.concat(map(pd.Series, pieces)).array
    positions = np.full(size, -1)
    positions[rows] = np.arange(len(rows))
    return pd.Series(pd.api.extensions.take(joined, positions, allow_fill=True), copy=False)


def looks_numeric(label: object) -> bool:
    """Whether a label reads as a number, with a point or a comma."""
    try:
        float(str(label).replace(",", ""))
    except ValueError:
        return False
    return True


def _only(variable: Variable, columns: dict[str, Any]) -> Any:
    if len(columns) != 1:
        raise FwlError(f"'{variable.name}' gives {len(columns)} columns where one is needed.")
    return next(iter(columns.values()))
