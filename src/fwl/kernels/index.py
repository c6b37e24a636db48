"""The parts of a linear index, in a range of rows."""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import code_at, double_at, value_at


@kernel
def add_columns(columns: ndarray, centres: ndarray, coefficients: ndarray, out: ndarray) -> None:
    """out += (columns - centres) @ coefficients. `columns` are addresses, and are read four at a time."""
    whole = columns.size - columns.size % 4
    for c in range(0, whole, 4):
        a0, a1, a2, a3 = columns[c], columns[c + 1], columns[c + 2], columns[c + 3]
        m0, m1, m2, m3 = centres[c], centres[c + 1], centres[c + 2], centres[c + 3]
        b0, b1, b2, b3 = coefficients[c], coefficients[c + 1], coefficients[c + 2], coefficients[c + 3]
        for i in range(out.size):
            two = b0 * (double_at(a0, i) - m0) + b1 * (double_at(a1, i) - m1)
            out[i] += two + b2 * (double_at(a2, i) - m2) + b3 * (double_at(a3, i) - m3)
    for c in range(whole, columns.size):
        a0, m0, b0 = columns[c], centres[c], coefficients[c]
        for i in range(out.size):
            out[i] += b0 * (double_at(a0, i) - m0)


@kernel
def add_fitted_effects(dummies: tuple, start: int, effects: ndarray, out: ndarray) -> None:
    """out += dummies[start:] @ effects, for a vector of effects. `dummies` is a `Dummies.unrolled`."""
    for i in range(out.size):
        value = out[i]
        for codes, values, offset in dummies:
            value += value_at(values, start + i) * effects[offset + code_at(codes, start + i)]
        out[i] = value


@kernel
def sum_by_level(dummies: tuple, start: int, first: ndarray, second: ndarray, out: ndarray) -> None:
    """out += dummies[start:]' [first, second]."""
    for i in range(first.size):
        for codes, values, offset in dummies:
            level, value = offset + code_at(codes, start + i), value_at(values, start + i)
            out[level, 0] += value * first[i]
            out[level, 1] += value * second[i]


@kernel
def scale_by_level(codes: ndarray, factors: ndarray, values: ndarray) -> None:
    """values *= factors[codes]."""
    for i in range(codes.size):
        values[i] *= factors[codes[i]]
