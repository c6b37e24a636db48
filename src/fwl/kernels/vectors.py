"""The steps of conjugate gradients on padded tables, a column per lane."""

from __future__ import annotations

from numpy import ndarray

from fwl.kernels.jit import kernel
from fwl.kernels.lanes import flat_at, load, madd, scale, splat, store, value_at


@kernel
def dots(lanes: tuple, a: ndarray, weights: int, b: ndarray, out: ndarray) -> None:
    """out = the sum down each column of a * weights * b. `weights` is an address, or 0 for ones."""
    size, stride = a.shape
    for panel in range(0, stride, len(lanes)):
        sums = splat(lanes, 0.0)
        for i in range(size):
            at = i * stride + panel
            sums = madd(sums, scale(value_at(weights, i), load(lanes, a, at)), load(lanes, b, at))
        store(out, panel, sums)


@kernel
def blend(lanes: tuple, out: ndarray, keep: ndarray, other: ndarray, weights: int, factors: ndarray) -> None:
    """out = out * keep + other * factors * weights, with `keep` and `factors` by column and `weights` by row."""
    size, stride = out.shape
    for panel in range(0, stride, len(lanes)):
        kept, factor = load(lanes, keep, panel), load(lanes, factors, panel)
        for i in range(size):
            at = i * stride + panel
            value = madd(splat(lanes, -0.0), kept, load(lanes, out, at))
            store(out, at, madd(value, factor, scale(value_at(weights, i), load(lanes, other, at))))


@kernel
def add_sparse_product(
    lanes: tuple, starts: ndarray, columns: ndarray, values: ndarray, table: ndarray, out: ndarray
) -> None:
    """out += a CSR matrix times `table`."""
    stride = out.shape[1]
    for panel in range(0, stride, len(lanes)):
        for row in range(starts.size - 1):
            sums = load(lanes, out, row * stride + panel)
            for entry in range(starts[row], starts[row + 1]):
                sums = madd(sums, flat_at(values, entry), load(lanes, table, columns[entry] * stride + panel))
            store(out, row * stride + panel, sums)
