"""The values of variables in one partition."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from fwl.data.ids import Ids, factorize
from fwl.data.numbers import Numbers
from fwl.data.raw import Raw, kind_of, take, to_list, to_raw
from fwl.data.table import Table
from fwl.errors import BadValues, FwlError, unknown
from fwl.model.variable import Variable

# The learnt form of each stateful call in a variable.
States = Mapping[Variable, tuple[Callable[[Any], Any], ...]]

_ARROW_KINDS = {"boo": "b", "int": "i", "uin": "u"}


class Values:
    """Evaluates variables over all the rows of a table, each once."""

    def __init__(self, table: Table, states: States) -> None:
        self.table, self.states = table, states

    def raw(self, variable: Variable) -> dict[str, Raw]:
        """The variable's columns by the suffix of their names: just "" unless it gives several, as `poly` does."""
        if variable.code is None:
            return {"": self.table.column(variable.columns[0])}
        return self._remember("raw", variable, lambda: self._split(variable, self.evaluate(variable, variable.code)))

    def kind(self, variable: Variable) -> str:
        """What the variable holds; see `kind_of`."""
        return kind_of(next(iter(self.raw(variable).values())))

    def numbers(self, variable: Variable) -> dict[str, Numbers]:
        """The columns of a numeric variable."""

        def make() -> dict[str, Numbers]:
            if self.kind(variable) != "number":
                raise BadValues(self._why_not_numeric(variable), column=variable.name)
            return {suffix: Numbers(raw) for suffix, raw in self.raw(variable).items()}

        return self._remember("numbers", variable, make)

    def number(self, variable: Variable) -> Numbers:
        """The one column of an outcome, a weight or a slope."""
        return _only(variable, self.numbers(variable))

    def ids(self, variable: Variable) -> Ids:
        """The variable as ids."""
        return self._remember("ids", variable, lambda: factorize(_only(variable, self.raw(variable))))

    def evaluate(self, variable: Variable, code: str | None) -> Any:
        """Run some of a variable's code on this table."""
        states = self.states.get(variable.plain, ())
        return run_code(variable, code, _column=self._series, _state=lambda i, values: states[i](values))

    def _remember(self, form: str, variable: Variable, make: Callable[[], Any]) -> Any:
        states = self.states.get(variable.plain) if variable.calls else None
        return self.table.remember((form, variable.code, variable.columns, states), make)

    def _series(self, name: str) -> Any:
        import pandas as pd

        raw = self.table.column(name)
        if kind_of(raw) != "number":
            return raw.to_pandas()
        # By kind alone, so that neither the frame's library nor a narrow type changes a result.
        kind = raw.dtype.kind if isinstance(raw, np.ndarray) else _ARROW_KINDS.get(str(raw.type)[:3], "f")
        if kind in "biu" and not getattr(raw, "null_count", 0):
            whole = np.asarray(raw)
            return pd.Series(whole.copy() if kind == "b" or whole.max(initial=0) >= 2**63 else whole.astype(np.int64))
        values = Numbers(raw).at(None)
        if kind in "iu" and (np.abs(values) >= 2**53).any():
            return raw.to_pandas(types_mapper=pd.ArrowDtype)
        return pd.Series(values, copy=False)

    def _split(self, variable: Variable, result: Any) -> dict[str, Raw]:
        result = getattr(result, "__wrapped__", result)
        if getattr(result, "ndim", 1) == 2:
            result = dict(result.items() if hasattr(result, "items") else enumerate(result.T))
        several = isinstance(result, dict)
        columns = {f"[{k}]": v for k, v in result.items() if not str(k).startswith("__")} if several else {"": result}
        if any(np.shape(values) != (self.table.size,) for values in columns.values()):
            raise FwlError(f"'{variable.name}' must give one value per row.")
        return {suffix: to_raw(values, variable.name) for suffix, values in columns.items()}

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


def run_code(variable: Variable, code: str | None, **names: Any) -> Any:
    """Evaluate code from the user's formula, turning what it raises into a refusal."""
    try:
        with np.errstate(all="ignore"):
            return eval(str(code), _functions() | names)
    except FwlError:
        raise
    except NameError as error:
        known = [name for name in _functions() if not name.startswith("_")]
        raise FwlError(f"In '{variable.name}': {unknown('function', error.name, known)}") from None
    except Exception as error:
        raise FwlError(f"Cannot evaluate '{variable.name}': {error}") from error


@cache
def _functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    basics = {
        name: getattr(builtins, name) for name in ("abs", "round", "int", "float", "str", "bool", "range", "list")
    }
    ours = {helper.__name__: helper for helper in (_real, _number, _product, _bits, _options)} | {"sqrt": np.sqrt}
    return {"__builtins__": {"__import__": __import__}} | basics | dict(TRANSFORMS) | ours


def _options(*args: Any, **keywords: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, keywords


def _kind(values: Any) -> str:
    return "i" if type(values) is int else getattr(getattr(values, "dtype", None), "kind", "")


def _real(values: Any) -> Any:
    """Doubles, which a power cannot overflow."""
    return values.astype(float) if hasattr(values, "astype") and _kind(values) in ("b", "i", "u") else values


def _number(values: Any) -> Any:
    """Truth values as 0 and 1, so that adding them counts."""
    return values.astype(np.int64) if _kind(values) == "b" else values


def _product(a: Any, b: Any) -> Any:
    """Exact for whole numbers, which may be ids, unless that would overflow."""
    product = _real(a) * _real(b)
    exact = _kind(a) == _kind(b) == "i" and not np.any(np.abs(product) >= 2**62)
    return a * b if exact else product


def _bits(values: Any) -> Any:
    """What & and | can take. Truth values and whole numbers arrive as doubles if some are missing."""
    return np.nan_to_num(values).astype(np.int64) if _kind(values) == "f" else values
