"""Short vectors of doubles that stay in registers, and reads through raw addresses.

numba leaves short inner loops scalar. A kernel that takes `lanes`, a tuple whose length is the vector width,
is compiled once per width and moves a whole row of a table in one or two instructions. Indices are flat and
unchecked. Addresses let one signature serve any number of columns; the caller keeps their arrays alive.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its own annotations miss
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """The numba type of `width` doubles."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.width))


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _at(builder: Any, address: Any, index: Any, kind: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]))


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_DOUBLE, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


@intrinsic
def splat(_: Any, lanes: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, [args[1]] * len(lanes))

    return Vector(len(lanes))(lanes, types.float64), build


@intrinsic
def load(_: Any, lanes: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a flat index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, array, args[1], args[2])
        return builder.load(builder.bitcast(pointer, ir.VectorType(_DOUBLE, len(lanes)).as_pointer()), align=8)

    return Vector(len(lanes))(lanes, array, types.int64), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, array, args[0], args[1])
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=8)

    return types.void(array, types.int64, vector), build


@intrinsic
def gather(_: Any, lanes: Any, addresses: Any, first: Any, row: Any) -> Any:
    """One row of the columns whose addresses start at `addresses[first]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _element(context, builder, addresses, args[1], args[2])
        columns = [builder.load(builder.gep(start, [_INT64(lane)])) for lane in range(len(lanes))]
        return _pack(builder, [_at(builder, column, args[3], _DOUBLE) for column in columns])

    return Vector(len(lanes))(lanes, addresses, types.int64, types.int64), build


@intrinsic
def madd(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`, where `factor` is a number or a vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.fmuladd.v{total.width}f64"
        fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        factors = args[1] if factor == total else _pack(builder, [args[1]] * total.width)
        return builder.call(fused, [factors, args[2], args[0]])

    return total(total, factor if factor == total else types.float64, vector), build


@intrinsic
def scale(_: Any, factor: Any, vector: Any) -> Any:
    """`factor * vector`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(_pack(builder, [args[0]] * vector.width), args[1])

    return vector(types.float64, vector), build


@intrinsic
def code_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the uint32 array at `address`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(_at(builder, args[0], args[1], _INT32), _INT64)

    return types.int64(types.int64, types.int64), build


@intrinsic
def index_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the int64 array at `address`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _at(builder, args[0], args[1], _INT64)

    return types.int64(types.int64, types.int64), build


@intrinsic
def value_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the float64 array at `address`, or 1 where the address is 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = cgutils.alloca_once_value(builder, _DOUBLE(1.0))
        with builder.if_then(builder.icmp_unsigned("!=", args[0], _INT64(0))):
            builder.store(_at(builder, args[0], args[1], _DOUBLE), value)
        return builder.load(value)

    return types.float64(types.int64, types.int64), build
