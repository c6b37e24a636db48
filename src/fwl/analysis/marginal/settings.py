"""The regressors as they would be if one variable had another value, and their derivatives in it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fwl.columns.column import Column, Product
from fwl.columns.contrasts import Contrast
from fwl.data.numbers import doubles_at
from fwl.data.raw import take
from fwl.data.table import Table
from fwl.estimation.likelihood.blocks import in_block
from fwl.formula.trees import function_name
from fwl.formula.variable import Variable
from fwl.formula.vocabulary import SPLINES
from fwl.sample.partition import BlockRange, SamplePartition
from fwl.sample.sample import Sample
from fwl.sample.scan import SampleRules

# Some regressors' values in a block, by their positions. One that is left out is zero.
Setting = Callable[[BlockRange], dict[int, np.ndarray]]

# A difference quotient steps by this share of a value, taken to lie between these multiples of the column's spread.
_STEP, _LEAST_SIZE, _MOST_SIZE = 1e-5, 1e-4, 1.0
_ROWS_FOR_SPREAD = 1000
# The functions that make no jumps, with the helpers that a variable's code is rewritten to.
_CONTINUOUS = frozenset(
    {"_column", "_learnt", "_number", "_product", "_real", "I"}
    | {"abs", "absolute", "clip", "maximum", "minimum"}
    | {"cbrt", "pow", "power", "reciprocal", "sqrt", "square"}
    | {"exp", "exp10", "exp2", "expm1", "log", "log10", "log1p", "log2"}
    | {"arcsinh", "arctan", "cos", "sin", "tanh"}
)
_CONTINUOUS_LEARNT = frozenset({"center", "scale", "standardize", "poly", *SPLINES})
_JUMPS = (ast.Compare, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr, ast.Subscript, ast.IfExp, ast.BoolOp)


@dataclass(frozen=True)
class Extent:
    """What a numeric variable is like in the sample."""

    low: float
    high: float
    is_dummy: bool  # whether it is only ever 0 or 1
    spread: float  # a typical distance between its values, which outliers do not change


def extent_of(variable: Variable, sample: Sample) -> Extent:
    """It takes a pass."""

    def look(partition: SamplePartition) -> list[tuple[float, float, bool, float]]:
        if not partition.size:
            return []
        values = partition.number(variable)
        first, third = np.percentile(np.unique(values[:_ROWS_FOR_SPREAD]), [25, 75])
        return [(values.min(), values.max(), bool(((values == 0) | (values == 1)).all()), third - first)]

    lows, highs, dummies, spreads = zip(*(one for some in sample.map(look, [variable]) for one in some), strict=True)
    return Extent(min(lows), max(highs), all(dummies), spread=max(spreads) or max(highs) - min(lows) or 1.0)


def is_continuous(variable: Variable) -> bool:
    """Whether a variable's code is known to have no jumps."""
    nodes = list(ast.walk(ast.parse(variable.code or "0")))
    return (
        all(function_name(node) in _CONTINUOUS for node in nodes if isinstance(node, ast.Call))
        and all(call.function in _CONTINUOUS_LEARNT for call in variable.calls)
        and not any(isinstance(node, _JUMPS) for node in nodes)
    )


def others_in(column: Column, variables: Sequence[Variable]) -> Product:
    """A regressor without its factors that are these variables."""
    return Product(
        column.name,
        numbers=tuple(number for number in column.numbers if number[0] not in variables),
        lookups=tuple(lookup for lookup in column.lookups if lookup[0].key[0] not in variables),
    )


def value_at(contrast: Contrast, code: int) -> float:
    """What a contrast gives one level."""
    return float(contrast == code if isinstance(contrast, int) else contrast[code])


def with_factor(columns: Mapping[int, Column], variable: Variable, values: Mapping[int, float]) -> Setting:
    """The setting in which a variable's factor of each column has a given value."""
    rests = {position: others_in(columns[position], [variable]) for position, value in values.items() if value}
    return lambda block: {position: values[position] * in_block(rest, block) for position, rest in rests.items()}


@dataclass(frozen=True, eq=False)
class Recomputed:
    """Some regressors, with the code of the variables that read one column of the data run again on other values."""

    columns: Mapping[int, Column]
    source: Variable  # the column of the data
    readers: Sequence[Variable]
    rules: SampleRules

    def at(self, value: float) -> Setting:
        """The setting in which the column has one value."""
        return lambda block: self._columns(block, np.full(block.stop - block.start, value))

    def derivative(self, extent: Extent) -> Setting:
        """The derivatives, by central differences."""
        if not any(call.function in SPLINES for reader in self.readers for call in reader.calls):
            extent = replace(extent, low=-np.inf, high=np.inf)  # only a spline ends where the data does

        def setting(block: BlockRange) -> dict[int, np.ndarray]:
            values = doubles_at(block.partition.values.single(self.source), _positions(block))
            step = _STEP * np.clip(np.abs(values), _LEAST_SIZE * extent.spread, _MOST_SIZE * extent.spread)
            above, below = np.minimum(values + step, extent.high), np.maximum(values - step, extent.low)
            high, low = self._columns(block, above), self._columns(block, below)
            return {position: (high[position] - low[position]) / (above - below) for position in high}

        return setting

    def _columns(self, block: BlockRange, source: np.ndarray) -> dict[int, np.ndarray]:
        table, rows = block.partition.values.table, _positions(block)
        read = {name: take(table.column(name), rows) for reader in self.readers for name in reader.columns}
        values = self.rules.values(Table(read | {self.source.name: source}))
        found = {}
        for position, column in self.columns.items():
            found[position] = in_block(others_in(column, self.readers), block)
            for variable, suffix in column.numbers:
                if variable in self.readers:
                    found[position] = found[position] * values.numbers(variable)[suffix].at(None)
        return found


def _positions(block: BlockRange) -> np.ndarray:
    return block.partition.positions(np.arange(block.start, block.stop))
