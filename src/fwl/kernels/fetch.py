"""Reads through raw addresses with no test for a missing column."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fwl.kernels.lanes import intrinsic


@intrinsic
def double_at(_: Any, address: Any, index: Any) -> Any:
    """An element of the float64 array at `address`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.gep(builder.inttoptr(args[0], ir.DoubleType().as_pointer()), [args[1]]))

    return types.float64(types.int64, types.int64), build


@intrinsic
def fetch_ahead(_: Any, address: Any, index: Any) -> Any:
    """Start to fetch that element: a group's stretch of a column is too short for the processor to see it coming."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, place = ir.IntType(32), builder.add(args[0], builder.shl(args[1], args[1].type(3)))
        pointer = builder.inttoptr(place, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [pointer, word(0), word(2), word(1)])

    return types.void(types.int64, types.int64), build
