"""Running a variable's code on a table's columns, for all rows together or for each group alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fwl.data.numbers import NumericView
from fwl.data.raw import Raw, decoded, kind_of, to_arrow, to_raw
from fwl.data.read import parse_times
from fwl.data.table import Table
from fwl.errors import FwlError
from fwl.formula.running import CodeFailed, run_code
from fwl.formula.variable import Lag, Variable
from fwl.sample.groups import GroupCodes, rows_by_group

if TYPE_CHECKING:
    import pandas as pd

# What the user's code gave: a Series, an array, a table or dict of them, or anything at all if the code is wrong.
Result = Any
# The learnt form of a stateful call: from its argument and the rows' groups, a column or a dict of them.
Transform = Callable[[Result, GroupCodes], Result]

# numpy's letter for a kind of number, by the first letters of Arrow's name for the type. The rest are floats.
_ARROW_KINDS = {"boo": "b", "int": "i", "uin": "u"}
_TRUTH_TYPES = {bool, np.bool_}
_NUMBER_TYPES = {int, np.int64, float, np.float64}


class ByPartition(ABC):
    """The learnt form of a stateful call that is completed in each partition, from that partition's own rows."""

    @abstractmethod
    def in_partition(self, position: int) -> Transform:
        """The form that applies to all the rows of a partition."""


class Evaluation:
    """One variable's code, ready to run on one table. `transforms` are the learnt forms of its stateful calls."""

    def __init__(
        self, variable: Variable, code: str, table: Table, transforms: Sequence[Transform], lags: Mapping[Lag, Raw]
    ) -> None:
        self._variable = variable
        self._code = code
        self._table = table
        self._transforms = transforms
        self._lags = {(lag.of.name, lag.periods): raw for lag, raw in lags.items()}

    def of_all_rows(self, groups: GroupCodes = 0) -> Result:
        """Run it once. Only the stateful calls heed `groups`."""
        return self._run(self._code, self._series, groups)

    def within_groups(self, groups: np.ndarray) -> Result:
        """Run it so that no row reads another group's. A group in which it fails is missing, unless it fails in all."""
        from fwl.formula.order_statistics import for_all_groups

        code = for_all_groups(self._code)
        if code is not None and (groups >= 0).any():
            with suppress(CodeFailed):
                return self._all_groups_at_once(code, groups)
        return self._group_by_group(groups)

    def _all_groups_at_once(self, code: str, groups: np.ndarray) -> Result:
        from fwl.formula.order_statistics import lower_bound, of_group

        rows = np.flatnonzero(groups >= 0)
        codes = groups[rows]
        read = partial(_in_rows, cache(self._series), rows)
        result = self._run(
            code, read, codes, _of_group=partial(of_group, codes, ranks=_ranks), _lower_bound=lower_bound
        )
        return self._joined([_by_suffix(self._variable, result, len(rows))], rows)

    def _group_by_group(self, groups: np.ndarray) -> Result:
        whole = cache(self._series)
        members, results, failures = [], [], []
        for group, rows in rows_by_group(groups):
            try:
                result = self._run(self._code, partial(_in_rows, whole, rows), group)
            except CodeFailed as failure:
                failures.append(failure)
            else:
                members.append(rows)
                results.append(_by_suffix(self._variable, result, len(rows)))
        if results:
            return self._joined(results, np.concatenate(members))
        if failures:
            raise failures[0]
        return np.full(self._table.size, np.nan)

    def _joined(self, results: list[dict[str, Result]], rows: np.ndarray) -> Result:
        """Results that end to end belong to `rows`, as one result for all the table's rows."""
        suffixes = results[0].keys()
        if any(result.keys() != suffixes for result in results):
            raise FwlError(f"'{self._variable.name}' must give the same columns in every group.")
        size = self._table.size
        columns = {suffix: _gathered([result[suffix] for result in results], rows, size) for suffix in suffixes}
        if "" in columns:
            return columns[""]
        return {suffix[1:-1]: values for suffix, values in columns.items()}  # without the brackets

    def _run(self, code: str, read: Callable[..., pd.Series], groups: GroupCodes, **names: object) -> Result:
        def learnt(position: int, argument: Result, function: str) -> Result:
            return self._transforms[position](argument, groups)

        return run_code(self._variable, code, _column=read, _learnt=learnt, _dates=self._dates, **names)

    def _dates(self, values: Result) -> Result:
        """Text as the dates that it spells, since a CSV has no type for them. Anything else stays as it is."""
        if getattr(values, "ndim", 0) != 1 or kind_of(raw := decoded(to_raw(values, self._variable.name))) != "text":
            return values
        dates = parse_times(raw, self._variable.columns[0], self._table.dayfirst)
        return dates.to_pandas(date_as_object=False).set_axis(values.index)

    def _series(self, name: str, periods: int | None = None) -> pd.Series:
        """A column or lag in a form that depends on its kind alone, not on the frame's library or on a narrow type."""
        raw = self._table.column(name) if periods is None else self._lags[name, periods]
        kind = kind_of(raw)
        if kind == "number":
            return _numeric_series(raw)
        arrow = to_arrow(raw)
        series = arrow.to_pandas(date_as_object=False)
        if kind == "category" and not arrow.type.ordered:  # its categories come in the order of the rows
            return series.cat.reorder_categories(series.cat.categories.sort_values())
        return series


