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
_FIRST_CACHE, _SECOND_CACHE = 3, 2  # LLVM's degrees of locality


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


def _fetch(builder: Any, pointer: Any, locality: int) -> None:
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, of_data = _INT32(0), _INT32(1)
    builder.call(fetch, [pointer, for_reading, _INT32(locality), of_data])


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_DOUBLE, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    single = _pack(builder, [value])
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INT32, width), None))


@intrinsic
def splat(_: Any, lanes: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, args[1], len(lanes))

    return Vector(len(lanes))(lanes, types.float64), build


@intrinsic
def load(_: Any, lanes: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a flat index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, array, args[1], args[2])
        return builder.load(builder.bitcast(pointer, ir.VectorType(_DOUBLE, len(lanes)).as_pointer()), align=8)

    return Vector(len(lanes))(lanes, array, types.int64), build


@intrinsic
def load_at(_: Any, lanes: Any, address: Any, index: Any) -> Any:
    """The vector that starts at an element of the float64 array at `address`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(builder.inttoptr(args[1], _DOUBLE.as_pointer()), [args[2]])
        return builder.load(builder.bitcast(pointer, ir.VectorType(_DOUBLE, len(lanes)).as_pointer()), align=8)

    return Vector(len(lanes))(lanes, types.int64, types.int64), build


@intrinsic
def flat_at(_: Any, array: Any, index: Any) -> Any:
    """The number at a flat index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_element(context, builder, array, args[0], args[1]))

    return types.float64(array, types.int64), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, array, args[0], args[1])
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=8)

    return types.void(array, types.int64, vector), build


@intrinsic
def gather(_: Any, lanes: Any, addresses: Any, row: Any) -> Any:
    """One row of the columns at a tuple of addresses, with zeros in the lanes beyond them."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_at(builder, column, args[2], _DOUBLE) for column in cgutils.unpack_tuple(builder, args[1])]
        return _pack(builder, values + [_DOUBLE(0.0)] * (len(lanes) - len(values)))

    return Vector(len(lanes))(lanes, addresses, types.int64), build


@intrinsic
def prefetch(_: Any, lanes: Any, array: Any, index: Any) -> Any:
    """Start fetching the vector at a flat index into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, array, args[1], args[2])
        for line in range(0, len(lanes), 8):
            _fetch(builder, builder.gep(pointer, [_INT64(line)]), _FIRST_CACHE)

    return types.void(lanes, array, types.int64), build


@intrinsic
def fetch_ahead(_: Any, address: Any, index: Any) -> Any:
    """Start fetching an element of the float64 array at `address`, where reads are too scattered to be foreseen."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _fetch(builder, builder.gep(builder.inttoptr(args[0], _DOUBLE.as_pointer()), [args[1]]), _SECOND_CACHE)

    return types.void(types.int64, types.int64), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, of which there is a power of two."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, width = args[0], vector.width
        while width := width // 2:
            halves = [ir.Constant(ir.VectorType(_INT32, width), list(range(at, at + width))) for at in (0, width)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return types.float64(vector), build


@intrinsic
def madd(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`, where `factor` is a number or a vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.fmuladd.v{total.width}f64"
        fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        factors = args[1] if factor == total else _broadcast(builder, args[1], total.width)
        return builder.call(fused, [factors, args[2], args[0]])

    return total(total, factor if factor == total else types.float64, vector), build


@intrinsic
def scale(_: Any, factor: Any, vector: Any) -> Any:
    """`factor * vector`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(_broadcast(builder, args[0], vector.width), args[1])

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
def double_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the float64 array at `address`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _at(builder, args[0], args[1], _DOUBLE)

    return types.float64(types.int64, types.int64), build


@intrinsic
def value_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the float64 array at `address`; 1 where that is 0 or, at no cost at all, None."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = cgutils.alloca_once_value(builder, _DOUBLE(1.0))
        if address != types.none:
            with builder.if_then(builder.icmp_unsigned("!=", args[0], _INT64(0))):
                builder.store(_at(builder, args[0], args[1], _DOUBLE), value)
        return builder.load(value)

    return types.float64(address if address == types.none else types.int64, types.int64), build