def columns_of(variable: Variable, result: Result, size: int) -> dict[str, Raw]:
    """What a variable's code gave for a table of `size` rows, as columns by the suffix of their names."""
    columns = _by_suffix(variable, result, size)
    raws = {suffix: to_raw(_without_objects(values), variable.name) for suffix, values in columns.items()}
    if len(raws) > 1 and any(kind_of(raw) != "number" for raw in raws.values()):
        raise FwlError(f"'{variable.name}' gives several columns, so all of them must be numeric.")
    return raws


def _ranks(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's average rank in its group, from 1 up, and the number of values in that group."""
    from fwl.sample.ranking import GroupedRows, rank_within

    rows = GroupedRows(groups, int(groups.max()) + 1)
    sizes = rows.by_row(np.bincount(groups, np.isfinite(values)))
    return np.rint(2 * sizes * rank_within(values, rows) + 1) / 2, sizes


def _in_rows(read: Callable[..., pd.Series], rows: np.ndarray, *column: object) -> pd.Series:
    return read(*column).take(rows)


def _numeric_series(raw: Raw) -> pd.Series:
    """Truth values, 64-bit integers or doubles. Whole numbers with gaps are doubles, unless that would round them."""
    import pandas as pd

    kind = raw.dtype.kind if isinstance(raw, np.ndarray) else _ARROW_KINDS.get(str(raw.type)[:3], "f")
    has_gaps = getattr(raw, "null_count", 0) > 0
    if kind in "biu" and not has_gaps:
        whole = np.asarray(raw)
        keeps_type = kind == "b" or whole.max(initial=0) >= 2**63
        return pd.Series(whole.copy() if keeps_type else whole.astype(np.int64))
    values = NumericView(raw).at(None)
    if kind in "iu" and (np.abs(values) >= 2**53).any():
        return to_arrow(raw).to_pandas(types_mapper=pd.ArrowDtype)
    return pd.Series(values, copy=False)


def _by_suffix(variable: Variable, result: Result, size: int) -> dict[str, Result]:
    """A result's columns, by the suffix of their names: "" for a lone column, and otherwise as in "[1]"."""
    result = getattr(result, "__wrapped__", result)  # formulaic's own functions give a proxy
    if getattr(result, "ndim", 1) == 2:
        result = dict(result.items() if hasattr(result, "items") else enumerate(result.T))
    if isinstance(result, dict):
        columns = {f"[{key}]": values for key, values in result.items() if not str(key).startswith("__")}
    else:
        columns = {"": result}
    if not columns or any(getattr(values, "shape", None) != (size,) for values in columns.values()):
        raise FwlError(f"'{variable.name}' must give one value per row.")
    return columns


def _without_objects(values: Result) -> Result:
    """Doubles for a mix of truth values and numbers, which pandas holds as objects, as after `x.fillna(flag)`."""
    if values.dtype != object:
        return values
    types = set(map(type, values))
    is_mix = len(types) > 1 and types <= _TRUTH_TYPES | _NUMBER_TYPES and not types.isdisjoint(_TRUTH_TYPES)
    return np.asarray(values, float) if is_mix else values


def _gathered(stretches: list[Result], rows: np.ndarray, size: int) -> pd.Series:
    """Stretches of a column, which end to end belong to `rows`, as a whole column that is missing elsewhere."""
    import pandas as pd

    arrays = [np.asarray(stretch) for stretch in stretches]
    is_numeric = all(array.dtype.kind in "biuf" for array in arrays)
    joined = np.concatenate(arrays) if is_numeric else pd.concat(map(pd.Series, stretches)).array
    positions = np.full(size, -1)
    positions[rows] = np.arange(len(rows))
    return pd.Series(pd.api.extensions.take(joined, positions, allow_fill=True), copy=False)
